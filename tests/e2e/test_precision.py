"""`precision`, held against ONNX's checker and ONNX Runtime."""

import numpy as np
import onnx
import pytest
from support import models, oracle

FLOAT, HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16

CONTROL_FLOW = """g (float[n,8] x, bool flag) => (float[n,8] y, float[n,8] first) <int64 trips = {3}, bool yes = {1}> {
    first = MatMul(x, w)
    chosen = If(flag) <then_branch = a () => (float[n,8] t) { t = MatMul(first, w) },
                       else_branch = b () => (float[n,8] e) { e = Tanh(first) }>
    y = Loop(trips, yes, chosen) <body = step (int64 i, bool go, float[n,8] old) => (bool on, float[n,8] new) {
        on = Identity(go)
        product = MatMul(old, w)
        mixed = Add(product, first)
        new = Softsign(mixed)
    }>
}"""

FUNCTIONS = """<ir_version: 9, opset_import: ["" : 18, "local" : 1]>
g (float[n,8] x) => (float[n,8] y) {
    a = local.Layer(x, w)
    b = local.Halve(a)
    y = local.Layer(b, w)
}
<domain: "local", opset_import: ["" : 18]> Layer (x, w) => (y) { p = MatMul(x, w) y = Softsign(p) }
<domain: "local", opset_import: ["" : 18]> Halve (x) => (y) { k = Constant<value_float=0.5>() y = Mul(x, k) }"""


def convert(graphlathe, tmp_path, model, *flags):
    result, report = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"), *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    onnx.checker.check_model(result, full_check=True)
    return onnx.load(result), report


def assert_near(original, result, feed):
    pairs = zip(oracle.session(result).run(None, feed), oracle.session(original).run(None, feed), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-2 * np.abs(expected).max(), strict=True)


def weight_types(model):
    return {weight.data_type for weight in model.graph.initializer} & {FLOAT, HALF}


def test_subgraphs_convert_and_convert_back(graphlathe, tmp_path):
    model = models.parse(CONTROL_FLOW, w=(8, 8))
    narrow, report = convert(graphlathe, tmp_path, model, "--precision", "fp16")
    assert weight_types(narrow) == {HALF}
    assert {each["op"] for each in report["precision"]["kept_fp32"]} == {"If", "Loop"}
    assert 0 < report["precision"]["max_abs_error"] <= report["precision"]["tolerance"]

    wide, _ = convert(graphlathe, tmp_path, narrow, "--precision", "fp32")
    assert weight_types(wide) == {FLOAT}
    assert "Cast" not in oracle.operators(wide)
    for flag in (True, False):
        feed = oracle.random_feed(model) | {"flag": np.array(flag)}
        assert_near(model, narrow, feed)
        assert_near(model, wide, feed)


@pytest.mark.parametrize(("flags", "kept"), [((), []), (("--functions", "keep"), ["Halve"])])
def test_functions_convert(graphlathe, tmp_path, flags, kept):
    model = models.parse(FUNCTIONS, w=(8, 8))
    result, report = convert(graphlathe, tmp_path, model, "--precision", "fp16", *flags)
    assert weight_types(result) == {HALF}
    assert [each["op"] for each in report["precision"]["kept_fp32"]] == kept
    assert_near(model, result, oracle.random_feed(model))


def test_a_sample_shows_an_overflow_that_generated_inputs_do_not(graphlathe, tmp_path):
    model = models.parse("g (float[n,8] x) => (float[n,8] y) { p = MatMul(x, w) y = Relu(p) }", w=(8, 8))
    _, report = convert(graphlathe, tmp_path, model, "--precision", "fp16")
    assert report["precision"]["kept_fp32"] == []

    feed = {"x": np.full((2, 8), 30000, np.float32)}
    np.savez(tmp_path / "sample.npz", **feed)
    result, report = convert(graphlathe, tmp_path, model, "--precision", "fp16", "--samples", tmp_path / "sample.npz")
    assert report["precision"]["kept_fp32"][0] == {"node": "p", "op": "MatMul", "why": "it overflows", "nodes": [0]}
    assert_near(model, result, feed)


def test_a_norm_still_takes_a_row_of_zeros(graphlathe, tmp_path):
    model = models.parse("""g (float[n,8] x) => (float[n,8] y) <float tiny = {1e-12}, int64[1] axes = {1}> {
        t = Softsign(x)
        squares = Mul(t, t)
        mean = ReduceMean(squares, axes)
        steady = Add(mean, tiny)
        root = Sqrt(steady)
        y = Div(t, root)
    }""")
    result, report = convert(graphlathe, tmp_path, model, "--precision", "fp16")
    assert report["precision"]["converted"] == 1
    assert_near(model, result, {"x": np.array([[0] * 8, range(8)], np.float32)})


def test_kept_values_and_weights_keep_their_type(graphlathe, tmp_path):
    model = models.parse("g (float[n,8] x) => (float[n,8] y) { p = MatMul(x, w) y = Tanh(p) }", w=(8, 8))
    result, report = convert(graphlathe, tmp_path, model, "--precision", "fp16", "--keep", "w,p")
    assert report["precision"]["converted"] == 2
    assert [(weight.name, weight.data_type) for weight in result.graph.initializer] == [("w", FLOAT)]
    assert {value.name: value.type.tensor_type.elem_type for value in result.graph.value_info}["p"] == FLOAT
    assert_near(model, result, oracle.random_feed(model))


@pytest.mark.parametrize(
    "nodes",
    [
        "ratio = Constant<value_float = 0.5>() on = Constant<value = bool {1}>() y = Dropout(x, ratio, on)",
        "rows = Shape<end = 1>(x) twos = ConstantOfShape<value = float[1] {2}>(rows) y = Pow(x, twos)",
    ],
    ids=["a ratio", "a filling"],
)
def test_bfloat16_stays_out_of_what_has_it_only_in_later_opsets(graphlathe, tmp_path, nodes):
    model = models.parse(f"g (float[n,m] x) => (float[n,?] y) {{ {nodes} }}", 18)
    convert(graphlathe, tmp_path, model, "--precision", "bf16")
