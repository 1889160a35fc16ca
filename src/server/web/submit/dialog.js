// Submitting a job, from a form or from a file.

import { keyOf } from "../address.js";
import { ask } from "../api.js";
import { byId, make, setText } from "../dom.js";
import { attempt, onPress } from "../notices.js";
import { Editor } from "./editor.js";
import { checkDocument, fieldsOf, submitDocument } from "./send.js";

/** @import {Job} from "../types.js" */
/** @import {Findings} from "./send.js" */

/** As the server's limit for a request. */
const LARGEST_FILE = 1 << 20;

const dialog = byId("submit", HTMLDialogElement);
const commandForm = byId("command-form", HTMLFormElement);
const optionsForm = byId("options-form", HTMLFormElement);
const examples = byId("example", HTMLSelectElement);
const editor = new Editor();

const isFromFile = () => byId("from-file", HTMLInputElement).checked;
/** @param {string} message */
const tell = (message) => showFindings({ mistakes: [{ message }], warnings: [], notes: [] });

/** @param {boolean} fromFile */
function chooseWay(fromFile) {
  byId(fromFile ? "from-file" : "from-command", HTMLInputElement).checked = true;
  byId("file-part").hidden = !fromFile;
  commandForm.hidden = byId("as-yaml").hidden = fromFile;
  showFindings({ mistakes: [], warnings: [], notes: [] });
}

/** @param {Findings} findings */
function showFindings({ mistakes, warnings, notes }) {
  // The lines of a manifest that the form has written would mean nothing to the user.
  const placed = mistakes.map(({ line, message }) => ({ line: isFromFile() ? line : undefined, message }));
  const items = placed.map(({ line, message }) => {
    const place = make("button", { type: "button", class: "link" }, `Line ${line}`);
    place.onclick = () => editor.goTo(line ?? 1);
    return make("li", { "data-tone": "bad" }, ...(line ? [place, ": "] : []), message);
  });
  byId("findings").replaceChildren(
    ...items,
    ...warnings.map((text) => make("li", { "data-tone": "wait" }, `Warning: ${text}`)),
    ...notes.map((text) => make("li", { class: "quiet" }, text)),
  );
  const lines = placed.flatMap(({ line }) => (line ? [line] : []));
  editor.mark(lines);
  if (lines.length) editor.goTo(lines[0]);
  byId("findings").scrollIntoView({ block: "nearest" });
}

/** Gives nothing if the browser has objected to a field. @returns {Promise<string | null>} */
async function documentText() {
  if (isFromFile()) return editor.text;
  if (!commandForm.reportValidity()) return null;
  const { env, script, ...fields } = fieldsOf(commandForm);
  const given = Object.fromEntries(Object.entries({ ...fields, script: script && `${script}\n` }).filter(([, value]) => value));
  const body = JSON.stringify({ ...given, env: env.split("\n").map((line) => line.trim()).filter(Boolean) });
  return (await ask("v1/manifests", { method: "POST", body })).manifest;
}

function options() {
  const { namespace, via, keep_results = "", store } = fieldsOf(optionsForm);
  // Only a session has every line, and can keep them.
  const needsSession = !isFromFile() || keep_results || store;
  return { namespace, keep_results, store, via: via === "auto" && needsSession ? "session" : via };
}

async function check() {
  const text = await documentText();
  if (text === null) return;
  const findings = await checkDocument(text, options());
  if (!findings.mistakes.length) findings.notes.unshift("The check has found no mistake, and has made nothing.");
  showFindings(findings);
}

async function send() {
  const text = await documentText();
  if (text === null) return;
  showFindings({ mistakes: [], warnings: [], notes: ["Submitting…"] });
  const findings = await submitDocument(text, options());
  if (!findings.job) return showFindings(findings);
  // A manifest has the script once for each role, and no secrets. The form is the better place to change it.
  sessionStorage.setItem(keyOf(findings.job), JSON.stringify(isFromFile() ? null : { run: findings.job.uid, fields: fieldsOf(commandForm) }));
  dialog.close();
  location.hash = keyOf(findings.job);
}

/** @param {string} id @param {(text: string, name: string) => void} take */
function onFile(id, take) {
  const picker = byId(id, HTMLInputElement);
  picker.onchange = () => {
    const file = picker.files?.[0];
    if (!file) return;
    if (file.size > LARGEST_FILE) return tell(`${file.name} is larger than the limit of 1 MiB.`);
    // Unlike `File.text`, this knows UTF-16 by its byte-order mark.
    const reader = new FileReader();
    reader.onload = () => take(String(reader.result), file.name);
    reader.onerror = () => tell(`${file.name} cannot be read.`);
    reader.readAsText(file);
    picker.value = ""; // So that the same file can be chosen again.
  };
}

async function open() {
  showFindings({ mistakes: [], warnings: [], notes: [] });
  dialog.showModal();
  if (examples.length > 1) return;
  /** @type {{kind: string, text: string}[]} */
  const all = await ask("v1/examples");
  examples.length = 1;
  examples.append(...all.map(({ kind, text }) => make("option", { value: text }, kind)));
}

/** @param {Job} job @param {string} spec @param {boolean} isNameTaken */
export function editAndRunAgain(job, spec, isNameTaken) {
  const [, stem, number] = /^(.*?)(?:-(\d+))?$/.exec(job.name) ?? [];
  const name = isNameTaken ? `${stem}-${Number(number ?? 1) + 1}` : job.name;
  /** @type {{run: string, fields: Record<string, string>} | null} */
  const sent = JSON.parse(sessionStorage.getItem(keyOf(job)) ?? "null");
  const fields = sent?.run === job.run ? { ...sent.fields, name } : null;
  for (const [key, value] of Object.entries(fields ?? {})) /** @type {HTMLInputElement} */ (commandForm.elements.namedItem(key)).value = value;
  optionsForm.namespace.value = job.namespace;
  optionsForm.via.value = job.via === "session" ? "session" : "auto";
  optionsForm.store.value = job.results?.store?.claim ?? "";
  chooseWay(!fields);
  setText("submit-title", `Run ${job.name} again`);
  void attempt(open, tell);
  // The server writes a spec's own name with no more indent than this.
  editor.text = spec.replace(new RegExp(`^((?:  )?name: )"?${job.name}"?$`, "m"), (_, key) => `${key}${name}`);
}

byId("open-submit").onclick = () => {
  setText("submit-title", "Submit a job");
  void attempt(open, tell);
};
byId("from-file").onchange = byId("from-command").onchange = () => chooseWay(isFromFile());
examples.onchange = () => examples.value && (editor.text = examples.value);
onFile("pick-document", (text) => (editor.text = text));
onFile("pick-script", (text, name) => {
  commandForm.script.value = text;
  const field = /** @type {HTMLInputElement} */ (commandForm.elements.namedItem("name"));
  field.value ||= name.replace(/\.py$/, "").toLowerCase().replace(/[^a-z0-9]+/g, "-").replace(/^[^a-z]+|-$/g, "");
});
onPress("check", check, tell);
onPress("send", send, tell);
onPress("as-yaml", async () => {
  const text = await documentText();
  if (text === null) return;
  chooseWay(true);
  editor.text = text;
  editor.goTo(1);
}, tell);
for (const form of [commandForm, optionsForm]) form.onsubmit = (event) => event.preventDefault();
