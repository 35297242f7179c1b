import { ApiError, query } from "../api";
import { listTables, type TableName } from "../catalog";
import { alertBox, button, fill, h, report } from "../dom";
import { latest, type Page } from "../page";
import { plainName, tableSQL } from "../quote";
import { href, record } from "../route";
import { completeNames } from "./complete";
import { clearError, createEditor, markError } from "./editor";
import { looksLikeQuery, mostRows, Results } from "./results";

const notRun = "Not run: a link runs only queries. Read it, then press Run.";

function examples([first]: TableName[]): HTMLElement[] {
  const table = first && tableSQL(first, plainName);
  const own = table ? [`FROM ${table} LIMIT 100`, `SUMMARIZE ${table}`] : [];
  const all = [...own, "FROM system.tables", "FROM system.merges ORDER BY committed_at DESC"];
  return all.map((q) => h("a", { href: href("sql", { q }) }, h("code", {}, q)));
}

export const sqlPage: Page = (root, { params, signal }) => {
  const text = params.get("q") ?? "";
  let tables: TableName[] = [];
  let lastRun = text;
  let saving: ReturnType<typeof setTimeout> | undefined;

  const box = alertBox();
  const state = h("span", { className: "muted", role: "status" });
  const hints = h("div", { className: "examples", hidden: text !== "" });
  const paramsFor = (q: string) => ({ q, ...(results.mode === "chart" && { view: "chart" }) });
  const saveDraft = () => history.replaceState(null, "", href("sql", paramsFor(editor.state.doc.toString())));
  const results = new Results(params.get("view") === "chart" ? "chart" : "table", saveDraft, box, signal);
  const runButton = button("Run", () => void run(true), { className: "primary" });
  const cancelButton = button("Cancel", cancel, { hidden: true });
  const editor = createEditor({
    text,
    complete: completeNames(() => tables, signal),
    run: () => void run(true),
    cancel,
    changed: () => {
      clearTimeout(saving);
      saving = setTimeout(saveDraft, 250);
    },
  });
  const nextRun = latest(signal);

  function setRunning(running: boolean, message: string): void {
    if (!running && document.activeElement === cancelButton) editor.focus();
    cancelButton.hidden = !running;
    runButton.ariaDisabled = running ? "true" : null;
    results.element.ariaBusy = String(running);
    fill(state, message);
  }

  function cancel(): void {
    if (cancelButton.hidden) return;
    nextRun(); // The server stops a statement when its request goes away.
    setRunning(false, looksLikeQuery(lastRun) ? "Cancelled." : "Cancelled. It may have finished first.");
  }

  /** Only the user's own key or click lets a statement write. */
  async function run(writes: boolean): Promise<void> {
    const sql = editor.state.doc.toString();
    // A second press must not run a change twice.
    if (!sql.trim() || !cancelButton.hidden) return;
    if (writes) {
      // Drafts have replaced the last statement in the URL. Back should lead to it.
      if (lastRun) history.replaceState(null, "", href("sql", paramsFor(lastRun)));
      record("sql", paramsFor(sql));
    }
    lastRun = sql;
    const running = nextRun();
    hints.hidden = true;
    fill(box);
    clearError(editor);
    setRunning(true, "Running…");
    try {
      results.show(sql, await query(sql, running, { writes, limit: mostRows + 1 }));
      if (!looksLikeQuery(sql)) loadTables();
    } catch (error) {
      if (running.aborted) return;
      results.element.hidden = true;
      if (!writes && error instanceof ApiError && error.status === 403) return setRunning(false, notRun);
      report(box, error);
      if (error instanceof ApiError && error.position !== undefined && sql === editor.state.doc.toString()) {
        markError(editor, error.position, error.message.split("\n")[0]!);
      }
    }
    setRunning(false, "");
  }

  function loadTables(): void {
    listTables(signal).then(
      (list) => fill(hints, h("span", "muted", "Try"), ...examples((tables = list))),
      (error: unknown) => report(box, error),
    );
  }

  const keys = h("span", "muted keys", h("kbd", {}, "Ctrl"), " ", h("kbd", {}, "Enter"));
  const footer = h("footer", {}, runButton, cancelButton, keys, state);
  fill(root, h("section", "card editor", editor.dom, footer), box, hints, results.element);
  signal.addEventListener("abort", () => {
    clearTimeout(saving);
    editor.destroy();
  });
  editor.focus();
  loadTables();
  if (looksLikeQuery(text)) void run(false);
  else if (text.trim()) fill(state, notRun);
};
