import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium, type BrowserContextOptions, type Locator, type Page } from "playwright-core";

import { Server } from "./server";

const patience = 30_000;

const browser = await chromium.launch({
  executablePath: process.env.SILT_CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0, // It cannot start as root.
  args: ["gpu", "quic", "background-networking", "component-update", "sync"].map((what) => `--disable-${what}`),
});
after(() => browser.close());

interface Flow {
  t: TestContext;
  page: Page;
  server: Server;
  open: (name: string, params?: Record<string, string>) => Promise<unknown>;
}

interface Options extends BrowserContextOptions {
  /** The statuses of requests that the flow means to be refused, in order. Chromium itself logs each as an error. */
  refusals?: number[];
}

/** A test that also fails on anything in the browser's console, and on any request that is not to its server. */
export function flow(name: string, { refusals = [], ...options }: Options, steps: (flow: Flow) => Promise<void>): void {
  test(name, async (t) => {
    const server = new Server();
    const context = await browser.newContext({ timezoneId: "Asia/Kolkata", reducedMotion: "reduce", ...options });
    const page = await context.newPage();
    const logged: (string | number)[] = [];
    page.setDefaultTimeout(patience);
    page.on("pageerror", (error) => logged.push(String(error.stack)));
    page.on("console", (message) => {
      const [, status] = /^Failed to load resource: .* status of (\d+)/.exec(message.text()) ?? [];
      if (["error", "warning"].includes(message.type())) logged.push(status ? Number(status) : message.text());
    });
    page.on("request", (request) => {
      if (new URL(request.url()).origin !== server.url) logged.push(`a request to ${request.url()}`);
    });
    const open: Flow["open"] = (name, params) =>
      page.goto(`${server.url}/#/${name}?${new URLSearchParams(params).toString()}`);
    try {
      await steps({ t, page, server, open });
      assert.deepEqual(logged, refusals);
    } catch (error) {
      t.diagnostic(`console: ${logged.join("\n")}\npage: ${(await page.locator("body").innerText()).slice(0, 1000)}`);
      throw error;
    } finally {
      await context.close();
    }
  });
}

/** Repeats a check until it passes. */
export async function eventually(check: () => Promise<void>): Promise<void> {
  for (const deadline = Date.now() + patience; ; await sleep(40)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Waits for the texts of all matches, joined by |, to be as given. */
export function shows(locator: Locator, want: string | RegExp): Promise<void> {
  return eventually(async () => {
    const got = (await locator.allTextContents()).join("|");
    if (typeof want === "string") assert.equal(got, want);
    else assert.match(got, want);
  });
}

export function press(page: Page, name: string): Promise<void> {
  return page.getByRole("button", { name, exact: true }).click();
}

/** Replaces the editor's text, and runs it by the keyboard. */
export async function run(page: Page, sql: string): Promise<void> {
  await page.getByRole("textbox", { name: "SQL" }).press("Control+a");
  await page.keyboard.insertText(sql);
  await page.keyboard.press("Control+Enter");
}

/** How many of a chart's pixels have one of the theme's colours. */
export function painted(page: Page, color: string): Promise<number> {
  return page.locator("canvas").evaluate((canvas: HTMLCanvasElement, color) => {
    const rgb = parseInt(getComputedStyle(canvas).getPropertyValue(`--${color}`).slice(1), 16);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d")!;
    copy.drawImage(canvas, 0, 0);
    const pixels = new DataView(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    let found = 0;
    for (let i = 0; i < pixels.byteLength; i += 4) if (pixels.getUint32(i) >>> 8 === rgb) found++;
    return found;
  }, color);
}
