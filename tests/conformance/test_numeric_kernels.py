"""The numeric kernels against ONNX Runtime, on seeded random sizes that cross each tile, vector and border."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import oracle


class Nodes:
    """Independent nodes in one model, so that one run tests them all. Operands are weights, at any alignment."""

    def __init__(self, opset=21):
        self.opset, self.random, self.nodes, self.weights = opset, np.random.default_rng(0), [], []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def sizes(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def data(self, *shape, dtype=np.float32):
        values = self.random.normal(size=shape)
        return np.asarray(values if np.dtype(dtype).kind == "f" else values * 20).astype(dtype)

    def add(self, op_type, *operands, outputs=1, **attributes):
        names = [f"w{len(self.weights) + i}" for i in range(len(operands))]
        self.weights += [numpy_helper.from_array(np.asarray(a), name) for a, name in zip(operands, names, strict=True)]
        results = [f"y{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))

    def run(self, graphlathe, code=0):
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output]
        graph = helper.make_graph(self.nodes, "nodes", [], outputs, self.weights)
        self.model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        onnx.save(self.model, graphlathe.folder / "nodes.onnx")
        np.savez(graphlathe.folder / "in.npz")
        done = graphlathe("run", "nodes.onnx", "--samples", "in.npz", "--save", "out.npz", code=code)
        return done.stderr if code else np.load(graphlathe.folder / "out.npz")

    def check(self, graphlathe):
        found, expected = self.run(graphlathe), iter(oracle.session(self.model).run(None, {}))
        shapes = {weight.name: list(weight.dims) for weight in self.weights}
        for node in self.nodes:
            for name in node.output:
                try:
                    oracle.assert_close(found[name], next(expected))
                except AssertionError as error:
                    pytest.fail(f"{helper.printable_node(node)} on {[shapes[i] for i in node.input]}: {error}")


def window(nodes, rank, dilations=True):
    """Attributes, and spatial sizes that the window fits in."""
    kernel = nodes.sizes(rank, 1, 2, 3, 3, 5)
    attributes = {"kernel_shape": kernel, "strides": nodes.sizes(rank, 1, 1, 2, 3)}
    attributes["pads"] = [int(nodes.random.integers(size)) for size in kernel * 2]
    spacing = nodes.sizes(rank, 1, 1, 2) if dilations else [1] * rank
    if dilations:
        attributes["dilations"] = spacing
    extras = nodes.sizes(rank, *((0, 1, 4, 7, 16, 35) if rank < 3 else (0, 1, 4)))
    return attributes, [(k - 1) * d + 1 + extra for k, d, extra in zip(kernel, spacing, extras, strict=True)]


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_convolutions(graphlathe, op_type):
    nodes = Nodes()
    for _ in range(150):
        same = nodes.pick(None, None, None, "SAME_UPPER", "SAME_LOWER")
        attributes, spatial = window(nodes, nodes.pick(1, 2, 2, 2, 3), dilations=not same)
        if same and all(np.greater_equal(attributes["kernel_shape"], attributes["strides"])):
            attributes |= {"auto_pad": same, "pads": None}
        groups, channels, maps = nodes.pick(1, 1, 2, 5), nodes.pick(1, 1, 3, 33), nodes.pick(1, 2, 7, 13)
        leading = [groups * maps, channels]
        if op_type == "ConvTranspose":
            leading, spatial = [groups * channels, maps], [size + 4 for size in spatial]
            attributes["output_padding"] = [0 if same else int(nodes.random.integers(s)) for s in attributes["strides"]]
        x, w = (
            nodes.data(nodes.pick(1, 2), groups * channels, *spatial),
            nodes.data(*leading, *attributes["kernel_shape"]),
        )
        nodes.add(op_type, x, w, *nodes.pick([], [nodes.data(groups * maps)]), group=groups, **attributes)
    nodes.check(graphlathe)


def test_convolutions_of_several_bands(graphlathe):
    nodes = Nodes()
    for spatial in [[5000], [2100, 1], [1, 2100], [3, 2500], [70, 61], [300, 9]] * 5:
        attributes, _ = window(nodes, len(spatial))
        for axis in (axis for axis, size in enumerate(spatial) if size < 9):
            attributes["kernel_shape"][axis], attributes["pads"][axis :: len(spatial)] = 1, [0, 0]
        groups, channels, maps = nodes.pick(1, 2), nodes.pick(2, 19), nodes.pick(3, 13)
        x = nodes.data(nodes.pick(1, 3), groups * channels, *spatial)
        w = nodes.data(groups * maps, channels, *attributes["kernel_shape"])
        nodes.add("Conv", x, w, nodes.data(groups * maps), group=groups, **attributes)
    nodes.check(graphlathe)


def test_pools(graphlathe):
    nodes = Nodes()
    for _ in range(100):
        attributes, spatial = window(nodes, nodes.pick(1, 2, 2, 3))
        x, attributes["ceil_mode"] = nodes.data(nodes.pick(1, 2), 3, *spatial), nodes.pick(0, 1)
        nodes.add("MaxPool", x, outputs=nodes.pick(1, 1, 2), storage_order=nodes.pick(0, 1), **attributes)
        nodes.add("AveragePool", x, count_include_pad=0 if attributes["ceil_mode"] else nodes.pick(0, 1), **attributes)
        nodes.add("LpPool", x, p=nodes.pick(1, 2, 3), **attributes)
        nodes.add(nodes.pick("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"), x)
    nodes.add("MaxPool", nodes.data(1, 2, 9, 9, dtype=np.int8), kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    nodes.check(graphlathe)


def test_products(graphlathe):
    nodes = Nodes()
    for _ in range(100):
        rows, depth, columns = nodes.sizes(3, 1, 2, 5, 7, 16, 33, 49, 64, 130, 300)
        dtype, turn_a, turn_b = nodes.pick(np.float32, np.float32, np.float64), nodes.pick(0, 1), nodes.pick(0, 1)
        a, b = nodes.data(rows, depth, dtype=dtype), nodes.data(depth, columns, dtype=dtype)
        c = nodes.data(*nodes.pick([], [columns], [rows, 1], [rows, columns]), dtype=dtype)
        scales = {"alpha": nodes.pick(1.0, 0.5), "beta": nodes.pick(1.0, -2.0)}
        nodes.add("Gemm", a.T if turn_a else a, b.T if turn_b else b, c, transA=turn_a, transB=turn_b, **scales)
        dtype = nodes.pick(np.float32, np.float32, np.int32, np.int64)
        left = nodes.pick([depth], [3, rows, depth], [2, 1, rows, depth])
        right = nodes.pick([depth], [depth, columns], [3, depth, columns])
        nodes.add("MatMul", nodes.data(*left, dtype=dtype), nodes.data(*right, dtype=dtype))
    nodes.check(graphlathe)


def test_einsum(graphlathe):
    nodes, sizes = Nodes(), {"a": [2], "b": [3], "c": [4], "D": [5], "e": [7], "*": [2, 3]}
    equations = [
        "ab,bc",
        "ba",
        "aa->a",
        "aab->",
        "*ab,*bc->*ac",
        "abc,cD,De->eba",
        "ab,ab->",
        "a,b,c",
        "*c,ce->e*",
        "bc,ab",
    ]
    for equation in equations:
        shapes = [[size for label in term for size in sizes[label]] for term in equation.split("->")[0].split(",")]
        nodes.add("Einsum", *(nodes.data(*shape) for shape in shapes), equation=equation.replace("*", "..."))
    nodes.check(graphlathe)


def test_broadcasting(graphlathe):
    nodes = Nodes()
    for _ in range(200):
        shape = nodes.sizes(nodes.pick(0, 1, 3, 5), 1, 2, 3, 19)
        parts = [[nodes.pick(1, size, size) for size in shape[nodes.pick(0, 0, 1, 2) :]] for _ in range(3)]
        dtype = nodes.pick(np.float32, np.float32, np.float64, np.int32, np.int64)
        a, b, c = (nodes.data(*part, dtype=dtype) for part in parts)
        nodes.add(nodes.pick("Add", "Sub", "Mul", "Less", "GreaterOrEqual", "Equal"), a, b)
        nodes.add("Div", a, np.where(b == 0, dtype(1), b))
        nodes.add("Mod", a, np.where(b == 0, dtype(3), b), fmod=1 if a.dtype.kind == "f" else nodes.pick(0, 1))
        nodes.add(nodes.pick("Min", "Max"), a, b, c)
        nodes.add("Where", a > 0, b, c)
    nodes.check(graphlathe)


def test_reductions_and_rows(graphlathe):
    nodes = Nodes()
    for _ in range(100):
        x = nodes.data(*nodes.sizes(nodes.pick(2, 3, 4), 4, 5, 6, 18))
        axes, axis = np.flatnonzero(nodes.sizes(x.ndim, 0, 1)), int(nodes.random.integers(-x.ndim, x.ndim))
        kind = nodes.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp", "Prod")
        nodes.add(f"Reduce{kind}", x / 8 + 1, axes, keepdims=nodes.pick(0, 1))
        nodes.add(nodes.pick("ReduceSum", "ReduceMax", "ReduceMin"), (x * 9).astype(np.int32), axes)
        nodes.add(nodes.pick("ArgMax", "ArgMin"), x.round(), axis=axis, select_last_index=nodes.pick(0, 1))
        nodes.add("CumSum", x, np.int64(axis), reverse=nodes.pick(0, 1), exclusive=nodes.pick(0, 1))
        nodes.add(nodes.pick("Softmax", "LogSoftmax", "Hardmax", "LpNormalization"), x * 30, axis=axis)
        nodes.add(
            "LayerNormalization", x, nodes.data(*x.shape[axis:]), nodes.data(*x.shape[axis:]), axis=axis, outputs=3
        )
        nodes.add("BatchNormalization", x, *np.abs(nodes.data(4, x.shape[1])))
    nodes.check(graphlathe)


def test_activations_keep_their_digits_and_their_nans(graphlathe):
    x = np.array([*np.linspace(-80, 80, 41), 1e-20, -1e-6, 1e30, np.nan], np.float32)
    wide = x.astype(np.float64)
    expected = {
        "Sigmoid": 1 / (1 + np.exp(-wide)),
        "Softplus": np.maximum(wide, 0) + np.log1p(np.exp(-np.abs(wide))),
        "Elu": np.maximum(wide, 0) + np.expm1(np.minimum(wide, 0)),
        "Tanh": np.tanh(wide),
        "Relu": np.maximum(wide, 0),
        "HardSigmoid": np.clip(wide * np.float32(0.2) + 0.5, 0, 1),
    }
    nodes = Nodes()
    for op_type in expected:
        nodes.add(op_type, x)
    found = nodes.run(graphlathe)
    for node in nodes.nodes:
        np.testing.assert_allclose(found[node.output[0]], expected[node.op_type], rtol=6e-7, err_msg=node.op_type)


def test_a_long_mean_is_exact(graphlathe):
    nodes = Nodes()
    nodes.add("GlobalAveragePool", np.full((1, 1, 999, 999), 0.1, np.float32))
    assert nodes.run(graphlathe)["y0_0"].item() == np.float32(0.1)


def test_the_lowest_integer_over_minus_one_wraps(graphlathe):
    nodes, lowest = Nodes(), np.iinfo(np.int64).min
    nodes.add("Div", np.int64(lowest), np.int64(-1))
    nodes.add("Mod", np.int64(lowest), np.int64(-1))
    found = nodes.run(graphlathe)
    assert (found["y0_0"], found["y1_0"]) == (lowest, 0)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("as_bias", [False, True])
def test_attention_gives_zeros_for_a_query_that_sees_no_key(graphlathe, as_bias, causal):
    nodes, shown = Nodes(opset=23), np.array([[False, True, False], [False, False, False], [True, False, False]])
    q, k, v = (nodes.data(1, 1, 3, 4) for _ in range(3))
    q[0, 0, 1] = np.inf  # the mask decides, whatever the scores are
    nodes.add("Attention", q, k, v, np.float32(np.where(shown, 0, -np.inf)) if as_bias else shown, is_causal=causal)
    np.testing.assert_array_equal(nodes.run(graphlathe)["y0_0"][0, 0], [v[0, 0, 1] * (not causal), [0] * 4, v[0, 0, 0]])


IMAGE = np.ones((1, 2, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes", "words"),
    [
        ("Div", [np.int32([1, 2]), np.int32([1, 0])], {}, "by zero"),
        ("Mod", [np.uint8(1), np.uint8(0)], {}, "by zero"),
        ("Conv", [IMAGE, IMAGE], {"strides": [0, 1]}, "'strides' cannot hold 0"),
        ("Conv", [IMAGE, IMAGE], {"dilations": [2, 2]}, "does not fit"),
        ("Conv", [IMAGE, IMAGE], {"group": 0}, "0 groups"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "pads": [1, 1]}, "must have 4"),
        ("MaxUnpool", [IMAGE, np.full(IMAGE.shape, 999)], {"kernel_shape": [2, 2]}, "999 lies outside"),
        ("Einsum", [IMAGE], {"equation": "abcd->e"}, "must name axes"),
        ("Cast", [np.array(["many"], object)], {"to": 1}, "'many' is not a number"),
        ("InstanceNormalization", [IMAGE, IMAGE, IMAGE], {}, "must have 2 elements"),
    ],
)
def test_bad_operands_are_named(graphlathe, op_type, operands, attributes, words):
    nodes = Nodes()
    nodes.add(op_type, *operands, **attributes)
    message = nodes.run(graphlathe, code=2)
    assert words in message
    assert op_type in message
