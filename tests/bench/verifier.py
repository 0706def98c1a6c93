"""Does `graphlathe verify` catch seeded faults, and leave right results alone? Run it with `make bench-verifier`.

ONNX Runtime decides what is a fault and what is right, on the inputs in NAME.npz beside each model, or on random ones.
The verifier never sees those inputs. Half of the faults go into the original, and half into our optimised model, where
they hide among right rewrites. A narrow fault counts only if those inputs miss it, and an input made for it shows it.
"""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxslim
from bench import mutants
from support import models, oracle
from support.program import Program

SMALLEST_FAULT = 1e-4  # of an output's largest value
MOST_DRAWS = 25  # for each fault that is wanted; most draws do not run, or move nothing
MOST_NARROW_DRAWS = 8  # in a row that give no fault; each takes several runs
LARGEST_INPUT = 500_000  # elements, of one that is made for a narrow fault
LONGEST_AXIS = 1100
VERDICTS = {0: "verified", 1: "mismatch", 2: "refused", 3: "could not tell"}
SIDES = ("original", "optimised")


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


def run(model, feed):
    return oracle.session(model).run(None, feed)


def inputs_reaching(number, feed, declared, random):
    """Variants of `feed` that have the number as an index, as a value or just below a size, or that are scaled up."""
    for name, array in feed.items():
        if array.dtype.kind == "f":
            yield from (feed | {name: np.asarray(array * scale)} for scale in (4, 30, 1000))
            yield feed | {name: np.asarray(number * random.uniform(-1.5, 1.5, array.shape), array.dtype)}
        elif array.dtype.kind in "iu" and array.size and abs(number) <= np.iinfo(array.dtype).max:
            changed = array.copy()
            changed.flat[0] = abs(number)
            yield feed | {name: changed}
    dimensions = {each.name: each.shape for each in declared if each.name in feed}
    open_names = {size for shape in dimensions.values() for size in shape if isinstance(size, str)}
    length = int(abs(number)) + 3
    for stretched in sorted(open_names):
        longer = dict(feed)
        for name, shape in dimensions.items():
            sizes = [length if size == stretched else old for size, old in zip(shape, feed[name].shape, strict=False)]
            if stretched not in shape:
                continue
            if np.prod(sizes, dtype=float) > LARGEST_INPUT or length > LONGEST_AXIS:
                break
            is_float = feed[name].dtype.kind == "f"
            values = random.normal(size=sizes) if is_float else random.choice(feed[name].ravel(), sizes)
            longer[name] = values.astype(feed[name].dtype)
        else:
            yield longer


def hides_and_shows(base, mutant, number, usual):
    """Whether the usual input misses the fault, and one that reaches the number moves an output.

    `base` is a session of the model that got the fault. On extreme inputs, right rewrites alone can move an output.
    """
    faulty = oracle.session(mutant)
    if movement(faulty.run(None, usual), base.run(None, usual)) >= SMALLEST_FAULT:
        return False
    for feed in inputs_reaching(number, usual, base.get_inputs(), np.random.default_rng(0)):
        with contextlib.suppress(Exception):  # a model refuses the input; these errors have no common base
            expected = base.run(None, feed)
            is_finite = all(np.isfinite(output).all() for output in expected)
            if is_finite and movement(faulty.run(None, feed), expected) >= SMALLEST_FAULT:
                return True
    return False


class Subject:
    def __init__(self, path, folder, keep):
        self.path, self.graphlathe, self.keep = path, Program(folder), keep
        self.other, self.counterexample = folder / "other.onnx", folder / "counterexample.npz"
        stored = path.with_suffix(".npz")
        self.feed = dict(np.load(stored)) if stored.exists() else oracle.random_feed(path)
        self.expected = run(path, self.feed)

    @cached_property
    def bases(self):
        optimised, _ = self.graphlathe.optimize(self.path, "--verify", "off")
        return {"original": onnx.load(self.path), "optimised": onnx.load(optimised)}

    def movement_of(self, model):
        return movement(run(model, self.feed), self.expected)

    def try_fault(self, mutant, fault, place, tally):
        onnx.save(mutant, self.other)
        verdict, advice = self.verify()
        self.record(tally, fault.__name__, verdict, f"{place}. {advice}", "mismatch")

    def verify(self):
        """The verdict on `other`, and what the program says about it."""
        report = self.other.with_suffix(".json")
        self.counterexample.unlink(missing_ok=True)
        flags = ["--report", report, "--counterexample", self.counterexample]
        try:
            done = self.graphlathe("verify", self.path, self.other, *flags, code=None)
        except subprocess.TimeoutExpired:
            return "failed", "It ran out of time."
        verdict = VERDICTS.get(done.returncode, "failed")
        if verdict in ("refused", "failed"):
            return verdict, " ".join(done.stderr.split())
        return verdict, json.loads(report.read_text())["verification"].get("advice", "")

    def counterexample_holds(self):
        """Whether the original takes it in ONNX Runtime, and `other` fails on it or answers otherwise."""

        def agrees():
            feed = dict(np.load(self.counterexample))
            return movement(run(self.other, feed), run(self.path, feed)) < SMALLEST_FAULT

        return in_child(lambda: run(self.path, dict(np.load(self.counterexample)))) and not in_child(agrees)

    def record(self, tally, row, verdict, detail, expected):
        tally[row, verdict] += 1
        print(f"{self.path.stem} | {row} | {verdict} | {detail}", flush=True)
        if self.keep and verdict != expected:
            self.keep.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=f"{self.path.stem}-", dir=self.keep))
            shutil.copyfile(self.path, folder / "a.onnx")
            shutil.copyfile(self.other, folder / "b.onnx")
            if self.counterexample.exists():
                shutil.copy(self.counterexample, folder)
            print(f"  kept in {folder}", flush=True)


def seed_faults(subject, count, seed, tally):
    random = np.random.default_rng([seed, zlib.crc32(subject.path.name.encode())])
    tried = set()
    for wanted in range(count):
        fault, side = mutants.FAULTS[wanted % len(mutants.FAULTS)], SIDES[wanted // len(mutants.FAULTS) % 2]
        for _ in range(MOST_DRAWS):
            mutant, place = mutants.mutate(subject.bases[side], fault, random)
            if not place or (side, place) in tried:
                continue
            tried.add((side, place))
            if not in_child(lambda mutant=mutant: subject.movement_of(mutant) >= SMALLEST_FAULT):
                continue
            subject.try_fault(mutant, fault, f"{side}, {place}", tally)
            break


def seed_narrow_faults(subject, count, seed, tally):
    random = np.random.default_rng([seed, zlib.crc32(subject.path.name.encode())])
    sessions = {side: oracle.session(model) for side, model in subject.bases.items()}
    for fault, side in itertools.product(mutants.NARROW_FAULTS, SIDES):
        tried, seeded, in_vain = set(), 0, 0
        while seeded < count and in_vain < MOST_NARROW_DRAWS:
            mutant, change = mutants.mutate(subject.bases[side], fault, random)
            if not change:
                break
            place, number = change
            in_vain += 1
            if place not in tried and in_child(partial(hides_and_shows, sessions[side], mutant, number, subject.feed)):
                subject.try_fault(mutant, fault, f"{side}, {place}", tally)
                seeded, in_vain = seeded + 1, 0
            tried.add(place)


def with_onnxslim(source, target):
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
        if verdict == "mismatch" and subject.counterexample_holds():
            verdict = "confirmed mismatch"
        subject.record(tally, name, verdict, advice, "verified")


def print_table(heading, tally):
    columns = sorted({verdict for _, verdict in tally})
    print(f"\n| {heading} | models | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 2) + "|")
    for row in dict.fromkeys(row for row, _ in tally):
        counts = [tally[row, column] for column in columns]
        print(f"| {row.replace('_', ' ')} | {sum(counts)} | {' | '.join(map(str, counts))} |")


def count_of(tally, verdict):
    return sum(count for (_, each), count in tally.items() if each == verdict)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="*", help=".onnx files, or folders of them")
    parser.add_argument("--faults", type=int, default=32, help="for each model (default %(default)s)")
    parser.add_argument("--narrow", type=int, default=10, help="of each kind, for each model and side (%(default)s)")
    parser.add_argument("--no-small", action="store_true", help="leave out the models that the benchmark builds")
    parser.add_argument("--largest", type=float, default=8, help="MB; larger models get no faults (%(default)s)")
    parser.add_argument("--no-peers", action="store_true", help="leave out the other optimisers' results")
    parser.add_argument("--keep", type=Path, help="a folder for each pair that did not get the expected verdict")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = [path for given in options.models for path in (sorted(given.glob("*.onnx")) if given.is_dir() else [given])]
    faults, rights = Counter(), Counter()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if not options.no_small:
            paths += [models.save(model, folder / f"{name}.onnx") for name, model in mutants.small_models().items()]
        for path in paths:
            subject = Subject(path.resolve(), folder, options.keep)
            if path.stat().st_size <= options.largest * 1e6:
                seed_faults(subject, options.faults, options.seed, faults)
                seed_narrow_faults(subject, options.narrow, options.seed, faults)
            if not options.no_peers:
                try_peers(subject, rights)
    print_table("fault", faults)
    print_table("right result of", rights)
    caught, alarms = count_of(faults, "mismatch"), count_of(rights, "mismatch")
    valid = faults.total() - count_of(faults, "refused")  # ONNX Runtime runs some models that break the specification
    unanswered = count_of(rights, "refused") + count_of(rights, "failed")
    print(f"\n{caught} of {valid} faults in valid models caught, and {count_of(faults, 'verified')} called verified")
    print(f"{alarms} false alarms and {unanswered} refusals or failures in {rights.total()} right results")
    return caught < 0.995 * valid or alarms + unanswered > 0


if __name__ == "__main__":
    sys.exit(main())
