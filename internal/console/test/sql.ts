import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";

import { eventually, flow, painted, press, run, shows } from "./browser";
import { scratch } from "./server";

flow("the editor completes, runs, marks errors and cancels", { refusals: [400] }, async ({ t, page, server, open }) => {
  await server.start(t);
  await server.sql(
    `CREATE TABLE visits AS SELECT 1 AS n, 'ada' AS "user name", {'status': 200} AS http`,
    "INSERT INTO visits (n) VALUES (2)",
  );
  await open("sql");
  await page.getByRole("link", { name: "SUMMARIZE visits" }).waitFor();
  const editor = page.getByRole("textbox", { name: "SQL" });
  const complete = async (typed: string, option: RegExp) => {
    await page.keyboard.type(typed);
    await shows(page.getByRole("option", { selected: true }), option);
    await page.getByRole("option", { selected: true }).click();
  };
  await complete("FROM vis", /^visits/);
  await complete(" v SELECT us", /^user name/);
  await complete(', v."us', /^user name/);
  await complete(", v.http.s", /^status/);
  await page.keyboard.type(" WHERE n = 1");
  await shows(editor, 'FROM visits v SELECT "user name", v."user name", v.http.status WHERE n = 1');
  await page.keyboard.press("Control+Enter");
  await shows(page.getByRole("gridcell"), "ada|ada|200");
  await shows(page.getByRole("status"), /1 row · [\d.]+ m?s · 1 of 2 files read/);

  await run(page, "SELECT '😀', nope FROM visits");
  await shows(page.getByRole("alert"), /nope/);
  await shows(page.locator(".cm-lintRange-error"), "nope");
  await page.goBack();
  await shows(page.getByRole("gridcell"), "ada|ada|200");

  await Promise.all([page.waitForRequest(/query/), run(page, "SELECT sum(hash(i)) FROM range(1000000000000) r(i)")]);
  await press(page, "Cancel");
  await shows(page.getByRole("status"), /Cancelled/);
  // The server counts a request once its statement has stopped.
  await eventually(async () => assert.match(await (await fetch(`${server.url}/metrics`)).text(), /"499"/));
});

flow("a link never changes data", { refusals: [403] }, async ({ t, page, server, open }) => {
  await server.start(t);
  await server.sql("CREATE TABLE t AS SELECT 1 AS n");
  for (const q of [
    "WITH x AS (SELECT 2) INSERT INTO t FROM x",
    "/* SELECT */ DROP TABLE t",
    "INSERT INTO t VALUES (2)",
  ]) {
    await open("sql", { q });
    await shows(page.getByRole("textbox"), q);
    await shows(page.getByRole("status"), /^Not run/);
  }
  assert.equal(await server.sql("SELECT sum(n) FROM t"), "1");
  await press(page, "Run");
  await shows(page.getByRole("gridcell"), "1");
  await page.reload();
  await shows(page.getByRole("status"), /^Not run/);
  assert.equal(await server.sql("SELECT sum(n) FROM t"), "3");
});

flow("results are exact, long, charted and downloaded", {}, async ({ t, page, server, open }) => {
  const download = async (format: string) => {
    const [file] = await Promise.all([page.waitForEvent("download"), press(page, `Download ${format}`)]);
    const path = join(scratch, file.suggestedFilename());
    await file.saveAs(path);
    return path;
  };
  await server.start(t);
  const q = `SELECT 18446744073709551615::UBIGINT AS "__proto__", [-9223372036854775807] AS "1", '=1+1' AS "<i>", '<b>é' AS d`;
  await open("sql", { q });
  await shows(page.getByRole("columnheader"), "#|__proto__|1|<i>|d");
  await shows(page.getByRole("gridcell"), "18446744073709551615|[-9223372036854775807]|=1+1|<b>é");
  assert.equal(
    readFileSync(await download("CSV"), "utf8"),
    `\uFEFF"__proto__","1","<i>","d"\n18446744073709551615,[-9223372036854775807],"'=1+1","<b>é"\n`,
  );

  await run(page, "SELECT i, 'row ' || i AS name FROM range(12000) r(i)");
  await shows(page.getByRole("status"), /The first 10,000 rows/);
  await page.getByRole("grid").press("End");
  await shows(page.getByRole("gridcell").last(), "row 9999");
  assert.ok((await page.getByRole("row").count()) < 50, "only the rows in view are in the page");
  assert.match(server.silt("sql", `SELECT count(*) FROM '${await download("Parquet")}'`), /12,?000/);

  await run(
    page,
    "SELECT DATE '2026-01-01' + i::INT AS day, s, i * len(s) AS n FROM range(9) r(i), unnest(['a', 'bb']) u(s) ORDER BY s",
  );
  await shows(page.getByRole("status"), /18 rows/);
  await press(page, "Chart");
  await page.reload();
  await shows(page.locator(".u-label"), "day|a|bb");
  await eventually(async () => assert.ok((await painted(page, "series0")) > 0 && (await painted(page, "series1")) > 0));
  await run(page, "VALUES ('<u>', 1), ('b', 4)");
  await shows(page.getByRole("cell"), "<u>|1|b|4");
  await run(page, "EXPLAIN SELECT 1");
  await shows(page.locator(".plan"), /Projection/i);
});
