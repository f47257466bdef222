// The console's pages. To add one, write its screen and give it a line here.
//
// A screen is {tab, load, view}. load(subject) fetches its data at each poll, and view(page) makes its elements.
import { audit } from "./audit.js";
import { drain } from "./drain.js";
import { group, groups } from "./groups.js";
import { nodes } from "./nodes.js";
import { rack } from "./rack.js";
import { rebalance } from "./rebalance.js";
import { partitions, topics } from "./topics.js";
import { transactions } from "./transactions.js";

// Each tab leads to the address of its name in lower case.
export const tabs = ["Nodes", "Topics", "Groups", "Transactions", "Audit"];

// The keys are what follows "#/" in an address, where * stands for the subject.
const screens = new Map([
  ["", nodes],
  ["nodes", nodes],
  ["drain/*", drain],
  ["rack/*", rack],
  ["rebalance", rebalance],
  ["topics", topics],
  ["topics/*", partitions],
  ["groups", groups],
  ["groups/*", group],
  ["transactions", transactions],
  ["audit", audit],
]);

// find returns an address's screen and subject. An address that leads nowhere has neither.
export function find(hash) {
  const [, section = "", subject] = hash.split("/");
  try {
    return { screen: screens.get(subject ? `${section}/*` : section), subject: subject && decodeURIComponent(subject) };
  } catch {
    return {}; // The subject has a % that escapes nothing.
  }
}
