// Values of results. A number stays text, since a JavaScript number holds only 53 bits.

export class Num {
  constructor(readonly digits: string) {}
}

export type Value = null | boolean | string | Num | Value[] | Row;
export interface Row {
  [name: string]: Value;
}

export function parseExact(json: string): unknown {
  return JSON.parse(json, (_: string, value: unknown, context?: { source: string }) => {
    if (typeof value !== "number") return value;
    if (!context) throw new Error("This browser cannot read numbers exactly. The console needs a newer one.");
    return new Num(context.source);
  });
}

export function isRow(value: Value): value is Row {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Num);
}

export function toJSON(value: Value): string {
  if (value instanceof Num) return value.digits;
  if (Array.isArray(value)) return `[${value.map(toJSON).join(", ")}]`;
  if (!isRow(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([name, member]) => `${JSON.stringify(name)}: ${toJSON(member)}`);
  return `{${members.join(", ")}}`;
}

export function toText(value: Value): string {
  return typeof value === "string" ? value : value === null ? "NULL" : toJSON(value);
}

/** The nearest float, for drawing and for counts. */
export function toNumber(value: Value | undefined): number | null {
  return value instanceof Num ? Number(value.digits) : null;
}

/** Follows a path through structs. */
export function valueAt(row: Row, path: string[]): Value {
  return path.reduce<Value>((at, name) => (isRow(at) && Object.hasOwn(at, name) ? (at[name] ?? null) : null), row);
}
