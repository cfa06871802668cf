// Draws bars or lines.

import { svg } from "./dom.js";

/** @import {Plot} from "./series.js" */

const height = 320;
const top = 10;
const bottom = height - 24;
const left = 52;
/** About what a character of an axis takes. */
const letterWidth = 6.5;

/**
 * Returns round numbers that cover a range.
 * @param {number} low
 * @param {number} high
 */
function roundTicks(low, high) {
  const least = high / 5 - low / 5 || 1;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, i) => (first + i) * step);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** @param {number} value */
const tickText = (value) => (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15) ? value.toExponential(1) : compact.format(value));

/**
 * Leaves out the parts of a time that every stop shares.
 * @param {Plot} plot
 */
function axisLabels({ stops, time, continuous }) {
  const labels = stops.map(({ label }) => label);
  if (!time || !continuous) return labels.map((label) => (label.length > 18 ? `${label.slice(0, 17)}…` : label));
  const oneDay = labels.length > 1 && labels.every((label) => label.startsWith(labels[0].slice(0, 11)));
  const zeros = ["T00:00:00", ":00", ""].find((end) => labels.every((label) => label.replace("Z", "").endsWith(end))) ?? "";
  return labels.map((label) => label.replace("Z", "").slice(oneDay ? 11 : 0, -zeros.length || undefined).replace("T", " "));
}

/**
 * Returns from where to where each point reaches, by series and stop.
 * @param {Plot} plot
 */
function spans({ stops, series, stacked }) {
  const piles = stops.map(() => [0, 0]);
  return series.map(({ points }) =>
    points.map((point, i) => {
      if (!point) return undefined;
      const side = point.value < 0 ? 1 : 0;
      const from = stacked ? piles[i][side] : 0;
      return { from, to: (piles[i][side] = from + point.value) };
    }),
  );
}

/**
 * @param {Plot} plot
 * @param {boolean} asLines
 * @param {number} width
 */
export function draw(plot, asLines, width) {
  const { stops, series, stacked } = plot;
  const reaches = spans(plot);
  const ends = reaches.flat().flatMap((span) => span?.to ?? []);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  // A bar's length needs zero. A line does too if its ticks would otherwise all read the same.
  const ticks = asLines && high - low > Math.abs(high) / 100 ? roundTicks(low, high) : roundTicks(Math.min(0, low), Math.max(0, high));
  /** @param {number} value */
  const y = (value) => bottom - ((value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0])) * (bottom - top);
  const gaps = stops.slice(1).map((stop, i) => stop.at - stops[i].at).filter((gap) => gap > 0);
  const step = gaps.length > 0 ? Math.min(...gaps) : 1;
  const band = ((width - left) * step) / (stops[stops.length - 1].at - stops[0].at + step);
  const xs = stops.map(({ at }) => left + ((at - stops[0].at) / step + 0.5) * band);

  const chart = svg("svg", { role: "img", "aria-label": `A chart of ${series.map(({ name }) => name).join(", ")}. The grid has its values.` });
  for (const tick of ticks) {
    chart.append(
      svg("line", { class: "rule", x1: left, x2: width, y1: Math.round(y(tick)) + 0.5, y2: Math.round(y(tick)) + 0.5 }),
      svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, tickText(tick)),
    );
  }
  const labels = axisLabels(plot);
  const room = Math.max(...labels.map((label) => label.length)) * letterWidth;
  let free = 0;
  labels.forEach((label, i) => {
    const half = (label.length * letterWidth) / 2;
    if (xs[i] - half < 0 || xs[i] < free || xs[i] + half > width) return;
    chart.append(svg("text", { x: xs[i], y: height - 6, "text-anchor": "middle" }, label));
    free = xs[i] + room + (plot.continuous ? 32 : 6);
  });

  const cluster = Math.min(band * 0.78, 72 * (stacked ? 1 : series.length));
  const bar = stacked ? cluster : cluster / series.length;
  reaches.forEach((ofSeries, s) => {
    const group = svg("g", { class: `series-${s}` });
    let path = "";
    ofSeries.forEach((span, i) => {
      if (!span) return;
      if (asLines) {
        path += `${ofSeries[i - 1] ? "L" : "M"}${xs[i]} ${y(span.to)}`;
        if (band > 14 || !(ofSeries[i - 1] || ofSeries[i + 1])) group.append(svg("circle", { cx: xs[i], cy: y(span.to), r: 3 }));
        return;
      }
      const [upper, lower] = [y(span.from), y(span.to)].sort((a, b) => a - b);
      const x = xs[i] - cluster / 2 + (stacked ? 0 : s * bar);
      group.append(svg("rect", { x, y: upper, width: Math.max(bar, 1), height: lower - upper, rx: stacked ? 0 : Math.min(bar / 5, 3) }));
    });
    if (asLines) group.append(svg("path", { d: path }));
    chart.append(group);
  });

  const cursor = chart.appendChild(svg("rect", { class: "cursor", y: top, height: bottom - top }));
  /**
   * Marks the stop nearest to a place, and returns its index, or -1 if there is no place.
   * @param {number | undefined} x
   */
  function pointAt(x) {
    const distances = x === undefined ? [] : xs.map((at) => Math.abs(at - x));
    const nearest = distances.indexOf(Math.min(...distances));
    const thickness = nearest < 0 ? 0 : Math.max(band, 2);
    cursor.setAttribute("x", String((xs[nearest] ?? 0) - thickness / 2));
    cursor.setAttribute("width", String(thickness));
    return nearest;
  }
  return { chart, pointAt };
}
