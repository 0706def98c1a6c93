"""Holds a report's `provenance` against the two files, as the onnx package reads them."""

import re
from collections import Counter
from dataclasses import dataclass, field

import onnx
from onnx import numpy_helper

SURVIVING = {"kept", "moved", "changed"}


@dataclass(eq=False)
class Scope:
    body: onnx.GraphProto | onnx.FunctionProto
    outer: "Scope | None" = None
    makers: dict = field(default_factory=dict)

    def find(self, name):
        """A Placed node, a weight, or None for an input."""
        return self.makers[name] if name in self.makers else self.outer and self.outer.find(name)

    @property
    def depth(self):
        return self.outer.depth + 1 if self.outer else isinstance(self.body, onnx.FunctionProto) * 100

    @property
    def outputs(self):
        return [getattr(output, "name", output) for output in self.body.output]


@dataclass(eq=False)
class Placed:
    node: onnx.NodeProto
    scope: Scope
    inner: list = field(default_factory=list)

    @property
    def operator(self):
        return self.node.domain.removeprefix("ai.onnx"), self.node.op_type

    @property
    def attributes(self):
        values = {each.name: each for each in self.node.attribute if each.type != each.GRAPH}
        return {
            name: each.ref_attr_name or _plain(onnx.helper.get_attribute_value(each)) for name, each in values.items()
        }

    def constant(self, index):
        maker = self.scope.find(self.node.input[index])
        if isinstance(maker, Placed):
            return maker.attributes.get("value") if maker.node.op_type == "Constant" else None
        return maker and _plain(maker)


def _plain(value):
    if not isinstance(value, onnx.TensorProto):
        return repr(value)
    array = numpy_helper.to_array(value)
    return array.dtype, array.shape, array.tolist() if array.dtype == object else array.tobytes()


def numbered(model):
    """The nodes in the order of their numbers, and the scopes of the main graph and the functions."""
    scopes, nodes = [Scope(body) for body in (model.graph, *model.functions)], []
    for scope in scopes:
        scope.makers |= {weight.name: weight for weight in getattr(scope.body, "initializer", ())}
        scope.makers |= {getattr(each, "name", each): None for each in scope.body.input}
        for node in scope.body.node:
            placed = Placed(node, scope, [Scope(each.g, scope) for each in node.attribute if each.HasField("g")])
            scope.makers |= dict.fromkeys(filter(None, node.output), placed)
            scopes += placed.inner
            nodes += [placed] * (node.op_type != "Constant")
    return nodes, scopes[: 1 + len(model.functions)]


def _reaching(main, *functions):
    bodies = {(scope.body.domain, scope.body.name, scope.body.overload): scope for scope in functions}
    pending, seen = [(main, name) for name in main.outputs], set()
    while pending:
        scope, name = pending.pop()
        maker = scope.find(name)
        if not isinstance(maker, Placed) or (maker, name) in seen:
            continue
        seen.add((maker, name))
        node, index = maker.node, list(maker.node.output).index(name)
        pending += [(maker.scope, each) for each in node.input]
        if body := bodies.get((node.domain, node.op_type, node.overload)):
            pending.append((body, body.outputs[index]))
        for inner in maker.inner:
            pending += [(inner, each) for each in ([inner.outputs[index]] if node.op_type == "If" else inner.outputs)]
    return {maker for maker, _ in seen}


def fates(report):
    """By the number of the original node: its fate, its rules and its successors."""
    entries = [
        (node, (group["fate"], group["rules"], successors))
        for group in report["provenance"]["fates"]
        for node, *successors in (map(int, re.split("[>,]", item)) for item in group["nodes"].split())
    ]
    assert sorted(node for node, _ in entries) == list(range(report["before"]["nodes"])), "not one fate for each node"
    return dict(entries)


def _assert_untouched(old, new):
    if not any(each.ref_attr_name for each in old.node.attribute):
        assert old.attributes == new.attributes, "has other attributes"
    assert len(old.node.input) == len(new.node.input), "has other inputs"
    for index in range(len(old.node.input)):
        before, after = old.constant(index), new.constant(index)
        assert not before or not after or before == after, f"has another constant at input {index}"


def _assert_fate(old, fate, rules, successors, reaches_output):
    assert bool(rules) == (fate != "kept"), f"has the rules {rules}"
    if fate in SURVIVING:
        assert {new.operator for new in successors} == {old.operator}, "has another operator"
    if fate == "kept":
        (new,) = successors
        assert new.node.name.startswith(old.node.name) or "edit" in rules, "has another name"
    for new in successors if fate in ("kept", "moved") else ():
        _assert_untouched(old, new)
    assert successors or fate != "replaced", "has no successor"
    assert fate != "dead" or not reaches_output or "cut" in rules, "reaches an output"
    assert fate != "folded" or reaches_output, "reaches no output"


def assert_provenance(original, result, report):
    (before, scopes), (after, _) = numbered(original), numbered(result)
    assert (len(before), len(after)) == (report["before"]["nodes"], report["after"]["nodes"])
    reaching, survivors, gone = _reaching(*scopes), Counter(), set()
    for number, (fate, rules, successors) in fates(report).items():
        old = before[number]
        try:
            _assert_fate(old, fate, rules, [after[each] for each in successors], old in reaching)
        except AssertionError as error:
            raise AssertionError(f"{old.node.op_type} {old.node.output[:1]} is called {fate}, but {error}") from None
        survivors.update(successors if fate in SURVIVING else ())
        if fate in ("folded", "dead") and old.node.name:
            gone.add((old.node.name, old.operator, *old.node.input, *old.node.output))
    added = [(int(node), group["rules"]) for group in report["provenance"]["added"] for node in group["nodes"].split()]
    assert sorted([*survivors.elements(), *(node for node, _ in added)]) == list(range(len(after))), (
        "a node of the result is not either one original node or an added one"
    )
    for number, rules in added:
        new = after[number]
        assert rules, f"no rule added {new.node.op_type} {new.node.output[:1]}"
        assert (new.node.name, new.operator, *new.node.input, *new.node.output) not in gone, f"{new.node.name} is there"
