// What several views share.
import { h } from "./dom.js";
import { count, time } from "./format.js";

const tones = {
  active: "good", done: "good", Stable: "good",
  running: "busy", draining: "busy", planned: "busy", Ongoing: "busy",
  maintenance: "warn", paused: "warn", queued: "warn", scheduled: "warn", PreparingRebalance: "warn", CompletingRebalance: "warn",
  down: "bad", blocked: "bad", refused: "bad",
};

export const badge = (text, tone = tones[text] ?? "") => h("span", { class: `badge ${tone}` }, text);

// name shows a client's own text, which must not reorder what stands beside it.
export const name = (text) => h("bdi", { class: "name" }, text);

export const card = (title, ...body) => h("section", { class: "card" }, title && h("h2", {}, title), body);

export const note = (...text) => h("p", { class: "note" }, text);

// button submits its form unless it has an onclick. One that is off does nothing, but unlike a disabled one keeps the focus.
export const button = (label, { onclick, off, tone }) => h("button", {
  type: onclick && "button", class: tone, "aria-disabled": Boolean(off) && "true",
  onclick: off ? (event) => event.preventDefault() : onclick,
}, label);

// condition shows what is asked of a node, and whether it is there. "active" is true only of one that is up.
export function condition(node) {
  if (node.up) return badge(node.state);
  const absence = node.unknown ? badge("unknown", "warn") : badge("down", node.state === "drained" ? "" : "bad");
  return node.state === "active" ? absence : [badge(node.state), " ", absence];
}

// isDown reports whether a status knows a node to be down.
export const isDown = (status, id) => status.nodes.some((n) => n.id === id && !n.up && !n.unknown);

export const bar = (label, value, max) => h("progress", { "aria-label": label, value, max: Math.max(max, 1) });

// figures takes [label, value, tone or remark] for each.
export const figures = (...list) =>
  h("dl", { class: "figures" }, list.map(([label, value, { tone, remark } = {}]) =>
    h("div", { class: tone }, h("dt", {}, label), h("dd", {}, value, remark && h("small", {}, remark)))));

// table takes its columns as {heading: row => cell}. A heading that begins with # is over numbers.
// Each cell carries its heading, for a narrow screen, on which the cells of a row wrap.
export function table(columns, rows) {
  const all = Object.entries(columns)
    .map(([key, cell]) => ({ heading: key.replace("#", ""), align: key.startsWith("#") && "number", cell }));
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, all.map(({ heading, align }) => h("th", { class: align }, heading)))),
    h("tbody", {}, rows.map((row) => h("tr", {},
      all.map(({ heading, align, cell }) => h("td", { class: align, "data-heading": heading }, cell(row))))))));
}

const pageSize = 50;

// listing is a table with a filter, of which only one page is ever built, however long the list.
export function listing(page, { what, rows, text, columns }) {
  const { filter = "" } = page.memory;
  const found = rows.filter((row) => text(row).toLowerCase().includes(filter));
  const last = Math.max(Math.ceil(found.length / pageSize) - 1, 0), at = Math.min(page.memory.at ?? 0, last);
  const shown = found.slice(at * pageSize, (at + 1) * pageSize);
  const turn = (label, to) => button(label, { off: to < 0 || to > last, onclick: () => page.remember({ at: to }) });
  return card(null,
    h("div", { class: "row" },
      h("input", {
        type: "search", placeholder: `Filter ${what}`, "aria-label": `Filter ${what}`,
        oninput: (event) => page.remember({ filter: event.target.value.trim().toLowerCase(), at: 0 }),
      }),
      h("span", { class: "note push" }, shown.length > 0 && `${count(at * pageSize + 1)}–${count(at * pageSize + shown.length)} of ${count(found.length)}`),
      last > 0 && [turn("Previous", at - 1), turn("Next", at + 1)]),
    shown.length > 0 ? table(columns, shown) : note(filter ? `No ${what} match.` : `There are no ${what} yet.`));
}

// prose sets the `commands` in a node's message as code.
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const problems = (title, list, tone = () => "bad") =>
  list.length > 0 && card(title, h("ul", { class: "problems" }, list.map((p) =>
    h("li", {},
      h("div", {}, badge(p.code, tone(p)), " ", prose(p.message), p.since && h("span", { class: "note" }, ` (since ${time(p.since)})`)),
      note("What to do: ", prose(p.remedy)),
      p.partitions.length > 0 && note(name(p.partitions.join(", ")))))));

export const banner = (tone, words, why) => h("p", { id: "verdict", class: `banner ${tone}`, role: "status" }, h("b", {}, words), why);
