"""Edits, module paths and scopes, with ONNX Runtime as the judge of what the edited model computes."""

import json
import re

import numpy as np
import pytest
from support import models, oracle
from support.program import ROOT

NET = """net (float[n,2,6,6] x) => (float[n,2,h,w] y) {
  ["/layer1/conv/Conv"] a = Conv(x, k)
  ["/layer1/pool/MaxPool"] p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
  ["/layer2/layer2.0/conv1/Conv"] c0 = Conv(p, k)
  ["/layer2/layer2.0/bn1/BatchNormalization"] n0 = BatchNormalization(c0, g, b, m, v)
  ["/layer2/layer2.0/act/Tanh"] r0 = Tanh(n0)
  ["/layer2/layer2.0/Add"] s0 = Add(r0, p)
  ["/layer2/layer2.1/conv1/Conv"] c1 = Conv(s0, k)
  ["/layer2/layer2.1/bn1/BatchNormalization"] n1 = BatchNormalization(c1, g, b, m, v)
  ["/layer2/layer2.1/act/Tanh"] r1 = Tanh(n1)
  ["/layer2/layer2.1/Add"] y = Add(r1, s0)
}"""
WEIGHTS = {"k": (2, 2, 1, 1), "g": (2,), "b": (2,), "m": (2,), "v": (2,)}
ADAPTER = np.array([1, 2, -3, 0.5], np.float32).reshape(2, 2, 1, 1)

BRANCHES = """g (bool c, float[3] x) => (float[3] y) {
  ["/gate/If"] y = If(c) <
    then_branch = t () => (float[3] p) { ["/gate/yes/Sin"] s = Sin(x) ["/gate/yes/Neg"] p = Neg(s) },
    else_branch = e () => (float[3] q) { ["/gate/no/Cos"] q = Cos(x) }>
}"""

LOOP = """g (int64 n, float[4] x) => (float[4] y) {
  y = Loop(n, "", x) <body = step (int64 i, bool go, float[4] v) => (bool on, float[4] next) {
    on = Identity(go) ["/cell/Sin"] s = Sin(v) ["/cell/Add"] next = Add(s, v)
  }>
}"""

CALLS = """<ir_version: 9, opset_import: ["" : 18, "local" : 1]>
g (float[3] x) => (float[3] y) { ["first"] a = local.Block(x) ["second"] y = local.Block(a) }
<domain: "local", opset_import: ["" : 18]>
Block (v) => (r) { ["copy"] i = Identity(v) ["wave"] s = Sin(i) ["grow"] e = Exp(s) ["sum"] r = Add(e, v) }"""


def edit(graphlathe, text, edits, *flags, code=0):
    model = models.save(models.parse(text, **(WEIGHTS if text is NET else {})), graphlathe.folder / "model.onnx")
    arguments = ("--edits", json.dumps(edits), "--passes", "none", *flags)
    if code:
        return graphlathe.refuses("optimize", model, "result.onnx", *arguments)
    return graphlathe.optimize(model, *arguments)


def assert_computes(result, text, changes, **weights):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    wanted = models.parse(text, **weights)
    feeds = [oracle.random_feed(wanted, 2, seed=seed) for seed in range(4)]
    oracle.assert_equivalent(wanted, result, feeds)


@pytest.mark.parametrize(
    ("edits", "changes"),
    [
        ([{"erase": "layer1.pool"}], {"MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)": "Identity(a)"}),
        ([{"erase": "/layer2/0"}], {"Add(r0, p)": "Identity(p)"}),
        ([{"erase": "layer2.1"}], {"Add(r1, s0)": "Identity(s0)"}),
        ([{"erase": "layer2.1.Add", "input": 1}], {"Add(r1, s0)": "Identity(s0)"}),
        (
            [{"before": "layer2.1.conv1", "insert": "Sigmoid(x)"}],
            {"c1 = Conv(s0, k)": "t = Sigmoid(s0) c1 = Conv(t, k)"},
        ),
        ([{"before": "layer2.1", "insert": "Neg(x)"}], {"s0 = Add(r0, p)": "t = Add(r0, p) s0 = Neg(t)"}),
        ([{"after": "layer2.0", "insert": "x * x"}], {"s0 = Add(r0, p)": "t = Add(r0, p) s0 = Mul(t, t)"}),
        ([{"after": "layer2", "insert": "Abs(x)"}], {"y = Add(r1, s0)": "t = Add(r1, s0) y = Abs(t)"}),
        ([{"replace": "layer2.1.Add", "with": "Relu(Sub(x, x1))"}], {"y = Add(r1, s0)": "t = Sub(r1, s0) y = Relu(t)"}),
        ([{"replace": "layer2.0", "with": "Sin(x)"}], {"Add(r0, p)": "Sin(p)"}),
        ([{"replace": "layer1.pool", "with": "AveragePool(x){..a}"}], {"MaxPool<": "AveragePool<"}),
        ([{"connect": "layer2.1.Add", "input": 1, "to": "p"}], {"Add(r1, s0)": "Add(r1, p)"}),
        ([{"set": "layer1.pool", "attribute": "strides", "value": [1, 1]}], {"strides=[2,2]": "strides=[1,1]"}),
        ([{"set": "layer1.pool", "attribute": "strides", "value": None}], {", strides=[2,2]": ""}),
        (
            [{"set": "layer2.0.bn1", "attribute": "epsilon", "value": 1}],
            {"BatchNormalization(c0": "BatchNormalization<epsilon=1.0>(c0"},
        ),
        ([{"rename": "y", "to": "logits"}], {"w] y)": "w] logits)", "y = Add": "logits = Add"}),
    ],
)
def test_an_edit_gives_the_model_that_it_describes(graphlathe, edits, changes):
    result, _ = edit(graphlathe, NET, edits)
    assert_computes(result, NET, changes, **WEIGHTS)


def test_the_tutorials_list_works(graphlathe):
    edits = json.loads(re.search(r"```json\n(.*?)```", (ROOT / "docs/edits.md").read_text(), re.DOTALL)[1])
    np.savez(graphlathe.folder / "weights.npz", adapter=ADAPTER)
    result, _ = edit(graphlathe, NET, edits, "--weights", "weights.npz")
    changes = {
        "MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)": "Identity(a)",
        "Tanh(n0)": "LeakyRelu<alpha=0.1>(n0)",
        "s0 = Add(r0, p)": "t = Add(r0, p) s0 = Conv(t, adapter)",
    }
    assert_computes(result, NET, changes, **WEIGHTS, adapter=ADAPTER)
    assert {"adapter", "/layer2/layer2.0/act/Tanh"} <= {node.name for node in oracle.all_nodes(result)}


def test_what_branches_read_from_outside_is_an_input_of_their_module(graphlathe):
    result, _ = edit(graphlathe, BRANCHES, [{"replace": "gate", "with": "Where(x, Tanh(x1), x1)"}])
    assert oracle.operators(result) == {"Tanh": 1, "Where": 1}


def test_an_edit_reaches_into_a_branch(graphlathe):
    result, _ = edit(graphlathe, BRANCHES, [{"erase": "gate.yes.Neg"}, {"after": "gate.no", "insert": "x + 1"}])
    changes = {"Neg(s)": "Identity(s)", "q = Cos(x)": "u = Cos(x) one = Constant<value_float=1.0>() q = Add(u, one)"}
    assert_computes(result, BRANCHES, changes)


def test_an_edit_in_one_call_leaves_the_other_alone(graphlathe):
    result, _ = edit(graphlathe, CALLS, [{"erase": "first.grow"}])
    assert_computes(result, CALLS, {"a = local.Block(x)": "s = Sin(x) a = Add(s, x)"})


def test_an_edit_of_a_function_changes_every_call(graphlathe):
    result, _ = edit(graphlathe, CALLS, [{"replace": "Block.wave", "with": "Cos(x)"}])
    assert_computes(result, CALLS, {"Sin(i)": "Cos(i)"})


def test_a_changed_output_shape_is_declared(graphlathe):
    result, report = edit(graphlathe, NET, [{"after": "layer2", "insert": "Flatten(x)"}])
    assert oracle.session(result).get_outputs()[0].shape == ["n", 18]
    assert any("float[n,18]" in note for note in report["notes"])


def test_a_later_edit_may_mend_what_an_earlier_one_broke(graphlathe):
    edits = [{"connect": "layer2.1.Add", "input": 1, "to": "a"}, {"erase": "layer1.pool"}]
    result, _ = edit(graphlathe, NET, edits)
    changes = {"MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)": "Identity(a)", "Add(r1, s0)": "Add(r1, a)"}
    assert_computes(result, NET, changes, **WEIGHTS)


@pytest.mark.parametrize(
    ("text", "edits", "words"),
    [
        (NET, [{"erase": "/layer1/poll"}], ["edit 1", "'/layer1/pool'"]),
        (
            NET,
            [{"erase": "layer1.conv"}, {"connect": "layer2.1.Add", "to": "x"}],
            ["edit 2", "/layer2/layer2.1/Add", "broadcast"],
        ),
        (NET, [{"after": "layer2.0.bn1", "insert": "Greater(x, 0)"}], ["/layer2/layer2.0/act/Tanh", "bool"]),
        (NET, [{"connect": "layer1.conv", "to": "y"}], ["cycle"]),
        (NET, [{"connect": "layer2.0", "to": "x"}], ["module of 4 nodes"]),
        (NET, [{"before": "layer1.pool", "insert": "Conv(x, $missing)"}], ["$missing"]),
        (NET, [{"before": "layer1.pool", "insert": "Neg(x)", "input": 3}], ["no input 3"]),
        (NET, [{"set": "layer1.pool", "attribute": "stride", "value": [1, 1]}], ["'strides'"]),
        (NET, [{"set": "layer1.pool", "attribute": "strides", "value": "one"}], ["must be of type ints"]),
        (NET, [{"rename": "y", "to": "x"}], ["already"]),
        (NET, [{"remove": "layer1"}], ["erase, before"]),
        (NET, [{"replace": "layer1", "insert": "Neg(x)"}], ["'insert' does not go with 'replace'"]),
        (BRANCHES, [{"after": "gate.yes.Sin", "insert": "Greater(x, 0)"}], ["/gate/yes/Neg"]),
        (LOOP, [{"after": "cell.Sin", "insert": "Slice(x, [0], [3])"}], ["/cell/Add", "broadcast"]),
        (BRANCHES, [{"connect": "gate.no", "to": "s"}], ["no tensor 's'"]),
    ],
)
def test_a_bad_edit_is_refused_with_its_place(graphlathe, text, edits, words):
    message = edit(graphlathe, text, edits, code=2)
    assert all(word in message for word in words), message
    assert not (graphlathe.folder / "result.onnx").exists()


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ("layer2.1", ["layer2.0"]),
        ("!/layer2/1", ["layer2.1"]),
        ("layer2,!layer2.0.conv1", ["layer2.0"]),
        ("layer2", []),
    ],
)
def test_a_scope_confines_the_passes(graphlathe, scope, left):
    model = models.save(models.parse(NET, **WEIGHTS), graphlathe.folder / "model.onnx")
    result, _ = graphlathe.optimize(model, "--scope", scope)
    norms = [node.name.split("/")[2] for node in oracle.all_nodes(result) if node.op_type == "BatchNormalization"]
    assert norms == left
    oracle.assert_equivalent(model, result)


@pytest.mark.parametrize(("scope", "identities"), [("first", 1), ("first,second", 0), ("Block", 0)])
def test_a_shared_body_changes_only_if_every_call_is_in_scope(graphlathe, scope, identities):
    model = models.save(models.parse(CALLS), graphlathe.folder / "model.onnx")
    result, _ = graphlathe.optimize(model, "--scope", scope, "--functions", "keep")
    assert oracle.operators(result)["Identity"] == identities


def test_modules_come_from_exporter_metadata(graphlathe):
    model = models.parse(
        'g (float[3] x) => (float[3] y) { ["node_sin"] s = Sin(x) ["node_exp"] y = Exp(s) }', ir_version=10
    )
    for node, module in zip(model.graph.node, ("blocks.0", "blocks.1"), strict=True):
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", "blocks", module, "op"]))
    path = models.save(model, graphlathe.folder / "model.onnx")
    result, _ = graphlathe.optimize(path, "--edits", json.dumps([{"erase": "blocks.0"}]))
    assert oracle.operators(result) == {"Exp": 1}
