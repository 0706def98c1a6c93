"""Sends generated graphs through the pipeline: python -m generated.trial FIRST_SEED COUNT, from tests/."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from support import oracle
from support.program import Program

from generated import graphs


def _is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _answers(model, feeds):
    """What ONNX Runtime gives for each feed that it accepts. Its errors have no common base."""
    answers = []
    with suppress(Exception):
        session = oracle.session(model)
        for feed in feeds:
            with suppress(Exception):
                answers.append((feed, session.run(None, feed)))
    return answers


def _is_telling(answers):
    """A graph that gives only empty tensors or NaN cannot be verified, and is rightly refused."""
    return any(all(output.size and np.isfinite(output).all() for output in outputs) for _, outputs in answers)


def generate(seed):
    """The first valid graph that this seed leads to, with its feeds and their answers."""
    random = np.random.default_rng(seed)
    while True:
        drawn = (graphs.near_miss if seed % 2 else graphs.composed)(random)
        if drawn and _is_valid(drawn[0]) and _is_telling(answers := _answers(*drawn)):
            return drawn[0], answers


def _rounding_decides(model, feed, expected):
    """Whether the original itself leaves the tolerance when its floats move by a few units in the last place."""
    random, jittered = np.random.default_rng(0), onnx.ModelProto()

    def jitter(array):
        if array.dtype.kind != "f":
            return array
        return np.asarray(array * (1 + np.finfo(array.dtype).eps * random.uniform(-2, 2, array.shape)), array.dtype)

    for _ in range(8):
        jittered.CopyFrom(model)
        for weight in jittered.graph.initializer:
            weight.CopyFrom(onnx.numpy_helper.from_array(jitter(onnx.numpy_helper.to_array(weight)), weight.name))
        try:
            oracle.assert_close(oracle.session(jittered).run(None, {k: jitter(v) for k, v in feed.items()}), expected)
        except AssertionError:
            return True
    return False


def _oracle_is_wrong(model, feed, found):
    """On empty tensors ONNX Runtime strays from the specification; ONNX's reference then has the last word."""
    if all(array.size for array in feed.values()):
        return False
    try:
        with np.errstate(all="ignore"):
            oracle.assert_close(found, ReferenceEvaluator(model).run(None, feed))
    except Exception:
        return False
    return True


def try_seed(graphlathe, seed):
    model, answers = generate(seed)
    path = graphlathe.folder / "model.onnx"
    onnx.save(model, path)
    result, report = graphlathe.optimize(path)
    assert not report["verification"]["rolled_back"], report["verification"]["rolled_back"]
    assert not any("undo each other" in note for note in report["notes"]), report["notes"]
    onnx.checker.check_model(result, full_check=True)
    session = oracle.session(result)
    for feed, expected in answers:
        found = session.run(None, feed)
        try:
            oracle.assert_close(found, expected)
        except AssertionError:
            if not _rounding_decides(model, feed, expected) and not _oracle_is_wrong(model, feed, found):
                raise


def main(first, count):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                try_seed(Program(Path(folder)), seed)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {' '.join(str(error).split())[:300]}", flush=True)
                if count == 1:
                    print(onnx.printer.to_text(generate(seed)[0]))
    print(f"{count - failures} passed, {failures} failed")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
