"""ONNX's own operator tests, as folders: model.onnx, and test_data_set_0 with input_N.pb and output_N.pb.
The package makes most of them in code, so they are written out once for each of its versions."""

import contextlib
import tempfile
import warnings
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

from support.program import ROOT

PACKAGED = Path(onnx.__file__).parent / "backend/test/data/simple"
WRITTEN = ROOT / f"build/onnx-cases-{onnx.__version__}-{ml_dtypes.__version__}"  # which works out the narrow types
FEWEST_WRITTEN = 1800


def _message(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    if declared.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, declared.name)
    if declared.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, declared.name)
    return numpy_helper.from_array(np.asarray(value), declared.name)


def _write(case, folder):
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    for side, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for i, (value, declared) in enumerate(zip(values, getattr(case.model.graph, side), strict=False)):
            (folder / f"test_data_set_0/{side}_{i}.pb").write_bytes(_message(value, declared).SerializeToString())


@cache
def folders():
    if not WRITTEN.exists():
        WRITTEN.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WRITTEN.parent) as scratch, warnings.catch_warnings(action="ignore"):
            for case in node.collect_testcases():
                _write(case, Path(scratch, "cases", case.name))
            with contextlib.suppress(OSError):  # another run was first
                Path(scratch, "cases").rename(WRITTEN)
    written, packaged = ([path.parent for path in root.glob("*/model.onnx")] for root in (WRITTEN, PACKAGED))
    assert len(written) >= FEWEST_WRITTEN, f"{WRITTEN} has only {len(written)} cases; remove it to write them again"
    assert packaged, f"{PACKAGED} has no cases"
    return sorted(written + packaged)
