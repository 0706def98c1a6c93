"""The real daemon, for a test: `with Daemon(folder, *flags) as daemon`."""

import json
import signal
import subprocess
import time
from pathlib import Path

import requests

from support.program import BINARY, ENVIRONMENT

PATIENCE = 120
ASYNC = {"Prefer": "respond-async"}


def eventually(condition, what, seconds=PATIENCE):
    """Polls until `condition()` is true, and returns what it gave."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def children_of(pid):
    try:
        return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []


class Client:
    """Requests to one address, with one token."""

    def __init__(self, url="", token=None):
        self.url = url
        self.token = token

    def request(self, method, path, headers=None, **arguments):
        credentials = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        arguments.setdefault("timeout", PATIENCE)
        return requests.request(method, self.url + path, headers=credentials | (headers or {}), **arguments)

    def get(self, path, **arguments):
        return self.request("GET", path, **arguments)

    def post(self, path, data=None, **arguments):
        return self.request("POST", path, data=data, **arguments)

    def delete(self, path):
        return self.request("DELETE", path)

    def optimize(self, model, headers=None, **options):
        """Posts bytes or a ModelProto as the raw body, and returns the answer, good or bad."""
        body = model if isinstance(model, bytes) else model.SerializeToString()
        return self.post("/optimize", body, params=options, headers=headers)

    def submit(self, model, headers=None, **options):
        """Returns the id of a job that was accepted."""
        answer = self.optimize(model, ASYNC | (headers or {}), **options)
        assert answer.status_code == 202, answer.text
        return answer.json()["id"]

    def job(self, job_id, wait=0):
        answer = self.get(f"/jobs/{job_id}", headers={"Prefer": f"wait={wait}"})
        assert answer.status_code == 200, answer.text
        return answer.json()

    def finished(self, job_id):
        job = self.job(job_id, wait=PATIENCE - 5)
        assert job["finished_at"], f"the job is still {job['state']}"
        return job


class Daemon(Client):
    """Keeps its data and log in `folder`, so that it can be stopped and started again."""

    def __init__(self, folder, *flags, environment=None, launcher=(), binary=BINARY):
        super().__init__()
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.log = self.folder / "daemon.log"
        self.flags = flags
        self.program = (*launcher, binary)
        inherited = {key: value for key, value in ENVIRONMENT.items() if not key.startswith(("GRAPHLATHE_", "AWS_"))}
        self.environment = inherited | (environment or {})
        self.process = None

    def command(self, *flags):
        words = (*self.program, "serve", "--listen", "127.0.0.1:0", "--data", self.data, *self.flags, *flags)
        return [str(word) for word in words]

    def start(self, *flags):
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier_starts = len(self.events("listening"))
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command(*flags), stdout=log, stderr=log, env=self.environment)

        def listening():
            assert self.process.poll() is None, f"the daemon did not start:\n{self.log.read_text()[-2000:]}"
            return self.events("listening")[earlier_starts:]

        self.url = eventually(listening, "the daemon to listen")[0]["url"]
        return self

    def refusal_to_start(self, *flags):
        result = subprocess.run(
            self.command(*flags), capture_output=True, text=True, env=self.environment, timeout=PATIENCE
        )
        assert result.returncode != 0
        return result

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Ends it as an operator in a hurry would. A sanitizer's report shows in the exit code, or in the log."""
        if self.process.poll() is None:
            self.process.terminate()
            endings = [0]
            try:
                self.process.wait(0.5)
            except subprocess.TimeoutExpired:
                self.process.send_signal(signal.SIGINT)
                endings.append(-signal.SIGINT)  # if it had already let go of its signals
            try:
                assert self.process.wait(PATIENCE) in endings, self.log.read_text()[-4000:]
            finally:
                self.kill()
        log = self.log.read_text()
        assert "Sanitizer" not in log and "runtime error" not in log, log[-4000:]

    def events(self, name):
        lines = self.log.read_text().splitlines(keepends=True) if self.log.exists() else []
        return [json.loads(line) for line in lines if f'"event":"{name}"' in line and line.endswith("\n")]

    def workers(self):
        return children_of(self.process.pid)

    def job_processes(self):
        return [child for worker in self.workers() for child in children_of(worker)]

    def metrics(self):
        lines = [line for line in self.get("/metrics").text.splitlines() if not line.startswith("#")]
        return {
            name.removeprefix("graphlathe_"): float(value) for name, value in (line.rsplit(" ", 1) for line in lines)
        }

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()
