"""The MindIR importer, on files that MindSpore exported with its own results, and on older forms written out here."""

import random

import numpy as np
import onnx
import pytest
from support import oracle
from support.mindir import PLAIN, assert_matches
from support.program import ROOT
from support.saved_cases import unpacked

CASES = ROOT / "tests/formats/cases/mindir"
FLOAT, INT64, STRING = 1, 7, 8


@pytest.mark.parametrize("name", sorted(path.name.removesuffix(".tar.xz") for path in CASES.iterdir()))
def test_results_match_mindspores(graphlathe, tmp_path, name):
    assert_matches(graphlathe, unpacked(CASES / f"{name}.tar.xz", tmp_path / "case"))


def test_nodes_keep_their_scopes(graphlathe):
    model = onnx.load(graphlathe.optimize(CASES / "text.tar.xz", *PLAIN)[0])
    assert any(node.name.startswith("Default/head-Dense/") for node in model.graph.node if node.op_type == "MatMul")


def test_a_second_file_that_is_short_or_missing_is_named(graphlathe, tmp_path):
    model = unpacked(CASES / "split.tar.xz", tmp_path / "case") / "model"
    data = model / "net_variables/data_0"
    data.write_bytes(data.read_bytes()[:100])
    assert "'net_variables/data_0' is truncated" in graphlathe.refuses("inspect", model)
    data.unlink()
    assert "'net_variables/data_0' is missing" in graphlathe.refuses("inspect", model)


@pytest.mark.parametrize("name", ["branches", "shapes", "volumes"])
def test_damaged_files_are_refused_or_read(graphlathe, tmp_path, name):
    path, chance = unpacked(CASES / f"{name}.tar.xz", tmp_path / "case") / "model/net.mindir", random.Random(0)
    whole, codes = path.read_bytes(), set()
    for _ in range(25):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(128)
        path.write_bytes(damaged)
        codes.add(graphlathe("inspect", path, code=None, errors="replace").returncode)
    assert codes == {0, 2}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    def one(value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(map(one, values))


def tensor(*dims):
    return field(1, *dims) + field(2, FLOAT)


def attribute(name, value):
    """As MindSpore 1 wrote it."""
    if isinstance(value, tuple):
        form = "".join(f"value{i + 1}," for i in range(len(value)))
        return field(1, name) + field(10, *value) + field(15, f"scalar:Tuple[{form}],") + field(16, INT64)
    number, kind = (5, STRING) if isinstance(value, str) else (3, INT64)
    return field(1, name) + field(number, value) + field(15, "scalar:value0") + field(16, kind)


def node(output, op_type, *inputs, gives=None, **attributes):
    recorded = [field(12, tensor(*gives)) + field(15, "shape:shape1,")] if gives else []
    listed = field(5, *(attribute(*pair) for pair in attributes.items()), *recorded)
    return field(1, field(1, *inputs) + field(2, output) + field(4, op_type) + listed + field(7, f"Default/{output}"))


def graph(name, *nodes):
    """From x to y."""
    return (
        b"".join(nodes)
        + field(2, name)
        + field(5, field(1, "x") + field(2, tensor(1, 1, 2, 3)))
        + field(6, field(1, "y"))
    )


def save(folder, *nodes, functions=()):
    header = field(1, "0.1.0") + field(2, "MindSpore")
    (folder / "old.mindir").write_bytes(header + field(7, graph("main", *nodes)) + field(8, *functions))
    return "old.mindir"


def test_the_names_and_attributes_of_version_1(graphlathe, tmp_path):
    path = save(
        tmp_path,
        node("same", "stop_gradient", "x"),
        node("sum", "TensorAdd", "x", "same", gives=(1, 1, 2, 3)),
        node("pool", "MaxPool", "sum", ksize=(1, 1, 2, 2), strides=(1, 1, 1, 2), padding="same", data_format="NCHW"),
        node("wide", "BroadcastTo", "pool", shape=(2, 1, 2, 2), gives=(2, 1, 2, 2)),
        node("pair", "make_tuple", "x", "wide"),
        node("one", "Constant", value=1),
        node("second", "tuple_getitem", "pair", "one"),
        node("axes", "Constant", value=(0, 1)),
        node("y", "ReduceSum", "second", "axes", keep_dims=0, gives=(2, 2)),
    )
    x = np.float32([[[[1, 6, 2], [5, 4, 3]]]])
    assert oracle.session(graphlathe.optimize(path)[0]).run(["y"], {"x": x})[0].tolist() == [[24, 12], [20, 12]]


def test_what_is_cut_off_need_not_translate(graphlathe, tmp_path):
    nodes = [node("front", "Mystery", "x", gives=(2,)), node("middle", "ReLU", "front", gives=(2,))]
    path = save(tmp_path, *nodes, node("y", "CTCLoss", "middle"))
    session = oracle.session(graphlathe.optimize(path, "--inputs", "Default/front", "--outputs", "Default/middle")[0])
    assert session.run(["Default/middle"], {"Default/front": np.float32([-1, 2])})[0].tolist() == [0, 2]


def doubling_tuples(count):
    return [node(f"t{i + 1}", "MakeTuple", *[f"t{i}" if i else "x"] * 2) for i in range(count)]


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ([node("a", "Assign", "x", "x"), node("y", "CTCLoss", "a")], "Assign (Default/a); CTCLoss (Default/y)"),
        ([node("y", "ReLU", "x", leak=1, gives=(1, 1, 2, 3))], "its attribute 'leak'"),
        ([node("y", "ReLU", "x", "x")], "operand number 2"),
        ([node("y", "ReLU", "x", gives=(1, 1, 3, 2))], "records the shape [1,1,3,2]"),
        ([node("y", "ReLU", "y")], "no earlier node makes it"),
        ([node("y", "MaxPool", "x", format="NHWC")], "format = NHWC"),
        ([node("y", "MaxPool", "x", strides=(1, 1, 0, 1))], "strides is out of range"),
        ([node("y", "REF::x")], "not a function"),
        ([node("y", "REF::again", "x")], "while loop"),
        (doubling_tuples(20), "limit of 65536 items"),
    ],
)
def test_refusals(graphlathe, tmp_path, nodes, words):
    path = save(tmp_path, *nodes, functions=[graph("again", node("y", "REF::again", "x"))])
    assert words in graphlathe.refuses("inspect", path)
