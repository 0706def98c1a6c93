"""Sends generated graphs through the pipeline: python -m generated.trial FIRST_SEED COUNT, from tests/.

With a count of 1 and a file name after it, the seed's model is saved there.
"""

import sys
import tempfile
from pathlib import Path

import onnx
from support.program import Program

from generated import case
from generated.worker import Worker


def main(first, count, keep_as=None):
    failures = 0
    with tempfile.TemporaryDirectory() as folder, Worker(Program(Path(folder))) as worker:
        for seed in range(int(first), int(first) + int(count)):
            attempt, fault = worker.try_seed(seed)
            if fault:
                failures += 1
                print(f"seed {seed}: {fault}", flush=True)
    if keep_as:
        drawn = case.draw(seed, attempt)
        onnx.save(drawn.model, keep_as)
        print("flags:", *drawn.flags)
    print(f"{int(count) - failures} passed, {failures} failed")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*sys.argv[1:])))
