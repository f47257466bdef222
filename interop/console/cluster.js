// A secured cluster of ebb processes on loopback.
import { execFile, execFileSync, spawn } from "node:child_process";
import { createHash, randomUUID, X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const password = `pässword:${randomUUID()}`;

export class Cluster {
  addresses = [];
  publicKeyHash; // of its certificate, if it has one
  #dir = mkdtempSync(join(tmpdir(), "ebb-console-"));
  #env = { ...process.env, EBB_CLUSTER_SECRET: randomUUID(), EBB_ADMIN_PASSWORD: password, EBB_PASSWORD: password };
  #nodes = [];

  // useTLS gives the nodes that are added from now on, and every command, a self-signed certificate.
  useTLS() {
    const key = join(this.#dir, "key.pem"), cert = join(this.#dir, "cert.pem");
    const subject = ["-subj", "/CN=ebb", "-addext", "subjectAltName=IP:127.0.0.1"];
    execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject, "-keyout", key, "-out", cert], { stdio: "pipe" });
    Object.assign(this.#env, { EBB_TLS_CERT: cert, EBB_TLS_KEY: key, EBB_TLS_CA: cert });
    const publicKey = new X509Certificate(readFileSync(cert)).publicKey.export({ type: "spki", format: "der" });
    this.publicKeyHash = createHash("sha256").update(publicKey).digest("base64");
  }

  origin(id) {
    return `${this.publicKeyHash ? "https" : "http"}://${this.addresses[id - 1]}/`;
  }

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
      const ended = (error, stdout) => (error ? reject(Object.assign(error, { stdout })) : resolve(stdout));
      const child = execFile(process.env.EBB, args, { env: this.#env, maxBuffer: 1 << 30 }, ended);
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
