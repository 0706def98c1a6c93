"""HTTP that outlasts a restart of the service, a full queue and a broken download."""

import functools
import logging
import random
import re
import ssl
import time
from collections.abc import Callable
from typing import IO, BinaryIO, TypeVar

import httpx

from .errors import InputError, ServiceError, error_of_problem

_log = logging.getLogger("graphlathe")
_PASSING_STATUSES = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_SILENCE_SECONDS = 120

T = TypeVar("T")
Parts = list[tuple[str, tuple[str | None, IO[bytes] | bytes]]]


class _TryAgain(Exception):
    def __init__(self, error: Exception, pause: float) -> None:
        self.error, self.pause = error, pause


@functools.cache
def _tls() -> ssl.SSLContext:
    """Made once, as loading the certificates takes longer than a small job."""
    return httpx.create_ssl_context()


def _shown(url: httpx.URL | str) -> str:
    """Without the password that a proxy may need."""
    return str(httpx.URL(url).copy_with(userinfo=b""))


def _check(answer: httpx.Response) -> httpx.Response:
    if answer.is_success:
        return answer
    answer.read()
    status = answer.status_code
    if "problem+json" in answer.headers.get("Content-Type", ""):
        error = error_of_problem(answer.json())
    else:
        error = ServiceError(
            f"{_shown(answer.url)} answered HTTP {status}, and not as graphlathe does; check the address and any proxy",
            status=status,
        )
    if status not in _PASSING_STATUSES:
        raise error
    pause = answer.headers.get("Retry-After", "")
    raise _TryAgain(error, int(pause) if pause.isdigit() else 0)


class Transport:
    def __init__(self, url: str, token: str | None, retry_for: float) -> None:
        self._url = url if "://" in url else f"http://{url}"
        if token and not re.fullmatch(r"[!-~]+", token.strip()):  # httpx would refuse it too, and quote it
            raise InputError("a token is one word of printable ASCII; give it without the tenant's name")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._retry_for = retry_for

    def _retrying(self, attempt: Callable[[httpx.Client], T], bytes_kept: Callable[[], int] = lambda: 0) -> T:
        """Each call has its own connection, so a client may be shared among threads and needs no closing."""
        deadline, backoff, most_kept = None, _FIRST_PAUSE, 0
        with httpx.Client(base_url=self._url, headers=self._headers, timeout=_SILENCE_SECONDS, verify=_tls()) as http:
            while True:
                try:
                    return attempt(http)
                except _TryAgain as again:
                    error, pause = again.error, again.pause
                except httpx.TransportError as broken:
                    error, pause = (
                        ServiceError(f"cannot reach {_shown(self._url)}: {broken or type(broken).__name__}"),
                        0,
                    )
                if getattr(error, "code", None) == "repairing":  # no outage: it lasts as long as the job did
                    deadline = None
                if bytes_kept() > most_kept:  # the earlier outage is over, and this is a new one
                    deadline, backoff, most_kept = None, _FIRST_PAUSE, bytes_kept()
                deadline = deadline or time.monotonic() + self._retry_for
                if time.monotonic() >= deadline:
                    raise error
                _log.warning("%s; trying again", error)
                time.sleep(max(0, min(pause + backoff * random.uniform(0.5, 1), deadline - time.monotonic())))
                backoff = min(2 * backoff, _LONGEST_PAUSE)

    def request(
        self, method: str, path: str, headers: dict[str, str] | None = None, files: Parts | None = None
    ) -> httpx.Response:
        """The caller makes sure that repeating it is harmless."""
        return self._retrying(lambda http: _check(http.request(method, path, headers=headers, files=files)))

    def download(self, path: str, into: BinaryIO, received: Callable[[int], None]) -> None:
        """Goes on from where a broken connection left off."""
        resuming: dict[str, str] = {}

        def attempt(http: httpx.Client) -> None:
            headers = {**resuming, "Range": f"bytes={into.tell()}-"} if into.tell() else {}
            with http.stream("GET", path, headers={"Accept-Encoding": "identity", **headers}) as answer:
                if _check(answer).status_code != httpx.codes.PARTIAL_CONTENT:
                    into.seek(0)
                    into.truncate()
                if "ETag" in answer.headers:
                    resuming["If-Range"] = answer.headers["ETag"]
                for block in answer.iter_bytes():
                    into.write(block)
                    received(into.tell())

        self._retrying(attempt, into.tell)
