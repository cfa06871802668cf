// The list of tables beside every view.

import { linkTo } from "./address.js";
import { get } from "./api.js";
import { byId, html } from "./dom.js";
import { rowCount, size } from "./units.js";

/**
 * @import {Column} from "./api.js"
 * @typedef {{name: string, columns: Column[], key: string[], rows: number | null, bytes: number}} Table
 */

const list = byId("tables", HTMLElement);

/** @type {Table[]} */
export let tables = [];
/** @type {(() => void)[]} */
const listeners = [];
let drawn = "";
let requests = 0;

/** @param {() => void} listener */
export const onSchemaChange = (listener) => listeners.push(listener);

/** @param {string} name */
export const findTable = (name) => tables.find((table) => table.name.toLowerCase() === name.toLowerCase());

/** @param {string} name */
export const browseLink = (name) => linkTo("sql", { q: `SELECT *\nFROM "${name.replaceAll('"', '""')}"\nLIMIT 100` });

/** @param {Table} table */
function entry({ name, columns, key }) {
  /** @param {string} text */
  const label = (text) => html("span", { class: "name", title: text }, text);
  const items = columns.map((column) => {
    const mark = key.includes(column.name) ? html("span", { class: "badge", "data-tone": "lookup" }, "key") : "";
    return html("li", {}, label(column.name), mark, html("span", { class: "aside", title: column.type }, column.type));
  });
  const actions = html("div", { class: "actions" }, html("a", { class: "button", href: browseLink(name) }, "Browse"));
  if (key.length > 0) actions.append(html("a", { class: "button", href: linkTo("lookup", { table: name }) }, "Look up"));
  actions.append(html("span", { class: "aside", title: "The size of its Parquet files. The newest rows are not in them yet." }));
  return html("details", { "data-name": name }, html("summary", {}, label(name), html("span", { class: "aside" })), html("ul", {}, ...items), actions);
}

function redraw() {
  const wasOpen = new Map([...list.querySelectorAll("details")].map((details) => [details.dataset.name, details.open]));
  list.replaceChildren(...tables.map((table) => Object.assign(entry(table), { open: wasOpen.get(table.name) ?? tables.length <= 3 })));
  if (tables.length === 0) list.append(html("p", { class: "hint" }, "There are none yet. ", html("a", { href: "#load" }, "Load a file"), ", or run CREATE TABLE."));
}

/** Reports whether it succeeded. Only a change of schema redraws the list, so the keyboard keeps its place. */
export async function refreshTables() {
  const request = ++requests;
  /** @type {Table[] | undefined} */
  const fresh = await get("tables").then((response) => response.json()).catch(() => undefined);
  if (!fresh || request < requests) return false;
  tables = fresh.sort((a, b) => a.name.localeCompare(b.name));
  const schema = JSON.stringify(tables.map(({ name, columns, key }) => [name, columns, key]));
  if (schema !== drawn) {
    drawn = schema;
    redraw();
    for (const listener of listeners) listener();
  }
  list.querySelectorAll("summary .aside").forEach((label, i) => {
    const { rows } = tables[i];
    label.textContent = rows === null ? "damaged" : rowCount(rows);
  });
  list.querySelectorAll(".actions .aside").forEach((label, i) => (label.textContent = tables[i].bytes > 0 ? size(tables[i].bytes) : ""));
  return true;
}
