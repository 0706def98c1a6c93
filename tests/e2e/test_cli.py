"""The commands, as a person at a shell meets them."""

import hashlib
import json
import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import models, oracle
from support.program import BINARY, ROOT

COMMANDS = ["optimize", "verify", "inspect", "run", "passes", "report", "serve"]
HOSTILE = "a\x1b[2Jb\x07\x9b\u202e"


@pytest.fixture
def model(tmp_path):
    return models.save(models.wasteful(), tmp_path / "model.onnx")


def on_terminal(*arguments):
    """All that a command writes to a terminal."""
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    with (
        subprocess.Popen([BINARY, *arguments], stdout=theirs, stderr=theirs, env=environment),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while block := screen.read(4096):
                shown += block
        except OSError:  # how Linux says that the other side has closed
            pass
    return shown.decode()


def test_version_and_overview(graphlathe):
    assert re.fullmatch(r"graphlathe \d+\.\d+\.\d+\n", graphlathe("--version").stdout)
    overview = graphlathe("--help").stdout
    assert re.findall(r"^  (\w+)  ", overview, re.MULTILINE)[: len(COMMANDS)] == COMMANDS
    assert "worker" not in overview
    assert graphlathe.refuses() == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(graphlathe, command):
    text = graphlathe(command, "--help").stdout
    assert text.startswith(f"Usage: graphlathe {command}")
    assert graphlathe("help", command).stdout == text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["optimise"], "did you mean 'optimize'"),
        (["optimize", "model.onnx"], "OUT is missing"),
        (["optimize", "model.onnx", "a.onnx", "b.onnx"], "unexpected 'b.onnx'"),
        (["optimize", "model.onnx", "a.onnx", "--reprot", "r"], "did you mean '--report'"),
        (["optimize", "model.onnx", "a.onnx", "--report"], "--report needs a value"),
        (["optimize", "model.onnx", "a.onnx", "--threads", "0"], "--threads takes"),
        (["optimize", "absent.onnx", "a.onnx"], "absent.onnx"),
        (["optimize", "model.onnx", "absent/a.onnx"], "folder absent"),
        (["optimize", "model.onnx", "."], "OUT is a folder"),
        (["verify", "model.onnx", "model.onnx", "--strip"], "no flag '--strip'"),
        (["verify", "model.onnx", "absent.onnx"], "model B"),
        (["inspect", "model.onnx", "--json", "--text"], "not both"),
        (["run", "model.onnx"], "'x'"),
    ],
)
def test_bad_usage_is_named(graphlathe, model, tmp_path, arguments, words):
    assert words in graphlathe.refuses(*arguments)
    assert list(tmp_path.iterdir()) == [model]


def test_optimize_ends_with_a_table_and_the_verdict(graphlathe, model, tmp_path):
    done = graphlathe("optimize", model, "lean.onnx")
    assert re.search(r"^nodes +6 +2 +-67%$", done.stdout, re.MULTILINE)
    assert done.stdout.splitlines()[-1].startswith("verified: ")
    assert done.stderr == ""
    oracle.assert_equivalent(model, tmp_path / "lean.onnx")
    assert graphlathe("optimize", model, "lean.onnx", "--quiet").stdout == ""


def test_the_report_describes_both_files(graphlathe, model):
    result, report = graphlathe.optimize(model)
    for side, path in (report["before"], model), (report["after"], result):
        assert side["operators"] == oracle.operators(path)
        assert side["nodes"] == oracle.operators(path).total()
        assert side["bytes"] == path.stat().st_size
        assert side["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
        assert side["inputs"] == [{"name": "x", "type": "float[batch,32]"}]
    assert (report["before"]["parameters"], report["after"]["parameters"]) == (2048, 1024)
    assert report["after"]["flops"] == 2 * 32 * 32 + 32
    assert (report["baseline"], report["introduced"], report["options"]["verify"]) == ("original", [], "on")
    assert sum(entry["rewrites"] for entry in report["passes"]) >= 3
    assert [output["name"] for output in report["verification"]["outputs"]] == ["y"]


def test_report_prints_a_saved_report(graphlathe, model, tmp_path):
    table = graphlathe("optimize", model, "lean.onnx", "--report", "report.json").stdout
    job = json.dumps({"report": json.loads((tmp_path / "report.json").read_text())})
    assert (
        graphlathe("report", "report.json").stdout
        == graphlathe("report", "-", input=job).stdout
        == re.sub("Wrote .*\n", "", table)
    )
    assert "holds no report" in graphlathe("report", "-", input='{"report": null}', code=2).stderr


def test_the_digest_covers_external_data(graphlathe, tmp_path):
    model = models.save(models.wasteful(600), tmp_path / "model.onnx", data="model.onnx.data")
    result, report = graphlathe.optimize(model, "--external-data")
    for side, path in (report["before"], model), (report["after"], result):
        contents = path.read_bytes() + path.with_suffix(".onnx.data").read_bytes()
        assert (side["sha256"], side["bytes"]) == (hashlib.sha256(contents).hexdigest(), len(contents))


def test_the_example_shrinks_to_a_fixed_point(graphlathe, tmp_path):
    first, report = graphlathe.optimize(models.EXAMPLE)
    assert report["verification"]["status"] == "verified"
    assert report["after"]["nodes"] < 0.6 * report["before"]["nodes"]
    oracle.assert_equivalent(models.parse(models.EXAMPLE.read_text()), first)
    graphlathe("optimize", models.EXAMPLE, "repeat.onnx", "--threads", 1)
    graphlathe("optimize", first, "second.onnx")
    assert first.read_bytes() == (tmp_path / "repeat.onnx").read_bytes() == (tmp_path / "second.onnx").read_bytes()


def test_a_terminal_gets_progress(model, tmp_path):
    shown = on_terminal("optimize", model, tmp_path / "lean.onnx")
    assert shown.index("reading") < shown.index("verifying") < shown.index("nodes")


def test_names_do_not_steer_the_terminal(tmp_path):
    hostile = models.parse("g (float[n] x) => (float[n] y) { a = Relu(x) b = Identity(a) y = Abs(b) }")
    hostile.graph.input[0].name = hostile.graph.node[0].input[0] = hostile.graph.node[2].name = HOSTILE
    hostile.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    hostile.graph.node[2].op_type, hostile.graph.node[2].domain = HOSTILE, "custom"
    hostile.opset_import.add(domain="custom", version=1)
    path, out = models.save(hostile, tmp_path / "model.onnx"), tmp_path / "out.onnx"
    for arguments in (
        ["inspect", path],
        ["inspect", path, "--text"],
        ["optimize", path, out],
        ["optimize", path, out, "--shapes", "ab:1"],
        ["run", path],
    ):
        shown = re.sub(r"\x1b\[(\d+m|K)", "", on_terminal(*arguments))
        assert "\\x1b[2J" in shown
        assert not set(shown) & set("\x1b\x07\x9b\u202e")


def test_a_name_that_is_not_utf8_reaches_the_report(graphlathe, tmp_path):
    path = tmp_path / "model.onnx"
    plain = models.parse("g (float[2] x) => (float[2] NAME) { NAME = Relu(x) }").SerializeToString()
    path.write_bytes(plain.replace(b"NAME", b"N\xff\xc3E"))
    assert graphlathe.optimize(path)[1]["after"]["outputs"][0]["name"] == "N\\xff\\xc3E"


def test_verify_exit_codes_and_counterexample(graphlathe, tmp_path):
    def saved(name, body):
        header = '<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>'
        return models.save(models.parse(f"{header} g (float[4] x) => (float[4] y) {{ {body} }}"), tmp_path / name)

    relu, absolute = saved("relu.onnx", "y = Relu(x)"), saved("abs.onnx", "y = Abs(x)")
    graphlathe("verify", relu, saved("twice.onnx", "t = Relu(x) y = Relu(t)"))
    graphlathe("verify", saved("one.onnx", "y = custom.One(x)"), saved("other.onnx", "y = custom.Other(x)"), code=3)
    done = graphlathe("verify", relu, absolute, "--counterexample", "in.npz", "--report", "report.json", code=1)
    assert done.stdout.splitlines()[-1].startswith("mismatch: ")
    assert json.loads((tmp_path / "report.json").read_text())["verification"]["mismatch"]["value"] == "y"
    assert (np.load(tmp_path / "in.npz")["x"] < 0).any()


def test_run_reads_and_writes_npz(graphlathe, model, tmp_path):
    feed = oracle.random_feed(model)
    np.savez(tmp_path / "in.npz", **feed, y=np.zeros(1))
    graphlathe("run", model, "--samples", "in.npz", "--save", "out.npz", "--threads", 1)
    oracle.assert_close([np.load(tmp_path / "out.npz")["y"]], oracle.session(model).run(None, feed))
    assert graphlathe("run", model, "--samples", "in.npz").stdout.startswith("y  float[3,32]  ")
    assert "would replace" in graphlathe.refuses("run", model, "--samples", "in.npz", "--save", "in.npz")


def test_run_reads_and_writes_test_data_folders(graphlathe, model, tmp_path):
    feed = oracle.random_feed(model)
    (tmp_path / "in").mkdir()
    onnx.save_tensor(numpy_helper.from_array(feed["x"]), tmp_path / "in/input_0.pb")
    graphlathe("run", model, "--samples", "in", "--save", "out")
    assert os.listdir(tmp_path / "out") == ["output_0.pb"]
    found = numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/output_0.pb"))
    oracle.assert_close([found], oracle.session(model).run(None, feed))


def test_inspect_shows_interface_and_operators(graphlathe, model):
    text = graphlathe("inspect", model).stdout
    for line in (r"nodes +6", r"parameters +2,048", r"  x +float\[batch,32\]", r"  Transpose +2"):
        assert re.search(f"^{line}$", text, re.MULTILINE)


def test_inspect_shows_the_module_tree(graphlathe):
    assert re.search(
        r"^  layers +\d+\n    layers\.0 +\d+\n      layers\.0\.norm1 +9$",
        graphlathe("inspect", models.EXAMPLE).stdout,
        re.MULTILINE,
    )


def test_inspect_prints_text_that_reads_back(graphlathe, model):
    whole = graphlathe("inspect", model, "--weights").stdout
    oracle.assert_equivalent(model, models.parse(whole))
    assert len(graphlathe("inspect", model, "--text").stdout) < len(whole) / 10


def test_graph_json_has_weights_and_origins(graphlathe, tmp_path):
    source = models.parse(
        """g (float[2,3,4] x) => (float[3,4,2] y) {
            ["/block/first"] a = Transpose<perm=[1,0,2]>(x)
            ["/block/second"] b = Transpose<perm=[0,2,1]>(a)
            ["/head/scale"] y = Mul(b, w)
        }""",
        w=np.arange(24, dtype=np.float32).reshape(3, 4, 2),
    )
    result, _ = graphlathe.optimize(models.save(source, tmp_path / "model.onnx"))
    graph = json.loads(graphlathe("inspect", result, "--json").stdout)
    turn, scale = graph["nodes"]
    assert turn["attributes"] == [{"name": "perm", "kind": "ints", "value": [1, 2, 0]}]
    assert set(turn["origin"]["sources"]) == {"/block/first", "/block/second"}
    assert (scale["module"], scale["inputs"][0], scale["outputs"]) == (
        "head",
        *turn["outputs"],
        graph["graphs"][0]["outputs"],
    )
    weight = graph["values"][scale["inputs"][1]]
    assert (weight["name"], weight["type"]) == ("w", "float[3,4,2]")
    assert [weight["constant"][key] for key in ("min", "max", "mean", "zeros")] == [0, 23, 11.5, 1]


def test_graph_json_is_the_same_in_every_run(graphlathe, model):
    first, second = (graphlathe("inspect", model, "--json").stdout for _ in range(2))
    assert '"hash"' in first and first == second


def test_graph_json_ties_subgraphs_to_their_node(graphlathe):
    graph = json.loads(graphlathe("inspect", ROOT / "tests/e2e/cases/traps/if_outer_capture.onnxtxt", "--json").stdout)
    branches = [each for each in graph["graphs"] if each["kind"] == "subgraph"]
    assert {each["name"] for each in branches} == {"then_branch", "else_branch"}
    assert {graph["nodes"][each["parent"]]["op"] for each in branches} == {"If"}


def test_passes_lists_names_that_skip_accepts(graphlathe, model):
    passes = json.loads(graphlathe("passes", "--json").stdout)["passes"]
    names = [each["name"] for entry in passes for each in (entry, *entry["rules"])]
    assert [line.split()[0] for line in graphlathe("passes").stdout.splitlines()] == names
    assert graphlathe.optimize(model, "--skip", ",".join(names))[1]["after"]["nodes"] == 6


def test_the_demo_sends_both_files_of_an_export(tmp_path):
    model = models.save(models.wasteful(), tmp_path / "my model.onnx", data="my model.onnx.data")
    done = subprocess.run(
        [ROOT / "tools/demo", BINARY, model, tmp_path / "demo"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "verified: " in done.stdout
    oracle.assert_equivalent(model, tmp_path / "demo/model.onnx")
