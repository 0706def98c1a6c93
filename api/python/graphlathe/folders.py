"""Which files of a folder are a model. The rest may be private, or large, and must not be sent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from .errors import InputError

_HEAD_BYTES = 1 << 20
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Format:
    graphs: tuple[str, ...]  # globs over a file's name, in lower case
    companions: tuple[str, ...] = ()  # globs over a path from the graph's folder
    fits: Callable[[bytes], bool] = lambda head: True


def _is_onnx(head: bytes) -> bool:
    """A small IR version, and then another field of a ModelProto."""
    return len(head) > 2 and head[0] == 0x08 and 3 <= head[1] < 32 and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42"


# The first that a folder has decides. An ONNX model names its own companions.
_FORMATS = (
    _Format(("saved_model.pb", "saved_model.pbtxt"), ("variables/variables.*",)),
    _Format(("*.onnx", "*.onnxtxt")),
    _Format(("*.prototxt",), ("*.caffemodel",), lambda head: b"layer" in head),
    _Format(("*.json",), ("*.params",), lambda head: b'"nodes"' in head and b'"op"' in head),
    _Format(("*.mindir",), ("*variables/data_*",)),
    _Format(("*.pb", "*.pbtxt", "*.graphdef"), ("*.index", "*.data-*-of-*")),
    _Format(("*.mdl", "*.raw"), fits=lambda head: b"<Nnet3>" in head or b"<TransitionModel>" in head),
    _Format(("*.caffemodel",)),
    _Format(("*",), fits=_is_onnx),
    _Format(("*.zip", "*.tar", "*.tar.*", "*.tgz")),
)


def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatch(name.lower(), glob) for glob in globs)


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(_HEAD_BYTES)


def _is_hidden(name: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.parts)


def _named(files: list[Path], folder: Path) -> str:
    names = [file.relative_to(folder).as_posix() for file in files]
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")


def model_files(folder: Path) -> list[Path]:
    """The graph first."""
    files = sorted(file for file in folder.rglob("*") if file.is_file() and not _is_hidden(file.relative_to(folder)))
    for kind in _FORMATS:
        graphs = [file for file in files if _matches(file.name, kind.graphs) and kind.fits(_head(file))]
        if len(graphs) > 1:
            raise InputError(
                f"{folder} holds several models: {_named(graphs, folder)}; pass one, or a list of its files"
            )
        if graphs:
            home = graphs[0].parent
            beside = [file for file in files if file.is_relative_to(home)]
            return graphs + [file for file in beside if _matches(file.relative_to(home).as_posix(), kind.companions)]
    if not files:
        raise InputError(f"{folder} is empty")
    raise InputError(f"cannot tell which files in {folder} are a model: {_named(files, folder)}; pass a list of them")
