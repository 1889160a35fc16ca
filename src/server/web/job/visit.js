import { routeOf } from "../address.js";
import { ask, isRefusal } from "../api.js";
import { Follower } from "../log/follower.js";

/** @import {Address} from "../address.js" */
/** @import {Job} from "../types.js" */
/** @import {Sample} from "./usage.js" */

/** All that the page knows of the job that is on show. An answer goes to the visit that asked, and so never to another job. */
export class Visit {
  /** @type {Job | null} */ job = null;
  isGone = false;
  /** The latest comes first. @type {Job[]} */ runs = [];
  /** @type {Record<string, number>} */ silence = {};
  /** @type {Sample[]} */ samples = [];
  follower = new Follower();
  /** @type {"unread" | "open" | "ended"} */ logState = "unread";
  /** It aborts when the job is left, or the browser's tab goes out of sight. */
  signal = AbortSignal.abort();
  /** It aborts when another run takes the name. */
  runIsOver = new AbortController();

  /** @param {Address} address */
  constructor(address) {
    this.address = address;
  }

  /** Gives whether it is another run than before. */
  async refresh() {
    const { signal, job: before } = this;
    try {
      this.job = await ask(routeOf(this.address, "", { recent: "true" }), { signal });
    } catch (error) {
      if (!isRefusal(error, 404) || !before) throw error;
      this.isGone = true;
      return false;
    }
    this.isGone = false;
    // Warm pods serve one run after another under the same id, and are idle in between.
    const isNew = this.job?.run !== before?.run || (before?.phase === "Idle" && this.job?.phase !== "Idle");
    if (!isNew) return false;
    this.runIsOver.abort();
    Object.assign(this, { follower: new Follower(), logState: "unread", samples: [], silence: {}, runs: [], runIsOver: new AbortController() });
    return true;
  }

  async refreshDetails() {
    const { job, signal } = this;
    if (!job || this.isGone) return;
    if (!this.runs.length) this.runs = await ask(routeOf(this.address, "/runs", { run: "" }), { signal });
    if (job.via === "session" && job.phase === "Running") this.silence = await ask(routeOf(this.address, "/silence"), { signal });
  }
}
