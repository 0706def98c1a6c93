"""The forms that `forbid` and `gather_limit` rule out, and the lowerings to Gather, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import models, oracle

POOL = "kernel_shape=[3,2], strides=[2,3]"
WINDOWS = {
    "conv-same": 'Conv<auto_pad="SAME_LOWER", strides=[2,3]>(x, w, b)',
    "conv-uneven": "Conv<pads=[2,0,1,1]>(x, w)",
    "conv-dilated": "Conv<pads=[2,0,1,3], dilations=[2,3], strides=[2,1], group=2>(x, grouped, b)",
    "transpose-same": 'ConvTranspose<auto_pad="SAME_UPPER", strides=[2,1]>(x, w, b)',
    "transpose-uneven": "ConvTranspose<pads=[1,0,0,1], strides=[2,2], output_padding=[1,0]>(x, w, b)",
    "transpose-dilated": "ConvTranspose<pads=[2,0,1,1], strides=[2,1], dilations=[3,2]>(x, w, b)",
    "max-same": f'MaxPool<auto_pad="SAME_UPPER", {POOL}>(x)',
    "max-ceil": f"MaxPool<pads=[1,0,2,1], ceil_mode=1, {POOL}>(x)",
    "average-same": f'AveragePool<auto_pad="SAME_LOWER", {POOL}>(x)',
    "average-same-counted": f'AveragePool<auto_pad="SAME_UPPER", count_include_pad=1, {POOL}>(x)',
    "average-ceil": f"AveragePool<pads=[1,0,2,1], ceil_mode=1, {POOL}>(x)",
    "average-ceil-counted": f"AveragePool<pads=[1,1,0,0], ceil_mode=1, count_include_pad=1, {POOL}>(x)",
    "lp": f"LpPool<pads=[1,0,2,1], {POOL}>(x)",
}


def lowered(graphlathe, model, *flags):
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    return onnx.load(result)


def attributes(model, name):
    found = (attribute for node in oracle.all_nodes(model) for attribute in node.attribute if attribute.name == name)
    return [onnx.helper.get_attribute_value(attribute) for attribute in found]


def shapes_of(model):
    graph = model.graph
    typed = {value.name: value.type.tensor_type.shape.dim for value in (*graph.input, *graph.value_info, *graph.output)}
    shapes = {name: [dim.dim_param or dim.dim_value for dim in dims] for name, dims in typed.items()}
    return shapes | {weight.name: list(weight.dims) for weight in graph.initializer}


@pytest.mark.parametrize("sizes", ["7,8", "h,v"])
@pytest.mark.parametrize("forbid", ["auto_pad", "pads,dilations"])
@pytest.mark.parametrize("node", WINDOWS.values(), ids=WINDOWS)
def test_windows(graphlathe, node, forbid, sizes):
    graph = f"g (float[n,4,{sizes}] x) => (float[n,4,?,?] y) {{ y = {node} }}"
    model = models.parse(graph, 22, 10, w=(4, 4, 3, 2), grouped=(4, 2, 3, 2), b=(4,))
    result = lowered(graphlathe, model, "--forbid", forbid)
    assert set(attributes(result, "auto_pad")) <= {b"NOTSET"}
    if forbid != "auto_pad":
        assert not any(map(any, attributes(result, "pads")))
        assert all(set(dilations) == {1} for dilations in attributes(result, "dilations"))
    feeds = [oracle.random_feed(model, sizes={"h": h, "v": v}) for h, v in ((5, 7), (6, 8), (9, 10))]
    oracle.assert_equivalent(model, result, feeds)


def test_a_quantised_convolution_is_padded_with_its_zero_point(graphlathe):
    model = models.parse(
        """g (uint8[1,1,4,4] x) => (uint8[1,2,4,4] y) <float s = {0.25}, uint8 z = {3}> {
            y = QLinearConv<auto_pad="SAME_UPPER">(x, s, z, w, s, z, s, z)
        }""",
        w=np.arange(8, dtype=np.uint8).reshape(2, 1, 2, 2),
    )
    result = lowered(graphlathe, model, "--forbid", "pads")
    assert oracle.operators(result) == {"Pad": 1, "QLinearConv": 1}
    oracle.assert_equivalent(model, result)


def test_a_norm_that_is_spelt_out_keeps_zeros_and_nan(graphlathe):
    model = models.parse("g (float[3,2] x) => (float[3,2] y) { y = LpNormalization(x) }", 18, 10)
    result = lowered(graphlathe, model, "--forbid", "LpNormalization")
    oracle.assert_equivalent(model, result, [{"x": np.array([[np.nan, 1], [0, 0], [3, 4]], np.float32)}])


def test_small_forms(graphlathe):
    model = models.parse(
        """g (float[4,n] x, bool[n,1] c, bool[3] p, bool[n,3] q) => (int64[n] last, bool[n,3] chosen) {
            product = Gemm<transA=1, transB=1>(x, w)
            steps = Sign(product)
            last = ArgMax<axis=1, keepdims=0, select_last_index=1>(steps)
            chosen = Where(c, p, q)
        }""",
        w=(3, 4),
    )
    result = lowered(graphlathe, model, "--forbid", "Gemm.transA,Gemm.transB,select_last_index,Where.bool")
    assert not any(value for name in ("transA", "transB", "select_last_index") for value in attributes(result, name))
    feed = oracle.random_feed(model, 9)  # ONNX Runtime has no Where for booleans
    oracle.assert_close(oracle.session(result).run(None, feed), ReferenceEvaluator(model).run(None, feed))


def test_broadcasts(graphlathe):
    model = models.parse(
        """g (float[n,1,4] x, float[m,1] z, bool[m,4] c) => (float[n,m,4] y) <float two = {2}> {
            shifted = Add(x, b)
            doubled = Mul(z, two)
            y = Where(c, shifted, doubled)
        }""",
        b=(4,),
    )
    result = lowered(graphlathe, model, "--forbid", "broadcast")
    feeds = [oracle.random_feed(model, sizes={"n": n, "m": m}) for n, m in ((2, 3), (1, 1), (0, 2))]
    oracle.assert_equivalent(model, result, feeds)
    nodes = [node for node in result.graph.node if node.op_type in ("Add", "Mul", "Where")]
    names = sorted({name for node in nodes for name in node.input})
    result.graph.ClearField("output")
    result.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    seen = dict(zip(names, oracle.session(result).run(None, feeds[0]), strict=True))
    assert [len({seen[name].shape for name in node.input}) for node in nodes] == [1, 1, 1]


def test_scalars(graphlathe):
    model = models.parse("""g (float[n,4] x, float[4] v, float gain, int64 row) => (float loss, float[4] picked)
        <float half = {0.5}, int64 first = {0}> {
        scaled = Mul(x, gain)
        total = ReduceSum<keepdims=0>(scaled)
        count = Size(x)
        real = Cast<to=1>(count)
        mean = Div(total, real)
        square = MatMul(v, v)
        head = Gather(v, first)
        both = Sum(mean, square, head)
        loss = Mul(both, half)
        picked = Gather(x, row)
    }""")
    result = lowered(graphlathe, model, "--forbid", "scalars")
    onnx.checker.check_model(result, full_check=True)
    assert all(shapes_of(result).values())
    feed = oracle.random_feed(model)
    found = oracle.session(result).run(None, {name: np.atleast_1d(array) for name, array in feed.items()})
    oracle.assert_close(found, [np.atleast_1d(array) for array in oracle.session(model).run(None, feed)])


def test_large_gather(graphlathe):
    model = models.parse("g (float[n,2,3] x, int64[2,7] i) => (float[n,2,7,3] y) { y = Gather<axis=-2>(x, i) }")
    result = lowered(graphlathe, model, "--gather-limit", 3)
    shapes = shapes_of(result)
    counts = [np.prod(shapes[node.input[1]]) for node in result.graph.node if node.op_type == "Gather"]
    assert sorted(counts) == [1, 1, 3, 3, 3, 3]
    oracle.assert_equivalent(model, result)


@pytest.mark.parametrize(
    ("graph", "forbid"),
    [
        ("(float[n,2,3] x, int64[n,2,2] i) => (float[n,2,2] y) { y = GatherElements<axis=1>(x, i) }", "GatherElements"),
        ("(float[2,2,n] x, int64[m,2] i) => (float[m,n] y) { y = GatherND(x, i) }", "GatherND"),
        (
            "(float[n,2,h,5] x, float[n,3,v,2] p) => (float[n,2,3,v] y) { y = GridSample(x, p) }",
            "GridSample,GatherElements",
        ),
        ("(float[n,2,3] x, int64[n,m,1] i) => (float[n,m,3] y) { y = GatherND<batch_dims=1>(x, i) }", "GatherND"),
        ("(float[n] x, float[n] u, float[1] v) => (float[n] y) { y = Max(x, u, v) }", "Max"),
        (
            '(float[n,2,h,5] x, float[n,3,v,2] p) => (float[n,2,3,v] y) { y = GridSample<mode="nearest">(x, p) }',
            "GridSample",
        ),
        ("(float[n,3,4] x) => (float[n,3,5] y) { y = MatMul(x, w) }", "MatMul"),
        ("(float[n,4] x) => (float[n,5] y) { y = Gemm(x, w, b) }", "Gemm,MatMul"),
    ],
    ids=lambda text: "" if "{" in text else text,
)
def test_operators(graphlathe, graph, forbid):
    model = models.parse(f"g {graph}", w=(4, 5), b=(5,))
    result = lowered(graphlathe, model, "--forbid", forbid)
    assert not oracle.operators(result).keys() & set(forbid.split(","))
    oracle.assert_equivalent(model, result)
