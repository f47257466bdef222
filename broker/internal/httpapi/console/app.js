// The frame around the views: the login, the address and the polling.
import { get, loggedIn, logIn, logOut } from "./api.js";
import { h, keepingFocus, patch, submitted } from "./dom.js";
import { record } from "./history.js";
import { badge, note, prose } from "./parts.js";
import { find, tabs } from "./screens.js";

const period = 1000; // ms between polls, at the least
const shelfLife = 5000; // ms for which a poll's figures count as current, beyond the wait for the next

let me, status, page, timer, stalling;
let statusStale = false; // a page that fails to load says nothing about the cluster
let login = null; // the text above the login form, while that is shown
let latest = 0; // only the latest poll may show what it found

function open() {
  const opened = {
    ...find(location.hash), memory: {},
    remember(changes) {
      Object.assign(opened.memory, changes);
      render();
    },
    // act runs what a button asks for, and shows its outcome or its failure.
    async act(action) {
      opened.remember({ busy: true, failure: null });
      await action().catch((error) => opened.remember({ failure: error.message }));
      await poll();
      opened.remember({ busy: false });
    },
  };
  page = opened;
  render();
  poll();
}

async function poll() {
  clearTimeout(timer);
  const turn = ++latest, began = performance.now();
  const [identity, cluster, data] = await Promise.allSettled([me ?? get("whoami"), get("status"), page.screen?.load?.(page.subject) ?? {}]);
  if (turn !== latest) return;
  const error = identity.reason ?? cluster.reason ?? data.reason;
  if (error?.status === 401) return askForLogin(loggedIn() ? error.message : "");
  [login, me, status] = [null, identity.value, cluster.value ?? status];
  if (cluster.value) record(status);
  statusStale = !cluster.value;
  // A subject that cannot exist, such as the node "abc", is refused as invalid.
  const missing = [400, 404].includes(data.reason?.status) && data.reason.message;
  const failure = identity.reason ?? cluster.reason ?? (missing ? null : data.reason);
  Object.assign(page, { data: missing ? null : (data.value ?? page.data), missing, error: failure, stale: Boolean(failure) });
  render();
  // A large cluster is asked less often, so that a console never keeps a node busy.
  const rest = Math.min(Math.max(period, 3 * (performance.now() - began)), 10 * period);
  timer = setTimeout(poll, rest);
  clearTimeout(stalling);
  stalling = setTimeout(distrust, rest + shelfLife);
}

function distrust() {
  page.stale = true;
  statusStale = true;
  render();
}

function askForLogin(why) {
  latest++;
  clearTimeout(timer);
  logOut();
  [login, me, status, page.data] = [why, undefined, undefined, undefined];
  render();
}

const brand = () => h("a", { class: "brand", href: "#/nodes" }, h("img", { src: "console/icon.svg", alt: "" }), "ebb");

const loginForm = () => h("form", { id: "login", class: "card", onsubmit: submitted(({ user, password }) => (logIn(user.trim(), password), poll())) },
  brand(),
  h("label", {}, "User", h("input", { name: "user", autocomplete: "username", required: true, autofocus: true })),
  h("label", {}, "Password", h("input", { name: "password", type: "password", autocomplete: "current-password", required: true })),
  login && h("p", { class: "banner bad", role: "alert" }, login),
  h("button", { class: "primary" }, "Log in"));

function health() {
  if (statusStale) return badge("not current", "warn");
  return status && (status.healthy ? badge("healthy", "good") : badge("unhealthy", "bad"));
}

const header = () => h("header", {},
  brand(),
  h("nav", {}, tabs.map((tab) =>
    h("a", { href: `#/${tab.toLowerCase()}`, "aria-current": page.screen?.tab === tab.toLowerCase() && "page" }, tab))),
  h("span", { class: "push" }, health()),
  me?.secured && [h("bdi", {}, me.user), h("button", { onclick: () => askForLogin("") }, "Log out")]);

function content() {
  if (!page.screen) return notFound("the console has no such page");
  if (page.missing) return notFound(page.missing);
  return me && status && page.data && page.screen.view({ ...page, me, status });
}

const notFound = (why) => [h("h1", {}, "Not found"), note(prose(why))];

function render() {
  const body = () => h("main", { id: `page${location.hash}`, tabindex: -1, class: page.stale && "stale" },
    page.error && h("p", { class: "banner bad", role: "alert" }, prose(page.error.message)),
    content());
  const wanted = h("div", { id: "app" }, login === null ? [header(), body()] : loginForm());
  keepingFocus(() => patch(document.getElementById("app"), wanted));
}

addEventListener("hashchange", open);
// A hidden tab's timers are slowed, so what it shows on its return may be a minute old.
document.addEventListener("visibilitychange", () => {
  if (document.hidden || login !== null) return;
  distrust();
  poll();
});
open();
