// A browser that looks at a cluster's console, and what the tests do with it.
import { randomBytes } from "node:crypto";
import { chromium } from "playwright-core";

export const markup = `<img src=x onerror="window.owned=1"><script>window.owned=1</script> & 'a/b' \`c\``;

// lines makes records of 1,000 bytes that do not compress.
export const lines = (n) => Array.from({ length: n }, () => `${randomBytes(750).toString("base64")}\n`).join("");

export const desktop = { width: 1280, height: 900 };

// complaints has every script error, and every request to another origin.
export const complaints = [];

export let page;
let browser;
let pending = Promise.resolve(); // what must happen before a question is confirmed

// visit opens the console of a node. The browser trusts the cluster's certificate, and no other that is self-signed.
export async function visit(cluster, id, options = {}) {
  const trust = cluster.publicKeyHash ? [`--ignore-certificate-errors-spki-list=${cluster.publicKeyHash}`] : [];
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic", ...trust] });
  page = await browser.newPage({ viewport: desktop, ...options });
  page.setDefaultTimeout(Number(process.env.PATIENCE_MS ?? 90000));
  const origin = cluster.origin(id);
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on("console", (m) => m.type() === "error" && !m.text().startsWith("Failed to load resource") && complaints.push(m.text()));
  page.on("request", (r) => r.url().startsWith(origin) || complaints.push(`asked for ${r.url()}`));
  page.on("dialog", (dialog) => Promise.allSettled([pending]).then(() => dialog.accept()));
  return page.goto(origin);
}

export const leave = () => browser?.close();

// confirmAfter presses a button, and confirms its question only once something else has happened.
export async function confirmAfter(name, meanwhile) {
  const asked = page.waitForEvent("dialog");
  pending = asked.then(meanwhile);
  await Promise.all([button(name).click(), pending]);
}

export const button = (name) => page.getByRole("button", { name, exact: true });
export const tab = (name) => page.getByRole("navigation").getByRole("link", { name }).click();
export const go = (hash) => page.evaluate((to) => (location.hash = to), hash);
export const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
export const shoot = (name, options) => page.screenshot({ path: `screenshots/${name}.png`, ...options });

export async function logIn(user, secret) {
  await page.getByLabel("User").fill(user);
  await page.getByLabel("Password").fill(secret);
  await button("Log in").click();
}

export async function plan(rate) {
  await page.getByLabel("Rate", { exact: true }).fill(rate);
  await button("Plan").click();
}
