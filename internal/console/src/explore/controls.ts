import { label, nameParams, same, type TableName } from "../catalog";
import { button, fill, h, select } from "../dom";
import { href } from "../route";
import { ranges, type Filter, type Span, type View } from "./view";

export function filterText({ path, value, not }: Filter): string {
  const test = value === null ? (not ? "is not null" : "is null") : `${not ? "≠" : "="} ${value.slice(0, 80)}`;
  return `${path.join(".")} ${test}`;
}

/** The bar above the histogram. show makes it agree with a view. */
export function controls(
  tables: TableName[],
  chosen: TableName,
  view: () => View,
  change: (to: Partial<View>) => void,
) {
  const choices = tables.map((name, i): [string, string] => [String(i), label(name)]);
  const table = select("Table", choices, (i) => {
    location.hash = href("explore", { ...nameParams(tables[Number(i)]!), range: view().range });
  });
  table.value = String(tables.findIndex((name) => same(name, chosen)));

  let shownSpan: Span | undefined;
  const options = ranges.map(([id, text]): [string, string] => [id, text]);
  const range = select("Time range", [...options, ["zoom", "From … to …"]], (id) => {
    const now = Date.now();
    if (id !== "zoom") return change({ range: id, zoom: undefined });
    const { from, to } = shownSpan ?? { from: now - 3_600_000, to: now };
    change({ zoom: { from: Math.floor(from / 1000) * 1000, to: Math.ceil(to / 1000) * 1000 }, live: false });
  });
  const bound = (ariaLabel: string) => h("input", { type: "datetime-local", step: "1", ariaLabel });
  const [from, to] = [bound("From, in UTC"), bound("To, in UTC")];
  from.onchange = to.onchange = () => {
    const zoom = { from: from.valueAsNumber, to: to.valueAsNumber };
    if (zoom.from < zoom.to) change({ zoom });
  };
  const zoomOut = button("Reset zoom", () => change({ zoom: undefined }));
  const span = h("div", "bar", from, h("span", "muted", "to"), to, h("span", "muted", "UTC"), zoomOut);

  const text = h("input", { type: "search", placeholder: "Search all columns", ariaLabel: "Search" });
  let typing: ReturnType<typeof setTimeout> | undefined;
  const search = () => {
    clearTimeout(typing);
    if (text.isConnected && text.value !== view().text) change({ text: text.value });
  };
  text.onchange = search;
  text.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(search, 400);
  };
  text.value = view().text;

  const live = button("Live", () => change({ live: !view().live, zoom: undefined }), { className: "live" });
  const chips = h("div", "bar");
  const chip = (filter: Filter) => {
    const remove = () => {
      change({ filters: view().filters.filter((other) => other !== filter) });
      text.focus();
    };
    return button(filterText(filter), remove, { className: "chip", ariaLabel: `Remove ${filterText(filter)}` });
  };

  return {
    element: h("div", "controls", h("div", "bar", table, range, text, live), h("div", "bar", span, chips)),
    show(hasTime: boolean): void {
      const { zoom, filters } = view();
      range.value = !hasTime ? "all" : zoom ? "zoom" : view().range;
      range.disabled = !hasTime;
      span.hidden = !zoom;
      if (zoom && from.valueAsNumber !== zoom.from) from.valueAsNumber = zoom.from;
      if (zoom && to.valueAsNumber !== zoom.to) to.valueAsNumber = zoom.to;
      live.ariaPressed = String(view().live);
      fill(chips, ...filters.map(chip));
    },
    /** Notes the span on the screen, as the start of a range that is typed in. */
    showing: (span: Span | undefined) => (shownSpan = span),
  };
}
