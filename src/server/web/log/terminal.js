// What a terminal would make of a line: its colours count, and its other codes do not. Links stay text.

/* eslint-disable no-control-regex */
const HAS_CONTROLS = /[\x00-\x08\x0b-\x1f\x7f]/;
const COLOURS = /\x1b\[[0-9;]*m/g;
/** Commands such as links and titles, codes that end in a letter, short codes, and single control characters. */
const CODES = /\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]?|[\x00-\x08\x0b-\x1f\x7f]/g;
/* eslint-enable no-control-regex */

/** @typedef {{rgb: number[], class_name: string} | null} Colour */
/** @typedef {{text: string, bold?: boolean, italic?: boolean, underline?: boolean, fg?: Colour, bg?: Colour}} Piece */

/** @param {string} line */
export const plain = (line) => (HAS_CONTROLS.test(line) ? line.replace(CODES, "") : line);

/** ansi_up reads the codes. Its last step would make HTML, and gathers the pieces instead. */
class Reader extends /** @type {any} */ (globalThis).AnsiUp {
  /** @type {Piece[]} */ pieces = [];
  /** @param {Piece} piece */
  transform_to_html(piece) {
    this.pieces.push(piece);
    return "";
  }
}
const reader = new Reader();

/** Their texts add up to `plain(line)`. @param {string} line @returns {Piece[]} */
export function piecesOf(line) {
  if (!HAS_CONTROLS.test(line)) return [{ text: line }];
  reader.pieces = [];
  reader.ansi_to_html(`${line.replace(CODES, (code) => code.match(COLOURS)?.[0] ?? "")}\x1b[0m`);
  return reader.pieces;
}

/** The style sheet makes each colour light or dark enough for the theme. @param {HTMLElement} element @param {Piece} piece */
export function applyStyle(element, { bold, italic, underline, fg, bg }) {
  if (fg) element.style.setProperty("--ink", `rgb(${fg.rgb})`);
  if (bg) element.style.setProperty("--paper", `rgb(${bg.rgb})`);
  for (const [name, holds] of Object.entries({ bold, italic, underline, inked: fg, papered: bg })) if (holds) element.classList.add(name);
}
