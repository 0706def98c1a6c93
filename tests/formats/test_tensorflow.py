"""The TensorFlow importer, on files that TensorFlow saved with its own results, and on graphs written out here."""

import random

import numpy as np
import onnx
import pytest
from support import oracle
from support.program import ROOT
from support.saved_cases import unpacked

CASES = ROOT / "tests/formats/cases/tensorflow"
PLAIN = ("--passes", "none", "--verify", "off")
FLOAT = "type: DT_FLOAT"


@pytest.mark.parametrize("name", sorted(path.name.removesuffix(".tar.xz") for path in CASES.iterdir()))
def test_results_match_tensorflows(graphlathe, tmp_path, name):
    feed, expected = (
        dict(np.load(unpacked(CASES / f"{name}.tar.xz", tmp_path / "case") / f"{end}.npz"))
        for end in ("inputs", "outputs")
    )
    result, report = graphlathe.optimize(CASES / f"{name}.tar.xz", "--samples", "case/inputs.npz")
    assert report["baseline"] == "imported"
    onnx.checker.check_model(result, full_check=True)
    for got, want in zip(oracle.session(result).run(list(expected), feed), expected.values(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def test_expected_outputs_check_the_import(graphlathe, tmp_path):
    case = unpacked(CASES / "variables.tar.xz", tmp_path / "case")
    feed, expected = dict(np.load(case / "inputs.npz")), np.load(case / "outputs.npz")["y0"]
    np.savez(tmp_path / "right.npz", **feed, y0=expected)
    np.savez(tmp_path / "wrong.npz", **feed, y0=expected + 1)
    graphlathe("optimize", case / "model", "out.onnx", "--samples", "right.npz")
    assert "y0" in graphlathe("optimize", case / "model", "never.onnx", "--samples", "wrong.npz", code=None).stderr
    assert not (tmp_path / "never.onnx").exists()


def test_a_saved_model_names_what_it_lacks(graphlathe, daemon, tmp_path):
    model = unpacked(CASES / "variables.tar.xz", tmp_path / "case") / "model"
    files = [path for path in model.rglob("*") if path.is_file()]
    assert daemon.post("/optimize", files=[("model", (path.name, path.read_bytes())) for path in files]).ok
    assert "one of: serving_default" in graphlathe.refuses("optimize", model, "out.onnx", "--signature", "predict")
    assert "one of: serving_default" in graphlathe.refuses("inspect", model, "--signature", "predict")
    assert "saved_model.pb" in graphlathe.refuses("inspect", model / "variables")
    data = model / "variables/variables.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:8])
    assert "truncated" in graphlathe.refuses("inspect", model)
    data.unlink()
    assert f"'variables/{data.name}' is missing" in graphlathe.refuses("inspect", model)


@pytest.mark.parametrize(("name", "file"), [("variables", "model/variables/variables.index"), ("loops", "graph.pb")])
def test_damaged_files_are_refused_or_read(graphlathe, tmp_path, name, file):
    case, chance = unpacked(CASES / f"{name}.tar.xz", tmp_path / "case"), random.Random(0)
    whole, codes = (case / file).read_bytes(), set()
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(128)
        (case / file).write_bytes(damaged)
        codes.add(graphlathe("inspect", case, code=None, errors="replace").returncode)
    assert codes == {0, 2}


def node(name, op, *inputs, **attributes):
    fields = [f'input: "{each}"' for each in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


def placeholder(name, *sizes, dtype=FLOAT):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return node(name, "Placeholder", dtype=dtype, **({"shape": f"shape {{ {dims} }}"} if sizes else {}))


@pytest.fixture
def graph(tmp_path):
    def write(*nodes):
        (tmp_path / "graph").write_text("\ufeff" + "".join(nodes), newline="\r\n")
        return tmp_path / "graph"

    return write


def test_identity_n_has_a_node_and_a_type_for_each_port(graphlathe, graph):
    path = graph(
        placeholder("x", 2),
        placeholder("i", 3, dtype="type: DT_INT32"),
        node("both", "IdentityN", "x", "i"),
        node("y", "Neg", "both"),
        node("j", "Neg", "both:1"),
    )
    plain = onnx.load(graphlathe.optimize(path, *PLAIN)[0]).graph
    assert [n.name for n in plain.node if n.op_type == "Identity"] == ["both/0_port", "both/1_port"]
    assert [value.type.tensor_type.elem_type for value in plain.value_info] == [1, 6]
    assert oracle.operators(graphlathe.optimize(path)[0]) == {"Neg": 2}


def test_what_is_cut_off_or_cannot_run_need_not_translate(graphlathe, graph):
    path = graph(
        placeholder("file", dtype="type: DT_STRING"),
        node("decoded", "DecodeJpeg", "file"),
        node("x", "Cast", "decoded", DstT=FLOAT),
        node("training", "Const", value="tensor { dtype: DT_BOOL bool_val: false }"),
        node("cond/x", "Switch", "x", "training"),
        node("cond/learn", "Mystery", "cond/x:1"),
        node("cond/use", "Relu", "cond/x"),
        node("cond/y", "Merge", "cond/use", "cond/learn"),
        node("log", "ScalarSummary", "cond/y"),
    )
    result, _ = graphlathe.optimize(path, "--inputs", "x", "--shapes", "x:?x3", "--outputs", "cond/y")
    assert oracle.operators(result) == {"Relu": 1}


def test_the_service_shows_a_graph_that_translates_only_when_cut(daemon, graph):
    path = graph(placeholder("x", 2), node("y", "Relu", "x"), node("rest", "Mystery", "y"))
    job = daemon.finished(daemon.submit(path.read_bytes(), outputs="y"))["id"]
    for side in ("before", "after"):
        assert "Relu" in daemon.get(f"/jobs/{job}/graph?side={side}").text


def test_an_input_without_a_shape_gets_its_rank_from_its_use(graphlathe, graph):
    path = graph(
        placeholder("x"),
        placeholder("rate"),
        node(
            "w",
            "Const",
            value="tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } dim { size: 2 } } float_val: 1 }",
        ),
        node("product", "MatMul", "x", "w"),
        node("y", "Mul", "product", "rate"),
    )
    inputs = onnx.load(graphlathe.optimize(path, *PLAIN)[0]).graph.input
    assert [(value.name, len(value.type.tensor_type.shape.dim)) for value in inputs] == [("x", 2), ("rate", 0)]


def constant(name, *sizes, dtype="DT_FLOAT", values="float_val: 1"):
    dims = " ".join(f"dim {{ size: {size} }}" for size in sizes)
    return node(name, "Const", value=f"tensor {{ dtype: {dtype} tensor_shape {{ {dims} }} {values} }}")


def test_the_notes_tell_a_chosen_rank_from_a_demanded_one(graphlathe, graph):
    path = graph(
        placeholder("x"),
        placeholder("flat"),
        constant("axis", dtype="DT_INT32", values="int_val: 0"),
        constant("w", 3, 2),
        node("product", "MatMul", "row", "w"),
        node("row", "ExpandDims", "x", "axis"),
        constant("sizes", 2, dtype="DT_INT32", values="int_val: [-1, 4]"),
        node("rows", "Reshape", "flat", "sizes"),
    )
    result, report = graphlathe.optimize(path)
    onnx.checker.check_model(result, full_check=True)
    assert [
        [size if isinstance(size, int) else None for size in x.shape] for x in oracle.session(result).get_inputs()
    ] == [[3], [None, None]]
    demanded, chosen = report["notes"]
    assert "'x'" in demanded and "gets rank 1" in demanded
    assert "'flat'" in chosen and "We chose 2" in chosen


def test_an_output_whose_rank_depends_on_sizes_still_passes_the_checker(graphlathe, graph):
    result, report = graphlathe.optimize(graph(placeholder("x", -1, 3), node("y", "Squeeze", "x")))
    onnx.checker.check_model(result, full_check=True)
    assert "rank of the output 'y'" in report["notes"][0]
    assert oracle.session(result).run(None, {"x": np.ones((1, 3), np.float32)})[0].shape == (3,)


def test_large_patches_of_an_open_image_are_verified(graphlathe, graph):
    window = "list { i: [1, 32, 32, 1] }"
    patches = node("y", "ExtractImagePatches", "x", ksizes=window, strides=window, padding='s: "VALID"')
    result, report = graphlathe.optimize(graph(placeholder("x", -1, -1, -1, 3), patches))
    assert report["verification"]["status"] == "verified"
    assert oracle.session(result).run(None, {"x": np.ones((1, 64, 70, 3), np.float32)})[0].shape == (1, 2, 2, 3072)


def test_a_cut_may_take_some_ports_of_a_node(graphlathe, graph):
    path = graph(
        placeholder("wav", dtype="type: DT_STRING"),
        node("decoded", "DecodeWav", "wav", desired_samples="i: 160", desired_channels="i: 1"),
        node("power", "AudioSpectrogram", "decoded", window_size="i: 64", stride="i: 32"),
        node("features", "Mfcc", "power", "decoded:1"),
        node("y", "Neg", "features"),
    )
    assert "DecodeWav (decoded:1)" in graphlathe.refuses("optimize", path, "out.onnx", "--inputs", "decoded")
    assert "did you mean 'features'" in graphlathe.refuses("optimize", path, "out.onnx", "--inputs", "feature")
    for cut, inputs in [
        ("decoded,decoded:1", [("float", [160, 1]), ("int32", [])]),
        ("features", [("float", [1, 4, 13])]),
    ]:
        session = oracle.session(graphlathe.optimize(path, "--inputs", cut, *PLAIN)[0])
        assert [(x.type, x.shape) for x in session.get_inputs()] == [(f"tensor({t})", r) for t, r in inputs]


def test_a_saved_model_is_cut_inside_its_functions(graphlathe, tmp_path):
    model = unpacked(CASES / "variables.tar.xz", tmp_path / "case") / "model"
    saved = model / "saved_model.pb"
    saved.write_bytes(saved.read_bytes().replace(b"ResourceGather", b"UnknownGathers"))
    assert "UnknownGathers (Gather)" in graphlathe.refuses("inspect", model)
    session = oracle.session(graphlathe.optimize(model, "--inputs", "Gather")[0])
    assert session.run(["y0"], {"Gather": np.ones((2, 3), np.float32)})[0].tolist() == [[2, 2, 2]] * 2


def test_a_scatter_into_a_frozen_variable_gives_its_new_contents(graphlathe, graph):
    path = graph(
        placeholder("x", 2),
        constant("variable", 3, values="float_val: 7"),
        constant("ones", 3),
        node("table", "Assign", "variable", "ones"),
        constant("rows", 2, dtype="DT_INT32", values="int_val: [2, 2]"),
        node("y", "ScatterSub", "table", "rows", "x"),
    )
    session = oracle.session(graphlathe.optimize(path)[0])
    assert session.run(None, {"x": np.float32([1, 3])})[0].tolist() == [1, 1, -3]


CALLS_ITSELF = """library { function { signature { name: "f" input_arg { name: "a" } output_arg { name: "r" } }
    node_def { name: "again" op: "f" input: "a" } ret { key: "r" value: "again:r:0" } } }"""
REFUSED = [
    ([node("a", "Warp", "x"), node("b", "Fold", "a"), node("c", "Warp", "b")], "Warp (c, a); Fold (b)"),
    ([node("y", "Relu", "x", leak="f: 0.1")], "node 'y' (Relu): its attribute 'leak' is not supported"),
    ([node("both", "IdentityN", "x"), node("y", "Neg", "both:1")], "output port 1 of node 'both'"),
    ([node("y", "Relu", "ghost")], "'ghost'"),
    ([node("a", "Neg", "b"), node("b", "Neg", "a")], "cycle"),
    ([node("x", "Neg", "x")], "two nodes are called 'x'"),
    ([node("w", "VariableV2"), node("y", "Add", "x", "w")], "not frozen"),
    ([node("w", "VariableV2"), node("set", "Assign", "w", "x"), node("y", "Neg", "x", "^set")], "changes a variable"),
    (
        [constant("w", 2), node("set", "Assign", "w", "x"), node("y", "Identity", "w", "^set")],
        "'set' (Assign) changes a variable",
    ),
    ([node("y", "f", "x"), CALLS_ITSELF], "nested past the limit"),
    ([node("y", "Neg", "x")[:-4]], "line 2"),
]


@pytest.mark.parametrize(("nodes", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_refusals_name_their_cause(graphlathe, graph, nodes, words):
    assert words in graphlathe.refuses("inspect", graph(placeholder("x", 2), *nodes))
