"""Sends jobs to three replicas while replicas and workers are killed, stores crash and freeze, and blobs are damaged.

`make fault-run` is the long form, and test_cluster.py has the short one.
"""

import hashlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

import requests
from support.daemon import ASYNC, eventually

from service.samples import flip_a_bit, number_in, numbered
from service.servers import Minio, Postgres, frozen
from service.stores import ClusterStore

CLIENTS = 8
FAULTS = {
    "replica": 3,
    "worker": 3,
    "postgres": 1,
    "job": 3,
    "blobs": 4,
    "frozen backends": 1,
    "frozen postgres": 1,
    "frozen s3": 1,
}


def persist(replicas, chance, method, path, **arguments):
    """As a client behind a load balancer would: any replica, until one gives an answer that is not 'try again'."""

    def attempt():
        with suppress(requests.RequestException):
            answer = chance.choice(replicas).request(method, path, **arguments)
            return [answer] if answer.status_code not in (429, 503) else None

    return eventually(attempt, f"{method} {path}")[0]


def submit_job(replicas, number, sendings=1):
    chance, headers = random.Random(number), ASYNC | {"Idempotency-Key": f"{number}-{sendings}"}
    accepted = persist(replicas, chance, "POST", "/optimize", data=numbered(number), headers=headers)
    assert accepted.status_code == 202, accepted.text
    return accepted.json()["id"]


def check_job(replicas, number, ids):
    """Nothing can mend a damaged upload, so a client that is told of one sends its model again, and adds to `ids`."""
    chance, path = random.Random(number), f"/jobs/{ids[-1]}"
    job = persist(replicas, chance, "GET", path, headers={"Prefer": "wait=100"}).json()
    while not job["finished_at"]:
        job = persist(replicas, chance, "GET", path, headers={"Prefer": "wait=100"}).json()
    model = persist(replicas, chance, "GET", f"{path}/model")
    if not model.ok:
        assert "damaged" in model.text and "send the model again" in model.text, model.text
        ids.append(submit_job(replicas, number, len(ids) + 1))
        return check_job(replicas, number, ids)
    digests = [hashlib.sha256(contents).hexdigest() for contents in (numbered(number), model.content)]
    assert digests == [job["report"][side]["sha256"] for side in ("before", "after")]
    assert number_in(model.content) == number
    return ids


def kill_replica(replica):
    """It comes back with an empty disk, as a new pod would, so its jobs must be taken over by their leases."""
    replica.kill()
    replica.data = replica.folder / f"data-{replica.process.pid}"
    replica.start()


def kill_one(processes, chance):
    with suppress(ProcessLookupError, IndexError):
        os.kill(chance.choice(processes), signal.SIGKILL)


def damage_blobs(store, chance):
    for key in store.execute("SELECT blob FROM blobs ORDER BY random() LIMIT 4"):
        with suppress(subprocess.CalledProcessError):  # it has been replaced meanwhile
            store.harm(key, chance.choice([flip_a_bit, lambda whole: whole[:-1]]))


def cause_fault(kind, store, replica, chance, freeze_seconds):
    postgres = store.postgres
    if kind == "replica":
        kill_replica(replica)
    elif kind == "worker":
        kill_one(replica.workers(), chance)
    elif kind == "job":
        kill_one(replica.job_processes(), chance)
    elif kind == "blobs":
        damage_blobs(store, chance)
    elif kind == "postgres":
        postgres.crash()
        postgres.start()
    else:
        victims = {
            "frozen s3": [store.minio.process.pid],
            "frozen postgres": postgres.processes(),
            "frozen backends": postgres.backends(),
        }
        with frozen(*victims[kind]):
            time.sleep(freeze_seconds)


def fault_run(store, count, seed=0, freezes=(0.5,)):
    """Asserts that every accepted job ended once, with the right model. Returns what happened.

    `freezes` has the seconds that the first freeze of each kind lasts, then the second, and so on round."""
    chance, faults, kinds = random.Random(seed), Counter(), list(FAULTS)
    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as pool:
        flags = ("--lease", "2s", "--workers", 2, "--spare-workers", 2)
        replicas = [stack.enter_context(store.daemon(*flags, name=f"replica-{i}")) for i in range(3)]
        store.execute(
            """CREATE TABLE endings (job TEXT);
            CREATE FUNCTION note_ending() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO endings VALUES (NEW.id); RETURN NEW; END';
            CREATE TRIGGER endings AFTER UPDATE OF finished_at ON jobs FOR EACH ROW EXECUTE FUNCTION note_ending()"""
        )
        jobs = [pool.submit(submit_job, replicas, number) for number in range(count)]
        checks = [pool.submit(lambda n: check_job(replicas, n, [jobs[n].result()]), number) for number in range(count)]
        while kinds or wait(checks, timeout=0).not_done:
            time.sleep(chance.uniform(0.1, 0.6))
            kind = kinds.pop(0) if kinds else chance.choices(list(FAULTS), FAULTS.values())[0]
            cause_fault(kind, store, chance.choice(replicas), chance, freezes[faults[kind] % len(freezes)])
            faults[kind] += 1
        # Once more, for what was damaged after it had been fetched.
        ids = sorted(
            job for sent in pool.map(lambda n: check_job(replicas, n, checks[n].result()), range(count)) for job in sent
        )
    assert sorted(store.execute("SELECT id FROM jobs WHERE parent IS NULL")) == ids, "a retry made a second job"
    endings = Counter(store.execute("SELECT job FROM endings"))
    born_ended = set(store.execute("SELECT id FROM jobs WHERE finished_at - created_at < 1"))
    assert all(endings[job] == (job not in born_ended) for job in ids), "a job did not end exactly once"
    return {
        "jobs": count,
        "faults": dict(faults),
        "jobs tried more than once": int(store.execute("SELECT count(*) FROM jobs WHERE attempts > 1")[0]),
        "results made again": sum(
            event["state"] == "succeeded" for each in replicas for event in each.events("job run again")
        ),
        "models sent again": len(ids) - count,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres, Minio(Path(folder)) as minio:
        print(fault_run(ClusterStore(Path(folder), postgres, minio), int(sys.argv[1]), freezes=(12, 1, 3, 1)))
