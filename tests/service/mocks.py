"""Servers on loopback that answer as Amazon's and Google's documents say theirs do."""

import http.client
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Mock:
    """`answer(call)` gives a status, headers and a body."""

    def __init__(self, answer):
        calls = self.calls = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def serve(self):
                call = Call(
                    self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
                )
                calls.append(call)
                status, headers, body = answer(call)
                with suppress(ConnectionError):
                    self.send_response_only(status)
                    for name, value in ({"Content-Length": len(body)} | headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)
                self.close_connection = call.method != "HEAD" and int(headers.get("Content-Length", 0)) > len(body)

            do_GET = do_PUT = do_POST = do_DELETE = do_HEAD = serve

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()


def s3_error(status, code, more="", headers=None):
    return status, headers or {}, f'<?xml version="1.0"?>\n<Error><Code>{code}</Code>{more}</Error>'.encode()


class S3Proxy(Mock):
    """Stands before a real S3 server, which checks signatures and checksums, and answers some calls itself."""

    def __init__(self, minio):
        super().__init__(self._answer)
        self.minio, self.rules, self.lock = minio, [], threading.Lock()

    def when(self, pattern, answer, times=1):
        """For calls whose "METHOD PATH" matches. `answer` may be a function of the call."""
        self.rules.append([pattern, answer, times])

    def forward(self, call):
        connection = http.client.HTTPConnection(self.minio.address)
        headers = {name: value for name, value in call.headers.items() if name != "Expect"}
        connection.request(call.method, call.path, call.body or None, headers)
        with connection.getresponse() as answer:
            result = answer.status, {k: v for k, v in answer.getheaders() if k != "Transfer-Encoding"}, answer.read()
        connection.close()
        return result

    def seen(self, pattern):
        return [call for call in self.calls if re.search(pattern, f"{call.method} {call.path}")]

    def _answer(self, call):
        with self.lock:
            rule = next(
                (rule for rule in self.rules if rule[2] and re.search(rule[0], f"{call.method} {call.path}")), None
            )
            if rule:
                rule[2] -= 1
        answer = rule[1] if rule else self.forward
        return answer(call) if callable(answer) else answer
