// One operator's session, in order. It leaves pictures in screenshots/.
import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import { Cluster, password } from "./cluster.js";
import { button, complaints, go, leave, lines, logIn, markup, page, plan, see, shoot, tab, visit } from "./session.js";

const records = 96000;

const cluster = new Cluster();

const drainStatus = async () => {
  const headers = { Authorization: `Basic ${Buffer.from(`admin:${password}`).toString("base64")}` };
  return (await fetch(`http://${cluster.addresses[0]}/v1/drains/4`, { headers })).json();
};

// editStatus changes each status on its way to the page. The latest edit is the one that applies.
const editStatus = (edit) => page.route("**/v1/status", async (route) => {
  const status = await (await route.fetch()).json();
  edit(status);
  await route.fulfill({ json: status });
});

before(async () => {
  for (const rack of ["a", "a", "b & c/d", "b & c/d"]) await cluster.add(rack);
  await cluster.ebb(["status", "--wait", "--nodes", "4"]);
  await cluster.ebb(["topic", "create", "orders", "-p", "12"]);
  await cluster.ebb(["produce", "orders"], lines(records));
  await cluster.ebb(["group", "seek", markup, "--to", "beginning", "--topic", "orders"]);
  await cluster.ebb(["user", "create", "viewer"], password);
  await cluster.ebb(["acl", "allow", "viewer", "describe", "--cluster"]);
  await visit(cluster, 2);
});

afterEach(() => assert.deepEqual(complaints.splice(0), []));

after(async () => {
  await leave();
  await cluster.close();
});

test("a wrong password is refused, and a reader gets no buttons", async () => {
  await logIn("admin", "wrong");
  await page.getByRole("alert").waitFor();
  await shoot("login");
  await logIn("viewer", password);
  await page.getByRole("link", { name: "Show" }).last().click();
  await see("p", "Only an admin");
  assert.equal(await page.locator("main button").count(), 0);
  await button("Log out").click();
  await logIn("admin", password);
  await button("Plan").waitFor();
});

test("a group's name stays text, and its lag is what was produced", async () => {
  await tab("Groups");
  await see("td", records.toLocaleString("en"));
  assert.equal(await page.locator("td .name").first().textContent(), markup);
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.equal(await page.evaluate(() => window.owned), undefined);
  await shoot("groups");
});

test("each node shows its version, and an unfinished upgrade raises no alarm", async () => {
  const { version } = JSON.parse(await cluster.run(["version", "--json"]));
  const versions = () => page.locator("td .name").allTextContents();
  await tab("Nodes");
  await see("dd", "4 of 4");
  assert.deepEqual(await versions(), Array(4).fill(version));
  assert.equal(await page.locator("#upgrade").count(), 0);

  await editStatus((status) => {
    Object.assign(status, { level: 1, upgrade_unfinished: true });
    status.nodes[2].version = "";
    status.nodes[3].version = markup;
  });
  await see("#upgrade", "still at level 1");
  assert.equal(await page.locator("#upgrade code").textContent(), "ebb upgrade status");
  assert.deepEqual(await versions(), [version, version, "unknown", markup]);
  assert.equal(await page.locator("main img, main script, [role=alert], .warn, .bad").count(), 0);
  await see("header .badge", /^healthy$/);
  await shoot("upgrade");

  // A node of level 1 knows none of these fields.
  await editStatus((status) => {
    delete status.level;
    delete status.upgrade_unfinished;
    for (const node of status.nodes) delete node.version;
  });
  await page.locator("#upgrade").waitFor({ state: "detached" });
  assert.deepEqual(await versions(), Array(4).fill("unknown"));
  await page.unrouteAll({ behavior: "wait" });
  await see("td .name", version);
});

test("a relief and a filling disk are named, and raise no alarm", async () => {
  const relief = { ...(await drainStatus()), kind: "relief", node: -1, state: "running" };
  await editStatus((status) => {
    status.jobs = [relief];
    status.problems = [{ code: "disk_filling", message: "the disk of node 4 is filling", remedy: "nothing", partitions: [] }];
  });
  await see("td", "relief of filling disks");
  await see(".badge.warn", "disk_filling");
  await page.unrouteAll({ behavior: "wait" });
});

test("an open transaction shows its age and its id as text, until it is aborted", async (t) => {
  const oldest = page.locator(".figures div", { hasText: "Oldest transaction" }).locator("dd");
  assert.equal(await oldest.textContent(), "none");
  const writer = cluster.begin(["produce", "orders", "-p", "3", "--atomic", "--transactional-id", markup, "--transaction-timeout", "15m"], "aborted\n");
  t.after(writer.end);
  await see("dd", /\d m?s\s*orders\/3/);
  await oldest.getByRole("link").click();
  await see("td", "Ongoing");
  assert.deepEqual(await page.locator("td .name").allTextContents(), [markup, "orders/3"]);
  assert.equal(await page.locator("main img, main script").count(), 0);
  await cluster.ebb(["txn", "abort", markup]);
  await see("p", "There are no transactions");
  writer.end();
  assert.equal(await writer.exited, 3);

  const hanging = [{ topic: "orders", partition: 3, producer_id: 17, producer_epoch: 0, first_offset: 1234, age_seconds: 3900 }];
  await page.route("**/v1/transactions", (route) => route.fulfill({ json: { transactions: [], hanging, incomplete: true } }));
  await see("td", "1 h 5 min");
  await see("code", "ebb txn abort --producer");
  await see(".banner.warn", "may be missing");
  await shoot("transactions");
  await page.unrouteAll({ behavior: "wait" });
  await tab("Nodes");
  await see("dd", /^none$/);
});

test("a rack is refused, planned, steered and returned to service as a whole", async () => {
  await cluster.ebb(["topic", "alter", "orders", "-r", "2"]);
  await page.getByRole("link", { name: "b & c/d" }).first().click();
  await plan("1 KiB/s");
  await see("li", "fewer racks");
  assert.ok(await button("Start drain").isDisabled());
  await page.getByLabel("Accept fewer racks").check();
  await plan("1 KiB/s");
  await see("#verdict", "can be done");
  await shoot("rack");
  await button("Start drain").click();
  await button("Pause").click();
  await see("h1", "paused");
  assert.equal((await drainStatus()).state, "paused");
  await button("Cancel drain").click();
  await button("Plan").waitFor();
  assert.equal((await drainStatus()).state, "cancelled");
  await cluster.ebb(["topic", "alter", "orders", "-r", "3"]);
});

test("a plan changes nothing, and a bad value is explained", async () => {
  await tab("Nodes");
  await see("dd", "4 of 4");
  await shoot("nodes");
  await page.getByRole("link", { name: "Plan…" }).last().click();
  await plan("<b>fast</b>");
  await see("[role=alert]", "<b>fast</b>");
  await page.getByLabel("Exclude nodes").fill("1, 2");
  await plan("");
  await see("li", "no_receiver");
  assert.ok(await button("Start drain").isDisabled());
  await shoot("refused");
  await page.getByLabel("Exclude nodes").fill("");
  await page.getByLabel("Only to nodes").fill("1");
  await plan("");
  await see("li", "no node in --to can take a copy");
  await page.getByLabel("Only to nodes").fill("");
  await plan("100 KiB/s");
  await see("#verdict", "can be done");
  assert.equal(await page.locator(".stream").count(), 3);
  assert.equal((await drainStatus()).state, "cancelled");
  await shoot("plan");
});

test("a drain is started, paused, resumed and cancelled", async () => {
  await button("Start drain").click();
  await button("Pause").click();
  await see("h1", "paused");
  assert.equal((await drainStatus()).rate_limit, 100 << 10);
  await button("Resume").click();
  await see("h1", "running");
  await button("Cancel drain").click();
  await see("h2", "Receipt of the cancelled drain");
  assert.equal((await drainStatus()).state, "cancelled");
});

test("a drain is given a new rate and runs until the node is safe to stop", async () => {
  await plan("2MiB/s");
  await button("Start drain").click();
  await see("dd", /^[1-9]\d%/);
  await page.getByLabel("New rate").fill("4MiB/s");
  await button("Set rate").click();
  await see("small", "limit 4 MiB/s");
  await see("dd", /^[4-9]\d%/);
  assert.match(await page.locator("#verdict").textContent(), /^Not safe to stop/);
  await shoot("drain");
  await see("#verdict", /^Safe to stop/);
  await cluster.ebb(["drain", "status", "4"]);
  await see("dt", "Copies verified");
  await page.emulateMedia({ colorScheme: "dark" });
  await shoot("done");
  await page.emulateMedia({ colorScheme: "light" });
});

test("a rebalance is previewed and run, and then has nothing to do", async () => {
  await button("Return to service").click();
  await button("Plan").waitFor();
  await tab("Nodes");
  await page.getByRole("link", { name: "Rebalance…" }).click();
  await plan("unlimited");
  await see("#verdict", "can be done");
  await see("td", /^0 → [1-9]/);
  await see("td", "evens out the topic's replicas");
  await shoot("rebalance");
  await button("Start rebalance").click();
  await see("h1", "done");
  await plan("");
  await see("#verdict", "Nothing to do");
  assert.ok(await button("Start rebalance").isDisabled());
});

test("no record is lost with a drained node", async () => {
  await cluster.ebb(["drain", "4"]);
  await cluster.kill(4);
  assert.equal((await cluster.ebb(["consume", "orders", "-o", "beginning", "-e", "-f", "."])).length, records);
});

test("10,000 partitions are shown a page at a time", async (t) => {
  await cluster.ebb(["topic", "create", "wide", "-p", "10000"]);
  await cluster.ebb(["status", "--wait"]);
  await tab("Topics");
  await see("td", "10,000");
  await shoot("topics");
  const began = performance.now();
  await page.getByRole("link", { name: "wide" }).click();
  await see("span", "1–50 of 10,000");
  t.diagnostic(`the first page took ${Math.round(performance.now() - began)} ms`);
  assert.equal(await page.locator("tbody tr").count(), 50);
  await shoot("partitions");
  await page.getByLabel("Filter partitions").fill("9999");
  await see("span", "1–1 of 1");
});

test("a verdict is withdrawn when the node stops answering", async () => {
  await go("#/drain/4");
  await see("#verdict", /^Safe to stop/);
  await cluster.kill(2);
  await see("#verdict", /^Not known/);
  await see("[role=alert]", "does not answer");
});
