// What an admin can do about a drain.
import { call } from "./api.js";
import { h, submitted } from "./dom.js";
import { card, note, prose } from "./parts.js";

const field = (label, name, placeholder, type = "text") => h("label", {}, label, h("input", { name, placeholder, type, autocomplete: "off" }));

// options leaves the judging of what was typed to the node, whose messages are those of the command line.
function options({ exclude, at, accept_fewer_racks, ...texts }) {
  const chosen = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text.trim()]).filter(([, text]) => text));
  if (at) chosen.at = new Date(at).toISOString();
  if (accept_fewer_racks) chosen.accept_fewer_racks = true;
  if (exclude?.trim()) {
    if (!/^[\d\s,]+$/.test(exclude)) throw new Error(`"${exclude}" is not a list of node ids, such as 2, 5`);
    chosen.exclude = exclude.match(/\d+/g)?.map(Number);
  }
  return chosen;
}

// A drain starts only with the options of a plan that is on the page: any edit takes the plan away.
function planForm(page, put) {
  const { plan, chosen } = page.memory, feasible = plan?.state === "planned";
  const makePlan = (fields) => page.act(async () => {
    const asked = { ...options(fields), dry_run: true };
    page.remember({ asked, plan: null });
    const answer = await put(asked);
    if (page.memory.asked === asked) page.remember({ plan: answer, chosen: options(fields) });
  });
  const start = () => page.act(async () => {
    const job = await put(chosen);
    page.remember({ plan: job.state === "refused" ? job : null });
  });
  return h("form", { id: "plan", class: "row", onsubmit: submitted(makePlan), oninput: () => page.remember({ plan: null, asked: null }) },
    field("Rate", "rate", "e.g. 50MiB/s"), field("or finish within", "within", "e.g. 2h"), field("Max latency", "max_latency", "e.g. 50ms"),
    field("Exclude nodes", "exclude", "e.g. 2, 5"), field("Start at", "at", null, "datetime-local"),
    h("label", { class: "check" }, h("input", { type: "checkbox", name: "accept_fewer_racks" }), "Accept fewer racks"),
    h("button", { class: feasible ? "push" : "push primary" }, "Plan"),
    h("button", { type: "button", class: feasible && "primary", disabled: !feasible, onclick: start }, "Start drain"));
}

function changeForm(page, job, put, cancel) {
  const paused = job.state === "paused";
  const change = (chosen) => page.act(async () => {
    const answer = await put(chosen());
    if (answer.state === "refused") throw new Error(answer.blockers.map((b) => b.message).join("; "));
  });
  return h("form", { id: "change", class: "row", onsubmit: submitted((fields) => change(() => options(fields))) },
    h("input", { name: "rate", "aria-label": "New rate", placeholder: "New rate, or unlimited", required: true, autocomplete: "off" }),
    h("button", {}, "Set rate"),
    h("button", { type: "button", class: "push", onclick: () => change(() => ({ paused: !paused })) }, paused ? "Resume" : "Pause"),
    cancel("Cancel drain", `Cancel the drain of node ${job.node}? Partial copies are deleted; finished moves stay.`));
}

export function controls(page, job) {
  if (!page.me.admin) return note("Only an admin can start or change a drain.");
  const path = `drains/${job.node}`, put = (body) => call("PUT", path, body);
  const cancel = (label, question) =>
    h("button", { type: "button", class: "danger", onclick: () => confirm(question) && page.act(() => call("DELETE", path)) }, label);
  let form;
  if (job.state === "none" || job.state === "cancelled") form = planForm(page, put);
  else if (job.state !== "done") form = changeForm(page, job, put, cancel);
  else {
    form = h("div", { class: "row" },
      note(prose(`Once the node is stopped, \`ebb node remove ${job.node}\` forgets it.`)), h("span", { class: "push" }),
      cancel("Return to service", `Return node ${job.node} to service? It comes back empty, and is no longer safe to stop.`));
  }
  return card(null, h("fieldset", { disabled: page.memory.busy }, form),
    page.memory.failure && h("p", { class: "banner bad", role: "alert" }, prose(page.memory.failure)));
}
