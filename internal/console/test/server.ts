// A real `silt serve`, on a loopback port and a data directory of its own.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";

export const scratch = mkdtempSync(join(tmpdir(), "silt-console-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

const binary = join(scratch, "silt");
execFileSync("go", ["build", "-o", binary, "../../cmd/silt"], { stdio: "inherit" });

export class Server {
  readonly data = mkdtempSync(join(scratch, "data-"));
  url = "";

  /** Runs a command on the server's data, and returns what it prints. */
  silt(...args: string[]): string {
    return execFileSync(binary, ["--data", this.data, ...args], { encoding: "utf8", stdio: "pipe" }).trim();
  }

  /** By default nothing merges unless a test asks for it. */
  async start(t: TestContext, flags = ["--merge-every", "1h"]): Promise<this> {
    const child = spawn(binary, ["serve", "--data", this.data, "--listen", "127.0.0.1:0", ...flags]);
    const ended = once(child, "exit");
    t.after(async () => {
      child.kill();
      await ended;
    });
    let log = "";
    this.url = await new Promise((resolve, reject) => {
      child.stderr.on("data", (chunk: Buffer) => {
        log += chunk.toString();
        const [url] = /http:\/\/127\.0\.0\.1:\d+(?=\D)/.exec(log) ?? [];
        if (url) resolve(url);
      });
      void ended.then(() => reject(new Error(`the server ended: ${log}`)));
    });
    return this;
  }

  private async post(path: string, body: string, headers: Record<string, string>): Promise<string> {
    const response = await fetch(`${this.url}/api/v1/${path}`, { method: "POST", body, headers });
    const text = await response.text();
    assert.equal(response.status, 200, text);
    return text;
  }

  /** Runs statements, and returns the last one's rows as CSV without a header. */
  async sql(...statements: string[]): Promise<string> {
    let csv = "";
    for (const query of statements) csv = await this.post("query", JSON.stringify({ query }), { Accept: "text/csv" });
    return csv.slice(csv.indexOf("\n") + 1).trim();
  }

  async ingest(stream: string, event: object): Promise<void> {
    await this.post("ingest", JSON.stringify(event), { "X-P-Stream": stream });
  }
}
