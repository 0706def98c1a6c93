// "Copy as curl" and "Copy as Python", run as they are.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { choose, daemon, jobShown, open, option, pageTest, press, sees, VERIFIED } from "./browser.js";
import { PYTHON, ROOT, scratchFile } from "./harness.js";
import { EXAMPLE, unpacked, WASTEFUL } from "./models.js";

const RUNNERS = { "Copy as curl": "sh", "Copy as Python": PYTHON };

/** Returns the job that the copy has made. */
async function runCopy(page, button, cwd) {
  await press(page, button);
  const env = { PATH: process.env.PATH, PYTHONPATH: join(ROOT, "api/python") };
  execFileSync(RUNNERS[button], ["-c", await page.evaluate(() => navigator.clipboard.readText())], {
    cwd,
    env,
    stdio: "pipe",
  });
  return (await daemon.get("jobs?limit=1")).jobs[0];
}

async function assertCopiesRepeat(page, job, cwd) {
  const expected = Buffer.from(await (await daemon.fetch(`jobs/${job.id}/model`)).arrayBuffer());
  const digests = ({ files }) => files.map(({ sha256 }) => sha256).sort();
  for (const button of Object.keys(RUNNERS)) {
    const repeat = await runCopy(page, button, cwd);
    assert.notEqual(repeat.id, job.id);
    assert.deepEqual([digests(repeat), repeat.labels], [digests(job), job.labels]);
    assert.deepEqual(readFileSync(join(cwd, "lean.onnx")), expected);
    rmSync(join(cwd, "lean.onnx"));
  }
}

pageTest("the copies keep odd names and options", async (page) => {
  const name = "it's a $model; really, one.onnx";
  const job = await daemon.optimize(name, WASTEFUL, {
    shapes: "n=2",
    strip: true,
    labels: { note: 'it\'s `a` "$test"' },
  });
  await open(page, `jobs/${job.id}`);
  await assertCopiesRepeat(page, job, dirname(scratchFile(`odd/${name}`, WASTEFUL)));
});

pageTest("the copies of a Caffe job send its two files, and nothing else of their folder", async (page) => {
  const folder = unpacked("caffe/pointwise");
  writeFileSync(join(folder, "salaries.csv"), "private");
  const files = ["net.prototxt", "net.caffemodel"].map((name) => ["model", name, readFileSync(join(folder, name))]);
  const job = await daemon.post("optimize", files);
  await open(page, `jobs/${job.id}`);
  await sees(page, `${VERIFIED}, as it was read from caffe`);
  await assertCopiesRepeat(page, job, folder);
});

pageTest("the copies of the example run in an empty folder", async (page) => {
  await open(page, "");
  await press(page, "Try the example");
  await sees(page, VERIFIED);
  await assertCopiesRepeat(page, await jobShown(page), dirname(scratchFile("empty/none")));
});

pageTest("with external data, the curl line unpacks the answer, from the form and from the job", async (page) => {
  const cwd = dirname(scratchFile("external/net.onnx", EXAMPLE));
  async function assertUnpacks() {
    await runCopy(page, "Copy as curl", cwd);
    assert.deepEqual(readdirSync(cwd, { recursive: true }).sort(), [
      "lean",
      "lean/model.onnx",
      "lean/model.onnx.data",
      "net.onnx",
    ]);
    rmSync(join(cwd, "lean"), { recursive: true });
  }
  await open(page, "");
  await choose(page, "Model", "net.onnx", EXAMPLE);
  await page.getByText("All other options").click();
  await option(page, "external_data").fill("true");
  await assertUnpacks();
  await press(page, "Optimize");
  await sees(page, VERIFIED);
  await assertUnpacks();
});
