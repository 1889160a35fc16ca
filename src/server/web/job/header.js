// A job's name, facts and runs, and what can be done with it.

import { addressWith, keyOf, readAddress, routeOf } from "../address.js";
import { ask, download, request } from "../api.js";
import { byId, make, redraw, setText } from "../dom.js";
import { counted, formatDuration, formatTime } from "../format.js";
import { confirmRemoval } from "../notebooks/controls.js";
import { announce, attempt, confirm, notify, onPress } from "../notices.js";
import { editAndRunAgain } from "../submit/dialog.js";
import { ranksOf, readyOf, toneOf } from "../wording.js";

/** @import {Job} from "../types.js" */
/** @import {Visit} from "./visit.js" */

/** @param {Job} job */
function factsOf(job) {
  const restarts = ranksOf(job).reduce((sum, member) => sum + (member.restarts ?? 0), 0);
  const isNotebook = job.type === "notebook";
  return [
    job.via === "operator" && !isNotebook ? `${job.type}, through its operator` : job.type,
    job.namespace,
    job.owner && `owned by ${job.owner}`,
    job.started && `submitted ${formatTime(job.started)}`,
    job.queue && `queue ${job.queue}`,
    job.phase !== "Stopped" || !isNotebook ? formatDuration(job.duration) : "",
    job.ended ? "" : readyOf(job),
    !isNotebook || restarts ? counted(restarts, "restart") + (restarts > 1 && job.replicas > 1 ? " of its replicas" : "") : "",
  ].filter(Boolean);
}

/** @param {Job} job */
function resultsOf({ results }) {
  const what = results?.folders.length ? "Its results and its whole log are" : "Its whole log is";
  if (results?.state === "waiting") return `${what} held until ${formatTime(results.until ?? "")}.`;
  if (results?.state === "stored") return `${what} on the claim ${results.store?.claim}.`;
  return results ? `What it had kept ${results.state === "expired" ? "has expired" : results.state === "lost" ? "is lost" : "has been fetched"}.` : "";
}

/** @param {Visit} visit @param {Job} job */
async function confirmDeletion(visit, job) {
  if (job.type === "notebook") return confirmRemoval(job, visit.signal);
  const losses = [
    job.ended ? "" : "This stops it.",
    job.backend === "local" ? "" : "Its record and its log go too, with those of its earlier runs.",
    job.results?.state === "waiting" ? "Its results are discarded, unless you download them first." : "",
    job.results?.state === "stored" ? "What it has stored stays on the claim." : "",
  ];
  return confirm({ title: `Delete ${job.name}?`, text: losses.filter(Boolean).join(" "), action: "Delete" });
}

export class Header {
  /** The jobs whose deletion is under way. @type {Set<string>} */ #deleting = new Set();
  /** @type {Visit | null} */ #visit = null;

  constructor() {
    byId("delete").onclick = () => attempt(() => this.#delete());
    byId("run").onchange = () => (location.hash = addressWith({ run: byId("run", HTMLSelectElement).value }));
    onPress("again", async () => {
      const { address, job, runs = [], signal } = this.#visit ?? {};
      if (!address || !job) return;
      const { spec } = await ask(routeOf(address, "/spec"), { signal });
      const latest = address.run ? runs[0] : job;
      editAndRunAgain(job, spec, Boolean(latest && !latest.record));
    });
    onPress("results", () => this.#visit && download(routeOf(this.#visit.address, "/results"), `${this.#visit.address.name}-results.tar`));
  }

  /** @param {Visit} visit @param {Job} job */
  draw(visit, job) {
    this.#visit = visit;
    const isDeleting = this.#deleting.has(keyOf(job));
    const phase = isDeleting ? "Deleting" : visit.isGone ? "Gone" : job.phase;
    setText("name", job.name);
    setText("phase", phase);
    byId("phase").dataset.tone = toneOf(phase);
    setText("facts", visit.isGone ? "" : factsOf(job).join(" · "));
    byId("delete").hidden = Boolean(visit.address.run) || (visit.isGone && !isDeleting) || (job.backend === "local" && job.type === "session" && Boolean(job.ended));
    byId("delete").ariaDisabled = isDeleting ? "true" : null;
    byId("again").hidden = visit.isGone || job.backend === "local" || job.type === "notebook";
    setText("kept", resultsOf(job));
    byId("results").hidden = visit.isGone || !job.results?.folders.length || !["waiting", "stored"].includes(job.results.state);

    const options = visit.runs.map((each, at) => {
      const when = each.started ? formatTime(each.started) : "";
      return make("option", { value: at ? each.run : "" }, at ? `${when}: ${each.phase}` : `Latest run, ${when}`);
    });
    const choice = byId("run", HTMLSelectElement);
    redraw(choice, options);
    choice.value = visit.address.run ?? "";
    choice.hidden = options.length < 2;
  }

  async #delete() {
    const visit = this.#visit;
    const job = visit?.job;
    if (!job || this.#deleting.has(keyOf(job))) return;
    const answer = await confirmDeletion(visit, job);
    if (!answer) return;
    this.#deleting.add(keyOf(job));
    if (this.#visit === visit) this.draw(visit, job);
    const remove = () => request(routeOf({ ...visit.address, type: job.type }, "", { workspace: answer.option ? "true" : "" }), { method: "DELETE" });
    const isGone = await attempt(remove, (message) => notify(`${job.name} could not be deleted: ${message}`));
    const shown = readAddress();
    if (isGone && shown && keyOf(shown) === keyOf(visit.address)) {
      location.hash = "";
      await new Promise((left) => addEventListener("hashchange", left, { once: true }));
    }
    this.#deleting.delete(keyOf(job));
    if (!isGone) return;
    announce(`${job.name} is gone.`);
    dispatchEvent(new Event("job-deleted"));
  }
}
