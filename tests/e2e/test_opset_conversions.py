"""Forms that another opset says otherwise, against ONNX Runtime and NumPy."""

import numpy as np
import onnx
import pytest
from support import oracle

X = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)


def saved(graphlathe, opset, graph):
    path = graphlathe.folder / "model.onnx"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: {3 if opset < 7 else 9}, opset_import: ["" : {opset}]> {graph}'), path
    )
    return path


def converted(graphlathe, path, opset, *flags):
    result, report = graphlathe.optimize(path, "--opset", opset, *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    onnx.checker.check_model(result, full_check=True)
    assert onnx.load(result).opset_import[0].version == opset
    return oracle.session(result)


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_floor"])
def test_tensorflows_nearest_resize_goes_up(graphlathe, rounding):
    sizes = [(4, 5), (8, 10), (2, 15), (7, 3), (6, 2), (1, 13)]
    outputs = ", ".join(f"float[2,3,{h},{w}] y{h}" for h, w in sizes)
    weights = ", ".join(f"int64[4] s{h} = {{2,3,{h},{w}}}" for h, w in sizes)
    form = f'coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="{rounding}"'
    nodes = "\n".join(f"y{h} = Resize<{form}>(x, none, none, s{h})" for h, _ in sizes)
    path = saved(graphlathe, 11, f"g (float[2,3,4,5] x) => ({outputs}) <float[0] none = {{}}, {weights}> {{ {nodes} }}")
    expected = oracle.session(path).run(None, {"x": X})
    for found, wanted in zip(converted(graphlathe, path, 13).run(None, {"x": X}), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("shape", ["2,3,4,5", "a,b,c,d"])
@pytest.mark.parametrize("is_input", [False, True])
def test_a_wrapping_pad_goes_down(graphlathe, opset, shape, is_input):
    pads, given = np.int64([1, 7, 0, 2, 4, 0]), ", int64[6] pads" if is_input else ""
    weights = "int64[3] axes = {-1, 1, 0}" + ("" if is_input else ", int64[6] pads = {1, 7, 0, 2, 4, 0}")
    graph = f'g (float[{shape}] x{given}) => (float[?,?,?,?] y) <{weights}> {{ y = Pad<mode="wrap">(x, pads, , axes) }}'
    feed = {"x": X} | ({"pads": pads} if is_input else {})
    np.savez(graphlathe.folder / "feed.npz", **feed)
    session = converted(graphlathe, saved(graphlathe, 19, graph), opset, "--samples", "feed.npz")
    np.testing.assert_array_equal(session.run(None, feed)[0], np.pad(X, [(0, 0), (7, 4), (0, 0), (1, 2)], "wrap"))


def test_a_wrapping_pad_crops_first(graphlathe):
    graph = 'g (float[n] x) => (float[?] y) <int64[2] pads = {-2, 4}> { y = Pad<mode="wrap">(x, pads) }'
    session = converted(graphlathe, saved(graphlathe, 19, graph), 13)
    assert session.run(None, {"x": np.arange(5, dtype=np.float32)})[0].tolist() == [2, 3, 4, 2, 3, 4, 2]


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_grid_sample_goes_down_with_its_special_values(graphlathe, mode, padding):
    graph = f"""g (float[1,1,2,2] x, float[1,1,n,2] grid) => (float[1,1,1,n] y, bool[1,1,n,2] bad) {{
        y = GridSample<mode="{mode}", padding_mode="{padding}">(x, grid)
        bad = IsNaN(grid)
    }}"""
    grid = np.float32([[[[-0.5, -0.5], [np.inf, -0.5], [-1e30, 0.5], [np.nan, 0]]]])
    feed = {"x": np.float32([[[[1, 2], [3, 4]]]]), "grid": grid}
    np.savez(graphlathe.folder / "feed.npz", **feed)
    found = converted(graphlathe, saved(graphlathe, 20, graph), 13, "--samples", "feed.npz").run(["y"], feed)[0]
    np.testing.assert_array_equal(found.ravel(), [1, 0, 0, np.nan] if padding == "zeros" else [1, 2, 3, np.nan])


def test_a_conversion_takes_no_size_from_an_operand_of_concat_that_may_be_empty(graphlathe):
    graph = """g (float[a,1,2,w] x, float[b,1,2,3] more, float[c,1,2,2] grid) => (float[?,1,1,2] y) {
        all = Concat<axis=0>(x, more)
        y = GridSample(all, grid)
    }"""
    path = saved(graphlathe, 20, graph)
    feed = {"x": X[:1, :1, :2], "more": np.zeros((0, 1, 2, 3), np.float32), "grid": np.tanh(X[1:, :1, :2, :2])}
    oracle.assert_close(converted(graphlathe, path, 13).run(None, feed), oracle.session(path).run(None, feed))


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("sizes", [(2, 1, 4, 5), (2, 1, 3, 4, 2)])
def test_affine_grid_goes_down(graphlathe, aligned, sizes):
    axes = len(sizes) - 2
    graph = f"""g (float[n,{axes},{axes + 1}] theta, float[{",".join("ncdhw"[: len(sizes)])}] x)
        => (float[{",".join("?" * len(sizes))}] y) {{
        sizes = Shape(x)
        y = AffineGrid<align_corners={aligned}>(theta, sizes)
    }}"""
    path, feed = saved(graphlathe, 20, graph), {"theta": X[:, :axes, 0, : axes + 1], "x": np.zeros(sizes, np.float32)}
    oracle.assert_close(converted(graphlathe, path, 13).run(None, feed), oracle.session(path).run(None, feed))


ROW = "r = ReduceMean<axes=[0,2,3], keepdims=0>(x) c = Abs(r)"  # one number for each channel
C = np.abs(X.mean((0, 2, 3), keepdims=True))
FLAT = X.reshape(2, 60)
OPSET_6 = [
    (f"{ROW} y = PRelu(x, c)", np.where(X < 0, C * X, X)),
    (f"{ROW} y = BatchNormalization<is_test=1, epsilon=0.5>(x, c, c, c, c)", (X - C) / np.sqrt(C + 0.5) * C + C),
    (f"{ROW} y = Add<broadcast=1, axis=1>(x, c)", X + C),
    ("m = ReduceMax(x) y = Mul<broadcast=1>(x, m)", X * X.max()),
    (
        "f = Flatten(x) b = ReduceMax<axes=[1], keepdims=0>(f) y = Gemm<broadcast=1, transB=1>(f, f, b)",
        FLAT @ FLAT.T + FLAT.max(1),
    ),
    ("y = Softmax<axis=1>(x)", (np.exp(FLAT) / np.exp(FLAT).sum(1, keepdims=True)).reshape(X.shape)),
    ("a, b = Split<axis=2>(x) y = Mul(a, b)", X[:, :, :2] * X[:, :, 2:]),
    ("y = Pad<pads=[0,0,1,2,0,0,3,0]>(x)", np.pad(X, [(0, 0), (0, 0), (1, 3), (2, 0)])),
    ("a = Abs(x) y = Pow(a, x)", np.abs(X) ** X),
    ("y = Clip<min=-0.5, max=0.5>(x)", X.clip(-0.5, 0.5)),
    ("s = Slice<axes=[0], starts=[0], ends=[1]>(x) y = Squeeze<axes=[0]>(s)", X[0]),
]


@pytest.mark.parametrize(("nodes", "expected"), OPSET_6, ids=[nodes.split("y = ")[1] for nodes, _ in OPSET_6])
def test_the_forms_of_opset_6_go_up(graphlathe, nodes, expected):
    path = saved(graphlathe, 6, f"g (float[2,3,4,5] x) => (float{list(expected.shape)} y) {{ {nodes} }}")
    oracle.assert_close(converted(graphlathe, path, 14).run(None, {"x": X})[0], expected)


EARLY_FORMS = [
    ("y = Relu<consumed_inputs=[0]>(x)", np.maximum(X, 0)),
    ("y = Reshape<shape=[0,-1]>(x)", X.reshape(2, -1)),
    ("y = Concat(x, x)", np.concatenate([X, X], 1)),
    ('d = Cast<to="INT32">(x) y = Cast<to="FLOAT">(d)', np.trunc(X)),
    ("y, mask = Dropout<is_test=1, ratio=0.3>(x)", X),
    ("rest, y = Split<axis=3, split=[1,4]>(x)", X[..., 1:]),
    ("y = GlobalLpPool<p=1.0>(x)", np.abs(X).sum((2, 3), keepdims=True)),
    ("y = Upsample<height_scale=2.0, width_scale=3.0>(x)", X.repeat(2, 2).repeat(3, 3)),
    ("y = Selu(x)", 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
    (
        "m = ReduceMean<axes=[0,3], keepdims=0>(x) y = Sub<broadcast=1, axis=1>(x, m)",
        X - X.mean((0, 3), keepdims=True),
    ),
]


@pytest.mark.parametrize(("nodes", "expected"), EARLY_FORMS, ids=[nodes for nodes, _ in EARLY_FORMS])
def test_the_forms_of_opset_1_go_up(graphlathe, nodes, expected):
    path = saved(graphlathe, 1, f"g (float[2,3,4,5] x) => (float{list(expected.shape)} y) {{ {nodes} }}")
    oracle.assert_close(converted(graphlathe, path, 13).run(None, {"x": X}), [expected.astype(np.float32)])


def test_the_first_pad_is_refused_by_name(graphlathe):
    path = saved(graphlathe, 1, 'g (float[2,3] x) => (float[?,?] y) { ["wide"] y = Pad<paddings=[0,0,2,0]>(x) }')
    assert "'wide' (Pad) cannot be converted" in graphlathe.refuses("optimize", path, "out.onnx", "--opset", 13)


def test_attention_of_doubles_keeps_its_scale_in_double(graphlathe):
    graph = "g (double[1,2,3,2] q, double[1,2,3,2] k) => (double[1,2,3,2] y) { y = Attention(q, k, k) }"
    q, k = np.random.default_rng(0).normal(size=(2, 1, 2, 3, 2))
    powers = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(2))
    found = converted(graphlathe, saved(graphlathe, 23, graph), 21).run(None, {"q": q, "k": k})[0]
    np.testing.assert_allclose(found, powers / powers.sum(3, keepdims=True) @ k, atol=1e-13)
