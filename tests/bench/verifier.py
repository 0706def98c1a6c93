"""Does `graphlathe verify` catch seeded faults, and leave right results alone? Run it with `make bench-verifier`.

ONNX Runtime decides what is a fault and what is right, on the inputs in NAME.npz beside each model, or on random ones.
The verifier never sees those inputs. Half of the faults go into the original, and half into our optimised model, where
they hide among right rewrites.
"""

import argparse
import json
import os
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from bench import mutants
from support import oracle
from support.program import Program

SMALLEST_FAULT = 1e-4  # of an output's largest value
MOST_DRAWS = 25  # for each fault that is wanted; most draws do not run, or move nothing
VERDICTS = {0: "verified", 1: "mismatch", 3: "could not tell"}


def in_child(action):
    """Whether the action returned true. ONNX Runtime aborts on some faulty models, and peers crash."""
    if not (child := os.fork()):
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            os._exit(0 if action() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def movement(found, expected):
    """The furthest that any output moved, as a share of its largest value."""
    shares = [0.0]
    for one, other in zip(found, expected, strict=True):
        if np.shape(one) != np.shape(other) or not np.array_equal(np.isfinite(one), np.isfinite(other)):
            return np.inf
        finite = np.isfinite(other)
        one, other = (np.asarray(array, np.float64)[finite] for array in (one, other))
        shares.append(np.abs(one - other).max(initial=0) / (np.abs(other).max(initial=0) or 1))
    return max(shares)


class Subject:
    def __init__(self, path, folder):
        self.path, self.graphlathe, self.other = path, Program(folder), folder / "other.onnx"
        stored = path.with_suffix(".npz")
        self.feed = dict(np.load(stored)) if stored.exists() else oracle.random_feed(path)
        self.expected = oracle.session(path).run(None, self.feed)

    def movement_of(self, model):
        return movement(oracle.session(model).run(None, self.feed), self.expected)

    def verify(self):
        report = self.other.with_suffix(".json")
        done = self.graphlathe("verify", self.path, self.other, "--report", report, code=None)
        if done.returncode not in VERDICTS:
            return "refused", done.stderr.strip()
        return VERDICTS[done.returncode], json.loads(report.read_text())["verification"].get("advice", "")


def seed_faults(subject, count, seed, tally):
    random = np.random.default_rng([seed, zlib.crc32(subject.path.name.encode())])
    bases = [onnx.load(subject.path), onnx.load(subject.graphlathe.optimize(subject.path, "--verify", "off")[0])]
    tried = set()
    for wanted in range(count):
        fault, optimised = mutants.FAULTS[wanted % len(mutants.FAULTS)], wanted // len(mutants.FAULTS) % 2
        for _ in range(MOST_DRAWS):
            mutant, place = mutants.mutate(bases[optimised], fault, random)
            if not place or (optimised, place) in tried:
                continue
            tried.add((optimised, place))
            if not in_child(lambda mutant=mutant: subject.movement_of(mutant) >= SMALLEST_FAULT):
                continue
            onnx.save(mutant, subject.other)
            verdict, advice = subject.verify()
            tally[fault.__name__, verdict] += 1
            if verdict not in ("mismatch", "refused"):
                side = "optimised" if optimised else "original"
                print(f"  {subject.path.stem}, {side}, {fault.__name__}, {place}: {verdict}. {advice}", flush=True)
            break


def with_onnxslim(source, target):
    import onnxslim

    onnx.save(onnxslim.slim(str(source)), target)


def with_onnxruntime(level):
    def optimise(source, target):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath = str(target)
        onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    return optimise


PEERS = {
    "onnxslim": with_onnxslim,
    "ONNX Runtime, basic": with_onnxruntime("BASIC"),
    "ONNX Runtime, extended": with_onnxruntime("EXTENDED"),
}


def try_peers(subject, tally):
    for name, optimise in PEERS.items():

        def gives_right_result(optimise=optimise):
            optimise(subject.path, subject.other)
            return subject.movement_of(subject.other) < SMALLEST_FAULT

        if not in_child(gives_right_result):
            continue
        verdict, advice = subject.verify()
        tally[name, verdict] += 1
        if verdict != "verified":
            print(f"  {subject.path.stem}, {name}: {verdict}. {advice}", flush=True)


def print_table(heading, tally):
    columns = [*VERDICTS.values(), "refused"]
    print(f"\n| {heading} | models | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 2) + "|")
    for row in dict.fromkeys(row for row, _ in tally):
        counts = [tally[row, column] for column in columns]
        print(f"| {row.replace('_', ' ')} | {sum(counts)} | {' | '.join(map(str, counts))} |")


def count_of(tally, verdict):
    return sum(count for (_, each), count in tally.items() if each == verdict)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", help=".onnx files, or folders of them")
    parser.add_argument("--faults", type=int, default=32, help="for each model (default %(default)s)")
    parser.add_argument("--largest", type=float, default=8, help="MB; larger models get no faults (%(default)s)")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other optimisers' results")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = [path for given in options.models for path in (sorted(given.glob("*.onnx")) if given.is_dir() else [given])]
    faults, rights = Counter(), Counter()
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            subject = Subject(path.resolve(), Path(folder))
            if path.stat().st_size <= options.largest * 1e6:
                seed_faults(subject, options.faults, options.seed, faults)
            if not options.no_peers:
                try_peers(subject, rights)
    print_table("fault", faults)
    print_table("right result of", rights)
    caught, alarms = count_of(faults, "mismatch"), count_of(rights, "mismatch")
    valid = faults.total() - count_of(faults, "refused")  # ONNX Runtime runs some models that break the specification
    print(f"\n{caught} of {valid} faults in valid models caught")
    print(f"{alarms} false alarms and {count_of(rights, 'refused')} refusals in {rights.total()} right results")
    return caught < 0.99 * valid or alarms + count_of(rights, "refused") > 0


if __name__ == "__main__":
    sys.exit(main())
