"""Each option does what its help says, through its flag."""

import re

import numpy as np
import onnx
import pytest
from support import models, oracle
from support.program import ROOT

WRONG_RULE = "rule sin-is-cos\n  match Sin(x)\n  emit  Cos(x)\n"
RIGHT_RULE = "rule odd-sine\n  match Sin(Neg(x))\n  emit  Neg(Sin(x))\n"


@pytest.fixture
def model(tmp_path):
    return models.save(models.wasteful(), tmp_path / "model.onnx")


@pytest.fixture
def saved(tmp_path):
    return lambda *arguments, **keywords: models.save(models.parse(*arguments, **keywords), tmp_path / "model.onnx")


def test_the_manual_lists_every_option(graphlathe):
    flags = re.findall(
        r"^  --([a-z0-9-]+)", graphlathe("optimize", "--help").stdout.split("\nOptions")[1], re.MULTILINE
    )
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    documented = re.findall(r"\w+", " ".join(first_cells))
    assert {flag.replace("-", "_") for flag in flags} <= set(documented)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--verify", "quick"], "on|thorough|off"),
        (["--fold-limit", "lots"], "a number of bytes"),
        (["--rtol", "-1"], "from 0 up"),
        (["--shapes", "x:1,32"], "NAME:SIZExSIZE"),
        (["--shapes", "bacth=1"], "batch"),
        (["--outputs", "feature"], "features"),
        (["--skip", "fold-constant"], "fold-constants"),
        (["--keep", "lfet"], "left"),
        (["--labels", "run"], "KEY=VALUE"),
        (["--external-data", "../weights"], "without a folder"),
        (["--rules", "model.onnx"], "--rules @model.onnx"),
        (["--rules", "@absent.rules"], "absent.rules"),
        (["--samples", "absent.npz"], "absent.npz"),
        (["--verify", "off", "--require", "verified"], "cannot be met"),
        (["--forbid", "Sin,Cos"], "Sin"),
    ],
)
def test_a_bad_value_is_named(graphlathe, model, flags, words):
    assert words in graphlathe.refuses("optimize", model, "out.onnx", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["--outputs", "features,y"],
        ["--outputs= features , y,"],
        ["--outputs", "features", "--outputs", "y"],
        ["--outputs", '["features", "y"]'],
        ["--outputs", "@list.txt"],
    ],
)
def test_a_list_has_many_spellings(graphlathe, model, tmp_path, flags):
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbffeatures\r\ny\r\n")
    result, report = graphlathe.optimize(model, *flags)
    assert [output.name for output in onnx.load(result).graph.output] == ["features", "y"]
    assert report["baseline"] == "edited"


def test_a_dropped_output_takes_what_only_it_needs(graphlathe, saved):
    model = saved("g (float[2] x, float[2] z) => (float[2] y, float[2] aux) { y = Sin(x) aux = Add(y, z) }")
    result, report = graphlathe.optimize(model, "--drop-outputs", "aux")
    assert oracle.operators(result) == {"Sin": 1} and report["baseline"] == "edited"
    assert [value["name"] for side in ("inputs", "outputs") for value in report["after"][side]] == ["x", "y"]
    assert "did you mean 'aux'" in graphlathe.refuses("optimize", model, result, "--drop-outputs", "auz")
    assert "at least one" in graphlathe.refuses("optimize", model, result, "--drop-outputs", "y,aux")


def test_inputs_cut_the_model(graphlathe, model):
    result, _ = graphlathe.optimize(model, "--inputs", "features")
    assert oracle.operators(result) == {"Sin": 1}
    assert [value.name for value in onnx.load(result).graph.input] == ["features"]


@pytest.mark.parametrize("shapes", ["batch=5", "x:5x?", '{"x": [5, null]}', '{"batch": 5}'])
def test_shapes_fix_dimensions(graphlathe, model, shapes):
    assert graphlathe.optimize(model, "--shapes", shapes)[1]["after"]["outputs"][0]["type"] == "float[5,32]"


def test_passes_and_skip_choose_the_rewrites(graphlathe, model):
    def operators(*flags):
        return oracle.operators(graphlathe.optimize(model, *flags)[0])

    assert operators("--passes", "none") == oracle.operators(model)
    assert operators("--passes", "fold-constants") == {"Identity": 1, "Transpose": 2, "Gemm": 1, "Sin": 1}
    assert operators("--skip", "fold-constants") == {"Add": 1, "Gemm": 1, "Sin": 1}


def test_keep_spares_weights(graphlathe, model):
    result, _ = graphlathe.optimize(model, "--keep", "le*")
    weights = {weight.name: onnx.numpy_helper.to_array(weight) for weight in onnx.load(result).graph.initializer}
    np.testing.assert_array_equal(weights["left"], onnx.numpy_helper.to_array(onnx.load(model).graph.initializer[0]))
    assert "Add" in oracle.operators(result)


def test_fold_limit_caps_growth(graphlathe, saved):
    model = saved("g (float[4096] x) => (float[4096] y) { t = Tile(w, times) y = Pow(x, t) }", w=(64,), times=[64])
    assert "Tile" in oracle.operators(graphlathe.optimize(model, "--fold-limit", "1KiB")[0])
    assert "Tile" not in oracle.operators(graphlathe.optimize(model)[0])


def test_overridable_initializers_stay_unless_frozen(graphlathe, saved):
    model = saved("g (float[2] x, float[2] w) => (float[2] y) { n = Neg(w) y = Pow(x, n) }", w=(2,))
    assert len(onnx.load(graphlathe.optimize(model)[0]).graph.input) == 2
    frozen, _ = graphlathe.optimize(model, "--overridable", "freeze")
    assert (len(onnx.load(frozen).graph.input), oracle.operators(frozen)) == (1, {"Pow": 1})


def test_functions_are_kept_or_inlined(graphlathe, saved):
    model = saved(
        """<ir_version: 9, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x) => (float[2] y) { y = local.Wave(x) }
        <domain: "local", opset_import: ["" : 18]> Wave (a) => (c) { b = Sin(a) c = Cos(b) }"""
    )
    assert len(onnx.load(graphlathe.optimize(model, "--functions", "keep")[0]).functions) == 1
    assert len(onnx.load(graphlathe.optimize(model, "--functions", "inline")[0]).functions) == 0


def test_allow_original_introduces_no_operator(graphlathe):
    assert graphlathe.optimize(models.EXAMPLE)[1]["introduced"] != []
    assert graphlathe.optimize(models.EXAMPLE, "--allow", "original")[1]["introduced"] == []


@pytest.mark.parametrize(("flags", "stays"), [([], True), (["--strip"], False), (["--strip", "false"], True)])
def test_strip_drops_stack_traces(graphlathe, tmp_path, flags, stays):
    model = models.wasteful()
    model.graph.node[-1].doc_string = "File train.py, line 7"
    result, _ = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"), *flags)
    assert (b"train.py" in result.read_bytes()) == stays


def test_external_data_may_be_named(graphlathe, model, tmp_path):
    result, _ = graphlathe.optimize(model, "--external-data", "weights.bin")
    assert (tmp_path / "weights.bin").stat().st_size >= 32 * 32 * 4 > result.stat().st_size
    oracle.assert_equivalent(model, result)


def test_verify_chooses_the_effort(graphlathe, model):
    off, on, thorough = (
        graphlathe.optimize(model, "--verify", how)[1]["verification"] for how in ("off", "on", "thorough")
    )
    assert (off["status"], on["status"], thorough["status"]) == ("unverified", "verified", "verified")
    assert off["trials"] == 0 < on["trials"] < thorough["trials"]


def test_require_withholds_a_partly_checked_model(graphlathe, saved):
    model = saved(
        """<ir_version: 9, opset_import: ["" : 18, "custom" : 1]>
        g (float[2] x) => (float[2] y) { a = Identity(x) b = Sin(a) y = custom.Mystery(b) }"""
    )
    result, report = graphlathe.optimize(model, "--require", "verified", code=3)
    assert (report["verification"]["status"], result.exists()) == ("partial", False)
    assert graphlathe.optimize(model)[0].exists()


def test_test_shapes_and_seed_reach_the_verifier(graphlathe, saved, tmp_path):
    whole = saved("g (float[n] x) => (float y) { y = ReduceSum<keepdims=0>(x) }")
    head = models.parse(
        "g (float[n] x) => (float y) { h = Slice(x, a, b) y = ReduceSum<keepdims=0>(h) }", a=[0], b=[900]
    )
    graphlathe("verify", whole, models.save(head, tmp_path / "head.onnx"), "--test-shapes", "n=1000", code=1)
    assert graphlathe.optimize(whole, "--seed", 7)[1]["verification"]["seed"] == 7


def test_samples_may_hold_expected_outputs(graphlathe, model, tmp_path):
    feed = oracle.random_feed(model)
    (expected,) = oracle.session(model).run(None, feed)
    np.savez(tmp_path / "right.npz", **feed, y=expected)
    np.savez(tmp_path / "wrong.npz", **feed, y=expected + 1)
    graphlathe("optimize", model, "right.onnx", "--samples", "right.npz")
    assert graphlathe("optimize", model, "wrong.onnx", "--samples", "wrong.npz", code=None).returncode in (1, 2)
    assert not (tmp_path / "wrong.onnx").exists()


def test_tolerances_widen_the_comparison(graphlathe, tmp_path):
    text = "g (float[8] x) => (float[8] y) { s = Sin(x) y = Mul(s, k) }"
    one, other = (models.save(models.parse(text, k=np.float32(k)), tmp_path / f"{k}.onnx") for k in (2, 2.002))
    graphlathe("verify", one, other, code=1)
    graphlathe("verify", one, other, "--rtol", "1e-2")
    graphlathe("verify", one, other, "--atol", "1e-2")


def test_edits_read_uploaded_weights(graphlathe, model, tmp_path):
    np.savez(tmp_path / "new.npz", bias=np.ones(32, np.float32))
    result, _ = graphlathe.optimize(
        model, "--edits", '[{"after": "/act", "insert": "Add(x, $bias)"}]', "--weights", "new.npz"
    )
    feed = oracle.random_feed(model)
    oracle.assert_close(oracle.session(result).run(None, feed), [oracle.session(model).run(None, feed)[0] + 1])


def test_a_posted_rule_fires(graphlathe, saved, tmp_path):
    (tmp_path / "mine.rules").write_text(RIGHT_RULE)
    model = saved("g (float[2] x) => (float[2] y) { n = Neg(x) y = Sin(n) }")
    result, report = graphlathe.optimize(model, "--rules", "@mine.rules", "--passes", "odd-sine")
    assert [node.op_type for node in onnx.load(result).graph.node] == ["Sin", "Neg"]
    assert [entry["name"] for entry in report["passes"] if entry["rewrites"]] == ["odd-sine"]


def test_a_wrong_rule_is_undone_and_the_rest_stays(graphlathe, model, tmp_path):
    result, report = graphlathe.optimize(model, "--rules", WRONG_RULE, "--counterexample", "inputs.npz")
    assert [(entry["rule"], entry["node"]) for entry in report["verification"]["rolled_back"]] == [
        ("sin-is-cos", "/act")
    ]
    assert oracle.operators(result) == {"Gemm": 1, "Sin": 1}
    assert list(np.load(tmp_path / "inputs.npz")) == ["x"]
    assert not any("never fired" in note for note in report["notes"])
