// The page is built of nodes and never of markup, so stored text cannot become HTML.

export type Child = Node | string | false | null | undefined;

type Props<E> = Partial<Omit<E, "innerHTML" | "outerHTML" | "style" | "children">>;

/** Makes an element, with properties and children. */
export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  props: Props<HTMLElementTagNameMap[K]> | string = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  Object.assign(element, typeof props === "string" ? { className: props } : props);
  fill(element, ...children);
  return element;
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(...children.filter((child) => typeof child === "string" || child instanceof Node));
}

/** As fill, but keeps the reader's selection and focus if the text would be the same. */
export function refill(element: Element, ...children: Child[]): void {
  const next = h("div", {}, ...children);
  if (next.textContent !== element.textContent) fill(element, ...next.childNodes);
}

export function button(label: string, onclick: () => void, props: Props<HTMLButtonElement> = {}): HTMLButtonElement {
  return h("button", { type: "button", onclick, ...props }, label);
}

export function select(label: string, options: [value: string, text: string][], change: (value: string) => void) {
  const element = h("select", { ariaLabel: label }, ...options.map(([value, text]) => h("option", { value }, text)));
  element.onchange = () => change(element.value);
  return element;
}

export function card(title: string, hint: Child, ...body: Child[]): HTMLElement {
  const head = h("header", {}, h("h2", {}, title), h("span", "muted", hint));
  return h("section", { className: "card", ariaLabel: title }, head, ...body);
}

/** A small table. Columns from the one numbered numbersFrom on are aligned right. */
export function table(heads: string[], rows: Child[][], numbersFrom: number): HTMLElement {
  const row = (tag: "th" | "td", cells: Child[]) =>
    h("tr", {}, ...cells.map((cell, i) => h(tag, i >= numbersFrom ? "number" : {}, cell)));
  return h("table", {}, h("thead", {}, row("th", heads)), h("tbody", {}, ...rows.map((cells) => row("td", cells))));
}

/** A place for an error, which takes no room while it is empty. */
export function alertBox(): HTMLElement {
  return h("div", { className: "alert", role: "alert" });
}

/** Shows an error in a box, unless it is only that a request was called off. */
export function report(box: HTMLElement, error: unknown): void {
  if (error instanceof DOMException && error.name === "AbortError") return;
  refill(box, error instanceof Error ? error.message : String(error));
}

/** Text to paste elsewhere, with a button that copies it. */
export function snippet(text: string): HTMLElement {
  return h("div", "snippet", h("pre", {}, text), copyButton("Copy", text));
}

export function copyButton(label: string, text: string): HTMLElement {
  const copy = () => {
    navigator.clipboard.writeText(text).then(
      () => (element.textContent = "Copied"),
      () => (element.textContent = "The browser refused"),
    );
  };
  // A page that came over plain HTTP from another machine has no clipboard.
  const element = button(label, copy, { hidden: !isSecureContext });
  return element;
}
