import { routeOf } from "../address.js";
import { ask } from "../api.js";
import { byId, make, redraw, setText, tableRow } from "../dom.js";
import { counted, formatDuration, formatTime } from "../format.js";
import { plain } from "../log/terminal.js";
import { withoutFlags } from "../wording.js";

/** @import {Visit} from "./visit.js" */

/** @typedef {{time: string, kind: string, about: string, text: string, trouble: boolean}} Moment */

const FIRST_SHOWN = 200;
const LAST_SHOWN = 800;
/** @type {Record<string, string>} */
const KINDS = { state: "State", restart: "Restart", queue: "Queue", notice: "Notice", kubernetes: "Kubernetes" };

/** @param {Visit} visit @param {AbortSignal} signal */
export async function updateTimeline(visit, signal) {
  /** @type {{moments: Moment[], problem: string}} */
  const { moments, problem } = await ask(routeOf(visit.address, "/timeline"), { signal });
  const start = Date.parse(moments[0]?.time);
  const leftOut = moments.splice(FIRST_SHOWN, Math.max(0, moments.length - FIRST_SHOWN - LAST_SHOWN)).length;
  const rows = moments.map(({ time, kind, about, text, trouble }) =>
    tableRow([
      formatTime(time),
      `+${formatDuration((Date.parse(time) - start) / 1000)}`,
      KINDS[kind] ?? kind,
      about,
      make("span", { "data-tone": trouble ? "bad" : "none" }, (trouble ? text : withoutFlags(text)).split("\n").map(plain).join("\n")),
    ]),
  );
  if (leftOut) rows.splice(FIRST_SHOWN, 0, tableRow(["", "", "", "", `${counted(leftOut, "event")} left out here`]));
  redraw(byId("moments"), rows);
  setText("tab-note", problem && `Some events may be missing: ${problem}.`);
}
