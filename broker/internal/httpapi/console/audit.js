import { get } from "./api.js";
import { h } from "./dom.js";
import { count, time } from "./format.js";
import { badge, listing, name } from "./parts.js";

const tones = { done: "good", unknown: "warn", refused: "warn", denied: "bad" };

const outcome = (e) => [badge(e.outcome, tones[e.outcome]), e.count > 1 && h("small", {}, ` ${count(e.count)} times`)];

// whole keeps a short column from being squeezed by the long one.
const whole = (text) => h("span", { class: "whole" }, text);

const remark = (text) => text && h("div", { class: "note" }, name(text));

export const audit = {
  tab: "audit",
  load: () => get("audit"),
  view: (page) => [
    h("h1", {}, "Audit"),
    listing(page, {
      what: "entries", rows: page.data.toReversed(),
      text: (e) => [e.user, e.from, e.client, e.action, e.subject, e.detail, e.outcome, e.reason].join(" "),
      columns: {
        Time: (e) => whole(time(e.time)),
        Node: (e) => e.node,
        User: (e) => whole(name(e.user || "–")),
        From: (e) => e.from || "–",
        Outcome: outcome,
        What: (e) => h("div", { class: "wide" }, e.action, " ", name(e.subject), remark(e.detail), remark(e.reason)),
      },
    }),
  ],
};
