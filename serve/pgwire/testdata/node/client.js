// Uses tarn through node-postgres. The server is named by PGHOST and its like.
import assert from "node:assert/strict";
import pg from "pg";
import Cursor from "pg-cursor";

const client = new pg.Client({ options: "-c tarn.stale_ms=250" });
await client.connect();
const rows = async (text, values) => (await client.query(text, values)).rows;

assert.deepEqual(await rows("SHOW tarn.stale_ms"), [{ "tarn.stale_ms": "250" }]);
await client.query(`CREATE TABLE things (
  id INTEGER PRIMARY KEY, big BIGINT, price DECIMAL(9,2), ok BOOLEAN, seen TIMESTAMPTZ, tags TEXT[], doc JSON, raw BLOB)`);
const thing = {
  id: 1, big: "9007199254740993", price: "1.50", ok: true, seen: new Date("2026-01-02T03:04:05.678Z"),
  tags: ["a", 'b "c"', null], doc: { k: [1] }, raw: Buffer.from([0, 92, 255]),
};
const inserted = await client.query("INSERT INTO public.things VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", Object.values(thing));
assert.deepEqual([inserted.command, inserted.rowCount], ["INSERT", 1]);
for (let run = 0; run < 2; run++) {
  assert.deepEqual(await rows({ name: "by key", text: "SELECT * FROM things WHERE id = $1" }, [1]), [thing]);
}
assert.deepEqual(await rows("SELECT id FROM things WHERE id = ANY($1) AND seen <= $2 LIMIT $3", [[1, 2], new Date("2027-01-01"), 5]), [{ id: 1 }]);
assert.deepEqual(await rows("SELECT count(*), sum(big) AS total, $1::text AS word FROM things", ["hi"]), [{ count: "1", total: thing.big, word: "hi" }]);

await client.query("BEGIN");
await client.query("DELETE FROM things WHERE id = $1", [1]);
await client.query("ROLLBACK");
await assert.rejects(client.query("SELECT * FROM missing WHERE id = $1", [1]), { code: "42P01" });
assert.equal((await rows("SELECT id FROM things")).length, 1);

const cursor = client.query(new Cursor("SELECT range::INTEGER AS n FROM range($1)", [3]));
assert.deepEqual([await cursor.read(2), await cursor.read(2)], [[{ n: 0 }, { n: 1 }], [{ n: 2 }]]);
await cursor.close();
await client.end();
console.log("ok");
