import { ask, isRefusal, token } from "./api.js";
import { byId, pause, setText } from "./dom.js";
import { signOut } from "./notices.js";

/** @import {User} from "./types.js" */

/** Takes a token out of the address, where `muster serve` has put it. Gives whether there was one. */
export function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return false;
  token.set(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
  return true;
}

/** Asks until it has a valid token. @returns {Promise<User>} */
export async function signIn() {
  const dialog = byId("sign-in", HTMLDialogElement);
  const field = byId("token", HTMLInputElement);
  addEventListener("storage", ({ key }) => key === "token" && location.reload());
  byId("sign-out").onclick = signOut;
  for (;;) {
    try {
      if (/^[!-~]+$/.test(token.get())) return await ask("v1/me");
    } catch (error) {
      if (!isRefusal(error, 401)) {
        setText("connection", "The server cannot be reached. The page goes on trying.");
        await pause(1000);
        continue;
      }
    }
    setText("sign-in-problem", token.get() && "That is no valid token.");
    dialog.showModal();
    field.select();
    await new Promise((closed) => (dialog.onclose = closed));
    token.set(field.value.trim());
  }
}
