"""One generated graph with its options, and the judgement of what the pipeline makes of it."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from support import oracle
from support.provenance import assert_provenance

from generated import graphs

SHARE_WITH_OPTION = 0.35
STEPS = {"Floor", "Ceil", "Round"}
UNORDERED = {"Conv", "Gemm", "MatMul", "ReduceSum", "ReduceMean", "AveragePool", "Softmax"}
# What an option may answer to a graph that it cannot serve.
REFUSALS = {
    "--opset": "cannot be converted to opset",
    "--target": "cannot be replaced by allowed operators",
    "--layout": "fits no convolution",
    "--precision": "has no bfloat16",
}


@dataclass
class Case:
    model: onnx.ModelProto
    answers: list  # of (feed, what ONNX Runtime gives)
    flags: list


def _is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _has_its_rank(declared, output):
    """Against the specification, ONNX Runtime's reductions of an empty tensor pass over a negative axis."""
    return not isinstance(output, np.ndarray) or output.ndim == len(declared.type.tensor_type.shape.dim)


def _answers(model, feeds):
    """What ONNX Runtime gives for each feed that it accepts. Its errors have no common base."""
    answers = []
    with suppress(Exception):
        session = oracle.session(model)
        for feed in feeds:
            with suppress(Exception):
                answers.append((feed, session.run(None, feed)))
    return [(feed, outputs) for feed, outputs in answers if all(map(_has_its_rank, model.graph.output, outputs))]


def _has_numbers(output):
    if isinstance(output, list):
        return all(map(_has_numbers, output))
    return isinstance(output, np.ndarray) and output.size and output.dtype != object and np.isfinite(output).all()


def _is_telling(answers):
    """A graph that gives only empty tensors or NaN cannot be verified, and is rightly refused."""
    return any(all(map(_has_numbers, outputs)) for _, outputs in answers)


def _flags(random, model):
    if random.random() > SHARE_WITH_OPTION:
        return []
    inner = [name for node in model.graph.node for name in node.output if name] or [model.graph.output[0].name]
    choices = [
        ("--opset", random.choice([opset for opset in graphs.OPSETS if opset >= 11])),
        ("--opset", 23),
        ("--target", "primitive"),
        ("--target", "onnxruntime"),
        ("--allow", "original"),
        ("--layout", "NHWC"),
        ("--keep", random.choice(inner)),
        ("--functions", random.choice(["keep", "inline"])),
    ]
    return [str(word) for word in choices[random.integers(len(choices))]]


def draw(seed, attempt):
    """A Case, or None if this attempt gave no graph that the oracle runs."""
    random = np.random.default_rng([seed, attempt])
    drawn = (graphs.near_miss if seed % 2 else graphs.composed)(random)
    if drawn and _is_valid(drawn[0]) and _is_telling(answers := _answers(*drawn)):
        return Case(drawn[0], answers, _flags(random, drawn[0]))
    return None


def _rounding_decides(model, feed, expected):
    """Whether the original itself leaves the tolerance when its floats move by a few units in the last place. That is
    no excuse where the arithmetic before a jump is reproducible, since there the result has to keep every bit."""
    if oracle.operators(model).keys() & STEPS and not oracle.operators(model).keys() & UNORDERED:
        return False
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


def _runner_of(result, case):
    """ONNX Runtime lacks some types in the older versions of an operator, which a requested opset may call for."""
    try:
        return oracle.session(result)
    except NoKernel as error:
        if "--opset" not in case.flags or not any(f" {name}(" in str(error) for name in oracle.operators(case.model)):
            raise
        return ReferenceEvaluator(str(result))


def _judge(graphlathe, case):
    model = case.model
    path, result, report_path = (graphlathe.folder / name for name in ("model.onnx", "result.onnx", "report.json"))
    onnx.save(model, path)
    done = graphlathe("optimize", path, result, "--report", report_path, *case.flags, code=None)
    if done.returncode == 2 and any(flag in case.flags and words in done.stderr for flag, words in REFUSALS.items()):
        return
    assert done.returncode == 0, f"exit {done.returncode}: {done.stderr}{done.stdout}"
    report = json.loads(report_path.read_text())
    assert not report["verification"]["rolled_back"], report["verification"]["rolled_back"]
    assert not any("undo each other" in note for note in report["notes"]), report["notes"]
    onnx.checker.check_model(result, full_check=True)
    assert_provenance(model, onnx.load(result), report)
    if "--precision" in case.flags:  # ONNX Runtime lacks the kernels, or computes them in float32
        return
    session = _runner_of(result, case)
    for feed, expected in case.answers:
        found = session.run(None, feed)
        try:
            oracle.assert_close(found, expected)
        except AssertionError:
            if not _rounding_decides(model, feed, expected) and not _oracle_is_wrong(model, feed, found):
                raise


def fault_of(graphlathe, case):
    """One line on what was wrong, or None."""
    try:
        _judge(graphlathe, case)
    except Exception as error:
        return " ".join([*case.flags, *str(error).split()])[:400]
    return None
