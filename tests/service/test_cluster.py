"""Several replicas on PostgreSQL and S3."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import onnx
from support import models, oracle
from support.daemon import Daemon, eventually

from service.fault_run import fault_run
from service.samples import endless, job_process, number_in, numbered, problem, tenants


def test_any_replica_answers_for_any_job(cluster):
    with cluster.daemon("--workers", 0, name="front") as front, cluster.daemon(name="back") as back:
        assert number_in(front.optimize(numbered(1)).content) == 1
        job = front.submit(endless())
        job_process(back)
        front.post(f"/jobs/{job}/cancel")
        eventually(lambda: not back.job_processes(), "the other replica to stop the job")


def test_a_frozen_replica_loses_its_job_and_cannot_finish_it(cluster):
    with cluster.daemon("--lease", "2s", name="first") as first, ExitStack() as later:
        job = first.submit(endless())
        job_process(first)
        first.process.send_signal(signal.SIGSTOP)
        try:
            job_process(later.enter_context(cluster.daemon(name="second")))
        finally:
            first.process.send_signal(signal.SIGCONT)
        eventually(lambda: not first.job_processes(), "the first replica to let go")
        assert (first.job(job)["state"], first.job(job)["attempts"]) == ("running", 2)
        first.post(f"/jobs/{job}/cancel")


def test_a_shared_folder_can_hold_the_blobs(tmp_path, postgres):
    stores = ("--database", postgres.new_database(), "--blobs", tmp_path / "shared")
    with Daemon(tmp_path / "front", *stores, "--workers", 0) as front, Daemon(tmp_path / "back", *stores):
        assert number_in(front.optimize(numbered(1)).content) == 1


def test_a_large_model_goes_up_in_parts(cluster):
    model = models.parse("g (float[1,3000] x) => (float[1,3000] y) { y = MatMul(x, w) }", w=(3000, 3000))
    with cluster.daemon() as daemon:
        result = onnx.load_from_string(daemon.optimize(model, verify="off").content)
    assert result.graph.initializer[0].raw_data == model.graph.initializer[0].raw_data
    assert ["-3" in tag for tag in cluster.minio.listing(cluster.bucket, "ETag")] == [True, True]


def test_a_model_is_read_only_from_the_listed_prefixes(cluster, minio, token_file, tmp_path):
    bucket = minio.new_bucket()
    original = models.save(models.wasteful(), tmp_path / "model.onnx", data="model.onnx.data")
    for name in ("model.onnx", "model.onnx.data"):
        minio.call("PUT", f"{bucket}/red/step%201%2B/{name}", (tmp_path / name).read_bytes())
    minio.call("PUT", f"{bucket}/red-private/model.onnx", numbered(1))
    with cluster.daemon("--token-file", token_file, "--s3-sources", f"s3://{bucket}/{{tenant}}") as daemon:
        red, blue = tenants(daemon)

        def post(client, source):
            return client.post("/optimize", json={"model": {"s3": source}})

        both = [f"s3://{bucket}/red/step 1+/{name}" for name in ("model.onnx", "model.onnx.data")]
        oracle.assert_equivalent(original, onnx.load_from_string(post(red, both).content))
        problem(post(blue, both), 403)
        problem(post(red, f"s3://{bucket}/red-private/model.onnx"), 403)
        problem(post(red, f"s3://{cluster.bucket}/{cluster.blobs()[0]}"), 403)
        problem(post(red, f"s3://{bucket}/red/../red-private/model.onnx"), 400)
        problem(post(red, f"{minio.url}/{bucket}/red-private/model.onnx"), 400)
        assert "does not exist" in problem(post(red, f"s3://{bucket}/red/%2e%2e/red-private/model.onnx"), 422)


def test_an_outage_of_either_store_gives_503_and_loses_nothing(cluster, postgres, minio):
    with cluster.daemon("--workers", 0, name="front") as front, ThreadPoolExecutor() as pool:
        waiting = pool.submit(front.optimize, numbered(1))
        eventually(lambda: front.metrics()["queue_depth"] == 1, "the job")
        with cluster.daemon(name="back") as back:
            assert number_in(waiting.result().content) == 1
            for server, stop in ((postgres, postgres.crash), (minio, minio.kill)):
                stop()
                try:
                    refused = back.optimize(numbered(2))
                    assert "127.0.0.1" not in problem(refused, 503) and "Retry-After" in refused.headers
                    assert (back.get("/readyz").status_code, back.get("/healthz").status_code) == (503, 200)
                    assert back.metrics()["database_up"] == (server is minio)
                finally:
                    server.start()
            assert number_in(back.optimize(numbered(2)).content) == 2
            assert len(back.get("/jobs").json()["jobs"]) == 2


def test_wrong_s3_credentials_stop_the_start(cluster):
    daemon = cluster.daemon()
    daemon.environment["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"
    assert "SignatureDoesNotMatch" in daemon.refusal_to_start().stderr


def test_a_short_fault_run(cluster):
    fault_run(cluster, 60)


def test_a_listed_prefix_does_not_open_the_store_inside_it(cluster):
    with cluster.daemon("--s3-sources", f"s3://{cluster.bucket}") as daemon:
        daemon.optimize(numbered(1))
        for key in cluster.blobs():
            problem(daemon.post("/optimize", json={"model": {"s3": f"s3://{cluster.bucket}/{key}"}}), 403)
        assert cluster.blobs()
