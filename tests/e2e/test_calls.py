"""A call that does not fit its function is the model's fault, and is named as that."""

import pytest

HEADER = '<domain: "f", opset_import: ["" : 18, "f" : 1]>'
FUNCTIONS = f"""
{HEADER} Scale <k> (a) => (b) {{ c = Constant<value_float: float = @k>() b = Mul(a, c) }}
{HEADER} Outer <gain> (a) => (b) {{ b = f.Scale<k: float = @gain>(a) }}
{HEADER} Usual <gain: float = 2.0> (a) => (b) {{ b = f.Scale<k: float = @gain>(a) }}
{HEADER} Join <along> (a, more) => (b) {{ b = Concat<axis: int = @along>(a, more) }}
{HEADER} Leak <slope> (a, low) => (b) {{ t = LeakyRelu<alpha: float = @slope>(a) b = Clip(t, low) }}
"""
IN_AN_ARM = """If(c) <
    then_branch = t () => (float[] a) { a = f.Join<along = 0>(x) },
    else_branch = e () => (float[] b) { b = Neg(x) }>"""


def model_with(graphlathe, call):
    graph = f"g (float[2] x, bool c) => (float[] y) {{ y = {call} }}"
    (graphlathe.folder / "model").write_text(f'<ir_version: 9, opset_import: ["" : 18, "f" : 1]> {graph} {FUNCTIONS}')
    return "model"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("f.Scale(x)", "omits the attribute 'k', which the Constant node that makes 'c' in its function needs"),
        ("f.Outer(x)", "omits the attribute 'gain'"),
        ("f.Join(x, x)", "omits the attribute 'along'"),
        ("f.Outer<gain = 2>(x)", "'gain' must be of type float, not int"),
        (IN_AN_ARM, "omits the input 'more'"),
        ("f.Join<along = 1>(x, x)", "axis 1"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(graphlathe, call, words):
    assert words in graphlathe.refuses("optimize", model_with(graphlathe, call), "result.onnx")


@pytest.mark.parametrize("call", ["f.Usual(x)", "f.Leak(x)", "f.Outer<gain = 3.0>(x)"])
def test_what_has_a_default_may_be_omitted(graphlathe, call):
    assert graphlathe.optimize(model_with(graphlathe, call))[1]["verification"]["status"] == "verified"
