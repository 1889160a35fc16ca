import { make } from "../dom.js";
import { drawRow } from "./row.js";
import { plain } from "./terminal.js";

/** @import {Row} from "./model.js" */

/** As in log.css. */
const ROW_HEIGHT = 18;
const BLOCK_SIZE = 128;
/** Browsers limit an element's height. */
const TALLEST = 16_000_000;

/**
 * Shows any number of wrapping rows in a box that scrolls. They are in blocks, of which only those near the view have
 * their rows; the others stand in with an estimated height. A row's element stays as long as its block is filled, and a
 * block with an end of the selection stays filled, so a selection outlasts new lines and scrolling.
 */
export class Rows {
  /** @type {Row[]} */ rows = [];
  /** @type {{pattern: RegExp | null, hasTimes: boolean}} */ look = { pattern: null, hasTimes: false };
  follows = true;
  /** @type {HTMLElement[]} */ #blocks = [];
  /** For each filled block, what its rows said when they were drawn. @type {Map<number, (string | null)[]>} */ #filled = new Map();
  #current = -1;
  #mustReveal = false;
  #ownScroll = 0;
  #isAllSelected = false;
  #box;

  /** `moved` hears when the user has scrolled or begun to select. @param {HTMLElement} box @param {() => void} moved */
  constructor(box, moved) {
    this.#box = box;
    new ResizeObserver(moved).observe(box);
    box.onscroll = () => {
      if (!box.clientHeight || Math.abs(box.scrollTop - this.#ownScroll) < 1) return;
      this.#ownScroll = box.scrollTop;
      this.follows = box.scrollTop + box.clientHeight > box.scrollHeight - ROW_HEIGHT && !this.#selected();
      moved();
    };
    box.addEventListener("keydown", (event) => this.#press(event) && moved());
    box.addEventListener("pointerdown", () => (this.#isAllSelected = false));
    document.addEventListener("selectionchange", () => {
      if (!this.#selected()) return;
      this.follows = false;
      moved();
    });
    document.addEventListener("copy", (event) => this.#copy(event));
  }

  /** @param {Row[]} rows */
  reset(rows) {
    [this.rows, this.#blocks, this.#current] = [rows, [], -1];
    this.#filled.clear();
    this.#box.replaceChildren();
  }

  /** Has all rows drawn anew, as `look` says. */
  restyle() {
    for (const drawn of this.#filled.values()) drawn.fill("\n");
  }

  /** Brings a row to the middle of the view, or with -1 only takes the emphasis off the last such row. @param {number} place */
  reveal(place) {
    this.#elementOf(this.#current)?.classList.remove("current");
    this.#current = place;
    this.#mustReveal = place >= 0;
    if (place >= 0) this.follows = false;
  }

  /** About where the view begins. */
  get top() {
    return Math.max(0, this.#blockAt(this.#ownScroll) * BLOCK_SIZE);
  }

  /** Gives whether it is done, or wants another frame. */
  draw() {
    const box = this.#box;
    if (!box.clientHeight) return true;
    // A box that has been hidden may have lost its place.
    if (box.scrollTop === 0) box.scrollTop = this.#ownScroll;
    const seen = this.#blocks[this.#blockAt(box.scrollTop)];
    const offset = box.scrollTop - (seen?.offsetTop ?? 0);
    this.#addBlocks();
    const last = this.#blocks.length - 1;
    const middle = this.follows ? last : this.#mustReveal ? Math.floor(this.#current / BLOCK_SIZE) : this.#blocks.indexOf(seen);
    const ends = (this.#selected() ?? []).map((place) => Math.floor(place / BLOCK_SIZE));
    // While the scroll bar is being dragged, the next frame is elsewhere again. So the neighbours wait for a frame.
    const hasLeapt = !this.follows && !this.#mustReveal && middle >= 0 && !this.#filled.has(middle);
    const showsNext = offset + box.clientHeight > BLOCK_SIZE * ROW_HEIGHT;
    const near = hasLeapt ? [middle, middle + Number(showsNext)] : [middle - 1, middle, middle + 1];
    const wanted = new Set([...near, last, ...ends].filter((at) => at >= 0 && at <= last));
    for (const at of this.#filled.keys()) if (!wanted.has(at)) this.#empty(at);
    for (const at of wanted) this.#fill(at);

    const current = this.#elementOf(this.#current);
    current?.classList.add("current");
    if (this.follows) {
      box.scrollTop = box.scrollHeight;
    } else if (this.#mustReveal && current) {
      const found = current.querySelector("mark") ?? current;
      box.scrollTop += found.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 2;
    } else if (seen && Math.abs(seen.offsetTop + offset - box.scrollTop) >= 1) {
      box.scrollTop = seen.offsetTop + offset;
    }
    this.#mustReveal = false;
    this.#ownScroll = box.scrollTop;
    return !hasLeapt;
  }

  #addBlocks() {
    const count = Math.ceil(this.rows.length / BLOCK_SIZE);
    // Each change of this height lays all blocks out anew, so it is halved and not eased down.
    const height = `${(BLOCK_SIZE * ROW_HEIGHT) / 2 ** Math.max(0, Math.ceil(Math.log2((count * BLOCK_SIZE * ROW_HEIGHT) / TALLEST)))}px`;
    if (this.#box.style.getPropertyValue("--block") !== height) this.#box.style.setProperty("--block", height);
    while (this.#blocks.length < count) this.#blocks.push(this.#box.appendChild(make("div", { "data-block": String(this.#blocks.length) })));
  }

  /** @param {number} top */
  #blockAt(top) {
    let [low, high] = [0, this.#blocks.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#blocks[middle].offsetTop <= top) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  /** @param {number} at */
  #fill(at) {
    const block = this.#blocks[at];
    const drawn = this.#filled.get(at) ?? [];
    this.#filled.set(at, drawn);
    this.rows.slice(at * BLOCK_SIZE, (at + 1) * BLOCK_SIZE).forEach((row, place) => {
      const text = row.gone ? null : row.text;
      if (drawn[place] === text) return;
      if (place < drawn.length) block.children[place].replaceWith(drawRow(row, this.look));
      else block.append(drawRow(row, this.look));
      drawn[place] = text;
    });
  }

  /** @param {number} at */
  #empty(at) {
    this.#blocks[at].replaceChildren();
    this.#filled.delete(at);
  }

  /** @param {number} place @returns {Element | undefined} */
  #elementOf(place) {
    return this.#blocks[Math.floor(place / BLOCK_SIZE)]?.children[place % BLOCK_SIZE];
  }

  /** The places of the first and the last selected row, if both ends of the selection are in rows. */
  #selected() {
    const selection = getSelection();
    if (!selection || selection.isCollapsed) return null;
    const places = [selection.anchorNode, selection.focusNode].map((node) => {
      const element = node instanceof Element ? node : node?.parentElement;
      const block = element?.closest("[data-block]");
      if (!block || !this.#box.contains(block)) return -1;
      const within = [...block.children].findIndex((row) => row.contains(element ?? null));
      return Number(block.getAttribute("data-block")) * BLOCK_SIZE + Math.max(within, 0);
    });
    return places.includes(-1) ? null : places.sort((a, b) => a - b);
  }

  /** The browser would copy only the rows that are drawn. @param {ClipboardEvent} event */
  #copy(event) {
    const isAll = this.#isAllSelected && document.activeElement === this.#box;
    const [first, last] = isAll ? [0, this.rows.length - 1] : (this.#selected() ?? [0, -1]);
    if (!isAll && last - first < BLOCK_SIZE) return;
    const rows = this.rows.slice(first, last + 1).filter((row) => !row.gone);
    event.clipboardData?.setData("text/plain", rows.map((row) => `${plain(row.text)}\n`).join(""));
    event.preventDefault();
  }

  /** Gives whether the key was one of its own. @param {KeyboardEvent} event */
  #press(event) {
    if (event.target !== this.#box || event.shiftKey) return false;
    if (event.key === "a" && (event.ctrlKey || event.metaKey)) {
      getSelection()?.selectAllChildren(this.#box);
      this.#isAllSelected = true;
    } else if (event.key === "Home" || event.key === "End") {
      this.follows = event.key === "End";
      this.#box.scrollTop = this.#ownScroll = 0;
    } else {
      return false;
    }
    event.preventDefault();
    return true;
  }
}
