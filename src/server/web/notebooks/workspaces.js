// The list of workspaces that have outlived their notebooks.

import { keyOf } from "../address.js";
import { ask, isRefusal, request } from "../api.js";
import { byId, make, redraw } from "../dom.js";
import { announce, attempt, confirm } from "../notices.js";
import { openNotebookForm } from "./form.js";

/** @import {Job} from "../types.js" */

/** @typedef {{namespace: string, name: string, owner: string, size: string, in_use: boolean}} Workspace */

export class Workspaces {
  /** The notebooks that there were at the last look. @type {string | null} */ #notebooks = null;

  constructor() {
    addEventListener("job-deleted", () => attempt(() => this.#look()));
  }

  /** It looks again only when a notebook has come or gone. @param {Job[]} jobs */
  async update(jobs) {
    const notebooks = jobs.filter((job) => job.type === "notebook").map(keyOf).join();
    if (notebooks === this.#notebooks) return;
    this.#notebooks = notebooks;
    await this.#look();
  }

  async #look() {
    /** @type {Workspace[]} */
    const all = await ask("v1/workspaces").catch((error) => (isRefusal(error, 403) ? [] : Promise.reject(error)));
    const kept = all.filter((each) => !each.in_use);
    byId("kept-workspaces").hidden = !kept.length;
    redraw(byId("workspaces"), kept.map((each) => this.#itemOf(each)));
  }

  /** @param {Workspace} workspace */
  #itemOf(workspace) {
    const { namespace, name, owner, size } = workspace;
    const button = (/** @type {string} */ text) => make("button", { type: "button", "aria-label": `${text} ${name}`, "data-key": `${text} ${namespace}/${name}` }, text);
    const [use, remove] = [button("Use"), button("Remove")];
    use.onclick = () => openNotebookForm(workspace);
    remove.onclick = () => attempt(() => this.#remove(workspace));
    const about = make("span", { class: "grow" }, make("strong", {}, name), make("span", { class: "quiet" }, [owner, namespace, size].filter(Boolean).join(" · ")));
    return make("li", { class: "bar" }, about, use, remove);
  }

  /** @param {Workspace} workspace */
  async #remove({ namespace, name }) {
    if (!(await confirm({ title: `Remove the workspace of ${name}?`, text: "Its files are erased for good.", action: "Remove" }))) return;
    await request(`v1/workspaces/${namespace}/${name}`, { method: "DELETE" });
    announce(`The workspace of ${name} is gone.`);
    byId("new-notebook").focus();
    await this.#look();
  }
}
