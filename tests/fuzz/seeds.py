"""Writes a fuzz target's first inputs, made from the tests' own cases: python -m fuzz.seeds TARGET FOLDER"""

import contextlib
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import onnx.printer
import tomllib
from generated import graphs
from support import models, onnx_cases
from support.program import ROOT

CASES = ROOT / "tests/e2e/cases"
LARGEST_SEED = 33_000
WEIGHT_SUFFIXES = (".caffemodel", ".params", ".index", ".data-00000-of-00001", "data_0")

OPTIONS = [
    {"opset": 21, "strip": True, "seed": "7", "fold_limit": "4 KiB", "labels": {"run": 1}},
    {"opset": "11", "rtol": "1e-3", "atol": 0.5, "labels": "a=1,b=2", "skip": ["fold-constants"]},
    {"target": "primitive", "functions": "inline", "ir_version": 8, "allow": "original,Add"},
    {"shapes": {"n": 2}, "test_shapes": {"x": [2, None]}, "external_data": "w.bin", "overridable": "freeze"},
    {"shapes": "x:?x3,n=1", "keep": "w*", "scope": "!a.b", "edits": '[{"erase": "t"}]'},
    {"outputs": ["y"], "inputs": "x", "input_types": {"x": "float16"}, "output_types": "y:double"},
    {"layout": "NHWC", "kernel_layout": ["OHWI"], "forbid": "Gemm"},
    {"precision": "fp16", "keep_fp32": "Softmax"},
    {"precision": "bf16", "opset": 22},
    {"target": "onnxruntime"},
    {"target": "primitive"},
    {"forbid": "pads,dilations,select_last_index,Gemm.transA,Where.bool", "gather_limit": 2},
    {"forbid": "scalars,broadcast,auto_pad"},
]
EDITS = [
    {"erase": "t"},
    {"erase": "block", "input": 1},
    {"before": "block.1", "insert": "x * Sigmoid(x)", "name": "swish"},
    {"after": "block", "insert": "Transpose(x){perm=[0,1]}"},
    {"replace": "block.0.act", "with": "LeakyRelu(x){alpha=0.1, ..a}"},
    {"connect": "block.1.Add", "input": 1, "to": "x"},
    {"rename": "y", "to": "z"},
    {"set": "block.0.act", "attribute": "alpha", "value": 0.5},
]
EDITED = """g (bool c, float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> {
  ["/block/block.0/act/Elu"] t = Elu<alpha=2.0>(x)
  ["/block/block.1/Add"] u = Add(t, w)
  ["/gate/If"] y = If(c) <then_branch = a () => (float[n,2] p) { ["/gate/yes/Sin"] p = Sin(u) },
                          else_branch = b () => (float[n,2] q) { q = Cos(t) }>
}"""


def joined(*parts):
    """PART_SEPARATOR of targets.h."""
    return b"\n-----\n".join(part.encode() if isinstance(part, str) else part for part in parts)


def with_weights(text, opset=18, weights=()):
    model = models.parse(text, opset)
    graphs.make_weights(np.random.default_rng(0), model.graph, weights)
    return model


def onnx_models():
    """The rewrites' cases, the traps, and two of the conformance cases of each operator."""
    for case in graphs.text_cases():
        try:
            yield with_weights(*case)
        except onnx.parser.ParseError:
            continue  # it uses one of our additions to the syntax
    yield from (models.parse(path.read_text()) for path in sorted(CASES.glob("traps/*.onnxtxt")))
    by_operator = {}
    for folder in onnx_cases.folders():
        if "expanded" not in folder.name:
            model = onnx.load(folder / "model.onnx")
            by_operator.setdefault(model.graph.node[0].op_type, []).append(model)
    yield from (cases[end] for cases in by_operator.values() for end in (0, -1))


def files_of_cases(framework):
    """For each case, its files' contents by name."""
    for path in sorted((ROOT / "tests/formats/cases" / framework).glob("*")):
        if not tarfile.is_tarfile(path):
            yield {path.name: path.read_bytes()}
            continue
        with tarfile.open(path) as archive:
            yield {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}


def files_of_tests(framework):
    """The same for the small models that an importer's tests write."""
    module, chosen = ("mxnet", "nnvm") if framework == "nnvm" else (framework, "not nnvm")
    with tempfile.TemporaryDirectory() as scratch:
        tests = [ROOT / f"tests/formats/test_{module}.py", "-k", f"{chosen} and not results_match and not damaged"]
        subprocess.run([sys.executable, "-m", "pytest", *tests, "--basetemp", scratch], stdout=subprocess.DEVNULL)
        for folder in sorted(Path(scratch).glob("test_*")):
            yield {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def imported(framework):
    for files in chain(files_of_cases(framework), files_of_tests(framework)):
        weights = [files[name] for suffix in WEIGHT_SUFFIXES for name in files if name.endswith(suffix)]
        for name in files:
            if not name.endswith((".npz", ".onnx", "report.json", "fingerprint.pb", *WEIGHT_SUFFIXES)):
                yield joined(files[name], *weights)


def text_protobufs():
    schema = ROOT / "core/formats/tensorflow/tensorflow.proto"
    decode = ["protoc-c", f"-I{schema.parent}", "--decode=tf.Graph", schema]
    for files in files_of_cases("tensorflow"):
        if "./graph.pb" in files:
            text = subprocess.run(decode, input=files["./graph.pb"], capture_output=True, check=True).stdout
            nodes = re.findall(rb"^node \{.*?^\}\n", re.sub(rb"(?m)^ *\d+: .*\n", b"", text), re.DOTALL | re.MULTILINE)
            yield b"".join(nodes[:8])


def arrays():
    for dtype in ("<f4", ">f8", "f2", "?", "i1", ">u4", "c8", "U3", "S2", "V2"):
        array = np.zeros((2, 1, 3), dtype)
        for save, saved in ((np.save, array), (np.save, array.T), (np.savez, array), (np.savez_compressed, array)):
            file = io.BytesIO()
            save(file, saved)
            yield file.getvalue()


def rules():
    """Each built-in rule under another name, with the definitions of its file and a case that names it."""
    cases = [case for path in sorted(ROOT.glob("tests/graphs/*.cases")) for case in path.read_text().split("\n=== ")]
    model_in = lambda case: next(graphs.cases_in(f"=== {case}\n"))  # noqa: E731
    cases = [case for case in cases if ") => (" in case and "--- vary" not in case]
    for case in cases:
        if posted := re.search(r"^--- rules\n((?:(?!--- ).*\n)*)", case + "\n", re.MULTILINE):
            yield joined(model_in(case)[0], posted[1])
    prelude = (ROOT / "passes/rules/prelude.rules").read_text()
    for path in sorted(ROOT.glob("passes/*/*.rules")):
        parts = re.split(r"(?m)^(?=rule |define )", re.sub(r"#.*", "", prelude + path.read_text()))[1:]
        for rule in (part for part in parts if part.startswith("rule ")):
            text = rule.replace("rule ", "rule my-", 1)
            for part in reversed(parts):
                if part.startswith("define ") and re.match(r"define (\w+)", part)[1] in text:
                    text = part + text
            case = next((case for case in cases if rule.split()[1] in case), cases[0])
            yield joined(onnx.printer.to_text(with_weights(*model_in(case))), text)


def layouts():
    for case in tomllib.loads((CASES / "layouts.toml").read_text())["case"]:
        weights = {name: tuple(shape) for name, shape in case.get("weights", {}).items()}
        model, options = models.parse(case["model"], **weights), case.get("options", {})
        sides = [",".join(map(":".join, case.get(side, {}).items())) for side in ("inputs", "outputs")]
        yield joined(model.SerializeToString(), *sides, options.get("layout", ""), options.get("kernel_layout", ""))


def jobs_of_cases():
    """The text cases that set options, such as a precision, a target or a lowering, with those options."""
    for path in sorted(ROOT.glob("tests/graphs/*.cases")):
        text, base = path.read_text(), {}
        for case, model in zip(re.split(r"(?m)^=== .*\n", text)[1:], graphs.cases_in(text), strict=True):
            own = dict(re.findall(r"(?m)^--- option (\w+) (.*)", case))
            base = base if "--- vary" in case else own
            if options := base | own:
                with contextlib.suppress(onnx.parser.ParseError):
                    yield joined(onnx.printer.to_text(with_weights(*model)), json.dumps(options))


def jobs():
    for number, model in enumerate(onnx_models()):
        options = OPTIONS[number // 2 % len(OPTIONS)] if number % 2 else {}
        yield joined(onnx.printer.to_text(model), json.dumps(options))
    yield from jobs_of_cases()


SEEDS = {
    "onnx": lambda: (model.SerializeToString() for model in onnx_models()),
    "onnx-text": lambda: (joined(onnx.printer.to_text(model)) for model in onnx_models()),
    "text-protobuf": text_protobufs,
    "npy": arrays,
    "options": lambda: (joined(json.dumps(options)) for options in OPTIONS),
    "rules": rules,
    "edits": lambda: (joined(EDITED, json.dumps(edits)) for edits in [*EDITS, EDITS[2:]]),
    "layouts": layouts,
    "job": jobs,
}


def main(target, folder):
    seeds = [seed for seed in (SEEDS[target]() if target in SEEDS else imported(target)) if len(seed) <= LARGEST_SEED]
    if not seeds:
        sys.exit(f"There are no cases for '{target}'; tests/fuzz/targets.c lists the targets.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (Path(folder) / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
