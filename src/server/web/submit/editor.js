import { byId, make } from "../dom.js";

/** A text area with the numbers of its lines beside it, among which those with mistakes are marked. */
export class Editor {
  #area = byId("document", HTMLTextAreaElement);
  #gutter = byId("gutter");

  constructor() {
    this.#area.oninput = () => this.mark([]);
    this.#area.onscroll = () => (this.#gutter.scrollTop = this.#area.scrollTop);
    this.mark([]);
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    this.#area.value = text;
    this.#area.scrollTop = 0;
    this.mark([]);
  }

  /** @param {number[]} lines */
  mark(lines) {
    const count = this.text.split("\n").length;
    /** @type {(Node | string)[]} */
    const parts = [];
    let plain = "";
    for (let line = 1; line <= count; ++line) {
      if (lines.includes(line)) parts.push(plain, make("mark", {}, String(line)));
      plain = lines.includes(line) ? "\n" : `${plain}${line}\n`;
    }
    this.#gutter.replaceChildren(...parts, `${plain}\n\n`);
    this.#gutter.scrollTop = this.#area.scrollTop;
    this.#area.ariaInvalid = lines.length ? "true" : null;
  }

  /** Puts the cursor at the start of a line. It is not selected, since the next key would then erase it. @param {number} line */
  goTo(line) {
    const start = this.text.split("\n", line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    this.#area.focus();
    this.#area.setSelectionRange(start, start);
    this.#area.scrollTop = (line - 1) * parseFloat(getComputedStyle(this.#area).lineHeight) - this.#area.clientHeight / 2;
  }
}
