"""Cases in the layout of ONNX's test data: model.onnx, and test_data_set_0 with input_N.pb and output_N.pb."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import onnx
from onnx import numpy_helper
from support import onnx_cases
from support.program import ROOT, TIMEOUT

PROBE = Path(os.environ.get("OPERATOR_PROBE", ROOT / "build/sanitized/operator-probe"))
ONNX_CASES = onnx_cases.folders()

# An allocation that hostile sizes make too large must fail as it does in a worker, and not end the process.
SANITIZERS = {
    "ASAN_OPTIONS": "abort_on_error=1:allocator_may_return_null=1:max_allocation_size_mb=64:detect_leaks=0",
    "UBSAN_OPTIONS": "abort_on_error=1",
}


def probe(*arguments):
    done = subprocess.run(
        [PROBE, *map(str, arguments)], env=SANITIZERS, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def our_schemas():
    """By domain, name and opset."""
    return {(entry["domain"], entry["name"], entry["opset"]): entry for entry in json.loads(probe("schemas"))}


def read_value(path, declared):
    """An array, a list of arrays, or None for an empty optional."""
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.WhichOneof("value") or "tensor_type"]
    return convert(message.FromString(path.read_bytes()))


def read_outputs(folder, model):
    return [read_value(folder / f"output_{i}.pb", output.type) for i, output in enumerate(model.graph.output)]


def run_case(graphlathe, folder, model):
    graphlathe("run", folder / "model.onnx", "--samples", folder / "test_data_set_0", "--save", "results")
    return read_outputs(graphlathe.folder / "results", model)


def write_case(folder, model, feed):
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for i, array in enumerate(feed.values()):
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"test_data_set_0/input_{i}.pb")
    return folder
