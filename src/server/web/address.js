// The page's address says all that is on show, as in #team/train?type=pytorchjob&tab=log&source=worker-0&q=loss.

import { withQuery } from "./api.js";

/** @typedef {{type?: string, run?: string, tab?: string, source?: string, q?: string}} Choices */
/** @typedef {Choices & {namespace: string, name: string}} Address */

/** Each job's last address, so that its link leads back to the same tab and filters. @type {Map<string, string>} */
const remembered = new Map();

/** @param {{namespace: string, name: string, type?: string}} job */
export const keyOf = ({ namespace, name, type }) => withQuery(`${namespace || "-"}/${name}`, { type });
/** @param {{namespace: string, name: string, type?: string}} job */
export const linkTo = (job) => remembered.get(keyOf(job)) ?? `#${keyOf(job)}`;

/** @returns {Address | null} */
export function readAddress() {
  const [, namespace, name, query] = /^#([\w-]+)\/([\w-]+)(?:\?(.*))?$/.exec(location.hash) ?? [];
  return name ? { ...Object.fromEntries(new URLSearchParams(query)), namespace, name } : null;
}

/** @param {Choices} changes */
export function addressWith(changes) {
  const { namespace = "", name = "", ...choices } = readAddress() ?? {};
  return withQuery(`#${namespace}/${name}`, { ...choices, ...changes });
}

/** Changes the address without a step in the browser's history. @param {Choices} changes */
export function amendAddress(changes) {
  const address = readAddress();
  if (!address) return;
  history.replaceState(null, "", addressWith(changes));
  remembered.set(keyOf(address), addressWith({ run: "" }));
}

/** A route of the job at that address. @param {Address} address @param {Record<string, string | undefined>} query */
export const routeOf = ({ namespace, name, type, run }, below = "", query = {}) =>
  withQuery(`v1/jobs/${namespace}/${name}${below}`, { type, run, ...query });
