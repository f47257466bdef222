// The drains of a rack's nodes, which are planned and steered together.
import { call, get } from "./api.js";
import { h } from "./dom.js";
import { jobTable, returned } from "./job.js";
import { badge, banner, name, problems } from "./parts.js";
import { controls, planOf } from "./steer.js";

// stateOf is "none" while any node lacks a drain, since a plan can then be made for the rack.
function stateOf(jobs) {
  const left = jobs.map((job) => job.state).filter((state) => state !== "done");
  if (left.length === 0) return "done";
  if (left.includes("none") || left.includes("cancelled")) return "none";
  return left.includes("running") ? "running" : (left.find((state) => state !== "paused") ?? "paused");
}

const together = (jobs) => ({
  jobs,
  state: stateOf(jobs),
  blockers: jobs.flatMap((job) => job.blockers.map((b) => ({ ...b, message: `Drain of node ${job.node}: ${b.message}` }))),
});

function verdict({ state, jobs }, stale) {
  const safe = jobs.filter((job) => job.safe_to_stop).length;
  if (stale) return banner("warn", "Not known", "The figures below are old. Do not stop a node on their word.");
  if (safe === jobs.length) return banner("good", "Safe to stop", "Every node of the rack is drained.");
  if (state === "planned") return banner("busy", "The drain can be done", "This is a plan. Nothing has changed yet.");
  if (state === "refused") return banner("bad", "The drain cannot be done", "Nothing has changed.");
  return banner(state === "none" ? "" : "warn", "Not safe to stop", `Nodes that are drained: ${safe} of ${jobs.length}.`);
}

export const rack = {
  tab: "nodes",
  load: async (rack) => together(await get(`drains?rack=${encodeURIComponent(rack)}`)),
  view(page) {
    const rack = page.subject, { state, jobs } = page.data;
    const shown = (state === "none" && planOf(page, jobs)) || page.data;
    return [
      h("h1", {}, h("a", { href: "#/nodes" }, "Nodes"), " / Drain of rack ", name(rack), " ", shown.state !== "none" && badge(shown.state)),
      verdict(shown, page.stale),
      returned(shown.jobs, page.status),
      controls(page, {
        kind: "drain", state, subject: `rack ${rack}`, jobs,
        put: async (body) => together(await call("POST", "drains", { ...body, rack })),
      }),
      problems("Blockers", shown.blockers),
      jobTable("Its nodes", shown.jobs),
    ];
  },
};
