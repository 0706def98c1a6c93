"""What each schema version stored opens whole. saved_stores.py makes the samples."""

import json
import subprocess
import tarfile

import pytest
from support.daemon import eventually

from service.samples import flip_a_bit, number_in, numbered, problem
from service.saved_stores import FOLDER, answers_of
from service.stores import ClusterStore, LocalStore

ARCHIVES = sorted(FOLDER.glob("schema-*.tar.xz"))


@pytest.fixture(
    params=[(archive, engine) for archive in ARCHIVES for engine in ("sqlite", "postgres")],
    ids=lambda case: f"{case[0].name.split('.')[0]}-{case[1]}",
)
def old(request, tmp_path):
    """A store, with `answers` and with `cases`: the id of each job by its label."""
    archive, engine = request.param
    with tarfile.open(archive) as saved:
        saved.extractall(tmp_path)
    data = (tmp_path / engine).rename(tmp_path / "data")
    store = LocalStore(tmp_path)
    if engine == "postgres":
        postgres = request.getfixturevalue("postgres")
        store = ClusterStore(tmp_path, postgres, request.getfixturevalue("minio"))
        dump = "".join(line for line in (data / "jobs.sql").open() if "restrict " not in line[:12])  # for any psql
        dump = dump.replace("public.", f"{store.schema}.")
        command = [postgres.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", store.database]
        subprocess.run(command, input=dump, text=True, check=True, capture_output=True)
        for blob in data.glob("blobs/*/*"):
            store.write(blob.name, blob.read_bytes())
    store.answers = json.loads((data / "answers.json").read_text())
    store.cases = {answer["job"]["labels"]["case"]: job for job, answer in store.answers.items()}
    store.size = sum(blob.stat().st_size for blob in data.glob("blobs/*/*"))
    return store


def stored_bytes(daemon):
    return daemon.get("/status").json()["tenant"]["stored_bytes"]


def test_an_old_store_opens_whole(old):
    with old.daemon("--workers", 0) as daemon:
        eventually(lambda: stored_bytes(daemon) >= old.size, "the old files to be counted")
        answers = answers_of(daemon)
        assert list(answers) == list(old.answers)
        for job, then in old.answers.items():
            assert answers[job]["files"] == then["files"]
            assert answers[job]["job"].items() >= then["job"].items()
        assert len(daemon.get("/jobs?labels=équipe=é&q=réseau").json()["jobs"]) == 2
    with old.daemon() as daemon:
        for case in ("queued", "follower"):
            assert daemon.finished(old.cases[case])["state"] == "succeeded"
            assert number_in(daemon.get(f"/jobs/{old.cases[case]}/model").content) == 3
        assert daemon.submit(numbered(3), {"Idempotency-Key": "queued"}, labels="case=queued") == old.cases["queued"]
        assert not daemon.events("stored file damaged")
        for job in old.answers:
            daemon.delete(f"/jobs/{job}")
        eventually(lambda: not old.blobs() and stored_bytes(daemon) == 0, "everything to go")


@pytest.mark.parametrize("old", [(ARCHIVES[0], "sqlite"), (ARCHIVES[0], "postgres")], indirect=True)
def test_damage_from_before_the_upgrade_is_found(old):
    for case, role, index in (("plain", "result", 0), ("external", "result", 1), ("queued", "model", 0)):
        old.harm(old.blob_of(old.cases[case], role, index), flip_a_bit)
    with old.daemon() as daemon:
        assert "damaged" in daemon.finished(old.cases["queued"])["error"]["detail"]
        assert number_in(daemon.get(f"/jobs/{old.cases['reused']}/model").content) == 1
        assert daemon.get(f"/jobs/{old.cases['external']}/model").ok
        problem(daemon.get(f"/jobs/{old.cases['failed']}/model"), 409)
        assert daemon.metrics()["damaged_files_total"] == 3
        eventually(lambda: len(daemon.events("job run again")) == 2, "both repairs to be told of")


def test_the_newest_schema_has_a_sample(local):
    with local.daemon("--workers", 0):
        (version,) = local.execute("SELECT version FROM graphlathe_schema")
    assert {archive.name for archive in ARCHIVES} == {f"schema-{n + 1}.tar.xz" for n in range(int(version))}


@pytest.mark.parametrize("old", [(ARCHIVES[0], "postgres")], indirect=True)
def test_a_second_role_starts_once_the_owner_has_upgraded(old):
    old.execute(f"CREATE ROLE second LOGIN; GRANT USAGE ON SCHEMA {old.schema} TO second")
    old.execute(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {old.schema} TO second")
    second = old.daemon("--database", old.database.replace("tester@", "second@"), name="second")
    assert "as their owner" in second.refusal_to_start().stderr
    with old.daemon(), second:
        assert second.get("/readyz").ok and number_in(second.optimize(numbered(7)).content) == 7
