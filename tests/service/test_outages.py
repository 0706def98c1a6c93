"""Stores that hang, are damaged, or are set up in other ways than ours."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import models
from support.daemon import ASYNC, Daemon, eventually

from service.samples import endless, job_process, number_in, numbered, problem
from service.servers import Postgres, frozen
from service.stores import ClusterStore

# A probe that waited for the store would take 10 s. The rest is for a slow machine.
PROMPTLY = {"timeout": 8}


def is_ready(daemon):
    return daemon.get("/readyz", **PROMPTLY).status_code == 200


def frozen_backends(folder, postgres, minio):
    database = f"{postgres.new_database()}&application_name=freezing"
    flags = ("--database", database, "--blobs", folder / "blobs", "--lease", "2s")
    with Daemon(folder / "back", *flags, "--workers", 1) as back, ThreadPoolExecutor(4) as pool:
        assert all(answer.ok for answer in pool.map(back.optimize, map(numbered, range(4))))
        backends = postgres.backends("freezing")
        with Daemon(folder / "front", *flags, "--workers", 0) as front, frozen(*backends):
            assert not is_ready(back)
            assert front.finished(front.submit(numbered(9)))["state"] == "succeeded"
            eventually(lambda: is_ready(back), "new connections")
            assert number_in(back.optimize(numbered(10)).content) == 10
    assert "PostgreSQL has not answered" in back.log.read_text()


def frozen_server(folder, postgres, minio):
    with Postgres() as own, ThreadPoolExecutor() as pool:
        flags = ("--database", own.url("postgres"), "--blobs", folder / "blobs", "--workers", 1, "--drain", "0.5s")
        with Daemon(folder, *flags) as daemon:
            job = daemon.submit(endless())
            job_process(daemon)
            with frozen(*own.processes()):
                upload = pool.submit(daemon.optimize, numbered(1))
                assert not is_ready(daemon) and daemon.get("/healthz", **PROMPTLY).ok
                assert "graphlathe_database_up 0" in daemon.get("/metrics", **PROMPTLY).text
                problem(upload.result(), 503)
                daemon.process.terminate()
                assert daemon.process.wait(60) == 0
            assert daemon.start("--workers", 0).job(job)["state"] == "queued"


def frozen_s3(folder, postgres, minio):
    flags = ("--blobs", f"s3://{minio.new_bucket()}", "--s3-endpoint", minio.url, "--workers", 1)
    with Daemon(folder, *flags, environment=minio.credentials) as daemon, ThreadPoolExecutor() as pool:
        job = daemon.finished(daemon.submit(numbered(1)))["id"]
        with frozen(minio.process.pid):
            asked = [
                pool.submit(daemon.post, "/optimize", body, timeout=60)
                for body in (numbered(1), numbered(2), bytes(30 << 20))
            ]
            asked.append(pool.submit(daemon.get, f"/jobs/{job}/model", timeout=60))
            assert not is_ready(daemon)
            assert "graphlathe_files_up 0" in daemon.get("/metrics", **PROMPTLY).text
            for answer in asked:
                assert "try again" in problem(answer.result(), 503)
        eventually(lambda: is_ready(daemon), "S3 to be back")
        assert number_in(daemon.get(f"/jobs/{job}/model").content) == 1
        assert not daemon.events("stored file damaged")


def test_stores_that_hang(tmp_path, postgres, minio):
    """Each case lasts as long as the daemon's deadlines, so they run side by side."""
    with ThreadPoolExecutor() as pool:
        cases = [
            pool.submit(case, tmp_path / case.__name__, postgres, minio)
            for case in (frozen_backends, frozen_server, frozen_s3)
        ]
    for case in cases:
        case.result()


def test_a_removed_scratch_folder_is_made_again(local):
    with local.daemon() as daemon:
        scratch = daemon.data / "graphlathe-scratch"
        shutil.rmtree(scratch)
        assert number_in(daemon.optimize(numbered(1)).content) == 1
        job = daemon.submit(models.slow(3000))
        with frozen(job_process(daemon)):
            shutil.rmtree(scratch)
        assert daemon.finished(job)["state"] == "succeeded"
        eventually(lambda: not any(scratch.iterdir()), "the job's folder to go")
        scratch.rmdir()
        scratch.write_text("in the way")
        problem(daemon.optimize(numbered(2)), 503)
        assert not is_ready(daemon)
        scratch.unlink()
        assert is_ready(daemon) and number_in(daemon.optimize(numbered(2)).content) == 2


@pytest.mark.parametrize("table", ["jobs", "jobs_by_cache_key", "job_labels", "loose_blobs", "blobs"])
def test_damaged_pages_end_readiness(local, table):
    with local.daemon() as daemon:
        daemon.optimize(numbered(1), labels="a=b")
    (page,), (size,) = (
        local.execute(f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'"),
        local.execute("PRAGMA page_size"),
    )
    with local.daemon("--workers", 0) as daemon, (daemon.data / "jobs.sqlite").open("r+b") as file:
        file.seek((int(page) - 1) * int(size))
        file.write(b"\xff" * int(size))
        file.flush()
        local.execute("CREATE TABLE unrelated (a)")  # makes the daemon forget the pages that it has read
        problem(daemon.optimize(numbered(2), ASYNC, labels="a=b"), 503)
        assert not is_ready(daemon) and "SQLite" in daemon.events("not ready")[0]["detail"]


def test_a_removed_job_store_ends_readiness(local):
    with local.daemon("--workers", 0) as daemon:
        (daemon.data / "jobs.sqlite").unlink()
        assert not is_ready(daemon)


def test_a_database_that_takes_no_writes_ends_readiness(cluster):
    with cluster.daemon("--workers", 0) as daemon:
        cluster.execute("ALTER TABLE jobs ADD CONSTRAINT nothing CHECK (false)")
        assert not is_ready(daemon)
        cluster.execute("ALTER TABLE jobs DROP CONSTRAINT nothing")
        assert is_ready(daemon) and daemon.get("/jobs").json()["jobs"] == []


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1251"])
def test_any_name_in_any_encoding(tmp_path, postgres, minio, encoding):
    cluster = ClusterStore(tmp_path, postgres, minio, postgres.whole_database(f"ENCODING '{encoding}' LOCALE 'C'"))
    with cluster.daemon() as daemon:
        name = "模型 é😀.onnx"
        answer = daemon.post("/optimize?labels=队=é", files={"model": (name, numbered(1))})
        assert number_in(answer.content) == 1
        (job,) = daemon.get("/jobs?q=模型 é&labels=队=é").json()["jobs"]
        assert (job["name"], job["files"][0]["name"], job["labels"]) == (name, name, {"队": "é"})
        assert "'输出'" in problem(daemon.optimize(numbered(1), outputs="输出"), 400)
        if encoding == "LATIN1":  # as schema 1 stored it
            assert cluster.execute("SELECT count(*) FROM jobs WHERE strpos(name, chr(233)) > 0") == ["1"]
