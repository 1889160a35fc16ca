// Requests to the server. The token is in localStorage, so that all tabs share it until one of them signs out.

import { make } from "./dom.js";

export const token = {
  get: () => localStorage.getItem("token") ?? "",
  set: (/** @type {string} */ text) => localStorage.setItem("token", text),
  forget: () => localStorage.removeItem("token"),
};

export class Refused extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @param {number} status */
export const isRefusal = (error, status) => error instanceof Refused && error.status === status;
/** @param {unknown} error */
export const isCalledOff = (error) => error instanceof DOMException && error.name === "AbortError";

/** Empty values are left out. @param {string} path @param {Record<string, string | undefined>} values */
export function withQuery(path, values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) query.set(name, value);
  return query.size ? `${path}?${query}` : path;
}

/** `fetch` throws TypeError for whatever goes wrong on the way. @param {unknown} error @returns {never} */
function explainLoss(error) {
  throw error instanceof TypeError ? new Error("the server cannot be reached") : error;
}

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function request(path, options = {}) {
  const reply = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token.get()}` } }).catch(explainLoss);
  if (reply.ok) return reply;
  const text = await reply.text();
  throw new Refused(reply.status, text.startsWith("{") ? JSON.parse(text).error : text);
}

/** @param {string} path @param {RequestInit} options */
export const ask = async (path, options = {}) => (await request(path, options)).json().catch(explainLoss);

/**
 * Gives a stream's objects in batches, as they arrive. It throws if the stream breaks off before its end.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any[]>}
 */
export async function* batches(path, signal) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  try {
    let rest = "";
    for (let piece; (piece = await reader?.read().catch(explainLoss)) && !piece.done; ) {
      signal?.throwIfAborted();
      const end = piece.value.lastIndexOf("\n");
      if (end < 0) {
        rest += piece.value;
        continue;
      }
      const objects = (rest + piece.value.slice(0, end)).split("\n").map((line) => JSON.parse(line));
      rest = piece.value.slice(end + 1);
      const last = ["end", "error"].includes(objects.at(-1)?.type) ? objects.pop() : null;
      yield objects;
      if (last?.type === "error") throw new Error(last.error);
      if (last) return;
    }
    throw new Error("the server cannot be reached");
  } finally {
    reader?.cancel().catch(() => {}); // A stream that has failed has said so above.
  }
}

/** A link cannot carry the token, so the file comes through the page. @param {string} path @param {string} name */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob().catch(explainLoss));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
