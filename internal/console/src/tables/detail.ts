import { query } from "../api";
import { getOutline, label, nameParams, same, type Commit, type Outline, type TableName } from "../catalog";
import { alertBox, button, card, fill, h, refill, type Child } from "../dom";
import { count, elapsed, plural } from "../format";
import { attempt, poll, type Context } from "../page";
import { plainName, tableSQL } from "../quote";
import { href } from "../route";
import { toNumber } from "../values";
import * as facts from "./facts";
import { PartitionsView } from "./partitions";

const partitionsAtOnce = 12;

function mergeButton(name: TableName, { session }: Context, outcome: HTMLElement, box: HTMLElement) {
  const merge = async () => {
    // It goes on when the user turns to another page.
    const { records, ms } = await query(`OPTIMIZE ${tableSQL(name)}`, null, { writes: true });
    const { files_before, files_after, bytes_before, bytes_after, notes } = records[0] ?? {};
    const [before, after] = [toNumber(files_before), toNumber(files_after)];
    const idle = before === after && toNumber(bytes_before) === toNumber(bytes_after);
    const done = !idle
      ? `Merged ${plural(before, "file")} into ${count(after)} in ${elapsed(ms)}.`
      : "Nothing to merge.";
    fill(outcome, done, typeof notes === "string" && notes && ` ${notes}`);
  };
  const press = async () => {
    if (element.ariaDisabled) return;
    element.ariaDisabled = "true"; // To disable it would drop the keyboard's focus.
    fill(outcome, "Merging…");
    await attempt(box, merge);
    if (box.textContent) fill(outcome);
    element.ariaDisabled = null;
  };
  const element = button("Merge now", () => void press(), { className: "primary" });
  if (session.role === "read") Object.assign(element, { disabled: true, title: "This takes the write role" });
  return element;
}

/** One table, kept up to date. Each outline is also passed to seen. */
export function tableDetail(name: TableName, context: Context, seen: (outline: Outline) => void): HTMLElement {
  const parts: [HTMLElement, (outline: Outline) => Child][] = [];
  const part = (element: HTMLElement, draw: (outline: Outline) => Child) => {
    parts.push([element, draw]);
    return element;
  };
  const scrolling = (draw: (outline: Outline) => Child) => part(h("div", { className: "scroll", tabIndex: 0 }), draw);
  const [box, mergeBox, outcome] = [alertBox(), alertBox(), h("span", { className: "muted", role: "status" })];
  const picture = new PartitionsView();
  let history: Commit[] = [];
  let shown = partitionsAtOnce;
  const more = button("Show more partitions", () => (shown *= 3), { hidden: true, className: "more" });

  poll(1000, context.signal, box, async () => {
    // Only new versions are asked for. They join the old where the two lists overlap.
    const outline = await getOutline(name, context.signal, shown, history[0]?.version ?? 0);
    const joins = same(history[0], outline.history.at(-1));
    history = outline.history = [...outline.history, ...(joins ? history.slice(1) : [])].slice(0, 100);
    for (const [element, draw] of parts) refill(element, draw(outline));
    picture.update(outline);
    more.hidden = outline.partitions.length === outline.partitionCount;
    seen(outline);
  });

  const head = h(
    "header",
    "bar",
    h("h1", {}, label(name)),
    outcome,
    h("a", { className: "button", href: href("explore", nameParams(name)) }, "Explore rows"),
    h("a", { className: "button", href: href("sql", { q: `FROM ${tableSQL(name, plainName)} LIMIT 100` }) }, "Query"),
    mergeButton(name, context, outcome, mergeBox),
  );
  const hint = part(h("span"), ({ key, files }) => {
    if (files === 0) return "None yet";
    return key ? `Across by ${key.join(".")}; taller is larger; stacked where keys overlap` : "Taller is larger";
  });
  return h(
    "div",
    "detail",
    head,
    box,
    mergeBox,
    part(alertBox(), facts.failures),
    part(h("div"), facts.totals),
    card("Files", hint, picture.element, more),
    h(
      "div",
      "pairs",
      card("Recent merges", null, scrolling(facts.merges)),
      card("History", "Up to the last 100 versions", scrolling(facts.history)),
      card("Schema", null, part(h("div", "schema"), facts.schema)),
      card("Layout", null, part(h("div"), facts.settings)),
    ),
  );
}
