import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  assertAccessible,
  choose,
  daemon,
  details,
  downloaded,
  follow,
  jobShown,
  laidOut,
  open,
  option,
  pageTest,
  press,
  region,
  sees,
} from "./browser.js";
import { model, SILERO, voices } from "./models.js";

const VOICES = voices();
const FOLDER = join(VOICES, "samples");
const [MODEL, LOPSIDED] = [SILERO, join(VOICES, "lopsided.onnx")].map((path) => readFileSync(path));
const SAMPLES = readdirSync(FOLDER).map((name) => ["samples", name, readFileSync(join(FOLDER, name))]);

function withSamples(contents, options) {
  return daemon.post("optimize", [["model", "net.onnx", contents], ...SAMPLES], options);
}

const twoDigits = (figure) => Number(Number(figure).toPrecision(2));

pageTest("samples and a budget give a model, its error, and each layer's part in it", async (page) => {
  await open(page, "quantize");
  await choose(page, "Model", "net.onnx", MODEL);
  await press(page, "Quantize");
  await sees(page.getByRole("alert"), "Choose the samples first");
  await page.getByLabel("Samples folder").setInputFiles(FOLDER);
  await option(page, "quantize").selectOption("int8-weights");
  await option(page, "max_error").fill("0.3");
  await press(page, "Quantize");
  await sees(region(page, "Verdict"), "where 0.3 is allowed");

  const { accuracy, quantization, after } = (await jobShown(page)).report;
  const budget = region(page, "Error against the budget");
  await budget.getByRole("img", { name: "within the budget" }).first().waitFor();
  assert.equal(Number(await budget.locator("td.number").first().textContent()), twoDigits(accuracy.outputs[0].error));
  await region(page, "Error before quantising").waitFor();
  const { contents } = await downloaded(page, () => press(page, "Download"));
  assert.equal(contents.length, after.bytes);
  const size = `${Math.round((100 * contents.length) / MODEL.length)}%`;
  assert.equal(await page.locator(".ratios dd").last().textContent(), size);
  assert.equal(await region(page, "Time and size").locator("circle.large").count(), 2);
  await assertAccessible(page);

  const [worst] = [...quantization.layers].sort((a, b) => b.error_share - a.error_share);
  const share = `${Math.round(100 * worst.error_share)}%`;
  const row = region(page, "Layers").locator("tbody tr").first();
  for (const text of ["8-bit weights", share]) await sees(row, text);
  await follow(row, worst.node);
  await sees(region(page, "Quantisation"), `8-bit weights, with ${share} of the error`);
  await sees(region(page, "After").locator(".selected .tag"), `w8 · ${share}`);
  await sees(region(page, "Inputs"), "float[");
  assert.doesNotMatch(await details(page).textContent(), /tolerance/);

  await press(page, "Fold all");
  await press(page, "Fit the whole graph");
  await sees(page.locator(".folded .tag"), "% of the error");
  await laidOut(page);
  const shares = (await page.locator(".scene .tag").allTextContents()).map((text) => Number(/(\d+)%/.exec(text)[1]));
  assert.ok(Math.abs(shares.reduce((a, b) => a + b) - 100) <= shares.length, String(shares));
});

pageTest("a budget that allows nothing, and one that is passed, are not shown as success", async (page) => {
  await open(page, `jobs/${(await withSamples(MODEL)).id}`);
  await press(page, "Quantize");
  await option(page, "max_error").fill("0.000001");
  await press(page, "Quantize");
  await sees(page.locator(".verdict.warn"), "Nothing was quantised");

  await open(page, `jobs/${(await withSamples(MODEL, { precision: "fp16", max_error: 1e-6 })).id}`);
  await sees(page.locator(".job-head"), "Over budget");
  await page.getByRole("img", { name: "over the budget" }).first().waitFor();
  await region(page, "Where the error grows most").getByRole("link").first().waitFor();
});

pageTest("an output of integers is held to its agreement, and a margin to the budget", async (page) => {
  const signature = "(float[b,n] input, float[2,b,128] state, int64 sr) => (int64[b,n] signs, float[b,n] y)";
  const net = (edge, factor) =>
    model(
      "above = Greater(input, edge) signs = Cast<to=7>(above) y = Mul(input, factor)",
      `${signature} <float edge = {${edge}}, float factor = {${factor}}>`,
    );
  async function compare(other, options) {
    const files = [["a", "a.onnx", net(0, 1)], ["b", "b.onnx", other], ...SAMPLES];
    const job = await daemon.post("verify", files, options);
    await open(page, `jobs/${job.id}`);
    await sees(region(page, "Request"), job.id);
    return job.report.accuracy.outputs;
  }
  const gauges = () => page.locator(".gauge").evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel));

  await compare(net(0.1, 1), { max_error: 0.1 });
  await sees(page.locator(".job-head"), "Over budget");
  await sees(page.locator(".beyond"), "of 0.99 asked");
  assert.deepEqual(await gauges(), ["over the budget", "within the budget"]);

  const [{ agreement }, { error, error_bound: bound }] = await compare(net(0.0002, 1.05), { max_error: 0.1 });
  assert.ok(agreement > 0.9995 && agreement < 1 && error < bound);
  await sees(region(page, "Error against the budget"), /^0\.999\d+, of/);
  await compare(net(0, 1.05), { max_error: (error + bound) / 2 });
  assert.deepEqual(await gauges(), ["within the budget", "too near the budget to tell"]);
});

pageTest("a run shows its checkpoints in order, and the one that quantises badly stands out", async (page) => {
  for (const step of [300, 1000, 20, 100]) {
    const options = { quantize: "int8-weights", max_error: 0.3, labels: { run: 1, step } };
    await withSamples(step === 300 ? LOPSIDED : MODEL, options);
  }
  await daemon.optimize("net.onnx", MODEL, { labels: { run: 10, step: 1 } });
  await open(page, "jobs?labels=run=1");
  await follow(page, "Chart this run");
  const rows = region(page, "Checkpoints").locator("tbody tr");
  await sees(rows, "Within budget");
  assert.deepEqual(await rows.locator("th").allTextContents(), ["20", "100", "300", "1000"]);
  assert.deepEqual(await rows.filter({ hasText: "× the median" }).locator("th").allTextContents(), ["300"]);
  for (const chart of ["Error", "Size"]) assert.equal(await region(page, chart).locator("circle").count(), 4);
  await assertAccessible(page);
  await page.locator("circle.large").first().click();
  await sees(page.locator(".job-head"), "step=300");
});
