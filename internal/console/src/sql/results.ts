import { exportRows, type Result } from "../api";
import { button, fill, h } from "../dom";
import { openRow } from "../drawer";
import { count, elapsed, plural } from "../format";
import { Grid } from "../grid";
import { attempt, latest } from "../page";
import { toText, valueAt } from "../values";
import { drawChart } from "./chart";

export const mostRows = 10_000;

export type Mode = "table" | "chart";

/** Whether SQL looks like a query. This only spares a refusal: it is the server that keeps a read from writing. */
export function looksLikeQuery(sql: string): boolean {
  const code = sql.replace(/--.*|\/\*[^]*?\*\//g, " ");
  return /^[\s(]*(select|from|with|values|table|show|desc|describe|summarize|explain|pivot|unpivot)\b/i.test(code);
}

function save(file: Blob, name: string): void {
  const href = URL.createObjectURL(file);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export class Results {
  private readonly body = h("div", "body");
  private readonly summary = h("span", { className: "muted", role: "status" });
  private readonly tabs = h("div", "tabs");
  private readonly downloads = h("div", "bar");
  private readonly nextChart: () => AbortSignal;
  private readonly grid = new Grid({ label: "Result", open: (row) => openRow(this.element, this.paths(), row) });
  private shown: { sql: string; result: Result } | undefined;
  readonly element = h("section", { className: "card results", hidden: true });

  constructor(
    public mode: Mode,
    changed: () => void,
    box: HTMLElement,
    signal: AbortSignal,
  ) {
    this.nextChart = latest(signal);
    const tab = (text: string, mode: Mode) => {
      const choose = () => {
        this.mode = mode;
        this.draw();
        changed();
      };
      return button(text, choose, { value: mode });
    };
    const download = (text: string, format: "csv" | "parquet") => {
      const fetchFile = async () => {
        element.disabled = true;
        const file = await exportRows(this.shown!.sql, format, signal).finally(() => (element.disabled = false));
        element.focus();
        save(file, `result.${format}`);
      };
      const element = button(text, () => void attempt(box, fetchFile), { ariaLabel: `Download ${text}` });
      return element;
    };
    fill(this.tabs, tab("Table", "table"), tab("Chart", "chart"));
    fill(this.downloads, h("span", "muted", "Download"), download("CSV", "csv"), download("Parquet", "parquet"));
    fill(this.element, h("header", {}, this.tabs, this.summary, this.downloads), this.body);
  }

  /** The result may have one row too many, which tells that there are more. */
  show(sql: string, result: Result): void {
    const { records, fields, files, ms } = result;
    this.shown = { sql, result: { ...result, records: records.slice(0, mostRows) } };
    const rows = records.length > mostRows ? `The first ${count(mostRows)} rows` : plural(records.length, "row");
    const read = files.total > 0 ? ` · ${count(files.read)} of ${plural(files.total, "file")} read` : "";
    this.element.hidden = false;
    this.downloads.hidden = !looksLikeQuery(sql);
    fill(this.summary, `${fields.length > 0 ? rows : "Done"} · ${elapsed(ms)}${read}`);
    this.draw();
  }

  private paths(): string[][] {
    return this.shown!.result.fields.map((field) => [field]);
  }

  private draw(): void {
    const { result } = this.shown!;
    const signal = this.nextChart();
    for (const tab of this.tabs.querySelectorAll("button")) tab.ariaPressed = String(tab.value === this.mode);
    if (result.fields.length === 0) {
      fill(this.body, h("p", "empty", "The statement ran."));
    } else if (result.fields.join() === "explain_key,explain_value") {
      const plan = result.records.map((row) => toText(valueAt(row, ["explain_value"])));
      fill(this.body, h("pre", { className: "plan", tabIndex: 0 }, plan.join("\n")));
    } else if (this.mode === "chart") {
      drawChart(this.body, result, signal);
    } else {
      fill(this.body, this.grid.element);
      this.grid.show(this.paths(), result.records);
    }
  }
}
