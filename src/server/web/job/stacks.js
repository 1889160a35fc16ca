import { routeOf } from "../address.js";
import { ask } from "../api.js";
import { byId, make, redraw, setText } from "../dom.js";
import { counted, formatClock, formatDuration } from "../format.js";

/** @import {Visit} from "./visit.js" */

/** @typedef {{processes: string[], command: string, python: boolean, frames: string[], other_threads: string[][]}} Group */

const MOST_NAMED = 12;

/** @param {string[]} names */
const listed = (names) => names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

/** @param {Group} group */
function drawGroup({ processes, command, frames, other_threads }) {
  const others = other_threads.map((thread) => thread.join("\n")).filter(Boolean);
  return make(
    "div",
    { class: "stack" },
    make("h3", {}, `${counted(processes.length, "process", "processes")}: ${listed(processes)}`),
    make("p", { class: "quiet" }, command),
    make("pre", {}, frames.join("\n")),
    others.length ? make("details", {}, make("summary", {}, counted(others.length, "other thread")), make("pre", {}, others.join("\n\n"))) : "",
  );
}

/** @param {Visit} visit @param {AbortSignal} signal */
export async function updateStacks(visit, signal) {
  if (visit.job?.ended) return setText("tab-note", "This run has ended, so it has no processes.");
  setText("tab-note", "Looking into the replicas…");
  /** @type {[{groups: Group[], problems: Record<string, string>}, Record<string, number>]} */
  const [{ groups, problems }, silence] = await Promise.all([ask(routeOf(visit.address, "/stacks"), { signal }), ask(routeOf(visit.address, "/silence"), { signal })]);
  const longestFirst = Object.entries(silence).filter(([, seconds]) => seconds > 0).sort((a, b) => b[1] - a[1]);
  const silent = longestFirst.map(([name, seconds]) => `${name} for ${formatDuration(seconds)}`);
  const notes = [silent.length ? `Silent: ${listed(silent)}.` : "", ...Object.entries(problems).map(([name, why]) => `${name} could not be looked into: ${why}.`)];
  redraw(byId("stacks"), [...notes.filter(Boolean).map((note) => make("p", {}, note)), ...groups.map(drawGroup)]);
  setText("tab-note", `${groups.length ? "Where each process was" : "No program ran"} at ${formatClock(Date.now())}. Equal stacks are grouped, with the odd ones among the ranks first, and launchers last.`);
}
