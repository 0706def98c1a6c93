"""A command leaves whole outputs or none, and never harms what it reads."""

import itertools
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import tarfile
import time

import onnx
import pytest
from support import models, oracle
from support.program import BINARY, TIMEOUT


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def split_model(tmp_path):
    return models.save(models.wasteful(), tmp_path / "model.onnx", data="model.onnx.data")


@pytest.mark.parametrize("flags", [[], ["--external-data"]])
def test_out_may_be_in(graphlathe, split_model, tmp_path, flags):
    split_model.chmod(0o600)
    graphlathe("optimize", split_model, split_model, *flags)
    assert oracle.operators(split_model).total() == 2
    oracle.assert_equivalent(models.wasteful(), split_model)
    assert split_model.stat().st_mode & 0o777 == 0o600
    assert set(contents(tmp_path)) == {"model.onnx", "model.onnx.data"}


def test_out_may_be_in_the_folder_that_is_read(graphlathe, split_model, tmp_path):
    graphlathe("optimize", ".", "lean.onnx")
    oracle.assert_equivalent(split_model, tmp_path / "lean.onnx")


def test_an_archive_leaves_nothing_unpacked(graphlathe, split_model, tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        for name in ("model.onnx", "model.onnx.data"):
            archive.add(tmp_path / name, f"export/{name}")
    before = set(contents(tmp_path))
    graphlathe("optimize", "model.tar.gz", "lean.onnx")
    assert set(contents(tmp_path)) == before | {"lean.onnx"}


@pytest.mark.parametrize(
    "arguments",
    [
        ["renamed.onnx", "model.onnx", "--external-data"],
        ["renamed.onnx", "lean.onnx", "--external-data", "model.onnx.data"],
        ["renamed.onnx", "lean.onnx", "--external-data", "renamed.onnx"],
        ["renamed.onnx", "lean.onnx", "--external-data", "lean.onnx"],
        ["renamed.onnx", "model.onnx.data"],
        ["renamed.onnx", "lean.onnx", "--report", "renamed.onnx"],
        ["renamed.onnx", "lean.onnx", "--report", "model.onnx.data"],
        ["renamed.onnx", "lean.onnx", "--report", "./lean.onnx"],
    ],
)
def test_no_output_replaces_a_file_that_is_needed(graphlathe, split_model, tmp_path, arguments):
    split_model.rename(tmp_path / "renamed.onnx")
    before = contents(tmp_path)
    assert "another" in graphlathe.refuses("optimize", *arguments)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("make", [os.link, shutil.copy])
@pytest.mark.parametrize("source", ["other.onnx", "model.onnx", "unrelated/model.onnx"])
def test_another_models_weights_are_not_replaced(graphlathe, split_model, tmp_path, make, source):
    make(split_model, tmp_path / "other.onnx")
    (tmp_path / "unrelated").mkdir()
    models.save(models.wasteful(40), tmp_path / "unrelated/model.onnx")
    before = contents(tmp_path)
    refusal = graphlathe.refuses("optimize", source, "model.onnx", "--external-data")
    assert ("this job" if source == "other.onnx" else "other.onnx") in refusal
    assert contents(tmp_path) == before
    graphlathe("optimize", source, "model.onnx", "--external-data", "new.data")
    oracle.assert_equivalent(models.wasteful(), tmp_path / "other.onnx")


def test_a_link_to_out_follows_it(graphlathe, split_model, tmp_path):
    (tmp_path / "latest.onnx").symlink_to("model.onnx")
    (tmp_path / "broken.onnx").write_bytes(split_model.read_bytes()[:-9])
    os.mkfifo(tmp_path / "pipe")
    assert "another" in graphlathe.refuses("optimize", "latest.onnx", "latest.onnx", "--external-data=model.onnx.data")
    graphlathe("optimize", "latest.onnx", "model.onnx", "--external-data")
    oracle.assert_equivalent(models.wasteful(), tmp_path / "latest.onnx")


@pytest.mark.parametrize("name", ["a\\b.onnx", "C:\\lean.onnx", "..\\lean.onnx", "a..b.onnx", "two words é.onnx"])
def test_any_name_for_out_reads_back(graphlathe, split_model, tmp_path, name):
    graphlathe("optimize", split_model, name, "--external-data")
    graphlathe("verify", split_model, name)
    oracle.assert_equivalent(split_model, onnx.load(tmp_path / name))


@pytest.mark.parametrize("victim", ["model.onnx", "model.onnx.data"])
@pytest.mark.parametrize("harm", ["shorten", "overwrite"])
def test_an_input_that_changes_during_the_run_is_named(tmp_path, victim, harm):
    data = "model.onnx.data" if victim.endswith("data") else None
    graph = """g (float[64,64] x) => (float[64,64] y) <int64 trips = {3000}, bool yes = {1}> {
        copied = Identity(x)
        y = Loop(trips, yes, copied) <body = step (int64 i, bool go, float[64,64] a) => (bool on, float[64,64] b) {
            on = Identity(go) product = MatMul(a, w) b = Sin(product) }> }"""
    model = models.save(models.parse(graph, w=(64, 64)), tmp_path / "model.onnx", data)
    names, command = set(contents(tmp_path)), [BINARY, "optimize", model, tmp_path / "lean.onnx"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob(".graphlathe-*/model.onnx")):
            assert process.poll() is None
            time.sleep(0.002)
        with (tmp_path / victim).open("r+b") as file:
            file.seek(0 if harm == "shorten" else 8000)
            file.truncate() if harm == "shorten" else file.write(bytes(4))
        assert f"{victim} changed while it was being read" in process.stderr.read()
    assert (process.returncode, set(contents(tmp_path))) == (2, names)


def test_a_link_is_replaced_and_its_target_is_not(graphlathe, split_model, tmp_path):
    (tmp_path / "link.onnx").symlink_to(split_model)
    original = split_model.read_bytes()
    graphlathe("optimize", split_model, "link.onnx")
    assert split_model.read_bytes() == original
    assert oracle.operators(tmp_path / "link.onnx").total() == 2


def test_a_pipe_is_written_to_and_not_replaced(graphlathe, split_model):
    done = graphlathe("optimize", split_model, "/dev/fd/1", text=False)
    oracle.assert_equivalent(split_model, onnx.load_from_string(done.stdout))
    assert b"verified" in done.stderr


def test_a_refusal_keeps_the_earlier_output(graphlathe, split_model, tmp_path):
    (tmp_path / "lean.onnx").write_text("earlier")
    before = contents(tmp_path)
    graphlathe.refuses("optimize", split_model, "lean.onnx", "--outputs", "nowhere")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("calls", "step"), [("files", 1), ("malloc", 13)])
def test_each_call_may_fail(split_model, tmp_path, failing_calls, calls, step):
    """tests/unit/shortage_test.c does this to the job. Here the command replaces both files of its own input."""
    command = [BINARY, "optimize", split_model, split_model, "--external-data", "--report", "report", "--threads", "1"]
    before = contents(tmp_path)

    def attempt(doomed):
        for name, data in before.items():
            (tmp_path / name).write_bytes(data)
        environment = {"LD_PRELOAD": failing_calls, f"FAIL_{calls.upper()}": str(doomed)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
        left = contents(tmp_path)
        if left.pop("report", None) is not None:
            assert json.loads((tmp_path / "report").read_text())["verification"]["status"] == "verified"
            (tmp_path / "report").unlink()
        return done, left

    whole, failures = attempt(-1)[1], 0
    assert whole.keys() == before.keys() and whole != before
    for doomed in itertools.count(0, step):
        done, left = attempt(doomed)
        if "injected" not in done.stderr:
            break
        assert done.returncode in (0, 2, 4), (doomed, done.stderr)
        assert left == whole or (done.returncode and left == before), (doomed, done.stderr)
        assert not done.returncode or re.search("memory|No space", done.stderr), (doomed, done.stderr)
        failures += done.returncode > 0
    assert failures > 10


def test_a_write_that_fails_keeps_the_input(graphlathe, split_model, tmp_path):
    before = contents(tmp_path)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    done = graphlathe("optimize", split_model, split_model, code=4, preexec_fn=limit_file_size)
    assert "too large" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(tmp_path, ending):
    model = models.save(models.slow(), tmp_path / "model.onnx")
    before = contents(tmp_path)
    command = [BINARY, "optimize", model, model]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL)) as process:
        while not list(tmp_path.glob(".graphlathe-*/model.onnx")):
            assert process.poll() is None
            time.sleep(0.005)
        os.kill(process.pid, ending)
    assert process.returncode == -ending
    assert contents(tmp_path) == before
