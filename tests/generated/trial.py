"""Sends generated graphs through the pipeline: python -m generated.trial FIRST_SEED COUNT, from tests/."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import onnx
from support.program import Program

from generated import case
from generated.worker import Worker


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("keep_as", nargs="?", help="save the last seed's model here")
    parser.add_argument("--flags", type=shlex.split, help="in place of each seed's own, as in --flags='--opset 13'")
    parser.add_argument("--failures", type=Path, help="save each model that fails in this folder")
    return parser.parse_args()


def main():
    arguments, failures = parse_arguments(), 0
    with tempfile.TemporaryDirectory() as folder, Worker(Program(Path(folder)), arguments.flags) as worker:
        for seed in range(arguments.first, arguments.first + arguments.count):
            attempt, fault = worker.try_seed(seed)
            if not fault:
                continue
            failures += 1
            print(f"seed {seed}: {fault}", flush=True)
            if arguments.failures:
                arguments.failures.mkdir(parents=True, exist_ok=True)
                onnx.save(case.draw(seed, attempt).model, arguments.failures / f"{seed}.onnx")
    if arguments.keep_as:
        drawn = case.draw(seed, attempt)
        onnx.save(drawn.model, arguments.keep_as)
        print("flags:", *drawn.flags)
    print(f"{arguments.count - failures} passed, {failures} failed")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main()))
