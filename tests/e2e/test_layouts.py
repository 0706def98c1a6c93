"""Layouts: the cases in cases/layouts.toml, random graphs there and back, and what is refused."""

import json
import os
import re

import numpy as np
import onnx
import pytest
import tomllib
from generated.layout_graphs import ImageGraph
from support import models, oracle
from support.program import ROOT

CASES = tomllib.loads((ROOT / "tests/e2e/cases/layouts.toml").read_text())["case"]
SEEDS = range(int(os.environ.get("LAYOUT_SEEDS", "40")))


def parts(layout):
    return [(letter, int(size or 0)) for size, letter in re.findall(r"(\d*)([A-Za-z])", layout)]


def convert(array, change):
    """By "OLD->NEW", or from NCHW: each element goes to the place that its indices have in the new layout."""
    old, _, new = change.rpartition("->")
    old, new = parts(old or "NCHW"), parts(new)
    at = dict(zip((letter for letter, _ in old), np.indices(array.shape), strict=True))
    for letter, block in old:
        if block:
            at[letter.upper()] = at[letter.upper()] * block + at.pop(letter)
    for letter, block in new:
        if block:
            at[letter.upper()], at[letter] = np.divmod(at[letter.upper()], block)
    result = np.zeros([block or at[letter].max() + 1 for letter, block in new], array.dtype)
    result[tuple(at[letter] for letter, _ in new)] = array
    return result


def conversions(path):
    """Those left to run, outside the bodies of functions."""
    nodes = oracle.all_nodes(onnx.ModelProto(graph=oracle.structure(path).graph))
    return [node for node in nodes if node.op_type.startswith(("Transpose", "LayoutTransform"))]


def flags(**options):
    lists = {name: value for name, value in options.items() if value}
    texts = {k: v if isinstance(v, str) else ",".join(map(":".join, v.items())) for k, v in lists.items()}
    return [f"--{name.replace('_', '-')}={text}" for name, text in texts.items()]


def assert_converted(original, result, inputs, outputs, feeds=None):
    onnx.checker.check_model(result, full_check=True)
    before, after = oracle.session(original), oracle.session(result)
    for feed in feeds or [oracle.random_feed(original)]:
        found = after.run(None, {name: convert(x, inputs[name]) if name in inputs else x for name, x in feed.items()})
        for output, one, other in zip(before.get_outputs(), found, before.run(None, feed), strict=True):
            oracle.assert_close(one, convert(other, outputs[output.name]) if output.name in outputs else other)


def optimize(graphlathe, model, *more, **options):
    result, report = graphlathe.optimize(model, *more, *flags(**options))
    assert report["verification"]["status"] == "verified"
    assert not report["verification"]["rolled_back"]
    return result, report


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(graphlathe, tmp_path, case):
    weights = {name: tuple(shape) for name, shape in case.get("weights", {}).items()}
    original = models.save(models.parse(case["model"], **weights), tmp_path / "original.onnx")
    inputs, outputs = case["inputs"], case.get("outputs", {})

    declared = {name: "{0}->{0}".format(change.split("->")[0]) for name, change in inputs.items() if "->" in change}
    result, report = optimize(graphlathe, original, passes="none", input_layouts=declared)
    assert {name: report["layouts"].get(name, "") for name in case.get("inferred", {})} == case.get("inferred", {})
    assert oracle.operators(result) == oracle.operators(original)

    options = {"input_layouts": inputs, "output_layouts": outputs, **case.get("options", {})}
    result, report = optimize(graphlathe, original, **options)
    assert case.get("chosen", {}).items() <= report["layouts"].items()
    assert len(conversions(result)) <= case["transforms"]
    assert set(case.get("nodes", [])) <= {node.name for node in oracle.all_nodes(result)}
    assert_converted(original, result, inputs, outputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_there_and_back(graphlathe, tmp_path, seed):
    graph = ImageGraph(seed)
    original = models.save(graph.model(), tmp_path / "original.onnx")
    choices = ["NHWC", "NHWC", "NCHW4c", "NCHW16c", "N8cHWC", "HWCN", "NCH2hW4c", "NCHW"]
    choices += [] if graph.batch == "batch" else ["N2nCHW4c"]
    layout = graph.pick(*choices)
    inputs, outputs = ({name: "NCHW->" + graph.pick(layout, layout, *choices)} for name in "xy")
    kernel = graph.pick("OIHW", "OHWI", "OIHW4i4o")
    feeds = [oracle.random_feed(original) | {"condition": np.array(truth)} for truth in (False, True)]

    options = {"layout": layout, "kernel_layout": kernel, "input_layouts": inputs, "output_layouts": outputs}
    there = optimize(graphlathe, original, **options)[0].rename(tmp_path / "there.onnx")
    assert_converted(original, there, inputs, outputs, feeds)

    options = {"layout": "NCHW", "kernel_layout": "OIHW", "input_layouts": "x:NCHW", "output_layouts": "y:NCHW"}
    back, _ = optimize(graphlathe, there, **options)
    assert_converted(original, back, {}, {}, feeds)
    assert not conversions(back)
    assert not oracle.structure(back).functions


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_from_one_layout_to_another(graphlathe, tmp_path, seed):
    graph = ImageGraph(seed)
    original = model = models.save(graph.model(), tmp_path / "original.onnx")
    feeds = [oracle.random_feed(original) | {"condition": np.array(truth)} for truth in (False, True)]
    for step in range(3):
        layout, inputs = graph.pick("NHWC", "NCHW4c", "NCHW8c", None), graph.pick("NHWC", "NCHW4c")
        result, _ = optimize(graphlathe, model, layout=layout, input_layouts=f"x:{'' if step else 'NCHW->'}{inputs}")
        model = result.rename(tmp_path / f"step{step}.onnx")
        assert_converted(original, model, {"x": inputs}, {}, feeds)


def convolution(tmp_path, *spatial, opset=18):
    sizes, ones = ",".join(map(str, spatial)), (1,) * len(spatial)
    text = f"g (float[n,6,{sizes}] x) => (float[n,5,{sizes}] y) {{ c = Conv(x, w, b) r = Relu(c) y = Conv(r, v) }}"
    model = models.parse(text, opset, w=(10, 6, *ones), b=(10,), v=(5, 10, *ones))
    return models.save(model, tmp_path / "original.onnx")


@pytest.mark.parametrize("opset", [7, 18])
@pytest.mark.parametrize("change", ["NCW->NWC", "NCW->NCW4c", "NCDHW->NDHWC", "NCDHW->NCDHW8c"])
def test_one_and_three_spatial_axes(graphlathe, tmp_path, change, opset):
    old, new = change.split("->")
    original = convolution(tmp_path, *[3, 4, 5][: len(old) - 2], opset=opset)
    result, _ = optimize(graphlathe, original, layout=new, input_layouts=f"x:{new}", output_layouts=f"y:{new}")
    assert not conversions(result)
    assert_converted(original, result, {"x": change}, {"y": change})


def test_a_model_from_tensorflow_keeps_one_transpose_or_none(graphlathe, tmp_path):
    model = models.parse(
        """g (float[n,8,8,3] x) => (float[n,4] y) <int64[2] axes = {1, 2}> {
            a = Transpose<perm=[0,3,1,2]>(x)  b = Conv(a, w)  c = Transpose<perm=[0,2,3,1]>(b)
            d = Add(c, bias)  e = Relu(d)
            f = Transpose<perm=[0,3,1,2]>(e)  g = Conv(f, v)  h = Transpose<perm=[0,2,3,1]>(g)
            i = Add(h, e)  y = ReduceMean<keepdims=0>(i, axes)
        }""",
        w=(4, 3, 3, 3),
        bias=(4,),
        v=(4, 4, 1, 1),
    )
    original = models.save(model, tmp_path / "original.onnx")
    assert [node.input for node in conversions(optimize(graphlathe, original)[0])] == [["x"]]
    result, _ = optimize(graphlathe, original, input_layouts="x:NCHW")
    assert not conversions(result)
    assert not oracle.structure(result).functions
    assert_converted(original, result, {"x": "NHWC->NCHW"}, {})


def test_a_conversion_goes_where_the_tensor_is_smallest(graphlathe, tmp_path):
    """Converting each convolution's result as it comes would take two, of the largest size."""
    model = models.parse(
        """g (float[1,8,16,16] x) => (float[1,8,2,16] y) <int64[1] first = {0}, int64[1] end = {2}, int64 along = {1}> {
            a = Conv(x, w)  b = Conv(x, v)  s = Sin(a)  sum = Mul(s, b)
            small = Slice(sum, first, end, end)  y = CumSum(small, along)
        }""",
        w=(8, 8, 1, 1),
        v=(8, 8, 1, 1),
    )
    result, _ = optimize(graphlathe, models.save(model, tmp_path / "m.onnx"), layout="NHWC", input_layouts="x:NHWC")
    assert [(node.input, node.output) for node in conversions(result)] == [(["small_NHWC"], ["small"])]


def test_the_carried_state_of_a_scan_changes_layout(graphlathe, tmp_path):
    model = models.parse(
        """g (float[1,4,3,5] x, float[n] gains) => (float[1,4,3,5] y) {
            y = Scan<num_scan_inputs=1, body = step (float[1,4,3,5] state, float gain) => (float[1,4,3,5] next) {
                c = Conv(state, w)  next = Mul(c, gain)
            }>(x, gains)
        }""",
        w=(4, 4, 1, 1),
    )
    original = models.save(model, tmp_path / "original.onnx")
    result, _ = optimize(graphlathe, original, layout="NHWC", input_layouts="x:NHWC", output_layouts="y:NHWC")
    assert not conversions(result)
    assert_converted(original, result, {"x": "NHWC"}, {"y": "NHWC"})


def test_layouts_are_shown_and_compared(graphlathe, tmp_path):
    original = convolution(tmp_path, 3, 4)
    np.savez(tmp_path / "samples.npz", **oracle.random_feed(original))
    result, report = optimize(graphlathe, original, "--samples=samples.npz", layout="NCHW4c", input_layouts="x:NHWC")
    assert re.search(r"x +float\[n,3,4,6\] +NHWC", graphlathe("inspect", result).stdout)
    values = json.loads(graphlathe("inspect", result, "--json").stdout)["values"]
    assert {value["name"]: value["layout"] for value in values if "layout" in value} == report["layouts"]
    graphlathe("verify", original, result)
    shifted = onnx.load(result)
    shifted.graph.initializer[0].raw_data = shifted.graph.initializer[0].raw_data[4:] + bytes(4)
    graphlathe("verify", original, models.save(shifted, tmp_path / "shifted.onnx"), code=1)


def test_inlined_functions_leave_standard_operators(graphlathe, tmp_path):
    original = convolution(tmp_path, 3, 4)
    result, _ = optimize(graphlathe, original, layout="NCHW4c", functions="inline")
    assert not oracle.structure(result).functions
    oracle.assert_equivalent(original, result)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--layout=nhwc", "an axis is a capital letter"),
        ("--layout=NCHW16", "followed by a small letter"),
        ("--layout=NCHWC", "it has C twice"),
        ("--layout=NHW16c", "a block of C, but no C"),
        ("--layout=NCHW0c", "from 1 to"),
        ("--layout=OHWI", "must have the axes N and C"),
        ("--layout=NWC", "fits no convolution"),
        ("--kernel-layout=NHWC", "must have the axes O and I"),
        ("--input-layouts=x:NWC", "it must have the same axes"),
        ("--input-layouts=x:NCW->NWC", "it needs rank 3"),
        ("--input-layouts=x:N2nCHW", "has no fixed size"),
        ("--input-layouts=xx:NHWC", "did you mean 'x'"),
        ("--output-layouts=x:NHWC", "has no 'x' there"),
    ],
)
def test_refusals_give_the_reason(graphlathe, tmp_path, flag, words):
    assert words in graphlathe.refuses("optimize", convolution(tmp_path, 3, 4), "out.onnx", flag)
