import assert from "node:assert/strict";
import { cells, pageTest, run, sees, settled, sql, tabTo } from "./helpers.js";

const url = process.env.OPEN_URL;

pageTest("the keyboard alone gets from a table to a row", async (page) => {
  await sql("CREATE TABLE visits (path VARCHAR, n BIGINT, PRIMARY KEY (path, n)); INSERT INTO visits VALUES ('/a,b +%', 9007199254740993), ('/a,b +%', 1), ('z', 2)");
  await page.goto(url);
  const entry = "details[data-name=visits]";
  await sees(page, entry, "visits3 rowspathkeyVARCHARnkeyBIGINT");
  await tabTo(page, `${entry} summary`);
  if ((await page.getAttribute(entry, "open")) === null) await page.keyboard.press("Enter");
  await tabTo(page, `${entry} a[href^='#lookup']`);
  await page.keyboard.press("Enter");
  await page.waitForSelector("#lookup-parts input:focus");
  await page.keyboard.type("/a,b +%\n");
  await settled(page, "lookup");
  assert.deepEqual(await cells(page, "lookup"), [["/a,b +%", "1"], ["/a,b +%", "9007199254740993"]]);
  await page.keyboard.press("Tab");
  await page.keyboard.type("9007199254740993\n");
  await sees(page, "#lookup-result .facts", /^lookup1 rowage 0 mstime \d/);
  await page.keyboard.type("x\n");
  await sees(page, "#lookup-result [role=alert]", "9007199254740993x");
  await page.getByPlaceholder("BIGINT").fill("");
  await page.getByPlaceholder("VARCHAR").fill(".");
  await page.keyboard.press("Enter");
  await sees(page, "#lookup-result [role=alert]", "Use SQL");
});

async function drop(page, name, content) {
  const dataTransfer = await page.evaluateHandle(([name, content]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([content], name));
    return transfer;
  }, [name, content]);
  await page.dispatchEvent("aside", "drop", { dataTransfer });
  await page.waitForSelector("#load-table");
}

pageTest("a dropped file becomes a table", async (page) => {
  await page.goto(url);
  await drop(page, "My towns.csv", "code;people\nOSL;700000\nBGO;290000\n");
  assert.equal(await page.inputValue("#load-table"), "My_towns");
  await page.fill("#load-key", "code");
  await page.keyboard.press("Enter");
  await sees(page, "#load-result", "Loaded 2 rows into My_towns");
  await sees(page, "#tables summary", "My_towns2 rows");
  await drop(page, "my_towns.json", '{"code":"OSL","people":1}\n{"code":"TRD","people":"many"}\n');
  await page.click("#load-start");
  await sees(page, "#load-result [role=alert]", /line 2.*many/);
  await page.selectOption("[name=on_error]", "skip");
  await page.click("#load-start");
  await sees(page, "#load-result", /Loaded 1 row.*1 row skipped.*many/);
  assert.deepEqual(await sql("FROM my_towns ORDER BY code"), [{ code: "BGO", people: 290000 }, { code: "OSL", people: 1 }]);
  await sql("CHECKPOINT");
  await sees(page, "#tables [data-name=My_towns] .actions .aside", /^[\d.]+ k?B$/);
  await page.click("text=Browse the table");
  await sees(page, "#sql-result td", "290000");
});

pageTest("the theme follows the system until the other is chosen", async (page) => {
  const isDark = () => page.$eval("body", (body) => Number(getComputedStyle(body).backgroundColor.match(/\d+/)[0]) < 128);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto(url);
  assert.equal(await isDark(), true);
  await page.click("text=Light theme");
  await page.reload();
  await sees(page, "#theme", "Dark theme");
  assert.equal(await isDark(), false);
});

const guarded = process.env.GUARDED_URL;

async function giveToken(page, token) {
  await page.fill("#token-text", token);
  await page.keyboard.press("Enter");
}

pageTest("a token is asked for, and decides what the overview shows", async (page) => {
  const asAdmin = (text) => sql(text, guarded, { Authorization: "Bearer admin" });
  await asAdmin("CREATE TABLE t AS SELECT 5 AS n");
  await page.goto(`${guarded}/#sql?live=1&q=SELECT+median(n)::INTEGER+FROM+t`);
  await giveToken(page, "wrong");
  await sees(page, "dialog[open]", "does not know that token");
  await giveToken(page, "læser");
  await sees(page, "#sql-result td", "5");
  assert.deepEqual(await page.evaluate(() => [localStorage.length, document.cookie, location.href.includes("ser")]), [0, "", false]);
  await page.getByRole("switch").uncheck();
  await run(page, "DROP TABLE t");
  await sees(page, "#sql-result [role=alert]", "needs the admin token");

  for (let i = 0; i < 3; i++) await asAdmin("INSERT INTO t VALUES (1); SELECT mode(n)::INTEGER FROM t");
  for (let i = 0; i < 4; i++) await asAdmin("SELECT mode(n)::INTEGER FROM t");
  await page.click("nav >> text=Overview");
  await sees(page, "#overview-costs", "Only the admin token");
  await sees(page, "#overview-outcomes tr", "hitCached and current444.4%");
  await sees(page, "#overview-latency tr", /^\/sqlhit4[\d.]+ [µm]?s[\d.]+ [µm]?s$/);
  await sees(page, ".tile", /^Backlog4 rows/);
  await sees(page, ".tile", /^Lookups0 a second/);
  await page.click("#token-open");
  await giveToken(page, "admin");
  await sees(page, "#overview-costs tr", /mode\(n\).*a write to t outdated it, and it cannot be patched, because it has the aggregate mode/);

  await page.click("#token-open");
  await Promise.all([page.waitForEvent("load"), page.click("text=Forget token")]);
  await page.waitForSelector("dialog[open]");
  await page.keyboard.press("Escape");
  await sees(page, "#trouble", "needs a token");
});
