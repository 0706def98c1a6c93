"""Sends jobs to three replicas while replicas and workers are killed and PostgreSQL crashes.

`make fault-run` is the long form, and test_cluster.py has the short one.
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

import requests
from support.daemon import ASYNC, eventually

from service.samples import number_in, numbered
from service.servers import Minio, Postgres
from service.stores import ClusterStore

CLIENTS = 8


def persist(replicas, chance, method, path, **arguments):
    """As a client behind a load balancer would: any replica, until one gives an answer that is not 'try again'."""

    def attempt():
        with suppress(requests.RequestException):
            answer = chance.choice(replicas).request(method, path, **arguments)
            return [answer] if answer.status_code not in (429, 503) else None

    return eventually(attempt, f"{method} {path}")[0]


def submit_job(replicas, number):
    chance, headers = random.Random(number), ASYNC | {"Idempotency-Key": str(number)}
    accepted = persist(replicas, chance, "POST", "/optimize", data=numbered(number), headers=headers)
    assert accepted.status_code == 202, accepted.text
    return accepted.json()["id"]


def check_job(replicas, number, submitted):
    chance, path = random.Random(number), f"/jobs/{submitted.result()}"
    job = persist(replicas, chance, "GET", path, headers={"Prefer": "wait=100"}).json()
    assert job["state"] == "succeeded", job
    assert number_in(persist(replicas, chance, "GET", f"{path}/model").content) == number
    return job["attempts"]


def kill_replica(replica):
    """It comes back with an empty disk, as a new pod would, so its jobs must be taken over by their leases."""
    replica.kill()
    replica.data = replica.folder / f"data-{replica.process.pid}"
    replica.start()


def kill_one(processes, chance):
    with suppress(ProcessLookupError, IndexError):
        os.kill(chance.choice(processes), signal.SIGKILL)


def cause_fault(kind, store, replica, chance):
    if kind == "replica":
        kill_replica(replica)
    elif kind == "worker":
        kill_one(replica.workers(), chance)
    elif kind == "job":
        kill_one(replica.job_processes(), chance)
    else:
        store.postgres.crash()
        store.postgres.start()


def fault_run(store, count, seed=0):
    """Asserts that every accepted job ended once, with the right model. Returns what happened."""
    chance, faults, kinds = random.Random(seed), Counter(), ["replica", "worker", "postgres", "job"]
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
        flags = ("--lease", "2s", "--workers", 2)
        replicas = [stack.enter_context(store.daemon(*flags, name=f"replica-{i}")) for i in range(3)]
        store.execute(
            """CREATE TABLE endings (job TEXT);
            CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NEW; END';
            CREATE TRIGGER endings AFTER UPDATE OF finished_at ON jobs FOR EACH ROW EXECUTE FUNCTION note_ending()"""
        )
        jobs = [pool.submit(submit_job, replicas, number) for number in range(count)]
        checks = [pool.submit(check_job, replicas, number, job) for number, job in enumerate(jobs)]
        while kinds or wait(checks, timeout=0).not_done:
            time.sleep(chance.uniform(0.1, 0.6))
            kind = kinds.pop(0) if kinds else chance.choice(["replica", "worker", "job"] * 3 + ["postgres"])
            cause_fault(kind, store, chance.choice(replicas), chance)
            faults[kind] += 1
        ids, attempts = [job.result() for job in jobs], [check.result() for check in checks]
    assert sorted(store.execute("SELECT id FROM jobs")) == sorted(ids), "a retry made a second job"
    assert sorted(store.execute("SELECT job FROM endings")) == sorted(ids), "a job ended twice"
    return {"jobs": count, "faults": dict(faults), "jobs tried more than once": sum(n > 1 for n in attempts)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Minio(Path(folder)) as minio:
        print(fault_run(ClusterStore(Path(folder), postgres, minio), int(sys.argv[1])))
