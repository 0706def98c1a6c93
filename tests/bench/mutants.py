"""Faults of the kinds that a wrong rewrite makes. Each changes one node of a model, or returns None."""

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

COMMUTING = {"Add", "Mul", "Max", "Min", "Sum", "And", "Or", "Equal"}


def graphs_of(model):
    graphs = [model.graph]
    for graph in graphs:
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return graphs


def _pick(random, items):
    return items[random.integers(len(items))] if items else None


def _nodes(model, wanted):
    return [node for graph in graphs_of(model) for node in graph.node if wanted(node)]


def wrong_attribute(model, random):
    kinds = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.INTS)
    places = [
        (node, attribute)
        for node in _nodes(model, lambda node: node.op_type != "Constant")
        for attribute in node.attribute
        if attribute.type in kinds and (attribute.type != AttributeProto.INTS or attribute.ints)
    ]
    if not places:
        return None
    node, attribute = _pick(random, places)
    if attribute.type == AttributeProto.FLOAT:
        attribute.f = (attribute.f or 0.1) * random.choice([0.5, 1.1, 10])
    elif attribute.type == AttributeProto.INT:
        attribute.i += random.choice([-1, 1])
    else:
        first, second = random.integers(len(attribute.ints), size=2)
        if attribute.name == "perm":
            attribute.ints[first], attribute.ints[second] = attribute.ints[second], attribute.ints[first]
        else:
            attribute.ints[first] += 1
            attribute.ints[second] -= int(first != second)
    return f"{attribute.name} of {node.op_type} {node.output[0]}"


def swapped_operands(model, random):
    node = _pick(random, _nodes(model, lambda node: len(node.input) > 1 and node.op_type not in COMMUTING))
    if node is None:
        return None
    first = random.integers(len(node.input) - 1)
    node.input[first], node.input[first + 1] = node.input[first + 1], node.input[first]
    return f"operands {first} and {first + 1} of {node.op_type} {node.output[0]}"


def dropped_node(model, random):
    node = _pick(random, _nodes(model, lambda node: node.input and len(node.output) == 1))
    if node is None:
        return None
    description = f"{node.op_type} {node.output[0]}"
    node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
    return description


def weight_channel(model, random):
    """One slice of a weight along its first or last axis is off by 1%."""
    weights = [(weight.name, weight) for graph in graphs_of(model) for weight in graph.initializer]
    constants = _nodes(model, lambda node: node.op_type == "Constant")
    weights += [(node.output[0], node.attribute[0].t) for node in constants]
    weights = [(name, weight) for name, weight in weights if weight.data_type == onnx.TensorProto.FLOAT]
    if not weights:
        return None
    name, weight = _pick(random, weights)
    array = numpy_helper.to_array(weight).copy()
    if not array.size:
        return None
    channels = array.reshape(1) if array.ndim == 0 else array.swapaxes(0, random.choice([0, -1]))
    channel = random.integers(len(channels))
    with np.errstate(over="ignore"):
        channels[channel] *= 1.01
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    return f"channel {channel} of {name}"


FAULTS = [wrong_attribute, swapped_operands, dropped_node, weight_channel]


def mutate(model, fault, random):
    """A copy of the model with one fault, and where that is."""
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    for graph in graphs_of(mutant):
        del graph.value_info[:]
    return mutant, fault(mutant, random)
