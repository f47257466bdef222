// What the pages of a drain, a rack and a rebalance show alike.
import { h } from "./dom.js";
import { count, duration, percent, plural, rate, size, time } from "./format.js";
import { badge, bar, card, figures, table } from "./parts.js";

// A job's status lists no more thin partitions than this.
const mostListed = 1000;

const ahead = (job) => ["planned", "scheduled"].includes(job.state);

// A scheduled rebalance is planned when it starts, and has no figures until then.
const unplanned = (job) => job.kind === "rebalance" && job.state === "scheduled" && job.replicas_left === 0;

const when = (job) => (job.starts_at ? time(job.starts_at) : "at once");

// goals are the figures of what a job was given besides a rate.
function goals(job) {
  const within = `within ${duration(job.within_seconds)}`;
  const [deadline, remark] = job.deadline ? [time(job.deadline), within] : [within, "of the start"];
  return [
    job.within_seconds && ["Deadline", deadline, { remark }],
    job.max_latency_seconds && ["Max latency", duration(job.max_latency_seconds), { remark: "p99 of writes" }],
  ].filter(Boolean);
}

const forecast = (job) => [
  ["To copy", size(job.bytes_left)],
  ["Starts", when(job)],
  ["Rate", rate(job.rate_limit)],
  ["Will take", duration(job.eta_seconds)],
];

function headway(job) {
  const moved = job.bytes_total - job.bytes_left, predicted = job.state === "running" && job.eta_seconds !== null;
  return [
    ["Copied", percent(moved / Math.max(job.bytes_total, 1)), { remark: `${size(moved)} of ${size(job.bytes_total)}` }],
    ...(job.state === "paused" && job.starts_at ? [["Starts", when(job), { remark: "if it is resumed" }]] : []),
    ["Rate", rate(job.rate), { remark: job.rate_limit === null ? "no limit" : `limit ${rate(job.rate_limit)}` }],
    ["Time left", duration(job.eta_seconds), { remark: predicted && `until ${time(Date.now() + 1000 * job.eta_seconds)}` }],
  ];
}

// progress shows a plan, or a job that has not ended.
export function progress(job) {
  if (["none", "cancelled", "refused", "done"].includes(job.state)) return null;
  if (unplanned(job)) {
    const pace = job.within_seconds ? [] : [["Rate", rate(job.rate_limit)]];
    return figures(["Starts", when(job), { remark: "and plans its moves then" }], ...pace, ...goals(job));
  }
  const cutShort = job.state !== "planned" && job.thin.length === mostListed;
  return figures(
    ...(ahead(job) ? forecast(job) : headway(job)),
    ...goals(job),
    ["Live writes", rate(job.live_rate), { remark: "copied on top of the rate" }],
    ["Thin partitions", count(job.thin.length) + (cutShort ? " or more" : ""),
      { tone: job.thin.length > 0 && "warn", remark: "few copies, so they go first" }]);
}

export function receipt({ receipt: r, state, kind, starts_at }) {
  if (!r) return null;
  const title = r.finished || state === "done" ? "Receipt" : `Receipt of the cancelled ${kind}`;
  if (r.never_started) {
    const scheduled = starts_at && ` It was to start at ${time(starts_at)}.`;
    return card(title, h("p", {}, `Nothing moved: it was cancelled at ${time(r.ended)}, before it started.`, scheduled));
  }
  const events = [{ at: r.started, what: "started" }, ...r.events, { at: r.ended, what: r.finished ? "done" : state }];
  return card(title,
    figures(
      ["Took", duration(r.actual_seconds), { remark: r.predicted_seconds !== null && `predicted ${duration(r.predicted_seconds)}` }],
      ["Moved", r.bytes + r.copies_verified === 0 ? "nothing" : size(r.bytes)],
      ["Copies verified", count(r.copies_verified)],
      ["Handovers", count(r.handovers), { remark: r.handovers > 0 && `longest pause ${duration(r.longest_pause_seconds)}` }],
      ...(r.fewest_current_copies > 0 ? [["Fewest current copies", count(r.fewest_current_copies)]] : [])),
    table({ Time: (e) => time(e.at), Event: (e) => e.what }, events));
}

function jobName(job) {
  if (job.kind === "drain") return h("a", { href: `#/drain/${job.node}` }, `drain of node ${job.node}`);
  if (job.kind === "rebalance") return h("a", { href: "#/rebalance" }, "rebalance");
  if (job.kind === "relief") return "relief of filling disks";
  return job.node < 0 ? job.kind : `${job.kind} of node ${job.node}`;
}

function remarks(job) {
  if (job.receipt) return job.receipt.never_started ? ["nothing moved"] : [];
  const start = job.starts_at ? [`starts ${when(job)}`] : [];
  return [...start, ...goals(job).map(([label, value]) => `${label.toLowerCase()} ${value}`)];
}

export const jobTable = (title, list) => list.length > 0 && card(title, table({
  Job: jobName,
  State: (j) => [badge(j.state), remarks(j).map((text) => h("small", {}, text))],
  Progress: (j) => bar("Progress", j.bytes_total - j.bytes_left, j.bytes_total),
  "#Left": (j) => size(unplanned(j) ? null : j.bytes_left),
  "#Rate": (j) => (j.state === "scheduled" ? "–" : rate(ahead(j) ? j.rate_limit : j.rate)),
  "#Time": (j) => (j.eta_seconds === null ? "–" : ahead(j) ? `will take ${duration(j.eta_seconds)}` : `${duration(j.eta_seconds)} left`),
}, list));

// refill leads to a rebalance, since nothing else gives a node a share of the partitions that there are.
export const refill = (why) => h("p", { id: "refill", class: "banner busy" },
  why, " ", h("a", { href: "#/rebalance" }, "Plan a rebalance"), " to even the cluster out.");

// returned says that the nodes of cancelled drains do not get back what those have moved, for as long as they hold less than others.
export function returned(jobs, status) {
  const most = Math.max(...status.nodes.map((n) => n.replicas));
  const gaveAway = (job) => job.state === "cancelled" && (job.receipt.finished || job.receipt.copies_verified > 0);
  const light = jobs.filter((job) => gaveAway(job) && job.replicas_left < most - 1);
  const holding = light.map((job) => `Node ${job.node} is back in service, with ${plural(job.replicas_left, "replica")}.`);
  return light.length > 0 && refill(`${holding.join(" ")} What a drain has moved does not come back by itself.`);
}
