"""ModelProto in, ModelProto out, with no service."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .client import Client
from .errors import InputError, Json, ServiceError, VerificationError
from .sources import Arrays, Model, Samples, Source, arrays_source, model_sources, options_json, sample_sources

if TYPE_CHECKING:
    from onnx import ModelProto

_ERRORS_BY_EXIT_CODE = {1: VerificationError, 2: InputError, 3: VerificationError}


def _program() -> str:
    wanted = os.environ.get("GRAPHLATHE_BINARY") or "graphlathe"
    if found := shutil.which(wanted):
        return found
    raise ServiceError(
        f"cannot find the program {wanted!r}; put it on the PATH, or set GRAPHLATHE_BINARY or GRAPHLATHE_SERVER"
    )


def _on_disk(source: Source, spare_name: Path) -> Path:
    if isinstance(source.contents, Path):
        return source.contents
    spare_name.write_bytes(source.contents)
    return spare_name


def _model_path(model: Model, scratch: Path) -> Path:
    if isinstance(model, str | os.PathLike):
        return Path(model).absolute()
    sources = model_sources(model, scratch / "in")
    if not isinstance(model, list | tuple):
        return _on_disk(sources[0], scratch / "model.onnx")
    for source in sources:  # copies, since the program follows no link out of a model's folder
        (scratch / "in" / source.name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(_on_disk(source, scratch / "model.onnx"), scratch / "in" / source.name)
    return scratch / "in"


def _flags(scratch: Path, samples: Samples, weights: Arrays | None, options: Json) -> list[str]:
    flags = [
        f"--samples={_on_disk(each, scratch / f'samples{i}.npz')}" for i, each in enumerate(sample_sources(samples))
    ]
    if weights is not None:
        flags.append(f"--weights={_on_disk(arrays_source(weights), scratch / 'weights.npz')}")
    for index, (name, value) in enumerate(json.loads(options_json(options)).items()):
        if isinstance(value, str) and not value.strip():
            continue
        file = scratch / f"option{index}"  # a value can be too long for an argument, or start with @
        file.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
        flags.append(f"--{name}=@{file}")
    return flags


def optimize(model: Model, *, samples: Samples = None, weights: Arrays | None = None, **options: Any) -> ModelProto:
    """A leaner model, checked against `model`, which is left as it is.

    The work is done by the service at GRAPHLATHE_SERVER if that is set, and else by the `graphlathe` program.
    """
    import onnx

    if os.environ.get("GRAPHLATHE_SERVER"):
        return Client().optimize(model, samples=samples, weights=weights, **options).load()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "out").mkdir()
        result, report = scratch / "out/result.onnx", scratch / "report.json"
        original = _model_path(model, scratch)
        command = [_program(), "optimize", str(original), str(result), "--quiet", f"--report={report}"]
        command += _flags(scratch, samples, weights, options)
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode == 0:
            return onnx.load(result)
        raise _ERRORS_BY_EXIT_CODE.get(done.returncode, ServiceError)(
            done.stderr.strip().removeprefix("graphlathe: ") or f"graphlathe ended with status {done.returncode}",
            report=json.loads(report.read_text()) if report.exists() else None,
        )
