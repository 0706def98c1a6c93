"""Another optimiser's result may have changed the interface. Some changes are notes, and others a mismatch."""

import json

import pytest

MODEL = """<ir_version: 9, opset_import: ["" : 18]>
g (float[n,2] x, float[2] spare, float[2] gain = {2, 3}) => (float[n,2] y, float[n,2] z) {
    y = Mul(x, gain)
    z = Sin(y)
}"""
FROZEN = {", float[2] gain = {2, 3})": ")", "z) {": "z) <float[2] gain = {2, 3}> {"}


def report_on(graphlathe, changes, code):
    changed = MODEL
    for old, new in changes.items():
        assert old in changed
        changed = changed.replace(old, new)
    (graphlathe.folder / "a").write_text(MODEL)
    (graphlathe.folder / "b").write_text(changed)
    graphlathe("verify", "a", "b", "--report", "report.json", code=code)
    return json.loads((graphlathe.folder / "report.json").read_text())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({" x,": " image,", "(x,": "(image,"}, "'image' of the second model was taken to be 'x' of the first"),
        ({" z": " wave"}, "'wave' of the second model was taken to be 'z' of the first"),
        ({" float[2] spare,": ""}, "lacks the input 'spare'"),
        (FROZEN, "no longer lets some defaults be overridden"),
    ],
)
def test_a_harmless_change_is_a_note(graphlathe, changes, words):
    assert any(words in note for note in report_on(graphlathe, changes, 0)["notes"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"spare,": "spare, float more,"}, "Only the second model has the input 'more'"),
        ({", float[n,2] z": ""}, "lacks the output 'z'"),
        ({"float[2] spare": "float[3] spare"}, "'spare' is float[3] instead of float[2]"),
        ({"[n,2]": "[7,2]"}, "but the second only float[7,2]"),
        ({"{2, 3}": "{2, 4}"}, "'y' is"),
        (FROZEN | {"{2, 3}": "{2, 4}"}, "'y' is"),
        ({" z": " wave", "Sin": "Cos"}, "'wave' is"),
    ],
)
def test_any_other_is_a_mismatch(graphlathe, changes, words):
    assert words in report_on(graphlathe, changes, 1)["verification"]["mismatch"]["message"]
