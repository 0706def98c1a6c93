"""Who gets in, and what a worker is kept from."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.daemon import Client, Daemon, eventually

from service.samples import TOKENS, endless, job_process, number_in, numbered, problem, tenants
from service.servers import tool


def test_a_tenant_sees_only_its_own_jobs(local, token_file):
    with local.daemon("--token-file", token_file) as daemon:
        red, blue = tenants(daemon)
        job = red.finished(red.submit(numbered(1)))["id"]
        routes = [("GET", tail) for tail in ("", "/model", "/graph", "/events", "/counterexample")]
        for method, tail in [*routes, ("POST", "/cancel"), ("DELETE", "")]:
            assert "no job" in problem(blue.request(method, f"/jobs/{job}{tail}"), 404)
            problem(daemon.request(method, f"/jobs/{job}{tail}"), 401)
        problem(blue.post("/optimize", json={"model": {"job": job}}), 404)
        problem(blue.post("/optimize", files={"job": (None, job)}), 404)
        assert blue.get("/jobs").json()["jobs"] == []
        assert [sum(each.get("/status").json()["tenant"]["per_minute"]) for each in (red, blue)] == [1, 0]
        assert red.job(job)["state"] == "succeeded"

        for path in ("/optimize", "/verify", "/rules/check"):
            problem(daemon.post(path, bytes(8 << 20)), 401)
        for wrong in (TOKENS["red"][:-1], TOKENS["red"] + "r", "red"):
            problem(Client(daemon.url, wrong).get("/status"), 401)
        assert "red" not in re.findall(r"\w+", daemon.get("/metrics").text)
        assert TOKENS["red"] not in daemon.log.read_text()


def test_tokens_are_reread_on_sighup(local, token_file):
    with local.daemon("--token-file", token_file) as daemon:
        red, blue = tenants(daemon)
        token_file.write_text("red short\n")
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.events("tokens unchanged"), "the complaint")
        assert red.get("/status").ok
        token_file.write_bytes(f"\ufeff# teams\r\n\r\nblue\t{TOKENS['blue']}  # since May\r\n".encode())
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: daemon.events("tokens reread"), "the new tokens")
        assert (red.get("/status").status_code, blue.get("/status").status_code) == (401, 200)


def test_a_token_is_made_and_printed_once(tmp_path):
    daemon = Daemon(tmp_path, "--workers", 0, environment={"GRAPHLATHE_MAKE_TOKEN": "1"})
    for _ in range(2):
        with daemon:
            (token,) = re.findall(r"Bearer (\w{48})", daemon.log.read_text())
            assert (daemon.get("/jobs").status_code, Client(daemon.url, token).get("/jobs").status_code) == (401, 200)
    assert (daemon.data / "tokens").stat().st_mode & 0o077 == 0


def test_a_foreign_page_cannot_use_a_daemon_without_tokens(local):
    with local.daemon("--hosts", "lathe.test") as daemon:
        for origin in ("https://elsewhere.test", "null", "http://127.0.0.1:1"):
            problem(daemon.optimize(numbered(1), {"Origin": origin}), 403)
        for host in ("rebound.test:8080", "localhost.rebound.test"):
            assert "--hosts" in problem(daemon.get("/jobs", headers={"Host": host, "Origin": f"http://{host}"}), 403)
        assert daemon.get("/jobs").json()["jobs"] == []
        for host in ("localhost:8080", "[::1]:8080", "LATHE.test"):
            assert daemon.get("/jobs", headers={"Host": host, "Origin": f"http://{host}"}).ok


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--listen", "0.0.0.0:0"], "--token-file"),
        (["--listen", "8080"], "HOST:PORT"),
        (["--worker", "2"], "did you mean '--workers'"),
        (["--workers"], "needs a value"),
        (["--workers", "-1"], "whole number"),
        (["--retention", "1 week"], "7d"),
        (["--retention", "30"], "30d"),
        (["--retention", "6M"], "7d"),
        (["--max-upload=5X"], "4G"),
        (["--token-file", "/dev/null"], "no tokens"),
        (["--tls-cert", "cert.pem"], "--tls-key"),
        (["--tls-cert", "/dev/null", "--tls-key", "/dev/null"], "PEM"),
        (["--database", "postgresql://127.0.0.1/jobs"], "--blobs"),
        (["--blobs", "s3://bucket"], "AWS_ACCESS_KEY_ID"),
    ],
)
def test_bad_settings_are_refused(local, flags, words):
    refusal = local.daemon().refusal_to_start(*flags)
    assert refusal.returncode == 2 and words in refusal.stderr


def test_a_database_password_is_never_printed(local, tmp_path):
    refusal = local.daemon().refusal_to_start("--database", "postgresql://me:s3cret%zz@[", "--blobs", tmp_path)
    assert "--database" in refusal.stderr and "s3cret" not in refusal.stderr


def test_two_daemons_cannot_share_a_data_folder(local):
    with local.daemon() as daemon:
        assert "another daemon" in daemon.refusal_to_start().stderr
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_tls(local, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = [tool("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run(
        [*make, "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    with local.daemon("--tls-cert", certificate, "--tls-key", key) as daemon:
        assert daemon.url.startswith("https://")
        assert number_in(daemon.post("/optimize", numbered(1), verify=certificate).content) == 1
        check = daemon.command("--check-health", "--listen", daemon.url.removeprefix("https://"))
        assert subprocess.run(check).returncode == 0
    assert subprocess.run(check, capture_output=True).returncode == 1


def test_a_job_runs_confined_and_without_credentials(tmp_path):
    """tests/unit/confine_test.c shows what the confinement stops."""
    with Daemon(tmp_path, "--workers", 1, environment={"AWS_SECRET_ACCESS_KEY": "s3cret"}) as daemon:
        job = daemon.submit(endless())
        process = Path(f"/proc/{job_process(daemon)}")
        eventually(lambda: (daemon.job(job)["progress"] or {}).get("stage") == "verifying", "the job to get going")
        assert b"s3cret" not in (process / "environ").read_bytes()
        filters = [
            re.search(r"Seccomp_filters:\s+(\d+)", (p / "status").read_text())[1] for p in (process, Path("/proc/self"))
        ]
        assert int(filters[0]) == int(filters[1]) + 1
        assert not [fd for fd in (process / "fd").iterdir() if str(fd.readlink()).startswith("socket:")]
