// The models of the tests. Most are small ones in ONNX's text syntax.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BINARY, PYTHON, ROOT, scratchFile } from "./harness.js";

const CASES = join(ROOT, "server/dashboard/tests/cases");

export const EXAMPLE = readFileSync(join(ROOT, "examples/encoder.onnxtxt"), "utf8");
/** One layer of Llama with a cache and seeded weights, as PyTorch's newer exporter writes it. */
export const LLAMA = readFileSync(join(CASES, "llama.onnx"));
/** A path. `make test-dashboard` fetches it. */
export const SILERO = join(ROOT, "build/models/silero_vad/data/silero_vad.onnx");
export const WRONG_RULE = "rule sin-is-cos\n  match Sin(x)\n  emit  Cos(x)\n";

/** The example as a model with a second file, in a folder of its own. */
export function splitModel() {
  const path = scratchFile("export/net.onnx");
  execFileSync(BINARY, ["optimize", scratchFile("example.txt", EXAMPLE), path, "--passes=none", "--external-data"]);
  return path;
}

/** One of the importers' cases, in a folder of its own. */
export function unpacked(name) {
  const folder = dirname(scratchFile(`${name}/case`));
  execFileSync("tar", ["-xf", join(ROOT, `tests/formats/cases/${name}.tar.xz`), "-C", folder, "--no-same-owner"]);
  return folder;
}

/** A folder with samples/ for Silero's model, and lopsided.onnx. */
export function voices() {
  const cwd = dirname(scratchFile("voices/samples"));
  execFileSync(PYTHON, [join(CASES, "voices.py"), SILERO], { cwd });
  return cwd;
}

export function model(body, signature = "(float[n,4] x) => (float[n,4] y)") {
  return `<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>\ng ${signature} {\n${body}\n}`;
}

export const WASTEFUL = model(`
  ["/copy"] a = Identity(x)
  ["/turn"] b = Transpose<perm=[1,0]>(a)
  ["/back"] c = Transpose<perm=[1,0]>(b)
  ["/act"] y = Sin(c)`);

export const BRANCHING = model(
  `["/choose"] y = If(flag) <
     then_branch = yes () => (float[n,4] t) { ["/inner/copy"] c = Identity(x) ["/inner/wave"] t = Sin(c) },
     else_branch = no () => (float[n,4] e) { e = Cos(x) }>`,
  "(float[n,4] x, bool flag) => (float[n,4] y)",
);

/** Verifying it takes minutes. */
export const SLOW = model(
  `copied = Identity(x)
   y = Loop(trips, yes, copied) <body = step (int64 i, bool go, float[256,256] a) => (bool on, float[256,256] b) {
     on = Identity(go)
     product = MatMul(a, x)
     b = Sin(product)
   }>`,
  "(float[256,256] x) => (float[256,256] y) <int64 trips = {1000000}, bool yes = {1}>",
);

/** Five nodes a block, of which three can go, and no module in any name. */
export function chain(blocks) {
  const block = (i) =>
    `a${i} = Identity(x${i}) b${i} = Transpose(a${i}) c${i} = Transpose(b${i}) d${i} = Sin(c${i}) x${i + 1} = Add(d${i}, x${i})`;
  const body = Array.from({ length: blocks }, (_, i) => block(i)).join("\n");
  return model(body, `(float[n,4] x0) => (float[n,4] x${blocks})`);
}
