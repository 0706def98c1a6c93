"""Real PostgreSQL and MinIO servers on loopback, for as long as the tests need them."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests
from support.daemon import children_of, eventually
from support.program import ROOT


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(name, advice="see `make test-tools`"):
    """The test is skipped, but in CI it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {name}; {advice}")


def tool(name, *folders):
    """The program's path."""
    places = [ROOT / "build/tools/bin", *os.environ["PATH"].split(os.pathsep), "/usr/sbin", *folders]
    path = shutil.which(name, path=os.pathsep.join(map(str, places)))
    return path or missing(name)


def in_own_mounts(script):
    """A launcher for a daemon, which first runs the script where nobody else sees its mounts."""
    launcher = ("unshare", "--map-root-user", "--mount", "sh", "-c", f'{script} && exec "$@"', "sh")
    if subprocess.run([*launcher, "true"], capture_output=True).returncode:
        missing("a user namespace", "this machine does not allow one")
    return launcher


@contextmanager
def frozen(*processes):
    """Their connections stay open, and nothing answers."""

    def signal_all(number):
        for pid in processes:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(signal.SIGCONT)


class Postgres:
    def __init__(self):
        self.programs = Path(tool("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).resolve().parent
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="graphlathe-postgres-"))
        self.port = free_port()
        if self.user:
            shutil.chown(self.folder, self.user)
        initdb = [self.programs / "initdb", "-D", self.folder, "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, user=self.user, cwd="/", check=True, capture_output=True)

    def start(self):
        command = [self.programs / "postgres", "-D", self.folder, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(command, user=self.user, cwd="/", stderr=subprocess.DEVNULL)
        probe = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        eventually(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL")

    def crash(self):
        """With no checkpoint, so that the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def processes(self):
        return [self.process.pid, *children_of(self.process.pid)]

    def backends(self, application="graphlathe"):
        statement = f"SELECT pid FROM pg_stat_activity WHERE application_name = '{application}'"
        return [int(pid) for pid in self.query(self.url("postgres"), statement)]

    def url(self, database, role="tester"):
        return f"postgresql://{role}@127.0.0.1:{self.port}/{database}"

    def query(self, url, statement):
        command = [self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement, url]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()

    def new_database(self):
        """A schema of its own does as well, and is much quicker to make."""
        name = f"test_{secrets.token_hex(4)}"
        self.query(self.url("postgres"), f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def whole_database(self, settings=""):
        name = f"test_{secrets.token_hex(4)}"
        self.query(self.url("postgres"), f"CREATE DATABASE {name} TEMPLATE template0 {settings}")
        return self.url(name)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.folder)


class Minio:
    def __init__(self, folder):
        self.program = tool("minio")
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.key, self.secret = "tester", secrets.token_hex(12)
        self.credentials = {"AWS_ACCESS_KEY_ID": self.key, "AWS_SECRET_ACCESS_KEY": self.secret}

    def start(self):
        quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        environment = quiet | {
            "MINIO_ROOT_USER": self.key,
            "MINIO_ROOT_PASSWORD": self.secret,
            "HOME": str(self.folder),
        }
        command = [self.program, "server", "--address", self.address, self.folder / "objects"]
        self.process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        eventually(self._is_ready, "MinIO")

    def _is_ready(self):
        try:
            return requests.get(f"{self.url}/minio/health/cluster", timeout=5).ok
        except requests.RequestException:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def call(self, method, path, body=None, *headers, service="s3"):
        command = ["curl", "-sS", "--fail-with-body", "-X", method, "--aws-sigv4", f"aws:amz:us-east-1:{service}"]
        command += ["-u", f"{self.key}:{self.secret}", *(word for header in headers for word in ("-H", header))]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"] if service == "s3" else []
        command += ["--data-binary", "@-"] if body is not None else []
        return subprocess.run([*command, f"{self.url}/{path}"], input=body, check=True, capture_output=True).stdout

    def new_bucket(self, *headers):
        name = f"test-{secrets.token_hex(4)}"
        self.call("PUT", name, b"", *headers)
        return name

    def temporary_keys(self):
        """An id, a secret and a session token."""
        answer = self.call("POST", "", b"Action=AssumeRole&Version=2011-06-15", service="sts").decode()
        return [re.search(f"<{name}>(.*?)<", answer)[1] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")]

    def listing(self, bucket, element="Key"):
        found, query = [], "list-type=2"
        while True:
            page = self.call("GET", f"{bucket}?{query}").decode()
            found += re.findall(f"<{element}>(.*?)</{element}>", page)
            if "<IsTruncated>true" not in page:
                return found
            last = re.findall("<Key>(.*?)</Key>", page)[-1]
            query = f"list-type=2&start-after={requests.utils.quote(last, safe='')}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
