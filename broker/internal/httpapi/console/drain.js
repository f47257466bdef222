import { call, get } from "./api.js";
import { h } from "./dom.js";
import { count, percent, plural, size, time } from "./format.js";
import { samplesOf } from "./history.js";
import { progress, receipt, returned } from "./job.js";
import { badge, banner, card, isDown, name, note, problems, table } from "./parts.js";
import { chart, flow } from "./picture.js";
import { controls, planOf } from "./steer.js";
import { topicLink } from "./topics.js";

const mostRows = 6;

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

function excerpt(title, columns, rows, total = rows.length) {
  return rows.length > 0 && card(title, table(columns, rows.slice(0, mostRows)), total > mostRows && note(`and ${count(total - mostRows)} more`));
}

const drawing = (...parts) => h("div", { class: "drawing" }, parts);

// receivers stands in for the picture, where that would be too small to read.
const receivers = (job, status) => h("div", { class: "stand-in" }, job.receivers.length === 0 ? note("Nothing is on its way.") : table({
  Receiver: (r) => [h("b", {}, `node ${r.node}`), " ", isDown(status, r.node) && badge("down")],
  "#To come": (r) => [size(r.bytes_left), h("small", {}, plural(r.replicas, "replica"))],
  "#Disk after": (r) => percent(r.disk_use_after),
}, job.receivers));

export const drain = {
  tab: "nodes",
  load: (node) => get(`drains/${encodeURIComponent(node)}`),
  view(page) {
    const idle = ["none", "cancelled"].includes(page.data.state);
    const job = (idle && planOf(page, [page.data])) || page.data, samples = idle ? [] : samplesOf(job.node);
    return [
      h("h1", {}, h("a", { href: "#/nodes" }, "Nodes"), ` / Drain of node ${job.node} `, job.state !== "none" && badge(job.state),
        " ", isDown(page.status, job.node) && badge("node down", job.state === "done" ? "" : "bad")),
      verdict(job, page.stale),
      returned([job], page.status),
      controls(page, {
        kind: "drain", state: page.data.state, subject: `node ${job.node}`, jobs: [page.data],
        put: (body) => call("PUT", `drains/${job.node}`, body),
      }),
      problems("Blockers", job.blockers),
      progress(job),
      h("div", { class: "split" },
        card("Where the data goes", drawing(flow(job, page.status.nodes), receivers(job, page.status))),
        card("Rate", samples.length > 0 ? drawing(chart(samples)) : note("Drawn while a drain runs and this page is open."))),
      receipt(job),
      h("div", { class: "split" },
        excerpt("Moves left", { Partition: (m) => [topicLink(m.topic), `/${m.partition}`], To: (m) => `node ${m.to}`, "#Left": (m) => size(m.bytes_left) },
          job.moves, job.receivers.reduce((sum, r) => sum + r.replicas, 0)),
        excerpt("Clients still connected", { Client: (c) => name(c.client_id), Host: (c) => c.host, "#Connections": (c) => c.connections }, job.clients)),
    ];
  },
};
