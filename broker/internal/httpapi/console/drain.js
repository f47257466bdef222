import { call, get } from "./api.js";
import { h } from "./dom.js";
import { count, duration, percent, plural, rate, size, time } from "./format.js";
import { samplesOf } from "./history.js";
import { badge, banner, card, figures, name, note, problems, table } from "./parts.js";
import { chart, flow } from "./picture.js";
import { controls } from "./steer.js";
import { topicLink } from "./topics.js";

const mostRows = 6;
// A job's status lists no more moves or thin partitions than this.
const mostListed = 1000;

function verdict(job, stale) {
  if (stale) return banner("warn", "Not known", "The figures below are old. Do not stop the node on their word.");
  if (job.safe_to_stop) return banner("good", "Safe to stop", `Node ${job.node} holds no replica, leadership or vote, and nothing that it held is short of a copy.`);
  const holds = `Node ${job.node} holds ${plural(job.replicas_left, "replica")} and leads ${plural(job.leaders_left, "partition")}.`;
  switch (job.state) {
    case "planned": return banner("busy", "The drain can be done", "This is a plan. Nothing has changed yet.");
    case "refused": return banner("bad", "The drain cannot be done", "Nothing has changed.");
    case "none": case "cancelled": return banner("", "Not drained", holds);
    case "done": return banner("bad", "Not safe to stop", "The drain is over, but see the blockers.");
    case "scheduled": return banner("warn", "Not safe to stop", `${holds} The drain starts at ${time(job.starts_at)}.`);
    default: return banner("warn", "Not safe to stop", job.replicas_left > 0 ? holds : "The data has moved, and the drain is about to end.");
  }
}

function progress(job) {
  const planned = job.state === "planned", moved = job.bytes_total - job.bytes_left;
  return figures(
    planned ? ["To copy", size(job.bytes_left)] : ["Copied", percent(moved / Math.max(job.bytes_total, 1)), { remark: `${size(moved)} of ${size(job.bytes_total)}` }],
    planned ? ["Rate", rate(job.rate_limit)] : ["Rate", rate(job.rate), { remark: job.rate_limit === null ? "no limit" : `limit ${rate(job.rate_limit)}` }],
    [planned ? "Will take" : "Time left", duration(job.eta_seconds),
      { remark: job.state === "running" && job.eta_seconds !== null && `until ${time(Date.now() + 1000 * job.eta_seconds)}` }],
    ["Live writes", rate(job.live_rate), { remark: "copied on top of the rate" }],
    ["Thin partitions", count(job.thin.length) + (!planned && job.thin.length === mostListed ? " or more" : ""),
      { tone: job.thin.length > 0 && "warn", remark: "few copies, so they go first" }]);
}

function excerpt(title, columns, rows, total = rows.length) {
  return rows.length > 0 && card(title, table(columns, rows.slice(0, mostRows)), total > mostRows && note(`and ${count(total - mostRows)} more`));
}

export const receipt = ({ receipt: r, state, kind }) => card(r.finished || state === "done" ? "Receipt" : `Receipt of the cancelled ${kind}`,
  figures(
    ["Took", duration(r.actual_seconds), { remark: r.predicted_seconds !== null && `predicted ${duration(r.predicted_seconds)}` }],
    ["Moved", size(r.bytes)],
    ["Copies verified", count(r.copies_verified)],
    ["Handovers", count(r.handovers), { remark: `longest pause ${duration(r.longest_pause_seconds)}` }],
    ["Fewest current copies", count(r.fewest_current_copies)]),
  table({ Time: (e) => time(e.at), Event: (e) => e.what }, [{ at: r.started, what: "started" }, ...r.events, { at: r.ended, what: state }]));

export const drain = {
  tab: "nodes",
  load: (node) => get(`drains/${encodeURIComponent(node)}`),
  view(page) {
    const idle = ["none", "cancelled"].includes(page.data.state);
    const job = (idle && page.memory.plan) || page.data, samples = idle ? [] : samplesOf(job.node);
    const moving = !["none", "cancelled", "refused", "done"].includes(job.state);
    return [
      h("h1", {}, h("a", { href: "#/nodes" }, "Nodes"), ` / Drain of node ${job.node} `, job.state !== "none" && badge(job.state)),
      verdict(job, page.stale),
      controls(page, {
        kind: "drain", state: page.data.state, subject: `node ${job.node}`, nodes: [job.node],
        put: (body) => call("PUT", `drains/${job.node}`, body),
        cancel: () => call("DELETE", `drains/${job.node}`),
      }),
      problems("Blockers", job.blockers),
      moving && progress(job),
      h("div", { class: "split" },
        card("Where the data goes", flow(job, page.status.nodes)),
        card("Rate", samples.length > 0 ? chart(samples) : note("Drawn while a drain runs and this page is open."))),
      job.receipt && receipt(job),
      h("div", { class: "split" },
        excerpt("Moves left", { Partition: (m) => [topicLink(m.topic), `/${m.partition}`], To: (m) => `node ${m.to}`, "#Left": (m) => size(m.bytes_left) },
          job.moves, job.receivers.reduce((sum, r) => sum + r.replicas, 0)),
        excerpt("Clients still connected", { Client: (c) => name(c.client_id), Host: (c) => c.host, "#Connections": (c) => c.connections }, job.clients)),
    ];
  },
};
