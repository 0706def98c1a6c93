// node tests/benchmark.js [MODEL...]: how soon the graph view appears, and whether the page keeps answering.
// Without a model it measures a chain of 20,000 nodes.
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { Daemon, launchBrowser } from "./harness.js";
import { chain } from "./models.js";

const PAN_FRAMES = 60;

/** Processor time says more than wall time on a busy machine. The browser's covers the layout worker and painting. */
async function clocksOf(browser, page) {
  const [whole, tab] = [await browser.newBrowserCDPSession(), await page.context().newCDPSession(page)];
  await tab.send("Performance.enable", { timeDomain: "threadTicks" });
  return async () => ({
    "wall, s": performance.now() / 1000,
    "browser CPU, s": (await whole.send("SystemInfo.getProcessInfo")).processInfo.reduce(
      (sum, each) => sum + each.cpuTime,
      0,
    ),
    "page thread CPU, s": (await tab.send("Performance.getMetrics")).metrics.find(({ name }) => name === "TaskDuration")
      .value,
  });
}

/** A browser that has just started is still busy with itself. */
async function untilIdle(page, readClocks) {
  for (let earlier = -1, now = 0; now - earlier > 0.02;) {
    await page.waitForTimeout(1000);
    [earlier, now] = [now, (await readClocks())["browser CPU, s"]];
  }
}

async function timed(page, readClocks, action) {
  await page.evaluate(() => (window.longestTask = 0));
  const start = await readClocks();
  await action();
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await page.waitForFunction(() => document.querySelector(".panes[aria-busy=false] .scene rect"), null, {
    polling: 50,
  });
  const spent = Object.entries(await readClocks()).map(([clock, seconds]) => [
    clock,
    +(seconds - start[clock]).toFixed(2),
  ]);
  return {
    ...Object.fromEntries(spent),
    "longest task, ms": await page.evaluate(() => Math.round(window.longestTask)),
  };
}

function pan(page) {
  return page.evaluate(async (frames) => {
    for (let frame = 0; frame < frames; frame++) {
      document.querySelector(".surface").dispatchEvent(new WheelEvent("wheel", { deltaY: -40, cancelable: true }));
      await new Promise(requestAnimationFrame);
    }
  }, PAN_FRAMES);
}

async function measure(browser, daemon, name, contents) {
  const job = await daemon.optimize(name, contents, { verify: "off" });
  if (job.error) throw new Error(job.error.detail);
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  page.setDefaultTimeout(300_000);
  await page.goto(`${daemon.url}/#/jobs/${job.id}`);
  await page.evaluate(() => {
    const record = (list) =>
      (window.longestTask = Math.max(window.longestTask, ...list.getEntries().map((task) => task.duration)));
    new PerformanceObserver(record).observe({ type: "longtask" });
  });
  const click = (label) => () => page.getByLabel(label, { exact: true }).dispatchEvent("click");
  const steps = {
    "first view": () => page.getByRole("link", { name: "Graph", exact: true }).dispatchEvent("click"),
    "go to the last change": click("Previous change"),
    "unfold all": click("Unfold all"),
    [`pan for ${PAN_FRAMES} frames`]: () => pan(page),
    "fit it all": click("Fit the whole graph"),
  };
  const figures = {};
  const readClocks = await clocksOf(browser, page);
  await page.getByRole("link", { name: "Graph", exact: true }).waitFor();
  await untilIdle(page, readClocks);
  for (const [step, action] of Object.entries(steps)) figures[step] = await timed(page, readClocks, action);
  console.log(`${name}: ${job.report.before.nodes} nodes before, ${job.report.after.nodes} after`);
  console.table(figures);
  await page.close();
}

const paths = process.argv.slice(2);
const models = paths.length ? paths.map((path) => [basename(path), readFileSync(path)]) : [["chain", chain(4000)]];
const [browser, daemon] = await Promise.all([launchBrowser(), new Daemon().start()]);
try {
  for (const [name, contents] of models) await measure(browser, daemon, name, contents);
} finally {
  await Promise.all([browser.close(), daemon.kill()]);
}
