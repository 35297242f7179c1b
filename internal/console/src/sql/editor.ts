import {
  acceptCompletion,
  autocompletion,
  closeBrackets,
  closeBracketsKeymap,
  insertBracket,
} from "@codemirror/autocomplete";
import type { CompletionSource } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { keywordCompletionSource, SQLDialect } from "@codemirror/lang-sql";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

import { reserved } from "../quote";

// The library's dialects make keywords of names that logs often have, such as level and path.
const dialect = SQLDialect.define({
  keywords:
    `${reserved.join(" ")} add alter between cascade delete drop exclude exists explain filter function if insert
    interval nulls optimize over partition partitioned recursive rename replace set sorted truncate undrop update vacuum
    values`.replace(/\s+/g, " "),
  types: "bigint blob boolean date decimal double float hugeint integer struct timestamp timestamptz ubigint varchar",
  doubleDollarQuotedStrings: true,
});

// When Chromium itself types over a selection it adds style attributes, which the content security policy refuses.
const typeOver = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    const { state } = view;
    if (inputType !== "insertText" || data === null || state.selection.main.empty) return false;
    view.dispatch(
      insertBracket(state, data) ?? state.update(state.replaceSelection(data), { userEvent: "input.type" }),
    );
    return true;
  },
});

export interface EditorOptions {
  text: string;
  complete: CompletionSource;
  run: () => void;
  cancel: () => void;
  changed: (text: string) => void;
}

export function createEditor({ text, complete, run, cancel, changed }: EditorOptions): EditorView {
  const command = (action: () => void) => () => {
    action();
    return true;
  };
  return new EditorView({
    doc: text,
    selection: { anchor: text.replaceAll("\r\n", "\n").length },
    extensions: [
      EditorView.cspNonce.of(document.querySelector<HTMLElement>("[nonce]")?.nonce ?? ""),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.lineWrapping,
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) changed(state.doc.toString());
      }),
      typeOver,
      lineNumbers(),
      history(),
      closeBrackets(),
      bracketMatching(),
      placeholder("SELECT …"),
      dialect,
      syntaxHighlighting(classHighlighter),
      autocompletion({ override: [complete, keywordCompletionSource(dialect, true)], icons: false }),
      keymap.of([
        { key: "Ctrl-Enter", run: command(run) },
        { key: "Meta-Enter", run: command(run) },
        { key: "Escape", run: command(cancel) },
        { key: "Tab", run: acceptCompletion }, // Otherwise it moves the focus on.
        ...closeBracketsKeymap,
        ...defaultKeymap,
        ...historyKeymap,
      ]),
    ],
  });
}

/** Underlines the word at a position, which is in code points. */
export function markError(editor: EditorView, position: number, message: string): void {
  const text = editor.state.doc.toString();
  const at = Math.min(Array.from(text).slice(0, position).join("").length, Math.max(0, text.trimEnd().length - 1));
  const length = /^(?:[\p{L}\p{N}_.]+|"[^"]*"|.)/su.exec(text.slice(at))?.[0].length ?? 0;
  editor.dispatch(setDiagnostics(editor.state, [{ from: at, to: at + length, severity: "error", message }]));
}

export function clearError(editor: EditorView): void {
  editor.dispatch(setDiagnostics(editor.state, []));
}
