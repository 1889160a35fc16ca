// What the server sends. docs/server.md and docs/jobs.md describe the fields.

/**
 * @typedef {{name: string, unit: string, state: string, detail: string, code: string, node: string, restarts?: number,
 *   peak_memory?: number, timeline?: {step: string, time: string}[]}} Member
 * @typedef {{reason: string, last_lines: string[]}} Failure
 * @typedef {Failure & {source: string, status: number, code?: string, hint: string, others?: Failure[]}} Outcome
 * @typedef {{state: string, until?: string, folders: string[], store?: {claim: string}}} Results
 * @typedef {{name: string, namespace: string, type: string, via: string, backend: string, phase: string, reason: string,
 *   code: string, run: string, uid?: string, started?: string, began?: string, ended?: string, duration: number, ready: number,
 *   replicas: number, owner?: string, queue?: string, problem?: string, record?: object, members?: Member[],
 *   outcome?: Outcome, results?: Results}} Job
 * @typedef {{name: string, namespaces: string[], admin: boolean, local: boolean}} User
 * @typedef {{source: string, stream?: string, time: string, line: string, redraws?: boolean}} Line
 */

export {};
