import assert from "node:assert/strict";
import {
  assertAccessible,
  daemon,
  details,
  downloaded,
  find,
  laidOut,
  open,
  openGraph,
  pageTest,
  press,
  region,
  sees,
} from "./browser.js";
import { eventually } from "./harness.js";
import { BRANCHING, chain, EXAMPLE, LLAMA, model, WASTEFUL } from "./models.js";

const CONVOLVED = "(float[1,2,4,4] x) => (float[1,2,4,4] y) <float[2,2,1,1] w = {1, 2, 3, 4}>";

const cameras = (page) =>
  page.locator(".surface svg > g").evaluateAll((all) => all.map((each) => each.getAttribute("transform")));

pageTest("a fused node tells its rule, its sources, its weights and its error", async (page) => {
  const { report } = await openGraph(page, EXAMPLE);
  const [removed, added] = (await page.locator(".legend strong").allTextContents()).map(Number);
  assert.equal(report.before.nodes - removed + added, report.after.nodes);
  assert.equal(await region(page, "Before").locator(".node.removed .sign").first().textContent(), "−");

  await region(page, "After").locator(".node.changed", { hasText: "Conv" }).click();
  for (const text of ["kernel_shape", "float[16,3,4,4]", "deviation", "Error measured here", "BatchNormalization"])
    await sees(details(page), text);
  await details(page).getByText("The rule’s text").first().click();
  await sees(details(page).locator("pre"), /^rule fold-/);
  await assertAccessible(page);

  await find(page, "layers.1 norm2 LayerNormalization");
  assert.equal(await region(page, "After").locator(".selected .sign").textContent(), "+");
  assert.equal(await region(page, "Before").locator(".related").count(), 9);
  await page.reload();
  await sees(region(page, "After").locator(".selected"), "LayerNormalization");
  await details(page).getByRole("link", { name: "Sqrt" }).click();
  await sees(details(page), "Went into");
  await press(details(page), "fuse-layer-norm");
  await sees(page, "5 places");
  await page.locator(".box.site").first().waitFor();
});

pageTest("the keyboard steps through the changes, and both sides move together", async (page) => {
  await openGraph(page, EXAMPLE);
  for (const [key, place] of [
    ["n", 1],
    ["n", 2],
    ["p", 1],
  ]) {
    await page.keyboard.press(key);
    await sees(page.locator(".stepper"), new RegExp(`^${place} of \\d+ changes`));
  }
  const { x, y, width, height } = await region(page, "After").boundingBox();
  const moves = [
    () => page.keyboard.press("+"),
    () => region(page, "Before").getByRole("img").press("ArrowDown"),
    () => page.mouse.move(x + 20, y + height / 2).then(() => page.mouse.wheel(0, 200)),
    async () => {
      await page.mouse.down();
      await page.mouse.move(x + width / 4, y + 50);
      await page.mouse.up();
    },
    () => page.getByRole("img", { name: "Minimap" }).click(),
    () => press(page, "Fit the whole graph"),
  ];
  for (const move of moves) {
    const [earlier] = await cameras(page);
    await move();
    await page.waitForFunction(
      (old) => document.querySelector(".surface svg > g").getAttribute("transform") !== old,
      earlier,
    );
    const [before, after] = await cameras(page);
    assert.equal(before, after);
  }
  await page.keyboard.press("/");
  await page.keyboard.type("no such node");
  await sees(page, "No node matches");
});

pageTest("modules and subgraphs fold, and one side can stand alone", async (page) => {
  await openGraph(page, EXAMPLE);
  await region(page, "After").locator(".heading", { hasText: "Fold stem" }).click();
  await region(page, "Before").locator(".folded", { hasText: "16 nodes" }).click();
  await sees(region(page, "After").locator(".label"), "Relu");

  await openGraph(page, BRANCHING);
  await sees(region(page, "Before").locator(".removed .label"), "Identity");
  await press(page, "Fold all");
  await sees(
    region(page, "Before").locator(".folded", { hasText: "If: then_branch" }).locator(".caption"),
    /2 nodes−1/,
  );
  await press(page, "Unfold all");
  await press(page.getByRole("group", { name: "Sides" }), "After");
  await region(page, "Before").waitFor({ state: "detached" });
  await page.reload();
  await laidOut(page);
  assert.equal(await region(page, "Before").count(), 0);
  assert.equal(await page.locator(".scene .gap").count(), 0);
  assert.deepEqual((await page.locator(".node .label").allTextContents()).sort(), ["Cos", "If", "Sin"]);
});

pageTest("search finds weights, and a changed node by the name that it had", async (page) => {
  await openGraph(page, LLAMA);
  await page.getByLabel("Find a node").fill("embed_tokens.weight");
  await sees(page.getByRole("option"), "reads model.model.embed_tokens.weight");

  await openGraph(page, model("a = Conv(x, w) b = Relu(a) y = Conv(b, w)", CONVOLVED), { layout: "NHWC" });
  await find(page, "b Relu");
  await sees(details(page).locator("header"), "changed");
  await find(page, "w conv_nhwc");
  await sees(details(page).locator("h2"), "Conv_NHWC");
});

pageTest("the keyboard alone finds a node, follows its links, and folds and unfolds", async (page) => {
  await openGraph(page, EXAMPLE);
  await page.keyboard.press("/");
  await page.keyboard.type("stem.1/Conv");
  await page.keyboard.press("Enter");
  await sees(page.locator(".details:focus"), "/stem/stem.1/Conv");
  await details(page).getByRole("link", { name: "BatchNormalization" }).first().press("Enter");
  await sees(page.locator(".details:focus h2"), "BatchNormalization");
  const folded = region(page, "Before").locator(".folded.selected");
  await page.keyboard.press("f");
  await sees(folded, "stem");
  await page.keyboard.press("u");
  await folded.waitFor({ state: "detached" });
});

pageTest(
  "on a phone, a tapped node and its details are both in sight",
  async (page) => {
    await openGraph(page, WASTEFUL);
    await region(page, "Before").locator(".node", { hasText: "Identity" }).tap();
    await sees(details(page), "/copy");
    for (const part of [details(page).locator("h2"), region(page, "Before").locator(".selected")])
      await eventually(() =>
        part.evaluate((element) => {
          const { x, y, width, height } = element.getBoundingClientRect();
          return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }),
      );
  },
  { viewport: { width: 360, height: 740 }, hasTouch: true },
);

pageTest("a large model without modules is drawn in parts, and only where it is in sight", async (page) => {
  await openGraph(page, chain(400), { verify: "off" });
  await sees(page.locator(".label"), /part 1 of/);
  await press(page, "Unfold all");
  await find(page, "d399");
  await laidOut(page);
  assert.ok((await page.locator(".box").count()) < 200);
});

pageTest("names stay text on the page and in the exported SVG", async (page) => {
  const attack = "<img src=x onerror=alert(1)>";
  const text = model(
    `["/${attack}/copy"] a = Identity("${attack}") ["${attack}"] y = Sin(a)`,
    `(float[n,4] "${attack}") => (float[n,4] y)`,
  );
  const job = await daemon.optimize(`${attack}.onnx`, text, { labels: { [attack.replaceAll("=", "")]: attack } });
  await open(page, "jobs");
  await sees(page, `${attack}.onnx`);
  await open(page, `jobs/${job.id}/graph?${new URLSearchParams({ node: attack })}`);
  await sees(details(page).locator(".node-name"), attack);
  await laidOut(page);
  await page.getByLabel("Find a node").fill("onerror");
  await sees(page.getByRole("option"), attack);
  assert.equal(await page.locator("main img").count(), 0);

  const { contents } = await downloaded(page, () => press(page, "Export as SVG"));
  const exported = await page.evaluate((svg) => {
    const picture = new DOMParser().parseFromString(svg, "image/svg+xml");
    const all = (selector) => [...picture.querySelectorAll(selector)];
    return {
      foreign: all("img, script, parsererror").length,
      labels: all(".node .label").map((label) => label.textContent),
      dashes: all(".removed .body")[0].getAttribute("stroke-dasharray"),
    };
  }, contents.toString());
  assert.deepEqual(exported, { foreign: 0, labels: ["Identity", "Sin", "Sin"], dashes: "4px, 3px" });
});
