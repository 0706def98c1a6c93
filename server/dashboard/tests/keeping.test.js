// Nothing that the user has entered is lost, and nothing is done twice or left open.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import {
  choose,
  daemon,
  follow,
  open,
  option,
  ownDaemon,
  pageTest,
  press,
  region,
  rowCountIs,
  sees,
  signIn,
  VERIFIED,
} from "./browser.js";
import { eventually, scratchFile } from "./harness.js";
import { splitModel, WASTEFUL } from "./models.js";

const [RED, BLUE] = ["r".repeat(32), "b".repeat(32)];

async function fillIn(page, contents = WASTEFUL) {
  await choose(page, "Model", "mine.onnx", contents);
  await option(page, "shapes").fill("n=3");
}

async function assertStillFilledIn(page) {
  await sees(page.locator(".files"), "mine.onnx");
  assert.equal(await option(page, "shapes").inputValue(), "n=3");
}

pageTest("an upload goes on behind another page, and a reload asks first", async (page) => {
  const held = [];
  await page.route("**/optimize", (route) => held.push(route));
  await open(page, "");
  await fillIn(page);
  await press(page, "Optimize");
  await follow(page, "Jobs");
  await region(page, "Upload").getByRole("progressbar").waitFor();
  const [question] = await Promise.all([
    page.waitForEvent("dialog"),
    page.evaluate(() => void setTimeout(() => location.reload())),
  ]);
  assert.equal(question.type(), "beforeunload");

  await eventually(() => held.length);
  await held[0].continue();
  await follow(region(page, "Upload"), "See its job");
  await sees(page, VERIFIED);
});

pageTest("the form is as it was after a link, and after Back from a job that failed", async (page) => {
  await open(page, "");
  await fillIn(page, "no model");
  await follow(page, "Compare");
  await page.goBack();
  await assertStillFilledIn(page);
  await press(page, "Optimize");
  await sees(page, "This request was refused");
  await page.goBack();
  await assertStillFilledIn(page);
});

pageTest("the form outlasts a token that was revoked", async (page, t) => {
  const tokens = scratchFile("revoked-tokens", `team ${RED}\n`);
  const guarded = await ownDaemon(t, "--token-file", tokens);
  await signIn(page, RED, guarded);
  await fillIn(page);
  await guarded.kill();
  writeFileSync(tokens, `team ${BLUE}\n`);
  await guarded.start();
  await press(page, "Optimize");
  await page.getByLabel("Token").fill(BLUE);
  await press(page, "Sign in");
  await assertStillFilledIn(page);
  await press(page, "Optimize");
  await sees(page, VERIFIED);
});

pageTest("a job runs again with the file that was forgotten", async (page) => {
  const path = splitModel();
  await open(page, "");
  await page.getByLabel("Model files").setInputFiles(path);
  await press(page, "Optimize");
  await sees(region(page, "Verdict"), "net.onnx.data");
  await press(page, "Run again");
  await page.getByLabel("Model files").setInputFiles(`${path}.data`);
  await press(page, "Optimize");
  await sees(page, VERIFIED);
  await sees(region(page, "Request"), "net.onnx, net.onnx.data");
});

pageTest("a request whose reply was lost is sent again, and makes no second job", async (page) => {
  await open(page, "");
  await fillIn(page);
  await option(page, "labels").fill("reply=lost");
  const browser = await page.context().newCDPSession(page);
  await browser.send("Fetch.enable", { patterns: [{ urlPattern: "*/optimize", requestStage: "Response" }] });
  browser.once("Fetch.requestPaused", ({ requestId }) =>
    browser.send("Fetch.failRequest", { requestId, errorReason: "ConnectionReset" }),
  );
  await press(page, "Optimize");
  await sees(page.getByRole("alert"), "makes no second job");
  await browser.send("Fetch.disable");
  const [first] = (await daemon.get("jobs?labels=reply=lost")).jobs;
  await press(page, "Optimize");
  await sees(page, VERIFIED);
  assert.deepEqual(
    (await daemon.get("jobs?labels=reply=lost")).jobs.map(({ id }) => id),
    [first.id],
  );
});

pageTest("a file that changed after it was chosen is named", async (page) => {
  await open(page, "");
  await page.getByLabel("Model files").setInputFiles(scratchFile("live.onnx", WASTEFUL));
  await sees(page.locator(".files"), "live.onnx");
  scratchFile("live.onnx", `# saved again\n${WASTEFUL}\n\n`);
  await press(page, "Optimize");
  await sees(page.getByRole("alert"), "live.onnx has changed");
});

pageTest("a poll that gets no answer is given up, and made again", async (page, t) => {
  const frozen = await ownDaemon(t);
  await page.clock.install();
  await open(page, "jobs", frozen);
  await sees(page, "No jobs yet");
  frozen.process.kill("SIGSTOP");
  await eventually(() => page.clock.fastForward(4000).then(() => page.getByRole("alert").isVisible()));
  await sees(page.getByRole("alert"), "does not answer");
  frozen.process.kill("SIGCONT");
  await page.getByRole("alert").waitFor({ state: "detached" });
});

pageTest("a large seed keeps its last digit, in the report, the copy and the next run", async (page) => {
  const seed = "9007199254740993";
  await open(page, `jobs/${(await daemon.optimize("net.onnx", WASTEFUL, { seed })).id}`);
  await sees(page, `from seed ${seed}`);
  await press(page, "Copy as Python");
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), new RegExp(`seed=${seed}\\b`));
  await press(page, "Run again");
  assert.equal(await option(page, "seed").inputValue(), seed);
});

pageTest("a tenant sees its own name and counts, and signs out of every tab", async (page, t) => {
  const guarded = await ownDaemon(
    t,
    "--workers",
    "0",
    "--token-file",
    scratchFile("two-tokens", `red ${RED}\nblue ${BLUE}\n`),
  );
  for (const [token, seed] of [
    [BLUE, 1],
    [BLUE, 2],
    [RED, 3],
  ]) {
    guarded.token = token;
    await guarded.optimize("net.onnx", WASTEFUL, { seed }, false);
  }
  const other = await page.context().newPage();
  for (const tab of [page, other]) {
    await signIn(tab, RED, guarded);
    await follow(tab, "Jobs");
    await rowCountIs(tab, 1);
  }
  await sees(page.getByRole("banner"), "Signed in as red");
  await sees(page.locator(".strip dd").first(), /^1\D/);

  await press(page, "Sign out");
  await other.getByLabel("Token").waitFor();
  await other.reload();
  await other.getByLabel("Token").waitFor();
});
