"""Compares graphlathe with other quantisers on a folder of trained models, and prints two tables in Markdown.

Beside NAME.onnx, the folder NAME.calibration holds the .npz samples that each quantiser gets, and NAME.test those that
the results are judged on.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import onnx
from bench.peers import latency_ratio
from bench.quantizer_run import PEERS, is_transformer
from support import lossy
from support.program import BINARY


@dataclass
class Result:
    """`time` and `size` are over the original's, and `seconds` is the quantiser's own CPU time."""

    error: float
    time: float
    size: float
    seconds: float


def run_peer(name, model, out):
    command = [sys.executable, "-m", "bench.quantizer_run", name, model, out, model.with_suffix(".calibration")]
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else float(done.stdout.split()[-1])


def run_ours(budget, model, out):
    def seconds_of_children():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    options = ["--quantize", "int8", "--max-error", str(budget), "--target", "onnxruntime"]
    start = seconds_of_children()
    command = [BINARY, "optimize", model, out, *options, "--samples", model.with_suffix(".calibration")]
    subprocess.run(command, check=True, capture_output=True)
    return seconds_of_children() - start


def measure(model, budget, out):
    """A Result for each quantiser that gave a model."""
    feeds = lossy.load_samples(model.with_suffix(".test"))
    expected = lossy.outputs(model, feeds)

    def judge(seconds):
        error = lossy.largest_error(lossy.outputs(out, feeds), expected)
        size = out.stat().st_size / model.stat().st_size
        return Result(error, latency_ratio(out, model, feeds[0], optimised=True), size, seconds)

    results = {"graphlathe": judge(run_ours(budget, model, out))}
    # The runtime advises static pairs for convolutions alone, and its other two modes leave those in float.
    products = is_transformer(onnx.load(model, load_external_data=False))
    for name in ("ORT dynamic", "ORT blocks", "NNCF") if products else ("ORT static", "NNCF"):
        if (seconds := run_peer(name, model, out)) is not None:
            results[name] = judge(seconds)
    return results


def line(*cells):
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--max-error", type=float, default=0.1)
    arguments = parser.parse_args()
    paths = sorted(arguments.models.glob("*.onnx")) or sys.exit(f"{arguments.models} holds no .onnx file")
    names = ["graphlathe", *PEERS]
    print(f"onnxruntime {version('onnxruntime')}, nncf {version('nncf')}. A cell is error / run time / size.\n")
    print(line("model", *names), line(*["---"] * (1 + len(names))), sep="\n")
    rows = []
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(path.absolute(), arguments.max_error, Path(folder, "result.onnx")))
        cells = {name: f"{r.error:.3f} / {r.time:.2f} / {r.size:.2f}" for name, r in rows[-1].items()}
        print(line(path.stem, *(cells.get(name, "") for name in names)), flush=True)
    columns = ["quantiser", "models", "within the budget", "error", "run time", "size", "its own CPU seconds"]
    print("\nGeometric means:\n", line(*columns), line(*["---"] * len(columns)), sep="\n")
    for name in names:
        if results := [row[name] for row in rows if name in row]:
            within = sum(result.error <= arguments.max_error for result in results)
            means = [geometric_mean(max(vars(r)[field], 1e-9) for r in results) for field in vars(results[0])]
            print(line(name, str(len(results)), str(within), *(f"{mean:.2f}" for mean in means)))


if __name__ == "__main__":
    main()
