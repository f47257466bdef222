// An operator's round over TLS, with the slips and races that it must withstand. The tests run in order.
import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Cluster, password } from "./cluster.js";
import { assertReadable } from "./readable.js";
import { button, complaints, confirmAfter, go, leave, lines, logIn, markup, page, plan, see, shoot, tab, visit } from "./session.js";

const cluster = new Cluster();
const crawl = "1KiB/s", hour = 3600e3, week = 7 * 24 * hour;
// The zone is not a whole number of hours from UTC, and has no summer time.
const zone = { timezoneId: "Asia/Kolkata", locale: "en-US" }, zoneAhead = 5.5 * hour;
let landing;

// work describes a page that steers jobs, and the commands that do the same from elsewhere.
function work(title, hash, command, subject) {
  const ebb = (verb, ...flags) => cluster.ebb([command, ...verb, ...subject, ...flags]);
  const racks = command === "drain" ? ["--accept-fewer-racks"] : [];
  return {
    title, hash, kind: command,
    start: (...flags) => ebb([], "--detach", ...racks, ...flags),
    finish: () => ebb([], "--rate", "unlimited"),
    cancel: () => ebb(["cancel"]),
    // A drain's status exits with 3 while the node is not safe to stop.
    jobs: async () => [JSON.parse(await ebb(["status"], "--json").catch((error) => error.stdout))].flat(),
    async open() {
      await go("#/topics"); // This drops what an earlier test has typed.
      await see("h1", "Topics");
      await go(hash);
      await page.locator("#controls").waitFor();
    },
    async fill(fields) {
      if (command === "drain") await page.getByLabel("Accept fewer racks").check();
      for (const [label, text] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(text);
    },
  };
}

const lastNode = work("drain", "#/drain/4", "drain", ["4"]);
const drain = work("drain", "#/drain/2", "drain", ["2"]);
const rack = work("rack", "#/rack/east", "drain", ["--rack", "east"]);
const rebalance = work("rebalance", "#/rebalance", "rebalance", []);

const states = async (w) => [...new Set((await w.jobs()).map((job) => job.state))];
const ids = async (w) => (await w.jobs()).map((job) => job.id);
const typed = (at) => new Date(at + zoneAhead).toISOString().slice(0, 16);
const shown = (at) => page.evaluate((t) => new Date(t).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }), at);
const text = () => page.locator("main").textContent();
const focused = () => page.evaluate(() => document.activeElement.id || document.activeElement.innerText);
const settled = () => page.locator("#controls button:not([aria-disabled])").first().waitFor();

async function enter(name) {
  await page.locator("button:not([aria-disabled])", { hasText: name }).focus();
  await page.keyboard.press("Enter");
}

// Each poll waits for this on its way to the node.
let gate = async () => {};

// unaware changes the cluster, and then acts on a page whose polls have been held up since before the change.
async function unaware(change, act) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await new Promise((held) => {
    gate = () => {
      held();
      return released;
    };
  });
  await change().then(act).finally(release);
}

before(async () => {
  cluster.useTLS();
  for (const name of ["east", "east", "west", "west"]) await cluster.add(name);
  await cluster.ebb(["status", "--wait", "--nodes", "4"]);
  await cluster.ebb(["topic", "create", "orders", "-p", "4", "-r", "2"]);
  for (const p of [0, 1, 2, 3]) await cluster.ebb(["produce", "orders", "-p", p], lines(4000 + p));
  await cluster.ebb(["group", "seek", markup, "--to", "1500", "--topic", "orders", "-p", "0,1,2"]);
  landing = await visit(cluster, 1, zone);
  await page.route("**/v1/status", (route) => gate().then(() => route.continue()));
});

afterEach(() => assert.deepEqual(complaints.splice(0), []));

after(async () => {
  await leave();
  await cluster.close();
});

test("the console asks for a login over TLS", async () => {
  assert.equal((await landing.securityDetails()).subjectName, "ebb");
  await logIn("admin", "wrong");
  await page.getByRole("alert").waitFor();
  await assertReadable("login");
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
  await see("dd", "4 of 4");
  assert.equal(await focused(), "page");
});

test("a group shows the commit, the end and the lag of each partition", async () => {
  await tab("Groups");
  await see("td", "11,506");
  await assertReadable("groups");
  await page.getByRole("link", { name: markup }).click();
  await see("th", "Commit");
  assert.deepEqual(await page.locator("td").allTextContents(), [
    "orders/0", "1,500", "4,000", "2,500",
    "orders/1", "1,500", "4,001", "2,501",
    "orders/2", "1,500", "4,002", "2,502",
    "orders/3", "none", "4,003", "4,003",
  ]);
  assert.equal(await page.locator("h1 .name").textContent(), markup);
  assert.equal(await page.locator("main img, main script").count(), 0);
  await assertReadable("group");
});

async function cancelTooLate(w) {
  await w.start("--rate", crawl);
  await w.open();
  await confirmAfter(`Cancel ${w.kind}`, w.finish);
  await see("[role=alert]", "has finished in the meantime");
  assert.deepEqual(await states(w), ["done"]);
}

test("drain: a cancel that is confirmed after the end leaves the node drained", () => cancelTooLate(lastNode));

test("a node that is returned to service leads to a rebalance", async () => {
  await button("Return to service").click();
  await see("#refill", "Node 4 is back in service, with 0 replicas");
  await assertReadable("returned");
  await tab("Nodes");
  await see("#refill", "Node 4 holds no replica");
  await page.getByRole("link", { name: "Plan a rebalance" }).click();
  await plan("");
  await see("td", /^0 → [1-9]/);
});

for (const w of [rebalance, drain, rack]) {
  const start = `Start ${w.kind}`;

  test(`${w.title}: a start that has passed is refused in the command line's words`, async () => {
    const past = Date.now() - 2 * hour, before = await ids(w);
    const refusal = await w.start("--at", `${typed(past)}+05:30`).then(assert.fail, (error) => error.message);
    const [words] = refusal.match(/the start at .* has passed/);
    await w.open();
    await w.fill({ "Start at": typed(past) });
    await plan("");
    await see("[role=alert]", words);
    assert.ok(await button(start).isDisabled());
    assert.deepEqual(await ids(w), before);
  });

  test(`${w.title}: a job for next week shows its start, and its receipt that nothing moved`, async () => {
    const at = Date.now() + week, when = await shown(at);
    await w.fill({ "Start at": typed(at) });
    await plan("");
    await see("h1", "planned");
    assert.ok((await text()).includes(when), "the plan has the start");
    await button(start).click();
    await see("h1", "scheduled");
    assert.ok((await text()).includes(when), "the job has the start");
    assert.doesNotMatch(await text(), /Time left|\d m?s left/);
    await shoot(`${w.title}-scheduled`);
    await button(`Cancel ${w.kind}`).click();
    await see("main", /nothing moved/i);
    assert.doesNotMatch(await text(), /Fewest current copies|Took/);
  });

  test(`${w.title}: a deadline and a latency goal are shown, also on a narrow screen`, async () => {
    const goals = /deadline.*max latency ?50 ms/i;
    await w.fill({ "Start at": "", "or finish within": "100h", "Max latency": "50ms" });
    await enter("Plan");
    await see("h1", "planned");
    await settled();
    assert.equal(await focused(), "Plan");
    assert.match(await text(), goals);
    await assertReadable(`${w.title}-plan`);
    await enter(start);
    await see("h1", "running");
    assert.match(await text(), goals);
    await assertReadable(`${w.title}-running`);
    await see("main", /[Dd]eadline ?[A-Z]/); // It is a date once the job's clock has started.
    const [{ deadline }] = (await w.jobs()).filter((job) => job.deadline);
    await see("main", await shown(deadline));
  });

  test(`${w.title}: the focus stays where Enter was pressed`, async () => {
    assert.equal(await focused(), "controls", "the button that started the job is gone");
    await page.keyboard.press("Tab");
    await page.keyboard.type(crawl);
    await enter("Set rate");
    await page.locator("main", { hasText: /deadline/i }).waitFor({ state: "detached" });
    await settled();
    assert.equal(await focused(), "Set rate");
    for (const [name, state, next] of [["Pause", "paused", "Resume"], ["Resume", "running", `Cancel ${w.kind}`]]) {
      await enter(name);
      await see("h1", state);
      await settled();
      assert.equal(await focused(), name);
      await page.keyboard.press("Tab");
      assert.equal(await focused(), next);
    }
  });

  test(`${w.title}: a second click on Pause does not resume`, async () => {
    await button("Pause").hover();
    const changes = [], note = (request) => request.method() !== "GET" && changes.push(request.postDataJSON().paused);
    page.on("request", note);
    // The second click comes once the page has taken in the first, which is the worst moment.
    for (const clickCount of [1, 2, 1]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await see("h1", "paused");
      await settled();
    }
    assert.deepEqual(await states(w), ["paused"]);
    page.off("request", note);
    assert.deepEqual(changes, [true]);
  });

  test(`${w.title}: a rate for a job that was cancelled elsewhere starts nothing`, async () => {
    const before = await ids(w);
    await page.getByLabel("New rate").fill("2KiB/s");
    await unaware(w.cancel, () => button("Set rate").click());
    await see("[role=alert]", "has been cancelled in the meantime");
    assert.deepEqual([await states(w), await ids(w)], [["cancelled"], before]);
  });

  test(`${w.title}: Start does not steer a job that was started elsewhere`, async () => {
    await w.fill({});
    await plan("unlimited");
    await see("h1", "planned");
    await settled();
    await unaware(() => w.start("--rate", crawl), () => button(start).click());
    await see("[role=alert]", "has been declared in the meantime");
    assert.deepEqual([...new Set((await w.jobs()).map((job) => job.rate_limit))], [1024]);
    await w.cancel();
  });
}

test("the second click of a double click does not press what the first has brought up", async () => {
  await drain.open();
  await plan(crawl);
  await button("Start drain").click();
  await button("Pause").hover();
  await settled();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await settled();
  assert.notDeepEqual(await states(drain), ["paused"]);
  await drain.cancel();
});

test("rebalance: a cancel that is confirmed after the end says so", async () => {
  await cancelTooLate(rebalance);
  await tab("Nodes");
  await see("dd", "4 of 4");
  assert.equal(await page.locator("#refill").count(), 0);
});

test("rack: a cancel that is confirmed after the end leaves the nodes drained", async () => {
  await cancelTooLate(rack);
  await button("Return to service").click();
  await see("#refill", /Node 1 is back in service.* Node 2 is back in service/);
});

test("the last page of a list keeps the focus on Next", async () => {
  await cluster.ebb(["topic", "create", "sixty", "-p", "60", "-r", "3"]);
  await go("#/topics/sixty");
  await enter("Next");
  await see("span", "51–60 of 60");
  assert.equal(await focused(), "Next");
});

test("the audit trail shows the round, and a client's text stays text", async () => {
  await cluster.ebb(["quota", "set", "--client-id", markup, "--produce", "1MiB/s"]);
  await cluster.ebb(["topic", "create", "brief"]);
  await cluster.ebb(["topic", "delete", "brief"]);
  await tab("Audit");
  await see("tr:first-child td", "delete topic brief");
  await see("td", markup);
  await assertReadable("audit");
  const lineCounts = await page.locator("td[data-heading=User] bdi").evaluateAll((all) => all.map((user) => user.getClientRects().length));
  assert.deepEqual([...new Set(lineCounts)], [1]);
  await page.getByLabel("Filter entries").fill("cancel job");
  await see("tr:first-child td", /^cancel job/);
  await see("td .badge", "refused");
  assert.deepEqual([...new Set(await page.locator("td[data-heading=User]").allTextContents())], ["admin"]);
});

test("what does not exist is not found, and the cluster stays healthy", async () => {
  await cluster.ebb(["status", "--wait"]);
  for (const [hash, why] of [
    ["#/drain/99", "no node 99"], ["#/drain/abc", "not a node id"], ["#/topics/nothing", "no topic"], ["#/topics/..", "no such address"],
    ["#/groups/nobody", "no group"], ["#/rack/north", "no rack"], ["#/rack/%", "no such page"], ["#/drain", "no such page"],
  ]) {
    await go(hash);
    await see(`main[id="page${hash}"] p`, why);
    assert.equal(await page.locator("h1").textContent(), "Not found");
    await see("header .badge", /^healthy$/);
  }
});

test("a node that was killed is down, and nowhere active", async () => {
  await cluster.kill(4);
  await tab("Nodes");
  await see("td .badge", "down");
  assert.deepEqual(await page.locator("td[data-heading=State]").allTextContents(), ["active", "active", "active", "down"]);
  await assertReadable("nodes");
  await go("#/drain/4");
  await see("h1 .badge.bad", "node down");
  await go("#/topics/orders");
  await see("td .badge.bad", "4 down");
  await assertReadable("partitions");
});
