import { LogView } from "./log-view.js";
import { drawTimeline } from "./timeline.js";
import { Refused, batches, byId, formatDuration, make, request } from "./util.js";

/**
 * @typedef {import("./timeline.js").Timed & {state: string, detail: string, node: string, restarts?: number}} Member
 * @typedef {{reason: string, last_lines: string[]}} Failure
 * @typedef {{name: string, namespace: string, type: string, phase: string, reason: string, started: string,
 *   uid?: string, backend?: string, ended?: string, duration: number, ready: number, replicas: number, url?: string, members?: Member[],
 *   outcome?: Failure & {code?: string, hint: string, others?: Failure[]}}} Job
 */

const log = new LogView();
/** @type {Job[]} */
let jobs = [];
/** The job on show. Aborting ends its requests. @type {{key: string, job?: Job, following?: string, stop: AbortController}} */
let shown = { key: "", stop: new AbortController() };

/** @param {Job} job */
const keyOf = (job) => `${job.namespace || "-"}/${job.name}?type=${job.type}`;
/** @param {string} key @param {string} below */
const pathOf = (key, below = "") => `v1/jobs/${key.replace("?", `${below}?`)}`;
/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} word */
function toneOf(word) {
  if (/^(running|ready|succeeded|done)$/i.test(word)) return "good";
  if (/^(failed|failing|lost|held)$/i.test(word)) return "bad";
  return /^(pending|queued|starting|waiting|restarting)$/i.test(word) ? "wait" : "none";
}

/** Shows what goes wrong in `work`, but for its being called off. @param {() => Promise<unknown>} work */
async function attempt(work, where = byId("problem")) {
  try {
    where.textContent = "";
    await work();
  } catch (error) {
    if (error instanceof Refused && error.status === 401) location.reload(); // It then asks for a token.
    if (!(error instanceof DOMException && error.name === "AbortError")) where.textContent = messageOf(error);
  }
}

function drawLists() {
  const wanted = byId("filter", HTMLInputElement).value.toLowerCase();
  const focused = document.activeElement?.getAttribute("href");
  const fitting = jobs.filter((job) => `${job.namespace}/${job.name} ${job.type} ${job.phase}`.toLowerCase().includes(wanted));
  for (const id of ["jobs", "notebooks"]) {
    const items = fitting.filter((job) => (job.type === "notebook") === (id === "notebooks")).map((job) => {
      const link = make(
        "a",
        { href: `#${keyOf(job)}`, ...(keyOf(job) === shown.key ? { "aria-current": "page" } : {}) },
        make("strong", {}, job.name),
        make("span", { class: "phase", "data-tone": toneOf(job.phase) }, job.phase),
        make("span", { class: "quiet" }, [job.type, job.namespace].filter(Boolean).join(" · ")),
        make("span", { class: "quiet" }, job.ended ? formatDuration(job.duration) : `${job.ready}/${job.replicas} ready`),
      );
      return make("li", {}, link);
    });
    byId(id).replaceChildren(...items);
  }
  for (const link of document.querySelectorAll("a")) if (focused && link.getAttribute("href") === focused) link.focus();
}

/** @param {Job} job */
function drawJob(job) {
  byId("name").textContent = job.name;
  byId("phase").textContent = job.phase;
  byId("phase").dataset.tone = byId("reason").dataset.tone = toneOf(job.phase);
  byId("facts").textContent = [job.type, job.namespace, formatDuration(job.duration)].filter(Boolean).join(" · ");
  const { reason = job.reason, last_lines = [], hint = "", others = [], code = "" } = job.outcome ?? {};
  const quote = (/** @type {string} */ line) => `| ${line}`;
  const also = others.flatMap((other) => [`Also: ${other.reason}`, ...other.last_lines.map(quote)]);
  const lines = [reason, ...last_lines.map(quote), ...also, hint && `What to try: ${hint}`];
  const allWell = job.phase === "Succeeded" && code !== "finished_with_failures";
  byId("reason").textContent = allWell ? "" : lines.filter(Boolean).join("\n");
  byId("toggle").hidden = byId("show-token").hidden = job.type !== "notebook";
  byId("delete").hidden = job.backend === "local" && job.type === "session" && Boolean(job.ended);
  byId("toggle").textContent = job.replicas ? "Stop" : "Start";

  const members = job.members ?? [];
  const rows = members.map(({ name, state, restarts, node, detail }) => {
    const cells = [name, make("span", { "data-tone": toneOf(state) }, state), String(restarts ?? "–"), node, detail];
    return make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
  });
  byId("members").replaceChildren(...rows);
  byId("timeline").replaceChildren(...drawTimeline(members, job.ended ? Date.parse(job.ended) : Date.now()));
}

/** @param {typeof shown} view */
async function followLog(view) {
  log.clear();
  try {
    for await (const lines of batches(`${pathOf(view.key, "/logs")}&follow=true`, view.stop.signal)) log.add(lines);
  } catch (error) {
    view.following = undefined;
    throw error;
  }
}

async function refreshJob() {
  const view = shown;
  if (!view.key) return;
  try {
    /** @type {Job} */
    const job = (view.job = await (await request(pathOf(view.key), { signal: view.stop.signal })).json());
    // The same name may be running anew.
    const run = job.uid ?? job.started;
    if (view.following && view.following !== run && !job.ended) return navigate();
    if (!view.following) void attempt(() => followLog(view));
    view.following ??= run;
    drawJob(job);
  } catch (error) {
    if (!(error instanceof Refused && error.status === 404)) throw error;
    if (!view.job) throw error;
    drawJob({ ...view.job, phase: "Gone", reason: "", outcome: undefined, members: [] });
  }
  byId("job").hidden = false;
  byId("nothing").hidden = true;
}

function navigate() {
  if (location.hash.startsWith("#token=")) return location.reload();
  shown.stop.abort();
  const key = document.hidden ? "" : location.hash.slice(1);
  shown = { key: /^[\w-]+\/[\w-]+\?type=\w+$/.test(key) ? key : "", stop: new AbortController() };
  byId("job").hidden = true;
  byId("nothing").hidden = false;
  byId("access").replaceChildren();
  drawLists();
  void attempt(refreshJob);
}

async function keepUpToDate() {
  for (;;) {
    // A browser opens only six connections to a server, so a tab out of sight gives up its streams.
    const hide = new AbortController();
    document.onvisibilitychange = () => {
      if (document.hidden) hide.abort();
      navigate();
    };
    await attempt(async () => {
      for await (const events of document.hidden ? [] : batches("v1/events", hide.signal)) {
        jobs = events.at(-1)?.jobs ?? jobs;
        drawLists();
        await attempt(refreshJob);
      }
    });
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}

async function signIn() {
  const dialog = byId("sign-in", HTMLDialogElement);
  for (;;) {
    try {
      if (sessionStorage.getItem("token")) return await (await request("v1/me")).json();
    } catch (error) {
      byId("sign-in-problem").textContent = error instanceof Refused && error.status === 401 ? "That is no valid token." : messageOf(error);
    }
    dialog.showModal();
    await new Promise((closed) => (dialog.onclose = closed));
    sessionStorage.setItem("token", byId("token", HTMLInputElement).value.trim());
  }
}

/** The button is off while its work is under way. @param {string} id @param {() => Promise<unknown>} work @param {HTMLElement} [where] */
function onPress(id, work, where) {
  const button = byId(id, HTMLButtonElement);
  button.onclick = async () => {
    button.disabled = true;
    await attempt(work, where);
    button.disabled = false;
    if (document.activeElement === document.body) button.focus();
  };
}

async function submit() {
  const query = new URLSearchParams({ namespace: byId("namespace", HTMLInputElement).value.trim() });
  const reply = await request(`v1/jobs?${query}`, { method: "POST", body: byId("document", HTMLTextAreaElement).value });
  location.hash = keyOf(await reply.json());
  byId("submit", HTMLDialogElement).close();
}

async function remove() {
  const { key, job } = shown;
  const dialog = byId("confirm", HTMLDialogElement);
  byId("confirm-title").textContent = `Delete ${job?.name}?`;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => (dialog.onclose = closed));
  if (dialog.returnValue !== "delete") return;
  await request(pathOf(key), { method: "DELETE" });
  if (shown.key === key) location.hash = "";
}

/** @param {string} action */
const notebookPath = (action) => `v1/notebooks/${shown.job?.namespace}/${shown.job?.name}/${action}`;

async function showToken() {
  const { token } = await (await request(notebookPath("token"))).json();
  byId("access").replaceChildren(`It is at ${shown.job?.url}, with the token `, make("code", {}, token));
}

function switchTheme() {
  const now = document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.setItem("theme", (document.documentElement.dataset.theme = now === "dark" ? "light" : "dark"));
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
if (location.hash.startsWith("#token=")) {
  sessionStorage.setItem("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname);
}
byId("theme").onclick = switchTheme;
byId("filter").oninput = drawLists;
byId("open-submit").onclick = () => byId("submit", HTMLDialogElement).showModal();
onPress("send", submit, byId("submit-problem"));
onPress("delete", remove);
onPress("show-token", showToken);
onPress("toggle", () => request(notebookPath(shown.job?.replicas ? "stop" : "start"), { method: "POST" }));

/** @type {{name: string, namespaces: string[], local: boolean}} */
const user = await signIn();
byId("user").textContent = user.name;
byId("open-submit").hidden = user.local;
byId("namespaces").replaceChildren(...user.namespaces.filter((name) => name !== "*").map((name) => make("option", {}, name)));
addEventListener("hashchange", navigate);
navigate();
await keepUpToDate();
