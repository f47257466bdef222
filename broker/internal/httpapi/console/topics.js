import { get } from "./api.js";
import { h } from "./dom.js";
import { count, size } from "./format.js";
import { badge, isDown, listing, name, note } from "./parts.js";

export const topicLink = (topic) => h("a", { href: `#/topics/${encodeURIComponent(topic)}` }, name(topic));

function health(t) {
  if (t.unknown) return badge("unknown", "warn");
  const marks = [[t.offline, "offline", "bad"], [t.under_replicated, "under-replicated", "warn"], [t.moving, "moving", "busy"]].filter(([n]) => n > 0);
  return marks.length > 0 ? marks.map(([n, what, tone]) => [badge(`${count(n)} ${what}`, tone), " "]) : badge("in sync", "good");
}

export const topics = {
  tab: "topics",
  load: () => get("topics"),
  view: (page) => [
    h("h1", {}, "Topics"),
    listing(page, {
      what: "topics", rows: page.data.toSorted((a, b) => a.internal - b.internal), text: (t) => t.name,
      columns: {
        Topic: (t) => [topicLink(t.name), " ", t.internal && badge("internal")],
        Health: health,
        "#Partitions": (t) => count(t.partitions),
        "#Replicas": (t) => t.replicas,
        "#Size of one copy": (t) => size(t.bytes),
      },
    }),
  ],
};

function role(p, node, status) {
  if (p.unknown) return ["unknown", "warn"];
  if (isDown(status, node)) return ["down", "bad"];
  if (p.adding.includes(node)) return ["adding", "busy"];
  if (!p.in_sync.includes(node)) return ["behind", "bad"];
  return p.removing.includes(node) ? ["leaving", "warn"] : ["", "good"];
}

function leader(p) {
  if (p.unknown) return badge("unknown", "warn");
  return p.leader < 0 ? badge("offline", "bad") : `node ${p.leader}`;
}

const replicas = (p, status) => p.replicas.map((node) => {
  const [what, tone] = role(p, node, status);
  return [badge(`${node} ${what}`.trim(), tone), " "];
});

export const partitions = {
  tab: "topics",
  load: (topic) => get(`topics/${encodeURIComponent(topic)}/partitions`),
  view: (page) => [
    h("h1", {}, h("a", { href: "#/topics" }, "Topics"), " / ", name(page.subject)),
    listing(page, {
      what: "partitions", rows: page.data, columns: {
        Partition: (p) => h("b", {}, p.partition),
        Leader: leader,
        Replicas: (p) => replicas(p, page.status),
        "#End offset": (p) => count(p.end_offset),
        "#Size": (p) => size(p.bytes),
      },
      text: (p) => `${p.partition} ${p.leader < 0 ? "offline" : ""} ${p.replicas.map((node) => role(p, node, page.status)[0]).join(" ")}`,
    }),
    note("Filter by number, or by offline, down, behind, adding or leaving."),
  ],
};
