// The whole way of a user with a token, behind nginx with TLS, in both browsers.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { after, before, test } from "node:test";
import { downloaded, laidOut, open, pageTest, press, sees, signIn, VERIFIED } from "./browser.js";
import { Firefox } from "./firefox.js";
import { Daemon, scratchFile } from "./harness.js";
import { SLOW, splitModel } from "./models.js";
import { startNginx } from "./nginx.js";

const TOKEN = "t".repeat(32);
const daemon = new Daemon("--token-file", scratchFile("tokens", `team ${TOKEN}\n`));
let proxy;

before(async () => (proxy = await startNginx(await daemon.start())));
after(() => Promise.all([proxy?.kill(), daemon.kill()]));

async function assertIsItsResult(page, contents) {
  await sees(page.getByRole("region", { name: "Request" }), createHash("sha256").update(contents).digest("hex"));
}

pageTest(
  "behind nginx with TLS: a large upload, live progress, the graph and the download",
  async (page) => {
    const redirect = await fetch(`${proxy.plainUrl}/jobs`, { redirect: "manual" });
    assert.deepEqual([redirect.status, redirect.headers.get("location")], [308, "https://127.0.0.1/jobs"]);
    await signIn(page, TOKEN, proxy);
    const path = splitModel();
    await page.getByLabel("Model files").setInputFiles([path, `${path}.data`, scratchFile("more", "x".repeat(3e6))]);
    await press(page, "Optimize");
    await sees(page, VERIFIED);
    await assertIsItsResult(page, (await downloaded(page, () => press(page, "Download"))).contents);
    await press(page, "Copy as curl");
    assert.ok((await page.evaluate(() => navigator.clipboard.readText())).includes(`${proxy.url}/optimize`));
    await page.getByRole("link", { name: "Graph", exact: true }).click();
    await laidOut(page);

    await open(page, "", proxy);
    await page.getByLabel("Model files").setInputFiles(scratchFile("slow.onnx", SLOW));
    await press(page, "Optimize");
    await sees(page.locator("[aria-current=step]"), "Verifying");
    await press(page, "Cancel");
    await sees(page, "This job was cancelled");
  },
  { ignoreHTTPSErrors: true },
);

test("in Firefox: a folder is dropped, a file that changes is named, and the result is downloaded", async (t) => {
  const firefox = new Firefox();
  t.after(() => firefox.stop());
  const page = await (await firefox.start()).newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  await signIn(page, TOKEN, proxy);
  const [path, zone] = [splitModel(), page.getByRole("group", { name: "Model" })];
  const weights = readFileSync(`${path}.data`);
  writeFileSync(`${path}.data`, weights.subarray(1000));
  await firefox.drop(dirname(path), zone);
  await sees(zone, "export/net.onnx.data");
  writeFileSync(`${path}.data`, weights);
  await press(page, "Optimize");
  await sees(page.getByRole("alert"), "export/net.onnx.data has changed");

  await press(page, "Reset");
  await firefox.drop(dirname(path), zone);
  await sees(zone, "export/net.onnx.data");
  await press(page, "Optimize");
  await sees(page, VERIFIED);
  await press(page, "Download");
  await assertIsItsResult(page, await firefox.downloaded("net.lean.onnx"));
  await page.getByRole("link", { name: "Graph", exact: true }).click();
  await laidOut(page);
  assert.deepEqual(faults, []);
});
