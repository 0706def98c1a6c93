"""The programs under test."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("GRAPHLATHE_BINARY", ROOT / "build/graphlathe")).resolve()
TIMEOUT = 300
SANITIZED = not {"sanitized", "thread-sanitized"}.isdisjoint(BINARY.parts)

# A sanitizer's own exit code is 1, which `verify` uses for a verdict.
ENVIRONMENT = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99", **os.environ}


@dataclass
class Program:
    folder: Path

    def __call__(self, *arguments, code=0, **popen):
        """Runs a command, and asserts its exit code unless that is None."""
        done = subprocess.run(
            [BINARY, *map(str, arguments)],
            cwd=self.folder,
            env=ENVIRONMENT,
            capture_output=True,
            timeout=TIMEOUT,
            **{"text": True, **popen},
        )
        assert code in (None, done.returncode), f"exit {done.returncode}: {done.stderr}{done.stdout}"
        return done

    def refuses(self, *arguments):
        """The message of a command that must end as bad usage or bad input."""
        return self(*arguments, code=2).stderr

    def optimize(self, model, *flags, code=0):
        """The result's path, and the report."""
        result, report = self.folder / "result.onnx", self.folder / "report.json"
        self("optimize", model, result, "--report", report, *flags, code=code)
        return result, json.loads(report.read_text())


def shell(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def make(*arguments):
    shell("make", "-C", ROOT, "--assume-old=all", f"BUILD={os.path.relpath(BINARY.parent, ROOT)}", *arguments)
