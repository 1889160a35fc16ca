import { ask, isRefusal, withQuery } from "../api.js";
import { withoutFlags } from "../wording.js";

/** @import {Job} from "../types.js" */

/** @typedef {{line?: number, message: string}} Mistake */
/** @typedef {{mistakes: Mistake[], warnings: string[], notes: string[]}} Findings */

/** @param {HTMLFormElement} form */
export const fieldsOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));

/** Creates nothing. @param {string} text @param {Record<string, string>} options @returns {Promise<Findings>} */
export async function checkDocument(text, options) {
  /** @type {Findings} */
  const { mistakes, warnings, notes } = await ask(withQuery("v1/checks", options), { method: "POST", body: text });
  return {
    mistakes: mistakes.map(({ line, message }) => ({ line, message: withoutFlags(message) })),
    warnings: warnings.map((each) => withoutFlags(each)),
    notes: notes.map((each) => withoutFlags(each)),
  };
}

/** Gives the job, or else the mistakes. @param {string} text @param {Record<string, string>} options @returns {Promise<Findings & {job?: Job}>} */
export async function submitDocument(text, options) {
  const findings = await checkDocument(text, options);
  if (findings.mistakes.length) return findings;
  try {
    return { ...findings, job: await ask(withQuery("v1/jobs", options), { method: "POST", body: text }) };
  } catch (error) {
    if (!isRefusal(error, 409)) throw error;
    return { ...findings, mistakes: [{ message: "This name is in use. Choose another, or delete what has it first." }] };
  }
}
