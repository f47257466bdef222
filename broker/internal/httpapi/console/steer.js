// What an admin can do about a drain or a rebalance. The page describes its work as {kind, state, jobs, put},
// and a drain also by its subject, such as "node 4". put answers with a state and blockers.
//
// Every action names the jobs as the page showed them, so the cluster refuses one that they have overtaken.
import { call } from "./api.js";
import { h, submitted } from "./dom.js";
import { timestamp } from "./format.js";
import { button, note, prose } from "./parts.js";

const field = (label, name, placeholder, type = "text") => h("label", {}, label, h("input", { name, placeholder, type, autocomplete: "off" }));

const expect = (jobs) => jobs.map(({ node, id, state }) => ({ node, id, state }));

// identity changes when a job is replaced. What was typed or planned before then is dropped.
const identity = (jobs) => jobs.map((job) => `${job.node}.${job.id ?? 0}`).join("-");

// planOf returns the plan on a page, unless it was made beside other jobs than these.
export const planOf = (page, jobs) => page.memory.plannedBeside === identity(jobs) && page.memory.plan;

function nodeIds(text) {
  if (!/^[\s,]*\d[\d\s,]*$/.test(text)) throw new Error(`"${text}" is not a list of node ids, such as 2, 5`);
  return text.match(/\d+/g).map(Number);
}

// options leaves the judging of what was typed to the node, whose messages are those of the command line.
function options({ exclude, to, at, accept_fewer_racks, ...texts }) {
  const chosen = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text.trim()]).filter(([, text]) => text));
  if (at) chosen.at = timestamp(new Date(at));
  if (accept_fewer_racks) chosen.accept_fewer_racks = true;
  if (exclude?.trim()) chosen.exclude = nodeIds(exclude);
  if (to?.trim()) chosen.to = nodeIds(to);
  return chosen;
}

// press makes a button's handler. The second click of a double click may land on a button that the first has brought up, and is ignored.
const press = (action) => (event) => event.detail < 2 && action();

// A job starts only with the options of a plan that is on the page: any edit takes the plan away.
function planForm(page, { kind, jobs, put }) {
  const plan = planOf(page, jobs), { busy } = page.memory, isDrain = kind === "drain";
  const feasible = plan?.state === "planned" && plan.outlook?.changes.length !== 0;
  const makePlan = (fields) => page.act(async () => {
    const asked = options(fields);
    page.remember({ asked, plan: null, plannedBeside: identity(jobs) });
    const answer = await put({ ...asked, dry_run: true, expect: expect(jobs) });
    if (page.memory.asked === asked) page.remember({ plan: answer });
  });
  const start = () => page.act(async () => {
    const job = await put({ ...page.memory.asked, expect: expect(jobs) });
    page.remember({ plan: job.state === "refused" ? job : null });
  });
  const forget = () => page.remember({ plan: null, asked: null });
  return h("form", { id: `plan-${identity(jobs)}`, class: "plan row", onsubmit: submitted(makePlan), oninput: forget },
    field("Rate", "rate", "e.g. 50MiB/s"), field("or finish within", "within", "e.g. 2h"), field("Max latency", "max_latency", "e.g. 50ms"),
    field("Exclude nodes", "exclude", "e.g. 2, 5"), isDrain && field("Only to nodes", "to", "e.g. 5"),
    field("Start at", "at", null, "datetime-local"),
    isDrain && h("label", { class: "check" }, h("input", { type: "checkbox", name: "accept_fewer_racks" }), "Accept fewer racks"),
    h("div", { class: "row push" },
      button("Plan", { tone: !feasible && "primary", off: busy }),
      button(`Start ${kind}`, { tone: feasible && "primary", off: busy || !feasible, onclick: press(start) })));
}

function cancelButton(page, { kind, jobs }, label, question) {
  const cancel = () => call("POST", "cancellations", { kind, expect: expect(jobs) });
  return button(label, { tone: "danger", off: page.memory.busy, onclick: press(() => confirm(question) && page.act(cancel)) });
}

// Pause and Resume are two buttons, so that a second press never undoes the first.
function changeForm(page, work) {
  const { kind, state, subject, jobs, put } = work, { busy } = page.memory;
  const allPaused = state === "paused", somePaused = jobs.some((job) => job.state === "paused");
  const change = (chosen) => page.act(async () => {
    const answer = await put({ ...chosen, expect: expect(jobs) });
    if (answer.state === "refused") throw new Error(answer.blockers.map((b) => b.message).join("; "));
  });
  const drained = jobs.some((job) => job.state === "done") ? " The nodes that are drained return to service, empty." : "";
  const question = `Cancel the ${kind}${subject ? ` of ${subject}` : ""}? Partial copies are deleted; finished moves stay.${drained}`;
  return h("form", { id: `change-${identity(jobs)}`, class: "row", onsubmit: submitted((fields) => change(options(fields))) },
    h("input", { name: "rate", "aria-label": "New rate", placeholder: "New rate, or unlimited", required: true, autocomplete: "off" }),
    button("Set rate", { off: busy }),
    h("div", { class: "row push" },
      button("Pause", { off: busy || allPaused, onclick: press(() => change({ paused: true })) }),
      button("Resume", { off: busy || !somePaused, onclick: press(() => change({ paused: false })) }),
      cancelButton(page, work, `Cancel ${kind}`, question)));
}

function returnForm(page, work) {
  const { subject, jobs } = work;
  const question = `Return ${subject} to service? It is no longer safe to stop then, and stays empty until a rebalance.`;
  return h("div", { class: "row" },
    note(prose(`Once ${subject} is stopped, \`ebb node remove ${jobs.map((job) => job.node).join(" ")}\` forgets it.`)),
    h("span", { class: "push" }, cancelButton(page, work, "Return to service", question)));
}

export function controls(page, work) {
  if (!page.me.admin) return note(`Only an admin can start or change a ${work.kind}.`);
  const form = { none: planForm, cancelled: planForm, done: returnForm }[work.state] ?? changeForm;
  // When one form gives way to another, the focus waits here, where a second Enter does nothing.
  return h("section", { id: "controls", class: "card", tabindex: -1, "aria-label": `Controls of the ${work.kind}` },
    form(page, work),
    page.memory.failure && h("p", { class: "banner bad", role: "alert" }, prose(page.memory.failure)));
}
