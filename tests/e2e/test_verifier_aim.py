"""Differences that blind draws miss: bounds, rows of tables, keys, small channels, and what a model no longer takes."""

import json
import re

import numpy as np
import pytest
from support import oracle
from support.verdicts import compare, save, verdict_on

CROP = """g (float[1,1,h,w] x) => (float[1,1,?,?] y) <int64[1] zero = {0}, int64[1] end = {300}, int64[1] axis = {2}> {
    half = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  y = Slice(half, zero, end, axis)
}"""
TRACED_BATCH = """g (float[n,2] x) => (float[?,2] y) <int64[1] zero = {0}, int64[1] end = {2147483647}> {
    rows = Slice(x, zero, end)  y = Sin(rows)
}"""
WINDOW = """g (float[t,2] x) => (float[t,2] y) <
    int64 zero = {0}, int64 one = {1}, int64[1] up = {1}, int64 far = {200}
> {
    sizes = Shape(x)  t = Gather(sizes, zero)  at = Range(zero, t, one)  column = Unsqueeze(at, up)
    apart = Sub(column, at)  near = Less(apart, far)  shares = Cast<to = 1>(near)  y = MatMul(shares, x)
}"""
LATE_TRIP = """g (int64 trips, float[2] x) => (float[2] y) <int64 late = {40}> {
    y = Loop(trips, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)  capped = Min(i, late)  step = Cast<to = 1>(capped)  w = Add(v, step)
    }>
}"""
SCALED_CLIP = """g (float[n,4] x) => (float[n,4] y) <float tiny = {0.001}, float top = {5000}> {
    small = Mul(x, tiny)  y = Clip(small, "", top)
}"""
GUARD = "g (float[n,4] x) => (float[n,4] y) <float least = {1e-7}> { a = Abs(x)  b = Max(a, least)  y = Log(b) }"
LABELS = """g (int64[n] key) => (int64[n] y) {
    y = ai.onnx.ml.LabelEncoder<keys_int64s = [KEYS], values_int64s = [VALUES]>(key)
}""".replace("KEYS", ", ".join(str(7919 * i) for i in range(3000))).replace("VALUES", ", ".join(map(str, range(3000))))
BESIDE_A_TIME = """g (float[n,1] day, float[n,3] x) => (float[n,4] y) <float epoch = {1.7e9}> {
    time = Add(day, epoch)  features = Tanh(x)  y = Concat<axis = 1>(time, features)
}"""
HIDDEN_ROW = """g (float[n,4] x, float[n,4] mask) => (float[n,4] y) <
    float far = {1000}, float zero = {0}, int64[1] a = {1}
> {
    lift = Mul(mask, far)  s = Sub(x, lift)
    e = Exp(s)  sum = ReduceSum(e, a)  p = Div(e, sum)
    lost = IsNaN(p)  y = Where(lost, zero, p)
}"""
CACHE = """g (float[past,2] cache, float[1,2] new) => (float[?,2] y) <int64 first = {0}> {
    old = Abs(cache)  y = Concat<axis = 0>(old, new)
}"""
TABLE = "g (int64[batch,n] ids) => (float[batch,n,4] y) { rows = Gather(table, ids)  y = Tanh(rows) }"
ONE_ID = "g (int32[1] ids) => (float[1,4] y) { wide = Cast<to = 7>(ids)  y = Gather(table, wide) }"
EXPERTS = """g (float[n,4] x) => (float[n,4] y) {
    scores = MatMul(x, router)  best = ArgMax<axis = 1, keepdims = 0>(scores)
    gain = Gather(table, best)  y = Mul(x, gain)
}"""


def outputs_on_counterexample(folder):
    feed = dict(np.load(folder / "inputs.npz"))
    return [oracle.session(folder / name).run(None, feed)[0] for name in ("a.onnx", "b.onnx")]


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (CROP, "{300}", "{299}"),
        (CROP, "Slice(half, zero, end, axis)", "Identity(half)"),
        (TRACED_BATCH, "{2147483647}", "{8}"),
        (WINDOW, "{200}", "{201}"),
        (WINDOW, "Less", "LessOrEqual"),
        (LATE_TRIP, "{40}", "{41}"),
        (SCALED_CLIP, "{5000}", "{6000}"),
        (SCALED_CLIP.replace("{0.001}", "{0.0001}"), "{5000}", "{6000}"),
        (GUARD, "{1e-7}", "{1e-8}"),
        (LABELS, " 1234, ", " 1235, "),
        (BESIDE_A_TIME, "features = Tanh(x)  y = Concat<axis = 1>(time, features)", "y = Concat<axis = 1>(time, x)"),
        (HIDDEN_ROW, "e = Exp(s)  sum = ReduceSum(e, a)  p = Div(e, sum)", "p = Softmax(s)"),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_a_difference_that_needs_aim_has_a_counterexample(graphlathe, tmp_path, text, old, new):
    verdict = compare(graphlathe, text, old, new, "--counterexample", "inputs.npz")
    assert verdict["status"] == "mismatch"
    assert not np.array_equal(*outputs_on_counterexample(tmp_path))
    assert verdict["outputs"][0]["max_abs_error"] != 0


def with_other_row(graphlathe, text, rows, row, **weights):
    table = np.random.default_rng(0).normal(size=(rows, 4)).astype(np.float32)
    first = save(graphlathe, "a.onnx", text, table=table, **weights)
    table[row, 2] += 0.01
    second = save(graphlathe, "b.onnx", text, table=table, **weights)
    return verdict_on(graphlathe, first, second, "--counterexample", "inputs.npz")


@pytest.mark.parametrize("text", [TABLE, ONE_ID], ids=["open", "one id"])
@pytest.mark.parametrize("row", [0, 12345, 29999])
def test_one_row_of_a_table_is_found(graphlathe, tmp_path, text, row):
    assert with_other_row(graphlathe, text, 30000, row)["status"] == "mismatch"
    assert row in np.load(tmp_path / "inputs.npz")["ids"]


POSITIONS = """g (float[t,4] x) => (float[t,4] y) <int64[1] zero = {0}> {
    t = Shape<end = 1>(x)  first = Slice(table, zero, t)  y = Add(x, first)
}"""
ROTATION = """g (float[1,t,8] x, int64[1,t] at) => (float[1,t,8] y) {
    y = com.microsoft.RotaryEmbedding(x, at, table, table)
}"""
EARLY_STOP = """g (float[1] x) => (float[1] y) <int64 most = {200}, bool go = {1}, float half = {0.5}> {
    y = Loop(most, go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
        w = Mul(v, half)  d = Greater(w, half)
    }>
}"""


def test_a_late_row_of_a_sliced_table_is_found(graphlathe):
    assert with_other_row(graphlathe, POSITIONS, 5000, 4999)["mismatch"]["trial"].endswith("t=5000")


def test_a_row_behind_an_offset_is_not_passed(graphlathe):
    text = "g (int64[n] ids) => (float[n,4] y) <int64 two = {2}> { at = Add(ids, two)  y = Gather(table, at) }"
    table = np.random.default_rng(0).normal(size=(5000, 4)).astype(np.float32)
    first = save(graphlathe, "a.onnx", text, table=table)
    table[4990] += 1
    second = save(
        graphlathe, "b.onnx", text.replace("Add(ids, two)", "Add(two, ids)").replace(" at", " to"), table=table
    )
    assert verdict_on(graphlathe, first, second)["status"] == "mismatch"


RARE_EXPERT = """g (float[n,1] x) => (float[n,1] y, int64[?,2] at) <float top = {0.9999}, float gain = {2}> {
    score = Sin(x)  hit = Greater(score, top)  found = NonZero(hit)  at = Transpose(found)
    picked = GatherND(x, at)  more = Mul(picked, gain)  y = ScatterND(x, at, more)
}"""


def test_a_dropped_expert_that_no_trial_used_is_found(graphlathe):
    assert compare(graphlathe, RARE_EXPERT, "ScatterND(x, at, more)", "Identity(x)")["status"] == "mismatch"


def test_a_selection_that_is_always_empty_may_become_a_where(graphlathe):
    text = """g (float[n] x) => (float[n] y, int64[?,1] at) <float far = {1e30}> {
        hit = Greater(x, far)  found = NonZero(hit)  at = Transpose(found)
        s = Sin(x)  picked = GatherND(x, at)  y = ScatterND(s, at, picked)
    }"""
    assert compare(graphlathe, text, "ScatterND(s, at, picked)", "Where(hit, x, s)")["status"] == "verified"


def test_a_row_that_an_operator_picks_by_itself_is_not_passed(graphlathe):
    assert with_other_row(graphlathe, ROTATION, 5000, 4000)["status"] == "inconclusive"


def test_a_trip_limit_that_no_trial_reaches_is_not_passed(graphlathe):
    assert "only one model stops 'y'" in compare(graphlathe, EARLY_STOP, "{200}", "{300}")["advice"]


def test_an_expert_that_no_input_picks_is_not_passed(graphlathe):
    router = np.zeros((4, 64), np.float32)
    router[:, :8] = np.concatenate([np.eye(4), -np.eye(4)], 1)
    verdict = with_other_row(graphlathe, EXPERTS, 64, 40, router=router)
    assert verdict["status"] == "inconclusive"
    assert "no trial reached its entry 40" in verdict["advice"]


def test_a_bound_that_nothing_can_reach_may_go(graphlathe):
    text = 'g (float[n,4] x) => (float[n,4] y) <float top = {6}> { s = Sigmoid(x)  y = Clip(s, "", top) }'
    assert compare(graphlathe, text, 'Clip(s, "", top)', "Abs(s)")["status"] == "verified"


@pytest.mark.parametrize(("numbers", "status"), [("Cast<to = 7>(mask)", "verified"), ("Cast<to = 7>(x)", "mismatch")])
def test_an_equal_may_go_if_no_cast_can_give_its_number(graphlathe, numbers, status):
    text = f"""g (bool[8,4] mask, float[8,4] x) => (float[8,4] y, int64[8,4] numbers) <int64 k = {{777}}> {{
        numbers = {numbers}  hidden = Equal(numbers, k)  s = Sin(x)  y = Where(hidden, x, s)
    }}"""
    assert compare(graphlathe, text, "Where(hidden, x, s)", "Identity(s)")["status"] == status


def test_products_of_whole_inputs_that_cancel_drift_and_are_no_mismatch(graphlathe):
    text = """g (float[1,512] x) => (float[1,1] y) <float k = {0.3}> { p = MatMul(x, w)  y = Mul(p, k) }"""
    random = np.random.default_rng(0)
    sound, w = random.integers(-32768, 32768, (1, 512)).astype(np.float32), random.normal(size=(512, 1))
    w = (w - sound.T * (sound @ w - 1) / (sound @ sound.T.astype(np.float64))).astype(np.float32)
    np.savez(graphlathe.folder / "sound.npz", x=sound)
    folded = text.replace("p = MatMul(x, w)  y = Mul(p, k)", "y = MatMul(x, w)")
    pair = save(graphlathe, "a.onnx", text, w=w), save(graphlathe, "b.onnx", folded, w=w * np.float32(0.3))
    verdict = verdict_on(graphlathe, *pair, "--samples", "sound.npz")
    assert verdict["status"] == "inconclusive"
    assert "amplifies rounding, most at the MatMul" in verdict["advice"]


ALL_HIDDEN = """g (float[n,4] x) => (float[n,4] y) <
    float two = {2}, float zero = {0}, float low = {-inf}, int64[1] a = {1}
> {
    v = Sin(x)  shown = Greater(v, two)  mask = Where(shown, zero, low)  s = Add(v, mask)
    e = Exp(s)  sum = ReduceSum(e, a)  p = Div(e, sum)
    lost = IsNaN(p)  y = Where(lost, zero, p)
}"""


@pytest.mark.parametrize(
    ("axis", "low", "status"), [(1, "-inf", "verified"), (0, "-inf", "inconclusive"), (1, "-1e9", "mismatch")]
)
def test_a_change_under_a_mask_that_hides_every_row_is_checked_without_it(graphlathe, axis, low, status):
    old = ALL_HIDDEN[ALL_HIDDEN.index("shown =") :]
    new = f"""far = Constant<value_float = {low}>()
        seen = Less(two, v)  m = Where(seen, zero, far)  t = Add(m, v)  q = Softmax<axis = {axis}>(t)
        none = IsNaN(q)  y = Where(none, zero, q)
    }}"""
    assert compare(graphlathe, ALL_HIDDEN, old, new)["status"] == status


def test_a_loop_runs_alone_with_the_outer_values_that_only_one_model_has(graphlathe):
    text = """g (float[4] x, int64[4] start) => (int64[4] y) <int64 trips = {2}, float far = {10000}> {
        lifted = Add(x, far)  bent = Tanh(lifted)  least = Cast<to = 7>(bent)
        y = Loop(trips, "", start) <body = b (int64 i, bool c, int64[4] v) => (bool d, int64[4] w) {
            d = Identity(c)  w = Max(v, least)
        }>
    }"""
    other = text.replace("Add(x, far)", "Sum(x, far)")
    for name in ("lifted", "bent", "least"):
        other = other.replace(name, name.upper())
    verdict = verdict_on(graphlathe, save(graphlathe, "a.onnx", text), save(graphlathe, "b.onnx", other))
    assert verdict["status"] == "verified"


def test_a_wrong_rule_before_a_conversion_is_undone(graphlathe, tmp_path):
    (tmp_path / "bad.rules").write_text("rule drops-sine match Sin(x) emit Neg(x)")
    text = "g (int64[n] k, float[n] x) => (int64[n] y, float[n] z) { m = Neg(k)  y = Max(k, m)  z = Sin(x) }"
    model = save(graphlathe, "model.onnx", text)
    verdict = graphlathe.optimize(model, "--rules", "@bad.rules", "--opset", 11)[1]["verification"]
    assert [entry["rule"] for entry in verdict["rolled_back"]] == ["drops-sine"]


def test_a_weight_behind_a_dead_channel_is_not_passed(graphlathe):
    text = """g (float[n,2] x) => (float[n,1] y) <float[2] bias = {0, -9}, float[2,1] w = {1, 2}> {
        s = Tanh(x)  t = Add(s, bias)  r = Relu(t)  y = MatMul(r, w)
    }"""
    assert "its weights differ where no trial reached" in compare(graphlathe, text, "{1, 2}", "{1, 3}")["advice"]


def test_a_bias_of_a_saturated_gate_is_not_passed(graphlathe):
    text = """g (float[1,1,1] x) => (float[1,1,1,1] y) <
        float far = {1000}, float[1,4,1] w = {90, 0, 0, 0}, float[1,4,1] r = {0, 0, 0, 0},
        float[1,8] bias = {0.5, 1, 1, 1, 0, 0, 0, 0}
    > { s = Sin(x)  lifted = Add(s, far)  y = LSTM<hidden_size = 1>(lifted, w, r, bias) }"""
    assert compare(graphlathe, text, "{0.5,", "{0.51,")["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (
            "Slice(x, [0], [end], [axis]) when end >= 300 emit x given end = 300, axis = 0",
            CROP.replace("y = Slice(half, zero, end, axis)", "c = Slice(half, zero, end, axis)  y = Sin(c)"),
        ),
        ("Clip(x, none, const top) when top >= 200 emit x given top = 5000.0", SCALED_CLIP),
    ],
    ids=["size", "value"],
)
def test_a_rule_that_is_wrong_past_a_bound_is_refused_and_undone(graphlathe, tmp_path, rule, text):
    (tmp_path / "bad.rules").write_text(f"rule drops-bound match {rule}")
    assert "wrong" in graphlathe("check-rules", "bad.rules", code=1).stdout
    verdict = graphlathe.optimize(save(graphlathe, "model.onnx", text), "--rules", "@bad.rules")[1]["verification"]
    assert [entry["rule"] for entry in verdict["rolled_back"]] == ["drops-bound"]


def test_a_model_that_takes_fewer_inputs_differs(graphlathe):
    needs_a_row = "head = Gather(cache, first)  none = Sub(head, head)  a = Abs(cache)  old = Add(a, none)"
    assert compare(graphlathe, CACHE, "old = Abs(cache)", needs_a_row)["mismatch"]["trial"].endswith("past=0")
    assert "`shapes`" in compare(graphlathe, CACHE, "[past,2]", "[4,2]")["advice"]
    assert compare(graphlathe, CACHE, "[past,2]", "[4,2]", "--shapes", "cache:4x2")["status"] == "verified"


def test_a_size_that_the_original_needs_anyway_may_be_fixed(graphlathe):
    text = "g (float[2,k] x) => (float[2,3] y) { y = MatMul(x, w) }"
    assert compare(graphlathe, text, "[2,k]", "[2,9]", w=(9, 3))["status"] == "verified"


def test_outputs_in_another_order_differ(graphlathe):
    text = "g (float[2] x) => (float[2] p, float[2] q) { p = Sin(x)  q = Cos(x) }"
    assert compare(graphlathe, text, "float[2] p, float[2] q", "float[2] q, float[2] p")["status"] == "mismatch"


def test_it_does_not_say_that_no_output_moved_if_it_could_not_look(graphlathe):
    text = "g (float[n,4] x) => (float[n,4] y) { t = Neg(x)  y = custom.Mystery(t) }"
    advice = compare(graphlathe, text, "Neg", "Abs")["advice"]
    assert "is not known" in advice
    assert "No output moved" not in advice


HUGE = """g (float[1,3,2160,3840] x) => (float[1,1,?,?] y) <
    int64[1] zero = {0}, int64[1] end = {2147483647}, int64[1] axis = {2}
> {
    c = Conv(x, w)  wide = Conv<strides = [2, 2]>(c, v)  r = Relu(wide)  y = Slice(r, zero, end, axis)
}"""
HUGE_WEIGHTS = {"w": (9, 3, 1, 1), "v": (1, 9, 1, 1)}


def test_a_large_fixed_image_is_verified_on_a_smaller_one(graphlathe, tmp_path):
    assert (
        compare(graphlathe, HUGE, "Relu(wide)", "LeakyRelu<alpha = 0.0>(wide)", **HUGE_WEIGHTS)["status"] == "verified"
    )
    notes = json.loads((tmp_path / "report.json").read_text())["notes"]
    assert any("3840 to 24, and 2160 to 26" in note for note in notes), notes


def test_a_smaller_image_keeps_room_for_every_bound(graphlathe, tmp_path):
    text = HUGE.replace("{2147483647}", "{30}").replace("r = Relu(wide)", 'q = Resize(wide, "", k)  r = Relu(q)')
    weights = HUGE_WEIGHTS | {"k": np.float32([1, 1, 0.25, 0.25])}
    assert compare(graphlathe, text, "Relu(q)", "LeakyRelu<alpha = 0.0>(q)", **weights)["status"] == "verified"
    notes = json.loads((tmp_path / "report.json").read_text())["notes"]
    assert int(re.search(r"2160 to (\d+)", " ".join(notes))[1]) // 8 > 30


def test_a_size_that_differs_only_on_the_real_image_is_found(graphlathe):
    text = HUGE.replace(
        "r = Relu(wide)", 'k = Constant<value_floats = [1.0, 1.0, 0.35, 0.35]>()  r = Resize(wide, "", k)'
    )
    assert compare(graphlathe, text, "0.35]", "0.351]", **HUGE_WEIGHTS)["status"] == "mismatch"


def test_a_table_may_be_read_in_another_way(graphlathe):
    gathered = "z = Squeeze(zero)  n = Squeeze(t)  one = Constant<value_int = 1>()  at = Range(z, n, one)"
    change = ("first = Slice(table, zero, t)", f"{gathered}  first = Gather(table, at)")
    assert compare(graphlathe, POSITIONS, *change, table=(100, 4))["status"] == "verified"


@pytest.mark.parametrize(("end", "status"), [(20_000_000, "inconclusive"), (10**9, "verified")])
def test_only_an_end_past_every_size_is_no_bound(graphlathe, end, status):
    text = TRACED_BATCH.replace("2147483647", str(end))
    assert compare(graphlathe, text, "Slice(x, zero, end)", "Identity(x)")["status"] == status
