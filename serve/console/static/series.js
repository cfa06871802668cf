// Turns an answer's rows into what a chart draws.

import { isNumeric, isTime, textOf } from "./values.js";

/**
 * @import {Column, Rows} from "./api.js"
 * @typedef {{value: number, text: string}} Point
 * @typedef {{name: string, points: (Point | undefined)[]}} Series its points match the stops
 * @typedef {{label: string, at: number}} Stop a place along the x axis
 * @typedef {{stops: Stop[], series: Series[], continuous: boolean, time: boolean, stacked: boolean}} Plot
 * @typedef {{x: number, y: number[], split: number}} Axes indexes of columns; x and split may be -1
 */

/** There are this many colours. */
const maxSeries = 8;
/** More than this cannot be told apart. */
const maxStops = 2000;

/** Says why rows make no honest chart. */
export class Unplottable extends Error {}

/**
 * Reads a time without a zone as UTC, so that the axis shows it as the grid does.
 * @param {string} text
 */
const instant = (text) => Date.parse(text.includes("T") && !text.endsWith("Z") ? `${text}Z` : text);

/**
 * @param {Rows} answer
 * @param {Axes} axes
 * @param {boolean} asLines
 * @returns {Plot}
 */
export function plotOf({ columns, rows }, { x, y, split }, asLines) {
  const time = x >= 0 && isTime(columns[x]);
  /** @type {Map<string, Stop & {points: Map<string, Point>}>} */
  const stops = new Map();
  /** @type {Set<string>} */
  const names = new Set();
  rows.forEach((row, number) => {
    const label = x < 0 ? String(number + 1) : textOf(row[x], columns[x]);
    const stop = stops.get(label) ?? { label, at: time ? instant(label) : Number(label), points: new Map() };
    if (stops.set(label, stop).size > maxStops) throw new Unplottable("There are over 2,000 points. Group the rows to chart them.");
    for (const i of y) {
      const name = split < 0 ? columns[i].name : textOf(row[split], columns[split]) + (y.length > 1 ? ` ${columns[i].name}` : "");
      if (names.add(name).size > maxSeries) throw new Unplottable(`A chart has room for ${maxSeries} series, and this one would have more.`);
      if (stop.points.has(name)) throw new Unplottable(`Several rows have the same ${columns[x].name}. Group by it, or choose other columns.`);
      stop.points.set(name, { value: Number(row[i] ?? NaN), text: textOf(row[i], columns[i]) });
    }
  });
  const ordered = [...stops.values()];
  const measured = time || (asLines && (x < 0 || isNumeric(columns[x])));
  const continuous = measured && ordered.every(({ at }) => Number.isFinite(at));
  if (continuous) ordered.sort((a, b) => a.at - b.at);
  else ordered.forEach((stop, i) => (stop.at = i));
  // A group keeps its colour while the rows of a live answer change places.
  const series = (split < 0 ? [...names] : [...names].sort()).map((name) => ({
    name,
    points: ordered.map(({ points }) => points.get(name)).map((point) => (point && Number.isFinite(point.value) ? point : undefined)),
  }));
  return { stops: ordered, series, continuous, time, stacked: split >= 0 && y.length === 1 && !asLines };
}

/** @param {Column} column */
export const isMeasure = (column) => isNumeric(column) && !/(^|_)id$/i.test(column.name);

/**
 * Guesses the axes: the first time or else the first column, the first other number, and a text
 * to split by if x repeats.
 * @param {Rows} answer
 * @returns {Axes}
 */
export function likelyAxes({ columns, rows }) {
  const x = columns.length === 1 ? -1 : Math.max(0, columns.findIndex(isTime));
  const y = columns.findIndex((column, i) => i !== x && isMeasure(column));
  const repeats = new Set(rows.slice(0, maxStops).map((row) => row[x])).size < Math.min(rows.length, maxStops);
  const split = x >= 0 && repeats ? columns.findIndex((column, i) => i !== x && !isMeasure(column)) : -1;
  return { x, y: y < 0 ? [] : [y], split };
}
