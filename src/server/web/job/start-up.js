import { make } from "../dom.js";
import { formatDuration } from "../format.js";

/** @import {Member} from "../types.js" */

const MOST_LANES = 64;
// Told apart with any colour vision, and on both backgrounds.
export const COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#999999", "#c9bd1f"];

/**
 * One lane for each member, from the first step of any to its being ready.
 * @param {Member[]} members
 * @param {number} end When the steps that are under way count up to.
 * @returns {HTMLElement[]}
 */
export function drawStartUp(members, end) {
  const lanes = members.slice(0, MOST_LANES).flatMap(({ name, timeline = [] }) => {
    const times = timeline.map(({ time }) => Date.parse(time));
    const spans = timeline
      .map(({ step }, at) => ({ step, from: times[at], to: times[at + 1] ?? Math.max(end, times[at]) }))
      .filter(({ step }) => step !== "ready" && step !== "ended");
    return times.length ? [{ name, spans, from: times[0], to: spans.at(-1)?.to ?? times[0] }] : [];
  });
  if (!lanes.length) return [make("p", { class: "quiet" }, "No steps are known.")];

  const start = lanes.reduce((first, lane) => Math.min(first, lane.from), Infinity);
  const total = lanes.reduce((longest, lane) => Math.max(longest, lane.to - start), 1);
  const steps = [...new Set(lanes.flatMap((lane) => lane.spans.filter((span) => span.to > span.from).map((span) => span.step)))];
  /** @param {string} step @param {number} milliseconds @param {string} title */
  const block = (step, milliseconds, title = "") => {
    const element = make("i", { title });
    element.style.background = COLOURS[steps.indexOf(step) % COLOURS.length] ?? "none";
    if (milliseconds >= 0) element.style.width = `${(100 * milliseconds) / total}%`;
    return element;
  };
  const rows = lanes.map(({ name, spans, from, to }) => {
    const titles = spans.map((span) => `${span.step}: ${formatDuration((span.to - span.from) / 1000)}`);
    const blocks = spans.map((span, at) => block(span.step, span.to - span.from, titles[at]));
    const track = make("span", { class: "track", role: "img", "aria-label": titles.join(", ") }, block("", from - start), ...blocks);
    return make("div", { class: "lane" }, make("span", {}, name), track, make("span", { class: "quiet" }, formatDuration((to - start) / 1000)));
  });
  return [...rows, make("div", { class: "legend" }, ...steps.map((step) => make("span", {}, block(step, -1), step)))];
}
