// Chooses the view, and keeps the page in touch with the server.

import { currentAddress } from "./address.js";
import { get, Refusal } from "./api.js";
import { byId } from "./dom.js";
import { openLoad } from "./load.js";
import { openLookup } from "./lookup.js";
import { parseMetrics, total } from "./metrics.js";
import { noteScrape, openOverview } from "./overview.js";
import { openSQL } from "./sql.js";
import { refreshTables } from "./tables.js";
import "./theme.js";
import { count } from "./units.js";

const views = new Map([["sql", openSQL], ["lookup", openLookup], ["load", openLoad], ["overview", openOverview]]);

function navigate() {
  const { view, parameters } = currentAddress();
  if (!views.has(view)) {
    history.replaceState(null, "", "#sql");
    return navigate();
  }
  for (const name of views.keys()) byId(name, HTMLElement).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.getAttribute("href") === `#${view}` ? "page" : null;
  views.get(view)?.(parameters);
}

const pollMs = 2000;
/** Counting a table with a long backlog takes time, so it gets at most this share of the server's. */
const countingShare = 0.2;

let listedCommit = -1;
let nextListingMs = 0;

/** @param {number} commit */
async function listTables(commit) {
  const started = performance.now();
  if (commit === listedCommit || started < nextListingMs) return;
  if (await refreshTables()) listedCommit = commit;
  nextListingMs = started + Math.min((performance.now() - started) / countingShare, 30_000);
}

async function poll() {
  const connection = byId("connection", HTMLElement);
  const trouble = byId("trouble", HTMLElement);
  try {
    const scrape = parseMetrics(await (await get("metrics")).text());
    const commit = total(scrape, "tarn_commit");
    connection.textContent = `commit ${count(commit)}`;
    trouble.hidden = true;
    noteScrape(scrape);
    await listTables(commit);
  } catch (error) {
    const needsToken = error instanceof Refusal && error.status === 401;
    const message = needsToken ? "This server needs a token. Give one under Token, above." : error instanceof Error ? error.message : String(error);
    connection.textContent = "not connected";
    if (trouble.textContent !== message) trouble.textContent = message;
    trouble.hidden = false;
  }
  connection.dataset.tone = trouble.hidden ? "ok" : "error";
}

addEventListener("hashchange", navigate);
navigate();
for (;;) {
  if (!document.hidden) await poll();
  await new Promise((resolve) => setTimeout(resolve, pollMs));
}
