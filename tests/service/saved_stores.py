"""Small job stores as each schema version wrote them, in tests/service/cases/stores.

After a change of schema, save the new version's from `tests/`: `../.venv/bin/python -m service.saved_stores`.
Each archive has `sqlite/` and `postgres/`, with the records, `blobs/`, and `answers.json`: what that release served.
"""

import hashlib
import json
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from support import models
from support.daemon import Daemon
from support.program import ROOT

from service.samples import numbered
from service.servers import Postgres

FOLDER = ROOT / "tests/service/cases/stores"
FILES = ("model", "counterexample", "graph?side=before", "graph?side=after")
HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
RELU = f"{HEADER} g (float[4] x) => (float[4] y) {{ y = Relu(x) }}"
ABS = RELU.replace("Relu", "Abs")
WRONG_RULE = "rule wrong\n  match Abs(x)\n  emit Relu(x)\n"


def answers_of(daemon):
    """By job: its record, and the digest of each file that it serves."""
    answers = {}
    for listed in daemon.get("/jobs").json()["jobs"]:
        job = daemon.job(listed["id"])
        served = {name: daemon.get(f"/jobs/{job['id']}/{name}") for name in FILES if job["report"]}
        digests = {name: hashlib.sha256(answer.content).hexdigest() for name, answer in served.items() if answer.ok}
        answers[job["id"]] = {"job": job, "files": digests}
    return answers


def fill(daemon):
    with daemon:
        for case in ("plain", "reused"):
            daemon.post(f"/optimize?labels=case={case},équipe=é", files={"model": ("réseau.onnx", numbered(1))})
        daemon.optimize(models.wasteful(), external_data="true", labels="case=external")
        daemon.post(
            "/optimize?labels=case=rollback", files={"model": ("abs.onnxtxt", ABS), "rules": (None, WRONG_RULE)}
        )
        daemon.post("/verify?labels=case=mismatch", files={"a": ("a.onnxtxt", RELU), "b": ("b.onnxtxt", ABS)})
        daemon.optimize(b"<html></html>", labels="case=failed")
        answers_of(daemon)  # makes the graphs
    daemon.start("--workers", 0)
    daemon.post(f"/jobs/{daemon.submit(numbered(2), labels='case=cancelled')}/cancel")
    for case in ("queued", "follower"):
        daemon.submit(numbered(3), {"Idempotency-Key": case}, labels=f"case={case}")
    answers = answers_of(daemon)
    daemon.stop()
    return json.dumps(answers, indent=1)


def without_owner(entry):
    entry.uname, entry.gname, entry.uid, entry.gid, entry.mtime = "", "", 0, 0, 0
    return entry


def save(folder, postgres):
    local, url = Daemon(folder / "local"), postgres.url("postgres")
    shared = Daemon(folder / "shared", "--database", url, "--blobs", folder / "shared/data/blobs")
    for daemon in (local, shared):
        answers = fill(daemon)
        (daemon.data / "answers.json").write_text(answers)
        (daemon.data / "graphlathe-ballast").unlink()
    (version,) = postgres.query(url, "SELECT version FROM graphlathe_schema")
    postgres.query(url, "UPDATE jobs SET replica = 'replica' WHERE replica IS NOT NULL")  # it holds the host's name
    dump = [postgres.programs / "pg_dump", "--no-owner", "--no-privileges", "-f", shared.data / "jobs.sql", url]
    subprocess.run(dump, check=True)
    with closing(sqlite3.connect(local.data / "jobs.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    FOLDER.mkdir(exist_ok=True)
    with tarfile.open(FOLDER / f"schema-{version}.tar.xz", "x:xz") as archive:
        archive.add(local.data, "sqlite", filter=without_owner)
        archive.add(shared.data, "postgres", filter=without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        save(Path(scratch), server)
