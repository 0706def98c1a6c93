"""What can go wrong, by who can mend it."""

from typing import Any

from .report import Report

Json = dict[str, Any]


class GraphlatheError(Exception):
    """The message names the cause and the remedy. `report` is there if the job got as far as a verdict."""

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        status: int | None = None,
        job_id: str | None = None,
        report: Json | None = None,
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.job_id = code, status, job_id
        self.report = Report(report) if report else None


class InputError(GraphlatheError):
    """The model, an option or the token was refused. The same request would be refused again."""


class VerificationError(GraphlatheError):
    """No model came back, because the result differed or the verdict was below `require`."""


class JobCancelledError(GraphlatheError):
    """Someone cancelled the job."""


class ServiceError(GraphlatheError):
    """The service or the program could not be reached, or ran out of time, memory or space."""


_MACHINE_CODES = ("out-of-memory", "timeout", "disk-full", "io", "internal", "queue-full")


def error_of_problem(problem: Json, job: Json | None = None) -> GraphlatheError:
    """For an RFC 9457 object of the service."""
    code, status, job = problem.get("code"), problem.get("status", 500), job or {}
    kind: type[GraphlatheError] = ServiceError if status >= 500 or code in _MACHINE_CODES else InputError
    if code in ("differs", "unchecked"):
        kind = VerificationError
    return kind(
        problem.get("detail", f"HTTP {status}"),
        code=code,
        status=status,
        job_id=job.get("id", problem.get("job")),
        report=job.get("report", problem.get("report")),
    )
