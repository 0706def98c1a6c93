"""Compares builds of `graphlathe` on whole jobs, in turns, so that a busy machine slows them alike.

    python tests/bench/builds.py --builds OLD NEW --models a.onnx b.onnx

Prints the medians of each build, and their ratios to the first one's.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path


def measure(build, model, folder, flags):
    """CPU seconds, wall seconds, page faults and peak megabytes of one job."""
    start = time.perf_counter()
    command = [build, "optimize", model, f"{folder}/out.onnx", "--quiet", *flags]
    _, status, usage = os.wait4(os.posix_spawn(build, command, os.environ), 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_minflt, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", nargs="+", required=True)
    parser.add_argument("--models", nargs="+", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads")
    arguments = parser.parse_args()
    flags = ["--threads", arguments.threads] if arguments.threads else []
    print(f"{'':32}" + "".join(f"{heading:>18}" for heading in ("CPU s", "wall s", "page faults", "peak MB")))
    for model in arguments.models:
        runs = {build: [] for build in arguments.builds}
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(arguments.rounds):
                for build in runs:
                    runs[build].append(measure(build, model, folder, flags))
        medians = {build: [statistics.median(column) for column in zip(*runs[build], strict=True)] for build in runs}
        for build, figures in medians.items():
            pairs = zip(figures, medians[arguments.builds[0]], strict=True)
            cells = "".join(f"{figure:11.4g} {figure / first:5.2f}x" for figure, first in pairs)
            print(f"{Path(model).stem:18}{build[-14:]:14}{cells}", flush=True)


if __name__ == "__main__":
    main()
