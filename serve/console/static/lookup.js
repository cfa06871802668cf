// The lookup view.

import { ask, segment } from "./api.js";
import { byId, html, onSubmit } from "./dom.js";
import { errorNotice, Result } from "./result.js";
import { findTable, onSchemaChange, tables } from "./tables.js";

const choice = byId("lookup-table", HTMLSelectElement);
const parts = byId("lookup-parts", HTMLElement);
const result = new Result(byId("lookup-result", HTMLElement), { charted: false });

const prefixRows = 1000;

/** The table that was asked for, perhaps before the list of tables had come. */
let wanted = "";
let running = new AbortController();

function offerParts() {
  const { key = [], columns = [] } = findTable(choice.value) ?? {};
  const fields = key.map((name) => {
    const placeholder = columns.find((column) => column.name === name)?.type;
    return html("label", {}, name, html("input", { placeholder, autocomplete: "off", spellcheck: "false" }));
  });
  // What has been typed stays, unless the key is another.
  if (!html("div", { id: parts.id }, ...fields).isEqualNode(parts)) parts.replaceChildren(...fields);
  byId("lookup-hint", HTMLElement).textContent =
    key.length === 0 ? "A lookup needs a table with a primary key, and there is none yet."
    : key.length === 1 ? "It reads the newest commit, without SQL. Leave the key empty for the first rows."
    : "It reads the newest commit, without SQL. Leave the last parts empty for every row that starts with the others.";
}

function offerTables() {
  choice.replaceChildren(...tables.filter(({ key }) => key.length > 0).map(({ name }) => new Option(name, name, false, name === wanted)));
  offerParts();
}

async function lookUp() {
  running.abort();
  running = new AbortController();
  const { signal } = running;
  const values = [...parts.querySelectorAll("input")].map(({ value }) => value);
  const given = values.slice(0, values.findLastIndex((value) => value !== "") + 1);
  result.wait();
  try {
    const path = `lookup/${segment(choice.value)}${given.length > 0 ? `/${segment(...given)}` : ""}?format=typed`;
    result.show(await ask(given.length < values.length ? `${path}&prefix=true&limit=${prefixRows}` : path, { signal }));
  } catch (error) {
    if (!signal.aborted) result.tell(errorNotice(error));
  }
}

/** @param {URLSearchParams} parameters */
export function openLookup(parameters) {
  wanted = parameters.get("table") ?? wanted;
  offerTables();
  (parts.querySelector("input") ?? choice).focus();
}

onSchemaChange(offerTables);
onSubmit(byId("lookup-form", HTMLFormElement), lookUp);
choice.onchange = () => {
  wanted = choice.value;
  offerParts();
};
