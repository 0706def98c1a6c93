"""What the report says of each node. The traps and the generated graphs are held to `assert_provenance` too."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import models
from support.provenance import assert_provenance, fates, numbered

from graphlathe import Report

LLAMA = Path(__file__).parents[2] / "server/dashboard/tests/cases/llama.onnx"
BLOCK = """g (float[1,2,6,6] x) => (float[1,2,6,6] y) {
    [conv] a = Conv<pads=[1,1,1,1]>(x, w)
    [norm] b = BatchNormalization(a, scale, shift, mean, var)
    [copy] c = Identity(b)
    [unread] u = Cos(c)
    [act] y = Relu(c)
}"""
BRANCHES = """g (float[4] x, bool flag) => (float[4] y) {
    [choice] y = If(flag) <
        then_branch = yes () => (float[4] t) { h = Tanh(x) t = Neg(h) },
        else_branch = no () => (float[4] e) { h = Sin(x) e = Abs(h) }>
}"""
CALLS = """<ir_version: 9, opset_import: ["" : 18, "own" : 1]>
g (float[8,8] x) => (float[8,8] y) { [first] a = own.Square(x) [second] y = own.Square(a) }
<domain: "own", opset_import: ["" : 18]> Square (m) => (p) { [product] p = MatMul(m, m) }
<domain: "own", opset_import: ["" : 18]> Uncalled (m) => (p) { [idle] p = Cos(m) }"""


def block():
    return models.parse(BLOCK, w=(2, 2, 3, 3), scale=(2,), shift=(2,), mean=(2,), var=(2,))


def branch(call):
    return f"arm () => (float[4] r) {{ r = {call} }}"


def run(graphlathe, model, *flags):
    """The report, and by each original node's name its fate, its rules and its successors' operators."""
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert_provenance(model, onnx.load(result), report)
    before, after = numbered(model)[0], numbered(onnx.load(result))[0]
    return report, {
        before[number].node.name: (fate, rules, [after[each].node.op_type for each in successors])
        for number, (fate, rules, successors) in fates(report).items()
    }


def test_each_node_has_its_fate_and_its_rule(graphlathe):
    assert run(graphlathe, block())[1] == {
        "conv": ("changed", ["fold-conv-batchnorm"], ["Conv"]),
        "norm": ("replaced", ["fold-conv-batchnorm"], ["Conv"]),
        "copy": ("folded", ["drop-identity"], ["Conv"]),
        "unread": ("dead", ["remove-dead-code"], []),
        "act": ("kept", [], ["Relu"]),
    }


def test_a_later_pass_takes_no_credit_for_an_earlier_rule(graphlathe):
    _, found = run(graphlathe, block(), "--layout", "NHWC", "--input-layouts=x:NHWC", "--output-layouts=y:NHWC")
    assert found["norm"] == ("replaced", ["fold-conv-batchnorm"], ["Conv_NHWC"])
    assert found["conv"] == ("replaced", ["fold-conv-batchnorm", "change-layouts"], ["Conv_NHWC"])
    assert found["act"] == ("changed", ["change-layouts"], ["Relu"])


def test_the_branch_that_is_taken_moves(graphlathe):
    text = BRANCHES.replace(", bool flag) => (float[4] y)", ") => (float[4] y) <bool flag = {0}>")
    _, found = run(
        graphlathe, models.parse(text.replace("h = Tanh", "[left] h = Tanh").replace("h = Sin", "[right] h = Sin"))
    )
    assert found["right"] == ("moved", ["inline-branches"], ["Sin"])
    assert found["left"] == ("folded", ["inline-branches"], [])


def test_an_inlined_body_has_a_successor_for_each_call(graphlathe):
    _, found = run(graphlathe, models.parse(CALLS), "--functions", "inline")
    assert found["product"] == ("moved", ["inline-all-functions"], ["MatMul", "MatMul"])
    assert found["first"] == ("replaced", ["inline-all-functions"], ["MatMul"])
    assert found["idle"][0] == "dead"


def test_edits_and_cuts_are_named_as_rules_are(graphlathe):
    edits = [{"replace": "act", "with": "Sigmoid(x)"}, {"set": "norm", "attribute": "epsilon", "value": 0.5}]
    _, found = run(graphlathe, block(), "--passes", "none", "--edits", json.dumps(edits))
    assert (found["act"], found["norm"][:2]) == (("replaced", ["edit"], ["Sigmoid"]), ("changed", ["edit"]))
    assert run(graphlathe, block(), "--outputs", "a")[1]["act"] == ("dead", ["cut"], [])


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--strip",
        "--layout NHWC",
        "--layout NCHW4c --functions inline",
        "--precision fp16",
        "--opset 13",
        "--opset 23",
        "--target primitive",
        "--target onnxruntime",
    ],
)
def test_the_example_agrees_with_its_result_and_every_change_has_a_measured_error(graphlathe, flags):
    report, _ = run(graphlathe, models.parse(models.EXAMPLE.read_text()), *flags.split())
    verification, after = report["verification"], numbered(onnx.load(graphlathe.folder / "result.onnx"))[0]
    measured = {node for each in verification["regions"] + verification["outputs"] for node in each["nodes"]}
    changed = {node for fate, _, nodes in fates(report).values() if fate in ("changed", "replaced") for node in nodes}
    assert {node for node in changed if after[node].node.op_type.startswith(("MatMul", "Conv"))} <= measured
    assert len(measured & changed) > 0.8 * len(changed)


@pytest.mark.parametrize(
    "flags", ["", "--precision fp16", "--opset 23", "--target primitive", "--target onnxruntime --assume finite,names"]
)
def test_an_exported_language_model_agrees_with_its_result(graphlathe, flags):
    _, found = run(graphlathe, onnx.load(LLAMA), *flags.split())
    assert {"kept", "changed", "replaced", "folded"} <= {fate for fate, _, _ in found.values()}


def test_a_long_chain_that_folds_into_one_node_lists_it_once_for_each(graphlathe):
    steps = " ".join(f"[n{i}] x{i + 1} = Transpose<perm=[1,2,0]>(x{i})" for i in range(3001))
    _, found = run(graphlathe, models.parse(f"g (float[2,2,2] x0) => (float[2,2,2] x3001) {{ {steps} }}"))
    assert {len(successors) for _, _, successors in found.values()} <= {0, 1}


def test_a_difference_is_put_at_its_own_branch(graphlathe):
    rule = "rule wrong\n match Sin(x)\n emit Cos(x)"
    report, _ = run(graphlathe, models.parse(BRANCHES), "--rules", rule)
    sine = [each.node.op_type for each in numbered(models.parse(BRANCHES))[0]].index("Sin")
    assert [each["node_before"] for each in report["verification"]["rolled_back"]] == [sine]
    other = models.save(models.parse(BRANCHES.replace("Sin", "Cos")), graphlathe.folder / "other.onnx")
    graphlathe("verify", "model.onnx", other, "--report", "report.json", code=1)
    mismatch = json.loads((graphlathe.folder / "report.json").read_text())["verification"]["mismatch"]
    assert (mismatch["value"], mismatch["node_before"], mismatch["node_after"]) == ("h", sine, sine)


def test_a_node_that_stays_in_float32_is_named_by_its_number(graphlathe):
    report, found = run(graphlathe, block(), "--precision", "fp16", "--keep-fp32", "Relu")
    after = numbered(onnx.load(graphlathe.folder / "result.onnx"))[0]
    assert [after[node].node.name for each in report["precision"]["kept_fp32"] for node in each["nodes"]] == ["act"]
    assert (found["conv"][1], found["act"][0]) == (["fold-conv-batchnorm", "narrow-floats"], "kept")


@pytest.mark.parametrize("mode", ["int8", "int8-static", "int8-weights", "int4-weights"])
def test_each_quantised_layer_is_named_by_its_numbers(graphlathe, mode):
    text = """g (float[n,16,8,8] x) => (float[n,128] y) {
        c = Identity(x) [conv] a = Conv<pads=[1,1,1,1]>(c, k) r = Relu(a) f = Flatten(r)
        [dense] d = MatMul(f, w) t = Tanh(d) [last] y = MatMul(t, v)
    }"""
    random, folder = np.random.default_rng(0), graphlathe.folder / "samples"
    shapes = {"k": (32, 16, 3, 3), "w": (2048, 128), "v": (128, 128)}
    weights = {name: random.normal(0, 0.03, shape).astype("float32") for name, shape in shapes.items()}
    folder.mkdir()
    for number in range(8):
        np.savez(folder / f"{number}.npz", x=random.normal(size=(4, 16, 8, 8)).astype("float32"))
    flags = "--quantize", mode, "--samples", folder, "--max-error", 0.5, "--keep-fp32", "last"
    report, found = run(graphlathe, models.parse(text, **weights), *flags)
    after = numbered(onnx.load(graphlathe.folder / "result.onnx"))[0]
    layers = {each["node"]: each for each in report["quantization"]["layers"]}
    assert (layers["last"]["form"], found["last"][0]) == ("float", "kept") and layers["dense"]["form"] != "float"
    for name in ("conv", "dense", "last"):
        assert [after[node].node.op_type for node in layers[name]["nodes"]] == found[name][2]
        assert found[name][1] == ([] if layers[name]["form"] == "float" else [f"quantize-{layers[name]['form']}"])
    measured = report["verification"]["regions"] + report["verification"]["outputs"]
    assert not any(each["nodes"] for each in measured), "these figures are of the float model"


def test_new_nodes_are_named_after_their_own_node_and_not_one_that_was_remade_with_it(graphlathe):
    rules = """rule swap
                 match Neg(Transpose(x){perm=p})
                 emit Transpose(Neg(x)){perm=p}
               rule halves
                 match Neg(x)
                 emit Mul(Add(x, x), -0.5)
                 after swap"""
    text = "g (float[2,3] x) => (float[3,2] y) { [turn] t = Transpose<perm=[1,0]>(x) [flip] y = Neg(t) }"
    run(graphlathe, models.parse(text), "--rules", rules, "--passes", "swap,halves")
    result = onnx.load(graphlathe.folder / "result.onnx")
    assert [node.name for node in result.graph.node] == ["flip_Add", "flip", "turn"]


def test_flops_count_each_call_on_its_own_sizes(graphlathe):
    report, _ = run(graphlathe, models.parse(CALLS), "--functions", "keep")
    assert [(report[side]["flops"], report[side]["flops_unknown"]) for side in ("before", "after")] == [(2048, 0)] * 2
    plain, packed = (run(graphlathe, block(), *flags)[0]["after"] for flags in ([], ["--layout", "NHWC"]))
    assert plain["flops"] == packed["flops"] > 0


def test_flops_are_unknown_where_a_size_depends_on_the_data(graphlathe):
    text = """g (float[n] x) => (float[m] y) <float zero = {0}> {
        on = Greater(x, zero) some = Compress(x, on) y = Sin(some)
    }"""
    report, _ = run(graphlathe, models.parse(text))
    assert report["before"]["flops_unknown"] == 1
    assert re.search(r"FLOPs +unknown +unknown *\n", graphlathe("optimize", "model.onnx", "lean.onnx").stdout)
    assert re.search(r"FLOPs +unknown", graphlathe("inspect", "model.onnx").stdout)


@pytest.mark.parametrize(
    ("body", "flops", "unknown"),
    [
        (f"y = If(flag) <then_branch = {branch('Sin(x)')}, else_branch = {branch('Cos(x)')}>", 4, 0),
        (f"y = If(flag) <then_branch = {branch('Sin(x)')}, else_branch = {branch('Identity(x)')}>", 0, 1),
        (
            "y = Loop(n, flag, x) <body = step (int64 i, bool go, float[4] a) => (bool go, float[4] b) { b = Sin(a) }>",
            0,
            1,
        ),
        (
            """row = Unsqueeze(x, zero)
            y = ai.onnx.ml.TreeEnsembleRegressor<n_targets=1, nodes_treeids=[0], nodes_nodeids=[0],
                nodes_featureids=[0], nodes_modes=["LEAF"], nodes_values=[0.0], nodes_truenodeids=[0],
                nodes_falsenodeids=[0], target_treeids=[0], target_nodeids=[0], target_ids=[0],
                target_weights=[1.0]>(row)""",
            0,
            1,
        ),
    ],
    ids=["equal branches", "unequal branches", "loop", "forest"],
)
def test_flops_are_unknown_where_the_data_decides_what_runs(graphlathe, body, flops, unknown):
    text = f"""<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 3]>
        g (float[4] x, bool flag, int64 n) => (float[] y) <int64[1] zero = {{0}}> {{ {body} }}"""
    path = models.save(models.parse(text), graphlathe.folder / "model.onnx")
    summary = json.loads(graphlathe("inspect", path, "--json").stdout)["summary"]
    assert (summary["flops"], summary["flops_unknown"]) == (flops, unknown)


def test_flops_at_open_sizes_say_so_and_have_no_ratio_to_those_at_fixed_ones(graphlathe):
    path = models.save(models.parse("g (float[n,4] x) => (float[n,4] y) { y = Sin(x) }"), graphlathe.folder / "m.onnx")
    assert re.search(r"FLOPs +4 \(open sizes at 1\)", graphlathe("inspect", path).stdout)
    shown = graphlathe("optimize", path, "lean.onnx", "--shapes", "n=8", "--report", "report.json").stdout
    assert re.search(r"FLOPs \(open sizes at 1\) +4 +32 *\n", shown)
    report = Report(json.loads((graphlathe.folder / "report.json").read_text()))
    assert "FLOPs (open sizes at 1)</td><td>4</td><td>32</td><td></td>" in report._repr_html_()


def test_a_change_that_was_not_checked_is_named_once_and_leaves_the_outputs_unmeasured(graphlathe):
    text = """<ir_version: 9, opset_import: ["" : 18, "own" : 1]>
        g (float[n,4] x) => (float[n,4] y) { [step] y = OP(x) }"""
    a, b = (models.save(models.parse(text.replace("OP", op)), graphlathe.folder / op) for op in ("Sin", "own.Wave"))
    graphlathe("verify", a, b, "--report", "report.json", code=3)
    verification = json.loads((graphlathe.folder / "report.json").read_text())["verification"]
    assert verification["advice"].count("'step'") == 1
    assert [output["trials"] for output in verification["outputs"]] == [0]
