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

/** It leaves equal text alone, so a selection in it lasts. @param {string} id @param {string} text */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Replaces only the children that differ. The focus goes to the new element with the same `data-key`.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function redraw(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement?.getAttribute("data-key") : null;
  const old = [...parent.children];
  children.forEach((child, at) => {
    if (!old[at]) parent.append(child);
    else if (!old[at].isEqualNode(child)) old[at].replaceWith(child);
  });
  for (const gone of old.slice(children.length)) gone.remove();
  const heir = focused && parent.querySelector(`[data-key="${CSS.escape(focused)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {(Node | string)[]} cells */
export const tableRow = (cells) => make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));

/** Ends early, and without an error, when `signal` aborts. @param {number} milliseconds @param {AbortSignal} [signal] */
export function pause(milliseconds, signal) {
  const over = AbortSignal.any([AbortSignal.timeout(milliseconds), ...(signal ? [signal] : [])]);
  return over.aborted ? Promise.resolve() : new Promise((resume) => over.addEventListener("abort", resume));
}

/** Browsers have `navigator.clipboard` only over HTTPS, and a team's server may have none. @param {string} text */
export function copyText(text) {
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("copy", fill, { once: true, capture: true });
  if (!document.execCommand("copy")) throw new Error("This browser does not let the page copy text.");
}
