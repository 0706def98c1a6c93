"""`optimize`, `verify` and `inspect` of the Python package: models, samples, progress and notebook tables."""

import itertools
import json
import resource
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from support import models, oracle
from support.program import BINARY, ROOT

import graphlathe
from graphlathe import Client, InputError, JobCancelledError, arrays, protos

RELU, ABS = (models.parse(f"g (float[4] x) => (float[4] y) {{ y = {op}(x) }}") for op in ("Relu", "Abs"))


@pytest.fixture
def local(monkeypatch):
    monkeypatch.setenv("GRAPHLATHE_BINARY", str(BINARY))
    monkeypatch.delenv("GRAPHLATHE_SERVER", raising=False)
    return graphlathe


def feeds(count, shape=(2, 32)):
    """One buffer, filled again for each sample, as a data loader may do."""
    random, buffer = np.random.default_rng(0), np.empty(shape, np.float32)
    for _ in range(count):
        buffer[:] = random.normal(size=shape)
        yield {"x": buffer}


def rows_of(shown):
    return [[cell.text or "" for cell in row] for row in ElementTree.fromstring(shown._repr_html_()).iter("tr")]


def test_a_path_in_and_a_path_out_give_the_report(lathe, tmp_path):
    original = models.save(models.wasteful(256), tmp_path / "model.onnx", data="model.onnx.data")
    report = lathe.optimize(original, tmp_path / "lean.onnx", external_data=True, threads=1)
    assert (report.status, repr(report)) == ("verified", "<6 -> 2 nodes, verified>")
    assert len(json.loads(json.dumps(report))["after"]["sha256"]) == 64
    assert (tmp_path / "lean.onnx.data").exists()
    oracle.assert_equivalent(original, tmp_path / "lean.onnx")


def test_a_large_proto_goes_as_two_files_and_loses_nothing(lathe, monkeypatch):
    model, unknown_field = models.wasteful(), b"\xba\x3e\x05later"
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    model.graph.initializer[0].MergeFromString(unknown_field)
    right = model.graph.initializer.pop()
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [right.name], value=right))
    before, in_one_file = model.SerializeToString(), lathe.optimize(model)
    monkeypatch.setattr(protos, "MOST_INLINE_ELEMENTS", 100)
    assert lathe.optimize(model) == in_one_file
    oracle.assert_equivalent(model, lathe.optimize(model, external_data=True))
    assert model.SerializeToString() == before


def test_saving_apart_keeps_fields_that_onnx_does_not_know(tmp_path):
    model = models.wasteful()
    for message in (model, model.graph, model.graph.initializer[0]):
        message.MergeFromString(b"\xba\x3e\x05later")
    protos.save_apart(model, tmp_path / "model.onnx", tmp_path / "weights")
    assert (tmp_path / "model.onnx").read_bytes().count(b"later") == 3
    assert (tmp_path / "weights").stat().st_size == 2 * 32 * 32 * 4


def test_a_large_proto_without_its_weights_is_refused(lathe, monkeypatch, tmp_path):
    monkeypatch.setattr(protos, "MOST_INLINE_ELEMENTS", 100)
    path = models.save(models.wasteful(), tmp_path / "model.onnx", data="model.onnx.data")
    with pytest.raises(InputError, match="pass the model's path"):
        lathe.optimize(onnx.load(path, load_external_data=False))


def test_a_model_that_was_checked_only_in_part_comes_with_a_warning(lathe, caplog):
    lathe.optimize(models.wasteful())
    assert not caplog.text
    lathe.optimize(
        models.parse("""<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>
        g (float[2] x) => (float[2] y) { a = Identity(x) b = Sin(a) y = custom.Mystery(b) }""")
    )
    assert "the verdict is partial" in caplog.text


def test_verify_returns_any_verdict(lathe, tmp_path):
    assert lathe.verify(RELU, RELU).status == "verified"
    assert lathe.verify(RELU, ABS, counterexample=tmp_path / "inputs.npz").status == "mismatch"
    assert np.load(tmp_path / "inputs.npz")["x"].min() < 0
    with pytest.raises(InputError, match="HTML"):
        lathe.verify(RELU, b"<!DOCTYPE html><html></html>")


def test_inspect_gives_the_graph(local, tmp_path):
    graph = local.inspect(models.wasteful())
    assert [node["op"] for node in graph["nodes"]] == [node.op_type for node in models.wasteful().graph.node]
    assert repr(graph) == "<onnx, 6 nodes, 2,048 parameters>"
    assert ["x", "float[batch,32]"] in rows_of(graph) and ["Transpose", "2"] in rows_of(graph)
    with pytest.raises(InputError, match=r"missing\.onnx"):
        local.inspect(tmp_path / "missing.onnx")


def test_a_name_in_a_notebook_stays_text(lathe, tmp_path):
    model, name = models.wasteful(), "<img src=x onerror=alert(1)>&"
    model.graph.output[0].name = model.graph.node[-1].output[0] = name
    rows = rows_of(lathe.optimize(model, tmp_path / "lean.onnx"))
    assert ["nodes", "6", "2", "-66.7%"] in rows and ["Transpose", "2", "0", "-100.0%"] in rows
    assert name in [row[0] for row in rows]
    assert name in [row[0] for row in rows_of(graphlathe.inspect(model))]


def test_samples_that_cannot_be_right_are_refused(lathe, monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "MOST_SAMPLES", 5)
    wrong = {
        "more than 5 samples": itertools.repeat({"x": np.ones(4, np.float32)}),
        "gave nothing": iter(()),
        "by name.* not a ndarray": np.ones((3, 4), np.float32),
        "'x' is not an array": [{"x": None}],
    }
    for message, samples in wrong.items():
        with pytest.raises(InputError, match=message):
            lathe.optimize(RELU, samples=samples)


def dense():
    return models.parse(
        "g (float[batch,256] x) => (float[batch,256] y) { h = MatMul(x, first) r = Relu(h) y = MatMul(r, second) }",
        **{name: np.random.default_rng(len(name)).normal(size=(256, 256)).astype("f") for name in ("first", "second")},
    )


def test_a_generator_and_a_folder_of_samples_give_the_same_quantised_model(lathe, tmp_path):
    (tmp_path / "samples").mkdir()
    (tmp_path / "samples/notes.txt").write_text("no sample")
    with pytest.raises(InputError, match=r"holds no \.npz file"):
        lathe.optimize(dense(), quantize="int8", samples=tmp_path / "samples")
    for number, feed in enumerate(feeds(16, (64, 256))):
        np.savez(tmp_path / f"samples/{number:02}.npz", **feed)

    report = lathe.optimize(dense(), tmp_path / "small.onnx", quantize="int8", samples=feeds(16, (64, 256)))
    assert report.status == "approximate" and report["after"]["bytes"] < report["before"]["bytes"] / 3
    assert lathe.optimize(dense(), quantize="int8", samples=tmp_path / "samples") == onnx.load(tmp_path / "small.onnx")

    rows, (output,) = rows_of(report), report["accuracy"]["outputs"]
    assert ["y", f"{output['error']:.3g}"] in [row[:2] for row in rows] and ["budget", "", "0.1", "", ""] in rows
    assert ["quantised as", "layers"] in rows


def test_verify_holds_a_model_to_a_budget(lathe):
    scaled = models.parse("g (float[4] x) => (float[4] y) { r = Relu(x) y = Mul(r, k) }", k=np.float32(1.01))
    reports = [lathe.verify(RELU, scaled, samples=feeds(32, (4,)), max_error=budget) for budget in (0.05, 0.001)]
    assert [report.status for report in reports] == ["approximate", "mismatch"]
    assert all(0.01 < float(row[1]) < 0.015 for report in reports for row in rows_of(report) if row[0] == "y")
    assert all(["accuracy on 32 samples", "error"] in [row[:2] for row in rows_of(report)] for report in reports)


def test_the_bar_shows_the_stages_of_quantising(local, capsys):
    local.optimize(dense(), quantize="int8", samples=feeds(16, (64, 256)), progress=True)
    drawn = capsys.readouterr().err
    assert drawn.index("\rverifying") < drawn.index("\rcalibrating") < drawn.index("\rquantizing")


def test_a_service_tells_that_it_is_calibrating(daemon_url):
    model = models.parse(
        """g (float[64,256] x, int64 trips) => (float[64,256] y) <bool yes = {1}> {
            h = MatMul(x, w)
            y = Loop(trips, yes, h) <body = step (int64 i, bool go, float[64,256] a) => (bool go, float[64,256] b) {
                b = Sin(a)
            }>
        }""",
        w=(256, 256),
    )
    # The last samples, which only calibration reaches, take minutes.
    samples = ({**feed, "trips": 2 if i < 8 else 10**7} for i, feed in enumerate(feeds(16, (64, 256))))
    heard = []

    def cancel_in_time(progress):
        heard.extend({progress.stage} - {"uploading"})
        if progress.stage == "calibrating" or len(heard) > 60:
            client.cancel(job_id)

    client = Client(daemon_url, progress=cancel_in_time)
    job_id = client.submit(model, quantize="int8", samples=samples)
    with pytest.raises(JobCancelledError):
        client.wait(job_id)
    assert heard[-1] == "calibrating"


def test_there_may_be_more_samples_than_open_files(daemon_url):
    client, limits = Client(daemon_url), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, limits[1]))
    try:
        result = client.optimize(RELU, samples=feeds(300, (4,)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sum(file["role"] == "samples" for file in result.job["files"]) == 300


def test_the_bar_is_drawn_only_where_it_is_wanted(local, capsys, monkeypatch):
    local.optimize(models.wasteful())
    assert capsys.readouterr().err == ""
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    local.optimize(models.wasteful(), progress=False)
    assert capsys.readouterr().err == ""
    local.optimize(models.wasteful())
    drawn = capsys.readouterr().err
    assert all(f"\r{stage} " in drawn for stage in ("reading", "optimizing", "verifying")) and "\n" not in drawn


def test_an_interrupt_ends_the_program_and_leaves_no_file(local, tmp_path):
    def interrupt(progress):
        if progress.stage == "verifying":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        local.optimize(models.slow(), tmp_path / "lean.onnx", progress=interrupt)
    assert not list(tmp_path.iterdir())


def test_a_local_job_imports_no_large_package(local, tmp_path):
    script = f"""import sys, graphlathe
graphlathe.optimize({str(models.EXAMPLE)!r}, {str(tmp_path / "lean.onnx")!r})
assert not sys.modules.keys() & {{"httpx", "numpy", "onnx", "tqdm"}}"""
    subprocess.run([sys.executable, "-B", "-c", script], cwd=ROOT / "api/python", check=True)


def test_one_weight_that_is_elsewhere_is_found_among_those_saved_apart(local, monkeypatch):
    monkeypatch.setattr(protos, "MOST_INLINE_ELEMENTS", 100)
    model = models.wasteful()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "elsewhere.bin")
    model.graph.initializer[0].ClearField("raw_data")
    with pytest.raises(InputError, match=r"elsewhere\.bin'; pass the model's path"):
        local.optimize(model)
