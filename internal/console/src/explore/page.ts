import { getOutline, named, same } from "../catalog";
import { alertBox, button, fill, h, refill } from "../dom";
import { openRow } from "../drawer";
import { count, duration, elapsed, plural } from "../format";
import { Grid } from "../grid";
import { attempt, latest, poll, type Page } from "../page";
import { href, record } from "../route";
import { toJSON, toText, type Row, type Value } from "../values";
import { awaitTables } from "../welcome";
import { controls, filterText } from "./controls";
import { Histogram } from "./histogram";
import { Source, tones } from "./source";
import { readView, viewParams, type Filter, type View } from "./view";

function filterOn(path: string[], value: Value, not = false): Filter {
  return { path, value: value === null ? null : toText(value), not };
}

/** How many rows have come in above those that were shown. */
function arrivals(before: Row[], rows: Row[]): number {
  // A new column adds a null to each old row.
  const identity = (row: Row) => toJSON(Object.values(row).filter((value) => value !== null));
  const seen = new Set(before.map(identity));
  const first = rows.findIndex((row) => seen.has(identity(row)));
  return first < 0 ? rows.length : first;
}

export const explorePage: Page = async (root, context) => {
  const tables = await awaitTables(root, context);
  const name = named(context.params) ?? tables[0];
  let view = readView(context.params);
  let source: Source;
  let rows: Row[] = [];

  const paths = () => source.columns.map(({ path }) => path);
  const add = (filter: Filter) =>
    change({ filters: [...view.filters.filter((other) => !same(other, filter)), filter] });
  const filterButton = (text: string, filter: Filter) =>
    button(text, () => add(filter), { ariaLabel: `Keep ${filterText(filter)}`, title: `Keep ${filterText(filter)}` });
  const grid = new Grid({
    label: "Rows",
    open: (row) =>
      openRow(root, paths(), row, (path, value) =>
        source.canFilter(path)
          ? [filterButton("=", filterOn(path, value)), filterButton("≠", filterOn(path, value, true))]
          : [],
      ),
    action: (path, value) =>
      source.canFilter(path)
        ? { title: "Keep rows with this value", run: () => add(filterOn(path, value)) }
        : undefined,
    tone: (path, value) =>
      same(path, source.level)
        ? Object.entries(tones).find(([, levels]) => levels.includes(toText(value).toLowerCase()))?.[0]
        : undefined,
  });
  const bar = controls(tables, name, () => view, change);
  const histogram = new Histogram((zoom) => change({ zoom, live: false }), context.signal);
  const [total, scale] = [h("h2", { role: "status" }), h("span", "muted")];
  const [cost, empty, box] = [h("span", "muted"), h("div", "empty"), alertBox()];
  const inSQL = h("a", {}, "Open in SQL");
  const allTime = button("Show all time", () => change({ range: "all", zoom: undefined }));

  async function load(view: View, signal: AbortSignal, following: boolean): Promise<void> {
    source = new Source(name, await getOutline(name, signal)); // New columns come with new rows.
    if (!following) bar.show(!!source.time);
    const frame = await source.frame(view, signal);
    const [result, counts] = await Promise.all([source.rows(view, frame, signal), source.count(view, frame, signal)]);
    signal.throwIfAborted();
    bar.showing(frame);
    histogram.element.hidden = !frame;
    if (frame) histogram.show(frame, counts, !!source.level);
    const fresh = following ? arrivals(rows, result.records) : undefined;
    grid.element.hidden = result.records.length === 0;
    if (!following || !same(rows, result.records)) grid.show(paths(), result.records, fresh);
    rows = result.records;
    refill(total, plural(counts.total, "row"));
    total.ariaLive = view.live ? "off" : "polite";
    refill(
      scale,
      frame ? `A bar is ${duration(frame.step)}. Drag to zoom.` : !source.time && "This table has no time column.",
    );
    const part = counts.total > rows.length ? `The ${source.time ? "newest" : "first"} ${count(rows.length)} · ` : "";
    refill(
      cost,
      `${part}${elapsed(result.ms)} · ${count(result.files.read)} of ${plural(result.files.total, "file")} read`,
    );
    const narrowed = source.time && (view.zoom ?? view.range !== "all");
    empty.hidden = rows.length > 0;
    allTime.hidden = !narrowed;
    inSQL.href = href("sql", { q: source.rowsSQL(view, frame) });
  }

  const nextLoad = latest(context.signal);
  function refresh(): void {
    const [signal, shown] = [nextLoad(), view];
    let following = false;
    root.ariaBusy = "true";
    const task = async () => {
      await load(shown, signal, following).finally(() => {
        if (!signal.aborted) root.ariaBusy = null;
      });
      following = true;
    };
    if (view.live) poll(1500, signal, box, task);
    else void attempt(box, task);
  }

  function change(to: Partial<View>): void {
    view = { ...view, ...to };
    record("explore", viewParams(name, view));
    refresh();
  }

  fill(empty, h("p", {}, "No rows match."), allTime);
  empty.hidden = true;
  fill(
    root,
    bar.element,
    box,
    h("section", "card", h("header", {}, total, scale), histogram.element),
    h("section", "card results", grid.element, empty, h("footer", {}, cost, inSQL)),
  );
  bar.show(true);
  refresh();
};
