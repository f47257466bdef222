import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, figures, listing, name, note } from "./parts.js";
import { topicLink } from "./topics.js";

const mostTopics = 5;

const lag = (group) => (group.topics.some((t) => t.records === null) ? null : group.topics.reduce((sum, t) => sum + t.records, 0));

const furthestBehind = ({ topics }) => [
  topics.toSorted((a, b) => b.records - a.records).slice(0, mostTopics)
    .map((t) => h("div", {}, topicLink(t.topic), topics.length > 1 && h("span", { class: "note" }, ` ${count(t.records)} behind`))),
  topics.length > mostTopics && h("small", {}, `and ${count(topics.length - mostTopics)} more`),
];

export const groups = {
  tab: "groups",
  load: () => get("groups"),
  view: (page) => [
    h("h1", {}, "Consumer groups"),
    page.data.incomplete && h("p", { class: "banner warn" }, "A coordinator does not answer, so some groups may be missing."),
    listing(page, {
      what: "groups", rows: page.data.groups, text: (g) => g.name,
      columns: {
        Group: (g) => h("a", { href: `#/groups/${encodeURIComponent(g.name)}` }, name(g.name)),
        State: (g) => badge(g.state),
        Protocol: (g) => g.protocol,
        Topics: furthestBehind,
        Coordinator: (g) => `node ${g.coordinator}`,
        "#Members": (g) => count(g.members),
        "#Lag": (g) => count(lag(g)),
      },
    }),
  ],
};

export const group = {
  tab: "groups",
  load: (group) => get(`group?name=${encodeURIComponent(group)}`),
  view: (page) => [
    h("h1", {}, h("a", { href: "#/groups" }, "Groups"), " / ", name(page.data.name), " ", badge(page.data.state)),
    figures(
      ["Lag", count(lag(page.data))],
      ["Members", count(page.data.members)],
      ["Protocol", page.data.protocol],
      ["Coordinator", `node ${page.data.coordinator}`]),
    listing(page, {
      what: "partitions", rows: page.data.partitions, text: (p) => `${p.topic}/${p.partition} ${p.lag > 0 ? "behind" : ""}`,
      columns: {
        Partition: (p) => [topicLink(p.topic), `/${p.partition}`],
        "#Commit": (p) => (p.committed === null ? "none" : count(p.committed)),
        "#End": (p) => count(p.end),
        "#Lag": (p) => count(p.lag),
      },
    }),
    note("Filter by topic or number, or by behind. A dash means that the partition's leader does not answer."),
  ],
};
