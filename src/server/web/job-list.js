import { keyOf, linkTo, readAddress } from "./address.js";
import { byId, make, redraw } from "./dom.js";
import { formatDuration, formatTime } from "./format.js";
import { readyOf, toneOf } from "./wording.js";

/** @import {Job, User} from "./types.js" */

/** @param {Job} job @param {User} user @param {string} shown */
function itemOf(job, user, shown) {
  const place = user.namespaces.length > 1 || user.namespaces[0] === "*" ? job.namespace : "";
  const link = make(
    "a",
    { href: linkTo(job), "data-key": keyOf(job), ...(keyOf(job) === shown ? { "aria-current": "page" } : {}) },
    make("strong", {}, job.name),
    make("span", { class: "phase", "data-tone": toneOf(job.phase) }, job.phase),
    make("span", { class: "quiet" }, [job.owner ?? job.type, place, job.started && formatTime(job.started)].filter(Boolean).join(" · ")),
    make("span", { class: "quiet" }, job.ended ? formatDuration(job.duration) : readyOf(job)),
  );
  return make("li", {}, link);
}

/** The newest come first, and of several runs with one name only the newest. @param {Job[]} jobs @param {User} user */
export function drawLists(jobs, user) {
  const wanted = byId("filter", HTMLInputElement).value.toLowerCase();
  const address = readAddress();
  const oldestFirst = [...jobs].sort((a, b) => Date.parse(a.started ?? "") - Date.parse(b.started ?? ""));
  const latest = new Map(oldestFirst.map((job) => [keyOf(job), job]));
  const fitting = oldestFirst.reverse().filter((job) => {
    const words = `${job.namespace}/${job.name} ${job.type} ${job.phase} ${job.owner ?? ""}`;
    return latest.get(keyOf(job)) === job && words.toLowerCase().includes(wanted);
  });
  for (const id of ["jobs", "notebooks"]) {
    const own = fitting.filter((job) => (job.type === "notebook") === (id === "notebooks"));
    redraw(byId(id), own.map((job) => itemOf(job, user, address ? keyOf(address) : "")));
  }
}
