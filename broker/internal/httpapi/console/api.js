// The admin API. The login lives as long as the tab.

const patience = 15000; // ms: above the longest that a node waits for its quorum

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function logIn(user, password) {
  const bytes = new TextEncoder().encode(`${user}:${password}`);
  sessionStorage.setItem("login", `Basic ${btoa(String.fromCharCode(...bytes))}`);
}

export const logOut = () => sessionStorage.removeItem("login");

export const loggedIn = () => sessionStorage.getItem("login") !== null;

export async function call(method, path, body) {
  // With this header a 401 brings up no prompt of the browser's own.
  const headers = { "X-Requested-With": "fetch", "Content-Type": "application/json" };
  if (loggedIn()) headers.Authorization = sessionStorage.getItem("login");
  let response, document;
  try {
    response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(patience) });
    // The router itself refuses a path that it does not know, and does so in plain text.
    const plain = response.status === 404 && !response.headers.get("Content-Type")?.includes("json");
    document = plain ? { error: `${location.host} has no such address` } : await response.json();
  } catch {
    throw new Refusal(0, `${location.host} does not answer. Any other node serves this console too.`);
  }
  const refusedJob = [document].flat()[0]?.state === "refused";
  if (!response.ok && !refusedJob) throw new Refusal(response.status, document.error);
  return document;
}

export const get = (path) => call("GET", path);
