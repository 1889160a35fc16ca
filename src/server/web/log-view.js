import { byId, make } from "./util.js";

/** @typedef {{source: string, line: string}} Line */

// As in style.css.
const ROW_HEIGHT = 18;
// Browsers limit an element's height.
const MOST_LINES = 900000;
const LONGEST_SHOWN = 5000;
// eslint-disable-next-line no-control-regex
const COLOUR_CODE = /\x1b\[[0-9;]*[A-Za-z]/g;

/** Keeps every line, and draws only those in view. */
export class LogView {
  /** @type {Line[]} */ #all = [];
  /** @type {Line[]} */ #shown = [];
  /** @type {Set<string>} */ #sources = new Set();
  #dropped = 0;
  #drawing = false;
  #ownScroll = 0;
  #box = byId("log");
  #source = byId("log-source", HTMLSelectElement);
  #search = byId("log-search", HTMLInputElement);
  #follow = byId("log-follow", HTMLInputElement);

  constructor() {
    this.#source.onchange = this.#search.oninput = () => this.#refilter();
    this.#follow.onchange = () => this.#redraw();
    new ResizeObserver(() => this.#redraw()).observe(this.#box);
    this.#box.onscroll = () => {
      const { scrollTop, clientHeight, scrollHeight } = this.#box;
      if (Math.abs(scrollTop - this.#ownScroll) > 1) this.#follow.checked = scrollTop + clientHeight > scrollHeight - ROW_HEIGHT;
      this.#redraw();
    };
  }

  clear() {
    this.#all = [];
    this.#dropped = 0;
    this.#sources.clear();
    this.#source.replaceChildren(make("option", { value: "" }, "All replicas"));
    this.#follow.checked = true;
    this.#refilter();
  }

  /** @param {Line[]} lines */
  add(lines) {
    const fits = this.#filter();
    for (const { source, line } of lines) {
      const kept = { source, line: line.replace(COLOUR_CODE, "") };
      this.#all.push(kept);
      if (fits(kept)) this.#shown.push(kept);
      if (!this.#sources.has(source)) this.#source.append(make("option", {}, source));
      this.#sources.add(source);
    }
    if (this.#all.length > MOST_LINES) {
      this.#dropped += this.#all.splice(0, MOST_LINES / 10).length;
      this.#refilter();
    }
    this.#redraw();
  }

  #filter() {
    const [source, text] = [this.#source.value, this.#search.value.toLowerCase()];
    return (/** @type {Line} */ each) => (!source || each.source === source) && (!text || each.line.toLowerCase().includes(text));
  }

  #refilter() {
    this.#shown = this.#all.filter(this.#filter());
    this.#redraw();
  }

  #redraw() {
    if (this.#drawing) return;
    this.#drawing = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#drawing = false;
    const [shown, all] = [this.#shown.length.toLocaleString("en"), this.#all.length.toLocaleString("en")];
    const dropped = this.#dropped ? `; the first ${this.#dropped.toLocaleString("en")} are left to muster logs` : "";
    byId("log-count").textContent = `${shown === all ? "" : `${shown} of `}${all} line${all === "1" ? "" : "s"}${dropped}`;
    const room = byId("log-height");
    room.style.height = `${this.#shown.length * ROW_HEIGHT}px`;
    if (this.#follow.checked) this.#box.scrollTop = this.#box.scrollHeight;
    this.#ownScroll = this.#box.scrollTop;
    const first = Math.max(0, Math.min(Math.floor(this.#box.scrollTop / ROW_HEIGHT), this.#shown.length) - 5);
    room.style.paddingTop = `${first * ROW_HEIGHT}px`;
    const visible = this.#shown.slice(first, first + Math.ceil(this.#box.clientHeight / ROW_HEIGHT) + 10);
    byId("log-rows").replaceChildren(...visible.map((each) => this.#row(each)));
  }

  /** @param {Line} each */
  #row({ source, line }) {
    const text = line.length > LONGEST_SHOWN ? `${line.slice(0, LONGEST_SHOWN)}…` : line;
    const wanted = this.#search.value.toLowerCase();
    const at = wanted ? text.toLowerCase().indexOf(wanted) : -1;
    const parts = at < 0 ? [text] : [text.slice(0, at), make("mark", {}, text.slice(at, at + wanted.length)), text.slice(at + wanted.length)];
    return make("div", {}, make("b", {}, `[${source}] `), ...parts);
  }
}
