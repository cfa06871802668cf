// The load view. A drop only fills in the form, since a load cannot be undone.

import { segment, upload } from "./api.js";
import { byId, html, onSubmit, plainTable } from "./dom.js";
import { errorNotice } from "./result.js";
import { browseLink, findTable, onSchemaChange, refreshTables, tables } from "./tables.js";
import { count, duration, rowCount, size } from "./units.js";

/** @typedef {{rows: number, commit: number, rejected_rows?: number, rejected?: {line: number, error: string, file?: string}[]}} Appended */

const form = byId("load-form", HTMLFormElement);
const picker = byId("load-files", HTMLInputElement);
const table = byId("load-table", HTMLInputElement);
const key = byId("load-key", HTMLInputElement);
const mode = byId("load-mode", HTMLSelectElement);
const progress = byId("load-progress", HTMLProgressElement);
const button = byId("load-start", HTMLButtonElement);
const report = byId("load-result", HTMLElement);

const chosenFiles = () => [...(picker.files ?? [])];

/** @param {string} fileName */
function tableNameOf(fileName) {
  const stem = fileName.replace(/\.(gz|zst)$/i, "").replace(/\.[^.]*$/, "");
  return stem.match(/[\p{L}\p{M}\p{Nd}_]+/gu)?.join("_") ?? "";
}

function offerOptions() {
  const exists = findTable(table.value) !== undefined;
  byId("load-new", HTMLElement).hidden = exists;
  byId("load-existing", HTMLElement).hidden = !exists;
}

function describeFiles() {
  const files = chosenFiles();
  byId("load-names", HTMLElement).textContent = files.map(({ name }) => name).join(", ") || "Drop files anywhere on this page";
  byId("load-size", HTMLElement).textContent = files.length > 0 ? size(files.reduce((sum, file) => sum + file.size, 0)) : "or choose them here";
  if (files.length === 0) return;
  // What was chosen for another file must not replace this one's table.
  table.value = tableNameOf(files[0].name);
  key.value = "";
  mode.value = "upsert";
  offerOptions();
  report.replaceChildren();
}

/**
 * @param {string} name
 * @param {Appended} appended
 * @param {number} tookMs
 */
function success(name, { rows, commit, rejected_rows: skipped = 0, rejected = [] }, tookMs) {
  const summary = `Loaded ${rowCount(rows)} into ${name} in ${duration(tookMs)}, as commit ${count(commit)}.`;
  const heading = html("div", { class: "heading" }, html("h2", {}, summary), html("a", { class: "button", href: browseLink(name) }, "Browse the table"));
  if (skipped === 0) return html("div", { class: "card" }, heading);
  const titles = ["File", "Line", `${rowCount(skipped)} skipped${skipped > rejected.length ? `; the first ${rejected.length}` : ""}`];
  const reasons = plainTable(titles, [1], rejected.map(({ file = "", line, error }) => [file, String(line), error]));
  return html("div", { class: "card" }, heading, html("div", { class: "scroll", tabindex: 0 }, reasons));
}

function chosenOptions() {
  const options = new URLSearchParams(findTable(table.value) ? { mode: mode.value } : { create: "true" });
  if (options.has("create") && key.value.trim()) options.set("key", key.value);
  new FormData(form).forEach((value, name) => value && options.set(name, String(value)));
  return options;
}

async function load() {
  if (!progress.hidden) return;
  const name = table.value;
  const body = new FormData();
  for (const file of chosenFiles()) body.append("file", file);
  const started = performance.now();
  progress.hidden = false;
  button.ariaDisabled = "true";
  report.replaceChildren();
  try {
    // Once all is sent the server is still at work, for a time that is not known.
    const appended = await upload(`append/${segment(name)}?${chosenOptions()}`, body, (share) => (share < 1 ? (progress.value = share) : progress.removeAttribute("value")));
    report.replaceChildren(success(name, appended, performance.now() - started));
    picker.value = "";
    describeFiles();
    refreshTables();
  } catch (error) {
    report.replaceChildren(errorNotice(error));
  }
  progress.hidden = true;
  button.ariaDisabled = "false";
}

export function openLoad() {
  (chosenFiles().length > 0 ? table : picker).focus();
}

onSubmit(form, load);
picker.onchange = describeFiles;
table.oninput = offerOptions;
onSchemaChange(() => {
  byId("load-tables", HTMLElement).replaceChildren(...tables.map(({ name }) => new Option(name)));
  offerOptions();
});

document.ondragover = (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  picker.files = event.dataTransfer.files;
  describeFiles();
  location.hash = "#load";
  openLoad();
};
