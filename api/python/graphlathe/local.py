"""Jobs on this machine. If GRAPHLATHE_SERVER is set, that service does those that it can."""

from __future__ import annotations

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from . import program, protos
from .arrays import Arrays, Samples, arrays_path, sample_paths
from .client import Client
from .errors import Json
from .progress import Watcher, listening, printable
from .report import Graph, Report
from .sources import FilePath, Model, model_sources, options_json

if TYPE_CHECKING:
    from onnx import ModelProto

_log = logging.getLogger("graphlathe")


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="graphlathe-") as folder:
        yield Path(folder).absolute()


def _service(progress: Watcher) -> Client | None:
    return Client(progress=progress) if os.environ.get("GRAPHLATHE_SERVER") else None


def _model_path(model: Model, folder: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return str(Path(model).absolute())
    sources = model_sources(model, folder)
    for source in sources:
        place = folder / source.name
        place.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source.contents, bytes):
            place.write_bytes(source.contents)
        elif source.contents != place:  # a copy, since the program follows no link out of a model's folder
            shutil.copyfile(source.contents, place)
    return str(folder if isinstance(model, list | tuple) else folder / sources[0].name)


def _flags(**values: object) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def _option_flags(options: Json, scratch: Path) -> Iterator[str]:
    for index, (name, value) in enumerate(json.loads(options_json(options)).items()):
        if isinstance(value, str) and not value.strip():
            continue
        file = scratch / f"option{index}"  # a value can be too long for an argument, or start with @
        file.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
        yield f"--{name}=@{file}"


def _run_job(
    arguments: list[str], scratch: Path, samples: Samples, options: Json, progress: Watcher, fine: tuple[int, ...]
) -> Report:
    """`fine` has the exit codes that are no error."""
    path = scratch / "report.json"
    arguments += [f"--samples={each}" for each in sample_paths(samples, scratch)]
    arguments += [*_option_flags(options, scratch), f"--report={path}", "--quiet"]
    with listening(progress) as listener:
        ended = program.run(arguments, scratch, listener)
    report = Report(json.loads(path.read_bytes())) if path.exists() else None
    if report is None or ended.code not in fine:
        raise ended.error(report)
    return report


def _warn_of_gaps(report: Report) -> None:
    """For a caller who gets only the model, and would take it for checked."""
    if report.status in ("partial", "inconclusive"):
        _log.warning("graphlathe: the verdict is %s: %s", report.status, printable(report["verification"]["advice"]))


@overload
def optimize(model: Model, output: None = None, **options: Any) -> ModelProto: ...
@overload
def optimize(model: Model, output: FilePath, **options: Any) -> Report: ...
def optimize(
    model: Model,
    output: FilePath | None = None,
    *,
    samples: Samples = None,
    weights: Arrays | None = None,
    progress: Watcher = None,
    threads: int | None = None,
    **options: Any,
) -> ModelProto | Report:
    """A leaner model, checked against `model`, which is left as it is.

    With `output`, the model is written there without passing through memory, and the report is returned.
    """
    if service := _service(progress):
        result = service.optimize(model, samples=samples, weights=weights, **options)
        if output is not None:
            return result.save(output).report
        _warn_of_gaps(result.report)
        return result.load()
    with _scratch() as scratch:
        (scratch / "out").mkdir()
        path = scratch / "out/result.onnx" if output is None else Path(output).absolute()
        arguments = ["optimize", _model_path(model, scratch / "in"), str(path), *(["--brief"] * (output is None))]
        weights_path = None if weights is None else arrays_path(weights, scratch / "weights.npz")
        arguments += _flags(threads=threads, weights=weights_path)
        report = _run_job(arguments, scratch, samples, options, progress, fine=(0,))
        if output is not None:
            return report
        _warn_of_gaps(report)
        return protos.load(path)


def verify(
    a: Model,
    b: Model,
    *,
    samples: Samples = None,
    counterexample: FilePath | None = None,
    progress: Watcher = None,
    threads: int | None = None,
    **options: Any,
) -> Report:
    """Compares any two models. Every verdict is a return, in the report's `status`.

    With `max_error` or `min_agreement`, `b` may differ by that much on `samples`. If it differs, the inputs that showed
    it are saved in the file `counterexample`.
    """
    if service := _service(progress):
        return service.verify(a, b, samples=samples, counterexample=counterexample, **options)
    with _scratch() as scratch:
        arguments = ["verify", _model_path(a, scratch / "a"), _model_path(b, scratch / "b")]
        arguments += _flags(threads=threads, counterexample=counterexample and os.fspath(counterexample))
        return _run_job(arguments, scratch, samples, options, progress, fine=(0, 1, 3))


def inspect(model: Model, *, signature: str | None = None) -> Graph:
    """The model's totals, interface, nodes and values, with inferred types. This always runs on this machine."""
    with _scratch() as scratch:
        arguments = ["inspect", _model_path(model, scratch / "in"), "--json", *_flags(signature=signature)]
        ended = program.run(arguments, scratch)
        if ended.code:
            raise ended.error()
        return Graph(json.loads(ended.output.read_bytes()))
