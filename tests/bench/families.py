"""The share of attention blocks that are fused in each model of a folder that family_exports.py has filled.

python tests/bench/families.py FOLDER [NAME...]
Each result must be verified, and give in ONNX Runtime what the original gives on every stored input.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

BINARY = Path(__file__).parents[2] / "build/graphlathe"
PROMISES = ["--assume", "finite,nonempty"]
REQUESTS = {
    "opset 23": ["--opset", "23"],
    "with promises": ["--opset", "23", *PROMISES],
    "onnxruntime": ["--target", "onnxruntime"],
    "with promises ": ["--target", "onnxruntime", *PROMISES],
}


def blocks(path: Path) -> int:
    return sum(node.op_type == "Softmax" for node in onnx.load(path).graph.node)


def outputs(path: Path, feeds: list[dict]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    names = [each.name for each in session.get_inputs()]
    return [each for feed in feeds for each in session.run(None, {name: feed[name] for name in names})]


def agree(got: np.ndarray, wanted: np.ndarray) -> bool:
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, 1e-4 * np.nanmax(abs(wanted)), equal_nan=True)


def blocks_left(model: Path, flags: list[str], feeds: list[dict], wanted: list[np.ndarray]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        result, report = Path(scratch, "result.onnx"), Path(scratch, "report.json")
        subprocess.run([BINARY, "optimize", model, result, "--quiet", "--report", report, *flags], check=True)
        verification = json.loads(report.read_text())["verification"]
        if verification["status"] != "verified":
            raise ValueError(verification["status"])
        if undone := verification["rolled_back"]:
            print(model.stem, *flags, "has", len(undone), "rewrites undone:", undone[0]["message"], file=sys.stderr)
        if not all(map(agree, outputs(result, feeds), wanted)):
            raise ValueError("other outputs in ONNX Runtime")
        return blocks(result)


def main(folder: Path, names: list[str]) -> int:
    print("| model | blocks |", " | ".join(REQUESTS), "|")
    totals, failures = np.zeros(1 + len(REQUESTS), int), 0
    for model in sorted(folder.glob("*.onnx")):
        if names and not model.stem.startswith(tuple(names)):
            continue
        feeds = [dict(np.load(path)) for path in sorted(folder.glob(f"{model.stem}.*.npz"))]
        wanted, row = outputs(model, feeds), [blocks(model)]
        for flags in REQUESTS.values():
            try:
                row.append(row[0] - blocks_left(model, flags, feeds, wanted))
            except Exception as error:
                print(model.stem, *flags, "fails:", str(error)[:400], file=sys.stderr)
                row.append(0)
                failures += 1
        totals += row
        print("|", model.stem, "|", " | ".join(map(str, row)), "|", flush=True)
    print("| all |", " | ".join(map(str, totals)), "|")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
