/** @import {Line} from "../types.js" */

/** A row that is `gone` has been drawn anew further down. @typedef {{source: string, isStderr: boolean, time: string, text: string, gone: boolean}} Row */

export const MOST_ROWS = 3_000_000;
/** A progress bar that is further from the end than this moves there, so that it stays in sight. */
const FURTHEST_BAR = 40;

/** The rows of one run's log. */
export class Log {
  /** @type {Row[]} */ rows = [];
  /** Each name once, so that the rows share it. @type {Map<string, string>} */ sources = new Map();
  /** The rows that are not gone, and those that were let go of at the start. */
  count = 0;
  dropped = 0;
  /** Where each stream's last row is. @type {Map<string, number>} */ #last = new Map();
  #time = "";

  /** @param {Line} line */
  add({ source, stream, time, line, redraws }) {
    if (!this.sources.has(source)) this.sources.set(source, source);
    if (time !== this.#time) this.#time = time;
    const isStderr = stream === "stderr";
    const key = isStderr ? `${source} 2` : source;
    const at = (redraws ? this.#last.get(key) : undefined) ?? -1;
    if (at >= 0 && this.rows.length - at <= FURTHEST_BAR + 2 * this.sources.size) {
      Object.assign(this.rows[at], { text: line, time });
      return;
    }
    if (at >= 0) this.rows[at].gone = true;
    else ++this.count;
    this.#last.set(key, this.rows.length);
    this.rows.push({ source: this.sources.get(source) ?? source, isStderr, time: this.#time, text: line, gone: false });
    if (this.rows.length > MOST_ROWS) this.#dropOldest();
  }

  #dropOldest() {
    this.rows = this.rows.slice(MOST_ROWS / 10).filter((row) => !row.gone);
    this.dropped += this.count - this.rows.length;
    this.count = this.rows.length;
    this.#last.clear();
  }
}
