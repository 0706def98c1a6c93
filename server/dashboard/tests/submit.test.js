import assert from "node:assert/strict";
import { dirname } from "node:path";
import {
  assertAccessible,
  choose,
  daemon,
  downloaded,
  open,
  option,
  pageTest,
  press,
  sees,
  VERIFIED,
} from "./browser.js";
import { model, splitModel, WASTEFUL, WRONG_RULE } from "./models.js";

pageTest("the example takes one click, and its result says what happened", async (page) => {
  await open(page, "");
  await option(page, "shapes").waitFor();
  await assertAccessible(page);
  await press(page, "Try the example");
  await sees(page, VERIFIED);
  const { report } = await (await fetch(page.url().replace("#/", ""))).json();
  await sees(page.locator(".totals"), `from ${report.before.nodes}`);
  await sees(page.getByRole("region", { name: "Operators" }), "LayerNormalization");
  await sees(page.getByRole("region", { name: "Passes" }), "fold-constants");
  await page.getByRole("img", { name: "within the tolerance" }).waitFor();
  const { name, contents } = await downloaded(page, () => press(page, "Download"));
  assert.deepEqual([name, contents.length], ["graphlathe-example.lean.onnx", report.after.bytes]);
  await assertAccessible(page);
});

pageTest("the form has every option of the table, the common ones in sight", async (page) => {
  await open(page, "");
  await option(page, "shapes").waitFor();
  for (const { name, common } of (await (await fetch(`${daemon.url}/options`)).json()).options)
    assert.deepEqual([name, await option(page, name).count(), await option(page, name).isVisible()], [name, 1, common]);
  await choose(page, "Model", "net.onnx", WASTEFUL);
  await page.getByText("All other options").click();
  await option(page, "fold_limit").fill("lots");
  await page.getByText("All other options").click();
  await press(page, "Optimize");
  await sees(page.locator("#option-fold_limit-error"), "takes a number of bytes");
});

pageTest("a folder, several files and a drop all go through", async (page) => {
  const path = splitModel();
  const ways = [
    () => page.getByLabel("Model folder").setInputFiles(dirname(path)),
    () => page.getByLabel("Model files").setInputFiles([`${path}.data`, path]),
    async () => {
      const { x, y } = await page.getByText("Drop a model here").boundingBox();
      const browser = await page.context().newCDPSession(page);
      const data = { items: [], files: [dirname(path)], dragOperationsMask: 1 };
      for (const type of ["dragEnter", "dragOver", "drop"])
        await browser.send("Input.dispatchDragEvent", { type, x, y, data });
    },
  ];
  for (const supply of ways) {
    await open(page, "");
    await supply();
    await sees(page.locator(".files"), "net.onnx.data");
    await press(page, "Optimize");
    await sees(page, VERIFIED);
  }
});

pageTest("an upload shows its progress, and can be cancelled", async (page) => {
  await open(page, "");
  await choose(page, "Model", "big.onnx", "x".repeat(3e6));
  const browser = await page.context().newCDPSession(page);
  await browser.send("Network.enable");
  await browser.send("Network.emulateNetworkConditions", {
    offline: false,
    latency: 0,
    downloadThroughput: -1,
    uploadThroughput: 1e5,
  });
  await press(page, "Optimize");
  await sees(page, /Uploading [1-9]\d?%/);
  await press(page, "Cancel");
  await page.getByRole("button", { name: "Optimize" }).waitFor();
});

pageTest("a refused file says why", async (page) => {
  await open(page, "");
  await press(page, "Optimize");
  await sees(page.getByRole("alert"), "Choose the files of a model first");
  await choose(page, "Model", "model.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  await press(page, "Optimize");
  await sees(page.getByRole("region", { name: "Verdict" }), "LFS");
});

pageTest("the editors show errors in place, and a wrong rule is undone", async (page) => {
  await open(page, "");
  await page.getByText("Rules and edits").click();
  await option(page, "edits").fill('[\n{"erase" "x"}]');
  await option(page, "rules").fill("rule typo\n\n  match Sinn(x)\n  emit x");
  await sees(page, "there is no operator 'Sinn'");
  assert.deepEqual(await page.locator(".faulty").allTextContents(), ["2", "3"]);
  await assertAccessible(page);
  await option(page, "edits").fill("");
  await option(page, "rules").fill(WRONG_RULE);
  await sees(page, "changes results");
  await choose(page, "Model", "wave.onnx", WASTEFUL);
  await press(page, "Optimize");
  await sees(page.getByRole("region", { name: "Findings" }), "The rule sin-is-cos was undone at /act");
  assert.equal((await downloaded(page, () => press(page, "Counterexample"))).contents.subarray(0, 2).toString(), "PK");
  await page.getByRole("link", { name: "/act" }).click();
  await sees(page.locator(".scene"), "rewrite undone");
});

pageTest("a job runs again with other options, and a bad edit is shown at its editor", async (page) => {
  const job = await daemon.optimize("net.onnx", WASTEFUL, {
    edits: [{ erase: "/trun" }],
    labels: { run: 7 },
    strip: true,
  });
  await open(page, `jobs/${job.id}`);
  await press(page, "Run again");
  await sees(page.locator("#option-edits-error"), "/turn");
  assert.deepEqual(
    [await option(page, "labels").inputValue(), await option(page, "strip").inputValue()],
    ["run=7", "true"],
  );
  await option(page, "edits").fill("");
  await option(page, "verify").selectOption("off");
  await press(page, "Optimize");
  await sees(page, "The result was not checked");
});

pageTest("two models are compared, and the first difference is marked", async (page) => {
  const withSlope = (alpha) => model(`a = Sin(x) ["/leak"] b = LeakyRelu<alpha=${alpha}>(a) y = Neg(b)`);
  await open(page, "compare");
  await choose(page, "Model A", "a.onnx", withSlope(0.25));
  await choose(page, "Model B", "b.onnx", withSlope(0.5));
  await press(page, "Compare");
  await sees(page, "The two models differ");
  await page.getByRole("link", { name: "Show where" }).click();
  await sees(page.locator(".box.flagged.changed"), "LeakyRelu");
  await sees(page.getByRole("complementary"), "0.5 (was 0.25)");
});

pageTest("what could not be checked is said first", async (page) => {
  const job = await daemon.optimize("odd.onnx", model("a = Identity(x) b = Sin(a) y = custom.Mystery(b)"));
  await open(page, `jobs/${job.id}`);
  await sees(page, "but not all of it could");
  await sees(page.getByRole("region", { name: "Findings" }), "Mystery");
});
