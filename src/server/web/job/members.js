import { byId, make, redraw, setText, tableRow } from "../dom.js";
import { counted, formatDuration } from "../format.js";
import { plain } from "../log/terminal.js";
import { isCoordinator, isNormalStart, ranksOf, toneOf, withoutFlags } from "../wording.js";

/** @import {Job} from "../types.js" */

/** Of more than these, those that are not well come first. */
const MOST_SHOWN = 500;
/** A rank that has written nothing for so many seconds stands out. */
const LONG_SILENCE = 60;

/** `silence` has seconds, by member. @param {Job} job @param {Record<string, number>} silence */
export function drawMembers(job, silence) {
  const ranks = ranksOf(job);
  if (ranks.length > MOST_SHOWN) ranks.sort((a, b) => Number(toneOf(a.state) === "good") - Number(toneOf(b.state) === "good"));
  const rows = ranks.slice(0, MOST_SHOWN).map(({ name, state, restarts, node, detail, code }) => {
    const seconds = job.ended ? undefined : silence[name];
    const isStarting = isNormalStart(job, code);
    return tableRow([
      name,
      make("span", { "data-tone": toneOf(isStarting ? "starting" : state) }, isStarting ? "starting" : state),
      String(restarts ?? (job.via === "session" ? 0 : "–")),
      seconds === undefined ? "–" : make("span", { "data-tone": seconds >= LONG_SILENCE ? "wait" : "none" }, formatDuration(seconds)),
      node,
      isStarting ? "" : withoutFlags(plain(detail)),
    ]);
  });
  redraw(byId("members"), rows);
  setText("more-members", ranks.length > MOST_SHOWN ? `${counted(ranks.length - MOST_SHOWN, "more is", "more are")} not shown.` : "");
  const own = job.members?.find(isCoordinator);
  const place = own?.node ? ` on ${own.node}` : "";
  const why = own && own.state !== "ready" && own.detail !== "the coordinator" ? `: ${withoutFlags(own.detail)}` : "";
  setText("coordinator", own ? `The coordinator is a pod of its own${place}, in the state ${own.state}${why}.` : "");
}
