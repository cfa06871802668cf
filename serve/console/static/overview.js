// The overview. Its history is what this page has seen since it was opened.

import { linkTo } from "./address.js";
import { get, Refusal } from "./api.js";
import { badge, byId, html, plainTable, svg } from "./dom.js";
import { highlight } from "./highlight.js";
import { growth, latencies, total } from "./metrics.js";
import { errorNotice, meanings } from "./result.js";
import { count, duration, rough, size } from "./units.js";

/**
 * @import {Scrape} from "./metrics.js"
 * @typedef {{sql: string, runs: number, total_ms: number, max_ms: number, why: {reason: string, runs: number}[]}} Cost
 */

const view = byId("overview", HTMLElement);
const span = byId("overview-span", HTMLSelectElement);
const costs = byId("overview-costs", HTMLElement);

const keptScrapes = 60;
const shownCosts = 20;
/** The other routes are mostly this page's own requests. */
const dataRoutes = ["/lookup", "/sql", "/append"];

/** @type {Scrape[]} */
let scrapes = [];

/** @param {string} text */
const empty = (text) => html("p", { class: "empty" }, text);

/** @param {number[]} values */
function sparkline(values) {
  const peak = Math.max(...values) || 1;
  const points = values.map((value, i) => `${(100 * i) / Math.max(values.length - 1, 1)},${38 - (34 * value) / peak}`).join(" ");
  const shapes = values.length > 1 ? [svg("polygon", { points: `0,40 ${points} 100,40` }), svg("polyline", { points })] : [];
  return svg("svg", { viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": "true" }, ...shapes);
}

/** @param {Scrape} now */
function drawTiles(now) {
  /** @param {string} name */
  const levels = (name) => scrapes.map((scrape) => total(scrape, name));
  /** @param {string} name */
  const rates = (name) => scrapes.slice(1).map((scrape, i) => (1000 * (total(scrape, name) - total(scrapes[i], name))) / (scrape.atMs - scrapes[i].atMs));
  const tiles = [
    { title: "Lookups", values: rates("tarn_lookups_total"), unit: "a second" },
    { title: "SQL requests", values: rates("tarn_queries_total"), unit: "a second" },
    { title: "Rows written", values: rates("tarn_rows_in_total"), unit: "a second" },
    { title: "Backlog", values: levels("tarn_backlog_rows"), unit: `rows, ${size(total(now, "tarn_backlog_bytes"))}` },
    { title: "Memory", values: levels(total(now, "tarn_memory_bytes") ? "tarn_memory_bytes" : "process_resident_memory_bytes"), spell: size, unit: `of ${size(total(now, "tarn_memory_budget_bytes"))}` },
  ];
  byId("overview-rates", HTMLElement).replaceChildren(
    ...tiles.map(({ title, values, unit, spell = rough }, i) => {
      const figure = html("b", {}, values.length > 0 ? spell(values[values.length - 1]) : "…");
      return html("div", { class: `card tile series-${i}` }, html("h2", {}, title), html("p", {}, figure, ` ${unit}`), sparkline(values));
    }),
  );
}

/** @param {Map<string, number>} counters */
function drawLatency(counters) {
  const rows = dataRoutes
    .flatMap((wanted) => latencies(counters).filter(({ route }) => route === wanted))
    .map(({ route, outcome, requests, medianMs, p99Ms }) => [html("code", {}, route), badge(outcome), count(requests), duration(medianMs), duration(p99Ms)]);
  const titles = ["Route", "Outcome", "Requests", "Median", "p99"];
  byId("overview-latency", HTMLElement).replaceChildren(rows.length > 0 ? plainTable(titles, [2, 3, 4], rows) : empty("No requests in this period."));
}

/** @param {Map<string, number>} counters */
function drawOutcomes(counters) {
  const outcomes = Object.keys(meanings).map((name) => ({ name, requests: counters.get(`tarn_queries_total{outcome="${name}"}`) ?? 0 }));
  const all = outcomes.reduce((sum, { requests }) => sum + requests, 0);
  const shares = html("div", { class: "shares" });
  const rows = outcomes.map(({ name, requests }) => {
    if (requests > 0) shares.appendChild(html("span", { "data-tone": name })).style.flexGrow = String(requests);
    const label = html("span", { "data-tone": name }, html("i", { class: "dot" }), name);
    return [label, html("span", { class: "hint" }, meanings[name]), count(requests), `${((100 * requests) / (all || 1)).toFixed(1)}%`];
  });
  byId("overview-outcomes", HTMLElement).replaceChildren(shares, plainTable(["Outcome", "Meaning", "Requests", "Share"], [2, 3], rows));
}

/** @param {Cost} cost */
function costRow({ sql, runs, total_ms, max_ms, why }) {
  const query = html("a", { href: linkTo("sql", { q: `EXPLAIN ${sql}` }), title: "Explain this query" }, html("code", {}, ...highlight(sql)));
  const reasons = why.map(({ reason, runs }) => html("p", {}, why.length > 1 ? `${reason} (${count(runs)}×)` : reason));
  return [query, html("div", {}, ...reasons), count(runs), duration(total_ms), duration(max_ms)];
}

async function drawCosts() {
  let content;
  try {
    /** @type {Cost[]} */
    const list = await (await get("queries")).json();
    const titles = ["Query", "Why it was run", "Runs", "Total", "Slowest"];
    content = list.length > 0 ? plainTable(titles, [2, 3, 4], list.slice(0, shownCosts).map(costRow)) : empty("No query has been run yet.");
  } catch (error) {
    const refused = error instanceof Refusal && error.status === 403;
    content = refused ? empty("Only the admin token sees this list, since other people's queries may hold secrets.") : errorNotice(error);
  }
  // The list holds still for someone who is in it.
  if (!costs.contains(document.activeElement)) costs.replaceChildren(content);
}

export function openOverview() {
  const now = scrapes.at(-1);
  if (!now || view.hidden) return;
  const counters = growth(now, span.value === "minute" ? scrapes.find(({ atMs }) => atMs >= now.atMs - 60_000) : undefined);
  drawTiles(now);
  drawLatency(counters);
  drawOutcomes(counters);
  drawCosts();
}

/** @param {Scrape} scrape */
export function noteScrape(scrape) {
  const started = "process_start_time_seconds";
  // Counters begin again when the server does.
  scrapes = [...scrapes.filter((earlier) => total(earlier, started) === total(scrape, started)), scrape].slice(-keptScrapes);
  openOverview();
}

span.onchange = openOverview;
