"""From what a caller has in hand to the files and options of a job."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from . import protos
from .errors import InputError
from .folders import model_files
from .locations import locations_besides, locations_in, locations_in_file

if TYPE_CHECKING:
    from onnx import ModelProto

FilePath: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "FilePath | list[Any] | tuple[FilePath, ...] | bytes | ModelProto"


@dataclass(frozen=True)
class Source:
    name: str
    contents: Path | bytes

    @property
    def size(self) -> int:
        return len(self.contents) if isinstance(self.contents, bytes) else self.contents.stat().st_size


def existing(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"there is no file {path}")
    return path.absolute()


def _companion(model: Path, location: str) -> Path:
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise InputError(f"{model} keeps weights outside its folder, in {location!r}; that file was not sent")
    if not (model.parent / location).is_file():
        raise InputError(f"{model} keeps its weights in {location!r}, which is missing; put that file beside it")
    return model.parent / location


def _file_sources(files: list[Path], root: Path) -> list[Source]:
    """With the external data that they name, unless a file of that name is among them."""
    given = {file.name for file in files}
    graphs = [file for file in files if len(files) == 1 or file.suffix.lower() == ".onnx"]
    named = [(file, location) for file in graphs for location in locations_in_file(file)]
    data = [_companion(file, name) for file, name in named if Path(name).name not in given - {file.name}]
    return [Source(file.relative_to(root).as_posix(), file) for file in dict.fromkeys(files + data)]


def _path_sources(path: Path) -> list[Source]:
    if not path.is_dir():
        return _file_sources([path], path.parent)
    files = model_files(path)
    # Only its folder tells one SavedModel from another, so that goes into the job's name.
    return _file_sources(files, path.parent if files[0].stem == "saved_model" else path)


def _list_sources(paths: Sequence[FilePath]) -> list[Source]:
    files = [existing(Path(os.path.abspath(path))) for path in paths]
    if not files or not all(file.is_file() for file in files):
        raise InputError("a model's list must name its files; pass a folder by itself")
    return _file_sources(files, Path(os.path.commonpath([file.parent for file in files])))


def _refuse_locations(locations: list[str]) -> None:
    if locations:
        raise InputError(
            f"the model's weights are in {locations[0]!r}; pass the model's path, or load it with its weights"
        )


def _sources_apart(model: ModelProto, scratch: Path) -> list[Source]:
    scratch.mkdir(parents=True, exist_ok=True)
    graph, data = scratch / "model.onnx", scratch / f"{scratch.name}.weights"
    protos.save_apart(model, graph, data)
    _refuse_locations(locations_besides(data.name, graph.read_bytes()))
    return [Source(graph.name, graph), Source(data.name, data)]


def model_sources(model: Model, scratch: Path) -> list[Source]:
    """The graph's file first. A large ModelProto is saved under `scratch`."""
    if isinstance(model, str | os.PathLike):
        return _path_sources(existing(Path(model).resolve() if Path(model).is_dir() else Path(model)))
    if isinstance(model, bytes | bytearray | memoryview):
        contents: bytes | None = bytes(model)
    elif isinstance(model, list | tuple):
        return _list_sources(model)
    elif hasattr(model, "SerializeToString") and hasattr(model, "graph"):
        contents = protos.serialized(model)
    else:
        raise TypeError(
            f"expected a path or several, bytes or an onnx.ModelProto, not {type(model).__name__}; export it first"
        )
    if contents is None:
        return _sources_apart(cast("ModelProto", model), scratch)
    _refuse_locations(locations_in(contents))
    return [Source("model.onnx", contents)]


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return existing(Path(value)).read_text(encoding="utf-8-sig")
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"an option cannot be a {type(value).__name__}")


def options_json(options: Mapping[str, Any]) -> str:
    """A Path stands for its file's text, as @FILE does on the command line."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        if isinstance(value, os.PathLike):
            given[name] = _plain(value)
            if name != "rules" and not given[name].strip():
                raise InputError(f"{name}: {value} is empty; if nothing is meant, leave the option out")
    return json.dumps(given, default=_plain)
