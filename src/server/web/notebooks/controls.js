// Opening, stopping and starting the notebook that is on show.

import { ask, request } from "../api.js";
import { byId, make, setText } from "../dom.js";
import { attempt, confirm, onPress } from "../notices.js";

/** @import {Job} from "../types.js" */

/** @typedef {{folder: string, claim: string, has_own_claim: boolean, route: string, through_server: string}} Details */

/** @param {Job} notebook */
const routeOf = ({ namespace, name }, below = "") => `v1/notebooks/${namespace}/${name}${below}`;

/** @param {Job} notebook @param {AbortSignal} signal */
export async function confirmRemoval(notebook, signal) {
  /** @type {Details} */
  const { folder, claim, has_own_claim } = await ask(routeOf(notebook), { signal });
  const rest = has_own_claim ? "stay as a kept workspace, which you can use again or remove later" : `stay on the claim ${claim}`;
  return confirm({
    title: `Delete ${notebook.name}?`,
    text: claim ? `Its files in ${folder} ${rest}. All its other files are erased.` : "It has no lasting workspace, so all its files are erased.",
    option: has_own_claim ? `Erase the files in ${folder} too` : "",
    action: "Delete",
  });
}

export class NotebookControls {
  /** @type {Job | null} */ #notebook = null;
  /** It ends the requests about the notebook on show, so that no answer lands on another's page. */
  #leave = new AbortController();
  #hasLinks = false;

  /** @param {() => void} changed */
  constructor(changed) {
    onPress("toggle", async () => {
      await this.#toggle();
      changed();
    });
    onPress("show-token", async () => {
      if (!this.#notebook) return;
      const { token } = await ask(routeOf(this.#notebook, "/token"), { signal: this.#leave.signal });
      byId("notebook-token").replaceChildren("Its token is ", make("code", {}, token));
    });
  }

  forget() {
    this.#leave.abort();
    this.#leave = new AbortController();
    this.#notebook = null;
    this.#hasLinks = false;
    byId("notebook-token").replaceChildren();
    byId("notebook-links").replaceChildren();
    byId("open").removeAttribute("href");
    byId("open").hidden = true;
  }

  /** @param {Job} job @param {AbortSignal} signal */
  draw(job, signal) {
    const isNotebook = job.type === "notebook" && job.phase !== "Gone";
    if (this.#notebook?.run !== job.run || !isNotebook) this.forget();
    this.#notebook = isNotebook ? job : null;
    byId("toggle").hidden = byId("show-token").hidden = !isNotebook;
    setText("toggle", job.replicas ? "Stop…" : "Start");
    const runs = isNotebook && job.phase === "Running";
    byId("notebook-links").hidden = !runs;
    byId("open").hidden = !runs || !byId("open").hasAttribute("href");
    if (!runs || this.#hasLinks) return;
    this.#hasLinks = true;
    const own = AbortSignal.any([signal, this.#leave.signal]);
    void attempt(() => this.#drawLinks(job, own)).then((isDrawn) => (this.#hasLinks &&= isDrawn || this.#notebook?.run !== job.run));
  }

  /** @param {Job} notebook @param {AbortSignal} signal */
  async #drawLinks(notebook, signal) {
    /** @type {Details} */
    const { route, through_server } = await ask(routeOf(notebook), { signal });
    const { token = "" } = await ask(routeOf(notebook, "/token"), { signal }).catch(() => ({}));
    signal.throwIfAborted();
    const withToken = (/** @type {string} */ address) => `${address}${token && `?${new URLSearchParams({ token })}`}`;
    const link = (/** @type {string} */ address, /** @type {string} */ text) => make("a", { href: withToken(address), target: "_blank", rel: "noreferrer" }, text);
    const ways = [route && link(route, route), through_server && link(through_server, "through this server")].filter(Boolean);
    const none = "The server knows no address at which this browser could reach it. The server's administrator can name one.";
    byId("notebook-links").replaceChildren(...(ways.length ? ["Open it ", route && "at ", ways[0], ...(ways[1] ? [", or ", ways[1]] : []), "."] : [none]));
    if (ways.length) byId("open").setAttribute("href", withToken(route || through_server));
    byId("open").hidden = !ways.length;
  }

  async #toggle() {
    const notebook = this.#notebook;
    if (!notebook) return;
    if (notebook.replicas) {
      /** @type {Details} */
      const { folder, claim } = await ask(routeOf(notebook), { signal: this.#leave.signal });
      const files = claim ? `The files in ${folder} stay. All others are erased, such as those in /tmp and packages that are installed elsewhere.` : "It has no lasting workspace, so all its files are erased.";
      if (!(await confirm({ title: `Stop ${notebook.name}?`, text: `Its kernels end. ${files}`, action: "Stop" }))) return;
    }
    await request(routeOf(notebook, notebook.replicas ? "/stop" : "/start"), { method: "POST" });
  }
}
