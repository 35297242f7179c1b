// The tables, and what the server knows of each.

import { query, request } from "./api";
import { toText, valueAt, type Row } from "./values";

export interface TableName {
  schema: string;
  table: string;
}

export interface Totals {
  files: number;
  rows: number;
  bytes: number;
}

export interface Column {
  path: string[];
  type: string;
}

export interface DataFile {
  name: string;
  rows: number;
  bytes: number;
  min: string | null;
  max: string | null;
}

export interface Partition extends Totals {
  dir: string;
  largest: DataFile[];
}

export interface Commit {
  version: number;
  time: string;
  operation: string;
  added: Totals;
  removed: Totals;
}

/** As engine.Outline. */
export interface Outline extends Totals {
  format: string;
  columns: Column[];
  orderBy?: string[];
  partitionBy?: string[];
  bloom?: string[];
  timeColumn?: string[];
  timeBucket?: string;
  retention?: string;
  key?: string[];
  partitionCount: number;
  partitions: Partition[];
  history: Commit[];
  failures: { task: string; since: string; error: string }[];
}

/** By default it lists no partition, and only the newest version. */
export async function getOutline(
  name: TableName,
  signal: AbortSignal,
  partitions = 0,
  since = Number.MAX_SAFE_INTEGER,
) {
  const params = new URLSearchParams({ ...name, partitions: String(partitions), since: String(since) });
  return (await (await request(`tree?${params.toString()}`, { signal })).json()) as Outline;
}

export async function listTables(signal: AbortSignal): Promise<TableName[]> {
  const sql = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY table_schema <> 'public', 1, 2";
  return (await query(sql, signal)).records.map(nameIn);
}

export function nameIn(row: Row): TableName {
  return { schema: toText(valueAt(row, ["table_schema"])), table: toText(valueAt(row, ["table_name"])) };
}

/** The table that a URL names, if any. */
export function named(params: URLSearchParams): TableName | undefined {
  const table = params.get("table");
  return table ? { schema: params.get("schema") ?? "public", table } : undefined;
}

export function nameParams({ schema, table }: TableName): Record<string, string> {
  return schema === "public" ? { table } : { schema, table };
}

export function label({ schema, table }: TableName): string {
  return schema === "public" ? table : `${schema}.${table}`;
}

export function same(a: object | undefined, b: object | undefined): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

export function isNumeric(type: string): boolean {
  return /^(U?Int|Float|Decimal)/i.test(type);
}
