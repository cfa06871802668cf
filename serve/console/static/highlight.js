import { html } from "./dom.js";

const keywords = `all alter and as asc begin between by case cast checkpoint commit conflict create cross default delete desc
  describe distinct do drop else end except exists explain false filter from full group having if ilike in inner insert
  intersect interval into is join key left like limit merge not null offset on or order outer over partition pivot primary
  qualify replace returning right rollback select set show summarize table then true truncate union update using values
  view when where window with`;
const isKeyword = new Set(keywords.split(/\s+/));

const tokens = /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'[^']*'?)|"[^"]*"?|(?<digits>\d[\d._]*)|(?<word>[\p{L}_$][\p{L}\d_$]*)/gu;

/** Past this, colouring the text at every key makes typing lag. */
const maxLength = 20_000;

/**
 * Returns SQL as coloured pieces with the very same text.
 * @param {string} sql
 */
export function highlight(sql) {
  /** @type {(Node | string)[]} */
  const pieces = [];
  let done = 0;
  for (const { 0: text, index, groups = {} } of sql.slice(0, maxLength).matchAll(tokens)) {
    let kind = Object.keys(groups).find((name) => groups[name]);
    if (kind === "word") kind = isKeyword.has(text.toLowerCase()) ? "keyword" : sql[index + text.length] === "(" ? "call" : undefined;
    if (!kind) continue;
    pieces.push(sql.slice(done, index), html("span", { class: kind }, text));
    done = index + text.length;
  }
  return [...pieces, sql.slice(done)];
}
