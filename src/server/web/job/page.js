// Shows one job, and keeps it up to date.

import { addressWith, amendAddress, keyOf, routeOf } from "../address.js";
import { ask } from "../api.js";
import { byId, pause, redraw, setText } from "../dom.js";
import { LogPanel } from "../log/panel.js";
import { NotebookControls } from "../notebooks/controls.js";
import { attempt } from "../notices.js";
import { isCoordinator, ranksOf } from "../wording.js";
import { Header } from "./header.js";
import { drawMembers } from "./members.js";
import { updateStacks } from "./stacks.js";
import { drawStartUp } from "./start-up.js";
import { updateTimeline } from "./timeline.js";
import { updateUsage } from "./usage.js";
import { Verdict } from "./verdict.js";
import { Visit } from "./visit.js";

/** @import {Address} from "../address.js" */
/** @import {Job} from "../types.js" */

const MILLISECONDS_BETWEEN_LOOKS = 2000;

/** @param {Visit} visit @param {AbortSignal} signal */
async function updateSpec({ address }, signal) {
  setText("spec", (await ask(routeOf(address, "/spec"), { signal })).spec);
  setText("tab-note", "Values that look like secrets are hidden.");
}

/** What each tab fetches, and whether it does so again and again. @type {Record<string, {update?: (visit: Visit, signal: AbortSignal) => Promise<void>, repeats?: boolean}>} */
const TABS = {
  overview: {},
  log: {},
  timeline: { update: updateTimeline, repeats: true },
  usage: { update: updateUsage, repeats: true },
  stacks: { update: updateStacks },
  spec: { update: updateSpec },
};

/** @param {Job} job */
function limitsOfLog(job) {
  if (job.backend === "local" || job.record || job.type === "notebook" || !ranksOf(job).length || job.members?.some(isCoordinator)) return "";
  const rest = job.via === "session" ? " All lines, with those of tasks, are where its coordinator runs." : "";
  return `These lines come from the nodes, which keep only the newest part of a long log, and nothing of pods that are gone.${rest}`;
}

export class JobPage {
  /** @type {Visit | null} */ #visit = null;
  #leave = new AbortController();
  #leaveTab = new AbortController();
  /** It cuts the pause before the next look short. */
  #news = new AbortController();
  #tab = "";
  #mustFocus = false;
  #header = new Header();
  #notebook = new NotebookControls(() => this.refresh());
  #log = new LogPanel();
  #verdict = new Verdict((row) => {
    amendAddress({ tab: "log" });
    this.#showTab("log");
    this.#log.reveal(row);
  });

  constructor() {
    byId("look-again").onclick = () => this.#showTab("stacks");
    for (const link of byId("tabs").querySelectorAll("a")) {
      // The filters may have changed since the link was made.
      link.onfocus = link.onpointerenter = () => (link.href = addressWith({ tab: link.dataset.tab }));
      link.addEventListener("click", () => (link.href = addressWith({ tab: link.dataset.tab })));
    }
  }

  /** All requests end when `inSight` aborts, and the next call takes them up again. @param {Address | null} address @param {AbortSignal} inSight */
  show(address, inSight) {
    const old = this.#visit;
    const isSame = old && address && keyOf(old.address) === keyOf(address) && (old.address.run ?? "") === (address.run ?? "");
    document.body.dataset.showing = address ? "job" : "lists";
    if (!isSame) this.#begin(address, Boolean(old) || Boolean(document.activeElement?.closest("#lists, #main")));
    const visit = this.#visit;
    if (!visit || !address) return;
    amendAddress({});
    this.#log.filter(address.source ?? "", address.q ?? "");
    const mustResume = visit.signal.aborted;
    if (mustResume) {
      visit.signal = AbortSignal.any([this.#leave.signal, inSight]);
      void this.#keepLooking(visit);
      void this.#keepDetails(visit);
    }
    const tab = address.tab && Object.hasOwn(TABS, address.tab) ? address.tab : "overview";
    if (mustResume || tab !== this.#tab) this.#showTab(tab);
  }

  refresh() {
    this.#news.abort();
  }

  /** @param {Address | null} address @param {boolean} movesFocus */
  #begin(address, movesFocus) {
    const isOtherRun = address?.name === this.#visit?.address.name && document.activeElement === byId("run");
    this.#leave.abort();
    this.#leave = new AbortController();
    this.#visit = address && new Visit(address);
    this.#mustFocus = !isOtherRun && (movesFocus || document.activeElement !== document.body);
    this.#notebook.forget();
    if (this.#visit) this.#log.show(this.#visit.follower.log);
    byId("job").hidden = !isOtherRun;
    byId("nothing").hidden = isOtherRun;
    setText("nothing", address ? "Loading…" : "Choose a job to see its replicas and lines.");
    document.title = "muster";
    if (!address && movesFocus) byId("filter").focus();
  }

  /** @param {Visit} visit */
  async #keepLooking(visit) {
    const { signal } = visit;
    const look = async () => {
      const hadRun = Boolean(visit.job);
      const isNewRun = await visit.refresh();
      this.#draw(visit);
      if (isNewRun && hadRun) this.#showTab(this.#tab);
      if (visit.logState === "unread" && !visit.isGone) void this.#followLog(visit);
    };
    while (!signal.aborted) {
      const news = (this.#news = new AbortController()).signal;
      // Once the job is on show, the banner about the connection tells of a server that is away.
      await attempt(look, (message) => setText("nothing", `This job cannot be shown: ${message}.`));
      await pause(MILLISECONDS_BETWEEN_LOOKS * (visit.job?.ended ? 15 : 1), AbortSignal.any([signal, news]));
    }
  }

  /** These take longer than the status, and must not hold it up. @param {Visit} visit */
  async #keepDetails(visit) {
    const { signal } = visit;
    while (!signal.aborted) {
      if (await attempt(() => visit.refreshDetails(), () => {})) this.#draw(visit);
      await pause(visit.job ? MILLISECONDS_BETWEEN_LOOKS : 100, signal);
    }
  }

  /** @param {Visit} visit */
  async #followLog(visit) {
    const { follower } = visit;
    const signal = AbortSignal.any([visit.signal, visit.runIsOver.signal]);
    const changed = () => {
      this.#log.show(follower.log);
      setText("log-problem", "");
    };
    visit.logState = "open";
    changed();
    const follow = () => follower.follow(routeOf(visit.address, "/logs", { follow: "true" }), signal, changed);
    const hasEnded = await attempt(follow, (message) => setText("log-problem", `The log cannot be read now: ${message}.`));
    if (!hasEnded) await pause(MILLISECONDS_BETWEEN_LOOKS, signal);
    if (visit.follower !== follower) return;
    visit.logState = hasEnded ? "ended" : "unread";
    this.refresh();
  }

  /** @param {Visit} visit */
  #draw(visit) {
    const { job } = visit;
    if (!job || visit !== this.#visit) return;
    const shown = visit.isGone ? { ...job, phase: "Gone", reason: "", outcome: undefined, members: [] } : job;
    this.#header.draw(visit, job);
    this.#notebook.draw(shown, visit.signal);
    this.#verdict.draw(shown, visit.follower.log);
    drawMembers(shown, visit.silence);
    redraw(byId("start-up"), drawStartUp(ranksOf(shown), job.ended ? Date.parse(job.ended) : Date.now()));
    setText("log-limits", limitsOfLog(shown));
    document.title = `${job.name}: ${shown.phase} – muster`;
    byId("job").hidden = false;
    byId("nothing").hidden = true;
    if (this.#mustFocus && !document.querySelector("dialog[open]")) byId("name").focus();
    this.#mustFocus = false;
  }

  /** @param {string} tab */
  #showTab(tab) {
    this.#tab = tab;
    this.#leaveTab.abort();
    this.#leaveTab = new AbortController();
    for (const link of byId("tabs").querySelectorAll("a")) {
      link.href = addressWith({ tab: link.dataset.tab });
      link.ariaCurrent = link.dataset.tab === tab ? "page" : null;
    }
    for (const part of byId("job").querySelectorAll("[data-in]")) part.toggleAttribute("hidden", !part.getAttribute("data-in")?.split(" ").includes(tab));
    for (const id of ["tab-note", "moments", "readings", "stacks", "spec"]) byId(id).replaceChildren();
    for (const figure of byId("job").querySelectorAll("figure")) figure.hidden = true;
    if (this.#visit) void this.#keepTab(this.#visit, TABS[tab], AbortSignal.any([this.#visit.signal, this.#leaveTab.signal]));
  }

  /** @param {Visit} visit @param {(typeof TABS)[string]} tab @param {AbortSignal} signal */
  async #keepTab(visit, { update, repeats }, signal) {
    while (update && !signal.aborted) {
      const tell = (/** @type {string} */ message) => setText("tab-note", `This cannot be shown now: ${message}.`);
      const isShown = visit.job !== null && (await attempt(() => update(visit, signal), tell));
      if (isShown && !repeats) return;
      await pause(visit.job ? MILLISECONDS_BETWEEN_LOOKS : 100, signal);
    }
  }
}
