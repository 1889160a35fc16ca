import { make } from "../dom.js";
import { formatClock } from "../format.js";
import { applyStyle, piecesOf, plain } from "./terminal.js";

/** @import {Row} from "./model.js" */

/** A browser takes seconds to wrap the longest lines, so the rest of one is shown on request. */
const LONGEST_AT_ONCE = 50_000;
const GAP_MARKER = "[muster: lines may be missing here: ";
const MOST_MARKS = 500;

/** A line's text in its colours, with what `pattern` finds marked. @param {string} line @param {RegExp | null} pattern */
export function drawText(line, pattern = null) {
  const found = pattern ? [...plain(line).matchAll(pattern)].slice(0, MOST_MARKS) : [];
  const edges = found.flatMap((match) => [match.index, match.index + match[0].length]);
  let [offset, next] = [0, 0];
  return piecesOf(line).map((piece) => {
    const element = make("span", {});
    applyStyle(element, piece);
    for (let at = 0; at < piece.text.length; ) {
      const end = Math.min(piece.text.length, (edges[next] ?? Infinity) - offset);
      if (end > at) element.append(next % 2 ? make("mark", {}, piece.text.slice(at, end)) : piece.text.slice(at, end));
      if (end + offset === edges[next]) ++next;
      at = end;
    }
    offset += piece.text.length;
    return element;
  });
}

/** @param {Row} row @param {{pattern: RegExp | null, hasTimes: boolean}} look @returns {HTMLElement} */
export function drawRow(row, look, isWhole = false) {
  const prefix = make("b", {}, `${look.hasTimes ? `${formatClock(row.time)} ` : ""}[${row.source}] `);
  const isCut = !isWhole && row.text.length > LONGEST_AT_ONCE;
  const element = make("div", {}, prefix, ...drawText(isCut ? row.text.slice(0, LONGEST_AT_ONCE) : row.text, look.pattern));
  element.hidden = row.gone;
  if (row.text.startsWith(GAP_MARKER)) element.classList.add("gap");
  if (isCut) {
    const more = make("button", { type: "button" }, `Show all ${row.text.length.toLocaleString("en")} characters`);
    more.onclick = () => {
      element.closest("section")?.focus({ preventScroll: true });
      element.replaceChildren(...drawRow(row, look, true).childNodes);
    };
    element.append(more);
  }
  return element;
}
