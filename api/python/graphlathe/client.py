"""The service's client. It submits and then polls, so no connection has to last as long as a job."""

from __future__ import annotations

import io
import os
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from urllib.parse import quote

from .arrays import Arrays, Samples, arrays_path, sample_files, sample_paths
from .errors import InputError, JobCancelledError, Json, ServiceError, error_of_problem
from .progress import Listener, Progress, Watcher, listening
from .report import Report
from .result import Result
from .sources import FilePath, Model, Source, model_sources, options_json

if TYPE_CHECKING:
    from .transport import Parts

DEFAULT_URL = "http://127.0.0.1:8080"
_LONGEST_POLL = 20  # seconds; below what proxies allow


class _CountedFile(io.RawIOBase):
    """Open only while it is being sent, since there can be more samples than a process may have open files."""

    def __init__(self, path: Path, moved_to: Callable[[int], None]) -> None:
        self._path, self._moved_to, self._position = path, moved_to, 0
        self._file: BinaryIO | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._path.stat().st_size)[whence]
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        self._file = self._file or self._path.open("rb", buffering=0)
        self._file.seek(self._position)
        block = self._file.read(size)
        self._position += len(block)
        self._moved_to(self._position)
        if not block:
            self.close()
        return block

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _tell(listener: Listener | None, stage: str, fraction: float) -> None:
    if listener:
        listener(Progress(stage, fraction))


def _job_path(job_id: str, rest: str = "") -> str:
    return f"/jobs/{quote(job_id, safe='')}{rest}"


class Client:
    """`url` and `token` default to GRAPHLATHE_SERVER and GRAPHLATHE_TOKEN.

    A request that meets an outage or a full queue is repeated for `retry_for` seconds. That never runs a job twice.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_for: float = 60,
        progress: Watcher = None,
    ) -> None:
        from .transport import Transport  # httpx takes longer to import than a small local job takes

        url = url or os.environ.get("GRAPHLATHE_SERVER") or DEFAULT_URL
        self._transport = Transport(url, token or os.environ.get("GRAPHLATHE_TOKEN"), retry_for)
        self._progress = progress
        self._inputs: dict[str, list[Path]] = {}  # by job, so that saving its result spares them

    def optimize(
        self,
        model: Model,
        *,
        samples: Samples = None,
        weights: Arrays | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Result:
        """Sends a model with its external data, and waits. The result's `save` or `load` fetches the new model."""
        return self.wait(self.submit(model, samples=samples, weights=weights, **options), timeout=timeout)

    def submit(self, model: Model, *, samples: Samples = None, weights: Arrays | None = None, **options: Any) -> str:
        """Returns the job's id as soon as the service has stored the upload."""
        with tempfile.TemporaryDirectory() as scratch:
            sources = model_sources(model, Path(scratch))
            files = [("model", source) for source in sources]
            if weights is not None:
                path = arrays_path(weights, Path(scratch, "arrays.npz"))
                files.append(("weights", Source(path.name, path)))
            job_id = self._post("/optimize", files, sample_paths(samples, Path(scratch)), options)
        self._inputs[job_id] = [source.contents for source in sources if isinstance(source.contents, Path)]
        return job_id

    def verify(
        self,
        a: Model,
        b: Model,
        *,
        samples: Samples = None,
        counterexample: FilePath | None = None,
        timeout: float | None = None,
        **options: Any,
    ) -> Report:
        """Compares any two models. Every verdict is a return, in the report's `status`."""
        with tempfile.TemporaryDirectory() as scratch:
            sides = {"a": a, "b": b}
            files = [
                (side, each) for side, model in sides.items() for each in model_sources(model, Path(scratch, side))
            ]
            job_id = self._post("/verify", files, sample_paths(samples, Path(scratch)), options)
        report = self.wait(job_id, timeout=timeout).report
        if counterexample and report.status == "mismatch":
            try:
                self.save_counterexample(job_id, counterexample)
            except InputError as error:
                if error.status != 404:  # models can differ in their interfaces, which takes no inputs to show
                    raise
        return report

    def wait(self, job_id: str, *, timeout: float | None = None) -> Result:
        """After `timeout` seconds it raises ServiceError, and the job goes on."""
        deadline = time.monotonic() + (timeout if timeout is not None else float("inf"))
        with listening(self._progress) as listener:
            while True:
                asked_at = time.monotonic()
                seconds = int(max(0, min(1 if listener else _LONGEST_POLL, deadline - asked_at)))
                job = self._transport.request("GET", _job_path(job_id), {"Prefer": f"wait={seconds}"}).json()
                if job["state"] not in ("queued", "running"):
                    return self._result_of(job)
                _tell(listener, **(job["progress"] or {"stage": job["state"], "fraction": 0}))
                if time.monotonic() >= deadline:
                    raise ServiceError(f"job {job_id} is still {job['state']} after {timeout} s", job_id=job_id)
                time.sleep(max(0, asked_at + 0.25 - time.monotonic()))  # a busy service answers without waiting

    def job(self, job_id: str) -> Json:
        return dict(self._transport.request("GET", _job_path(job_id)).json())

    def cancel(self, job_id: str) -> None:
        self._transport.request("POST", _job_path(job_id, "/cancel"))

    def delete(self, job_id: str) -> None:
        self._transport.request("DELETE", _job_path(job_id))

    def save_counterexample(self, job_id: str, path: FilePath) -> None:
        """After a mismatch or a rollback: the inputs that showed it, as .npz."""
        Path(path).write_bytes(self._transport.request("GET", _job_path(job_id, "/counterexample")).content)

    def _post(self, path: str, files: list[tuple[str, Source]], samples: list[Path], options: Json) -> str:
        files = files + [("samples", Source(file.name, file)) for each in samples for file in sample_files(each)]
        total, before = max(1, sum(source.size for _, source in files)), 0
        parts: Parts = [("options", (None, options_json(options).encode()))]
        with listening(self._progress) as listener, ExitStack() as opened:
            for role, source in files:

                def moved_to(position: int, before: int = before) -> None:
                    _tell(listener, "uploading", (before + position) / total)

                body: bytes | BinaryIO
                if isinstance(source.contents, bytes):
                    body = source.contents
                else:
                    body = cast(BinaryIO, opened.enter_context(_CountedFile(source.contents, moved_to)))
                parts.append((role, (source.name, body)))
                before += source.size
            _tell(listener, "uploading", 0)
            headers = {"Prefer": "respond-async", "Idempotency-Key": str(uuid.uuid4())}
            return str(self._transport.request("POST", path, headers, parts).json()["id"])

    def _result_of(self, job: Json) -> Result:
        if job["state"] == "cancelled":
            raise JobCancelledError(f"job {job['id']} was cancelled", job_id=job["id"])
        if job["state"] == "failed":
            raise error_of_problem(job["error"], job)

        def download(into: BinaryIO) -> None:
            with listening(self._progress) as listener:

                def received(size: int) -> None:
                    _tell(listener, "downloading", size / job["result"]["bytes"])

                self._transport.download(_job_path(job["id"], "/model"), into, received)

        return Result(job, download, self._inputs.pop(job["id"], []))
