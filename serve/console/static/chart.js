import { html } from "./dom.js";
import { draw } from "./plot.js";
import { isMeasure, likelyAxes, plotOf, Unplottable } from "./series.js";
import { isNumeric, isTime } from "./values.js";

/**
 * @import {Rows} from "./api.js"
 * @import {Plot} from "./series.js"
 */

/**
 * Names the series, with their values at a stop. A tooltip would vanish at each live update.
 * @param {Plot} plot
 * @param {number} stop or -1
 */
function legend({ stops, series }, stop) {
  const entries = series.map(({ name, points }, i) => html("span", { class: `series-${i}` }, html("i", { class: "dot" }), `${name} `, html("b", {}, points[stop]?.text ?? "")));
  return stop < 0 ? entries : [html("b", {}, stops[stop].label), ...entries];
}

/** A chart with its controls. A choice lasts for as long as the answers have the same columns. */
export class Chart {
  #kind = html("select", {}, ...["Bars", "Lines", "None"].map((name) => new Option(name)));
  #x = html("select");
  #y = html("select");
  #split = html("select");
  #axes = [html("label", {}, "X", this.#x), html("label", {}, "Y", this.#y), html("label", {}, "Split by", this.#split)];
  #plot = html("div", { class: "plot" });
  #legend = html("div", { class: "legend" });
  element = html("div", { class: "chart" }, html("div", { class: "toolbar" }, html("label", {}, "Chart", this.#kind), ...this.#axes), this.#plot, this.#legend);

  /** @type {Rows} */
  #answer = { columns: [], rows: [] };
  #chosen = false;
  /** @type {number | undefined} */
  #pointer;
  #drawLegend = () => {};

  constructor() {
    this.element.onchange = () => {
      this.#chosen = true;
      this.#draw();
    };
    this.#plot.onpointermove = this.#plot.onpointerleave = ({ type, clientX }) => {
      this.#pointer = type === "pointermove" ? clientX - this.#plot.getBoundingClientRect().left : undefined;
      this.#drawLegend();
    };
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.#plot);
  }

  /** @param {Rows} answer */
  show(answer) {
    const sameColumns = JSON.stringify(answer.columns) === JSON.stringify(this.#answer.columns);
    this.#answer = answer;
    if (!sameColumns) this.#offerColumns();
    if (!this.#chosen) this.#guess();
    this.#draw();
  }

  #offerColumns() {
    const { columns } = this.#answer;
    const numeric = columns.flatMap((column, i) => (isNumeric(column) ? i : []));
    /** @param {number[]} indexes */
    const options = (indexes) => indexes.map((i) => new Option(columns[i].name, String(i)));
    this.#x.replaceChildren(new Option("Row number", "-1"), ...options([...columns.keys()]));
    this.#y.replaceChildren(...options(numeric), ...(numeric.length > 1 ? [new Option("Every number", "all")] : []));
    this.#split.replaceChildren(new Option("Nothing", "-1"), ...options([...columns.keys()]));
    this.#chosen = false;
  }

  #guess() {
    const { columns, rows } = this.#answer;
    const axes = likelyAxes(this.#answer);
    const asLines = axes.split < 0 && axes.x >= 0 && isTime(columns[axes.x]);
    [this.#x.value, this.#y.value, this.#split.value] = [axes.x, axes.y[0] ?? columns.findIndex(isNumeric), axes.split].map(String);
    this.#kind.value = axes.y.length === 0 ? "None" : asLines ? "Lines" : "Bars";
    this.element.hidden = !columns.some(isNumeric) || rows.length < 2;
    // A column that the chart has no use for suggests a look at a table's rows, which need the room.
    if (columns.some((column, i) => i !== axes.x && i !== axes.split && !isMeasure(column))) this.#kind.value = "None";
    try {
      plotOf(this.#answer, axes, asLines);
    } catch {
      this.#kind.value = "None";
    }
  }

  #draw() {
    const off = this.#kind.value === "None";
    this.element.classList.toggle("off", off);
    for (const part of [...this.#axes, this.#legend]) part.hidden = off;
    this.#legend.replaceChildren();
    this.#drawLegend = () => {};
    if (off || this.#plot.clientWidth === 0 || this.#answer.rows.length === 0) return this.#plot.replaceChildren();
    const [x, split] = [Number(this.#x.value), Number(this.#split.value)];
    const every = this.#answer.columns.flatMap((column, i) => (isNumeric(column) && i !== x && i !== split ? i : []));
    const asLines = this.#kind.value === "Lines";
    try {
      const plot = plotOf(this.#answer, { x, split, y: this.#y.value === "all" ? every : [Number(this.#y.value)] }, asLines);
      const { chart, pointAt } = draw(plot, asLines, this.#plot.clientWidth);
      this.#plot.replaceChildren(chart);
      this.#drawLegend = () => this.#legend.replaceChildren(...legend(plot, pointAt(this.#pointer)));
      this.#drawLegend();
    } catch (error) {
      if (!(error instanceof Unplottable)) throw error;
      this.#plot.replaceChildren(html("p", { class: "empty" }, error.message));
    }
  }
}
