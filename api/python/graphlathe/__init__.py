"""Leaner neural-network graphs, checked against the original.

`Client(url).optimize("model.onnx").save("lean.onnx")` uses a service, and `optimize(model)` needs none.
"""

from .benchmark import Benchmark, benchmark
from .client import Client, Progress
from .errors import GraphlatheError, InputError, JobCancelledError, ServiceError, VerificationError
from .local import optimize
from .result import Result

__all__ = [
    "Benchmark",
    "Client",
    "GraphlatheError",
    "InputError",
    "JobCancelledError",
    "Progress",
    "Result",
    "ServiceError",
    "VerificationError",
    "benchmark",
    "optimize",
]
