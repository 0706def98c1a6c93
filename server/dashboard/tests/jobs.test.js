import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  assertAccessible,
  daemon,
  downloaded,
  follow,
  open,
  ownDaemon,
  pageTest,
  press,
  rowCountIs,
  sees,
} from "./browser.js";
import { ROOT, scratchFile } from "./harness.js";
import { EXAMPLE, SLOW, unpacked, WASTEFUL } from "./models.js";

pageTest("the list is live, paged, searched and filtered, and its jobs cancelled and deleted", async (page, t) => {
  const idle = await ownDaemon(t, "--workers", "0");
  await open(page, "jobs", idle);
  await sees(page, "No jobs yet");
  for (let step = 0; step < 23; step++)
    await idle.optimize(`net${step}.onnx`, WASTEFUL, { seed: step, labels: { step } }, false);
  await sees(page, "net22.onnx");
  await rowCountIs(page, 20);
  await sees(page.locator(".strip dd").first(), /^23/);
  await press(page, "Older");
  await rowCountIs(page, 3);
  await page.reload();
  await sees(page, "Page 2");
  await rowCountIs(page, 3);
  await assertAccessible(page);

  await page.getByLabel("Search jobs").fill("net17");
  await rowCountIs(page, 1);
  await press(page.getByRole("row", { name: "net17.onnx" }), "Cancel");
  await page.getByLabel("Search jobs").fill("");
  await rowCountIs(page, 20);
  await page.getByLabel("State").selectOption("cancelled");
  await rowCountIs(page, 1);
  await press(page.getByRole("row", { name: "net17.onnx" }), "Delete");
  await press(page.getByRole("dialog"), "Delete");
  await sees(page, "No job matches");
});

pageTest("labels match exactly, and the dialog keeps to its job while the list moves", async (page, t) => {
  const idle = await ownDaemon(t, "--workers", "0");
  const post = (run, step) => idle.optimize(`net${run}-${step}.onnx`, WASTEFUL, { labels: { run, step } }, false);
  const [doomed] = [await post(1, 5), await post(1, 50), await post(10, 5), await post(19, 5)];
  await open(page, "jobs", idle);
  await follow(page, /^run=1$/);
  await rowCountIs(page, 2);
  await follow(page, /^step=5$/);
  await rowCountIs(page, 1);
  await page.getByLabel("Labels").fill("");
  await rowCountIs(page, 4);

  await press(page.getByRole("row", { name: "net1-5.onnx" }), "Delete");
  for (let step = 0; step < 20; step++) await post(2, step);
  await page.getByRole("link", { name: "net1-5.onnx", includeHidden: true }).waitFor({ state: "detached" });
  for (const text of ["net1-5.onnx", "run=1, step=5", doomed.id]) await sees(page.getByRole("dialog"), text);
  await press(page.getByRole("dialog"), "Delete");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal((await idle.fetch(`jobs/${doomed.id}`)).status, 404);
  assert.equal((await idle.get("jobs")).jobs.length, 23);
});

pageTest("a SavedModel's job has the name of its folder", async (page) => {
  await open(page, "");
  await page.getByLabel("Model folder").setInputFiles(join(unpacked("tensorflow/variables"), "model"));
  await press(page, "Optimize");
  await sees(page, "The result computes the same");
  assert.equal(await page.getByRole("heading", { level: 1 }).textContent(), "model");
});

pageTest("a job's progress is live, and outlasts a restart in its middle", async (page, t) => {
  const own = await ownDaemon(t, "--workers", "1", "--spare-workers", "0");
  const slow = await own.optimize("slow.onnx", SLOW, {}, false);
  const waiting = await own.optimize("net.onnx", WASTEFUL, {}, false);
  const second = await page.context().newPage();
  await open(second, `jobs/${waiting.id}`, own);
  await sees(second, "Waiting for a worker");
  await open(page, `jobs/${slow.id}`, own);
  await sees(page.locator("[aria-current=step]"), "Verifying");

  await own.kill();
  await sees(page, "reconnecting");
  await own.start();
  await page.getByText("reconnecting").waitFor({ state: "detached" });
  await press(page, "Cancel");
  await sees(page, "This job was cancelled");
  await sees(second, "The result computes the same");
});

const STORES = join(ROOT, "tests/service/cases/stores");
for (const archive of readdirSync(STORES)) {
  pageTest(`the reports and graphs in ${archive} are shown`, async (page, t) => {
    const folder = dirname(scratchFile(`${archive}/sqlite`));
    execFileSync("tar", ["-xf", join(STORES, archive), "-C", folder, "--no-same-owner"]);
    const old = await ownDaemon(t, "--data", join(folder, "sqlite"), "--workers", "0");
    const jobs = Object.values(JSON.parse(readFileSync(join(folder, "sqlite/answers.json")))).map(({ job }) => job);
    await open(page, "jobs", old);
    await rowCountIs(page, jobs.length);
    for (const job of jobs.filter(({ report }) => report)) {
      await open(page, `jobs/${job.id}`, old);
      await sees(page, `case=${job.labels.case}`);
      await sees(page, job.kind === "verify" ? /differ/ : "The result computes the same");
      await open(page, `jobs/${job.id}/graph`, old);
      await page.locator(".box").first().waitFor();
    }
  });
}

pageTest("a token signs in, and serves events, graphs and downloads", async (page, t) => {
  const token = "t".repeat(32);
  const guarded = await ownDaemon(t, "--token-file", scratchFile("tokens", `team ${token}\n`));
  await open(page, "", guarded);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await sees(page, "does not know this token");
  await assertAccessible(page);
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await press(page, "Try the example");
  assert.ok((await downloaded(page, () => press(page, "Download"))).contents.includes("LayerNormalization"));
  await press(page, "Copy as curl");
  const line = await page.evaluate(() => navigator.clipboard.readText());
  assert.ok(line.includes("$GRAPHLATHE_TOKEN") && !line.includes(token));
  await page.getByRole("link", { name: "Graph", exact: true }).click();
  await page.reload();
  await page.locator(".box").first().waitFor();
  await press(page, "Sign out");
  await page.reload();
  await page.getByLabel("Token").waitFor();
});

pageTest("the theme is kept, and a dead link says so", async (page) => {
  const answer = await open(page, "jobs/absent");
  assert.match(
    answer.headers()["content-security-policy"],
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  await sees(page, "You have no job 'absent'");
  await press(page, "Dark theme");
  await page.reload();
  await page.locator("html[data-theme=dark]").waitFor();
});

pageTest(
  "no view is wider than a phone",
  async (page) => {
    const job = await daemon.optimize(`${"long_".repeat(12)}name.onnx`, EXAMPLE, { labels: { run: "x".repeat(60) } });
    const views = {
      "": "#option-shapes",
      compare: ".zones",
      quantize: "#option-max_error",
      [`run?labels=run=${job.labels.run}`]: ".checkpoints",
      jobs: ".jobs",
      [`jobs/${job.id}`]: ".chart",
      [`jobs/${job.id}/graph`]: ".box",
    };
    for (const [path, landmark] of Object.entries(views)) {
      await open(page, path);
      await page.locator(landmark).first().waitFor();
      assert.deepEqual([path, await page.evaluate(() => document.documentElement.scrollWidth)], [path, 360]);
    }
  },
  { viewport: { width: 360, height: 740 } },
);
