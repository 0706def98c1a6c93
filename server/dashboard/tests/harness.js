// The real daemon and a real Chromium. GRAPHLATHE_BINARY and CHROMIUM choose the programs.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const BINARY = process.env.GRAPHLATHE_BINARY ?? join(ROOT, "build/graphlathe");
export const PATIENCE_MS = 60_000;

const scratch = mkdtempSync(join(tmpdir(), "graphlathe-dashboard-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export function scratchFile(name, contents) {
  const path = join(scratch, name);
  mkdirSync(dirname(path), { recursive: true });
  if (contents !== undefined) writeFileSync(path, contents);
  return path;
}

export function launchBrowser() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--no-proxy-server", "--disable-gpu"] });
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

  /** `files` is a list of [role, name, contents]. Without `waits`, the job comes back as soon as it is accepted. */
  async post(path, files, options = {}, waits = true) {
    const body = new FormData();
    body.append("options", JSON.stringify(options));
    for (const [role, name, contents] of files) body.append(role, new Blob([contents]), name);
    const answer = await fetch(`${this.url}/${path}`, { method: "POST", body, headers: { Prefer: "respond-async" } });
    const job = await answer.json();
    if (!answer.ok) throw new Error(job.detail);
    return waits ? (await fetch(`${this.url}/jobs/${job.id}`, { headers: { Prefer: "wait=300" } })).json() : job;
  }

  optimize(name, contents, options, waits) {
    return this.post("optimize", [["model", name, contents]], options, waits);
  }
}
