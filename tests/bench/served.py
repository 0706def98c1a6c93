"""Times the results for a folder of transformers in ONNX Runtime, and prints a table in Markdown.

NAME.npz beside NAME.onnx holds the input to time. A cell gives the nodes, and the run time over the original's.
"""

import argparse
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from bench.families import PROMISES, agree, outputs
from bench.peers import latency_ratio
from support import oracle
from support.program import Program

REQUESTS = {
    "default": [],
    "opset 23, promises": ["--opset", "23", *PROMISES],
    "onnxruntime": ["--target", "onnxruntime"],
    "onnxruntime, promises": ["--target", "onnxruntime", *PROMISES],
}


def cells(model, program):
    feed = dict(np.load(model.with_suffix(".npz")))
    wanted = outputs(model, [feed])
    yield str(oracle.operators(model).total())
    for flags in REQUESTS.values():
        result, report = program.optimize(model, *flags)
        if report["verification"]["status"] != "verified" or not all(map(agree, outputs(result, [feed]), wanted)):
            sys.exit(f"{model.stem} is not right with {flags}")
        yield f"{oracle.operators(result).total()} / {latency_ratio(result, model, feed, optimised=True):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    folder = parser.parse_args().models
    paths = sorted(folder.glob("*.onnx")) or sys.exit(f"{folder} holds no .onnx file")
    print(f"onnxruntime {version('onnxruntime')}\n")
    print(f"| model | nodes | {' | '.join(REQUESTS)} |\n|{' --- |' * (2 + len(REQUESTS))}")
    for path in paths:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {path.stem} | {' | '.join(cells(path.absolute(), Program(Path(scratch))))} |", flush=True)


if __name__ == "__main__":
    main()
