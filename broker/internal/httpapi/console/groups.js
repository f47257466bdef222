import { get } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, listing, name } from "./parts.js";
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
        Group: (g) => name(g.name),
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
