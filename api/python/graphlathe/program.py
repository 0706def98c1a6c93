"""Finds and runs the `graphlathe` program."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .errors import GraphlatheError, InputError, ServiceError, VerificationError
from .progress import Listener, Progress
from .report import Report

_ERRORS_BY_EXIT_CODE = {1: VerificationError, 2: InputError, 3: VerificationError}


def _own_folder() -> Path:
    """Where pip put this package's commands: in PREFIX for PREFIX/lib/pythonX.Y/site-packages, or else in --target."""
    site = Path(__file__).absolute().parents[1]
    return (site.parents[2] if site.parent.parent.name in ("lib", "lib64") else site) / "bin"


def _find() -> str:
    if wanted := os.environ.get("GRAPHLATHE_BINARY"):
        if found := shutil.which(wanted):
            return found
        raise ServiceError(f"GRAPHLATHE_BINARY is {wanted!r}, which is not a program")
    if found := shutil.which(str(_own_folder() / "graphlathe")) or shutil.which("graphlathe"):
        return found
    raise ServiceError(
        "this is graphlathe's client alone, and the program `graphlathe` is not on the PATH. Install the Linux wheel "
        "that `make wheel` builds, or run `make build-packages` in the repository and install from there again. "
        "To use a service, set GRAPHLATHE_SERVER"
    )


@dataclass(frozen=True)
class Exit:
    code: int
    output: Path
    message: str

    def error(self, report: Report | None = None) -> GraphlatheError:
        kind = _ERRORS_BY_EXIT_CODE.get(self.code, ServiceError)
        return kind(self.message or f"graphlathe ended with status {self.code}", report=report)


def run(arguments: list[str], scratch: Path, listener: Listener | None = None) -> Exit:
    command, output, errors = [_find(), *arguments], scratch / "stdout", scratch / "stderr"
    reading, writing = os.pipe()
    with open(reading) as lines, open(writing) as theirs, output.open("wb") as out, errors.open("wb") as err:
        environment = {**os.environ, "GRAPHLATHE_PROGRESS_FD": str(writing) if listener else ""}
        with subprocess.Popen(command, stdout=out, stderr=err, pass_fds=[writing], env=environment) as process:
            try:
                theirs.close()
                while listener and (line := lines.readline()):
                    fraction, stage = line.rstrip().split(" ", 1)
                    listener(Progress(stage, float(fraction)))
                process.wait()
            finally:  # on an interrupt, SIGTERM lets it remove its scratch files
                lines.close()
                process.terminate()
                process.wait()
    return Exit(process.returncode, output, errors.read_text("utf-8", "replace").strip().removeprefix("graphlathe: "))
