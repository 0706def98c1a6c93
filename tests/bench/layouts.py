"""Run time of one model in each layout under ONNX Runtime, as a ratio to its own layout.

python tests/bench/layouts.py MODEL.onnx
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
import onnxruntime

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import oracle
from support.program import BINARY

ROUNDS = 12


def requests(image):
    return [
        [],
        [f"--input-layouts={image}:NHWC"],
        ["--layout=NHWC"],
        ["--layout=NHWC", "--kernel-layout=OHWI"],
        ["--layout=NCHW16c"],
        ["--layout=NCHW16c", "--kernel-layout=OIHW16i16o"],
    ]


def tuned_session(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def cpu_seconds(session, feed):
    start = time.process_time()
    session.run(None, feed)
    return time.process_time() - start


def main(model):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for flags in requests(oracle.structure(model).graph.input[0].name):
            result = Path(scratch, "result.onnx")
            subprocess.run([BINARY, "optimize", model, result, "--verify=off", *flags], check=True, capture_output=True)
            nodes = onnx.load(result).graph.node
            moves = sum(node.op_type.startswith(("Transpose", "LayoutTransform")) for node in nodes)
            rows.append((flags, moves, oracle.random_feed(result, 1), [oracle.session(result), tuned_session(result)]))
    rounds = [[[cpu_seconds(s, feed) for s in sessions] for _, _, feed, sessions in rows] for _ in range(ROUNDS)]
    best = [[min(times[row][mode] for times in rounds) for mode in (0, 1)] for row in range(len(rows))]
    print("| options | conversions | optimiser off | optimiser on |\n| --- | --- | --- | --- |")
    for (flags, moves, _, _), times in zip(rows, best, strict=True):
        cells = [f"{seconds / base:.2f} ({seconds * 1e3:.0f} ms)" for seconds, base in zip(times, best[0], strict=True)]
        print(f"| {' '.join(flags) or 'none'} | {moves} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1])
