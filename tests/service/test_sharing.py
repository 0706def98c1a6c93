"""Tenants and jobs that compete for cores, disk and memory."""

import gzip
import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support import models
from support.daemon import ASYNC, Daemon, children_of, eventually

from service.samples import (
    connect,
    dense,
    endless,
    job_process,
    megabytes,
    number_in,
    numbered,
    problem,
    tenants,
    unless_sanitized,
)
from service.servers import frozen, in_own_mounts

FRESH = {"Cache-Control": "no-cache"}


def states(client, jobs):
    return [client.job(job)["state"] for job in jobs]


def cancel(client, jobs):
    for job in jobs:
        client.post(f"/jobs/{job}/cancel")


def test_long_jobs_keep_nobody_out(cluster, token_file):
    with cluster.daemon("--token-file", token_file, "--workers", 2, "--spare-workers", 2) as daemon:
        red, blue = tenants(daemon)
        hogs = [red.submit(endless(), FRESH) for _ in range(3)]
        eventually(lambda: states(red, hogs[:2]) == ["running"] * 2, "a lone tenant to have every worker")
        assert number_in(blue.optimize(numbered(1)).content) == 1
        guest = blue.submit(endless())
        eventually(lambda: daemon.events("job displaced"), "the trial of the third long job to end")
        assert number_in(red.optimize(numbered(2)).content) == 2
        assert number_in(blue.optimize(numbered(3)).content) == 3

        assert [event["job"] for event in daemon.events("job displaced")] == [hogs[2]]
        assert states(red, hogs) + states(blue, [guest]) == ["running", "running", "queued", "running"]
        assert [red.job(job)["attempts"] for job in hogs] == [1, 1, 0]
        cancel(red, hogs[:2])
        eventually(lambda: states(red, hogs[2:]) == ["running"], "the long job to get its turn")
        eventually(lambda: red.get("/status").json()["workers"]["spare_busy"] == 0, "the guest to have a worker")
        assert (blue.job(guest)["attempts"], len(daemon.events("job displaced"))) == (1, 1)
        cancel(red, hogs)
        cancel(blue, [guest])


def test_a_batch_of_checkpoints_is_not_tried_one_by_one(local):
    checkpoint = models.slow()
    checkpoint.doc_string = "x" * (2 << 20)
    with local.daemon("--workers", 0) as daemon:
        batch = [daemon.submit(checkpoint, FRESH) for _ in range(5)]
        small = daemon.submit(numbered(1))
        batch.append(daemon.submit(checkpoint, FRESH))
    with local.daemon("--spare-workers", 4) as daemon:
        assert daemon.finished(small)["state"] == "succeeded"
        eventually(lambda: local.execute("SELECT sum(is_long) FROM jobs") == ["5"], "the batch to be known as long")
        assert daemon.metrics()['jobs_displaced_total{cause="time"}'] in (1, 2)
        cancel(daemon, batch[::-1])


def test_a_quota(store, token_file):
    with store.daemon("--token-file", token_file, "--quota", "3M,blue=0") as daemon:
        red, blue = tenants(daemon)
        key = {"Idempotency-Key": "first"}
        first = red.finished(red.submit(dense(512), key, verify="off"))["id"]
        share = red.get("/status").json()["tenant"]
        assert 2 << 20 < share["stored_bytes"] < share["quota_bytes"] == 3 << 20
        for body in (bytes(1 << 20), megabytes(20)):
            assert "quota of 3.0 MiB" in problem(red.post("/optimize", body), 413)
        assert "result was not kept" in problem(red.optimize(dense(400), verify="off"), 413)
        assert red.submit(dense(512), key, verify="off") == first
        assert blue.optimize(dense(1024), verify="off").ok
        assert red.get(f"/jobs/{first}/graph").ok and red.get(f"/jobs/{first}/model").ok
        red.delete(f"/jobs/{first}")
        eventually(lambda: red.optimize(dense(300), verify="off").ok, "the room to be free")


def test_uploads_in_transit_count(local, token_file):
    with local.daemon("--token-file", token_file, "--quota", "3M") as daemon, ExitStack() as slow:
        red, blue = tenants(daemon)
        head = f"POST /optimize HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {red.token}\r\nExpect: 100-continue\r\n"
        connection = slow.enter_context(connect(daemon, f"{head}Content-Length: {2 << 20}\r\n\r\n".encode()))
        assert b"100" in connection.recv(99)
        assert "quota" in problem(red.optimize(bytes(2 << 20), ASYNC), 413)
        blue.submit(bytes(2 << 20))
        slow.close()
        eventually(lambda: red.optimize(bytes(2 << 20), ASYNC).ok, "the reservation to end")


def test_usage_outlasts_its_summing_up(store):
    with store.daemon("--workers", 0) as daemon:
        jobs = [daemon.submit(numbered(i)) for i in range(70)]
        usage = daemon.get("/status").json()["tenant"]["stored_bytes"]
        eventually(lambda: int(store.execute("SELECT count(*) FROM usage_entries")[0]) < 10, "the entries to be summed")
        assert daemon.get("/status").json()["tenant"]["stored_bytes"] == usage > 1024 * len(jobs)


def test_by_default_one_of_several_tenants_cannot_fill_the_disk(tmp_path, token_file):
    (tmp_path / "data").mkdir()
    launcher = in_own_mounts(f"mount -t tmpfs -o size=96m none {tmp_path}/data")
    with Daemon(tmp_path, "--workers", 1, "--token-file", token_file, launcher=launcher) as daemon:
        red, blue = tenants(daemon)
        bomb, rooms = red.submit(gzip.compress(b"x" * (120 << 20), 1)), []
        disk = f"/proc/{daemon.process.pid}/root{daemon.data}"
        while not daemon.events("job finished"):
            rooms.append(shutil.disk_usage(disk).free)
        assert red.job(bomb)["error"]["code"] == "disk-full" and min(rooms, default=40 << 20) >= 40 << 20
        answers = [red.optimize(os.urandom(4 << 20), ASYNC) for _ in range(16)]
        assert 5 <= sum(answer.ok for answer in answers) <= 7 and "quota" in problem(answers[-1], 413)
        assert blue.optimize(dense(1024), verify="off").ok


def test_a_lone_tenant_has_no_quota(daemon):
    assert daemon.get("/status").json()["tenant"]["quota_bytes"] == 0


def greedy(rows, trips=1):
    """Holds 16 KiB for each row while its loop runs."""
    return models.parse(
        f"""g (float[{rows},1] x, float[1,4096] z, float[64,64] m) => (float y)
            <int64 trips = {{{trips}}}, bool yes = {{1}}> {{
            copied = Identity(x)
            large = Add(copied, z)
            late = Loop(trips, yes, m) <body = b (int64 i, bool go, float[64,64] a) => (bool on, float[64,64] next) {{
                on = Identity(go) next = Sin(a) }}>
            small = ReduceMax<keepdims=0>(late)
            larger = Mul(large, small)
            y = ReduceMax<keepdims=0>(larger)
        }}"""
    )


def heap_of_jobs(daemon):
    total = 0
    for pid in daemon.job_processes():
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) << 10
    return total


@unless_sanitized
def test_a_job_waits_for_memory_and_small_ones_pass_it(local):
    with local.daemon("--workers", 3, "--memory", "250M", "--job-memory", "2G") as daemon:
        holder = daemon.submit(greedy(10000, trips=1_000_000))
        eventually(lambda: heap_of_jobs(daemon) > 150 << 20, "the first job to take its memory")
        with frozen(job_process(daemon)):
            waiter = daemon.submit(greedy(10000))
            eventually(lambda: (daemon.job(waiter)["progress"] or {}).get("stage") == "waiting for memory", "the wait")
            assert daemon.metrics()["jobs_waiting_for_memory"] == 1
            assert number_in(daemon.optimize(numbered(1)).content) == 1
            cancel(daemon, [holder])
        assert daemon.finished(waiter)["summary"]["verification"] == "verified"
        eventually(lambda: daemon.metrics()["job_memory_bytes"] == 0, "the budget to be whole")


@unless_sanitized
def test_jobs_that_grow_together_stay_within_the_budget_and_all_end(local):
    with local.daemon("--workers", 0) as daemon:
        jobs = [daemon.submit(greedy(5000, trips=20_000), FRESH) for _ in range(4)]
    with local.daemon("--workers", 4, "--memory", "300M") as daemon:
        heaps = []
        eventually(lambda: heaps.append(heap_of_jobs(daemon)) or len(daemon.events("job finished")) == 4, "the jobs")
        assert [daemon.job(job)["summary"]["verification"] for job in jobs] == ["verified"] * 4
        assert 150 << 20 < max(heaps) < (300 + 4 * 40) << 20
        assert not daemon.events("job crashed")


@unless_sanitized
def test_a_wait_for_memory_does_not_use_up_the_time_limit(local):
    with local.daemon("--workers", 2, "--memory", "250M", "--job-memory", "2G", "--job-timeout", "3s") as daemon:
        holder = daemon.submit(greedy(10000, trips=1_000_000))
        eventually(lambda: heap_of_jobs(daemon) > 150 << 20, "the first job to take its memory")
        process = job_process(daemon)
        (worker,) = (each for each in daemon.workers() if process in children_of(each))
        with frozen(worker, process):  # so that its own limit does not end it
            waiter = daemon.submit(greedy(7000))
            eventually(
                lambda: local.execute(f"SELECT memory > 0 FROM jobs WHERE id = '{waiter}'") == ["1"], "a new start"
            )
            assert daemon.job(waiter)["error"] is None
        cancel(daemon, [holder, waiter])


GIB = 1 << 30
CGROUPS = {
    "version 2, below the root": (
        "0::/system.slice/lathe.service\n",
        ["/ {top} rw shared:9 - cgroup2 cgroup2 rw"],
        {
            "system.slice/memory.max": 2 * GIB,
            "system.slice/lathe.service/memory.max": "max",
            "system.slice/lathe.service/cpu.max": "50000 100000",
        },
    ),
    "version 2, in a container": (
        "0::/\n",
        ["/ {top} rw - cgroup2 cgroup rw"],
        {"memory.max": 2 * GIB, "cpu.max": "100000 100000"},
    ),
    "version 1": (
        "4:memory:/docker/abc/inner\n3:cpu,cpuacct:/batch\n2:cpuset:/\n0::/\n",
        ["/docker/abc {top}/memory rw - cgroup cgroup rw,memory", "/ {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct"],
        {
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/inner/memory.limit_in_bytes": 2 * GIB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/batch/cpu.cfs_quota_us": 25000,
            "cpu/batch/cpu.cfs_period_us": 50000,
        },
    ),
}


@pytest.mark.parametrize("kind", CGROUPS)
def test_the_defaults_follow_our_own_cgroup(tmp_path, kind):
    """Plain files stand in for the kernel's."""
    membership, mounts, files = CGROUPS[kind]
    (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "mountinfo").write_text("".join(f"30 20 0:26 {line}\n".format(top=tmp_path / "fs") for line in mounts))
    for name, value in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(f"{value}\n")
    script = " && ".join(f"mount --bind {tmp_path}/{name} /proc/$$/{name}" for name in ("cgroup", "mountinfo"))
    with Daemon(tmp_path, launcher=in_own_mounts(script)) as daemon:
        status = daemon.get("/status").json()
    assert status["workers"]["total"] == 1
    assert [round(status["limits"][name] / (2 * GIB), 3) for name in ("memory_bytes", "job_bytes")] == [0.85, 0.8]
