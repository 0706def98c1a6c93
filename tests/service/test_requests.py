"""The forms that a request can take, and the ways in which it can be wrong."""

import base64
import gzip
import hashlib
import io
import json
import random
import shutil
import socket
import subprocess
import tarfile
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnx
import pytest
from support import models, oracle
from support.daemon import ASYNC, eventually

from service.samples import number_in, numbered, problem

JSON = {"Accept": "application/json"}
HEADER = '<ir_version: 9, opset_import: ["" : 18]>'
RELU = f"{HEADER} g (float[4] x) => (float[4] y) {{ y = Relu(x) }}"
ABS = RELU.replace("Relu", "Abs")


def raw_exchange(daemon, request):
    address = urlsplit(daemon.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(request)
        return connection.recv(4096).decode()


def test_curl_sends_a_model_with_its_weights_file(daemon, tmp_path):
    original = models.save(models.wasteful(), tmp_path / "model.onnx", data="model.onnx.data")
    command = ["curl", "-fsS", "-F", "model=@model.onnx", "-F", "model=@model.onnx.data", "-o", "lean.onnx", "-D", "-"]
    headers = subprocess.run([*command, f"{daemon.url}/optimize"], cwd=tmp_path, check=True, capture_output=True).stdout
    assert b"Graphlathe-Verification: verified" in headers
    assert oracle.operators(tmp_path / "lean.onnx").total() == 2
    oracle.assert_equivalent(original, tmp_path / "lean.onnx")


def test_a_missing_weights_file_shows_the_curl_line_and_no_server_path(daemon, tmp_path):
    path = models.save(models.wasteful(), tmp_path / "net.onnx", data="net.onnx.data")
    detail = problem(daemon.post("/optimize", files={"model": (path.name, path.read_bytes())}), 422)
    assert "-F model=@net.onnx -F model=@net.onnx.data" in detail
    assert str(daemon.data) not in detail


@pytest.mark.parametrize("top", ["", "export/", "./", "/home/me/", "C:\\export\\"])
def test_file_names_keep_their_folders(daemon, tmp_path, top):
    (tmp_path / "weights").mkdir()
    path = models.save(models.wasteful(), tmp_path / "model.onnx", data="weights/all.bin")
    parts = [("model", (f"{top}{name}", (tmp_path / name).read_bytes())) for name in ("model.onnx", "weights/all.bin")]
    answer = daemon.post("/optimize", files=parts)
    assert answer.status_code == 200, answer.text
    oracle.assert_equivalent(path, onnx.load_from_string(answer.content))


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["../model.onnx"], "leads out"),
        (["a/..\\..\\model.onnx"], "leads out"),
        (["model.onnx", "./model.onnx"], "two 'model' parts"),
        (["w", "w/all.bin"], "two 'model' parts"),
        (["w/all.bin", "w"], "two 'model' parts"),
        (["."], "not a file's name"),
    ],
)
def test_unsafe_file_names_are_refused(daemon, names, words):
    assert words in problem(daemon.post("/optimize", files=[("model", (name, numbered(0))) for name in names]), 400)


@pytest.mark.parametrize("media_type", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_a_raw_body_of_any_type(daemon, media_type):
    assert number_in(daemon.optimize(numbered(1), {"Content-Type": media_type}).content) == 1


def test_a_chunked_body(daemon):
    model = numbered(2)
    assert number_in(daemon.post("/optimize", iter([model[:9], model[9:]])).content) == 2


def test_json_bodies(daemon):
    first = daemon.post("/optimize", json={"model": {"base64": base64.b64encode(numbered(3)).decode()}})
    assert number_in(first.content) == 3
    again = {"model": {"job": first.headers["Graphlathe-Job"]}, "options": {"passes": ["none"]}}
    assert oracle.operators(onnx.load_from_string(daemon.post("/optimize", json=again).content))["Abs"] == 1
    with_bom = "\ufeff" + json.dumps({"model": {"text": RELU}})
    answer = daemon.post("/optimize", with_bom.encode(), headers={"Content-Type": "Application/JSON; charset=utf-8"})
    assert oracle.operators(onnx.load_from_string(answer.content)) == {"Relu": 1}


def test_options_come_from_the_query_a_part_and_fields(daemon):
    parts = {"model": ("m.onnx", numbered(4)), "options": (None, '{"seed": 7}'), "verify": (None, "off")}
    job = daemon.post("/optimize?strip&keep=a&keep=k", files=parts, headers=JSON).json()
    assert job["options"] == {"seed": 7, "verify": "off", "strip": True, "keep": ["a", "k"]}
    assert job["report"]["verification"]["status"] == "unverified"


def test_samples_may_share_a_name(daemon):
    sample = io.BytesIO()
    np.savez(sample, x=np.ones((2, 4), np.float32))
    parts = [("samples", ("in.npz", sample.getvalue()))] * 2 + [("model", ("m.onnx", numbered(5)))]
    job = daemon.post("/optimize", files=parts, headers=JSON).json()
    assert (job["state"], job["name"]) == ("succeeded", "m.onnx")
    assert [file["role"] for file in job["files"]] == ["model", "samples", "samples"]


@pytest.mark.parametrize("name", ["true", "weights.bin", pytest.param("w" * 150, id="long")])
def test_external_data_comes_as_a_tar(daemon, tmp_path, name):
    answer = daemon.optimize(models.wasteful(), external_data=name)
    assert answer.headers["Content-Type"] == "application/x-tar"
    with tarfile.open(fileobj=io.BytesIO(answer.content)) as archive:
        assert archive.getnames() == ["model.onnx", "model.onnx.data" if name == "true" else name]
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    oracle.assert_equivalent(models.wasteful(), tmp_path / "model.onnx")
    assert daemon.get(f"/jobs/{answer.headers['Graphlathe-Job']}/graph").status_code == 200


@pytest.mark.parametrize("name", ["model.onnx", "Model.ONNX"])
def test_external_data_cannot_take_the_models_place_in_the_tar(daemon, name):
    assert "another name" in problem(daemon.optimize(models.wasteful(), external_data=name), 400)


def test_prefer(daemon):
    accepted = daemon.optimize(numbered(6), ASYNC)
    assert accepted.status_code == 202
    assert accepted.headers["Location"] == f"/jobs/{accepted.json()['id']}"
    assert number_in(daemon.optimize(numbered(7), {"Prefer": "respond-async, wait=100"}).content) == 7


def test_a_mismatch_keeps_its_counterexample(daemon):
    job = daemon.post("/verify", files={"a": ("a.onnxtxt", RELU), "b": ("b.onnxtxt", ABS)}).json()
    assert (job["state"], job["report"]["verification"]["status"]) == ("succeeded", "mismatch")
    assert job["has_counterexample"]
    assert np.load(io.BytesIO(daemon.get(f"/jobs/{job['id']}/counterexample").content))["x"].min() < 0
    assert "Abs" in daemon.get(f"/jobs/{job['id']}/graph?side=after").text
    assert "makes none" in problem(daemon.get(f"/jobs/{job['id']}/model"), 404)
    same = daemon.post("/verify", json={"a": {"text": RELU}, "b": {"text": RELU}})
    assert same.headers["Graphlathe-Verification"] == "verified"


def test_a_job_that_fails_verification_keeps_its_report(daemon):
    text = """<ir_version: 9, opset_import: ["" : 18, "vendor" : 1]>
        g (float[4] x) => (float[4] y) { a = vendor.Secret(x) y = Relu(a) }"""
    answer = daemon.optimize(models.parse(text), require="verified")
    problem(answer, 422)
    job = daemon.job(answer.json()["job"])
    assert (job["state"], job["error"]["code"]) == ("failed", "unchecked")
    assert job["report"] == answer.json()["report"]
    assert job["report"]["verification"]["status"] != "verified"
    assert "failed" in problem(daemon.get(f"/jobs/{job['id']}/model"), 409)


@pytest.mark.parametrize(
    ("request_parts", "status", "words"),
    [
        ({"data": b""}, 422, "empty"),
        ({"data": b"model.onnx"}, 422, "put @ before it"),
        ({"data": b"<!DOCTYPE html><html></html>"}, 422, "HTML"),
        ({"data": b"x", "params": {"sed": 1}}, 400, "did you mean 'seed'"),
        ({"data": b"x", "params": "keep=%FF"}, 400, "UTF-8"),
        ({"data": b"x", "params": "keep=a%00b"}, 400, "NUL"),
        ({"data": b"x", "headers": {"Idempotency-Key": "k" * 256}}, 400, "Idempotency-Key"),
        ({"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": {"file": ("m.onnx", b"x")}}, 400, "-F model=@FILE"),
        ({"files": {"seed": (None, "1")}}, 400, "no 'model' part"),
        ({"files": {"model": b"x", "options": (None, "{seed: 1}")}}, 400, "not valid JSON"),
        ({"files": {"model": b"x", "rules": ("r", "rule".encode("utf-16"))}}, 400, "UTF-8"),
        ({"files": {"model": b"x", "rules": ("r", "#" * (2 << 20))}}, 413, "1 MiB"),
        ({"files": [("model", (f"{i}", b"x")) for i in range(4097)]}, 413, "4096 files"),
        ({"json": []}, 400, "JSON object"),
        ({"json": {}}, 400, "base64"),
        ({"json": {"model": {"base64": "@@"}}}, 400, "not base64"),
        ({"json": {"model": {"job": "0" * 24}}}, 404, "no job"),
        ({"json": {"model": {"s3": "s3://bucket/m.onnx"}}}, 403, "allows nothing"),
        ({"json": {"model": {"text": RELU}, "seed": 1}}, 400, "unknown member 'seed'"),
        ({"json": {"model": {"text": RELU}, "options": {"seed": 1}}, "params": {"seed": 2}}, 400, "twice"),
        ({"json": {"model": {"text": " " * (17 << 20)}}}, 413, "16 MiB"),
        ({"json": {"options": [{}] * 150_000}}, 413, "values"),
    ],
)
def test_a_bad_request_is_told_why(daemon, request_parts, status, words):
    assert words in problem(daemon.post("/optimize", **request_parts), status)


def test_a_truncated_form_makes_no_job(daemon):
    body = b'--edge\r\nContent-Disposition: form-data; name="model"; filename="m.onnx"\r\n\r\n' + numbered(8)
    headers = {"Content-Type": 'multipart/form-data; boundary="edge"'}
    assert "truncated" in problem(daemon.post("/optimize", body, headers=headers), 400)
    assert number_in(daemon.post("/optimize", body + b"\r\n--edge--", headers=headers).content) == 8


PART = b'Content-Disposition: form-data; name="model"; filename="m.onnx"'
DOTNET = b"Content-Type: application/octet-stream\r\nContent-Disposition: form-data; name=model; filename="


@pytest.mark.parametrize(
    ("parameters", "before", "headers", "after", "name"),
    [
        ('boundary="edge"', b"", DOTNET + b"m.onnx; filename*=utf-8''m.onnx", b"\r\n", "m.onnx"),
        ("boundary=edge", b"", DOTNET + b"\"=?utf-8?B?w6k=?=\"; filename*=utf-8''%C3%A9%00", b"", "é%00"),
        ("boundary=edge; charset=UTF-8", b"", PART, b"\r\n", "m.onnx"),
        ('charset="a;boundary=x";BOUNDARY = edge ', b"", PART, b"\r\n\r\n", "m.onnx"),
        ("boundary=edge", b"A preamble.\r\n", PART, b" \r\nAn epilogue.\r\n--edge\r\n", "m.onnx"),
        ("boundary=edge", b"", rb'content-disposition:form-data;filename="a\"b;c";NAME=model', b"", 'a"b;c'),
        ("boundary=edge", b"--edge \r\nContent-Disposition: form-data; name=seed\r\n\r\n", PART, b"", "m.onnx"),
    ],
)
def test_other_clients_forms(daemon, parameters, before, headers, after, name):
    body = before + b"--edge\r\n" + headers + b"\r\n\r\n" + numbered(8) + b"\r\n--edge--" + after
    kind = JSON | {"Content-Type": f"multipart/form-data; {parameters}"}
    for sent in (body, (body[i : i + 1] for i in range(len(body)))):
        (file,) = daemon.post("/optimize", sent, headers=kind).json()["files"]
        assert (file["name"], file["sha256"]) == (name, hashlib.sha256(numbered(8)).hexdigest())


def test_a_damaged_archive_is_refused(daemon):
    packed = bytearray(gzip.compress(models.wasteful().SerializeToString(), 0))
    packed[5000] ^= 1
    assert "damaged" in problem(daemon.optimize(bytes(packed)), 422)


def test_head_has_no_body(daemon):
    job, address = daemon.finished(daemon.submit(numbered(1)))["id"], urlsplit(daemon.url)
    for path in (f"/jobs/{job}/events", f"/jobs/{job}/model", f"/jobs/{job}/graph", "/metrics", "/nowhere"):
        with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
            asking = f"{path} HTTP/1.1\r\nHost: localhost\r\n"
            connection.sendall(f"HEAD {asking}\r\nHEAD {asking}Connection: close\r\n\r\n".encode())
            first, second, rest = connection.makefile("rb").read().split(b"\r\n\r\n")
            assert first.startswith(b"HTTP/1.1") and second.startswith(b"HTTP/1.1") and not rest


def test_a_refusal_comes_before_the_body_if_the_client_asks(daemon):
    head = b"POST /optimize?sed=1 HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 999\r\n\r\n"
    assert raw_exchange(daemon, head).startswith("HTTP/1.1 400")


@pytest.mark.parametrize("second", [b"Content-Length: 5", b"Transfer-Encoding: chunked"])
def test_two_lengths_are_refused(daemon, second):
    head = b"POST /optimize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n" + second + b"\r\n\r\n"
    assert raw_exchange(daemon, head).startswith("HTTP/1.1 400")


def test_wrong_addresses(daemon):
    assert "did you mean '/optimize'" in problem(daemon.post("/optimise"), 404)
    assert "POST" in problem(daemon.get("/optimize"), 405)
    assert daemon.request("PUT", "/jobs/x").headers["Allow"] == "GET, HEAD, DELETE"
    assert "-F a=@FILE" in problem(daemon.post("/verify", numbered(0)), 415)
    assert "did you mean 'state'" in problem(daemon.get("/jobs?status=failed"), 400)
    for query in ("state=done", "limit=0", "limit=501", "cursor=x", "labels=run", "labels=", "kind=graph"):
        problem(daemon.get(f"/jobs?{query}"), 400)


def test_catalogues(daemon, graphlathe):
    assert daemon.get("/passes").json() == json.loads(graphlathe("passes", "--json").stdout)
    assert "verify" in [option["name"] for option in daemon.get("/options").json()["options"]]
    assert daemon.get("/readyz").ok


def test_a_client_that_leaves_cancels_nothing(daemon):
    address, model = urlsplit(daemon.url), numbered(9)
    with socket.create_connection((address.hostname, address.port)) as connection:
        head = f"POST /optimize?labels=left=1 HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(model)}\r\n\r\n"
        connection.sendall(head.encode() + model)
    (job,) = eventually(lambda: daemon.get("/jobs?labels=left=1").json()["jobs"], "the job")
    assert daemon.finished(job["id"])["state"] == "succeeded"


def test_parts_arrive_byte_for_byte_however_the_body_is_cut(local):
    chance, lures = random.Random(0), [b"\r", b"\r\n", b"\r\n--", b"\r\n--edg", b"--edge", b"\0", b"x" * 9000]
    with local.daemon("--workers", 0) as daemon:
        for _ in range(25):
            files = [b"." + b".".join(chance.choices(lures, k=chance.choice([0, 3, 90]))) for _ in range(3)]
            files.insert(chance.randrange(4), b"")
            heading = b'--edge\r\nContent-Disposition: form-data; name="model"; filename="%d"\r\n\r\n'
            body = b"".join(heading % i + file + b"\r\n" for i, file in enumerate(files)) + b"--edge--\r\n"
            cuts = [0, *sorted(chance.sample(range(1, len(body)), 40)), len(body)]
            headers = ASYNC | {"Content-Type": "multipart/form-data; boundary=edge"}
            job = daemon.post("/optimize", (body[a:b] for a, b in pairwise(cuts)), headers=headers).json()
            assert [file["sha256"] for file in job["files"]] == [hashlib.sha256(file).hexdigest() for file in files]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_a_confined_job_unpacks_archives(daemon, tmp_path, kind):
    (tmp_path / "top/modèle").mkdir(parents=True)
    original = models.save(models.wasteful(), tmp_path / "top/modèle/model.onnx", data="model.onnx.data")
    answer = daemon.optimize(Path(shutil.make_archive(tmp_path / "all", kind, tmp_path / "top")).read_bytes())
    assert answer.status_code == 200, answer.text
    oracle.assert_equivalent(original, onnx.load_from_string(answer.content))


def test_a_reports_digest_is_of_the_model_and_not_of_its_archive(daemon):
    model, other = numbered(1), numbered(2)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        entry = tarfile.TarInfo("model.onnx")
        entry.size = len(model)
        archive.addfile(entry, io.BytesIO(model))
    digests = [hashlib.sha256(each).hexdigest() for each in (model, other)]
    for upload in (model, packed.getvalue()):
        report = daemon.post("/verify", files={"a": upload, "b": other}).json()["report"]
        assert [report[side]["sha256"] for side in ("before", "after")] == digests


def test_a_confined_job_uses_threads(local):
    model = models.parse("g (float[512,512] x) => (float[512,512] y) { a = Abs(w) y = MatMul(x, a) }", w=(512, 512))
    with local.daemon("--job-threads", 4) as daemon:
        assert daemon.optimize(model).headers["Graphlathe-Verification"] == "verified"


def test_checking_rules_leaves_no_job(daemon):
    rules = "rule right\n  match Neg(Neg(x))\n  emit x\nrule wrong\n  match Abs(x)\n  emit Relu(x)\n"
    newest = daemon.get("/jobs?limit=1").json()["jobs"]
    for body in ({"data": rules}, {"files": {"rules": ("my.rules", "\ufeff" + rules)}}, {"json": {"rules": rules}}):
        assert [rule["status"] for rule in daemon.post("/rules/check", **body).json()["rules"]] == ["holds", "wrong"]
    assert "line 1" in problem(daemon.post("/rules/check", "rule x y"), 400)
    assert "empty" in problem(daemon.post("/rules/check"), 400)
    assert [job["id"] for job in daemon.get("/jobs?limit=1").json()["jobs"]] == [job["id"] for job in newest]


def test_a_rollback_keeps_its_counterexample_and_is_counted(local):
    parts = {"model": ("m.onnxtxt", ABS), "rules": ("my.rules", "rule wrong\n  match Abs(x)\n  emit Relu(x)\n")}
    with local.daemon() as daemon:
        job = daemon.post("/optimize", files=parts, headers=JSON).json()
        assert (job["state"], job["summary"]["rolled_back"]) == ("succeeded", 1)
        assert np.load(io.BytesIO(daemon.get(f"/jobs/{job['id']}/counterexample").content))["x"].min() < 0
        eventually(lambda: daemon.metrics()["rollbacks_total"] == 1, "the rollback to be counted")


def test_a_form_adds_files_to_an_earlier_upload(daemon, tmp_path):
    graph = models.save(models.wasteful(), tmp_path / "net.onnx", data="net.onnx.data").read_bytes()
    data = (tmp_path / "net.onnx.data").read_bytes()

    def post(earlier, *files):
        parts = [*files, ("job", (None, earlier["id"]))] if earlier else files
        return daemon.finished(daemon.post("/optimize", files=parts, headers=ASYNC).json()["id"])

    forgetful = post(None, ("model", ("net.onnx", graph)), ("samples", ("bad.npz", b"no arrays")))
    short = post(forgetful, ("model", ("net.onnx.data", data[:10])))
    assert (forgetful["state"], short["state"]) == ("failed", "failed")
    np.savez(tmp_path / "x.npz", x=np.ones((1, 32), np.float32))
    whole = post(short, ("model", ("net.onnx.data", data)), ("samples", ("x.npz", (tmp_path / "x.npz").read_bytes())))
    assert (whole["state"], whole["name"]) == ("succeeded", "net.onnx")
    assert [file["name"] for file in whole["files"]] == ["net.onnx", "net.onnx.data", "x.npz"]
    assert whole["summary"]["max_rel_error"] == whole["report"]["verification"]["outputs"][0]["max_rel_error"]
    clash = [("job", (None, whole["id"])), ("model", ("net.onnx/inner", data))]
    assert "two 'model' parts" in problem(daemon.post("/optimize", files=clash), 400)
