"""The interpreter's own work: branches, loops, calls, and the checks of what it is fed."""

import numpy as np
import pytest
from support import models, oracle

LOOP = """g (int64 n, float[2] x) => (float[2] y, float[?,2] trace) <bool go = {1}, float limit = {5}> {
    y, trace = Loop(n, go, x) <body = step (int64 i, bool c, float[2] v) => (bool on, float[2] w, float[2] seen) {
        w = Add(v, x)
        seen = Neg(v)
        top = ReduceMax<keepdims = 0>(w)
        on = Less(top, limit)
    }>
}"""

NESTED = """g (int64 n, float[2] x) => (float[2] y) <int64 one = {1}> {
    twice = Add(x, x)
    y = Loop(n, "", x) <body = outer (int64 i, bool c, float[2] v) => (bool on, float[2] w) {
        on = Identity(c)
        late = Greater(i, one)
        w = If(late) <
            then_branch = t () => (float[2] a) {
                a = Loop(i, "", v) <body = inner (int64 j, bool d, float[2] p) => (bool e, float[2] q) {
                    e = Identity(d)
                    q = Sub(p, twice)
                }>
            },
            else_branch = f () => (float[2] b) { b = Mul(v, twice) }>
    }>
}"""

SCAN = """g (float[2] start, float[2,3] x, float[3,2] z) => (float[2] total, float[2,3] partial) {
    total, partial = Scan(start, x, z) <
        num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = step (float[2] sum, float[2] a, float[2] b) => (float[2] next, float[2] seen) {
            product = Mul(a, b)
            next = Add(sum, product)
            seen = Identity(next)
        }>
}"""

BATCHED_SCAN = """<ir_version: 4, opset_import: ["" : 8]>
g (int64[2] lengths, float[2,2] start, float[2,3,2] x) => (float[2,2] total, float[2,3,2] partial) {
    total, partial = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
        body = step (float[2] sum, float[2] a) => (float[2] next, float[2] seen) {
            next = Add(sum, a)
            seen = Identity(next)
        }>
}"""

SEQUENCE_MAP = """g (float[3,2] x, float[1,2] z) => (float[3,2] y) {
    rows = SplitToSequence(x)
    mapped = SequenceMap(rows, z) <body = each (float[1,2] row, float[1,2] other) => (float[1,2] r) {
        r = Sub(row, other)
    }>
    y = ConcatFromSequence<axis = 0>(mapped)
}"""

CALLS = """<ir_version: 9, opset_import: ["" : 18, "local" : 1]>
g (float[4] x) => (float[4] y) <float low = {-0.125}> {
    a = local.Outer<slope = 0.25>(x, low)
    b = local.Outer<slope = 0.75>(x)
    y = Sub(a, b)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <slope> (v, floor) => (r) { t = local.Inner<alpha: float = @slope>(v)  r = Clip(t, floor) }
<domain: "local", opset_import: ["" : 18]>
Inner <alpha> (v) => (r) { r = LeakyRelu<alpha: float = @alpha>(v) }"""


def run(graphlathe, model, feed, code=0):
    np.savez(graphlathe.folder / "in.npz", **feed)
    path = models.save(model, graphlathe.folder / "model.onnx")
    done = graphlathe("run", path, "--samples", "in.npz", "--save", "out.npz", code=code)
    return done.stderr if code else list(np.load(graphlathe.folder / "out.npz").values())


@pytest.mark.parametrize(
    ("text", "given"),
    [
        *((LOOP, {"n": np.array(trips), "x": np.float32([1, -1])}) for trips in (0, 1, 3, 100)),
        *((NESTED, {"n": np.array(trips)}) for trips in (0, 2, 5)),
        (SCAN, {}),
        (BATCHED_SCAN, {"lengths": np.array([3, 2])}),
        (SEQUENCE_MAP, {}),
        (CALLS, {"x": np.float32([-4, -0.25, 0, 2])}),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value.get("n", "")),
)
def test_gives_what_onnx_runtime_gives(graphlathe, text, given):
    model = models.parse(text)
    feed = oracle.random_feed(model) | given
    oracle.assert_close(run(graphlathe, model, feed), oracle.session(model).run(None, feed))


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        ({"n": np.array(1)}, "the input 'x' is missing; supply it as float[2]"),
        ({"n": np.array(1), "x": np.zeros(2)}, "the input 'x' must be float[2], but is double[2]"),
        ({"n": np.array(1), "x": np.zeros(3, np.float32)}, "must be float[2], but is float[3]"),
        ({"n": np.array([1]), "x": np.zeros(2, np.float32)}, "must be int64[], but is int64[1]"),
    ],
)
def test_a_feed_that_does_not_fit_is_refused(graphlathe, feed, words):
    assert words in run(graphlathe, models.parse(LOOP), feed, code=2)


def test_an_error_names_the_loop_and_the_node_in_it(graphlathe):
    model = models.parse("""g (int64 n, float[2] x) => (float[?] y) {
        ["walk"] y = Loop(n, "") <body = step (int64 i, bool c) => (bool on, float item) {
            on = Identity(c)
            ["pick"] item = Gather(x, i)
        }>
    }""")
    message = run(graphlathe, model, {"n": np.array(3), "x": np.zeros(2, np.float32)}, code=2)
    assert "node 'walk' (Loop): node 'pick' (Gather)" in message


def test_scan_outputs_must_keep_their_shape(graphlathe):
    model = models.parse("""g (int64 n) => (int64[?,?] y) <int64 zero = {0}, int64 one = {1}> {
        y = Loop(n, "") <body = step (int64 i, bool c) => (bool on, int64[?] item) {
            on = Identity(c)
            item = Range(zero, i, one)
        }>
    }""")
    assert "same shape in every trip" in run(graphlathe, model, {"n": np.array(2)}, code=2)
