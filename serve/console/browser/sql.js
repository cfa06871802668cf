import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { cells, pageTest, run, sees, settled, sql } from "./helpers.js";

const url = process.env.OPEN_URL;
const link = (q, more = {}) => `${url}/#sql?${new URLSearchParams({ q, ...more })}`;

pageTest("a result shows its outcome, age and time", async (page) => {
  await page.goto(url);
  await run(page, "CREATE TABLE facts AS SELECT * FROM range(3)");
  await sees(page, ".facts", "3 rows changed");
  await sees(page, "#tables summary", "facts3 rows");
  for (const outcome of ["miss", "hit"]) {
    await run(page, "SELECT count(*) FROM facts");
    assert.match(await page.textContent(".facts"), new RegExp(`^${outcome}1 rowage 0 mstime [\\d.]+ [µm]?scommit \\d+$`));
  }
  await sql("INSERT INTO facts VALUES (9)");
  await page.selectOption("#sql-freshness", "stale_ms=60000");
  await run(page, "SELECT count(*) FROM facts");
  assert.match(await page.textContent(".facts"), /^stale1 rowage [1-9]/);
  await page.click("#sql-explain");
  await sees(page, "#sql-result td", "cached until a write to facts");
  await run(page, "FROM nowhere");
  await sees(page, "#sql-result [role=alert]", /42P01.*nowhere/);
});

pageTest("values keep their digits and stay text", async (page) => {
  const markup = "<img src=x onerror=alert(1)>";
  const values = {
    "9007199254740993": "9007199254740993",
    "170141183460469231731687303715884105727": "170141183460469231731687303715884105727",
    "9.50": "9.50",
    "-0.0000001::DECIMAL(18,9)": "-0.000000100",
    "0.1::DECIMAL(38,25)": "0.1000000000000000000000000",
    "0::DECIMAL(4,2)": "0.00",
    "1200::DECIMAL(9,0)": "1200",
    "[9007199254740993]": '["9007199254740993"]',
    "'-inf'::DOUBLE": "-Infinity",
    [`'${markup}'`]: markup,
    "'a  b'": "a  b",
    "'NULL'": "NULL",
    NULL: "NULL",
  };
  await sql(`CREATE TABLE "${markup}" ("${markup}" INTEGER)`);
  await page.goto(url);
  await run(page, `SELECT ${Object.keys(values).join(", ")} AS "${markup}"`);
  assert.deepEqual(await cells(page), [Object.values(values)]);
  assert.equal(await page.locator("td.null").count(), 1);
  await sees(page, "#tables summary", markup);
  assert.equal(await page.locator("main img, aside img").count(), 0);
});

pageTest("a downloaded CSV carries no formula", async (page) => {
  await page.goto(url);
  await run(page, `SELECT unnest(['=1+1', '+1', '-1', '@a', ' =1', E'\\t=1', 'a;=1', E'a\\n=1', 'a;"=1', '＝1', 'a-b "é"', '', NULL]) AS "=x", -5 AS n, '-inf'::DOUBLE AS d`);
  const [download] = await Promise.all([page.waitForEvent("download"), page.click("text=Download CSV")]);
  const texts = [`"'=1+1"`, `"'+1"`, `"'-1"`, `"'@a"`, `"' =1"`, `"\t'=1"`, `"a;'=1"`, `"a\n'=1"`, `"a;'""=1"`, `"'＝1"`, `"a-b ""é"""`, `""`, ""];
  assert.equal(await readFile(await download.path(), "utf8"), `\ufeff"'=x","n","d"\r\n${texts.map((text) => `${text},-5,"'-Infinity"\r\n`).join("")}`);
});

pageTest("many rows come in pages, and too many are refused", async (page) => {
  await page.goto(url);
  await run(page, "FROM range(450)");
  for (let turns = 0; turns < 2; turns++) await page.click("text=Next");
  await sees(page, ".pager", "401–450 of 450");
  assert.deepEqual((await cells(page)).flat(), Array.from({ length: 50 }, (_, i) => String(400 + i)));
  await run(page, "SELECT repeat('x', 1000) FROM range(33000)");
  await sees(page, "#sql-result [role=alert]", "Add a LIMIT");
});

pageTest("a chart draws the rows to scale", async (page) => {
  const heights = () => page.$$eval(".plot g rect", (bars) => bars.map((bar) => Number(bar.getAttribute("height"))));
  await page.goto(url);
  await run(page, "FROM (VALUES ('a', 10), ('b', -20), ('c', NULL), ('d', 40)) t(name, n)");
  const [first, ...others] = await heights();
  assert.deepEqual(others.map((height) => Math.round((100 * height) / first)), [200, 400]);
  await page.locator(".plot g rect").last().hover({ force: true });
  await sees(page, ".legend", "dn 40");
  await page.mouse.move(0, 0);
  await page.getByLabel("Chart").first().selectOption("Lines");
  assert.equal((await page.getAttribute(".plot path", "d")).replace(/[^A-Z]/g, ""), "MLM");
  await run(page, "SELECT DATE '2026-01-01' + (i // 2)::INTEGER AS day, ['x', 'y'][1 + i % 2] AS kind, 1 AS n FROM range(6) r(i)");
  assert.equal(await page.textContent(".legend"), "x y ");
  assert.equal((await heights()).length, 6);
  await page.getByLabel("Split by").selectOption("Nothing");
  await sees(page, ".plot", "Several rows have the same day");
});

pageTest("the live switch follows writes until it is turned off", async (page) => {
  await sql("CREATE TABLE counted (n INTEGER)");
  await page.goto(url);
  await page.fill("#sql-text", "SELECT count(*) FROM counted");
  await page.getByRole("switch").check();
  for (let rows = 0; rows < 5; rows++) {
    if (rows > 0) await sql("INSERT INTO counted VALUES (1)");
    await sees(page, "#sql-result td", String(rows));
  }
  assert.match(await page.textContent(".facts"), /^patched1 rowage 0 mstime in the server [\d.]+ [µm]?scommit/);
  await page.reload();
  await sees(page, "#sql-result td", "4");
  await Promise.all([page.waitForEvent("requestfailed", (request) => request.url().includes("/live?")), page.getByRole("switch").uncheck()]);
  await page.getByRole("switch").check();
  await settled(page);
  await sql("DROP TABLE counted");
  await sees(page, "#sql-result [role=alert]", "counted");
  assert.equal(await page.getByRole("switch").isChecked(), false);
});

pageTest("a live query outlasts a lost connection, and rests in a hidden tab", async (page) => {
  const setHidden = (value) => page.evaluate((value) => Object.defineProperty(document, "hidden", { value, configurable: true }).dispatchEvent(new Event("visibilitychange")), value);
  await sql("CREATE TABLE lasting AS SELECT 11 AS n");
  await page.route("**/live?*", (route) => route.abort());
  await page.goto(link("FROM lasting", { live: "1" }));
  await sees(page, "#sql-result", "trying again");
  await page.unrouteAll();
  await sees(page, "#sql-result td", "11");
  await Promise.all([page.waitForEvent("requestfailed", (request) => request.url().includes("/live?")), setHidden(true)]);
  await sql("UPDATE lasting SET n = 22");
  await setHidden(false);
  await sees(page, "#sql-result td", "22");
});

pageTest("Escape stops a query", async (page) => {
  await page.goto(url);
  await page.fill("#sql-text", "SELECT count(*) FROM range(1000000000000) WHERE range % 7 = 0");
  await page.keyboard.press("Control+Enter");
  await page.waitForSelector("#sql-stop");
  await Promise.all([page.waitForEvent("requestfailed"), page.keyboard.press("Escape")]);
  await sees(page, "#sql-result", "Stopped");
});

pageTest("a link never writes, and Run does", async (page) => {
  await sql("CREATE TABLE kept AS SELECT 1 AS n");
  for (const address of [link("SELECT 1; DROP TABLE kept"), link("DELETE FROM kept", { live: "1" }), link("DELETE FROM kept")]) {
    await page.goto("about:blank");
    await page.goto(address);
    await sees(page, "#sql-result", "has not been run");
  }
  assert.deepEqual(await sql("FROM kept"), [{ n: 1 }]);
  await page.click("#sql-form .primary");
  await sees(page, ".facts", "1 row changed");
});

pageTest("a link from another site works", async (page) => {
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end(`<a href="${link("SELECT 6 * 7")}">there</a>`));
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  await page.goto(`http://localhost:${site.address().port}`);
  await page.click("text=there");
  await sees(page, "#sql-result td", "42");
});
