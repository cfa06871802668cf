import { Refusal } from "./api.js";
import { Chart } from "./chart.js";
import { badge, html } from "./dom.js";
import { Grid } from "./grid.js";
import { count, duration, rowCount } from "./units.js";
import { spreadsheetCSV } from "./values.js";

/** @import {Answer, Rows} from "./api.js" */

/** @type {Record<string, string>} */
export const meanings = {
  hit: "Cached and current",
  patched: "Updated from the changed rows",
  lookup: "Answered by key",
  stale: "Cached, and within stale_ms",
  miss: "Run by the executor",
  bypass: "A write, or not cacheable",
};

/** @param {unknown} error */
export function errorNotice(error) {
  const title = error instanceof Refusal && error.sqlstate ? `Error ${error.sqlstate}` : "Error";
  const message = error instanceof Error ? error.message : String(error);
  return html("div", { class: "notice error", role: "alert" }, html("strong", {}, title), html("pre", {}, message));
}

/** @param {Rows} answer */
function download(answer) {
  const address = URL.createObjectURL(new Blob([spreadsheetCSV(answer)], { type: "text/csv" }));
  html("a", { href: address, download: "result.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** Shows an answer: how it came about, its chart and its rows. */
export class Result {
  #facts = html("div", { class: "facts" });
  #download = html("button", { class: "quiet" }, "Download CSV");
  #chart = new Chart();
  #grid = new Grid();
  #answer = html("div", { class: "answer" }, this.#grid.element);
  #card = html("div", { class: "card" }, html("div", { class: "heading" }, this.#facts, this.#download), this.#answer);
  #place;
  #charted;

  /**
   * @param {HTMLElement} place
   * @param {{charted: boolean}} options
   */
  constructor(place, { charted }) {
    this.#place = place;
    this.#charted = charted;
    if (charted) this.#answer.prepend(this.#chart.element);
  }

  wait() {
    this.#place.ariaBusy = "true";
  }

  /** @param {HTMLElement} content */
  tell(content) {
    this.#place.ariaBusy = "false";
    if (content.parentElement !== this.#place) this.#place.replaceChildren(content);
  }

  /**
   * @param {Answer} answer
   * @param {boolean} isUpdate it follows the last answer of a live query
   */
  show({ body, outcome, ageMs, tookMs, commit, live, partial }, isUpdate = false) {
    const hasRows = "columns" in body;
    /** @type {(name: string, value: string, title: string) => HTMLElement} */
    const fact = (name, value, title) => html("span", { title }, `${name} `, html("b", {}, value));
    // A screen reader would never get to the end of a live answer's announcements.
    this.#facts.role = live ? null : "status";
    this.#facts.replaceChildren(
      html("span", { class: "outcome", title: meanings[outcome] }, badge(outcome)),
      html("b", {}, hasRows ? (partial ? "The first " : "") + rowCount(body.rows.length) : `${rowCount(body.rows)} changed`),
      fact("age", duration(ageMs), "For how long, at most, the answer was out of date"),
      fact(live ? "time in the server" : "time", duration(tookMs), live ? "What this update took" : "From this page to the server and back"),
      fact("commit", count(commit), "A commit at which the whole answer is true"),
    );
    this.#answer.hidden = this.#download.hidden = !hasRows;
    this.tell(this.#card);
    if (!hasRows) return;
    this.#download.onclick = () => download(body);
    this.#grid.show(body, isUpdate);
    if (this.#charted) this.#chart.show(body);
  }
}
