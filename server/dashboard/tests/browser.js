// What the test files share: a page that fails its test on any script error, policy violation or foreign request.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { after, before, test } from "node:test";
import { Daemon, launchBrowser, PATIENCE_MS } from "./harness.js";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

export const VERIFIED = "The result computes the same as your model";

let browser;
export const daemon = new Daemon();

before(async () => ([browser] = await Promise.all([launchBrowser(), daemon.start()])));
after(() => Promise.all([browser?.close(), daemon.kill()]));

export function pageTest(name, body, contextOptions = {}) {
  test(name, async (t) => {
    const context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"], ...contextOptions });
    t.after(() => context.close());
    const page = await context.newPage();
    const faults = [];
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => {
      if (dialog.type() !== "beforeunload") faults.push(`a script opened a dialog: ${dialog.message()}`);
      return dialog.dismiss();
    });
    page.on("console", (line) => line.text().includes("Content Security Policy") && faults.push(line.text()));
    page.on(
      "request",
      (request) => /^(blob:)?https?:\/\/127\.0\.0\.1:/.test(request.url()) || faults.push(request.url()),
    );
    await body(page, t);
    assert.deepEqual(faults, []);
  });
}

/** A daemon for one test alone. */
export async function ownDaemon(t, ...flags) {
  const own = await new Daemon(...flags).start();
  t.after(() => own.kill());
  return own;
}

export function open(page, path, at = daemon) {
  return page.goto(`${at.url}/#/${path}`);
}

export function sees(scope, text) {
  return scope.getByText(text).filter({ visible: true }).first().waitFor();
}

export function follow(scope, name) {
  return scope.getByRole("link", { name }).first().click();
}

export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

export function choose(page, label, name, text) {
  return page.getByLabel(`${label} files`).setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(text) });
}

export function option(page, name) {
  return page.locator(`#option-${name}`);
}

export async function signIn(page, token, at) {
  await open(page, "", at);
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
  await option(page, "shapes").waitFor();
}

export function laidOut(page) {
  return page.locator(".panes[aria-busy=false] .box").first().waitFor();
}

export async function openGraph(page, contents, options) {
  const job = await daemon.optimize("net.onnx", contents, options);
  await open(page, `jobs/${job.id}/graph`);
  await laidOut(page);
  return job;
}

export function rowCountIs(page, count) {
  return page.waitForFunction((wanted) => document.querySelectorAll(".jobs tbody tr").length === wanted, count);
}

/** The job whose page is in sight. */
export function jobShown(page, at = daemon) {
  return at.get(/jobs\/\w+/.exec(page.url())[0]);
}

/** A pane of the graph, a card, or a part of the details. */
export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const details = (page) => page.getByRole("complementary");

export async function find(page, words) {
  await page.getByLabel("Find a node").fill(words);
  await page.keyboard.press("Enter");
  await page.locator(".details:focus").waitFor();
  await page.locator(".box.selected:not(.folded)").first().waitFor();
}

export async function downloaded(page, action) {
  const [download] = await Promise.all([page.waitForEvent("download"), action()]);
  return { name: download.suggestedFilename(), contents: readFileSync(await download.path()) };
}

/** In both themes. */
export async function assertAccessible(page) {
  await page.evaluate(AXE);
  for (const [colorScheme, runOnly] of [
    ["light", undefined],
    ["dark", ["color-contrast", "link-in-text-block"]],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.locator(`html[data-theme=${colorScheme}]`).waitFor();
    const { violations } = await page.evaluate(
      (only) => window.axe.run({ ...(only && { runOnly: only }), resultTypes: ["violations"] }),
      runOnly,
    );
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${colorScheme}: ${id} at ${nodes[0].html}`),
      [],
    );
  }
}
