// Signs in, keeps the lists up to date, and shows the job that the address names.

import { readAddress } from "./address.js";
import { batches } from "./api.js";
import { byId, make, pause, setText } from "./dom.js";
import { drawLists } from "./job-list.js";
import { JobPage } from "./job/page.js";
import { Workspaces } from "./notebooks/workspaces.js";
import { attempt } from "./notices.js";
import { signIn, takeTokenFromAddress } from "./sign-in.js";

/** @import {Job} from "./types.js" */

function switchTheme() {
  const now = document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.setItem("theme", (document.documentElement.dataset.theme = now === "dark" ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").onclick = switchTheme;
takeTokenFromAddress();
const user = await signIn();
setText("user", user.name);
document.body.dataset.local = String(user.local);
byId("namespaces").replaceChildren(...user.namespaces.filter((name) => name !== "*").map((name) => make("option", {}, name)));

/** @type {Job[]} */
let jobs = [];
const page = new JobPage();
const workspaces = new Workspaces();
/** A browser opens only six connections to a server, so a tab out of sight gives up its streams. */
let inSight = new AbortController();

function navigate() {
  if (takeTokenFromAddress()) return location.reload();
  page.show(readAddress(), inSight.signal);
  drawLists(jobs, user);
}

/** @param {AbortSignal} signal */
async function keepUpToDate(signal) {
  const follow = async () => {
    for await (const events of batches("v1/events", signal)) {
      jobs = events.at(-1)?.jobs ?? jobs;
      if (events.length) setText("connection", "");
      drawLists(jobs, user);
      page.refresh();
      if (!user.local) void attempt(() => workspaces.update(jobs));
    }
  };
  while (!signal.aborted) {
    await attempt(follow, (message) => setText("connection", `What you see may be out of date: ${message}. The page goes on trying.`));
    await pause(1000, signal);
  }
}

function followSight() {
  inSight.abort();
  if (document.hidden) return;
  inSight = new AbortController();
  void keepUpToDate(inSight.signal);
  navigate();
}

byId("filter").oninput = () => drawLists(jobs, user);
byId("skip").onclick = () => (readAddress() ? byId("name") : byId("nothing")).focus();
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", followSight);
followSight();
