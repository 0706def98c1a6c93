"""What only real use shows: unequal sizes of one name, amplified rounding, and the next tool's accuracy."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic
from support import models, oracle

TWO_BATCHES = """g (float[batch,2] texts, float[batch,2] images) => (int64[1] gap) {
    t = Shape<end=1>(texts)
    i = Shape<end=1>(images)
    gap = Sub(t, i)
}"""
# The factors before the sine must stay apart, and those after it may merge. Only a run tells how large the phase is.
PHASE = """g (float[n,64] x, float[64,64] w) => (float[n,64] y)
    <float a = {1234.567}, float b = {89.1}, float c = {0.3}, float d = {0.7}> {
    feature = MatMul(x, w)
    t = Mul(feature, a)
    phase = Mul(t, b)
    wave = Sin(phase)
    u = Mul(wave, c)
    y = Mul(u, d)
}"""


def optimize(graphlathe, model, *flags):
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    return result, report


def notes(report):
    return " ".join(report["notes"])


def test_sizes_of_one_name_stay_apart_unless_promised(graphlathe):
    model = models.parse(TWO_BATCHES)
    result, report = optimize(graphlathe, model)
    oracle.assert_equivalent(model, result, [{"texts": np.ones((3, 2), "f"), "images": np.ones((1, 2), "f")}])
    assert "set assume=names: at least 3 more nodes" in notes(report)
    result, report = optimize(graphlathe, model, "--assume", "names")
    assert (report["after"]["nodes"], notes(report)) == (0, "")
    assert {entry.key: entry.value for entry in onnx.load(result).metadata_props} == {"graphlathe.assume": "names"}


@pytest.mark.parametrize(("flags", "code"), [((), 1), (("--assume", "names"), 0)])
def test_trials_give_sizes_of_one_name_different_values(graphlathe, tmp_path, flags, code):
    texts = TWO_BATCHES, TWO_BATCHES.replace("(images)", "(texts)")
    sides = [models.save(models.parse(text), tmp_path / f"{i}.onnx") for i, text in enumerate(texts)]
    graphlathe("verify", *sides, *flags, code=code)


def test_an_unknown_promise_is_refused(graphlathe, tmp_path):
    model = models.save(models.parse(TWO_BATCHES), tmp_path / "model.onnx")
    assert "names|finite" in graphlathe.refuses("optimize", model, "out.onnx", "--assume", "names,small")


def test_inner_sizes_share_a_name_only_if_they_are_equal(graphlathe):
    text = "g (float[n] a, float[n] b) => (float[?] y) { p = Neg(a) q = Abs(b) y = Concat<axis=0>(p, q) }"
    result, _ = optimize(graphlathe, models.parse(text))
    assert len({value.type.tensor_type.shape.dim[0].dim_param for value in onnx.load(result).graph.value_info}) == 2


def test_nothing_is_rounded_anew_before_an_amplifier(graphlathe):
    model = models.parse(PHASE)
    result, report = optimize(graphlathe, model)
    oracle.assert_equivalent(model, result)
    assert oracle.operators(result) == {"MatMul": 1, "Mul": 3, "Sin": 1}
    assert "change the rounding before 'wave' were left out" in notes(report)


def test_an_amplifier_that_only_a_sample_shows_counts_too(graphlathe, tmp_path):
    model = models.parse(PHASE.replace("1234.567", "1.234567").replace("89.1", "0.891"))
    assert oracle.operators(optimize(graphlathe, model)[0])["Mul"] == 2
    np.savez(
        tmp_path / "far.npz", x=np.random.default_rng(0).normal(0, 1e5, (2, 64)).astype("f"), w=np.eye(64, dtype="f")
    )
    assert oracle.operators(optimize(graphlathe, model, "--samples", "far.npz")[0])["Mul"] == 3


@pytest.mark.parametrize("flags", [[], ["--precision", "fp16"]])
def test_the_phase_of_raw_data_keeps_its_last_bit(graphlathe, flags):
    model = models.parse(
        """g (float[1,64] x) => (float[1,64] y) <float a = {3.3}, float b = {100.7}> {
            p = Mul(x, a) q = Mul(p, b) y = Sin(q)
        }"""
    )
    sound = {"x": np.random.default_rng(0).integers(-32768, 32768, (1, 64)).astype("f")}
    result, _ = optimize(graphlathe, model, *flags)
    np.testing.assert_allclose(*(oracle.session(each).run(None, sound)[0] for each in (result, model)), atol=1e-3)


def test_16_bits_that_drift_on_generated_inputs_stay_in_float32(graphlathe):
    model = models.parse(PHASE.replace("1234.567", "12.34567").replace("89.1", "8.91"))
    result, _ = optimize(graphlathe, model, "--precision", "fp16")
    feed = {name: np.random.default_rng(0).normal(size=(64, 64)).astype("f") for name in "xw"}
    np.testing.assert_allclose(*(oracle.session(each).run(None, feed)[0] for each in (result, model)), atol=0.01)


def test_a_conversion_that_drifts_gives_no_model(graphlathe, tmp_path):
    model = models.parse(PHASE.replace("t = Mul(feature, a)", "s = Softsign(feature) g = Softplus(s) t = Mul(g, a)"))
    done = graphlathe("optimize", models.save(model, tmp_path / "m.onnx"), "out.onnx", "--forbid", "Softplus", code=3)
    assert "amplifies rounding" in done.stdout + done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_float16_counts_a_long_mask_exactly(graphlathe):
    text = "g (bool[n] m) => (float[n] y) <int64 axis = {0}> { f = Cast<to=1>(m) y = CumSum(f, axis) }"
    result, _ = optimize(graphlathe, models.parse(text), "--precision", "fp16")
    assert oracle.session(result).run(None, {"m": np.ones(3001, bool)})[0][-1] == 3001


def test_a_sharding_specification_follows_its_value(graphlathe):
    model = models.parse("g (float[n,4] x) => (float[n,4] y) { t = Identity(x) y = Sin(t) }", ir_version=11)
    model.configuration.add(name="pair", num_devices=2)
    model.graph.node[1].device_configurations.add(configuration_id="pair").sharding_spec.add(
        tensor_name="t", device=[0, 1]
    )
    (node,) = onnx.load(optimize(graphlathe, model)[0]).graph.node
    (devices,) = node.device_configurations
    assert [(spec.tensor_name, list(spec.device)) for spec in devices.sharding_spec] == [("x", [0, 1])]
    assert devices.configuration_id == "pair"


def test_float16_takes_a_large_mean_off_first(graphlathe):
    text = """g (float[n,2] x) => (float[n,2] y) <float[2] mean = {9.2, -8.4}, float[2] std = {0.004, 0.005}> {
        c = Sub(x, mean) s = Div(c, std) y = Tanh(s) }"""
    model, feed = models.parse(text), {"x": np.array([[9.2031, -8.3969]], "f")}
    result, _ = optimize(graphlathe, model, "--precision", "fp16")
    found, expected = (oracle.session(each).run(None, feed)[0] for each in (result, model))
    assert found == pytest.approx(expected, abs=0.005)


def test_float16_hands_a_column_on_as_it_came(graphlathe):
    text = """g (float[n,2] x) => (float[n,2] y) {
        id, rest = Split<axis=1, num_outputs=2>(x) score = Tanh(rest) y = Concat<axis=1>(id, score) }"""
    result, _ = optimize(graphlathe, models.parse(text), "--precision", "fp16")
    assert oracle.session(result).run(None, {"x": np.array([[700001, 1]], "f")})[0][0, 0] == 700001


@pytest.mark.parametrize(("ending", "is_noted"), [("Floor", True), ("Relu", False)])
def test_a_conversion_that_rounds_anew_before_a_step_says_so(graphlathe, ending, is_noted):
    model = models.parse(f"g (float[2,4] x) => (float[2,4] y) {{ s = Softplus(x) y = {ending}(s) }}")
    _, report = optimize(graphlathe, model, "--forbid", "Softplus")
    assert ("move by a step" in notes(report)) == is_noted


def quantised_error(model, folder, feed):
    quantize_dynamic(model, folder / "small.onnx", ["MatMul", "Attention"], extra_options={"DefaultTensorType": 1})
    found, expected = (oracle.session(each).run(None, feed)[0] for each in (folder / "small.onnx", model))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("target", ["portable", "onnxruntime"])
@pytest.mark.parametrize("ending", ["y = Tanh(joined)", "y = MatMul(joined, wo)"])
@pytest.mark.parametrize("packed", [False, True])
def test_joined_projections_quantise_as_well_as_the_original(graphlathe, tmp_path, target, ending, packed):
    random = np.random.default_rng(0)
    sizes = {"w": (0.5, 96)} if packed else {"wq": (0.5, 32), "wk": (0.5, 32), "wv": (0.05, 32)}
    sizes |= {"wo": (0.1, 32)} if "wo" in ending else {}
    projections = (
        "all = MatMul(x, w) q, k, v = Split<axis=2, num_outputs=3>(all)"
        if packed
        else "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)"
    )
    model = models.parse(
        f"""<ir_version: 10, opset_import: ["" : 23]>
        g (float[1,24,32] x) => (float[1,24,32] y)
            <int64[4] cut = {{0, 0, 2, 16}}, int64[3] whole = {{0, 0, 32}}, float scale = {{0.06}}> {{
            {projections}
            q4 = Reshape(q, cut) qh = Transpose<perm=[0,2,1,3]>(q4) qs = Mul(qh, scale)
            k4 = Reshape(k, cut) kh = Transpose<perm=[0,2,3,1]>(k4)
            v4 = Reshape(v, cut) vh = Transpose<perm=[0,2,1,3]>(v4)
            scores = MatMul(qs, kh) p = Softmax(scores)
            heads = MatMul(p, vh) rows = Transpose<perm=[0,2,1,3]>(heads) joined = Reshape(rows, whole)
            {ending}
        }}""",
        **{name: random.normal(0, size, (32, width)).astype("f") for name, (size, width) in sizes.items()},
    )
    result, _ = optimize(graphlathe, model, "--target", target)
    oracle.assert_equivalent(model, result)
    feed = {"x": random.normal(size=(1, 24, 32)).astype("f")}
    before, after = (quantised_error(each, tmp_path, feed) for each in (tmp_path / "model.onnx", result))
    # That runtime's Attention has weights of 7 bits.
    assert after < before * (1.4 if target == "portable" else 2.5)
    fused, report = optimize(graphlathe, model, "--opset", 23)
    assert "Attention" in oracle.operators(fused)
    assert "op_types_to_quantize" in notes(report)


@pytest.mark.parametrize("batch", ["b", 2])
@pytest.mark.parametrize(
    "masking",
    [
        "shown = Cast<to=9>(keys) bias = Where(shown, zero, low)",
        "f = Cast<to=1>(keys) hidden = Sub(one, f) bias = Mul(hidden, low)",
    ],
    ids=["two-valued", "any-number"],
)
def test_the_runtimes_quantiser_keeps_the_mask(graphlathe, tmp_path, batch, masking):
    random = np.random.default_rng(0)
    model = models.parse(
        f"""g (float[{batch},s,16] x, int64[{batch},1,1,s] keys) => (float[{batch},s,16] y)
            <int64[4] cut = {{0, 0, 2, 8}}, int64[3] whole = {{0, 0, 16}},
             float zero = {{0}}, float one = {{1}}, float low = {{-1e9}}> {{
            q = MatMul(x, wq) q4 = Reshape(q, cut) qh = Transpose<perm=[0,2,1,3]>(q4)
            k = MatMul(x, wk) k4 = Reshape(k, cut) kh = Transpose<perm=[0,2,3,1]>(k4)
            v = MatMul(x, wv) v4 = Reshape(v, cut) vh = Transpose<perm=[0,2,1,3]>(v4)
            {masking}
            scores = MatMul(qh, kh) masked = Add(scores, bias) p = Softmax(masked)
            heads = MatMul(p, vh) rows = Transpose<perm=[0,2,1,3]>(heads) y = Reshape(rows, whole)
        }}""",
        **{name: random.normal(0, 0.1, (16, 16)).astype("f") for name in ("wq", "wk", "wv")},
    )
    result, _ = optimize(graphlathe, model, "--target", "onnxruntime", "--assume", "names")
    assert "Softmax" not in oracle.operators(result)
    settings = {"reduce_range": True, "extra_options": {"DefaultTensorType": 1}}  # 8 bits saturate without VNNI
    quantize_dynamic(result, tmp_path / "small.onnx", ["MatMul", "Attention"], **settings)
    feed = {"x": random.normal(size=(2, 6, 16)).astype("f"), "keys": np.arange(12).reshape(2, 1, 1, 6) % 3 // 2}
    found, expected = (oracle.session(each).run(None, feed)[0] for each in (tmp_path / "small.onnx", model))
    assert np.abs(found - expected).max() < 0.05 * np.abs(expected).max()


@pytest.mark.parametrize(
    "text",
    [
        """g (float[1,1,6] x) => (float[1,1,?] y) {
            y = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [1], strides = [4], ceil_mode = 1>(x)
        }""",
        "g (float[1,n,1] x) => (float[n] y) { y = ReduceMax<axes = [2, 0], keepdims = 0>(x) }",
    ],
    ids=["pool", "squeeze"],
)
def test_the_checker_of_an_early_opset_still_accepts_the_result(graphlathe, text):
    result, _ = optimize(graphlathe, models.parse(f'<ir_version: 6, opset_import: ["" : 10]> {text}'))
    onnx.checker.check_model(result, full_check=True)
