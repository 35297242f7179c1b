// The SQL behind Explore.

import { query, type Result } from "../api";
import { same, type Column, type Outline, type TableName } from "../catalog";
import { quoteName, quoteText, tableSQL } from "../quote";
import { toNumber } from "../values";
import { ranges, type Filter, type Span, type View } from "./view";

export const mostRows = 1000;

/** Levels of log records, in lower case, that get a colour. */
export const tones = {
  error: ["error", "err", "fatal", "critical", "crit", "panic"],
  warn: ["warn", "warning"],
};

const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];
const steps = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * second),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
];

/** A span, cut into bars of a round length. The first and last may reach beyond it. */
export interface Frame extends Span {
  start: number;
  step: number;
  bars: number;
}

export interface Counts {
  all: number[];
  warn: number[];
  error: number[];
}

function frameOf({ from, to }: Span): Frame {
  const least = (to - from) / Math.min(130, innerWidth / 6);
  const step = steps.find((step) => step >= least) ?? Math.ceil(least / day) * day;
  const start = Math.floor(from / step) * step;
  return { from, to, start, step, bars: Math.ceil((to - start) / step) };
}

// Other writers' files can have types that go by Arrow's names, such as date64 and fixed_size_binary[16].
const isTime = (type: string) => /^(timestamp|date)/i.test(type);
const isBytes = (type: string) => /^(bytes|\w*binary)/i.test(type);

function columnSQL(path: string[]): string {
  return ["t", ...path.map(quoteName)].join(".");
}

function timeSQL(ms: number): string {
  return `TIMESTAMPTZ '${new Date(ms).toISOString().replace(/^\+0*/, "")}'`;
}

export class Source {
  /** Those that hold values: the time first, and the time of arrival last. */
  readonly columns: Column[];
  readonly time: string[] | undefined;
  readonly level: string[] | undefined;
  private readonly from: string;

  constructor(name: TableName, outline: Outline) {
    const leaves = outline.columns.filter(({ type }) => type !== "Struct");
    const isLevel = ({ path, type }: Column) => type === "String" && /^(level|severity(_text)?)$/i.test(path.join());
    this.time = outline.timeColumn ?? leaves.find(({ type }) => isTime(type))?.path;
    this.level = leaves.find(isLevel)?.path;
    const place = ({ path }: Column) => (same(path, this.time) ? 0 : same(path, ["p_timestamp"]) ? 2 : 1);
    this.columns = leaves.sort((a, b) => place(a) - place(b));
    this.from = `FROM ${tableSQL(name)} AS t`;
  }

  private typeOf(path: string[]): string {
    return this.columns.find((column) => same(column.path, path))?.type ?? "";
  }

  canFilter(path: string[]): boolean {
    return !same(path, this.time) && !/^(\w*list|map)/i.test(this.typeOf(path));
  }

  /** Is undefined if the table has no time, or no rows to tell it by. */
  async frame(view: View, signal: AbortSignal): Promise<Frame | undefined> {
    if (!this.time) return undefined;
    if (view.zoom) return frameOf(view.zoom);
    const length = ranges.find(([id]) => id === view.range)![2];
    if (length < Infinity) {
      // The last bar is kept whole, for a server whose clock is a little ahead.
      const frame = frameOf({ from: Date.now() - length, to: Date.now() + second });
      return { ...frame, to: frame.start + frame.bars * frame.step };
    }
    const time = columnSQL(this.time);
    const sql = `SELECT epoch_ms(min(${time})) AS lo, epoch_ms(max(${time})) AS hi ${this.from}`;
    const [row] = (await query(sql, signal)).records;
    const [lo, hi] = [toNumber(row?.lo), toNumber(row?.hi)];
    return lo === null || hi === null ? undefined : frameOf({ from: lo - second, to: hi + second });
  }

  /** A quoted literal takes its column's type, so that no digit is lost on the way. */
  private filterSQL({ path, value, not }: Filter): string {
    if (value === null) return `${columnSQL(path)} IS ${not ? "NOT " : ""}NULL`;
    const literal = isBytes(this.typeOf(path)) ? `from_base64(${quoteText(value)})` : quoteText(value);
    return `${columnSQL(path)} ${not ? "IS DISTINCT FROM" : "="} ${literal}`;
  }

  /** All time includes the rows that have none. */
  private matching(view: View, frame: Frame | undefined): string {
    const span = view.zoom ?? (view.range === "all" ? undefined : frame);
    const terms = view.filters.map((filter) => this.filterSQL(filter));
    if (this.time && span) {
      terms.unshift(
        `${columnSQL(this.time)} >= ${timeSQL(span.from)}`,
        `${columnSQL(this.time)} < ${timeSQL(span.to)}`,
      );
    }
    if (view.text) {
      const searched = this.columns.filter(({ type }) => !isTime(type) && !isBytes(type));
      const texts = searched.map(({ path }) => `${columnSQL(path)}::VARCHAR`);
      terms.push(`contains(lower(concat_ws(chr(10), ${texts.join(", ") || "''"})), lower(${quoteText(view.text)}))`);
    }
    return terms.length > 0 ? `${this.from}\nWHERE ${terms.join("\n  AND ")}` : this.from;
  }

  rowsSQL(view: View, frame: Frame | undefined): string {
    const order = this.time ? `\nORDER BY ${columnSQL(this.time)} DESC` : "";
    return `SELECT *\n${this.matching(view, frame)}${order}`;
  }

  rows(view: View, frame: Frame | undefined, signal: AbortSignal): Promise<Result> {
    return query(`${this.rowsSQL(view, frame)} LIMIT ${mostRows}`, signal);
  }

  async count(view: View, frame: Frame | undefined, signal: AbortSignal): Promise<Counts & { total: number }> {
    const bar = this.time && frame ? `(epoch_ms(${columnSQL(this.time)}) - (${frame.start})) // ${frame.step}` : "NULL";
    const having = (levels: string[]) =>
      this.level ? `count(*) FILTER (lower(${columnSQL(this.level)}) IN (${levels.map(quoteText).join(", ")}))` : "0";
    const source = this.matching(view, frame);
    const sql = `SELECT ${bar} AS bar, count(*) AS n, ${having(tones.warn)} AS warn, ${having(tones.error)} AS error ${source} GROUP BY 1`;
    const zeros = () => new Array<number>(frame?.bars ?? 0).fill(0);
    const counts = { all: zeros(), warn: zeros(), error: zeros(), total: 0 };
    for (const row of (await query(sql, signal)).records) {
      const [i, n] = [toNumber(row.bar), toNumber(row.n) ?? 0];
      counts.total += n;
      if (i === null || !(i in counts.all)) continue;
      counts.all[i] = n;
      counts.warn[i] = toNumber(row.warn) ?? 0;
      counts.error[i] = toNumber(row.error) ?? 0;
    }
    return counts;
  }
}
