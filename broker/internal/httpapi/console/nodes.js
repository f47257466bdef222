import { h } from "./dom.js";
import { count, duration, size } from "./format.js";
import { jobTable, refill } from "./job.js";
import { badge, bar, card, condition, figures, name, problems, prose, table } from "./parts.js";

const total = (nodes, field) => nodes.reduce((sum, n) => sum + n[field], 0);

function seat(node, status) {
  if (node.id === status.controller) return badge("controller", "busy");
  return node.voter ? badge("voter") : "";
}

function disk(n, status) {
  if (status.controller < 0 && n.bytes + n.bytes_free === 0) return "unknown";
  return [bar("Disk", n.bytes, n.bytes + n.bytes_free), h("small", {}, `${size(n.bytes)} held, ${size(n.bytes_free)} free`)];
}

// These leave the cluster healthy.
const toneOf = (problem) => (["disk_filling", "rack", "transaction_overdue", "listener_differs"].includes(problem.code) ? "warn" : "bad");

// An unfinished upgrade is no fault, so its line has no tone.
const upgrade = (status) => status.upgrade_unfinished && h("p", { id: "upgrade", class: "banner" },
  prose(`An upgrade is unfinished: the cluster is still at level ${status.level}. \`ebb upgrade status\` shows the next step.`));

// emptyNodes names the nodes that are in service and hold nothing, while others have replicas to spare.
function emptyNodes({ nodes, jobs }) {
  const empty = nodes.filter((n) => n.up && n.state === "active" && n.replicas === 0).map((n) => n.id);
  const uneven = empty.length > 0 && nodes.some((n) => n.replicas > 1);
  if (!uneven || jobs.some((job) => job.kind === "rebalance")) return null;
  return refill(empty.length === 1 ? `Node ${empty[0]} holds no replica.` : `Nodes ${empty.join(", ")} hold no replica.`);
}

function oldestTransaction({ oldest_transaction: oldest, problems }) {
  const overdue = problems.some((p) => p.code === "transaction_overdue");
  return oldest ? [h("a", { href: "#/transactions" }, duration(oldest.age_seconds)), { tone: overdue && "warn", remark: name(oldest.partition) }] : ["none"];
}

export const nodes = {
  tab: "nodes",
  view({ status, me }) {
    const up = status.nodes.filter((n) => n.up).length;
    const known = (figure) => (status.controller < 0 ? "unknown" : figure);
    return [
      h("div", { class: "row" }, h("h1", {}, "Nodes"), h("a", { class: "button push", href: "#/rebalance" }, "Rebalance…")),
      figures(
        ["Nodes up", `${up} of ${status.nodes.length}`],
        ["Partitions", count(total(status.nodes, "leaders") + status.partitions_offline)],
        ["Under-replicated", known(count(status.partitions_under_replicated)), { tone: status.partitions_under_replicated > 0 && "warn" }],
        ["Offline", known(count(status.partitions_offline)), { tone: status.partitions_offline > 0 && "bad" }],
        ["Stored", known(size(total(status.nodes, "bytes")))],
        ["Oldest transaction", ...(status.controller < 0 ? ["unknown"] : oldestTransaction(status))]),
      problems("Problems", status.problems, toneOf),
      upgrade(status),
      emptyNodes(status),
      jobTable("Moving data", status.jobs),
      card(null, table({
        Node: (n) => h("b", {}, n.id),
        Address: (n) => n.address,
        Rack: (n) => (n.rack ? h("a", { href: `#/rack/${encodeURIComponent(n.rack)}` }, n.rack) : "–"),
        State: condition,
        Seat: (n) => seat(n, status),
        "#Replicas": (n) => count(n.replicas),
        "#Leaders": (n) => known(count(n.leaders)),
        Disk: (n) => disk(n, status),
        Version: (n) => h("small", {}, name(n.version || "unknown")),
        "#Drain": (n) => h("a", { class: "button", href: `#/drain/${n.id}` }, me.admin && !n.state.startsWith("drain") ? "Plan…" : "Show"),
      }, status.nodes)),
    ];
  },
};
