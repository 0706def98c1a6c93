// The real daemon and a real Chromium. GRAPHLATHE_BINARY and CHROMIUM choose the programs.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const BINARY = process.env.GRAPHLATHE_BINARY ?? join(ROOT, "build/graphlathe");
export const PYTHON = join(ROOT, ".venv/bin/python");
export const PATIENCE_MS = 20_000;

const scratch = mkdtempSync(join(tmpdir(), "graphlathe-dashboard-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function scratchFile(name, contents) {
  const path = join(scratch, name);
  mkdirSync(dirname(path), { recursive: true });
  if (contents !== undefined) writeFileSync(path, contents);
  return path;
}

/** Among the programs of `make test-tools`, or the system's. */
export function programPath(name) {
  const env = { PATH: [join(ROOT, "build/tools/bin"), process.env.PATH, "/usr/sbin"].join(":") };
  const path = spawnSync("/bin/sh", ["-c", 'command -v "$0"', name], { env }).stdout.toString().trim();
  if (!path) throw new Error(`these tests need ${name}; install it, or run \`make test\``);
  return path;
}

export async function eventually(condition) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await condition()); await pause(20))
    if (Date.now() > deadline) throw new Error(`this never held: ${condition}`);
}

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? programPath("chromium");
  const noOtherHost = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args: [...noOtherHost, "--disable-gpu"] });
}

export class Daemon {
  constructor(...flags) {
    this.flags = ["--data", mkdtempSync(join(scratch, "data-")), ...flags];
  }

  /** A second start has the first one's address and jobs. */
  async start(...flags) {
    const listen = this.url ? new URL(this.url).host : "127.0.0.1:0";
    this.process = spawn(BINARY, ["serve", "--listen", listen, ...this.flags, ...flags], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    const log = [];
    this.url = await new Promise((resolve, reject) => {
      createInterface(this.process.stderr).on("line", (line) =>
        line.includes('"listening"') ? resolve(JSON.parse(line).url) : log.push(line),
      );
      this.process.on("close", () => reject(new Error(`the daemon did not start:\n${log.join("\n")}`)));
    });
    return this;
  }

  async kill() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }

  /** As the tenant of `this.token`, if that is set. */
  fetch(path, { headers, ...init } = {}) {
    const credentials = this.token && { Authorization: `Bearer ${this.token}` };
    return fetch(`${this.url}/${path}`, { ...init, headers: { ...credentials, ...headers } });
  }

  async get(path, init) {
    return (await this.fetch(path, init)).json();
  }

  /** `files` is a list of [role, name, contents]. Without `waits`, the job comes back as soon as it is accepted. */
  async post(path, files, options = {}, waits = true) {
    const body = new FormData();
    body.append("options", JSON.stringify(options));
    for (const [role, name, contents] of files) body.append(role, new Blob([contents]), name);
    const answer = await this.fetch(path, { method: "POST", body, headers: { Prefer: "respond-async" } });
    const job = await answer.json();
    if (!answer.ok) throw new Error(job.detail);
    return waits ? this.get(`jobs/${job.id}`, { headers: { Prefer: "wait=300" } }) : job;
  }

  compare(a, b, options) {
    return this.post(
      "verify",
      [
        ["a", "a.onnx", a],
        ["b", "b.onnx", b],
      ],
      options,
    );
  }

  optimize(name, contents, options, waits) {
    return this.post("optimize", [["model", name, contents]], options, waits);
  }
}
