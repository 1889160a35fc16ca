import { batches } from "../api.js";
import { Log } from "./model.js";

/** @import {Line} from "../types.js" */

/** @typedef {{count: number, first: string, last: string}} Tally */

/**
 * Fills a log from the server. Each connection gives the lines from the first, so those that have come before are
 * passed over. If they turn out to be others, as when a record has taken over, the log is read anew.
 */
export class Follower {
  log = new Log();
  /** By source. @type {Map<string, Tally>} */ #tallies = new Map();

  /** Returns when the log has ended. @param {string} route @param {AbortSignal} signal @param {() => void} changed */
  async follow(route, signal, changed) {
    while (!(await this.#read(route, signal, changed))) {
      this.log = new Log();
      this.#tallies.clear();
      changed();
    }
  }

  /** Gives whether the lines agree with those from before. @param {string} route @param {AbortSignal} signal @param {() => void} changed */
  async #read(route, signal, changed) {
    const toPass = new Map([...this.#tallies].map(([source, { count }]) => [source, count]));
    for await (const lines of batches(route, signal)) {
      for (const line of lines) if (!this.#take(line, toPass)) return false;
      changed();
    }
    return [...toPass].every(([source, left]) => left === 0 || left === this.#tallies.get(source)?.count);
  }

  /** @param {Line} each @param {Map<string, number>} toPass */
  #take(each, toPass) {
    const { source, line } = each;
    const tally = this.#tallies.get(source) ?? { count: 0, first: line, last: line };
    const left = toPass.get(source) ?? 0;
    if (left > 0) {
      toPass.set(source, left - 1);
      return (left < tally.count || line === tally.first) && (left > 1 || line === tally.last);
    }
    if (tally.count++ === 0) this.#tallies.set(source, tally);
    tally.last = line;
    this.log.add(each);
    return true;
  }
}
