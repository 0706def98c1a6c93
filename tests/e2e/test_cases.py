"""The models in tests/e2e/cases. A trap tempts a wrong rewrite; a pair is a near miss, or differs by rounding alone.

A trap's comments may say `options:` for the job, `feed:` inputs to compare on, `dims:` sizes to compare at, `keep:`
operators that must survive, `max-bytes:` the result's largest size, and `undone: yes` for a rule that is wrong.
"""

import json
import re

import numpy as np
import onnx
import pytest
from support import models, oracle
from support.program import ROOT
from support.provenance import assert_provenance

CASES = ROOT / "tests/e2e/cases"
TRAPS = sorted((CASES / "traps").glob("*.onnxtxt"))
PAIRS = sorted(path.name.removesuffix(".a.onnxtxt") for path in (CASES / "pairs").glob("*.a.onnxtxt"))


def directives(text, key):
    return re.findall(rf"^# {key}: *(.*)$", text, re.MULTILINE)


def feed_with(model, given, size, sizes):
    declared = {value.name: value.type.tensor_type for value in model.graph.input}
    dtypes = {name: onnx.helper.tensor_dtype_to_np_dtype(declared[name].elem_type) for name in given}
    arrays = {name: np.array(values, dtypes[name]) for name, values in given.items()}
    for name, array in arrays.items():
        named = zip(declared[name].shape.dim, array.shape, strict=False)
        sizes = sizes | {dim.dim_param: extent for dim, extent in named if dim.dim_param}
    return oracle.random_feed(model, size, sizes, seed=size) | arrays


def feeds_of(text, model):
    given = [json.loads(line) for line in directives(text, "feed")] or [{}]
    sizings = [(2, json.loads(line)) for line in directives(text, "dims")] or [(size, {}) for size in (1, 2, 3, 5)]
    return [feed_with(model, values, size, sizes) for values in given for size, sizes in sizings]


@pytest.mark.parametrize("trap", TRAPS, ids=lambda path: path.stem)
def test_a_trap_comes_back_right_without_a_rollback(graphlathe, tmp_path, trap):
    text = trap.read_text()
    model = models.parse(text)
    options = {key: value for line in directives(text, "options") for key, value in json.loads(line).items()}
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    result, report = graphlathe.optimize(models.save(model, tmp_path / "trap.onnx"), *flags)
    oracle.assert_equivalent(model, result, feeds_of(text, model), narrowed="precision" in options)
    assert_provenance(model, onnx.load(result), report)
    assert bool(report["verification"]["rolled_back"]) == bool(directives(text, "undone"))
    assert set(re.findall(r"\w+", " ".join(directives(text, "keep")))) <= set(oracle.operators(result))
    assert all(result.stat().st_size <= int(limit) for limit in directives(text, "max-bytes"))


@pytest.mark.parametrize("pair", PAIRS)
def test_verify_tells_a_near_miss_from_rounding(graphlathe, pair):
    sides = [CASES / f"pairs/{pair}.{side}.onnxtxt" for side in "ab"]
    graphlathe("verify", *sides, code=int(pair.startswith("differ_")))
