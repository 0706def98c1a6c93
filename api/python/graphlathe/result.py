"""A finished job, whose model is fetched when it is asked for."""

from __future__ import annotations

import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from . import protos
from .errors import InputError, Json, ServiceError
from .locations import locations_in_file, relocated
from .report import Report
from .sources import FilePath

if TYPE_CHECKING:
    from onnx import ModelProto


def _same_file(one: Path, other: Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def _leads_through(path: Path, entry: Path) -> bool:
    """Whether a new file at `entry` would change what `path` leads to. A hard link keeps the old one."""
    while path.exists() and path.parent.resolve() / path.name != entry.parent.resolve() / entry.name:
        if not path.is_symlink():
            return False
        path = path.parent / os.readlink(path)
    return path.exists()


def _other_user_of(data: Path, model: Path) -> Path | None:
    """A model beside `data` that keeps weights in that file, and would outlast the replacing of `model`."""
    for other in data.parent.iterdir() if data.exists() else ():
        if other != data and other.is_file() and os.access(other, os.R_OK) and not _leads_through(other, model):
            locations = (name.replace("\\", "/") for name in locations_in_file(other))
            if any(_leads_through(other.parent / name, data) for name in locations):
                return other
    return None


def _data_name_for(model: Path) -> str:
    """In a model's locations a backslash separates folders, and ONNX takes any two dots for a way out of them."""
    return re.sub(r"\\|\.(?=\.)", "_", f"{model.name}.data")


def _unpack(archive_path: Path, model: Path, data: Path, data_name: str) -> None:
    """No name in the archive is used as a path."""
    with tarfile.open(archive_path) as archive:
        members = [archive.extractfile(member) for member in archive]
        if len(members) != 2 or members[0] is None or members[1] is None:
            raise ServiceError("the result is not a model and its weights")
        model.write_bytes(relocated(members[0].read(), data_name))
        with data.open("wb") as file:
            shutil.copyfileobj(members[1], file, 1 << 20)


def _replace(new: Path, old: Path) -> None:
    if old.exists():
        shutil.copymode(old, new)
    os.replace(new, old)


class Result:
    def __init__(self, job: Json, download: Callable[[BinaryIO], None], inputs: list[Path]) -> None:
        self.job, self._download, self._inputs = job, download, inputs
        self.job_id: str = job["id"]
        self.report = Report(job["report"])
        self.status = self.report.status

    def __repr__(self) -> str:
        return repr(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def save(self, path: FilePath) -> Result:
        """Writes the model, and any external data as PATH.data. An earlier file is replaced only by a whole new one."""
        path = Path(path)
        named = self.job["options"].get("external_data")
        data = path.with_name(Path(named).name if isinstance(named, str) else _data_name_for(path))
        has_data = (self.job["result"] or {}).get("media_type") == "application/x-tar"
        self._check_destination(path, data if has_data else None)
        with tempfile.TemporaryDirectory(prefix=".graphlathe-", dir=path.parent) as scratch:
            received, model, weights = (Path(scratch, name) for name in ("received", "model", "weights"))
            with received.open("wb") as file:
                self._download(file)
            if has_data:
                _unpack(received, model, weights, data.name)
                _replace(weights, data)
            _replace(model if has_data else received, path)
        return self

    def load(self) -> ModelProto:
        """The model with all its weights in memory."""
        with tempfile.TemporaryDirectory() as scratch:
            self.save(Path(scratch, "result.onnx"))
            return protos.load(Path(scratch, "result.onnx"))

    def _check_destination(self, path: Path, data: Path | None) -> None:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file; choose another name")
        if data == path:
            raise InputError(f"the model and its weights would both be {path}; choose another name")
        if not self._inputs or self._inputs[0] != path.absolute():  # else the original goes, and needs nothing
            for written in filter(None, (path, data)):
                if any(_same_file(written, each) for each in self._inputs[1 if written is path else 0 :]):
                    raise InputError(f"saving would replace {written}, which the original needs; choose another name")
        if data and (user := _other_user_of(data, path)):
            raise InputError(f"saving would replace {data}, which {user} needs; choose another name")
