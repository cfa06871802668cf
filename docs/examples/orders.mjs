// Writes, looks up and queries a table with Node.js 18 or later.
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {{id: number, customer: string, cents: number}} Order */

const url = process.env.TARN_URL ?? "http://127.0.0.1:8080";
const headers = { Authorization: `Bearer ${process.env.TARN_TOKEN ?? ""}`, "Content-Type": "application/json" };

/**
 * Sends a GET, or a POST of body. Integers past 2^53 are rounded, unless the path asks for format=typed.
 * @param {string} path
 * @param {object} [body]
 * @param {number} [retries] Only for a request that is safe to repeat.
 * @returns {Promise<any>}
 */
async function call(path, body, retries = 0) {
  let again = true;
  try {
    const reply = await fetch(url + path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
    if (reply.ok) return await reply.json();
    again = reply.status === 429 || reply.status === 503;
    throw new Error(`${path}: ${reply.status} ${await reply.text()}`);
  } catch (error) {
    if (!again || retries === 0) throw error;
  }
  await sleep(1000);
  return call(path, body, retries - 1);
}

await call("/sql", { sql: "CREATE TABLE IF NOT EXISTS orders (id BIGINT PRIMARY KEY, customer VARCHAR, cents INTEGER)" });

/** @type {Order[]} */
const orders = [
  { id: 1, customer: "Ada", cents: 1250 },
  { id: 2, customer: "Grace", cents: 300 },
  { id: 3, customer: "Ada", cents: 800 },
];
// A producer's seq is written once, however often it is sent. The next batch would be seq=2.
const written = await call("/append/orders?producer=shop&seq=1", orders, 4);
console.log(written.duplicate ? "already written" : `wrote ${written.rows} orders`);

for (const order of await call("/lookup/orders/2")) console.log(`order 2: ${order.customer}`);

const keys = [3, 9];
/** @type {(Order | null)[]} */
const found = await call("/lookup/orders", { keys });
keys.forEach((key, i) => console.log(`order ${key}: ${found[i]?.customer ?? "absent"}`));

// The answer may be up to a second old.
const sql = "SELECT customer, sum(cents) AS cents FROM orders WHERE cents >= $least GROUP BY customer";
for (const row of await call("/sql?stale_ms=1000", { sql, params: { least: 500 } })) {
  console.log(`${row.customer} spent ${row.cents}`);
}
