// Debian's Firefox on a screen of its own, since no protocol can hand it a folder: that takes a real drag.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import playwright from "playwright-core";
import { eventually, PATIENCE_MS, programPath, ROOT, scratchFile } from "./harness.js";

const DRAG_SOURCE = join(ROOT, "server/dashboard/tests/drag_source.py");
const TALKS = ["ignore", "pipe", "ignore"];

function outputOf(child) {
  let text = "";
  child.stdout.on("data", (piece) => (text += piece));
  return () => text;
}

export class Firefox {
  downloads = scratchFile("firefox-downloads");

  async start() {
    mkdirSync(this.downloads);
    this.screen = spawn("Xvfb", ["-displayfd", "1", "-screen", "0", "1600x1000x24", "-nolisten", "tcp"], {
      stdio: TALKS,
    });
    const display = outputOf(this.screen);
    await eventually(display);
    this.env = { ...process.env, DISPLAY: `:${display().trim()}`, NO_AT_BRIDGE: "1" };
    this.browser = await playwright._bidiFirefox.launch({
      executablePath: process.env.FIREFOX ?? programPath("firefox-esr"),
      headless: false,
      env: this.env,
      firefoxUserPrefs: {
        "browser.download.dir": this.downloads,
        "browser.download.folderList": 2,
        // The daemon has an address, and the browser has no other host to talk to.
        "network.dns.disabled": true,
        "network.proxy.type": 0,
      },
    });
    return this;
  }

  async newPage() {
    const context = await this.browser.newContext({ ignoreHTTPSErrors: true, viewport: null });
    const page = await context.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    return page;
  }

  async stop() {
    await this.browser?.close();
    this.screen?.kill();
  }

  mouse(...words) {
    execFileSync("xdotool", words.map(String), { env: this.env });
  }

  /** Each program answers a move in its own time, so the mouse keeps moving until it has. */
  moveUntil(x, y, condition) {
    let step = 0;
    return eventually(async () => {
      this.mouse("mousemove", x + (step++ % 20), y);
      await pause(30);
      return condition();
    });
  }

  async drop(path, zone) {
    const source = spawn("/usr/bin/python3", [DRAG_SOURCE, path], { env: this.env, stdio: TALKS });
    const said = outputOf(source);
    try {
      const [x, y] = await zone.evaluate((element) => {
        element.scrollIntoView({ block: "center" });
        const { left, top } = element.getBoundingClientRect();
        window.dragPlaces = new Set();
        element.addEventListener("dragover", (event) => window.dragPlaces.add(event.x));
        return [window.mozInnerScreenX + left + 40, window.mozInnerScreenY + top + 40].map(Math.round);
      });
      await eventually(() => said().includes("map-event"));
      this.mouse("mousemove", 1510, 60, "mousedown", 1);
      await this.moveUntil(1540, 60, () => said().includes("drag-begin"));
      await this.moveUntil(x, y, () => zone.evaluate(() => window.dragPlaces.size > 3));
      this.mouse("mouseup", 1);
      await eventually(() => said().includes("drag-end"));
    } finally {
      if (source.kill()) await once(source, "exit");
    }
  }

  /** Firefox writes to NAME.part first. */
  async downloaded(name) {
    const isWhole = (names) => names.includes(name) && !names.some((each) => each.endsWith(".part"));
    await eventually(() => isWhole(readdirSync(this.downloads)) && readFileSync(join(this.downloads, name)).length);
    return readFileSync(join(this.downloads, name));
  }
}
