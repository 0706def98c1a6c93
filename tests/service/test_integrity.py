"""Stored files that are damaged, shortened or gone."""

import io
import os
import signal
import tarfile

import pytest
import requests
from support import models
from support.daemon import eventually

from graphlathe import Client
from service.samples import dense, flip_a_bit, job_process, number_in, numbered, problem
from service.saved_stores import ABS, RELU

HARMS = {
    "flipped": flip_a_bit,
    "shortened": lambda whole: whole[:-9],
    "emptied": lambda whole: b"",
    "gone": lambda whole: None,
}


def test_a_lost_result_is_made_again(store):
    with store.daemon() as daemon:
        first, sharer = (daemon.finished(daemon.submit(numbered(1))) for _ in range(2))
        path = f"/jobs/{first['id']}/model"
        whole = daemon.get(path)
        for count, harm in enumerate(HARMS.values(), 1):
            key = store.blob_of(first["id"], "result")
            store.harm(key, harm)
            again = daemon.get(path, headers={"Prefer": "wait=100"})
            assert (again.content, again.headers["Graphlathe-Verification"]) == (whole.content, "verified")
            assert again.headers["ETag"] != whole.headers["ETag"]
            assert store.blob_of(sharer["id"], "result") == store.blob_of(first["id"], "result") != key
            assert daemon.metrics()["damaged_files_total"] == count
            assert (daemon.events("stored file damaged")[-1]["blob"]) == key
        assert daemon.job(first["id"])["finished_at"] == first["finished_at"]
        assert [job["id"] for job in daemon.get("/jobs").json()["jobs"]] == [sharer["id"], first["id"]]
        for job in (first, sharer):
            daemon.delete(f"/jobs/{job['id']}")
        eventually(lambda: not store.blobs(), "the files to go")
        eventually(lambda: daemon.get("/status").json()["tenant"]["stored_bytes"] == 0, "the usage to fall")


@pytest.mark.parametrize("role", ["result", "model"])
def test_an_equal_request_shares_no_damaged_file(store, role):
    with store.daemon() as daemon:
        first = daemon.finished(daemon.submit(numbered(1)))["id"]
        key = store.blob_of(first, role)
        store.harm(key, flip_a_bit)
        second = daemon.finished(daemon.submit(numbered(1)))
        assert second["reused"] == (first if role == "model" else None)
        assert store.blob_of(second["id"], role) != key
        assert number_in(daemon.get(f"/jobs/{second['id']}/model").content) == 1
        assert number_in(daemon.post("/optimize?seed=1", json={"model": {"job": second["id"]}}).content) == 1
        if role == "model":  # the two share a result, and only the second can make it again
            store.harm(store.blob_of(first, "result"), flip_a_bit)
            problem(daemon.get(f"/jobs/{first}/model"), 500)
            assert [number_in(daemon.get(f"/jobs/{job}/model").content) for job in (second["id"], first)] == [1, 1]


def test_no_wrong_byte_of_a_long_download_gets_out(store, tmp_path):
    with store.daemon() as daemon:
        answer = daemon.optimize(dense(700), verify="off", external_data="true")
        whole, job = answer.content, answer.headers["Graphlathe-Job"]
        path, weights = f"/jobs/{job}/model", tarfile.open(fileobj=io.BytesIO(whole)).getmembers()[1]  # noqa: SIM115
        span = daemon.get(path, headers={"Range": "bytes=500000-1100000"})
        assert span.content == whole[500000:1100001]

        store.harm(store.blob_of(job, "result", 1), lambda contents: flip_a_bit(contents, 1_500_000))
        received = bytearray()
        with pytest.raises(requests.RequestException):
            for block in daemon.get(path, stream=True).iter_content(4096):
                received += block
        assert received and whole.startswith(received)
        eventually(lambda: daemon.events("job run again"), "the repair, which nobody waits for")

        store.harm(store.blob_of(job, "result", 1), lambda contents: flip_a_bit(contents, 1_500_000))
        at = weights.offset_data + 1_500_000
        assert (
            daemon.get(path, headers={"Range": f"bytes={at}-{at}", "Prefer": "wait=100"}).content == whole[at : at + 1]
        )

        store.harm(store.blob_of(job, "result", 1), lambda contents: contents[:1_500_000])
        Client(daemon.url).wait(job).save(tmp_path / "lean.onnx")
        assert (tmp_path / "lean.onnx.data").read_bytes() == whole[weights.offset_data :][: weights.size]


def test_a_result_that_waits_for_its_repair_says_so(local):
    with local.daemon() as daemon:
        job = daemon.finished(daemon.submit(numbered(1)))["id"]
    local.harm(local.blob_of(job, "result"), flip_a_bit)
    with local.daemon("--workers", 0) as daemon:
        refused = daemon.get(f"/jobs/{job}/model", headers={"Prefer": "wait=0"})
        assert "run again" in problem(refused, 503) and refused.json()["code"] == "repairing"
    with local.daemon() as daemon:
        assert number_in(daemon.get(f"/jobs/{job}/model").content) == 1


def test_a_damaged_upload_is_never_run(store):
    with store.daemon("--workers", 0) as daemon:
        jobs = [daemon.submit(numbered(i)) for i in range(len(HARMS))]
    for job, harm in zip(jobs, HARMS.values(), strict=True):
        store.harm(store.blob_of(job, "model"), harm)
    with store.daemon() as daemon:
        for job in jobs:
            assert "send the model again" in daemon.finished(job)["error"]["detail"]
        assert "damaged" in problem(daemon.post("/optimize", json={"model": {"job": jobs[0]}}), 500)
        assert "damaged" in problem(daemon.get(f"/jobs/{jobs[0]}/graph?side=before"), 500)
        assert daemon.metrics()["damaged_files_total"] == len(HARMS)


def test_an_upload_that_is_damaged_under_its_job_gives_no_result(local):
    model = models.slow(3000)
    model.doc_string = "@" * 100
    with local.daemon() as daemon:
        job, process = daemon.submit(model), job_process(daemon)
        os.kill(process, signal.SIGSTOP)
        local.harm(local.blob_of(job, "model"), lambda whole: whole.replace(b"@@@@", b"@@@!"))
        os.kill(process, signal.SIGCONT)
        assert "damaged" in daemon.finished(job)["error"]["detail"]


def test_files_that_come_back_are_served_again(store):
    with store.daemon() as daemon:
        job = daemon.finished(daemon.submit(numbered(1)))["id"]
        backup = {
            key: store.harm(key, flip_a_bit) for key in (store.blob_of(job, role) for role in ("model", "result"))
        }
        assert "send the model again" in problem(daemon.get(f"/jobs/{job}/model"), 500)
        assert daemon.job(job)["report"]["verification"]["status"] == "verified"
        for key, contents in backup.items():
            store.write(key, contents)
        assert number_in(daemon.get(f"/jobs/{job}/model").content) == 1


def test_graphs_and_counterexamples_are_made_again(store):
    with store.daemon() as daemon:
        job = daemon.post("/verify", files={"a": ("a.onnxtxt", RELU), "b": ("b.onnxtxt", ABS)}).json()["id"]
        whole = daemon.get(f"/jobs/{job}/counterexample").content
        store.harm(store.blob_of(job, "counterexample"), flip_a_bit)
        assert daemon.get(f"/jobs/{job}/counterexample").content == whole

        job = daemon.finished(daemon.submit(numbered(1)))["id"]
        store.harm(store.blob_of(job, "result"), flip_a_bit)
        graph = daemon.get(f"/jobs/{job}/graph").json()
        (child,) = store.execute(f"SELECT id FROM jobs WHERE parent = '{job}' AND kind = 'graph'")
        store.harm(store.blob_of(child, "graph"), flip_a_bit)
        assert daemon.get(f"/jobs/{job}/graph").json() == graph
        assert daemon.metrics()["damaged_files_total"] == 3
