// The box under a job's name: why it waits, or how it has ended.

import { byId, copyText, make, redraw, setText } from "../dom.js";
import { drawText } from "../log/row.js";
import { plain } from "../log/terminal.js";
import { announce, onPress } from "../notices.js";
import { adviceFor, stateOf, toneOf } from "../wording.js";
import { QUOTED, rowsOfFailure } from "./traceback.js";

/** @import {Log, Row} from "../log/model.js" */
/** @import {Job} from "../types.js" */

export class Verdict {
  /** @type {Row[]} */ #rows = [];
  /** @type {string[]} */ #lines = [];

  /** @param {(row: Row) => void} reveal */
  constructor(reveal) {
    onPress("copy-failure", () => {
      copyText(`${[byId("reason").textContent, ...this.#lines.map(plain)].join("\n")}\n`);
      announce("The failure has been copied.");
    });
    onPress("reveal-failure", () => reveal(this.#rows[0]));
  }

  /** @param {Job} job @param {Log} log */
  draw(job, log) {
    const outcome = job.phase === "Idle" ? undefined : job.outcome;
    const allWell = job.phase === "Succeeded" && job.code !== "finished_with_failures";
    const reason = allWell ? "" : plain(outcome?.reason ?? stateOf(job));
    const hasFailed = Boolean(outcome && !allWell && job.phase !== "Stopped");
    this.#rows = outcome && hasFailed ? rowsOfFailure(log.rows, outcome) : [];
    const lines = this.#rows.length ? this.#rows.map((row) => row.text) : ((hasFailed && outcome?.last_lines) || []);
    const quote = byId("failure");
    const isNew = lines.join("\n") !== this.#lines.join("\n");
    this.#lines = lines;
    const others = (outcome?.others ?? []).flatMap((other) => [`Also: ${other.reason}`, ...other.last_lines.map((line) => `  | ${line}`)]);
    const advice = outcome ? adviceFor(outcome) : "";

    byId("verdict").hidden = !reason && !job.problem;
    byId("verdict").dataset.tone = hasFailed ? "bad" : toneOf(job.phase);
    // The outcome quotes only the start of a long exception, which is whole below.
    const isCut = lines.map(plain).some((line) => line.length > QUOTED && reason.includes(line.slice(0, QUOTED)) && !reason.includes(line.trim()));
    setText("reason", [isCut ? `${reason}…` : reason, job.problem].filter(Boolean).join("; "));
    setText("others", others.map(plain).join("\n"));
    setText("advice", advice && `What to try: ${advice}`);
    byId("copy-failure").hidden = !hasFailed;
    byId("reveal-failure").hidden = !this.#rows.length;
    quote.hidden = !lines.length;
    if (!isNew) return;
    redraw(quote, lines.map((line) => make("div", {}, ...drawText(line))));
    // The exception's own line comes last.
    requestAnimationFrame(() => (quote.scrollTop = quote.scrollHeight));
  }
}
