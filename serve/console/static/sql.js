// The SQL view. Only Run posts. A link and the live switch use GET, which the server lets only read.

import { currentAddress, linkTo } from "./address.js";
import { ask, follow, Refusal } from "./api.js";
import { byId, html, onSubmit } from "./dom.js";
import { highlight } from "./highlight.js";
import { errorNotice, Result } from "./result.js";
import { refreshTables } from "./tables.js";

const form = byId("sql-form", HTMLFormElement);
const editor = byId("sql-text", HTMLTextAreaElement);
const live = byId("sql-live", HTMLInputElement);
const stop = byId("sql-stop", HTMLButtonElement);
const freshness = byId("sql-freshness", HTMLSelectElement);
const result = new Result(byId("sql-result", HTMLElement), { charted: true });

const readOnlyState = "25006";
/** A longer address would not fit the server's limit on a GET. */
const maxLinkLength = 16_000;
const reconnectMs = 1000;

let running = new AbortController();
/** The query that is live, which the editor's text may have moved on from. */
let followed = "";

const terms = () => `format=typed&${freshness.value}`;
/** @param {string} sql */
const getTerms = (sql) => `${terms()}&${new URLSearchParams({ q: sql })}`;
/** @param {string} text */
const say = (text) => result.tell(html("p", { class: "notice", role: "status" }, text));

function recolour() {
  // The last line needs an end in order to have a height.
  byId("sql-colours", HTMLElement).replaceChildren(...highlight(editor.value), "\n");
}

/** @param {string} sql */
function remember(sql) {
  const link = linkTo("sql", live.checked ? { q: sql, live: "1" } : { q: sql });
  if (currentAddress().view === "sql") history.replaceState(null, "", link.length > maxLinkLength ? "#sql" : link);
}

/**
 * Runs one thing at a time.
 * @param {(signal: AbortSignal) => Promise<void>} action
 */
async function start(action) {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  const offerStop = setTimeout(() => (stop.hidden = live.checked || signal.aborted), 300);
  stop.hidden = true;
  result.wait();
  try {
    await action(signal);
  } catch (error) {
    if (signal.aborted) return;
    live.checked = false;
    if (error instanceof Refusal && error.sqlstate === readOnlyState) say("This SQL writes, so it has not been run: a link or the live switch only reads. Check it, then press Run.");
    else result.tell(errorNotice(error));
  }
  clearTimeout(offerStop);
  if (!signal.aborted) stop.hidden = true;
}

/** @param {string} sql */
function read(sql) {
  live.checked = false;
  return start(async (signal) => {
    const answer = await ask(`sql?${getTerms(sql)}`, { signal });
    // What tarn does with a query is short, and would be lost below DuckDB's plan.
    if (sql.startsWith("EXPLAIN ") && "columns" in answer.body) answer.body.rows.reverse();
    result.show(answer);
  });
}

/** @param {string} sql */
function watch(sql) {
  followed = sql;
  return start(async (signal) => {
    for (let answers = 0; ; ) {
      try {
        for await (const answer of follow(`live?${getTerms(sql)}&min_interval_ms=200`, signal)) result.show(answer, answers++ > 0);
      } catch (error) {
        const passing = error instanceof Refusal && [0, 502, 503].includes(error.status);
        if (signal.aborted || !passing) throw error;
      }
      say("The live query has lost the server, and is trying again.");
      await new Promise((resolve) => setTimeout(resolve, reconnectMs));
    }
  });
}

function run() {
  const sql = editor.value;
  remember(sql);
  if (live.checked) return watch(sql);
  return start(async (signal) => {
    const answer = await ask(`sql?${terms()}`, { method: "POST", body: sql, signal });
    result.show(answer);
    if (answer.outcome === "bypass") refreshTables();
  });
}

function halt() {
  const wasWaiting = !stop.hidden || byId("sql-result", HTMLElement).ariaBusy === "true";
  running.abort();
  if (document.activeElement === stop) editor.focus();
  live.checked = false;
  stop.hidden = true;
  remember(editor.value);
  if (wasWaiting) say("Stopped. A write that had already committed stands.");
}

/** @param {URLSearchParams} parameters */
export function openSQL(parameters) {
  const sql = parameters.get("q");
  if (sql !== null) {
    editor.value = sql;
    live.checked = parameters.get("live") === "1";
    recolour();
    (live.checked ? watch : read)(sql);
  }
  editor.focus();
}

onSubmit(form, run);
editor.oninput = recolour;
stop.onclick = halt;
live.onchange = () => (live.checked ? run() : halt());
byId("sql-explain", HTMLElement).onclick = () => read(`EXPLAIN ${editor.value}`);
byId("sql", HTMLElement).onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    if (!event.repeat) run();
  } else if (event.key === "Escape") {
    halt();
  }
};
// A browser has six connections to a server, so tabs in the background must not hold one each.
document.addEventListener("visibilitychange", () => {
  if (!live.checked) return;
  if (document.hidden) running.abort();
  else watch(followed);
});
if (/Mac|iP/.test(navigator.userAgent)) byId("sql-keys", HTMLElement).textContent = "⌘ ↵";
result.tell(html("p", { class: "empty" }, "Write a query, or pick a table. Turn on Live to have the answer follow every write."));
