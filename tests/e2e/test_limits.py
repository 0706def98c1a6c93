"""Input past a limit of docs/limits.md is refused by a program that has little memory, processor time and disk."""

import gzip
import io
import random
import resource
import socket
import struct
import tarfile
import zipfile

import pytest
from onnx import TensorProto, helper
from support import models
from support.daemon import Daemon
from support.program import ROOT, SANITIZED

pytestmark = pytest.mark.skipif(SANITIZED, reason="the sanitizer's shadow memory counts as data")

MIB = 1 << 20
CAPS = {resource.RLIMIT_DATA: 256 * MIB, resource.RLIMIT_CPU: 30, resource.RLIMIT_FSIZE: 16 * MIB}
SMALL = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def apply_caps(process=0):
    for kind, most in CAPS.items():
        resource.prlimit(process, kind, (most, most))


def refusal(graphlathe, contents, *flags, command="optimize"):
    """Passing a cap would end the program with a signal or with code 4."""
    (graphlathe.folder / "model").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return graphlathe(command, "model", *flags, code=2, preexec_fn=apply_caps).stderr


def refused_model(graphlathe, contents, *flags):
    return refusal(graphlathe, contents, "result.onnx", "--threads", 1, *flags)


def stated(what):
    """The figure in the table's row."""
    (row,) = [line for line in (ROOT / "docs/limits.md").read_text().splitlines() if f"| {what}" in line]
    return row.split("|")[-2].strip().replace(",", "")


def field(number, payload):
    size, length = len(payload), b""
    while size >= 0x80:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_an_upload(tmp_path):
    with Daemon(tmp_path, "--workers", 0) as daemon:
        apply_caps(daemon.process.pid)
        port = int(daemon.url.rsplit(":", 1)[1])
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            size = (int(stated("its size |").split()[0]) << 30) + 1
            connection.sendall(b"POST /optimize HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size)
            assert connection.recv(99).startswith(b"HTTP/1.1 413")
        assert daemon.get("/status").ok


def test_what_an_archive_unpacks_to(graphlathe):
    entry = tarfile.TarInfo("model.onnx")
    entry.size = 4 << 30
    bomb = gzip.compress(entry.tobuf()) + gzip.compress(bytes(16 * MIB)) * 256
    assert "the archive unpacks to more than" in refused_model(graphlathe, bomb)


def test_what_samples_unpack_to(graphlathe):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as samples:
        samples.writestr("x.npy", random.Random(0).randbytes(4 * MIB))
    claims_more = packed.getvalue().replace(struct.pack("<I", 4 * MIB), struct.pack("<I", 3 << 30))
    (graphlathe.folder / "samples.npz").write_bytes(claims_more)
    assert "unpacks to more than the limit" in refused_model(graphlathe, SMALL, "--samples", "samples.npz")


def test_nodes_that_function_calls_multiply(graphlathe):
    header = '<domain: "f", opset_import: ["" : 18, "f" : 1]>'
    text = '<ir_version: 9, opset_import: ["" : 18, "f" : 1]> g (float[2] x) => (float[2] y) { y = f.F30(x) }'
    text += f"{header} F0 (a) => (b) {{ b = Sin(a) }}"
    text += "".join(f"{header} F{n + 1} (a) => (b) {{ t = f.F{n}(a) b = f.F{n}(t) }}" for n in range(30))
    assert f"limit of {stated('nodes')} nodes" in refused_model(graphlathe, text)


def test_nodes_in_the_file(graphlathe):
    nodes = field(1, field(4, b"Sin")) * (int(stated("nodes")) + 1)
    assert f"limit of {stated('nodes')} nodes" in refused_model(graphlathe, b"\x08\x09" + field(7, nodes))


def test_nodes_in_a_text(graphlathe):
    text = "g (float x) => (float y) {" + "y=Sin(x)" * (int(stated("nodes")) + 1) + "}"
    assert f"limit of {stated('nodes')} nodes" in refused_model(graphlathe, text)


def test_brackets_in_comments_and_strings_are_not_nodes(graphlathe):
    many = "()" * (int(stated("nodes")) + 1)
    text = f'g (float x) => (float y) {{ # {many}\n ["\\"{many}"] y = Sin(x) }}'
    (graphlathe.folder / "model").write_text(text)
    graphlathe("inspect", "model", preexec_fn=apply_caps)


def test_subgraphs_inside_one_another(graphlathe):
    def nested(depth):
        other = "else_branch = e () => (float[2] z) { z = Neg(x) }"
        opening = "".join(f"y{n} = If(c) <{other}, then_branch = t () => (float[2] y{n + 1}) {{" for n in range(depth))
        return f"g (bool c, float[2] x) => (float[2] y0) {{ {opening} y{depth} = Sin(x) {'}>' * depth} }}"

    limit = int(stated("subgraphs"))
    for depth in (limit + 1, 50_000):
        assert f"limit of {limit}" in refused_model(graphlathe, nested(depth))
    (graphlathe.folder / "deepest").write_text(nested(limit))
    graphlathe("inspect", "deepest", preexec_fn=apply_caps)


def test_messages_inside_one_another(graphlathe):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(5, field(6, graph)))
    assert f"limit of {stated('protobuf messages')}" in refused_model(graphlathe, b"\x08\x09" + field(7, graph))


@pytest.mark.parametrize(
    "text",
    [
        "g (float[ONES] x) => (float[ONES] y) { y = Relu(x) }",
        "g (float[1] x) => (float[] y) <int64[13] s = {ONES}> { y = Reshape(x, s) }",
        "g (float[1] x) => (float[] y) <float[ONES] w = {2}> { y = Add(x, w) }",
    ],
)
def test_rank(graphlathe, text):
    assert f"limit of {stated('rank')}" in refused_model(graphlathe, text.replace("ONES", ",".join("1" * 13)))


def test_the_size_of_a_weight(graphlathe):
    model = models.parse("g (float[1] x) => (float[] y) { y = Add(x, w) }")
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1 << 20, 1 << 20]))
    assert f"limit of {stated('size |')}" in refused_model(graphlathe, model.SerializeToString())


def test_the_size_of_sparse_weights(graphlathe):
    model = models.parse("g (float[1] x) => (float[] y) { y = Add(x, w) }")
    values, places = (
        helper.make_tensor("w", TensorProto.FLOAT, [1], [1]),
        helper.make_tensor("", TensorProto.INT64, [1], [0]),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [1 << 32]))
    assert f"limit of {stated('sparse')}".removesuffix(" in all") in refused_model(
        graphlathe, model.SerializeToString()
    )


HUGE = "g () => (float[] y) <int64[2] s = {1048576, 1048576}> { t = ConstantOfShape(s) y = ReduceSum(t) }"
# Ten million of its trips would take hours.
ENDLESS = """g () => (float[] y) <int64 trips = {1000000000000}, bool yes = {1}, int64[1] size = {1000000}> {
  start = ConstantOfShape(size)
  y = Loop(trips, yes, start) <body = step (int64 i, bool go, float[] a) => (bool more, float[] b) {
    more = Identity(go)
    b = Cos(a)
  }>
}"""


@pytest.mark.parametrize(
    ("text", "what"),
    [
        pytest.param(HUGE, "size |", id="tensor size"),
        pytest.param(ENDLESS, "trips", id="condition passed on"),
        pytest.param(ENDLESS.replace("Identity(go)", "Identity(yes)"), "trips", id="condition from outside"),
        pytest.param(ENDLESS.replace("Identity(go)", "Constant<value = bool {1}>()"), "trips", id="constant condition"),
        pytest.param(ENDLESS.replace("Loop(trips,", "Loop(,"), "trips", id="no trip count"),
    ],
)
def test_what_only_a_run_meets(graphlathe, text, what):
    words = f"limit of {stated(what)}"
    assert words in refusal(graphlathe, text, "--threads", 1, command="run")


def test_a_loop_that_breaks_may_have_any_trip_count(graphlathe):
    (graphlathe.folder / "model").write_text(ENDLESS.replace("Identity(go)", "Not(go)"))
    graphlathe("run", "model", "--threads", 1, preexec_fn=apply_caps)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("# comment\n" * 110_000, "1024 KiB of text"),
        ("".join(f"rule r{n} match Sin(x) emit Cos(x)\n" for n in range(501)), "500 rules"),
        ("rule r match Sin(x) emit " + "Neg(" * 100_000 + "x" + ")" * 100_000, "100 levels"),
        (
            "define d0(a) = a + a\n"
            + "".join(f"define d{n + 1}(a) = d{n}(a) + d{n}(a)\n" for n in range(40))
            + "rule r match Sin(x) emit d40(x)",
            "2000 terms",
        ),
    ],
    ids=["bytes", "rules", "depth", "terms"],
)
def test_the_size_of_rules(graphlathe, rules, words):
    (graphlathe.folder / "my.rules").write_text(rules)
    assert words in refused_model(graphlathe, SMALL, "--rules", "@my.rules")
