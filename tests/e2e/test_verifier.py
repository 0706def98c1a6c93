"""What the verifier catches, what it lets pass, and what it admits that it could not check."""

import json

import numpy as np
import pytest
from support import oracle
from support.verdicts import compare, save

TWO_STEPS = "g (float[n,4] x) => (float[n,4] y) { t = Neg(x) u = Relu(t) y = Sin(u) }"
UNKNOWN = "g (float[n,4] x) => (float[n,4] y) { t = Neg(x) u = custom.Mystery(t) v = Abs(u) y = Sin(v) }"
RARE_ARM = """g (float[4] x) => (float[4] y) <float far = {1e6}> {
    sum = ReduceSum<keepdims = 0>(x)
    rare = Greater(sum, far)
    y = If(rare) <
        then_branch = t () => (float[4] a) { n = Neg(x) a = Abs(n) },
        else_branch = e () => (float[4] b) { b = Sin(x) }>
}"""
RARE_ELEMENTS = """g (float[8] x) => (float[?] y, float[8] size) <float far = {1e30}> {
    size = Mul(x, x)
    rare = Greater(size, far)
    found = Compress(x, rare)
    n = Neg(found)
    y = Abs(n)
}"""
IDS = """g (int64[batch,n] ids) => (float[batch,n,2] y) <int64 pad = {977}> {
    rows = Gather(table, ids)
    is_pad = Equal(ids, pad)
    flags = Cast<to = 1>(is_pad)
    weights = Unsqueeze(flags, last)
    y = Add(rows, weights)
}"""
CACHE = """g (float[b,n] new, float[b,past] cache, float[b,total] mask) => (float[b,total] y) {
    all = Concat<axis = 1>(cache, new)
    y = Mul(all, mask)
}"""
CHOOSY = """g (float[rows,columns] x) => (float[1,3] y) <int64[2] flat = {1, -1}> {
    row = Reshape(x, flat)
    product = MatMul(row, w)
    y = Relu(product)
}"""
SWITCH = """g (int64 rate, float[4] x) => (float[4] y) <int64 usual = {16000}> {
    is_usual = Equal(rate, usual)
    y = If(is_usual) <
        then_branch = t () => (float[4] a) { a = Relu(x) },
        else_branch = e () => (float[4] b) { b = Sin(x) }>
}"""
TWO_FLAGS = """g (bool c, bool d, float[2] x) => (float[2] y, float[2] z) {
    y = If(c) <then_branch = t () => (float[2] a) { a = Abs(x) }, else_branch = e () => (float[2] a) { a = Neg(x) }>
    z = If(d) <then_branch = t () => (float[2] a) { a = Sin(x) }, else_branch = e () => (float[2] a) { a = Cos(x) }>
}"""
SCAN = """g (float[2] start, float[n,2] x) => (float[2] y) {
    y = Scan(start, x) <num_scan_inputs = 1, body = step (float[2] sum, float[2] a) => (float[2] next) {
        squashed = Tanh(sum)
        next = Add(squashed, a)
    }>
}"""
DRAWS = "g (float[8] x) => (float[8] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"
DEFAULT = "g (float[2] x, float[2] gain = {1, 1}) => (float[2] y) { y = Mul(x, gain) }"
FLAGS_NAN = "g (float[8] x) => (bool[8] y) <float zero = {0}> { z = Mul(x, zero) y = IsNaN(z) }"
MASKED = """g (float[4] x) => (float[4] y) <float[4] mask = {0, 0, 0, -3.4e38}, float k = {1}> {
    scaled = Mul(x, k)
    y = Add(scaled, mask)
}"""
HALF_NORM = """g (float16[n,256] x) => (float16[n,1] y) <int64[1] axes = {1}> {
    squares = Mul(x, x)  sum = ReduceSum(squares, axes)  y = Sqrt(sum)
}"""
NO_RANK = "g (float[] x) => (float[] y) { p = MaxPool<kernel_shape = [2, 2]>(x) y = Abs(p) }"
ITEMS = "g (seq(float[n]) items) => (float[?] y) { all = ConcatFromSequence<axis = 0>(items) y = Abs(all) }"
MAYBE = """g (optional(float[2]) bias, float[2] x) => (float[2] y) {
    given = OptionalHasElement(bias)
    y = If(given) <
        then_branch = t () => (float[2] a) { b = OptionalGetElement(bias) a = Add(x, b) },
        else_branch = e () => (float[2] c) { c = Abs(x) }>
}"""
WORDS = "g (string[n] p, string[n] q) => (string[?] y) { y = Concat<axis = 0>(p, q) }"
CALLS = """g (float[4] x) => (float[4] y) { t = custom.Twice(x) y = custom.Twice(t) }
<domain: "custom", opset_import: ["" : 18]>
Twice (v) => (r) { half = Abs(v) r = Add(half, v) }"""
# `u` has lost digits, and is in both models.
BYPASS = """g (float[64] x) => (float[64] u, float[64] y) <float far = {3000}> {
    s = Sin(x)  t = Add(s, far)  u = Sub(t, far)  y = Neg(u)
}"""
# With the usual batches of 1 to 3, the tail is empty.
TAIL = """g (float[batch,2] x) => (float[?,2] y) <int64[1] cut = {6}, int64[1] end = {1000}> {
    tail = Slice(x, cut, end)  size = Abs(tail)  y = Concat<axis = 0>(x, size)
}"""
# No size leaves anything of the tail, and inference cannot tell.
NO_TAIL = """g (float[n] x) => (float[?] y) <int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {9}> {
    most = ReduceMax(x)  kinds = Unique(most)  tail = Slice(kinds, one, end, zero)
    size = Abs(tail)  y = Concat<axis = 0>(x, size)
}"""
# Only empty tensors take the second arm, and its values have no names once the function is inlined.
IDLE_ARM = """g (float[n] x) => (float[n] y) { copy = Identity(x)  y = custom.Choose(copy) }
<domain: "custom", opset_import: ["" : 18]>
Choose (v) => (r) {
    size = Size(v)  zero = Constant<value_int = 0>()  any = Greater(size, zero)
    chosen = If(any) <
        then_branch = t () => (float[n] a) { a = Abs(v) },
        else_branch = e () => (float[n] b) { less = Less(v, v)  b = Where(less, v, v) }>
    r = Sin(chosen)
}"""
UNKNOWN_BODY = """g (float[4] x) => (float[4] y) <float[4] u> {
    u = custom.Map<body = each (float a) => (float b) <float k = {2}> { t = Mul(a, k)  b = Sin(t) }>(x)
    y = Abs(u)
}"""
LIST = "g (float[n] x) => (seq(float[n]) y) { t = Abs(x)  y = SequenceConstruct(x, t) }"
SINGLE = """g (float[a,b,c] x, float[p,q] other) => (float[p,q] y) <int64[1] one = {1}> {
    rows = Flatten<axis = 2>(x)  only = Reshape(rows, one)  y = Sub(other, only)
}"""
# The phase has lost the digits that its sine depends on.
PHASE = """g (float[64] x) => (float[64] y) <float three = {3}, float third = {0.33333334}, float turns = {1e6}> {
    slow = Div(x, three)  phase = Mul(slow, turns)  ["wave"] s = Sin(phase)  y = Neg(s)
}"""
# The Reshape fails on an empty input, so the first Slice leaves exactly one element, and the second none.
PROVEN_EMPTY = """g (float[n,1] x) => (float[1,?] y) <
    int64[1] any = {-1}, int64[1] back = {-2}, int64[1] one = {1}, int64[1] two = {2}, int64[1] end = {2147483647}
> {
    n = Shape<end = 1>(x)  sizes = Concat<axis = 0>(any, n)  row = Reshape(x, sizes)
    last = Slice(row, back, end, one, two)  size = Abs(last)
    tail = Slice(size, one, end, one)  y = Concat<axis = 1>(tail, size)
}"""
DOOMED = """g (float[n,3] x, bool c) => (float[?] y) <int64[1] size = {4}, int64[1] all = {-1}> {
    y = If(c) <
        then_branch = t () => (float[?] a) { four = Reshape(x, size)  a = Abs(four) },
        else_branch = e () => (float[?] b) { flat = Reshape(x, all)  b = Sin(flat) }>
}"""
WEIGHTS = {"table": (1000, 2), "last": np.array([-1]), "w": (391, 3)}


@pytest.mark.parametrize(
    ("text", "old", "new", "first"),
    [
        (TWO_STEPS, "Relu", "Abs", "u"),
        (UNKNOWN, "Abs(u)", "Relu(u)", "v"),
        (IDS, "977", "978", "is_pad"),
        (CACHE, "(cache, new)", "(new, cache)", "all"),
        (CHOOSY, "Relu", "Elu", "y"),
        (SWITCH, "Relu", "Abs", "a"),
        (SWITCH, "Sin", "Tanh", "b"),
        (TWO_FLAGS, "If(d)", "If(c)", "z"),
        (TWO_FLAGS, "Cos", "Neg", "a"),
        (SCAN, "Tanh", "Softsign", "squashed"),
        (DRAWS, "b = RandomNormalLike(x)", "b = Identity(a)", "y"),
        (NO_RANK, "Abs", "Relu", "y"),
        (ITEMS, "Abs", "Relu", "y"),
        (MAYBE, "Abs", "Relu", "c"),
        (WORDS, "(p, q)", "(q, p)", "y"),
        (BYPASS, "Neg(u)", "Abs(s)", "y"),
        (TAIL, "Abs", "Relu", "size"),
        (BYPASS.replace("float", "double"), "{3000}", "{1e9}", "t"),
        (LIST, "(x, t)", "(t, x)", "y"),
        (SINGLE, "(other, only)", "(only, other)", "y"),
        (CALLS, "Abs", "Relu", "half"),
        (DEFAULT, "Mul(x, gain)", "Identity(x)", "y"),
        (FLAGS_NAN, "z = Mul(x, zero)", "s = Shape(x) z = Expand(zero, s)", "z"),
        (MASKED, "k = {1}", "k = {1.001}", "scaled"),
        (MASKED.replace("scaled = Mul(x, k)", "").replace("scaled", "x"), "{0, 0, 0,", "{0, 0.01, 0,", "y"),
        (TWO_STEPS, "(float[n,4] y) {", "(float[n,4] y, float[n,4] t) {", "t"),
        (TWO_STEPS, "float[n,4]", "double[n,4]", "x"),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_finds_the_first_value_that_differs(graphlathe, text, old, new, first):
    verdict = compare(graphlathe, text, old, new, **WEIGHTS)
    assert verdict.get("mismatch", {}).get("value") == first, verdict


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (TWO_STEPS, "t = Neg(x) u = Relu(t)", "t = Relu(x) u = Sub(t, x)"),
        (TWO_STEPS, "t = Neg(x) u = Relu(t) y = Sin(u)", "u = Neg(x) t = Relu(u) y = Sin(t)"),
        (FLAGS_NAN, "Mul(x, zero)", "Sub(x, x)"),
        (DRAWS, "b = RandomNormalLike(x) y = Sub(a, b)", "c = RandomNormalLike(x) n = Neg(c) y = Add(a, n)"),
        (SCAN, "Add(squashed, a)", "Sum(a, squashed)"),
        (CACHE, "Mul(all, mask)", "Mul(mask, all)"),
        (RARE_ARM, "n = Neg(x) a = Abs(n)", "a = Abs(x)"),
        (BYPASS, "Neg(u)", "Neg(s)"),
        (BYPASS, "t = Add(s, far)  u = Sub(t, far)  y = Neg(u)", "y = Neg(s)  t = Add(s, far)  u = Sub(t, far)"),
        (BYPASS.replace("float", "double"), "Neg(u)", "Neg(s)"),
        (TAIL, "size = Abs(tail)", "flipped = Neg(tail)  size = Abs(flipped)"),
        (NO_TAIL, "size = Abs(tail)", "flipped = Neg(tail)  size = Abs(flipped)"),
    ],
)
def test_a_right_change_is_verified(graphlathe, text, old, new):
    verdict = compare(graphlathe, text, old, new)
    assert (verdict["status"], verdict["not_checked"]) == ("verified", [])
    assert verdict["trials"] >= 8 or verdict["regions_checked"] == 0


def test_the_counterexample_shows_the_difference_in_onnx_runtime(graphlathe, tmp_path):
    verdict = compare(graphlathe, SWITCH, "Sin", "Tanh", "--counterexample", "inputs.npz")
    feed = dict(np.load(tmp_path / "inputs.npz"))
    one, other = (oracle.session(tmp_path / name).run(None, feed)[0] for name in ("a.onnx", "b.onnx"))
    assert np.abs(one - other).max() > 1e-3
    assert f"rate={feed['rate']}" in verdict["mismatch"]["trial"]


def test_an_unknown_operator_makes_it_partial(graphlathe):
    verdict = compare(graphlathe, UNKNOWN, "v = Abs(u)", "n = Neg(u) v = Abs(n)")
    assert verdict["status"] == "partial"
    assert ["Mystery" in entry["what"] for entry in verdict["not_checked"]] == [True]


@pytest.mark.parametrize(
    ("old", "new"), [("Neg(x)", "Abs(x)"), ("Mystery", "Mystery<level = 2>"), ("custom.Mystery", "Tanh")]
)
def test_a_change_that_an_unknown_operator_hides_is_not_passed(graphlathe, old, new):
    assert compare(graphlathe, UNKNOWN, old, new)["status"] == "inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("y = Abs(u)", "n = Neg(u)  y = Abs(n)", "partial"),
        ("Sin", "Cos", "inconclusive"),
        ("{2}", "{3}", "inconclusive"),
        ("Mul(a, k)", "Mul(a, a)", "inconclusive"),
    ],
)
def test_the_subgraph_of_an_unknown_operator_must_stay_as_it_is(graphlathe, old, new, status):
    assert compare(graphlathe, UNKNOWN_BODY, old, new)["status"] == status


@pytest.mark.parametrize("text", [RARE_ARM, RARE_ELEMENTS], ids=["arm", "empty"])
def test_a_fault_that_no_input_reaches_is_not_passed(graphlathe, text):
    verdict = compare(graphlathe, text, "Abs(n)", "Relu(n)")
    assert verdict["status"] == "inconclusive"
    assert "Relu" in verdict["not_checked"][0]["what"]


def test_a_change_that_only_sees_empty_tensors_runs_alone(graphlathe):
    verdict = compare(graphlathe, RARE_ELEMENTS, "Abs(n)", "Abs(found)")
    assert (verdict["status"], verdict["regions_run_alone"]) == ("verified", 1)


def test_a_sample_reaches_what_generated_inputs_do_not(graphlathe, tmp_path):
    np.savez(tmp_path / "real.npz", x=np.full(4, 1e7, np.float32))
    verdict = compare(graphlathe, RARE_ARM, "Abs(n)", "Relu(n)", "--samples", "real.npz")
    assert verdict["mismatch"]["trial"] == "sample 1"


def test_a_sample_may_hold_the_expected_outputs(graphlathe, tmp_path):
    x = np.float32([[-1, -2, 3, 4]])
    for name, error in (("right.npz", 0), ("wrong.npz", 0.01)):
        np.savez(tmp_path / name, x=x, y=np.sin(np.maximum(-x, 0)) + np.float32(error))
    assert compare(graphlathe, TWO_STEPS, "g", "g", "--samples", "right.npz")["expected_outputs"] == 1
    assert "which the sample expects" in compare(graphlathe, TWO_STEPS, "g", "g", "--samples", "wrong.npz")["advice"]


NO_INPUT = """g (int64[2] shape, float[1001] x) => (float[?,?] y) <int64[2] k = {7, 143}> {
    s = Mod(k, shape)  t = Abs(x)  y = Reshape(t, s)
}"""


@pytest.mark.parametrize(
    ("new", "status"),
    [
        ("u = Identity(x)  t = Abs(u)", "verified"),
        ("u = Neg(x)  t = Abs(u)", "partial"),
        ("t = Relu(x)", "inconclusive"),
    ],
)
def test_without_any_input_each_change_is_checked_by_itself(graphlathe, new, status):
    verdict = compare(graphlathe, NO_INPUT, "t = Abs(x)", new)
    assert (verdict["status"], verdict["trials"]) == (status, 0)
    assert status == "verified" or "accepted no generated input" in verdict["advice"]


def test_a_sample_stands_in_where_no_input_is_found(graphlathe, tmp_path):
    np.savez(tmp_path / "real.npz", shape=np.array([200, 200]), x=np.ones(1001, np.float32))
    verdict = compare(graphlathe, NO_INPUT, "t = Abs(x)", "u = Neg(x)  t = Abs(u)", "--samples", "real.npz")
    assert verdict["status"] == "verified"


QUANTISED = """g (float[n,4] x) => (uint8[n,4] y) <float step = {0.5}, float bias = {0.01}> {
    t = Add(x, bias)
    y = QuantizeLinear(t, step)
}"""


def test_quantising_early_is_right_but_a_fault_below_one_step_is_not(graphlathe):
    early = "s = Add(x, bias) q = QuantizeLinear(s, step) t = DequantizeLinear(q, step)"
    assert compare(graphlathe, QUANTISED, "t = Add(x, bias)", early)["status"] == "verified"
    assert compare(graphlathe, QUANTISED, "{0.01}", "{0.02}")["status"] == "mismatch"
    assert compare(graphlathe, QUANTISED, "{0.01}", "{0.010001}")["status"] == "inconclusive"


def test_outputs_that_are_all_nan_prove_nothing(graphlathe):
    text = "g (float[4] x) => (float[4] y) <float k = {-1e-9}> { a = Abs(x) b = Sub(k, a) y = Sqrt(b) }"
    assert compare(graphlathe, text, "Sqrt(b)", "Log(b)")["status"] == "inconclusive"


def test_a_rewrite_may_avoid_an_overflow_but_not_add_one(graphlathe, tmp_path):
    expanded, fused = "squares = Mul(x, x)  sum = ReduceSum(squares, axes)  y = Sqrt(sum)", "y = ReduceL2(x, axes)"
    assert compare(graphlathe, HALF_NORM, expanded, fused)["status"] == "verified"
    assert any("overflows" in note for note in json.loads((tmp_path / "report.json").read_text())["notes"])
    assert compare(graphlathe, HALF_NORM.replace(expanded, fused), fused, expanded)["status"] == "mismatch"


@pytest.mark.parametrize("option", ["--rtol", "--atol"])
def test_the_tolerance_can_be_widened(graphlathe, option):
    text = "g (float[4] x) => (float[4] y) <float k = {1}> { s = Sin(x) y = Mul(s, k) }"
    assert compare(graphlathe, text, "{1}", "{1.001}", option, 1e-4)["status"] == "mismatch"
    assert compare(graphlathe, text, "{1}", "{1.001}", option, 2e-3)["status"] == "verified"


@pytest.mark.parametrize(("turns", "drifts"), [("1e8", True), ("1e6", True), ("2", False)])
def test_an_output_that_drifts_is_not_verified(graphlathe, turns, drifts):
    text = PHASE.replace("1e6", turns)
    other = text.replace("Div(x, three)", "Mul(x, third)")
    done = graphlathe("verify", save(graphlathe, "a.onnx", text), save(graphlathe, "b.onnx", other), code=3 * drifts)
    words = "amplifies rounding, most at node 'wave' (Sin). Every changed region agrees, but"
    assert (done.stdout + done.stderr).count(words) == drifts


def test_the_seed_decides_the_inputs(graphlathe):
    messages = [compare(graphlathe, TWO_STEPS, "Relu", "Abs", "--seed", seed)["advice"] for seed in (1, 1, 2)]
    assert messages[0] == messages[1] != messages[2]


def test_thorough_makes_more_trials(graphlathe):
    change = ("t = Neg(x) u = Relu(t)", "r = Relu(x) u = Sub(r, x)")
    usual, thorough = (compare(graphlathe, TWO_STEPS, *change, "--verify", how)["trials"] for how in ("on", "thorough"))
    assert thorough > 2.5 * usual


def test_test_shapes_fix_the_sizes(graphlathe):
    verdict = compare(graphlathe, CACHE, "Mul(all, mask)", "Mul(mask, all)", "--test-shapes", "past=40,new:2x9")
    assert all("b=2, n=9, past=40" in trial for trial in verdict["inputs"])
    assert "did you mean 'past'" in graphlathe.refuses("verify", "a.onnx", "b.onnx", "--test-shapes", "pst=4")
    refusal = graphlathe.refuses("verify", "a.onnx", "b.onnx", "--test-shapes", "past=4,n=4,total=5")
    assert "does not run at these sizes" in refusal


def test_sizes_keep_windows_sliding_and_go_down_to_one_and_zero(graphlathe):
    text = """g (float[n,1,h,w] x) => (float[n,1,?,?] y) {
        p = AveragePool<kernel_shape = [16, 16], strides = [16, 16], auto_pad = "SAME_UPPER">(x)
        y = Abs(p)
    }"""
    trials = compare(graphlathe, text, "y = Abs(p)", "q = Neg(p) y = Abs(q)")["inputs"]
    sizes = {trial.split("; ")[1] for trial in trials}
    assert trials[0].endswith("n=1, h=17, w=35")
    assert {"n=3, h=17, w=35", "n=1, h=1, w=1", "n=0, h=17, w=35"} <= sizes


def test_require_and_verify_off(graphlathe):
    path = save(graphlathe, "model.onnx", UNKNOWN.replace("y = Sin(v)", "w = Identity(v) y = Sin(w)"))
    assert graphlathe.optimize(path)[1]["verification"]["status"] == "partial"
    assert graphlathe.optimize(path, "--verify", "off")[1]["verification"]["status"] == "unverified"
    assert "Mystery" in graphlathe("optimize", path, "out.onnx", "--require", "verified", code=3).stderr


def test_a_fault_in_what_is_always_empty_is_not_called_checked(graphlathe):
    assert compare(graphlathe, NO_TAIL, "Abs", "Relu")["status"] == "inconclusive"


def test_a_change_that_inference_proves_empty_has_nothing_to_show(graphlathe):
    verdict = compare(graphlathe, PROVEN_EMPTY, "Slice(size, one,", "Slice(last, one,")
    assert (verdict["status"], verdict["regions_run_alone"]) == ("verified", 0)


def test_a_change_in_an_arm_that_always_fails_is_listed_and_does_no_harm(graphlathe):
    verdict = compare(graphlathe, DOOMED, "Abs", "Relu")
    assert verdict["status"] == "verified"
    assert [each["why"] for each in verdict["not_checked"]] == ["the original always fails in its branch"]
    assert compare(graphlathe, DOOMED, "Sin", "Cos")["status"] == "mismatch"
    assert compare(graphlathe, DOOMED.replace("{4}", "{6}"), "Abs", "Relu")["status"] != "verified"


def test_an_arm_that_only_passes_a_value_on_is_forced(graphlathe):
    verdict = graphlathe.optimize(save(graphlathe, "model.onnx", IDLE_ARM))[1]["verification"]
    assert (verdict["status"], verdict["rolled_back"], verdict["arms_forced"]) == ("verified", [], 1)


RULES = """
rule drop-double-negation-of-sine
  match Neg(Neg(Sin(x)))
  emit  Sin(x)
rule cosine-is-even
  match Cos(Neg(x))
  emit  Cos(x)
rule relu-is-abs
  match Relu(x)
  emit  Abs(x)
"""


def undone(graphlathe, text, rules=RULES):
    path = save(graphlathe, "model.onnx", text)
    result, report = graphlathe.optimize(path, "--rules", rules)
    assert report["verification"]["status"] == "verified"
    oracle.assert_equivalent(path, result)
    entries = report["verification"]["rolled_back"]
    return [(entry["rule"], entry["node"], entry["everywhere"]) for entry in entries], oracle.operators(result)


def test_the_faulty_one_of_the_rules_in_a_region_is_found(graphlathe):
    rules = RULES + "rule cosine-of-abs\n match Cos(Abs(x))\n emit Cos(x)\n"
    text = """g (float[8] x) => (float[8] y) {
        s = Sin(x) a = Neg(s) b = Neg(a)  ["bad"] r = Relu(b)  n = Neg(r) y = Cos(n)
    }"""
    assert undone(graphlathe, text, rules) == ([("relu-is-abs", "bad", False)], {"Sin": 1, "Relu": 1, "Cos": 1})


def test_a_rule_stays_where_it_is_right_until_its_second_fault(graphlathe):
    once = 'g (float[8] x) => (float[8] y) { ["bad"] r = Relu(x) e = Exp(r) f = Floor(e) ["fine"] y = Relu(f) }'
    entries, operators = undone(graphlathe, once)
    assert (entries, operators["Abs"]) == ([("relu-is-abs", "bad", False)], 1)
    steps = " ".join(f'c{i} = Tan(r{i}) ["bad{i}"] r{i + 1} = Relu(c{i}) ' for i in range(12))
    entries, operators = undone(graphlathe, f"g (float[64] r0) => (float[64] r12) {{ {steps} }}")
    assert [everywhere for _, _, everywhere in entries] == [False, True]
    assert operators["Relu"] == 12


def test_a_rewrite_that_cannot_be_checked_is_undone(graphlathe):
    entries, operators = undone(graphlathe, RARE_ARM.replace("a = Abs(n)", '["bad"] a = Relu(n)'))
    assert (entries, operators["Relu"]) == ([("relu-is-abs", "bad", False)], 1)


def test_a_fault_inside_a_loop_is_undone(graphlathe):
    entries, _ = undone(graphlathe, SCAN.replace("squashed = Tanh(sum)", '["bad"] squashed = Relu(sum)'))
    assert entries == [("relu-is-abs", "bad", False)]


def test_too_many_faulty_rules_fail_the_job(graphlathe, tmp_path):
    op_types = ["Sin", "Atan", "Asinh", "Erf", "Softsign", "Tanh", "Elu", "Selu", "Sinh"]
    rules = "".join(f"rule wrong-{i}\n match {op_type}(x)\n emit Cos(x)\n" for i, op_type in enumerate(op_types))
    steps = " ".join(f"v{i + 1} = {op_type}(v{i})" for i, op_type in enumerate(op_types))
    path = save(graphlathe, "model.onnx", f"g (float[8] v0) => (float[8] v9) {{ {steps} }}")
    assert "after 8 rewrites were undone" in graphlathe("optimize", path, "out.onnx", "--rules", rules, code=1).stderr
    assert not (tmp_path / "out.onnx").exists()


def test_values_that_follow_from_one_another_are_not_made_up_apart(graphlathe):
    text = """g (float[n] x) => (int64[1,?] y, float[n] z) <float far = {1e30}> {
      never = Greater(x, far) at = NonZero(never)
      a = Neg(at) b = Abs(a) c = Neg(b) d = Abs(c) e = Neg(d) f = Abs(e)
      square = Mul(f, f) y = Add(square, f) z = Sin(x)
    }"""
    assert compare(graphlathe, text, "Mul(f, f)", "Mul(at, at)")["status"] == "verified"
