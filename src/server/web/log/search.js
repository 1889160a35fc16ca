import { plain } from "./terminal.js";

/** @import {Row} from "./model.js" */

/** Leaves the rest of a frame for drawing and for the user's next key. */
const MILLISECONDS_AT_ONCE = 6;

/** Finds the rows with some text, in any case, a few milliseconds at a time. */
export class Search {
  /** The places of the rows that match. @type {number[]} */ matches = [];
  /** Which of them is chosen. */
  chosen = -1;
  #scanned = 0;

  /** @param {string} text */
  constructor(text) {
    this.pattern = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : null;
  }

  /** Goes on from where it stopped, and gives whether it has reached the end. @param {Row[]} rows */
  scan(rows) {
    const { pattern } = this;
    if (!pattern) return true;
    for (const limit = performance.now() + MILLISECONDS_AT_ONCE; this.#scanned < rows.length && performance.now() < limit; ) {
      for (const end = Math.min(this.#scanned + 2000, rows.length); this.#scanned < end; ++this.#scanned) {
        const row = rows[this.#scanned];
        if (!row.gone && plain(row.text).search(pattern) >= 0) this.matches.push(this.#scanned);
      }
    }
    return this.#scanned === rows.length;
  }

  /** Chooses the next or the previous match, and gives its row's place. @param {number} step */
  move(step) {
    this.chosen = (Math.max(this.chosen, -Math.max(step, 0)) + step + this.matches.length) % this.matches.length;
    return this.matches[this.chosen];
  }
}
