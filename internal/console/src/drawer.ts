import { button, copyButton, h, type Child } from "./dom";
import { valueClass } from "./grid";
import { toJSON, toText, valueAt, type Row, type Value } from "./values";

/** Shows all of a row, in a dialog that closes with Escape or with any of the extra buttons. */
export function openRow(
  parent: HTMLElement,
  columns: string[][],
  row: Row,
  extra?: (path: string[], value: Value) => Child[],
): void {
  const close = () => dialog.close();
  const fields = columns.map((path) => {
    const value = valueAt(row, path);
    const buttons = h("dd", { className: "buttons" }, ...(extra?.(path, value) ?? []));
    for (const element of buttons.children) element.addEventListener("click", close);
    return h("div", {}, h("dt", {}, path.join(".")), h("dd", valueClass(value), toText(value)), buttons);
  });
  const head = h(
    "header",
    {},
    h("h2", {}, "Row"),
    copyButton("Copy as JSON", toJSON(row)),
    button("Close", close, { autofocus: true }),
  );
  const dialog = h("dialog", { className: "drawer", ariaLabel: "Row" }, h("div", {}, head, h("dl", {}, ...fields)));
  dialog.onclose = () => dialog.remove();
  dialog.onclick = ({ target }) => {
    if (target === dialog) close(); // on the backdrop
  };
  parent.append(dialog);
  dialog.showModal();
}
