// Figures about the server and its answers. The values in an answer never pass through here.

const grouped = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => grouped.format(value);

/** @param {number} value */
export const rough = (value) => short.format(value);

/** @param {number} value */
export const rowCount = (value) => `${count(value)} ${value === 1 ? "row" : "rows"}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms === 0) return "0 ms";
  if (ms < 0.9995) return `${rough(ms * 1000)} µs`;
  return ms < 999.5 ? `${rough(ms)} ms` : `${rough(ms / 1000)} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${rough(bytes / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
