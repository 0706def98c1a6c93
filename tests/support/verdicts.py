"""Verdicts on a model in text against itself with one change."""

import json

from support import models

HEADER = '<ir_version: 9, opset_import: ["" : 18, "ai.onnx.ml" : 2, "com.microsoft" : 1, "custom" : 1]>'
CODES = {"verified": 0, "mismatch": 1, "partial": 3, "inconclusive": 3}


def save(graphlathe, name, text, **weights):
    return models.save(models.parse(HEADER + text, **weights), graphlathe.folder / name)


def verdict_on(graphlathe, first, second, *flags):
    done = graphlathe("verify", first, second, "--report", "report.json", *flags, code=None)
    assert done.returncode in CODES.values(), done.stderr
    verdict = json.loads((graphlathe.folder / "report.json").read_text())["verification"]
    assert done.returncode == CODES[verdict["status"]]
    return verdict


def compare(graphlathe, text, old, new, *flags, **weights):
    """The verdict on a model against itself with `old` replaced by `new`."""
    assert old in text
    first = save(graphlathe, "a.onnx", text, **weights)
    return verdict_on(graphlathe, first, save(graphlathe, "b.onnx", text.replace(old, new), **weights), *flags)
