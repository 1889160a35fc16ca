import { amendAddress, readAddress, routeOf } from "../address.js";
import { download } from "../api.js";
import { byId, make, setText } from "../dom.js";
import { counted } from "../format.js";
import { onPress } from "../notices.js";
import { Log } from "./model.js";
import { Rows } from "./rows.js";
import { Search } from "./search.js";

/** @import {Row} from "./model.js" */

/** The log with its controls. It draws at most once a frame. */
export class LogPanel {
  #log = new Log();
  /** The log's own rows, and how many of them have been looked at for the chosen replica. @type {Row[]} */ #all = [];
  #taken = 0;
  #search = new Search("");
  #query = "";
  #source = "";
  /** Where the first match of a new search is looked for. It is -1 once one has been chosen. */
  #searchFrom = -1;
  #isDue = false;
  #rows = new Rows(byId("log"), () => this.#drawSoon());
  #sources = byId("log-source", HTMLSelectElement);
  #field = byId("log-search", HTMLInputElement);
  #follow = byId("log-follow", HTMLInputElement);

  constructor() {
    const filter = () => {
      amendAddress({ source: this.#sources.value, q: this.#field.value });
      this.filter(this.#sources.value, this.#field.value);
    };
    this.#sources.onchange = this.#field.oninput = filter;
    this.#field.onkeydown = ({ key, shiftKey }) => void (key === "Enter" && this.#move(shiftKey ? -1 : 1));
    byId("log-previous").onclick = () => this.#move(-1);
    byId("log-next").onclick = () => this.#move(1);
    this.#follow.onchange = () => {
      this.#rows.follows = this.#follow.checked;
      this.#drawSoon();
    };
    byId("log-times").onchange = () => {
      this.#rows.look.hasTimes = byId("log-times", HTMLInputElement).checked;
      this.#rows.restyle();
      this.#drawSoon();
    };
    onPress("log-download", async () => {
      const address = readAddress();
      const name = [address?.name, this.#source.replace("/", "-")].filter(Boolean).join("-");
      if (address) await download(routeOf(address, "/logs.txt", { source: this.#source }), `${name}.log`);
    });
  }

  /** Call it again whenever the log has changed. @param {Log} log */
  show(log) {
    if (log !== this.#log) this.#sources.length = 1;
    this.#log = log;
    this.#drawSoon();
  }

  /** @param {string} source Empty for all. @param {string} query */
  filter(source, query) {
    if (this.#field.value !== query) this.#field.value = query;
    const [isNewSource, isNewQuery] = [source !== this.#source, query !== this.#query];
    [this.#source, this.#query] = [source, query];
    if (isNewSource) this.#startOver();
    else if (isNewQuery) this.#startSearch(this.#rows.follows ? 0 : this.#rows.top);
    this.#drawSoon();
  }

  /** Shows one of the log's rows among the others of its source. @param {Row} row */
  reveal(row) {
    amendAddress({ source: row.source, q: "" });
    this.filter(row.source, "");
    this.#takeNewRows();
    this.#rows.reveal(this.#rows.rows.lastIndexOf(row));
    byId("log").focus();
  }

  #startOver() {
    this.#all = this.#log.rows;
    this.#taken = 0;
    this.#rows.reset(this.#source ? [] : this.#all);
    this.#rows.follows = true;
    this.#startSearch(0);
  }

  /** @param {number} from */
  #startSearch(from) {
    this.#search = new Search(this.#query);
    this.#searchFrom = from;
    this.#rows.look.pattern = this.#search.pattern;
    this.#rows.reveal(-1);
    this.#rows.restyle();
  }

  /** @param {number} step */
  #move(step) {
    if (this.#search.matches.length) this.#rows.reveal(this.#search.move(step));
    this.#drawSoon();
  }

  #takeNewRows() {
    if (this.#all !== this.#log.rows) this.#startOver();
    for (; this.#source && this.#taken < this.#all.length; ++this.#taken)
      if (this.#all[this.#taken].source === this.#source) this.#rows.rows.push(this.#all[this.#taken]);
  }

  #drawSoon() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#takeNewRows();
      const isSearched = this.#searchOn();
      const isDrawn = this.#rows.draw();
      this.#drawControls(isSearched);
      if (!isSearched || !isDrawn) this.#drawSoon();
    });
  }

  /** Gives whether all rows have been searched. */
  #searchOn() {
    const search = this.#search;
    const isSearched = search.scan(this.#rows.rows);
    if (this.#searchFrom < 0 || search.chosen >= 0) return isSearched;
    search.chosen = search.matches.findIndex((place) => place >= this.#searchFrom);
    if (search.chosen < 0 && isSearched && search.matches.length) search.chosen = 0;
    if (search.chosen >= 0) this.#rows.reveal(search.matches[search.chosen]);
    return isSearched;
  }

  /** @param {boolean} isSearched */
  #drawControls(isSearched) {
    const { count, dropped, sources } = this.#log;
    const names = [...new Set([...sources.keys(), this.#source])].filter(Boolean);
    if (this.#sources.length !== names.length + 1) {
      this.#sources.length = 1;
      this.#sources.append(...names.sort((a, b) => a.localeCompare(b, "en", { numeric: true })).map((name) => make("option", {}, name)));
    }
    if (this.#sources.value !== this.#source) this.#sources.value = this.#source;
    this.#follow.checked = this.#rows.follows;
    const share = this.#source ? `${Math.min(this.#rows.rows.length, count).toLocaleString("en")} of ` : "";
    setText("log-count", `${share}${counted(count, "line")}${dropped ? `; the first ${dropped.toLocaleString("en")} are only in the download` : ""}`);
    const { matches, chosen, pattern } = this.#search;
    const found = matches.length ? `${(chosen + 1).toLocaleString("en")} of ${counted(matches.length, "match", "matches")}` : "No match";
    setText("log-matches", pattern ? `${found}${isSearched ? "" : " so far"}` : "");
    byId("log-steps").hidden = !pattern;
    setText("log-download", this.#source ? `Download ${this.#source}` : "Download all");
  }
}
