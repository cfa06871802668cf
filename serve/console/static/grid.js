import { html } from "./dom.js";
import { count } from "./units.js";
import { isNumeric, textOf } from "./values.js";

/** @import {Column, Rows} from "./api.js" */

/** A live answer redraws its page several times a second, so a page is bounded in rows and in cells. */
const pageRows = 200;
const pageCells = 10_000;
const foldedLength = 80;
/** So few rows are shown in full. A plan is one long value. */
const unfoldedRows = 3;

/**
 * @param {unknown} value
 * @param {Column} column
 * @param {boolean} folds
 */
function cellOf(value, column, folds) {
  const text = textOf(value, column);
  const start = text.slice(0, foldedLength).split("\n")[0];
  const whole = html("div", {}, text);
  const cell = html("td", {}, start === text ? text : folds ? html("details", {}, html("summary", {}, `${start}…`), whole) : whole);
  cell.classList.toggle("number", isNumeric(column));
  cell.classList.toggle("null", value === null);
  return cell;
}

/** Shows rows a page at a time. */
export class Grid {
  #body = html("tbody");
  #none = html("p", { class: "empty" }, "No rows.");
  #scroll = html("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Rows" });
  #range = html("span", { class: "hint" });
  #previous = html("button", { class: "quiet" }, "Previous");
  #next = html("button", { class: "quiet" }, "Next");
  #pager = html("div", { class: "toolbar pager" }, this.#range, this.#previous, this.#next);
  element = html("div", { class: "rows" }, this.#scroll, this.#pager);

  /** @type {Rows} */
  #answer = { columns: [], rows: [] };
  #page = 0;

  constructor() {
    this.#previous.onclick = () => this.#turn(this.#page - 1);
    this.#next.onclick = () => this.#turn(this.#page + 1);
    // Otherwise the marks would show again each time that the view does.
    this.#body.onanimationend = ({ target }) => target instanceof Element && target.classList.remove("changed");
  }

  /**
   * @param {Rows} answer
   * @param {boolean} isUpdate it follows the last answer, so the place is kept and changes are marked
   */
  show(answer, isUpdate) {
    const before = this.#answer;
    this.#answer = answer;
    if (isUpdate && JSON.stringify(answer.columns) === JSON.stringify(before.columns)) return this.#update(before.rows);
    const titles = answer.columns.map((column) => html("th", { class: isNumeric(column) ? "number" : undefined, scope: "col" }, column.name, html("small", {}, column.type)));
    this.#scroll.replaceChildren(html("table", {}, html("thead", {}, html("tr", {}, ...titles)), this.#body), this.#none);
    this.#turn(0);
  }

  /** @param {number} page */
  #turn(page) {
    this.#page = Math.max(0, Math.min(page, Math.ceil(this.#answer.rows.length / this.#pageLength) - 1));
    this.#body.replaceChildren();
    this.#update([]);
    this.#scroll.scrollTop = 0;
  }

  get #pageLength() {
    return Math.min(pageRows, Math.ceil(pageCells / this.#answer.columns.length));
  }

  /**
   * Leaves alone the cells that have not changed, and with them what the user has selected or unfolded.
   * @param {unknown[][]} before the rows that the page now shows a part of
   */
  #update(before) {
    const { columns, rows } = this.#answer;
    const start = this.#page * this.#pageLength;
    const end = Math.min(start + this.#pageLength, rows.length);
    if (start > 0 && start >= end) return this.#turn(this.#page);
    while (this.#body.rows.length > end - start) this.#body.deleteRow(-1);
    rows.slice(start, end).forEach((row, r) => {
      const shown = this.#body.rows[r] ?? this.#body.insertRow();
      row.forEach((value, i) => {
        const old = shown.cells[i];
        if (old && JSON.stringify(value) === JSON.stringify(before[start + r][i])) return;
        const cell = cellOf(value, columns[i], rows.length > unfoldedRows);
        cell.classList.toggle("changed", old !== undefined);
        if (old) old.replaceWith(cell);
        else shown.append(cell);
      });
    });
    this.#none.hidden = rows.length > 0;
    this.#pager.hidden = rows.length <= this.#pageLength;
    this.#range.textContent = `${count(start + 1)}–${count(end)} of ${count(rows.length)}`;
    // A button that was really disabled would drop the keyboard's focus.
    this.#previous.ariaDisabled = String(start === 0);
    this.#next.ariaDisabled = String(end === rows.length);
  }
}
