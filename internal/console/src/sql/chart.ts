// Draws a result by its shape. The first column is the axis, and the numbers after it are the series.

import type uPlot from "uplot";

import type { Result } from "../api";
import { fill, h } from "../dom";
import { isTime, time } from "../format";
import { plot } from "../plot";
import { color } from "../theme";
import { Num, toNumber, toText, valueAt, type Row, type Value } from "../values";

const mostSeries = 8; // as many as base.css has colours
const mostBars = 100;

function note(text: string): HTMLElement {
  return h("p", "empty", text);
}

function bars(rows: Row[], label: string, measures: string[]): HTMLElement {
  const shown = rows.slice(0, mostBars);
  const longest = measures.map((field) => Math.max(...shown.map((row) => Math.abs(toNumber(row[field]) ?? 0))));
  const cells = (row: Row) =>
    measures.map((field, i) => {
      const n = toNumber(row[field]) ?? 0;
      const bar = h("i", n < 0 ? "negative" : "");
      bar.style.setProperty("--share", String(Math.abs(n) / (longest[i] || 1)));
      bar.style.color = `var(--series${i})`;
      return h("td", {}, h("div", {}, bar, toText(valueAt(row, [field]))));
    });
  const head = h("tr", {}, ...[label, ...measures].map((field) => h("th", {}, field)));
  const body = shown.map((row) => h("tr", {}, h("td", {}, toText(valueAt(row, [label]))), ...cells(row)));
  const cut = rows.length > mostBars && note(`The first ${mostBars} rows are drawn.`);
  return h(
    "div",
    { className: "bars", tabIndex: 0 },
    h("table", {}, h("thead", {}, head), h("tbody", {}, ...body)),
    cut,
  );
}

/** Draws into host until the signal ends. */
export function drawChart(host: HTMLElement, { fields, records }: Result, signal: AbortSignal): void {
  const all = (field: string, test: (value: Value) => boolean) => {
    const values = records.map((row) => valueAt(row, [field])).filter((value) => value !== null);
    return values.length > 0 && values.every(test);
  };
  const isNumber = (field: string) =>
    all(field, (value) => value instanceof Num || (typeof value === "string" && /^(NaN|-?Infinity)$/.test(value)));
  const [axis = "", ...rest] = fields;
  const measures = rest.filter(isNumber);
  const overTime = all(axis, (value) => typeof value === "string" && isTime(value));
  const crowded = note(`The first ${mostSeries} series are drawn.`);
  if (measures.length === 0)
    return fill(host, note("A chart needs a column of times, numbers or names, and then one of numbers."));
  if (!overTime && !isNumber(axis)) {
    return fill(host, bars(records, axis, measures.slice(0, mostSeries)), measures.length > mostSeries && crowded);
  }

  // Other columns split each measure into a series for each of their values.
  const groups = rest.filter((field) => !measures.includes(field));
  const series = new Map<string, Map<number, Value>>();
  const positions = new Set<number>();
  let repeats = false;
  for (const row of records) {
    const at = valueAt(row, [axis]);
    const x = overTime && typeof at === "string" ? Date.parse(at) : toNumber(at);
    if (x === null) continue;
    positions.add(x);
    const group = groups.map((field) => toText(valueAt(row, [field])));
    for (const field of measures) {
      const name = (group.length > 0 && measures.length === 1 ? group : [...group, field]).join(" · ");
      const points = series.get(name) ?? new Map<number, Value>();
      repeats ||= points.has(x);
      series.set(name, points.set(x, valueAt(row, [field])));
    }
  }
  const xs = [...positions].sort((a, b) => a - b);
  // Groups come in any order, and should keep their colours from one run to the next.
  const drawn = [...series].sort(([a], [b]) => (groups.length > 0 ? a.localeCompare(b) : 0)).slice(0, mostSeries);
  const lines = drawn.map(([label, points], i): uPlot.Series => ({
    label,
    class: `series${i}`,
    width: 2,
    spanGaps: true,
    stroke: () => color(`series${i}`),
    points: { fill: () => color(`series${i}`), size: 4, ...(points.size === 1 && { show: true }) },
    value: (_, _value, _series, at) => (at !== null && points.has(xs[at]!) ? toText(points.get(xs[at]!)!) : ""),
  }));
  const first: uPlot.Series = {
    label: axis,
    value: (_, x, _series, at) => (at === null ? "" : overTime ? time(x) : x),
  };
  const element = h("div", { className: "plot", role: "img", ariaLabel: `${measures.join(", ")} by ${axis}` });
  const repeated = repeats && note(`Where rows share a value of ${axis}, the last is drawn. GROUP BY combines them.`);
  fill(host, element, series.size > mostSeries && crowded, repeated);
  const data: uPlot.AlignedData = [xs, ...drawn.map(([, points]) => xs.map((x) => toNumber(points.get(x))))];
  plot(element, { scales: { x: { time: overTime } }, series: [first, ...lines], cursor: { y: false } }, data, signal);
}
