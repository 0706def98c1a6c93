"""Leaner neural-network graphs, checked against the original.

`optimize`, `verify` and `inspect` run on this machine. `Client(url)` sends the work to a service.
"""

from .benchmark import Benchmark, benchmark
from .client import Client
from .errors import GraphlatheError, InputError, JobCancelledError, ServiceError, VerificationError
from .local import inspect, optimize, verify
from .progress import Progress
from .report import Graph, Report
from .result import Result

__all__ = [
    "Benchmark",
    "Client",
    "Graph",
    "GraphlatheError",
    "InputError",
    "JobCancelledError",
    "Progress",
    "Report",
    "Result",
    "ServiceError",
    "VerificationError",
    "benchmark",
    "inspect",
    "optimize",
    "verify",
]
