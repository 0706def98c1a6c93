"""S3 with its errors, its other makers, and the libcurl of other systems."""

import base64
import hashlib
import os
import random
from dataclasses import replace
from urllib.parse import quote

import pytest
from support.daemon import ASYNC, Daemon, eventually
from support.program import ROOT, SANITIZED

from service.mocks import S3Proxy, s3_error
from service.samples import connect, dense, flip_a_bit, number_in, numbered, problem
from service.servers import missing
from service.stores import LocalStore

ALWAYS = -1
LARGE = random.Random(0).randbytes(1 << 20) * 17


@pytest.fixture
def s3(minio):
    with S3Proxy(minio) as proxy:
        proxy.bucket = minio.new_bucket()
        yield proxy


def daemon_on(s3, folder, *flags, **environment):
    stores = (
        "--blobs",
        f"s3://{s3.bucket}/our files+",
        "--s3-endpoint",
        s3.url,
        "--s3-sources",
        f"s3://{s3.bucket}/in",
    )
    return Daemon(folder, "--workers", 1, *stores, *flags, environment=s3.minio.credentials | environment)


def holds(s3, contents):
    keys = (quote(key) for key in s3.minio.listing(s3.bucket) if not key.startswith("in/"))
    return any(s3.minio.call("GET", f"{s3.bucket}/{key}") == contents for key in keys)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer must be the first to load")
@pytest.mark.parametrize("version", ["7.81.0", "8.14.1", "8.23.0"])
def test_each_libcurl(s3, tmp_path, version):
    library = ROOT / f"build/libcurl/{version}/lib/libcurl.so.4"
    if not library.exists():
        missing(f"libcurl {version}")
    s3.minio.call("PUT", f"{s3.bucket}/in/%C3%A9%20%2B%26%3D%25.onnx", numbered(1))
    keys = dict(
        zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), s3.minio.temporary_keys(), strict=True)
    )
    with daemon_on(s3, tmp_path, LD_PRELOAD=str(library), **keys) as daemon:
        answer = daemon.post("/optimize", json={"model": {"s3": f"s3://{s3.bucket}/in/é +&=%.onnx"}})
        assert number_in(answer.content) == 1 and daemon.get("/readyz").ok
        job = daemon.finished(daemon.submit(LARGE))
        assert job["error"]["code"] == "bad-model" and holds(s3, LARGE)
        for each in (job["id"], answer.headers["Graphlathe-Job"]):
            daemon.delete(f"/jobs/{each}")
        eventually(lambda: len(s3.minio.listing(s3.bucket)) == 1, "the blobs to go")
    assert {call.headers["User-Agent"].split()[1] for call in s3.calls} == {f"libcurl/{version}"}


def test_passing_errors_are_tried_again(s3, tmp_path):
    def damaged_on_its_way(call):
        return s3.forward(replace(call, body=flip_a_bit(call.body)))

    def broken_off(call):
        status, headers, body = s3.forward(call)
        return status, headers, body[: len(body) * 2 // 3]

    s3.when("^PUT.*partNumber=1", s3_error(400, "RequestTimeout"))
    s3.when("^PUT.*partNumber=2", damaged_on_its_way)
    s3.when("^POST.*uploads=", (429, {"Retry-After": "0"}, b""))
    s3.when("^POST.*uploadId", (200, {}, b"\n  " + s3_error(200, "InternalError")[2]))
    s3.when("^POST.*uploadId", lambda call: s3.forward(call) and s3_error(503, "SlowDown"))
    s3.when("^POST.*uploadId", s3_error(404, "NoSuchUpload"))
    with daemon_on(s3, tmp_path) as daemon:
        s3.when("^GET", broken_off, times=2)
        assert daemon.finished(daemon.submit(LARGE))["error"]["code"] == "bad-model"
        assert not any(times for _, _, times in s3.rules) and holds(s3, LARGE)
        assert not daemon.events("stored file damaged") and not daemon.events("job could not start")


def test_each_lasting_error_has_its_message(s3, tmp_path):
    errors = {
        "ExpiredToken: the daemon's temporary credentials have expired": s3_error(400, "ExpiredToken"),
        "InvalidObjectState: the object is archived": s3_error(403, "InvalidObjectState"),
        "PermanentRedirect: the bucket is in the region eu-west-1": s3_error(
            301, "PermanentRedirect", headers={"x-amz-bucket-region": "eu-west-1"}
        ),
        "AuthorizationHeaderMalformed: the bucket is in the region ap-south-1": s3_error(
            400, "AuthorizationHeaderMalformed", "<Region>ap-south-1</Region>"
        ),
        "AccessDenied: that cannot be done with the daemon's credentials": s3_error(403, "AccessDenied"),
    }
    with daemon_on(s3, tmp_path) as daemon:
        job = daemon.finished(daemon.submit(numbered(1)))["id"]
        for words, error in errors.items():
            s3.when("^GET", error, times=4)
            source = daemon.post("/optimize", json={"model": {"s3": f"s3://{s3.bucket}/in/model.onnx"}})
            assert words in problem(source, 503 if "Expired" in words else 422)
            own = problem(daemon.get(f"/jobs/{job}/model"), 503)
            assert words in own and s3.bucket not in own
            assert (
                words in problem(daemon.get("/readyz"), 503)
                and words in daemon.refusal_to_start("--data", tmp_path / "other").stderr
            )
        assert not daemon.events("stored file damaged")
        s3.when(
            f"^GET.*{daemon.get(f'/jobs/{job}/model').headers['ETag'][1:-1]}",
            errors["InvalidObjectState: the object is archived"],
            ALWAYS,
        )
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_a_bucket_that_takes_nothing_ends_readiness(s3, tmp_path):
    with daemon_on(s3, tmp_path) as daemon:
        s3.when("^PUT", s3_error(403, "AccessDenied"), ALWAYS)
        assert "AccessDenied" in problem(daemon.optimize(numbered(1)), 503)
        problem(daemon.get("/readyz"), 503)
        s3.rules.clear()
        assert daemon.get("/readyz").ok


def test_the_sweep_gets_past_what_it_cannot_remove(s3, tmp_path):
    with daemon_on(s3, tmp_path, "--workers", 0) as daemon:
        jobs = [daemon.submit(numbered(i)) for i in range(3)]
        missing_key, locked_key, _ = (call.path[-24:] for call in s3.seen("^PUT"))
        s3.when(f"^DELETE.*{missing_key}", lambda call: s3.forward(call) and s3_error(404, "NoSuchKey"), ALWAYS)
        s3.when(f"^DELETE.*{locked_key}", s3_error(403, "AccessDenied"), ALWAYS)
        for job in jobs:
            assert daemon.delete(f"/jobs/{job}").status_code == 204
        eventually(lambda: [key[-24:] for key in s3.minio.listing(s3.bucket)] == [locked_key], "the others to go")
        assert daemon.get("/status").json()["tenant"]["stored_bytes"] == 0
    assert LocalStore(tmp_path).execute("SELECT blob FROM loose_blobs") == [locked_key]


def test_a_bucket_with_object_lock(s3, tmp_path):
    s3.bucket = s3.minio.new_bucket("x-amz-bucket-object-lock-enabled: true")
    rule = b"<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>"
    rule += b"<Mode>GOVERNANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>"
    s3.minio.call("PUT", f"{s3.bucket}?object-lock=", rule)
    with daemon_on(s3, tmp_path) as daemon:
        assert daemon.optimize(dense(2100), verify="off").ok and daemon.optimize(numbered(1)).ok
    assert len(s3.seen("^PUT")) == 6
    for call in s3.seen("^PUT"):
        assert base64.b64decode(call.headers["Content-MD5"]) == hashlib.md5(call.body).digest()


def test_parts_go_while_the_upload_arrives(s3, tmp_path):
    head = "POST /optimize HTTP/1.1\r\nHost: localhost\r\nPrefer: respond-async\r\n"
    head += f"Content-Length: {2 * len(LARGE)}\r\n\r\n"
    with daemon_on(s3, tmp_path, "--workers", 0) as daemon:
        with connect(daemon, head.encode() + LARGE + LARGE[:-1]):
            eventually(lambda: s3.seen("partNumber=1"), "the first part")
        eventually(lambda: s3.seen("^DELETE.*uploadId"), "the upload of a client that left to be given up")
        s3.calls.clear()
        with connect(daemon, head.encode() + LARGE + LARGE[:-1]) as connection:
            eventually(lambda: s3.seen("partNumber=1"), "the first part")
            connection.sendall(LARGE[-1:])
            assert connection.recv(99).startswith(b"HTTP/1.1 202")
        assert holds(s3, 2 * LARGE)
        daemon.submit(2 * LARGE)
        eventually(lambda: len(s3.seen("^DELETE.*uploadId")) == 1, "the parts of an equal upload to be given up")
        assert len(s3.minio.listing(s3.bucket)) == 1


def test_many_files_go_while_the_upload_arrives(s3, tmp_path):
    part = b'--edge\r\nContent-Disposition: form-data; name="model"; filename="%d"\r\n\r\n%s\r\n'

    def form(ending):
        yield b"".join(part % (i, os.urandom(9).hex().encode()) for i in range(70))
        eventually(lambda: len(s3.seen("^PUT")) >= 60, "the first files")
        yield ending

    headers = ASYNC | {"Content-Type": "multipart/form-data; boundary=edge"}
    with daemon_on(s3, tmp_path, "--workers", 0) as daemon:
        problem(daemon.post("/optimize", form(b"cut short"), headers=headers), 400)
        eventually(lambda: not s3.minio.listing(s3.bucket), "the files of a refused upload to go")
        assert len(daemon.post("/optimize", form(b"--edge--"), headers=headers).json()["files"]) == 70
        assert len(s3.minio.listing(s3.bucket)) == 70
