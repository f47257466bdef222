import { get } from "./api.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, card, listing, name, note, prose, table } from "./parts.js";
import { topicLink } from "./topics.js";

const mostPartitions = 5, mostHanging = 50;

const partitions = (t) => [
  name(t.partitions.slice(0, mostPartitions).join(", ")),
  t.partitions.length > mostPartitions && h("small", {}, ` and ${count(t.partitions.length - mostPartitions)} more`),
];

const hanging = (list) => list.length > 0 && card("Hanging",
  note(prose("No coordinator will end these, and readers wait for them. `ebb txn abort --producer N` ends one.")),
  table({
    Topic: (t) => topicLink(t.topic),
    "#Partition": (t) => t.partition,
    "#Producer": (t) => t.producer_id,
    "#First offset": (t) => count(t.first_offset),
    "#Age": (t) => duration(t.age_seconds),
  }, list.slice(0, mostHanging)),
  list.length > mostHanging && note(prose(`\`ebb txn list\` shows ${count(list.length - mostHanging)} more.`)));

export const transactions = {
  tab: "transactions",
  load: () => get("transactions"),
  view: (page) => [
    h("h1", {}, "Transactions"),
    page.data.incomplete && h("p", { class: "banner warn" }, "A coordinator or a partition does not answer, so some transactions may be missing."),
    hanging(page.data.hanging),
    listing(page, {
      what: "transactions", rows: page.data.transactions.toSorted((a, b) => b.age_seconds - a.age_seconds), text: (t) => t.id,
      columns: {
        "Transactional id": (t) => name(t.id),
        State: (t) => badge(t.state),
        Partitions: partitions,
        Coordinator: (t) => `node ${t.coordinator}`,
        "#Producer": (t) => t.producer_id,
        "#Age": (t) => duration(t.age_seconds),
        "#Timeout": (t) => duration(t.timeout_seconds),
      },
    }),
  ],
};
