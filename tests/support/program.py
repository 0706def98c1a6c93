"""The programs under test."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

ROOT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("GRAPHLATHE_BINARY", ROOT / "build/graphlathe")).resolve()
TIMEOUT = 300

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


@dataclass
class RunningDaemon:
    url: str
    process: subprocess.Popen


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _answers(url):
    try:
        return requests.get(f"{url}/healthz", timeout=1).ok
    except requests.RequestException:
        return False


@contextmanager
def running_daemon(folder, *flags, port=None):
    """A daemon on loopback that keeps its data and its log in `folder`."""
    address, log_path = f"127.0.0.1:{port or free_port()}", folder / "daemon.log"
    command = [BINARY, "serve", "--listen", address, "--data", folder / "data", *map(str, flags)]
    with log_path.open("ab") as log, subprocess.Popen(command, stdout=log, stderr=log, env=ENVIRONMENT) as process:
        try:
            deadline = time.monotonic() + 60
            while not _answers(f"http://{address}"):
                assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.02)
            yield RunningDaemon(f"http://{address}", process)
        finally:
            process.kill()
