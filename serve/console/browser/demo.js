import assert from "node:assert/strict";
import { pageTest, sees } from "./helpers.js";

pageTest("the demo's link shows a patched chart that moves", async (page) => {
  await page.goto(process.env.DEMO_LINK);
  await sees(page, ".facts", "patched");
  assert.equal(await page.textContent(".legend"), "Airport Centre Harbour Old town ");
  const first = await page.textContent("#sql-result tbody");
  await page.locator("#sql-result tbody", { hasNotText: first }).waitFor();
  assert.ok((await page.locator(".plot g rect").count()) > 40);
});
