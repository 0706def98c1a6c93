"""Samples and weights, as the .npz files that a job takes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .errors import InputError
from .sources import FilePath, existing

Arrays: TypeAlias = "FilePath | Mapping[str, Any]"
Samples: TypeAlias = "Arrays | Iterable[Arrays] | None"

# What one upload may hold beside a model. It also keeps an endless generator from filling the disk.
MOST_SAMPLES = 4000


def arrays_path(arrays: Arrays, spare_name: Path) -> Path:
    if isinstance(arrays, str | os.PathLike):
        return existing(Path(arrays))
    if not isinstance(arrays, Mapping):
        raise InputError(f'expected arrays by name, as in {{"image": array}}, or a path, not a {type(arrays).__name__}')
    import zipfile

    import numpy

    # As numpy.savez does, which would take an array named `file` for its own argument.
    with zipfile.ZipFile(spare_name, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                try:
                    numpy.save(entry, numpy.asarray(array), allow_pickle=False)
                except ValueError as error:
                    raise InputError(f"{name!r} is not an array of numbers or of text: {error}") from error
    return spare_name


def sample_paths(samples: Samples, scratch: Path) -> list[Path]:
    """Files and folders. Each dict is written as it comes, so a generator's samples are never all in memory."""
    if isinstance(samples, str | os.PathLike | Mapping):
        samples = [samples]
    paths: list[Path] = []
    for number, sample in enumerate(() if samples is None else samples, 1):
        if number > MOST_SAMPLES:
            raise InputError(f"there are more than {MOST_SAMPLES:,} samples; take fewer, as itertools.islice does")
        paths.append(arrays_path(sample, scratch / f"sample{number}.npz"))
    if not paths and isinstance(samples, Iterator):
        raise InputError("`samples` gave nothing; a generator serves one call only, so make a new one or a list")
    return paths


def sample_files(path: Path) -> list[Path]:
    """What the command line takes a folder to stand for."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if file.suffix.lower() == ".npz" and not file.name.startswith("."))
    if not files:
        raise InputError(f"the folder {path} holds no .npz file; give the one that has the samples directly in it")
    return files
