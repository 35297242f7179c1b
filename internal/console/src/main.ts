import "./styles/index.css";

import { getSession, signedOut, token, type Session } from "./api";
import { alertBox, button, fill, h, report, select } from "./dom";
import { explorePage } from "./explore/page";
import { latest, type Page } from "./page";
import { current, href } from "./route";
import { signInPage } from "./signin";
import { sqlPage } from "./sql/page";
import { tablesPage } from "./tables/page";
import { followTheme, themeButton } from "./theme";

const pages: [id: string, title: string, show: Page][] = [
  ["tables", "Tables", tablesPage],
  ["explore", "Explore", explorePage],
  ["sql", "SQL", sqlPage],
];

const nextVisit = latest(new AbortController().signal);
const brand = h("span", "brand", h("img", { src: "console/icon.svg", alt: "" }), h("span", {}, "Silt"));
const links = pages.map(([, title]) => h("a", {}, title));
const nav = h("nav", { ariaLabel: "Pages", hidden: true }, ...links);
const account = h("div", "account");
const main = h("main");

/** Where the user last was on each page of this database. */
const places = new Map<string, string>();
let database: string | null = null;

function showAccount(session: Session): void {
  const choices = session.databases.map((name): [string, string] => [name, name]);
  const picker = select("Database", choices, (db) => (location.hash = href(current().page, { db })));
  picker.value = database ?? session.databases[0] ?? "";
  const signOut = () => {
    token.set("");
    places.clear();
    void visit();
  };
  fill(
    account,
    choices.length > 1 && picker,
    session.token && h("span", "muted who", `${session.databases.join()} · ${session.role}`),
    session.token && button("Sign out", signOut, { className: "quiet" }),
  );
}

async function visit(): Promise<void> {
  const signal = nextVisit();
  const { page, params } = current();
  const index = Math.max(
    0,
    pages.findIndex(([id]) => id === page),
  );
  const [id, title, show] = pages[index]!;
  if (params.get("db") !== database) places.clear();
  database = params.get("db");
  pages.forEach(([id], i) => {
    Object.assign(links[i]!, { href: places.get(id) ?? href(id), ariaCurrent: i === index ? "page" : null });
  });
  const root = h("div", `page ${id}`);
  try {
    const session = await getSession();
    signal.throwIfAborted();
    showAccount(session);
    nav.hidden = !session.role;
    document.title = `${session.role ? title : "Sign in"} · Silt`;
    fill(main, session.role ? root : signInPage(visit));
    if (session.role) await show(root, { params, session, signal });
  } catch (error) {
    if (signal.aborted) return;
    const box = alertBox();
    fill(
      main,
      h(
        "div",
        "page notice",
        box,
        button("Try again", () => void visit()),
      ),
    );
    report(box, error);
  }
}

followTheme();
document.body.append(h("header", "top", brand, nav, account, themeButton()), main);
addEventListener(signedOut, () => void visit());
addEventListener("hashchange", ({ oldURL }) => {
  const left = new URL(oldURL).hash;
  places.set(/\w+/.exec(left)?.[0] ?? "tables", left);
  void visit();
});
void visit();
