// Nothing on this page is ever parsed as HTML: text from jobs goes in through `make` and `textContent` alone.

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [_kind] Only for the type checker.
 */
export function byId(id, _kind) {
  return /** @type {T} */ (document.getElementById(id));
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 60) return `${seconds < 10 ? Math.round(seconds * 10) / 10 : Math.round(seconds)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h${Math.floor(seconds / 60) % 60}m` : `${Math.floor(seconds / 86400)}d`;
}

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

/**
 * @param {string} path
 * @param {RequestInit} options
 */
export async function request(path, options = {}) {
  const reply = await fetch(path, { ...options, headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}` } });
  if (reply.ok) return reply;
  const text = await reply.text();
  throw new Refused(reply.status, text.startsWith("{") ? JSON.parse(text).error : text);
}

/**
 * Gives a stream's objects in batches, as they arrive. It throws if the stream breaks off before its end.
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<any[]>}
 */
export async function* batches(path, signal) {
  const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read()) && !piece.done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    const objects = lines.map((line) => JSON.parse(line));
    const last = ["end", "error"].includes(objects.at(-1)?.type) ? objects.pop() : null;
    yield objects;
    if (last?.type === "error") throw new Error(last.error);
    if (last) return;
  }
  throw new Error("the connection to the server was lost");
}
