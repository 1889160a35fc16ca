// How the page words a job's state, where that differs from the command line.

/** @import {Job, Member, Outcome} from "./types.js" */

const FOR_THE_COMMAND_LINE = /`muster |(^|[\s`])--[a-z]/;
const MORE_TIME = "If it only needs longer, the server's time limit has to be raised.";
/** By the code of the cause. @type {Record<string, string>} */
const ADVICE = {
  out_of_memory: "Edit its spec, give it more memory, and run it again.",
  start_timeout: MORE_TIME,
  replica_not_ready: MORE_TIME,
};

/** Leaves out the clauses that advise a flag or a command. @param {string} text */
export function withoutFlags(text, keepsFirst = true) {
  const shorten = (/** @type {string} */ part, /** @type {number} */ place) => {
    const clauses = part.split(/(?=, (?:and|or|which) )/);
    const fitting = clauses.filter((clause, at) => (keepsFirst && place + at === 0) || !FOR_THE_COMMAND_LINE.test(clause));
    return fitting.join("").replace(/^, (and|or|which) /, "");
  };
  return text.split("; ").map(shorten).filter(Boolean).join("; ");
}

/** @param {Outcome} outcome */
export const adviceFor = ({ code = "", hint }) => ADVICE[code] ?? withoutFlags(hint, false);

/** @param {string} word */
export function toneOf(word) {
  if (/^(running|ready|succeeded|done)$/i.test(word)) return "good";
  if (/^(failed|failing|lost|held)$/i.test(word)) return "bad";
  return /^(pending|queued|starting|waiting|restarting|deleting)$/i.test(word) ? "wait" : "none";
}

/** @param {Member} member */
export const isCoordinator = (member) => member.unit === "muster";
/** @param {Job} job */
export const ranksOf = (job) => (job.members ?? []).filter((member) => !isCoordinator(member));

/** The probe of a notebook fails until Jupyter listens. @param {Job} job @param {string} code */
export function isNormalStart(job, code) {
  const isEarly = Date.now() - Date.parse(job.began ?? job.started ?? "") < 120_000;
  return job.type === "notebook" && (code === "waiting_for_probe" || (code === "probe_failing" && isEarly));
}

/** Why a job that has no outcome is as it is. @param {Job} job */
export function stateOf(job) {
  const ranks = ranksOf(job);
  if (isNormalStart(job, job.code)) return "Jupyter is starting.";
  if (job.via === "session" && job.phase === "Running" && ranks.length && ranks.every(({ state }) => state === "done"))
    return "All programs have exited. This session names no end, so it only waits to be deleted.";
  const waiter = ranks.find(({ name, state, detail }) => state === "waiting" && job.reason === `${name}: ${detail}`);
  if (waiter) return `${waiter.name} is waiting ${withoutFlags(waiter.detail)}`;
  const isOnlyOfCoordinator = job.members?.some((each) => isCoordinator(each) && job.reason === `${each.name}: ${each.detail}`);
  return isOnlyOfCoordinator && job.phase === "Running" ? "" : withoutFlags(job.reason);
}

/** @param {Job} job */
export const readyOf = (job) => (job.replicas ? `${job.ready}/${job.replicas} ready` : "");
