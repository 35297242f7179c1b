import assert from "node:assert/strict";

import { eventually, flow, painted, press, shows } from "./browser";

flow("rows are found by time, text and value", {}, async ({ t, page, server, open }) => {
  await server.start(t);
  // Neighbouring ids are the same as floats.
  await server.sql(`CREATE TABLE "my ""logs""" WITH (time_column = 'ts', time_bucket = 'hour') AS
    SELECT TIMESTAMPTZ '2020-01-31 00:00:00Z' + to_minutes(i) AS ts, 9007199254740992 + i AS id,
      if(i % 10 = 0, 'ERROR', 'info') AS level, {'it''s': if(i % 2 = 0, NULL, '<img src=x onerror=alert(1)>')} AS t,
      if(i = 7, '100% O''Brien', '1000 others') AS message, 0.1::FLOAT AS f, 'ab'::BLOB AS b, [i] AS list
    FROM range(240) r(i)`);
  const total = page.getByRole("status");
  const value = (text: string) => page.getByRole("gridcell").getByText(text, { exact: true }).first();
  await open("explore");
  await shows(total, "0 rows");
  await press(page, "Show all time");
  await shows(total, "240 rows");
  assert.ok((await painted(page, "series0")) > (await painted(page, "error")) && (await painted(page, "error")) > 0);

  const { x, y, width } = (await page.locator(".u-over").boundingBox())!;
  await page.mouse.move(x + width * 0.3, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + width * 0.45, y + 20, { steps: 3 });
  await page.mouse.up();
  await shows(total, /^3[5-7] rows$/);
  await shows(page.locator("footer"), /1 of 4 files read/);
  assert.match(await page.getByLabel("From, in UTC").inputValue(), /^2020-01-31T01:[01]/);
  await page.getByLabel("From, in UTC").fill("2020-01-31T01:00");
  await page.getByLabel("To, in UTC").fill("2020-01-31T01:05");
  await shows(total, "5 rows");
  await press(page, "Reset zoom");
  await shows(total, "240 rows");

  await page.getByLabel("Search").fill("0% o'b");
  await shows(total, "1 row");
  await page.getByLabel("Search").clear();
  await shows(total, "240 rows");
  await value("9007199254741231").click();
  await shows(total, "1 row");
  await page.goBack();
  await shows(total, "240 rows");
  for (const text of ["0.1", "YWI=", "<img src=x onerror=alert(1)>"]) await value(text).click();
  await shows(total, "120 rows");
  await page.reload();
  await shows(total, "120 rows");
  await press(page, "Remove t.it's = <img src=x onerror=alert(1)>");
  await shows(total, "240 rows");

  // By the keyboard alone: into the rows, down one, open it.
  for (const key of ["Tab", "Tab", "Tab", "Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await shows(
    page.getByRole("dialog").locator("dd:not(.buttons)"),
    /^2020-01-31T03:58:00Z\|9007199254741230\|info\|NULL/,
  );
  await page.getByRole("button", { name: "Keep level ≠ info" }).press("Enter");
  await shows(total, "24 rows");
  await page.getByRole("link", { name: "Open in SQL" }).click();
  await shows(page.getByRole("status"), /24 rows/);
});

flow("new rows and columns are followed live", {}, async ({ t, page, server, open }) => {
  await server.start(t);
  await server.ingest("logs", { message: "first" });
  await server.sql("CREATE TABLE timeless AS FROM range(1500)");
  await open("explore");
  await shows(page.getByRole("status"), "1 row");
  await Promise.all([page.waitForResponse(/query/), press(page, "Live")]);
  await eventually(async () => assert.equal(await page.locator(".explore").getAttribute("aria-busy"), null));
  await server.ingest("logs", { message: "second", user: "ada" });
  await shows(page.getByRole("gridcell"), /^[^|]+\|second\|ada\|[^|]+\|first\|NULL$/);
  await shows(page.locator(".fresh"), /^[^|]*second[^|]*$/);

  await page.getByLabel("Table", { exact: true }).selectOption("timeless");
  await shows(page.getByRole("status"), "1,500 rows");
  assert.ok(await page.getByLabel("Time range").isDisabled());
});
