// What Explore is looking at, to and from the URL.

import { nameParams, type TableName } from "../catalog";

export const ranges: [id: string, text: string, ms: number][] = [
  ["5m", "Last 5 minutes", 300_000],
  ["15m", "Last 15 minutes", 900_000],
  ["1h", "Last hour", 3_600_000],
  ["6h", "Last 6 hours", 21_600_000],
  ["24h", "Last 24 hours", 86_400_000],
  ["7d", "Last 7 days", 604_800_000],
  ["30d", "Last 30 days", 2_592_000_000],
  ["all", "All time", Infinity],
];

/** Milliseconds, with from <= time < to. */
export interface Span {
  from: number;
  to: number;
}

export interface Filter {
  path: string[];
  value: string | null;
  not: boolean;
}

export interface View {
  /** One of the ranges, which a zoom overrides. */
  range: string;
  zoom: Span | undefined;
  text: string;
  filters: Filter[];
  live: boolean;
}

function readFilter(json: string, not: boolean): Filter[] {
  try {
    const [value, ...path] = (JSON.parse(json) as unknown[]).reverse();
    const valid = path.every((name) => typeof name === "string") && (value === null || typeof value === "string");
    return valid && path.length > 0 ? [{ path: path.reverse(), value, not }] : [];
  } catch {
    return []; // The link was cut short.
  }
}

export function readView(params: URLSearchParams): View {
  const [from, to] = [Date.parse(params.get("from") ?? ""), Date.parse(params.get("to") ?? "")];
  return {
    range: ranges.find(([id]) => id === params.get("range"))?.[0] ?? "1h",
    zoom: from < to ? { from, to } : undefined,
    text: params.get("text") ?? "",
    filters: [...params].flatMap(([key, json]) =>
      key === "is" || key === "not" ? readFilter(json, key === "not") : [],
    ),
    live: params.has("live") && !(from < to),
  };
}

export function viewParams(name: TableName, { range, zoom, text, filters, live }: View): URLSearchParams {
  const params = new URLSearchParams({ ...nameParams(name), range });
  if (zoom) params.set("from", new Date(zoom.from).toISOString());
  if (zoom) params.set("to", new Date(zoom.to).toISOString());
  if (text) params.set("text", text);
  for (const { path, value, not } of filters) params.append(not ? "not" : "is", JSON.stringify([...path, value]));
  if (live) params.set("live", "1");
  return params;
}
