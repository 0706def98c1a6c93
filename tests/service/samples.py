"""What the service tests send, and how they read the answers."""

import socket
from urllib.parse import urlsplit

import onnx
import pytest
from onnx import numpy_helper
from support import models
from support.daemon import Client, eventually
from support.program import SANITIZED

TOKENS = {"red": "r" * 32, "blue": "b" * 32}


def numbered(number):
    """A model whose result shows which request it answers."""
    text = f"g (float[n,4] x) => (float[n,4] y) <float k = {{{number + 1}}}> {{ a = Abs(k) y = Add(x, a) }}"
    return models.parse(text).SerializeToString()


def number_in(result):
    model = onnx.load_from_string(result)
    assert [node.op_type for node in model.graph.node] == ["Add"]
    return int(numpy_helper.to_array(model.graph.initializer[0])) - 1


def endless():
    """Runs for minutes, so a test can be sure to catch it at work."""
    return models.slow().SerializeToString()


def tenants(daemon):
    return [Client(daemon.url, token) for token in TOKENS.values()]


def problem(answer, status):
    """The detail of an error, which must be well formed and have this status."""
    assert answer.status_code == status, answer.text[:500]
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert answer.json()["status"] == status
    return answer.json()["detail"]


def job_process(daemon, other_than=()):
    """Waits until a worker has forked for a job."""
    return eventually(lambda: [pid for pid in daemon.job_processes() if pid not in other_than], "a job to start")[0]


def dense(width):
    """Its weights take four times the square of `width` in bytes, and so do its result's."""
    graph = f"g (float[1,{width}] x) => (float[1,{width}] y) {{ y = MatMul(x, w) }}"
    return models.parse(graph, w=(width, width)).SerializeToString()


def flip_a_bit(contents, at=None):
    at = len(contents) // 2 if at is None else at
    return contents[:at] + bytes([contents[at] ^ 1]) + contents[at + 1 :]


unless_sanitized = pytest.mark.skipif(SANITIZED, reason="the sanitizer has its own use of memory")


def connect(daemon, opening=b"", buffer=None):
    address = urlsplit(daemon.url)
    connection = socket.socket()
    if buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer)
    connection.settimeout(60)
    connection.connect((address.hostname, address.port))
    connection.sendall(opening)
    return connection


def megabytes(count):
    return (bytes(1 << 20) for _ in range(count))
