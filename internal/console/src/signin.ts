import { getSession, token } from "./api";
import { alertBox, h, snippet } from "./dom";
import { attempt } from "./page";

export function signInPage(done: () => Promise<void>): HTMLElement {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const box = alertBox();
  const signIn = async () => {
    token.set(input.value.trim());
    if ((await getSession()).role) return done();
    token.set("");
    input.select();
    throw new Error("That token is unknown, or has been revoked.");
  };
  const form = h(
    "form",
    "card",
    h("h1", {}, "Sign in"),
    h("label", {}, "Token", input),
    box,
    h("button", "primary", "Sign in"),
    h("p", "muted", "To make a token, run this where the server's data is:"),
    snippet("silt token create --role read"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    void attempt(box, signIn);
  };
  queueMicrotask(() => input.focus());
  return h("div", "page notice signin", form);
}
