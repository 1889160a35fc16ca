// Errors, which stay until they are dismissed, and buttons whose work can fail.

import { isCalledOff, isRefusal, token } from "./api.js";
import { byId, make, setText } from "./dom.js";
import { withoutFlags } from "./wording.js";

/** @param {unknown} error */
export const messageOf = (error) => withoutFlags(error instanceof Error ? error.message : String(error));

/** The page asks for a token as it loads. */
export function signOut() {
  token.forget();
  location.reload();
}

/** @param {string} text */
export function notify(text) {
  const list = byId("problems");
  if ([...list.querySelectorAll("span")].some((each) => each.textContent === text)) return;
  const dismiss = make("button", { type: "button" }, "Dismiss");
  const item = make("div", { class: "bar" }, make("span", { class: "grow" }, text), dismiss);
  dismiss.onclick = () => {
    item.remove();
    (list.querySelector("button") ?? byId("main")).focus();
  };
  list.append(item);
}

/** Tells screen readers of something that has gone well. @param {string} text */
export const announce = (text) => setText("announcement", text);

/**
 * Gives whether `work` has succeeded. Its error goes to `tell`, unless it was only called off.
 * @param {() => Promise<unknown> | unknown} work
 * @param {(message: string) => void} tell
 */
export async function attempt(work, tell = notify) {
  try {
    await work();
    return true;
  } catch (error) {
    if (isRefusal(error, 401)) signOut();
    else if (!isCalledOff(error)) tell(messageOf(error));
    return false;
  }
}

/**
 * The button does nothing more while its work is under way. It is not disabled, since it would then lose the focus.
 * @param {string} id
 * @param {() => Promise<unknown> | unknown} work
 * @param {(message: string) => void} [tell]
 */
export function onPress(id, work, tell) {
  const button = byId(id);
  button.onclick = async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await attempt(work, tell);
    button.ariaDisabled = null;
  };
}

/**
 * Gives nothing if the user thinks better of it, and otherwise whether they have ticked `option`.
 * @param {{title: string, text: string, action: string, option?: string}} question
 */
export async function confirm({ title, text, action, option = "" }) {
  const dialog = byId("confirm", HTMLDialogElement);
  const box = byId("confirm-box", HTMLInputElement);
  setText("confirm-title", title);
  setText("confirm-text", text);
  setText("confirm-yes", action);
  setText("confirm-option-text", option);
  byId("confirm-option").hidden = !option;
  box.checked = false;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => (dialog.onclose = closed));
  return dialog.returnValue === "yes" ? { option: box.checked } : null;
}
