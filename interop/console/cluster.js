// A secured cluster of ebb processes on loopback.
import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const password = `pässword:${randomUUID()}`;

export class Cluster {
  addresses = [];
  #dir = mkdtempSync(join(tmpdir(), "ebb-console-"));
  #env = { ...process.env, EBB_CLUSTER_SECRET: randomUUID(), EBB_ADMIN_PASSWORD: password, EBB_PASSWORD: password };
  #nodes = [];

  async add(rack) {
    const id = this.#nodes.length + 1, joining = id > 1 ? ["--join", this.addresses[0]] : [];
    const args = ["serve", "--id", id, "--data-dir", join(this.#dir, `d${id}`), "--rack", rack, "--listen", "127.0.0.1:0", "--max-disk", "2GiB", "--log-format", "json", ...joining];
    const child = spawn(process.env.EBB, args, { env: this.#env, stdio: ["ignore", "ignore", "pipe"] });
    const exited = once(child, "close"), log = [];
    this.#nodes.push({ child, exited });
    this.addresses.push(await new Promise((resolve, reject) => {
      createInterface(child.stderr).on("line", (line) => (line.includes('"msg":"serving"') ? resolve(JSON.parse(line).address) : log.push(line)));
      exited.then(() => reject(new Error(`node ${id} ended:\n${log.join("\n")}`)), reject);
    }));
  }

  // ebb runs a client command as the admin, and fails unless it exits 0.
  ebb(args, input) {
    return this.run([...args, "--brokers", this.addresses[0], "--user", "admin"], input);
  }

  // begin starts a client command whose input stays open. Its exited is the exit code.
  begin(args, input) {
    const child = spawn(process.env.EBB, [...args, "--brokers", this.addresses[0], "--user", "admin"], { env: this.#env, stdio: ["pipe", "ignore", "ignore"] });
    child.stdin.write(input);
    return { end: () => child.stdin.end(), exited: once(child, "close").then(([code]) => code) };
  }

  // run runs any command, and fails unless it exits 0.
  run(args, input = "") {
    return new Promise((resolve, reject) => {
      const child = execFile(process.env.EBB, args, { env: this.#env, maxBuffer: 1 << 30 }, (error, stdout) => (error ? reject(error) : resolve(stdout)));
      child.stdin.on("error", () => {}); // the exit code tells
      child.stdin.end(input);
    });
  }

  kill(id) {
    this.#nodes[id - 1].child.kill("SIGKILL");
    return this.#nodes[id - 1].exited;
  }

  async close() {
    await Promise.all(this.#nodes.map((_, i) => this.kill(i + 1)));
    rmSync(this.#dir, { recursive: true });
  }
}
