// Values of format=typed as text. A number that a double would round has come as a string.

/** @import {Column, Rows} from "./api.js" */

/** @param {Column} column */
export const isNumeric = ({ type }) => /^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\))$/.test(type);

/** @param {Column} column */
export const isTime = ({ type }) => /^(DATE|TIMESTAMP\w*)$/.test(type);

/**
 * Pads the shortest digits. toFixed would go on to show those of the binary fraction.
 * @param {number} value
 * @param {number} scale
 */
function decimalText(value, scale) {
  const [mantissa, exponent] = Math.abs(value).toExponential().split("e");
  const unscaled = mantissa.replace(".", "").padEnd(Number(exponent) + 1 + scale, "0").padStart(scale + 1, "0");
  const point = unscaled.length - scale;
  return (value < 0 ? "-" : "") + unscaled.slice(0, point) + (scale > 0 ? "." : "") + unscaled.slice(point);
}

/**
 * @param {unknown} value
 * @param {Column} column
 */
export function textOf(value, { type }) {
  if (value === null) return "NULL";
  if (typeof value === "string" && type !== "JSON") return value;
  const scale = /^DECIMAL\(\d+,(\d+)\)$/.exec(type)?.[1];
  if (typeof value === "number" && scale) return decimalText(value, Number(scale));
  return Object.is(value, -0) ? "-0" : JSON.stringify(value);
}

/**
 * Matches where a cell could start as a formula. A spreadsheet that splits at semicolons or tabs
 * does not see this file's quotes, so for it a cell may also start in the middle of a text.
 */
const formulaStart = /(^|[;\t\r\n])(?=[^\S\t\r\n]*"*[=+\-@＝＋－＠])/g;

/** @param {string} text */
const inertField = (text) => `"${text.replace(formulaStart, "$1'").replaceAll('"', '""')}"`;

/**
 * Writes CSV for a spreadsheet. The byte order mark tells Excel that it is UTF-8.
 * @param {Rows} answer
 */
export function spreadsheetCSV({ columns, rows }) {
  const numeric = columns.map(isNumeric);
  /** @type {(value: unknown, i: number) => string} */
  const field = (value, i) => {
    if (value === null) return "";
    const text = textOf(value, columns[i]);
    return numeric[i] && Number.isFinite(Number(text)) ? text : inertField(text);
  };
  const records = [columns.map(({ name }) => inertField(name)), ...rows.map((row) => row.map(field))];
  return `\ufeff${records.map((fields) => `${fields.join(",")}\r\n`).join("")}`;
}
