// The form that makes a notebook.

import { keyOf } from "../address.js";
import { ask, withQuery } from "../api.js";
import { byId, make, setText } from "../dom.js";
import { attempt, onPress } from "../notices.js";
import { fieldsOf, submitDocument } from "../submit/send.js";

const dialog = byId("notebook", HTMLDialogElement);
const form = byId("notebook-form", HTMLFormElement);
/** An admin may use the workspace of another. */
let owner = "";

async function offerEnvironments() {
  const { result } = await ask(withQuery("api/v1/environment", { namespace: fieldsOf(form).namespace }));
  const names = result.map((/** @type {{environmentSpec: {name: string}}} */ each) => each.environmentSpec.name);
  form.environment.replaceChildren(make("option", { value: "" }, "None"), ...names.map((/** @type {string} */ name) => make("option", {}, name)));
  form.environment.closest("label").hidden = !names.length;
}

/** @param {{namespace: string, name: string, owner: string}} [workspace] A kept one that it is to use. */
export function openNotebookForm(workspace) {
  const name = /** @type {HTMLInputElement} */ (form.elements.namedItem("name"));
  name.readOnly = form.namespace.readOnly = Boolean(workspace);
  name.value = workspace?.name ?? "";
  if (workspace) form.namespace.value = workspace.namespace;
  owner = workspace?.owner ?? "";
  form.storage.closest("label").hidden = Boolean(workspace);
  setText("notebook-about", workspace ? `It gets the files that ${workspace.name} has left.` : "");
  setText("notebook-problem", "");
  dialog.showModal();
  void attempt(offerEnvironments, () => {}); // Without them, an image will do.
}

async function create() {
  if (!form.reportValidity()) return;
  const { name, namespace, image, environment, storage, ...amounts } = fieldsOf(form);
  const resources = Object.entries(amounts).filter(([, amount]) => amount).map((pair) => pair.join("=")).join(",");
  const spec = { meta: { name, ownerId: owner }, environment: { name: environment, image }, spec: { resources } };
  setText("notebook-problem", "");
  const { job, mistakes } = await submitDocument(JSON.stringify(spec), { namespace, storage });
  if (!job) return setText("notebook-problem", mistakes.map(({ message }) => message).join("\n"));
  dialog.close();
  location.hash = keyOf(job);
}

byId("new-notebook").onclick = () => openNotebookForm();
form.namespace.onchange = () => attempt(offerEnvironments, () => {});
onPress("create-notebook", create, (message) => setText("notebook-problem", message));
