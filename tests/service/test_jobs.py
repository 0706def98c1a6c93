"""The life of a job. Every test here runs on both kinds of store."""

import hashlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from support import models
from support.daemon import ASYNC, children_of, eventually

from service.samples import endless, job_process, number_in, numbered, problem, tenants


def listed(client, query=""):
    return [job["id"] for job in client.get(f"/jobs?{query}").json()["jobs"]]


def test_a_job_from_upload_to_deletion(store):
    with store.daemon() as daemon:
        model = numbered(1)
        accepted = daemon.post("/optimize?labels=run=7", files={"model": ("réseau.onnx", model)}, headers=ASYNC).json()
        path = f"/jobs/{accepted['id']}"
        *_, last, _ = daemon.get(f"{path}/events").text.split("\n\n")
        job = daemon.job(accepted["id"])
        assert last.startswith("event: done\n") and json.loads(last.split("data: ", 1)[1]) == job

        digest = hashlib.sha256(model).hexdigest()
        assert job["files"] == [{"role": "model", "name": "réseau.onnx", "bytes": len(model), "sha256": digest}]
        assert (job["state"], job["labels"], job["expires_at"]) == ("succeeded", {"run": "7"}, None)
        assert job["created_at"] <= job["started_at"] <= job["finished_at"]
        assert (job["summary"]["nodes_before"], job["summary"]["nodes_after"]) == (2, 1)
        assert number_in(daemon.get(f"{path}/model").content) == 1

        assert "Abs" in daemon.get(f"{path}/graph?side=before").text
        graph = daemon.get(f"{path}/graph?side=after")
        assert "Abs" not in graph.text
        assert daemon.get(f"{path}/graph").headers["ETag"] == graph.headers["ETag"]
        assert listed(daemon) == [job["id"]]
        assert "already succeeded" in problem(daemon.post(f"{path}/cancel"), 409)

        metrics = daemon.metrics()
        assert metrics['verdicts_total{status="verified"}'] == metrics["job_wait_seconds_count"] == 1
        assert metrics['job_stage_seconds_count{stage="verifying"}'] == 1
        assert daemon.get("/status").json()["throughput"]["last_minute"] == 1
        assert [event["job"] for event in daemon.events("job finished")] == [job["id"]]

        assert len(store.blobs()) == 4
        assert daemon.delete(path).status_code == 204
        problem(daemon.get(path), 404)
        eventually(lambda: not store.blobs(), "the files to go")
        eventually(lambda: not any((daemon.data / "graphlathe-scratch").iterdir()), "the scratch folder to empty")


def test_ranges_and_etags(store):
    with store.daemon() as daemon:
        answer = daemon.optimize(models.wasteful(), external_data="true")
        whole, tag, path = answer.content, answer.headers["ETag"], f"/jobs/{answer.headers['Graphlathe-Job']}/model"
        for span, part in {
            "0-0": whole[:1],
            "500-3000": whole[500:3001],
            "2000-": whole[2000:],
            "-9": whole[-9:],
        }.items():
            piece = daemon.get(path, headers={"Range": f"bytes={span}", "If-Range": tag})
            assert (piece.status_code, piece.content) == (206, part)
        assert daemon.get(path, headers={"Range": "bytes=0-9", "If-Range": '"other"'}).content == whole
        assert daemon.get(path, headers={"Range": "bytes=9-0"}).content == whole
        problem(daemon.get(path, headers={"Range": f"bytes={len(whole)}-"}), 416)
        assert daemon.get(path, headers={"If-None-Match": tag}).status_code == 304
        assert daemon.request("HEAD", path).headers["Content-Length"] == str(len(whole))


def test_listing(store):
    with store.daemon("--workers", 0) as daemon:
        ids = [daemon.submit(numbered(i), labels=f"run={i % 2},step={i}") for i in range(5)]
        named = daemon.post("/optimize", files={"model": ("Best_50%.onnx", b"x")}, headers=ASYNC).json()["id"]
        daemon.post(f"/jobs/{ids[0]}/cancel")
        pages, cursor = [], {}
        while cursor is not None:
            page = daemon.get("/jobs", params={"limit": 2, **cursor}).json()
            pages.append([job["id"] for job in page["jobs"]])
            cursor = page["next"] and {"cursor": page["next"]}
        assert pages == [[named, ids[4]], [ids[3], ids[2]], [ids[1], ids[0]]]
        assert listed(daemon, "labels=run=1") == [ids[3], ids[1]]
        assert listed(daemon, "labels=run=1,step=3") == [ids[3]]
        assert listed(daemon, "state=cancelled") == [ids[0]]
        assert listed(daemon, "q=BEST") == listed(daemon, "q=%25") == listed(daemon, "q=_") == [named]
        assert listed(daemon, "kind=verify") == listed(daemon, "q=' OR 1=1 --") == []


def test_an_equal_request_shares_the_result_within_a_tenant(store, token_file):
    with store.daemon("--token-file", token_file) as daemon:
        red, blue = tenants(daemon)
        first = red.finished(red.submit(numbered(1), labels="step=1"))
        second = red.job(red.submit(numbered(1), labels="step=2"))
        assert (second["state"], second["reused"], second["labels"]) == ("succeeded", first["id"], {"step": "2"})
        assert len(store.blobs()) == 2
        red.delete(f"/jobs/{first['id']}")
        assert number_in(red.get(f"/jobs/{second['id']}/model").content) == 1

        assert blue.finished(blue.submit(numbered(1)))["reused"] is None
        assert red.finished(red.submit(numbered(1), seed=5))["reused"] is None
        assert red.finished(red.submit(numbered(1), {"Cache-Control": "no-cache"}))["reused"] is None


def test_an_equal_request_joins_the_waiting_or_running_job(store):
    with store.daemon("--workers", 0) as daemon:
        cancelled, leader, follower = (daemon.submit(numbered(1)) for _ in range(3))
        daemon.post(f"/jobs/{cancelled}/cancel")
    with store.daemon() as daemon:
        assert daemon.finished(follower)["reused"] == leader
        assert number_in(daemon.get(f"/jobs/{follower}/model").content) == 1
    with store.daemon("--workers", 2) as daemon:
        running, waiting, other = daemon.submit(endless()), daemon.submit(endless()), daemon.submit(numbered(2))
        daemon.finished(other)
        assert [daemon.job(job)["state"] for job in (running, waiting)] == ["running", "queued"]
        daemon.post(f"/jobs/{running}/cancel")
        eventually(lambda: daemon.job(waiting)["state"] == "running", "the follower to run by itself")


def test_idempotency_keys(store, token_file):
    with store.daemon("--token-file", token_file, "--cache", "off") as daemon, ThreadPoolExecutor(6) as pool:
        (red, blue), key = tenants(daemon), {"Idempotency-Key": "run-7/step-1"}
        (job,) = set(pool.map(lambda _: red.submit(numbered(1), key), range(6)))
        repeat = red.optimize(numbered(1), key)
        assert (repeat.headers["Graphlathe-Job"], repeat.headers["Idempotent-Replayed"]) == (job, "true")
        assert "different request" in problem(red.optimize(numbered(2), key), 422)
        assert listed(red) == [job]
        eventually(lambda: len(store.blobs()) == 2, "the losers' uploads to go")
        assert blue.submit(numbered(2), key) != job


def test_the_queue_is_bounded_and_fair(store, token_file):
    flags = ("--token-file", token_file, "--queue-limit", 4)
    with store.daemon(*flags, "--workers", 0) as daemon:
        red, blue = tenants(daemon)
        ids = [red.submit(numbered(i), {"Idempotency-Key": str(i)}) for i in range(4)]
        for body in (numbered(9), bytes(2 << 20)):
            refused = red.optimize(body, ASYNC)
            assert "--queue-limit" in problem(refused, 429) and int(refused.headers["Retry-After"]) > 0
        assert red.submit(numbered(0), {"Idempotency-Key": "0"}) == ids[0]
        ids += [blue.submit(numbered(i)) for i in range(2)]
        status = blue.get("/status").json()
        assert (status["queue"]["queued"], status["tenant"]["queued"], daemon.metrics()["queue_depth"]) == (6, 2, 6)
    with store.daemon(*flags) as daemon:
        eventually(lambda: len(daemon.events("job finished")) == 6, "the queue to empty")
        order = [event["tenant"] for event in daemon.events("job finished")]
        assert order[:4] in (["red", "blue"] * 2, ["blue", "red"] * 2)


def test_cancelling_and_deleting_stop_the_process(store):
    with store.daemon() as daemon, ThreadPoolExecutor() as pool:
        waiting = pool.submit(daemon.optimize, endless())
        first = job_process(daemon)
        (job,) = listed(daemon)
        eventually(lambda: (daemon.job(job)["progress"] or {}).get("stage") == "verifying", "progress")
        assert daemon.get(f"/jobs/{job}/graph?side=before").ok, "a graph must not wait for a busy worker"
        assert "running" in problem(daemon.get(f"/jobs/{job}/model"), 409)
        assert daemon.post(f"/jobs/{job}/cancel").json()["state"] == "cancelled"
        assert "cancelled" in problem(waiting.result(), 409)

        late = daemon.optimize(endless(), {"Prefer": "wait=1"})
        assert late.status_code == 202
        job_process(daemon, other_than=[first])
        daemon.delete(late.headers["Location"])
        assert number_in(daemon.optimize(numbered(1)).content) == 1
        assert daemon.job(job)["state"] == "cancelled" and not daemon.events("job crashed")


def test_jobs_outlive_the_daemon(store):
    with store.daemon() as daemon:
        running = daemon.submit(endless())
        child = job_process(daemon)
        queued = [daemon.submit(numbered(i)) for i in range(3)]
        daemon.kill()
        eventually(lambda: not os.path.exists(f"/proc/{child}"), "the orphaned job to end")
        daemon.start()
        eventually(lambda: daemon.job(running)["attempts"] == 2, "the job to start again", seconds=20)
        daemon.post(f"/jobs/{running}/cancel")
        for number, job in enumerate(queued):
            daemon.finished(job)
            assert number_in(daemon.get(f"/jobs/{job}/model").content) == number


def test_a_job_that_keeps_killing_its_worker_fails(store):
    with store.daemon() as daemon:
        job, seen = daemon.submit(endless()), []
        for victim in ("job", "worker", "job"):
            seen.append(job_process(daemon, other_than=seen))
            (parent,) = (worker for worker in daemon.workers() if seen[-1] in children_of(worker))
            os.kill(parent if victim == "worker" else seen[-1], signal.SIGKILL)
        error = daemon.finished(job)["error"]
        assert "3 times" in error["detail"] and "SIGKILL" in error["detail"]
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_a_lost_upload_fails_its_job_and_no_other(store):
    with store.daemon("--workers", 0) as daemon:
        job = daemon.submit(numbered(1))
    store.lose_blobs()
    with store.daemon() as daemon:
        assert "missing" in daemon.finished(job)["error"]["detail"]
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_a_lost_result_is_not_shared(store):
    with store.daemon() as daemon:
        job = daemon.finished(daemon.submit(numbered(1)))["id"]
        store.lose_blobs()
        assert "send the model again" in problem(daemon.get(f"/jobs/{job}/model"), 500)
        again = daemon.optimize(numbered(1))
        assert again.ok and number_in(again.content) == 1


def test_a_job_whose_folder_cannot_be_made_fails_and_lets_the_next_run(local):
    with local.daemon("--workers", 0) as daemon:
        stuck, behind = (daemon.submit(numbered(i)) for i in range(2))
    too_long = "m" * 300
    local.execute(f"""UPDATE jobs SET attempts = 8, inputs = replace(inputs, '"name":"', '"name":"{too_long}')
                      WHERE id = '{stuck}'""")
    with local.daemon() as daemon:
        assert daemon.job(behind, wait=20)["state"] == "succeeded"
        job = daemon.job(stuck)
        assert (job["attempts"], job["error"]["code"]) == (10, "io") and str(daemon.data) not in job["error"]["detail"]


def test_retention(store):
    with store.daemon("--retention", "7d") as daemon:
        old, new = (daemon.finished(daemon.submit(numbered(i))) for i in range(2))
        kept_for = datetime.fromisoformat(new["expires_at"][:-1]) - datetime.fromisoformat(new["finished_at"][:-1])
        assert kept_for == timedelta(days=7)
    store.execute(f"UPDATE jobs SET finished_at = finished_at - 8 * 86400000000 WHERE id = '{old['id']}'")
    with store.daemon("--retention", "7d") as daemon:
        eventually(lambda: listed(daemon) == [new["id"]] and len(store.blobs()) == 2, "the old job to expire")


def test_a_newer_store_is_refused(store):
    with store.daemon() as daemon:
        pass
    store.execute("UPDATE graphlathe_schema SET version = 99")
    assert "schema version 99" in daemon.refusal_to_start().stderr
