// Finds a failure's own lines in the log. An outcome has only the last few of them, and those are shortened.

import { plain } from "../log/terminal.js";

/** @import {Row} from "../log/model.js" */
/** @import {Outcome} from "../types.js" */

const LOOKED_AT = 2000;
const WITHOUT_TRACEBACK = 30;
/** An exception's message can go on over several lines. */
const MOST_AFTER = 40;
/** The outcome's reason quotes at least so much of the exception's line. */
export const QUOTED = 100;

/** PyTorch puts this before each line of a traceback. @param {Row} row */
const textOf = (row) => plain(row.text).replace(/^\[rank\d+\]: ?/, "");
/** @param {string} text */
const beginsTraceback = (text) => text.includes("Traceback (most recent call last):");
/** @param {string} text */
const chainsExceptions = (text) => /^(During handling of the above exception|The above exception was the direct cause)/.test(text);

/** The traceback whose exception `reason` quotes, or else one at the end. @param {Row[]} rows @param {string} reason */
function tracebackIn(rows, reason) {
  const texts = rows.map(textOf);
  const isQuoted = (/** @type {string} */ text) => /^[\w.]+(:|$)/.test(text) && reason.includes(`: ${text.slice(0, QUOTED).trim()}`);
  const quoted = texts.findLastIndex(isQuoted);
  const headerBefore = (/** @type {number} */ end) => texts.findLastIndex((text, at) => at < end && beginsTraceback(text));
  let first = headerBefore(quoted < 0 ? texts.length : quoted);
  const lastFrame = texts.findLastIndex((text) => text.startsWith("  "));
  if (first < 0 || (quoted < 0 && texts.length - lastFrame > WITHOUT_TRACEBACK)) return null;
  while (texts.slice(Math.max(0, first - 2), first).some(chainsExceptions) && headerBefore(first) >= 0) first = headerBefore(first);
  if (quoted < 0) return rows.slice(first);
  const next = texts.findIndex((text, at) => at > quoted && beginsTraceback(text));
  return rows.slice(first, Math.min(next < 0 ? rows.length : next, quoted + 1 + MOST_AFTER));
}

/**
 * The rows that tell why its source has failed: the traceback of the first cause, or else the last ones. It gives none
 * while the log has not come as far as the outcome.
 * @param {Row[]} all
 * @param {Outcome} outcome
 */
export function rowsOfFailure(all, { source, reason, last_lines }) {
  const rows = [];
  for (let at = all.length - 1; at >= 0 && rows.length < LOOKED_AT; --at) if (all[at].source === source && !all[at].gone) rows.push(all[at]);
  rows.reverse();
  // An operator's outcome has no lines.
  const last = plain(last_lines.findLast((line) => line.trim()) ?? "").slice(0, QUOTED);
  if (!rows.some((row) => plain(row.text).startsWith(last))) return [];
  // Lines of stdout can arrive in the middle of a traceback.
  const ofStderr = rows.filter((row) => row.isStderr);
  return tracebackIn(ofStderr, plain(reason)) ?? tracebackIn(rows, plain(reason)) ?? rows.slice(-WITHOUT_TRACEBACK);
}
