// What an admin can do about a drain or a rebalance. The page describes its work as {kind, state, put, cancel},
// and a drain also by its subject, such as "node 4", and its nodes. put answers with a state and blockers.
import { h, submitted } from "./dom.js";
import { card, note, prose } from "./parts.js";

const field = (label, name, placeholder, type = "text") => h("label", {}, label, h("input", { name, placeholder, type, autocomplete: "off" }));

function nodeIds(text) {
  if (!/^[\s,]*\d[\d\s,]*$/.test(text)) throw new Error(`"${text}" is not a list of node ids, such as 2, 5`);
  return text.match(/\d+/g).map(Number);
}

// options leaves the judging of what was typed to the node, whose messages are those of the command line.
function options({ exclude, to, at, accept_fewer_racks, ...texts }) {
  const chosen = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text.trim()]).filter(([, text]) => text));
  if (at) chosen.at = new Date(at).toISOString();
  if (accept_fewer_racks) chosen.accept_fewer_racks = true;
  if (exclude?.trim()) chosen.exclude = nodeIds(exclude);
  if (to?.trim()) chosen.to = nodeIds(to);
  return chosen;
}

// A job starts only with the options of a plan that is on the page: any edit takes the plan away.
function planForm(page, { kind, put }) {
  const { plan, chosen } = page.memory, isDrain = kind === "drain";
  const feasible = plan?.state === "planned" && plan.outlook?.changes.length !== 0;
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
    field("Exclude nodes", "exclude", "e.g. 2, 5"), isDrain && field("Only to nodes", "to", "e.g. 5"),
    field("Start at", "at", null, "datetime-local"),
    isDrain && h("label", { class: "check" }, h("input", { type: "checkbox", name: "accept_fewer_racks" }), "Accept fewer racks"),
    h("div", { class: "row push" },
      h("button", { class: !feasible && "primary" }, "Plan"),
      h("button", { type: "button", class: feasible && "primary", disabled: !feasible, onclick: start }, `Start ${kind}`)));
}

function changeForm(page, { kind, state, subject, put }, cancel) {
  const paused = state === "paused";
  const change = (chosen) => page.act(async () => {
    const answer = await put(chosen());
    if (answer.state === "refused") throw new Error(answer.blockers.map((b) => b.message).join("; "));
  });
  return h("form", { id: "change", class: "row", onsubmit: submitted((fields) => change(() => options(fields))) },
    h("input", { name: "rate", "aria-label": "New rate", placeholder: "New rate, or unlimited", required: true, autocomplete: "off" }),
    h("button", {}, "Set rate"),
    h("button", { type: "button", class: "push", onclick: () => change(() => ({ paused: !paused })) }, paused ? "Resume" : "Pause"),
    cancel(`Cancel ${kind}`, `Cancel the ${kind}${subject ? ` of ${subject}` : ""}? Partial copies are deleted; finished moves stay.`));
}

export function controls(page, work) {
  if (!page.me.admin) return note(`Only an admin can start or change a ${work.kind}.`);
  const cancel = (label, question) =>
    h("button", { type: "button", class: "danger", onclick: () => confirm(question) && page.act(work.cancel) }, label);
  let form;
  if (work.state === "none" || work.state === "cancelled") form = planForm(page, work);
  else if (work.state !== "done") form = changeForm(page, work, cancel);
  else {
    form = h("div", { class: "row" },
      note(prose(`Once ${work.subject} is stopped, \`ebb node remove ${work.nodes.join(" ")}\` forgets it.`)), h("span", { class: "push" }),
      cancel("Return to service", `Return ${work.subject} to service? It comes back empty, and is no longer safe to stop.`));
  }
  return card(null, h("fieldset", { disabled: page.memory.busy }, form),
    page.memory.failure && h("p", { class: "banner bad", role: "alert" }, prose(page.memory.failure)));
}
