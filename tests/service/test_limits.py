"""Time, memory, disk, connections and shutdown."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import onnx
import pytest
from support import models
from support.daemon import ASYNC, Daemon, children_of, eventually

from service.samples import (
    connect,
    endless,
    job_process,
    megabytes,
    number_in,
    numbered,
    problem,
    tenants,
    unless_sanitized,
)
from service.servers import in_own_mounts

MANY_RULES = "".join(f"rule r{i}\n  match Neg(Neg(x))\n  emit x\n" for i in range(500)).encode()


def upload_head(length):
    return f"POST /optimize HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def peak_kilobytes(daemon):
    status = dict(line.split(":") for line in Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0])


def test_the_time_limit(local):
    with local.daemon("--job-timeout", "0.3s") as daemon:
        answer = daemon.optimize(endless())
        assert "time limit" in problem(answer, 422) and answer.json()["code"] == "timeout"


@unless_sanitized
def test_the_memory_limit(local):
    greedy = models.parse(
        "g (float[8192,1] x, float[1,8192] z) => (float[8192,8192] y) { a = Identity(x) y = Add(a, z) }"
    )
    with local.daemon("--job-memory", "128M") as daemon:
        answer = daemon.optimize(greedy)
        assert "memory" in problem(answer, 422) and answer.json()["code"] == "out-of-memory"
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_the_upload_limit(local):
    with local.daemon("--max-upload", "1M") as daemon:
        assert "--max-upload" in problem(daemon.post("/optimize", bytes(2 << 20)), 413)
        assert "--max-upload" in problem(daemon.post("/optimize", megabytes(3)), 413)
        with connect(daemon, upload_head(1 << 40)) as connection:
            assert connection.recv(99).startswith(b"HTTP/1.1 413")
        assert not local.blobs()


@unless_sanitized
def test_an_upload_streams_to_disk(local):
    with local.daemon("--workers", 0) as daemon:
        job = daemon.post("/optimize", megabytes(200), headers=ASYNC).json()
        assert job["files"][0]["bytes"] == 200 << 20
        assert peak_kilobytes(daemon) < 100_000
        daemon.delete(f"/jobs/{job['id']}")


@unless_sanitized
def test_deep_file_names_take_little_memory(local):
    folders = "/".join(["d" * 62] * 15)
    files = [("model", (f"{folders}/{i}", b"x")) for i in range(4097)]
    with local.daemon("--workers", 0) as daemon:
        assert "4096 files" in problem(daemon.post("/optimize", files=files), 413)
        assert peak_kilobytes(daemon) < 100_000


def test_a_full_disk_gives_507_and_no_damage(tmp_path):
    (tmp_path / "data").mkdir()
    launcher = in_own_mounts(f"mount -t tmpfs -o size=64m none {tmp_path}/data")
    with Daemon(tmp_path, "--workers", 1, launcher=launcher) as daemon:
        kept, doomed = (daemon.finished(daemon.submit(numbered(i)))["id"] for i in range(2))
        for body in (bytes(40 << 20), megabytes(80)):
            assert "disk is full" in problem(daemon.post("/optimize", body), 507)
        no_room_for_result = daemon.optimize(
            models.parse("g (float[1,2100] x) => (float[1,2100] y) { y = MatMul(x, w) }", w=(2100, 2100)), verify="off"
        )
        assert "no room for the result" in problem(no_room_for_result, 507)

        filler = Path(f"/proc/{daemon.process.pid}/root{daemon.data}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(64 << 20))
        problem(daemon.optimize(numbered(2)), 507)
        assert daemon.get("/readyz").ok, "or nobody could reach it to delete a job"
        assert number_in(daemon.get(f"/jobs/{kept}/model").content) == 0
        assert daemon.delete(f"/jobs/{doomed}").status_code == 204
        filler.unlink()
        assert number_in(daemon.optimize(numbered(2)).content) == 2
        assert number_in(daemon.get(f"/jobs/{kept}/model").content) == 0


@pytest.mark.parametrize("opening", [b"POST /optimize HTTP/1.1\r\nX-Slow: ", upload_head(1000)])
def test_a_trickle_does_not_keep_a_connection(local, opening):
    with local.daemon("--client-timeout", "0.5s") as daemon, connect(daemon, opening) as connection:
        with pytest.raises(ConnectionError):
            for _ in range(900):
                connection.sendall(b"x")
                time.sleep(0.05)
        eventually(lambda: not any((daemon.data / "graphlathe-scratch").iterdir()), "the partial upload to go")


def test_a_download_may_be_slow_but_not_stall(local):
    model = models.parse("g (float[1,1500] x) => (float[1,1500] y) { y = MatMul(x, w) }", w=(1500, 1500))
    with local.daemon("--client-timeout", "0.5s") as daemon:
        job = daemon.finished(daemon.submit(model, verify="off"))
        asking = f"GET /jobs/{job['id']}/model HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode()
        with connect(daemon, asking) as slow, connect(daemon, asking, buffer=1024) as stalled:
            for _ in range(40):
                slow.recv(100)
                time.sleep(0.05)
            assert len(slow.makefile("rb").read()) > job["result"]["bytes"] - 4000
            eventually(lambda: daemon.metrics()["http_requests_open"] == 1, "the stalled one to be cut", seconds=30)
            assert len(stalled.makefile("rb").read()) < job["result"]["bytes"]


def test_a_wait_is_not_a_stall(local):
    with local.daemon("--client-timeout", "0.5s", "--workers", 0) as daemon:
        assert daemon.optimize(numbered(1), {"Prefer": "wait=2"}).status_code == 202


@pytest.mark.parametrize("opening", [b"", upload_head(1000)])
def test_stalled_clients_give_way_to_others(local, opening):
    with local.daemon("--max-connections", 8) as daemon, ExitStack() as stalled:
        for _ in range(100):
            with suppress(ConnectionError):
                stalled.enter_context(connect(daemon, opening))

        def served():
            with suppress(OSError):
                return daemon.optimize(numbered(1)).ok

        eventually(served, "a well-behaved client to be served", seconds=30)


def test_refused_uploads_give_way_to_others_at_any_pace(local, token_file):
    with local.daemon("--max-connections", 4, "--token-file", token_file) as daemon, ExitStack() as refused:
        connections = [refused.enter_context(connect(daemon, upload_head(1 << 20))) for _ in range(4)]

        def keep_pace():
            for _ in range(10):
                for connection in connections:
                    connection.sendall(bytes(4096))
                time.sleep(0.05)

        keep_pace()
        assert daemon.get("/healthz").ok
        with pytest.raises(ConnectionError):
            keep_pace()


def test_one_tenant_cannot_take_every_place_for_waiting(local, token_file):
    with local.daemon("--max-connections", 16, "--workers", 0, "--token-file", token_file) as daemon:
        red, blue = tenants(daemon)
        events = {client: f"/jobs/{client.submit(numbered(1))}/events" for client in (red, blue)}
        streams = [red.get(events[red], stream=True) for _ in range(12)]
        assert [stream.status_code for stream in streams] == [200] * 9 + [429] * 3
        assert blue.get(events[blue], stream=True).status_code == 200


def test_a_rule_check_ends_when_its_client_leaves(local):
    head = upload_head(len(MANY_RULES)).replace(b"/optimize", b"/rules/check?verify=thorough")
    with local.daemon("--workers", 0) as daemon:
        with connect(daemon, head + MANY_RULES):
            (worker,) = daemon.workers()
            os.kill(job_process(daemon), signal.SIGSTOP)
        eventually(lambda: not children_of(worker), "the worker to be free for others", seconds=20)


def test_a_rule_check_has_a_time_limit_of_its_own(local):
    with local.daemon("--rule-timeout", "0.2s") as daemon:
        assert "--rule-timeout" in problem(daemon.post("/rules/check?verify=thorough", MANY_RULES), 422)
        job = daemon.submit(endless())
        assert daemon.job(job, wait=1)["finished_at"] is None


def test_waiting_clients_leave_room_for_others(local):
    with local.daemon("--max-connections", 8, "--workers", 0) as daemon, ExitStack() as waiting:
        for model in map(numbered, range(6)):
            waiting.enter_context(connect(daemon, upload_head(len(model)) + model))
        eventually(lambda: daemon.metrics()["queue_depth"] == 6, "the seats to fill")
        assert "respond-async" in problem(daemon.optimize(numbered(6)), 429)
        daemon.submit(numbered(6))
        waiting.close()
        eventually(lambda: daemon.metrics()["http_requests_open"] == 1, "the seats to be given up")
        assert [daemon.metrics()[f'http_responses_total{{status="{status}"}}'] for status in (499, 503)] == [6, 0]


def test_sigterm_finishes_what_clients_are_waiting_for(local):
    with local.daemon() as daemon, ThreadPoolExecutor() as pool:
        blocker = daemon.submit(endless())
        job_process(daemon)
        waiting = pool.submit(daemon.optimize, numbered(1))
        eventually(lambda: daemon.metrics()["queue_depth"] == 1, "the second job")
        daemon.process.terminate()
        eventually(lambda: daemon.get("/readyz").status_code == 503, "the drain to begin")
        assert "shutting down" in problem(daemon.optimize(numbered(2)), 503)
        daemon.post(f"/jobs/{blocker}/cancel")
        assert number_in(waiting.result().content) == 1
        assert daemon.process.wait(60) == 0


def test_sigterm_puts_back_a_job_that_takes_too_long(local):
    with local.daemon("--drain", "0.2s") as daemon, ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.optimize, endless())
        job_process(daemon)
        daemon.process.terminate()
        assert "the job is kept" in problem(waiting.result(), 503)
        assert daemon.process.wait(60) == 0
        job = daemon.start("--workers", 0).get(waiting.result().headers["Location"]).json()
        assert (job["state"], job["attempts"]) == ("queued", 0)


def test_a_report_past_its_limit_is_not_taken_for_a_crash(daemon):
    model = onnx.load_from_string(numbered(1))
    model.graph.output[0].name = model.graph.node[-1].output[0] = "y" * (33 << 20)
    answer = daemon.post("/optimize", files={"model": ("model.onnx", model.SerializeToString())})
    assert "the report passes 32 MiB" in problem(answer, 413)
