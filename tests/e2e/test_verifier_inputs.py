"""Models for which few random inputs would do, and 16-bit conversions of parts that no input reaches."""

import pytest
from support.verdicts import compare, save

CHOOSY = {
    "shape": "(float[n,35] x, int64[3] shape) => (float[?,?,?] y) { t = Abs(x)  y = Reshape(t, shape) }",
    "broadcast": "(float[7,1] x, int64[3] shape) => (float[?,?,?] y) { t = Abs(x)  y = Expand(t, shape) }",
    "bounds": "(float[9,9] x, int64[2] a, int64[2] b) => (float[?,?] y) { s = Slice(x, a, b)  y = Abs(s) }",
    "shares": "(float[23] x, int64[2] k) => (float[?] y, float[?] z) { s, z = Split(x, k)  y = Abs(s) }",
    "pads": '(float[1,9] x, int64[4] p) => (float[?,?] y) { s = Pad<mode = "reflect">(x, p)  y = Abs(s) }',
    "axes": "(float[3,1,4,1] x, int64[2] axes) => (float[?,?] y) { s = Squeeze(x, axes)  y = Abs(s) }",
    "lengths": "(float[2,9] x, int64[9] used) => (float[2,9] y) { s = ReverseSequence(x, used)  y = Abs(s) }",
    "divisor": "(int64[64] x, float[64] d) => (int64[64] y) { k = Cast<to = 7>(d)  q = Div(x, k)  y = Abs(q) }",
    "grid": """(float[2,1,4,4] x, float[2,3,3,2] grid) => (float[2,1,3,3] y) { s = GridSample(x, grid)  y = Abs(s) }""",
    "multiple": "(float[1,t] x) => (float[?,4410] y) <int64[2] k = {-1, 4410}> { s = Reshape(x, k)  y = Abs(s) }",
    "product": """(float[t] x, float[n] half) => (float[?] y) <int64[1] k = {37}> {
        many = Tile(half, k)  s = Add(x, many)  y = Abs(s) }""",
    "one token": """(float[total] mask, float[past] cache) => (float[?] y) <int64 zero = {0}, int64 one = {1}> {
        past = Size(cache)  count = Add(past, one)  at = Range(zero, count, one)  s = Gather(mask, at)  y = Abs(s) }""",
}


@pytest.mark.parametrize("text", CHOOSY.values(), ids=CHOOSY)
def test_inputs_are_found(graphlathe, text):
    verdict = compare(graphlathe, f"g {text}", "Abs(", "Relu(")
    assert verdict["status"] == "mismatch", verdict["advice"]


def test_an_output_that_is_always_empty_is_no_reason_to_return_nothing(graphlathe):
    text = """g (float[n] x) => (float[?] y) {
        a = Neg(x)  b = Neg(a)  never = Less(b, b)  y = Compress(b, never)
    }"""
    assert graphlathe.optimize(save(graphlathe, "model.onnx", text))[1]["verification"]["status"] == "verified"


def test_a_draw_does_not_go_by_its_name(graphlathe):
    text = "g (float[8] x) => (float[8] y, float[8] z) { r = RandomNormalLike(x)  y = Add(x, r)  z = Identity(r) }"
    verdict = graphlathe.optimize(save(graphlathe, "model.onnx", text))[1]["verification"]
    assert (verdict["status"], verdict["rolled_back"]) == ("verified", [])


NARROWED = {
    "unreached": """(float[n,2] x) => (float[?,2] y) <float far = {9}, int64[1] last = {1}> {
        t = Tanh(x)  most = ReduceMax<keepdims = 0>(t, last)  never = Greater(most, far)
        few = Compress<axis = 0>(x, never)  m = MatMul(few, w)  y = Sigmoid(m) }""",
    "no trip": """(float[2] x, float[2] k) => (float[2] y) <int64 trips = {0}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] u) {
            d = Identity(c)  u = Mul(v, k) }> }""",
    "dropout": """(float[64] x) => (float[64] y) <float rate = {0.5}, bool trains = {1}> {
        y, kept = Dropout(x, rate, trains) }""",
    "ranking": """(float[n,2] x) => (float[n,1] y, int64[n,1] best) <int64[1] k = {1}> {
        m = MatMul(x, w)  p = Softmax(m)  y, best = TopK(p, k) }""",
    "unknown": """(float[n,2] x) => (float[n,2] y) <float[n,2] u> {
        s = Sin(x)  u = custom.Mystery(s)  y = Cos(u) }""",
}


@pytest.mark.parametrize("name", NARROWED)
def test_a_float16_model_comes_back(graphlathe, name):
    path = save(graphlathe, "model.onnx", f"g {NARROWED[name]}", w=(2, 2))
    verdict = graphlathe.optimize(path, "--precision", "fp16")[1]["verification"]
    assert (verdict["status"], verdict["rolled_back"]) == ("partial" if name == "unknown" else "verified", [])


def test_a_conversion_that_fails_its_check_keeps_more_in_float32(graphlathe):
    """In 16 bits the sine of a small number is that number, so a long chain of them stops falling."""
    steps = " ".join(f"v{i + 1} = Sin(v{i})" for i in range(2000))
    path = save(graphlathe, "model.onnx", f"g (float[n,8] v0) => (float[n,8] v2000) {{ {steps} }}")
    report = graphlathe.optimize(path, "--precision", "fp16")[1]
    assert report["verification"]["status"] == "verified"
    assert any("its rounding would move an output too far" in note for note in report["notes"])
