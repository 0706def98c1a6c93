"""Two models side by side in ONNX Runtime: how long each takes, and how far their outputs differ."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .arrays import Arrays, Samples
from .errors import GraphlatheError, InputError, VerificationError
from .result import Result
from .sources import Model, model_sources


@dataclass(frozen=True)
class Benchmark:
    """Seconds are for one sample: each one's best run, averaged over the samples.

    `differences` has each output's largest change, as a share of the original's largest magnitude there. It is
    infinite where a shape, a text, a NaN or an infinity differs.
    """

    original_seconds: float
    result_seconds: float
    differences: dict[str, float]

    @property
    def ratio(self) -> float:
        return self.result_seconds / self.original_seconds

    @property
    def difference(self) -> float:
        return max(self.differences.values(), default=0.0)

    def __str__(self) -> str:
        times = f"{self.original_seconds * 1e3:.4g} ms -> {self.result_seconds * 1e3:.4g} ms"
        return f"{times} ({self.ratio:.2f} of the time); outputs differ by {self.difference:.2g} of their peak"


class _Runner:
    """One model in ONNX Runtime, whose failures are raised as `error`."""

    def __init__(self, role: str, error: type[GraphlatheError], source: Path | bytes, **settings: Any) -> None:
        import onnxruntime  # type: ignore[import-untyped]

        self.role, self.error = role, error
        try:
            self.session = onnxruntime.InferenceSession(source, **settings)
        except Exception as cause:  # ONNX Runtime's errors have no common base
            raise error(f"ONNX Runtime cannot load the {role}: {cause}") from cause
        self.outputs: list[str] = [each.name for each in self.session.get_outputs()]

    def feed(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """Leaves out what is no input, such as an expected result."""
        if missing := [each.name for each in self.session.get_inputs() if each.name not in sample]:
            raise InputError(f"a sample lacks {missing[0]!r}, an input of the {self.role}; it has {sorted(sample)}")
        inputs = [*self.session.get_inputs(), *self.session.get_overridable_initializers()]
        return {each.name: _as_type(sample[each.name], each.type) for each in inputs if each.name in sample}

    def run(self, feed: dict[str, Any]) -> dict[str, Any]:
        try:
            return dict(zip(self.outputs, self.session.run(None, feed), strict=True))
        except Exception as cause:
            raise self.error(f"the {self.role} fails on a sample in ONNX Runtime: {cause}") from cause

    def seconds(self, feed: dict[str, Any]) -> float:
        start = time.perf_counter()
        self.session.run(None, feed)
        return time.perf_counter() - start


def _as_type(value: Any, onnx_type: str) -> Any:
    """The two models may take different widths of a number, after `input_types`."""
    import numpy

    element = onnx_type.removeprefix("tensor(").removesuffix(")")
    if not element.startswith(("int", "uint")) and element not in ("float", "float16", "double"):
        return value
    array, dtype = numpy.asarray(value), numpy.dtype("float32" if element == "float" else element)
    return array.astype(dtype, copy=False) if numpy.can_cast(array.dtype, dtype, "same_kind") else array


def _source(model: Model | Result, scratch: Path) -> Path | bytes:
    scratch.mkdir()
    if isinstance(model, Result):
        model.save(scratch / "model.onnx")
        return scratch / "model.onnx"
    return Path(model) if isinstance(model, str | os.PathLike) else model_sources(model, scratch)[0].contents


def _each_sample(samples: Samples) -> Iterator[Mapping[str, Any]]:
    import numpy

    listed: Iterable[Arrays] = [samples] if isinstance(samples, str | os.PathLike | Mapping) else samples or ()
    for each in listed:
        if isinstance(each, Mapping):
            yield each
            continue
        for file in sorted(Path(each).glob("*.[nN][pP][zZ]")) if Path(each).is_dir() else [Path(each)]:
            try:
                with numpy.load(file) as archive:
                    arrays = dict(archive)
            except Exception as cause:  # NumPy and zipfile raise many kinds for a damaged file
                raise InputError(f"cannot read {file} as an .npz file of named arrays: {cause}") from cause
            yield arrays


def _difference(before: Any, after: Any) -> float:
    import numpy

    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        return _difference(list(before.values()), [after[key] for key in before])
    if isinstance(before, list) and any(isinstance(item, dict | numpy.ndarray) for item in before):
        is_as_long = isinstance(after, list) and len(after) == len(before)
        return max(map(_difference, before, after)) if is_as_long else math.inf
    wanted, found = numpy.asarray(before), numpy.asarray(after)
    if wanted.shape != found.shape or not {wanted.dtype.kind, found.dtype.kind} <= set("biuf"):
        return 0.0 if numpy.array_equal(wanted, found) else math.inf
    finite = numpy.isfinite(wanted) & numpy.isfinite(found)
    if not numpy.array_equal(wanted[~finite], found[~finite], equal_nan=True):
        return math.inf
    wanted, found = wanted[finite].astype(float), found[finite].astype(float)
    change, peak = float(abs(found - wanted).max(initial=0)), float(abs(wanted).max(initial=0))
    return change / peak if peak else math.inf if change else 0.0


def benchmark(
    original: Model,
    result: Model | Result,
    samples: Samples,
    *,
    runs: int = 10,
    threads: int | None = None,
    providers: Sequence[Any] = ("CPUExecutionProvider",),
) -> Benchmark:
    """Runs both models on each sample, with ONNX Runtime's own optimiser on. They take turns, `runs` times."""
    try:
        import onnxruntime
    except ImportError as cause:
        raise ImportError("graphlathe.benchmark needs ONNX Runtime: pip install onnxruntime") from cause
    if runs < 1 or (threads is not None and threads < 1):
        raise InputError("runs and threads must be at least 1")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or one model's idle threads slow the other
    settings = {"sess_options": options, "providers": providers}

    best: list[list[float]] = []
    differences: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        before = _Runner("original", InputError, _source(original, Path(scratch, "original")), **settings)
        after = _Runner("result", VerificationError, _source(result, Path(scratch, "result")), **settings)
        if not (shared := [name for name in before.outputs if name in after.outputs]):
            raise InputError(f"the models share no output: one gives {before.outputs}, the other {after.outputs}")
        for sample in _each_sample(samples):
            old_feed, new_feed = before.feed(sample), after.feed(sample)
            wanted, found = before.run(old_feed), after.run(new_feed)  # which also warms both up
            for name in shared:
                differences[name] = max(differences.get(name, 0.0), _difference(wanted[name], found[name]))
            del wanted, found  # so that the timed runs use this memory again
            turns = [(before.seconds(old_feed), after.seconds(new_feed)) for _ in range(runs)]
            best.append([min(each) for each in zip(*turns, strict=True)])
    if not best:
        raise InputError("there is no sample; pass a dict of inputs, an .npz file, or a list or folder of them")
    original_seconds, result_seconds = (sum(each) / len(best) for each in zip(*best, strict=True))
    return Benchmark(original_seconds, result_seconds, differences)
