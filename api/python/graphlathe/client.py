"""The service's client. It submits and then polls, so no connection has to last as long as a job."""

from __future__ import annotations

import io
import os
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from .errors import JobCancelledError, Json, ServiceError, error_of_problem
from .result import Result
from .sources import (
    Arrays,
    FilePath,
    Model,
    Samples,
    Source,
    arrays_source,
    model_sources,
    options_json,
    sample_sources,
)
from .transport import Parts, Transport

DEFAULT_URL = "http://127.0.0.1:8080"
_LONGEST_POLL = 20  # seconds; below what proxies allow


@dataclass(frozen=True)
class Progress:
    """`stage` is uploading, queued, one of the job's own, or downloading; `fraction` is how much of it is done."""

    stage: str
    fraction: float


Listener = Callable[[Progress], None]


class _CountedFile(io.FileIO):
    def __init__(self, path: Path, moved_to: Callable[[int], None]) -> None:
        super().__init__(path)
        self._moved_to = moved_to

    def read(self, size: int | None = -1, /) -> bytes:
        block = super().read(size)
        self._moved_to(self.tell())
        return block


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
        progress: Listener | None = None,
    ) -> None:
        url = url or os.environ.get("GRAPHLATHE_SERVER") or DEFAULT_URL
        self._transport = Transport(url, token or os.environ.get("GRAPHLATHE_TOKEN"), retry_for)
        self._listener = progress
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
            files += [("weights", arrays_source(weights))] if weights is not None else []
            job_id = self._post("/optimize", files, samples, options)
        self._inputs[job_id] = [source.contents for source in sources if isinstance(source.contents, Path)]
        return job_id

    def verify(
        self, a: Model, b: Model, *, samples: Samples = None, timeout: float | None = None, **options: Any
    ) -> Json:
        """Compares any two models. Every verdict is a return, in `report["verification"]["status"]`."""
        with tempfile.TemporaryDirectory() as scratch:
            sides = {"a": a, "b": b}
            files = [
                (side, each) for side, model in sides.items() for each in model_sources(model, Path(scratch, side))
            ]
            job_id = self._post("/verify", files, samples, options)
        return self.wait(job_id, timeout=timeout).report

    def wait(self, job_id: str, *, timeout: float | None = None) -> Result:
        """After `timeout` seconds it raises ServiceError, and the job goes on."""
        deadline = time.monotonic() + (timeout if timeout is not None else float("inf"))
        while True:
            asked_at = time.monotonic()
            seconds = int(max(0, min(1 if self._listener else _LONGEST_POLL, deadline - asked_at)))
            job = self._transport.request("GET", _job_path(job_id), {"Prefer": f"wait={seconds}"}).json()
            if job["state"] not in ("queued", "running"):
                return self._result_of(job)
            self._tell(**(job["progress"] or {"stage": job["state"], "fraction": 0}))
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

    def _tell(self, stage: str, fraction: float) -> None:
        if self._listener:
            self._listener(Progress(stage, fraction))

    def _post(self, path: str, files: list[tuple[str, Source]], samples: Samples, options: Json) -> str:
        files = files + [("samples", source) for source in sample_sources(samples)]
        total, before = max(1, sum(source.size for _, source in files)), 0
        parts: Parts = [("options", (None, options_json(options).encode()))]
        with ExitStack() as opened:
            for role, source in files:

                def moved_to(position: int, before: int = before) -> None:
                    self._tell("uploading", (before + position) / total)

                contents = source.contents
                body = (
                    contents if isinstance(contents, bytes) else opened.enter_context(_CountedFile(contents, moved_to))
                )
                parts.append((role, (source.name, body)))
                before += source.size
            self._tell("uploading", 0)
            headers = {"Prefer": "respond-async", "Idempotency-Key": str(uuid.uuid4())}
            return str(self._transport.request("POST", path, headers, parts).json()["id"])

    def _result_of(self, job: Json) -> Result:
        if job["state"] == "cancelled":
            raise JobCancelledError(f"job {job['id']} was cancelled", job_id=job["id"])
        if job["state"] == "failed":
            raise error_of_problem(job["error"], job)

        def download(into: BinaryIO) -> None:
            def received(size: int) -> None:
                self._tell("downloading", size / job["result"]["bytes"])

            self._transport.download(_job_path(job["id"], "/model"), into, received)

        return Result(job, download, self._inputs.pop(job["id"], []))
