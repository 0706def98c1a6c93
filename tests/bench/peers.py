"""Compares graphlathe with the other optimisers on a folder of models, and prints a table in Markdown.

NAME.npz beside NAME.onnx holds inputs for it; without one they are random. A result counts only if ONNX Runtime gives
the original's outputs for it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnxruntime
from bench import peer_plot
from bench.peer_run import PEERS
from support import oracle
from support.program import BINARY

SIMPLIFIERS = ("onnxsim", "onnxslim")
LATENCY_ROUNDS = 12


@dataclass
class Result:
    nodes: int
    seconds: float


@dataclass
class Row:
    name: str
    nodes: int
    peers: dict  # a Result for each that gave a right model
    ours: Result
    verified_seconds: float
    status: str
    latency: dict  # over the original's, by whether ONNX Runtime optimises

    def ratios(self):
        """Ours over the best peer's; None where there is nothing to compare with."""
        simplifiers = [self.peers[name].seconds for name in SIMPLIFIERS if name in self.peers]
        results = self.peers.values()
        return {
            "nodes": max(self.ours.nodes, 1) / max(min(r.nodes for r in results), 1) if results else None,
            "time": self.ours.seconds / min(r.seconds for r in results) if results else None,
            "time with verification": self.verified_seconds / min(simplifiers) if simplifiers else None,
            "run time, optimiser off": self.latency[False],
            "run time, optimiser on": self.latency[True],
        }


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def agrees(path, feed, expected):
    """Loosely, since rounding grows through a deep model; a wrong rewrite is off by far more."""
    try:
        found = oracle.session(path).run(None, feed)
    except Exception:  # ONNX Runtime's errors have no common base
        return False
    return all(
        a.shape == b.shape
        and np.allclose(a, b, rtol=0, atol=0.01 * np.abs(b.astype(float)).max(initial=0), equal_nan=True)
        for a, b in zip(found, expected, strict=True)
    )


def run_peer(name, model, out, feed, expected):
    command = [sys.executable, "-m", "bench.peer_run", name, model, out]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or not agrees(out, feed, expected):
        return None
    return Result(oracle.operators(out).total(), float(done.stdout.split()[-1]))


def latency_ratio(result, original, feed, optimised):
    """The two take turns, so that a busy machine slows both alike."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        sessions = [
            onnxruntime.InferenceSession(p, options) if optimised else oracle.session(p) for p in (result, original)
        ]
        rounds = [[timed(lambda s=s: s.run(None, feed)) for s in sessions] for _ in range(LATENCY_ROUNDS)]
    except Exception:  # its own optimiser breaks some originals
        return None
    ours, theirs = np.min(rounds, axis=0)
    return ours / theirs


def measure(model, folder):
    samples, out, report = model.with_suffix(".npz"), folder / "result.onnx", folder / "report.json"
    feed = dict(np.load(samples)) if samples.exists() else oracle.random_feed(model)
    expected = oracle.session(model).run(None, feed)
    peers = {name: run_peer(name, model, folder / "peer.onnx", feed, expected) for name in PEERS}

    def optimize(*flags):
        out.unlink(missing_ok=True)
        return timed(lambda: subprocess.run([BINARY, "optimize", model, out, *flags], check=True, capture_output=True))

    bare = min(optimize("--verify", "off") for _ in range(3))
    verified = min(optimize() for _ in range(2))
    optimize("--report", report)
    status = json.loads(report.read_text())["verification"]["status"]
    return Row(
        model.stem,
        oracle.operators(model).total(),
        {name: result for name, result in peers.items() if result},
        Result(oracle.operators(out).total(), bare),
        verified,
        status if agrees(out, feed, expected) else f"{status}, but ONNX Runtime disagrees",
        {optimised: latency_ratio(out, model, feed, optimised) for optimised in (False, True)},
    )


def table_line(row):
    def cell(result):
        return f"{result.nodes} ({result.seconds:.3f})" if result else "failed"

    latencies = ["-" if ratio is None else f"{ratio:.2f}" for ratio in row.latency.values()]
    verdict = f"{row.verified_seconds:.3f}" + ("" if row.status == "verified" else f" ({row.status})")
    cells = [row.name, row.nodes, *(cell(row.peers.get(name)) for name in PEERS), f"**{cell(row.ours)}**", verdict]
    return f"| {' | '.join(map(str, cells + latencies))} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of .onnx files")
    parser.add_argument("--plot", type=Path, help="where to save a plot of the ratios")
    arguments = parser.parse_args()
    paths = sorted(arguments.models.glob("*.onnx")) or sys.exit(f"{arguments.models} holds no .onnx file")
    print(", ".join(f"{name} {version(name)}" for name in PEERS), end="\n\n")
    columns = ["model", "nodes", *PEERS, "graphlathe", "verified in", "run, off", "run, on"]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    rows = []
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(path, Path(folder)))
        print(table_line(rows[-1]), flush=True)
    ratios = {row.name: row.ratios() for row in rows}
    print("\n| graphlathe over the best peer, or over the original | geometric mean | worst |\n| --- | --- | --- |")
    for measure_name in rows[0].ratios():
        if known := {name: each[measure_name] for name, each in ratios.items() if each[measure_name]}:
            worst = max(known, key=known.get)
            print(f"| {measure_name} | {geometric_mean(known.values()):.2f} | {known[worst]:.2f} ({worst}) |")
    if arguments.plot:
        peer_plot.save(ratios, arguments.plot)


if __name__ == "__main__":
    main()
