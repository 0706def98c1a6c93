"""The Python package, against the real daemon and the real program."""

import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import onnx
import pytest
import requests
from support import caffe, models, oracle
from support.daemon import Daemon
from support.program import ROOT
from support.saved_cases import unpacked

from graphlathe import Client, InputError, JobCancelledError, ServiceError, VerificationError, command

UNKNOWN_OPERATOR = """<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>
    g (float[2] x) => (float[2] y) { a = Identity(x) b = Sin(a) y = custom.Mystery(b) }"""


@pytest.fixture
def client(daemon_url):
    return Client(daemon_url)


@pytest.fixture
def split_model(tmp_path):
    return models.save(models.wasteful(256), tmp_path / "model.onnx", data="model.onnx.data")


@pytest.fixture
def optimize(lathe):
    return lathe.optimize


@contextmanager
def breaking_proxy(url, allowances):
    """Passes requests on, but cuts the first answer to each `allowances` key after that many bytes."""
    seen = []

    def forward(source, target):
        with suppress(OSError):
            while block := source.recv(65536):
                target.sendall(block)

    def serve(near):
        with near, socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as far, suppress(OSError):
            head = near.recv(65536)
            seen.append(head)
            left = next((allowances.pop(key) for key in list(allowances) if key in head), sys.maxsize)
            far.sendall(head)
            threading.Thread(target=forward, args=(near, far), daemon=True).start()
            while (block := far.recv(65536)) and len(block) < left:
                near.sendall(block)
                left -= len(block)
            near.shutdown(socket.SHUT_RDWR)

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", seen
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("form", ["path", "folder", "bytes", "proto"])
def test_a_model_goes_in_any_form(client, split_model, form):
    proto = onnx.load(split_model)
    given = {"path": split_model, "folder": split_model.parent, "bytes": proto.SerializeToString(), "proto": proto}
    result = client.optimize(given[form], labels={"step": 9}, samples=oracle.random_feed(proto))
    assert (result.status, result.report["after"]["nodes"], result.job["labels"]) == ("verified", 2, {"step": "9"})
    oracle.assert_equivalent(proto, result.load())


def test_external_data_is_named_after_the_saved_model(client, split_model, tmp_path):
    weights = (tmp_path / "model.onnx.data").read_bytes()
    client.optimize(split_model, external_data=True).save(tmp_path / "lean.onnx")
    assert {path.name for path in tmp_path.iterdir()} == {
        "model.onnx",
        "model.onnx.data",
        "lean.onnx",
        "lean.onnx.data",
    }
    assert (tmp_path / "model.onnx.data").read_bytes() == weights
    oracle.assert_equivalent(split_model, tmp_path / "lean.onnx")


def test_saving_spares_the_original_unless_it_is_replaced(client, split_model, tmp_path):
    result = client.optimize(split_model, external_data="model.onnx.data")
    with pytest.raises(InputError, match="the original needs"):
        result.save(tmp_path / "lean.onnx")
    result.save(split_model)
    oracle.assert_equivalent(models.wasteful(256), split_model)


def test_saving_spares_the_weights_of_other_models(client, split_model, tmp_path):
    result = client.optimize(split_model, external_data=True)
    (tmp_path / "kept.onnx").hardlink_to(split_model)
    (tmp_path / "latest.onnx").symlink_to("model.onnx")
    with pytest.raises(InputError, match=r"kept\.onnx needs"):
        result.save(split_model)
    (tmp_path / "kept.onnx").unlink()
    for path in (split_model, tmp_path / "a\\b.onnx"):
        result.save(path)
        oracle.assert_equivalent(models.wasteful(256), onnx.load(path))
    assert (tmp_path / "a_b.onnx.data").exists()


def test_no_file_outside_the_models_folder_is_sent(client, split_model, tmp_path):
    model = onnx.load(split_model, load_external_data=False)
    for weight in model.graph.initializer:
        weight.external_data[0].value = "../model.onnx.data"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        client.optimize(tmp_path / "inner/model.onnx")
    with pytest.raises(InputError, match="pass the model's path"):
        client.optimize(model)


def caffe_pair(folder):
    net = caffe.Net((1, 4))
    net.add("InnerProduct", "num_output: 2", blobs=[(2, 4), (2,)])
    return net.save(folder)


def saved_case(name):
    return lambda folder: unpacked(ROOT / f"tests/formats/cases/{name}.tar.xz", folder)


def onnx_as(name):
    return lambda folder: folder.mkdir() or models.save(models.wasteful(), folder / name, data="w.bin").parent


FOLDERS = {
    "caffe": (caffe_pair, ["net.prototxt", "net.caffemodel"]),
    "onnx": (onnx_as("Net.ONNX"), ["Net.ONNX", "w.bin"]),
    "onnx under another name": (onnx_as("net.bin"), ["net.bin", "w.bin"]),
    "mxnet": (saved_case("mxnet/layers"), ["model-symbol.json", "model-0000.params"]),
    "mindir": (saved_case("mindir/split"), ["model/net_graph.mindir", "model/net_variables/data_0"]),
    "savedmodel": (
        saved_case("tensorflow/variables"),
        [
            f"run/model/{name}"
            for name in ("saved_model.pb", "variables/variables.data-00000-of-00001", "variables/variables.index")
        ],
    ),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_only_the_model_is_sent_from_a_folder(client, tmp_path, kind):
    make, needed = FOLDERS[kind]
    folder = make(tmp_path / "run")
    for name in ("passwords.txt", "config.json", "solver.prototxt", "photo.raw", "backup.zip"):
        (folder / name).write_text("private")
    job = client.job(client.optimize(folder, verify="off").job_id)
    assert [file["name"] for file in job["files"]] == needed
    assert job["name"] == needed[0].removesuffix("/saved_model.pb")


def test_a_folder_whose_model_is_not_clear_is_not_sent(client, tmp_path):
    for name in ("notes.txt", "diary.txt"):
        (tmp_path / name).write_text("private")
    with pytest.raises(InputError, match=r"cannot tell which files .* pass a list"):
        client.optimize(tmp_path)
    for name in ("a.onnx", "b.onnx"):
        models.save(models.wasteful(), tmp_path / name)
    with pytest.raises(InputError, match=r"several models: a\.onnx, b\.onnx"):
        client.optimize(tmp_path)


def test_a_model_can_be_a_list_of_files(optimize, split_model, tmp_path):
    folder = caffe_pair(tmp_path / "caffe")
    assert oracle.operators(optimize([folder / "net.caffemodel", str(folder / "net.prototxt")])) == {"Gemm": 1}
    for files in ([split_model], [tmp_path / "model.onnx.data", split_model]):
        oracle.assert_equivalent(models.wasteful(256), optimize(files))
    with pytest.raises(InputError, match="must name its files"):
        optimize([folder])


def test_progress_covers_both_transfers(daemon_url, split_model):
    heard = []
    Client(daemon_url, progress=heard.append).optimize(split_model).load()
    for stage in ("uploading", "downloading"):
        fractions = [each.fraction for each in heard if each.stage == stage]
        assert fractions == sorted(fractions) and fractions[0] < fractions[-1] == 1


def test_a_wait_can_time_out_and_a_job_be_cancelled(client):
    job_id = client.submit(models.slow())
    with pytest.raises(ServiceError, match="is still") as raised:
        client.wait(job_id, timeout=0.1)
    client.cancel(raised.value.job_id)
    with pytest.raises(JobCancelledError):
        client.wait(job_id)
    client.delete(job_id)
    with pytest.raises(InputError, match="no job"):
        client.job(job_id)


def test_a_lost_answer_makes_no_second_job_and_a_download_resumes(daemon_url, split_model):
    with breaking_proxy(daemon_url, {b"POST /optimize": 0, b"/model HTTP": 150_000}) as (url, seen):
        lean = Client(url).optimize(split_model, labels="test=lost-answer").load()
    oracle.assert_equivalent(split_model, lean)
    assert sum(head.startswith(b"POST") for head in seen) == 2
    assert b"Range: bytes=" in seen[-1]
    assert len(requests.get(f"{daemon_url}/jobs?labels=test=lost-answer", timeout=10).json()["jobs"]) == 1


def test_a_download_that_moves_on_may_break_more_than_once(daemon_url, split_model):
    with breaking_proxy(daemon_url, {b"/model HTTP": 70_000, b"Range: bytes=": 70_000}) as (url, seen):
        lean = Client(url, retry_for=0.01).optimize(split_model).load()
    oracle.assert_equivalent(split_model, lean)
    assert sum(b"/model HTTP" in head for head in seen) == 3


def test_no_secret_is_shown_in_an_error(daemon_url, caplog):
    with pytest.raises(InputError, match="one word") as malformed:
        Client(daemon_url, "team s3cret\nother s3cret", retry_for=0.2).job("any")
    with breaking_proxy(daemon_url, {b"GET": 0}) as (url, _), pytest.raises(ServiceError) as cut:
        Client(f"http://me:s3cret@{url}", retry_for=0).job("any")
    assert "s3cret" not in f"{malformed.value} {cut.value} {caplog.text}"


def test_a_wait_outlasts_a_restart(tmp_path):
    with Daemon(tmp_path, "--workers", 0) as daemon, ThreadPoolExecutor(1) as pool:
        client = Client(daemon.url)
        waiting = pool.submit(client.wait, client.submit(models.wasteful()))
        daemon.kill()
        daemon.start("--listen", daemon.url.removeprefix("http://"), "--workers", 1)
        assert waiting.result().status == "verified"


def test_tokens_and_a_full_queue(tmp_path):
    (tmp_path / "tokens").write_text(f"team {'t' * 32}\n")
    with Daemon(tmp_path, "--token-file", tmp_path / "tokens", "--workers", 0, "--queue-limit", 1) as daemon:
        with pytest.raises(InputError, match="token") as raised:
            Client(daemon.url).submit(models.wasteful(1024))
        assert raised.value.status == 401
        client = Client(daemon.url, "t" * 32, retry_for=0.2)
        client.submit(models.wasteful(4))
        with pytest.raises(ServiceError, match="jobs waiting"):
            client.submit(models.wasteful(5))
    with pytest.raises(ServiceError, match="cannot reach"):
        client.job("any")


def test_optimize_maps_a_proto_to_a_proto(optimize, tmp_path):
    model = models.wasteful()
    (tmp_path / "mine.rules").write_text("rule odd-sine\n  match Sin(Neg(x))\n  emit  Neg(Sin(x))\n")
    lean = optimize(
        model, shapes={"x": (3, None)}, strip=True, rules=tmp_path / "mine.rules", seed=np.int64(3), skip=None
    )
    assert model == models.wasteful()
    assert (len(lean.graph.node), lean.graph.input[0].type.tensor_type.shape.dim[0].dim_value) == (2, 3)
    oracle.assert_equivalent(model, lean, [oracle.random_feed(lean)])


def test_errors_name_the_cause_and_carry_the_report(optimize, tmp_path):
    (tmp_path / "shapes").write_text("\n")
    with pytest.raises(InputError, match="is empty"):
        optimize(models.wasteful(), shapes=tmp_path / "shapes")
    optimize(models.wasteful(), shapes="")
    with pytest.raises(InputError, match=r"did you mean '(--)?verify'"):
        optimize(models.wasteful(), verfy="off")
    with pytest.raises(InputError, match="HTML"):
        optimize(b"<!DOCTYPE html><html></html>")
    with pytest.raises(VerificationError) as raised:
        optimize(models.parse(UNKNOWN_OPERATOR), require="verified")
    assert raised.value.report["verification"]["status"] == "partial"


def test_the_command_serves_a_pipeline_step(daemon_url, split_model, tmp_path, capsys):
    out, report = tmp_path / "lean.onnx", tmp_path / "report.json"

    def submit(model, *words):
        return command.main([str(model), str(out), "--server", daemon_url, "--report", str(report), *words])

    assert submit(models.save(models.parse(UNKNOWN_OPERATOR), tmp_path / "odd.onnx"), "require=verified") == 3
    assert (json.loads(report.read_text())["verification"]["status"], out.exists()) == ("partial", False)
    assert submit(split_model, "outputs=nowhere") == 2
    assert submit(split_model, "shapes=batch=3") == 0
    assert "6 -> 2 nodes, verified" in capsys.readouterr().out
    oracle.assert_equivalent(split_model, out, [oracle.random_feed(out)])
