// The latest rebalance, and the preview of a new one.
import { call, get } from "./api.js";
import { h } from "./dom.js";
import { count, duration, percent, plural, rate, size } from "./format.js";
import { progress, receipt } from "./job.js";
import { badge, banner, card, listing, note, problems, table } from "./parts.js";
import { controls, planOf } from "./steer.js";
import { topicLink } from "./topics.js";

const reasons = {
  racks: "spreads it over more racks",
  room: "makes room on a disk",
  topic_replicas: "evens out the topic's replicas",
  topic_leaders: "evens out the topic's leaders",
  disks: "evens out how full the disks are",
  traffic: "evens out traffic",
  replicas: "evens out the nodes' replicas",
  leaders: "evens out the nodes' leaders",
};

const added = (change) => change.to.filter((node) => !change.from.includes(node)).length;

function verdict({ outlook: { changes, partial }, bytes_left, eta_seconds }) {
  if (changes.length === 0) return banner("good", "Nothing to do", partial ? "The search found no move before it ran out of time." : "No move would improve the placement.");
  const copies = changes.reduce((sum, c) => sum + added(c), 0), leaders = plural(changes.filter((c) => c.from[0] !== c.to[0]).length, "leadership");
  if (copies === 0) return banner("busy", "Only leaders would change", `It moves ${leaders}, and copies no data. Nothing has changed yet.`);
  const time = eta_seconds === null ? "" : `, in ${duration(eta_seconds)}`;
  return banner("busy", "The rebalance can be done", `It moves ${size(bytes_left)} in ${plural(copies, "replica")}, and ${leaders}${time}. Nothing has changed yet.`);
}

const compare = (field, format) => (node) => {
  const before = format(node.before[field]), after = format(node.after[field]);
  return before === after ? before : [`${before} → `, h("b", {}, after)];
};

function preview(page, plan) {
  const { nodes, changes, partial } = plan.outlook;
  return [
    partial && changes.length > 0 && note("This plan is partial: the search ran out of time. The rebalance makes these moves, and then plans more."),
    card("Each node, before and after", table({
      Node: (n) => h("b", {}, n.node),
      "#Replicas": compare("replicas", count),
      "#Leaders": compare("leaders", count),
      "#Data": compare("bytes", size),
      "#Disk": compare("disk_share", percent),
      "#Traffic": compare("traffic", rate),
    }, nodes)),
    changes.length > 0 && listing(page, {
      what: "moves", rows: changes, text: (c) => `${c.topic}/${c.partition}`,
      columns: {
        Partition: (c) => [topicLink(c.topic), `/${c.partition}`],
        "Replicas, leader first": (c) => `${c.from.join(", ")} → ${c.to.join(", ")}`,
        "#Copies": (c) => (added(c) === 0 ? "nothing" : size(c.bytes)),
        Reason: (c) => reasons[c.reason] ?? c.reason,
      },
    }),
  ];
}

export const rebalance = {
  tab: "nodes",
  load: () => get("rebalance"),
  view(page) {
    const idle = ["none", "cancelled", "done"].includes(page.data.state);
    const job = (idle && planOf(page, [page.data])) || page.data, foreseen = job.state === "planned" && job.outlook;
    return [
      h("h1", {}, h("a", { href: "#/nodes" }, "Nodes"), " / Rebalance ", job.state !== "none" && badge(job.state)),
      controls(page, {
        kind: "rebalance", state: idle ? "none" : job.state, jobs: [page.data],
        put: (body) => call("PUT", "rebalance", body),
      }),
      foreseen && verdict(job),
      problems("Blockers", job.blockers),
      job.outlook?.changes.length !== 0 && progress(job),
      foreseen && preview(page, job),
      receipt(job),
    ];
  },
};
