// What the pages say of a job is what happened in it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import {
  daemon,
  details,
  downloaded,
  find,
  follow,
  laidOut,
  open,
  openGraph,
  option,
  pageTest,
  press,
  region,
  sees,
} from "./browser.js";
import { BINARY, ROOT, scratchFile } from "./harness.js";
import { EXAMPLE, LLAMA, model, SILERO, WRONG_RULE } from "./models.js";

const flops = (page) => page.locator(".totals .card", { hasText: "FLOPs" });
const fate = (page) => details(page).locator("header .chip");

async function legend(page) {
  const entries = await page.locator(".legend li").allTextContents();
  return Object.fromEntries(entries.map((text) => [/[a-z]+/.exec(text)[0], parseInt(text)]));
}

/** The counts of the graph and of the result's page, against the file that the button gives. */
async function assertAgreesWithDownload(page, { report }) {
  const { removed, added } = await legend(page);
  const { contents } = await downloaded(page, () => press(page, "Download"));
  const { summary } = JSON.parse(execFileSync(BINARY, ["inspect", scratchFile("lean.onnx", contents), "--json"]));
  assert.equal(report.before.nodes - removed + added, summary.nodes);
  await follow(page, "Result");
  const operators = region(page, "Operators");
  await operators.getByRole("button", { name: "Show all" }).click();
  const rows = await operators
    .locator("tbody tr")
    .evaluateAll((all) =>
      all.map(({ cells: [name, , , count] }) => [
        name.firstElementChild.textContent,
        name.firstChild.data,
        Number(count.textContent),
      ]),
    );
  const counts = rows.flatMap(([domain, op, count]) => (count ? [[domain ? `${domain}.${op}` : op, count]] : []));
  assert.deepEqual(Object.fromEntries(counts), summary.operators);
}

pageTest("silero_vad: its FLOPs are unknown, and the LSTM of an inlined branch has moved", async (page) => {
  await assertAgreesWithDownload(page, await openGraph(page, readFileSync(SILERO)));
  await sees(flops(page), "unknown");
  assert.doesNotMatch(await flops(page).textContent(), /%/);

  await follow(page, /^Graph$/);
  await find(page, "else rnn/LSTM");
  await sees(fate(page), "moved");
  await sees(region(page, "Moved by"), "inline-branches");
  await follow(details(page), "see before");
  await sees(region(page, "Is now"), "LSTM");
  await sees(fate(page), "moved");
});

pageTest("in NHWC: the FLOPs stay, and each node names the rule that acted on it", async (page) => {
  await assertAgreesWithDownload(page, await openGraph(page, EXAMPLE, { layout: "NHWC" }));
  await sees(flops(page).locator(".chip"), /^(same|<1%|−\d%)$/);

  await follow(page, /^Graph$/);
  await find(page, "stem.2/BatchNormalization BatchNormalization");
  await follow(details(page), "BatchNormalization");
  await sees(details(page).locator("h2"), "BatchNormalization");
  assert.deepEqual(await region(page, "Replaced by").getByRole("button").allTextContents(), ["fold-conv-batchnorm"]);
  await sees(region(page, "Went into"), "Conv_NHWC");
  await find(page, "stem.3/Relu");
  await sees(fate(page), "changed");
  await sees(region(page, "Changed by"), "change-layouts");
  await details(page).getByRole("link", { name: "see before" }).waitFor();
});

pageTest("llama: a merged Transpose leads to its successor, and a changed product to its error", async (page) => {
  const job = await openGraph(page, LLAMA);
  await find(page, "node_transpose_3");
  await sees(region(page, "Replaced by"), "share-heads");
  await follow(region(page, "Went into"), "Transpose");
  await sees(fate(page), "changed");

  await find(page, "node_linear_1");
  await sees(region(page, "Error of its region"), /in \d+ trials; tolerance/);
  const error = await region(page, "Error of its region").locator("strong").textContent();
  await region(page, "Error of its region").getByRole("link").click();
  assert.equal(await region(page, "Error measured here").locator("strong").textContent(), error);
  await page.keyboard.press("Escape");
  await sees(details(page), "What changed");
  await assertAgreesWithDownload(page, job);
});

pageTest("llama in fp16: nodes are converted, or kept for a reason", async (page) => {
  const { id, report } = await openGraph(page, LLAMA, { precision: "fp16" });
  await find(page, "node_linear_4");
  await sees(fate(page), "changed");
  await sees(region(page, "Changed by"), "narrow-floats");

  await open(page, `jobs/${id}`);
  await sees(region(page, "Verdict"), "to the precision of float16");
  await sees(region(page, "Precision"), `${report.precision.converted} nodes converted to float16`);
  const [{ node, why }] = report.precision.kept_fp32;
  await follow(region(page, "Precision"), node);
  await sees(region(page, "Kept in float32"), why);
  await sees(region(page, "After").locator(".selected .tag"), "fp32");
});

pageTest("Relu against Relu6: the error that failed is shown as failing", async (page) => {
  const [a, b] = ["a", "b"].map((side) =>
    readFileSync(join(ROOT, `tests/e2e/cases/pairs/differ_relu_vs_relu6.${side}.onnxtxt`)),
  );
  await open(page, `jobs/${(await daemon.compare(a, b)).id}`);
  await page.getByRole("img", { name: "beyond the tolerance" }).waitFor();
  const error = await region(page, "Error in each output").locator(".beyond").textContent();
  assert.ok(Number(error) > 0.1, error);
  await follow(page, "Show where");
  await sees(details(page).locator(".beyond"), error);
});

pageTest("of two branches with one name, the one that differs is marked", async (page) => {
  const branches = (op) =>
    model(
      `y = If(flag) <then_branch = yes () => (float[4] t) { h = Tanh(x) t = Neg(h) },
                     else_branch = no () => (float[4] e) { h = ${op}(x) e = Abs(h) }>`,
      "(float[4] x, bool flag) => (float[4] y)",
    );
  await open(page, `jobs/${(await daemon.compare(branches("Sin"), branches("Cos"))).id}`);
  await follow(page, "Show where");
  await sees(details(page).locator("h2"), "Cos");
  await laidOut(page);
  assert.deepEqual(await page.locator(".flagged .label").allTextContents(), ["Sin", "Cos"]);

  await open(page, `jobs/${(await daemon.optimize("net.onnx", branches("Sin"), { rules: WRONG_RULE })).id}`);
  await region(page, "Findings").getByRole("link").click();
  await sees(details(page).locator("h2"), "Sin");
  await sees(details(page), "was undone here");
});

pageTest("a comparison names the input that was rewired, and the weight that was changed", async (page) => {
  const net = (operand, weight) =>
    model(
      `a = Sin(x) b = Cos(x) c = Add(a, b) d = Sub(c, ${operand}) y = Mul(d, w)`,
      `(float[n,12] x) => (float[n,12] y) <float[12] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ${weight}, 12}>`,
    );
  for (const [other, op, was] of [
    [net("b", 11), "Sub", /^a$/],
    [net("a", 5), "Mul", /^w$/],
  ]) {
    await open(page, `jobs/${(await daemon.compare(net("a", 11), other)).id}/graph`);
    await sees(page.locator(".stepper"), /^1 change$/);
    await press(page, "Next change");
    await sees(details(page).locator("h2"), op);
    for (const text of ["Input 1 differs", "In A:", was]) await sees(details(page).locator(".differs"), text);
  }
});

pageTest("a comparison shows a branch's other constant, and warns of another opset", async (page) => {
  const choice = (factor) =>
    model(
      `k = If(flag) <then_branch = yes () => (float t) { t = Constant<value = float {${factor}}>() },
                     else_branch = no () => (float e) { e = Constant<value = float {3}>() }>
       y = Mul(x, k)`,
      "(float[4] x, bool flag) => (float[4] y)",
    );
  await open(page, `jobs/${(await daemon.compare(choice(1), choice(2).replace(": 18", ": 17"))).id}/graph`);
  await sees(details(page), "A has opset 18 of ai.onnx, and B has 17");
  await sees(page.locator(".stepper"), /^1 change$/);
  await press(page, "Next change");
  for (const text of ["The result of a subgraph differs", "= 1", "= 2"])
    await sees(details(page).locator(".differs"), text);
});

pageTest("no error is shown past a change that could not be checked", async (page) => {
  const { id } = await daemon.compare(model("a = Sin(x) y = Neg(a)"), model("a = custom.Mystery(x) y = Neg(a)"));
  await open(page, `jobs/${id}`);
  await sees(region(page, "Verdict"), "It is not known whether they compute the same");
  await sees(region(page, "Error in each output"), "not measured");
  assert.equal(await page.locator(".gauge").count(), 0);
  await follow(page, "See what differs");
  await find(page, "Mystery");
  assert.doesNotMatch(await details(page).textContent(), /tolerance/);
});

pageTest("the verdict says what it rests on, and figures of two kinds get no ratio", async (page) => {
  const options = { shapes: "batch=8", input_layouts: "image:NHWC", assume: "finite" };
  await open(page, `jobs/${(await daemon.optimize("net.onnx", EXAMPLE, options)).id}`);
  await sees(region(page, "Verdict"), "in the layouts that you asked for, on inputs that are as you promised");
  await sees(flops(page), "with other sizes open");
  assert.doesNotMatch(await flops(page).textContent(), /%/);

  await open(page, `jobs/${(await daemon.optimize("net.onnx", EXAMPLE, { verify: "off" })).id}`);
  await sees(region(page, "Request"), "verify = off");
  assert.doesNotMatch(await region(page, "Request").textContent(), /Checked against/);

  const failing = model("y = Gather(x, far)", "(float[4] x) => (float[1] y) <int64[1] far = {9}>");
  await open(page, `jobs/${(await daemon.compare(failing, failing)).id}`);
  await sees(region(page, "Verdict"), "no trial was needed");
});

pageTest("the graph of a failed job has no After side, and counts no changes", async (page) => {
  const job = await openGraph(page, model("a = Identity(x) y = custom.Mystery(a)"), { require: "verified" });
  assert.equal(job.state, "failed");
  await sees(details(page), "there is no After side");
  assert.deepEqual([await legend(page), await region(page, "After").count()], [{}, 0]);
});

pageTest("a misspelt pass in a rule is marked at its line", async (page) => {
  await open(page, "");
  await page.getByText("Rules and edits").click();
  await option(page, "rules").fill("rule odd-sine\n  match Sin(Neg(x))\n  emit Neg(Sin(x))\n  before fold-constant");
  await sees(page.locator("#option-rules-error"), "did you mean 'fold-constants'");
  assert.deepEqual(await page.locator(".faulty").allTextContents(), ["4"]);
});
