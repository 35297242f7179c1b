// Completes the names of tables, and the columns and fields of those that the statement mentions.

import type { Completion, CompletionSource } from "@codemirror/autocomplete";
import { syntaxTree } from "@codemirror/language";

import { getOutline, type Column, type TableName } from "../catalog";
import { plainName, tableSQL } from "../quote";

const name = String.raw`(?:[\p{L}\p{N}_]+|"(?:[^"]|"")*")`;
const names = new RegExp(name, "gu");
const typed = new RegExp(String.raw`(?:${name}\.)*(?:[\p{L}\p{N}_]*|"[^"]*)$`, "u");

const systemTables: TableName[] = Object.entries({
  information_schema: "schemata tables columns",
  system: "tables files table_versions merges failures dropped_tables functions databases",
}).flatMap(([schema, tables]) => tables.split(" ").map((table) => ({ schema, table })));

function namesIn(text: string): string[] {
  const unquote = (word: string) => (word.startsWith('"') ? word.slice(1, -1).replaceAll('""', '"') : word);
  return Array.from(text.matchAll(names), ([word]) => unquote(word).toLowerCase());
}

function columnsUnder(columns: Column[], parent: string[]): Completion[] {
  const isUnder = ({ path }: Column) =>
    path.length > parent.length && parent.every((part, i) => path[i]?.toLowerCase() === part);
  return columns.filter(isUnder).map(({ path, type }) => {
    const rest = path.slice(parent.length);
    return { label: rest.join("."), apply: rest.map(plainName).join("."), detail: type, boost: 2 };
  });
}

export function completeNames(tables: () => TableName[], signal: AbortSignal): CompletionSource {
  const cache = new WeakMap<TableName, Promise<Column[]>>();
  const columnsOf = (table: TableName) => {
    // A table that cannot be read says why when it is queried.
    const load = () =>
      getOutline(table, signal).then(
        (outline) => outline.columns,
        () => [],
      );
    if (!cache.has(table)) cache.set(table, load());
    return cache.get(table)!;
  };

  return async (context) => {
    const { state, pos } = context;
    const node = syntaxTree(state).resolveInner(pos, -1);
    if (/String|Comment|Number/.test(node.name)) return null;
    const quoted = node.name === "QuotedIdentifier";
    const start = quoted ? node.from : (context.matchBefore(/[\p{L}\p{N}_]*/u)?.from ?? pos);
    const parent = namesIn(typed.exec(state.sliceDoc(Math.max(0, start - 200), start))?.[0].match(/.*\.$/)?.[0] ?? "");
    if (start === pos && parent.length === 0 && !context.explicit) return null;

    const words = new Set(namesIn(state.doc.toString()));
    const mentioned = tables().filter(({ table }) => words.has(table.toLowerCase()));
    const columns = (await Promise.all(mentioned.map(columnsOf))).flat();
    const tableOptions = [...tables(), ...systemTables].flatMap((table): Completion[] => {
      if (parent.length > 0 && parent.join() !== table.schema.toLowerCase()) return [];
      const shown = parent.length > 0 ? { ...table, schema: "public" } : table;
      const boost = systemTables.includes(table) ? -1 : 1;
      return [{ label: tableSQL(shown, (part) => part), apply: tableSQL(shown, plainName), detail: "table", boost }];
    });
    let options = [...tableOptions, ...columnsUnder(columns, parent)];
    // What comes before the dot is then a table or its alias.
    if (options.length === 0) options = columnsUnder(columns, parent.slice(1));
    if (!quoted) return { from: start, options };
    const to = state.sliceDoc(pos, pos + 1) === '"' ? pos + 1 : pos;
    const apply =
      (option: Completion): Completion["apply"] =>
      (view) => {
        const insert = option.apply as string;
        view.dispatch({ changes: { from: start, to, insert }, selection: { anchor: start + insert.length } });
      };
    return { from: start + 1, options: options.map((option) => ({ ...option, apply: apply(option) })) };
  };
}
