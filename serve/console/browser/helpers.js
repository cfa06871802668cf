import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-background-networking"] });
after(() => browser.close());

// Runs a test on a new page, which must throw nothing, break no policy and call no other host.
export function pageTest(name, action) {
  test(name, async () => {
    const page = await browser.newPage({ viewport: { width: 1360, height: 800 } });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => /Content Security Policy|Trusted|Error: </.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => /^(blob:)?http:\/\/(127\.0\.0\.1|localhost):/.test(request.url()) || faults.push(request.url()));
    try {
      await action(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

export async function sql(text, url = process.env.OPEN_URL, headers = {}) {
  const response = await fetch(`${url}/sql`, { method: "POST", body: text, headers });
  assert.equal(response.status, 200, await response.clone().text());
  return response.json();
}

export const settled = (page, view = "sql") => page.waitForSelector(`#${view}-result[aria-busy=false]`);

export async function run(page, text) {
  await page.fill("#sql-text", text);
  await page.keyboard.press("Control+Enter");
  await settled(page);
}

export const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

export const cells = (page, view = "sql") => page.$$eval(`#${view}-result tbody tr`, (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

export async function tabTo(page, selector) {
  for (let presses = 0; presses < 80; presses++) {
    if (await page.$eval(selector, (element) => element === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  assert.fail(`Tab never reaches ${selector}`);
}
