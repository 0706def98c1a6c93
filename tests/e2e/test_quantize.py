"""`quantize` and budgets, held against ONNX Runtime's integer kernels. QUANTIZE_SEEDS widens the property test."""

import json
import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import lossy, models, oracle

SEEDS = int(os.environ.get("QUANTIZE_SEEDS", 56))
MODES = ["int8", "int8-static", "int8-weights", "int4-weights"]
RUNTIME = ("--target", "onnxruntime")


@pytest.fixture
def quantize(graphlathe, tmp_path):
    def run(net, mode, *flags, feeds=None, code=0):
        samples = lossy.save_samples(tmp_path / "samples", feeds or net.feeds(24))
        original = models.save(net.model, tmp_path / "model.onnx")
        return graphlathe.optimize(original, "--quantize", mode, "--samples", samples, *flags, code=code)

    return run


def forms(report):
    return {layer["node"] or layer["op"]: layer["form"] for layer in report["quantization"]["layers"]}


def assert_within(net, result, report, budget=0.1):
    assert report["verification"]["status"] == "approximate"
    assert 0 < lossy.error(net.model, result, net.feeds(48, seed=1)) <= 1.25 * budget


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_budget_that_is_called_met_is_met_in_onnx_runtime(quantize, seed):
    random = np.random.default_rng(seed)
    net, mode = lossy.NETS[seed % len(lossy.NETS)](seed), MODES[seed // len(lossy.NETS) % len(MODES)]
    budget = float(np.exp(random.uniform(-4, -1)))
    target = ("portable", "onnxruntime")[seed // len(lossy.NETS) // len(MODES) % 2]
    feeds = net.feeds(24, seed + 2)
    result, report = quantize(net, mode, "--max-error", budget, "--target", target, feeds=feeds)
    onnx.checker.check_model(result, full_check=True)
    if report["quantization"]["advice"]:
        assert report["verification"]["status"] == "verified"
        oracle.assert_equivalent(net.model, result, feeds[:2])
        return
    assert_within(net, result, report, budget)
    reported = max(output["error"] for output in report["accuracy"]["outputs"])
    assert reported == pytest.approx(lossy.error(net.model, result, feeds[3::4]), rel=0.15)
    if target == "portable":
        assert {node.domain for node in oracle.all_nodes(result)} <= {node.domain for node in net.model.graph.node}


def test_samples_unlike_those_for_tuning_turn_a_plan_down(quantize):
    net = lossy.convolutional()
    feeds = [{"image": feed["image"] * (30 if i % 4 == 3 else 1)} for i, feed in enumerate(net.feeds(24))]
    result, report = quantize(net, "int8-static", feeds=feeds, code=None)
    assert report["quantization"]["searches"] > 1
    if result.exists():
        assert lossy.error(net.model, result, feeds[3::4]) <= 0.1
    else:
        assert report["verification"]["status"] in ("mismatch", "inconclusive")


@pytest.mark.parametrize(
    "net, flags, wanted",
    [
        (lossy.language, RUNTIME, {"DynamicQuantizeMatMul": 3}),
        (lossy.language, (), {"MatMulInteger": 3}),
        (lossy.recurrent, RUNTIME, {"DynamicQuantizeLSTM": 1}),
        (lossy.attending, RUNTIME, {"QAttention": 1, "DynamicQuantizeMatMul": 1}),
        (lossy.branching, RUNTIME, {"DynamicQuantizeMatMul": 3}),
    ],
)
def test_int8_multiplies_integers(quantize, tmp_path, net, flags, wanted):
    result, report = quantize(net(), "int8", *flags)
    assert_within(net(), result, report)
    assert wanted.items() <= oracle.operators(result).items()
    assert result.stat().st_size < 0.33 * (tmp_path / "model.onnx").stat().st_size


def runtime_operators(result, tmp_path):
    options = oracle.onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    oracle.onnxruntime.InferenceSession(str(result), options)
    return oracle.operators(tmp_path / "fused.onnx")


def test_the_runtime_fuses_every_static_convolution_and_no_other(quantize, tmp_path):
    net = lossy.convolutional()
    result, report = quantize(net, "int8-static", "--keep-fp32", "second")
    assert_within(net, result, report)
    assert [name for name, form in forms(report).items() if form == "float"] == ["/second/Conv"]
    assert runtime_operators(result, tmp_path)["QLinearConv"] == 4


def test_the_runtime_pools_no_bytes_in_its_plain_loop(quantize, tmp_path):
    """No factors pass a Sigmoid, so there is no Mul for those."""
    text = """g (float[1,3,32,32] image) => (float[1,64,14,14] y) {
        ["/stem/Conv"] a = Conv<pads=[1,1,1,1]>(image, stem)
        gate = Sigmoid(a)
        b = MaxPool<kernel_shape=[2,2], strides=[2,2]>(gate)
        y = Conv(b, last)
    }"""
    values = lossy.weights(np.random.default_rng(0), stem=(32, 3, 3, 3), last=(64, 32, 3, 3))
    net = lossy.Net(models.parse(text, **values), lambda r: {"image": lossy.normal(r, 1, 3, 32, 32)})
    result, report = quantize(net, "int8", "--keep-fp32", "stem", "--max-error", 0.2)
    assert_within(net, result, report, 0.2)
    assert runtime_operators(result, tmp_path)["QLinearConv"]
    nodes = onnx.load(tmp_path / "fused.onnx").graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "QuantizeLinear"}
    assert [node.input[0] in rounded for node in nodes if node.op_type == "MaxPool"] == [False]


@pytest.mark.parametrize("mode", ["int8", "int8-static"])
@pytest.mark.parametrize(
    "step",
    [
        "AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, count_include_pad=1>(a)",
        "AveragePool<kernel_shape=[2,2], dilations=[2,2]>(a)",
        "Resize<axes=[2,3]>(a, , twice)",
        'Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(a, , , sizes)',
        'Resize<coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=3.0>(a, region, scales)',
    ],
)
def test_the_runtime_is_kept_from_integer_kernels_that_break(quantize, tmp_path, step, mode):
    text = f"""<ir_version: 9, opset_import: ["" : 19]>
    g (float[batch,32,9,9] image) => (float[batch,32,height,width] y)
    <float[2] twice = {{2, 2}}, float[4] scales = {{1, 1, 2, 2}}, int64[2] sizes = {{18, 27}},
     float[8] region = {{0, 0, -0.2, 0, 1, 1, 1.2, 1}}> {{
        a = Conv<pads=[1,1,1,1]>(image, first)
        b = {step}
        y = Conv<pads=[1,1,1,1]>(b, second)
    }}"""
    values = lossy.weights(np.random.default_rng(0), first=(32, 32, 3, 3), second=(32, 32, 3, 3))
    net = lossy.Net(models.parse(text, **values), lambda r: {"image": lossy.normal(r, 2, 32, 9, 9)})
    result, report = quantize(net, mode)
    assert_within(net, result, report)
    assert {op for op in runtime_operators(result, tmp_path) if "QLinear" in op} == {"QLinearConv"}


def test_a_softmax_between_integer_layers_takes_an_empty_batch(quantize):
    """No factors pass a Sigmoid or a Concat, so there is no Mul for those."""
    text = """g (float[batch,32,9,9] image) => (float[batch,32,9,9] y) {
        a = Conv<pads=[1,1,1,1]>(image, first)
        b = Sigmoid(a)
        shares = Softmax(b)
        both = Concat<axis=1>(shares, a)
        y = Conv<pads=[1,1,1,1]>(both, second)
    }"""
    values = lossy.weights(np.random.default_rng(0), first=(32, 32, 3, 3), second=(32, 64, 3, 3))
    net = lossy.Net(models.parse(text, **values), lambda r: {"image": lossy.normal(r, 2, 32, 9, 9)})
    result, report = quantize(net, "int8-static")
    assert_within(net, result, report)
    (y,) = oracle.session(result, optimised=True).run(None, {"image": np.zeros((0, 32, 9, 9), np.float32)})
    assert y.shape == (0, 32, 9, 9)


def test_symmetric_ranges_have_signed_codes_around_0(quantize):
    net = lossy.convolutional()
    result, report = quantize(net, "int8-static", "--symmetric")
    assert_within(net, result, report)
    constants = {t.name: numpy_helper.to_array(t) for t in onnx.load(result).graph.initializer}
    zeros = [constants[node.input[2]] for node in oracle.all_nodes(result) if node.op_type == "QuantizeLinear"]
    assert len(zeros) > 5 and all(zero.dtype == np.int8 and zero == 0 for zero in zeros)


@pytest.mark.parametrize("net", [lossy.language, lossy.detecting])
def test_no_two_neighbouring_products_saturate_16_bits(quantize, net):
    """Without VNNI, x86 adds them so."""
    result, _ = quantize(net(), "int8", *RUNTIME, "--max-error", 0.5)
    codes = [numpy_helper.to_array(t) for t in onnx.load(result).graph.initializer if t.data_type == t.INT8]
    columns = [w if w.ndim == 2 else w.transpose(2, 3, 1, 0).reshape(-1, len(w)) for w in codes if w.ndim > 1]
    assert len(columns) == 3
    for w in columns:
        assert abs(w.astype(int)).max() > 64
        assert 255 * abs(w[::2].astype(int) + w[1::2]).max() < 2**15


@pytest.mark.parametrize("mode, bytes_each", [("int8-weights", 1.2), ("int4-weights", 0.75)])
def test_a_tied_table_is_stored_once(quantize, mode, bytes_each):
    net = lossy.language()
    result, report = quantize(net, mode, *RUNTIME, "--max-error", 0.3)
    assert_within(net, result, report, 0.3)
    assert result.stat().st_size < bytes_each * (512 * 128 + 2 * 128 * 256)


@pytest.mark.parametrize("width, takes_4_bits", [(96, True), (80, False)])
def test_a_table_has_no_odd_number_of_4_bit_blocks_in_a_row(quantize, width, takes_4_bits):
    text = f'g (int64[n] ids) => (float[n,{width}] y) {{ ["/embed/Gather"] y = Gather(table, ids) }}'
    model = models.parse(text, table=lossy.normal(np.random.default_rng(0), 512, width))
    net = lossy.Net(model, lambda r: {"ids": r.integers(512, size=32)})
    result, report = quantize(net, "int4-weights", *RUNTIME, "--max-error", 0.2)
    assert_within(net, result, report, 0.2)
    assert (forms(report)["/embed/Gather"] == "weights4") == takes_4_bits


def test_outliers_move_into_the_weights_through_the_norm(quantize):
    result, report = quantize(lossy.language(), "int8", *RUNTIME, "--max-error", 0.03)
    (layer,) = (layer for layer in report["quantization"]["layers"] if layer["node"] == "/up/MatMul")
    assert layer["form"] == "dynamic" and "smoothing" in layer["techniques"]
    nodes = oracle.all_nodes(result)
    (norm,) = (node for node in nodes if node.op_type == "LayerNormalization")
    assert [node.op_type for node in nodes if norm.output[0] in node.input] == ["DynamicQuantizeMatMul"]


def test_scores_beside_boxes_keep_the_budget_too(quantize):
    net = lossy.detecting()
    result, report = quantize(net, "int8", "--max-error", 0.03)
    assert_within(net, result, report, 0.03)
    (found,), (expected,) = (lossy.outputs(model, net.feeds(8, seed=1)) for model in (result, net.model))
    assert lossy.relative_error(found[:, 4:], expected[:, 4:]) <= 0.03


@pytest.mark.parametrize(
    "masking", ["y = Where(allowed, logits, lowest)", "mask = Where(allowed, zero, lowest) y = Add(logits, mask)"]
)
def test_a_mask_does_not_hide_the_error_of_logits(quantize, masking):
    text = f"""g (float[n,128] x, bool[n,128] allowed) => (float[n,128] y)
    <float lowest = {{-1e4}}, float zero = {{0}}> {{
        a = MatMul(x, first) b = Tanh(a) logits = MatMul(b, second) {masking}
    }}"""
    model = models.parse(text, **lossy.weights(np.random.default_rng(0), first=(128, 128), second=(128, 128)))
    net = lossy.Net(model, lambda r: {"x": lossy.normal(r, 16, 128), "allowed": r.random((16, 128)) < 0.8})
    result, report = quantize(net, "int4-weights", *RUNTIME, "--max-error", 0.03)
    assert report["verification"]["status"] == "approximate"
    (found,), (expected,) = (lossy.outputs(each, net.feeds(8, seed=1)) for each in (result, model))
    assert lossy.relative_error(found[expected > -100], expected[expected > -100]) <= 0.03


@pytest.mark.parametrize(
    "flags, reason", [(("--keep-fp32", "up"), "keep_fp32"), (("--keep", "up"), "keep"), (("--scope", "!up"), "scope")]
)
def test_exempt_layers_stay_as_they_are(quantize, flags, reason):
    net = lossy.language()
    result, report = quantize(net, "int8", *flags)
    assert_within(net, result, report)
    (kept,) = (layer for layer in report["quantization"]["layers"] if layer["form"] == "float")
    assert kept["node"] == "/up/MatMul" and reason in kept["reason"]
    assert next(t for t in net.model.graph.initializer if t.name == "up") in onnx.load(result).graph.initializer


def test_a_branch_that_no_sample_takes_stays_in_float(quantize):
    net = lossy.branching()
    result, report = quantize(net, "int8", feeds=[feed | {"flag": np.array(True)} for feed in net.feeds(24)])
    assert_within(net, result, report)
    assert forms(report) == {"/then/MatMul": "dynamic", "/else/MatMul": "float", "/loop/MatMul": "dynamic"}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
def test_the_result_takes_an_empty_batch(quantize, mode, target):
    result, _ = quantize(lossy.language(), mode, "--target", target, "--max-error", 0.3)
    (logits,) = oracle.session(result, optimised=True).run(None, {"ids": np.zeros((0, 5), np.int64)})
    assert logits.shape == (0, 5, 512)


def test_labels_keep_their_agreement(quantize):
    net = lossy.language()
    net.model.graph.node.append(onnx.helper.make_node("ArgMax", ["narrow"], ["label"], axis=-1, keepdims=1))
    net.model.graph.output.append(onnx.helper.make_tensor_value_info("label", onnx.TensorProto.INT64, [None, None, 1]))
    result, report = quantize(net, "int8", "--min-agreement", 0.97)
    assert_within(net, result, report)
    assert report["accuracy"]["outputs"][1]["error"] is None
    found, expected = (lossy.outputs(model, net.feeds(48, seed=1))[1] for model in (result, net.model))
    assert (found == expected).mean() >= 0.96


def test_a_budget_too_small_gives_the_float_model_and_one_that_would_do(quantize):
    net = lossy.language()
    result, report = quantize(net, "int8", "--max-error", 1e-5)
    assert report["verification"]["status"] == "verified"
    oracle.assert_equivalent(net.model, result, net.feeds(2))
    advised = float(report["quantization"]["advice"].split("With max_error=")[1].split(",")[0])
    assert_within(net, *quantize(net, "int8", "--max-error", advised), advised)


@pytest.mark.parametrize("net", [lossy.language, lossy.convolutional])
def test_the_bytes_do_not_depend_on_the_threads(quantize, net):
    assert len({quantize(net(), "int8", "--threads", threads)[0].read_bytes() for threads in (1, 2, 3)}) == 1


IMAGES = lossy.convolutional().feeds(12)


@pytest.mark.parametrize(
    "feeds, cause",
    [
        (IMAGES[:5], "has only 5"),
        (IMAGES[:1] * 12, "all alike"),
        ([*IMAGES, {"image": IMAGES[0]["image"] * np.float32("inf")}], "12.npz holds NaN or infinity"),
        ([*IMAGES, {"imag": IMAGES[0]["image"]}], "12.npz: the model has no input 'imag'; did you mean 'image'? Save"),
        ([{"picture": feed["image"]} for feed in IMAGES], "picture"),
        ([{"image": feed["image"][0]} for feed in IMAGES], "3,32,32"),
        ([{"image": feed["image"].astype(np.uint8)} for feed in IMAGES], "uint8"),
        ([], "there are none"),
    ],
)
def test_unfit_samples_are_refused_with_a_way_to_make_them(graphlathe, tmp_path, feeds, cause):
    flags = ("--samples", lossy.save_samples(tmp_path / "samples", feeds)) if feeds else ()
    models.save(lossy.convolutional().model, tmp_path / "model.onnx")
    message = graphlathe.refuses("optimize", "model.onnx", "small.onnx", "--quantize", "int8", *flags)
    assert cause in message and 'numpy.savez(f"samples/{i}.npz", **{"image": float[batch,3,32,32]})' in message


@pytest.mark.parametrize(
    "flags",
    [
        ("--quantize", "int8", "--verify", "off"),
        ("--quantize", "int8", "--precision", "fp16"),
        ("--quantize", "int8", "--layout", "NHWC"),
        ("--quantize", "int8", "--require", "verified"),
        ("--quantize", "int8", "--symmetric"),
        ("--quantize", "int8", "--max-error", 0),
        ("--max-error", 0.1),
    ],
)
def test_options_that_do_not_go_together_are_refused(graphlathe, flags):
    assert " out" in graphlathe.refuses("optimize", models.EXAMPLE, "small.onnx", *flags)


def test_verify_judges_another_tools_result_and_names_its_worst_layer(graphlathe, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    net = lossy.language()
    feeds = net.feeds(12)
    quantize_dynamic(
        models.save(net.model, tmp_path / "model.onnx"), tmp_path / "theirs.onnx", ["MatMul"], reduce_range=True
    )
    found = lossy.error(net.model, tmp_path / "theirs.onnx", feeds)
    command = ("verify", "model.onnx", "theirs.onnx", "--samples", lossy.save_samples(tmp_path / "samples", feeds))
    for share, code, status in ((1.5, 0, "approximate"), (1.01, 3, "inconclusive"), (0.9, 1, "mismatch")):
        graphlathe(*command, "--max-error", share * found, "--report", "report.json", code=code)
        report = json.loads((tmp_path / "report.json").read_text())
        assert report["verification"]["status"] == status
        assert report["accuracy"]["outputs"][0]["error"] == pytest.approx(found, rel=0.005)
        assert report["accuracy"]["worst_layers"][0]["node"] == "/up/MatMul"


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
@pytest.mark.parametrize("reduce_range", [False, True])
def test_verify_says_when_weights_can_overflow_without_vnni(graphlathe, tmp_path, form, reduce_range):
    from onnxruntime import quantization

    net = lossy.convolutional()
    paths = models.save(net.model, tmp_path / "model.onnx"), tmp_path / "theirs.onnx"
    options = {"per_channel": True, "reduce_range": reduce_range}
    if form == "dynamic":
        quantization.quantize_dynamic(*paths, ["MatMul"], **options)
    else:
        reader = SimpleNamespace(get_next=partial(next, iter(IMAGES), None))
        quantization.quantize_static(*paths, reader, quantization.QuantFormat[form], ["Conv"], **options)
    samples = lossy.save_samples(tmp_path / "samples", IMAGES)
    done = graphlathe("verify", *paths, "--samples", samples, "--max-error", 0.5)
    assert ("without VNNI" in done.stdout + done.stderr) != reduce_range


@pytest.mark.parametrize("net", [lossy.language, lossy.convolutional, lossy.recurrent])
def test_verify_finds_no_overflow_in_our_own_weights(quantize, graphlathe, net):
    result, _ = quantize(net(), "int8", *RUNTIME)
    done = graphlathe("verify", "model.onnx", result, "--samples", "samples", "--max-error", 0.5)
    assert "VNNI" not in done.stdout + done.stderr


def test_fp16_is_held_to_a_budget(graphlathe, tmp_path):
    net = lossy.language()
    flags = ("--precision", "fp16", "--samples", lossy.save_samples(tmp_path / "samples", net.feeds(8)))
    original = models.save(net.model, tmp_path / "model.onnx")
    result, report = graphlathe.optimize(original, *flags, "--max-error", 1e-5, code=1)
    assert report["verification"]["status"] == "mismatch" and not result.exists()
    assert_within(net, *graphlathe.optimize(original, *flags, "--max-error", 0.01), 0.01)
