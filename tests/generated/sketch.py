"""A graph under construction, whose shapes are known at several bindings of its dynamic sizes at once."""

import itertools
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

# A size is a tuple with one entry for each binding. The last binding makes some tensors empty.
SYMBOLS = {"n": (2, 1, 3, 0), "s": (5, 4, 1, 2), "h": (6, 8, 4, 6)}
BINDINGS = 4


def fixed(size):
    return (int(size),) * BINDINGS


def is_fixed(size):
    return len(set(size)) == 1


def each(function, *sizes):
    return tuple(int(function(*entries)) for entries in zip(*sizes, strict=True))


def product(sizes):
    return each(lambda *entries: np.prod(entries), fixed(1), *sizes)


@dataclass(frozen=True)
class Value:
    name: str
    dtype: type
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def is_float(self):
        return np.issubdtype(self.dtype, np.floating)

    def info(self, dims=None):
        elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        return helper.make_tensor_value_info(self.name, elem_type, [None] * self.rank if dims is None else dims)


class Sketch:
    def __init__(self, random, opset, outer=None):
        self.random, self.opset = random, opset
        self.names = outer.names if outer else (f"v{i}" for i in itertools.count())
        self.values = list(outer.values) if outer else []
        self.bindings = outer.bindings if outer else set(range(BINDINGS))  # at which the graph is valid
        self.depth = outer.depth + 1 if outer else 0
        self.functions = outer.functions if outer else []
        self.nodes, self.weights = [], []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def axis(self, rank):
        """An axis, and one of its two spellings."""
        axis = self.between(0, rank - 1)
        return axis, axis - rank if self.opset >= 11 and self.chance(0.3) else axis

    def constant(self, array, dtype=np.int64):
        tensor = numpy_helper.from_array(np.asarray(array, dtype), next(self.names))
        if self.chance(0.3) and self.opset >= 9:
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
        else:
            self.weights.append(tensor)
        return Value(tensor.name, dtype, tuple(map(fixed, tensor.dims)))

    def weight(self, dims, dtype, positive=False):
        """Random, or now and then one of the numbers that rules look for."""
        if self.chance(0.25):
            return self.constant(np.full(dims, self.pick([1, 2] if positive else [0, 1, 1, 2, -1, 0.5])), dtype)
        numbers = self.random.uniform(0.3, 2, dims) * (1 if positive else self.random.choice([-1, 1], dims))
        return self.constant(numbers if np.issubdtype(dtype, np.floating) else np.ceil(numbers * 2), dtype)

    def add_many(self, op_type, inputs, shapes, dtype=None, **attributes):
        outputs = [Value(next(self.names), dtype or inputs[0].dtype, tuple(shape)) for shape in shapes]
        given = {name: value for name, value in attributes.items() if value is not None}
        names = [value.name if value else "" for value in inputs]
        self.nodes.append(helper.make_node(op_type, names, [value.name for value in outputs], **given))
        return outputs

    def add(self, op_type, inputs, shape=None, dtype=None, **attributes):
        return self.add_many(op_type, inputs, [inputs[0].shape if shape is None else shape], dtype, **attributes)[0]

    def add_with(self, op_type, x, shape, since, operands, **attributes):
        """`operands` are lists of integers: attributes before opset `since`, and inputs from then on."""
        if self.opset < since:
            return self.add(op_type, [x], shape, **operands, **attributes)
        return self.add(op_type, [x, *(self.constant(each) for each in operands.values())], shape, **attributes)

    def size_list(self, x, parts):
        """A shape, computed as exporters do. A part is a number, or a list of the axes of `x` to multiply."""
        pieces = []
        for part in parts:
            if isinstance(part, int):
                pieces.append(self.constant([part]))
                continue
            whole = self.add("Shape", [x], [fixed(x.rank)], np.int64)
            size, *others = (self.add("Gather", [whole, self.constant(axis)], []) for axis in part)
            for other in others:
                size = self.add("Mul", [size, other])
            pieces.append(self.add_with("Unsqueeze", size, [fixed(1)], 13, {"axes": [0]}))
        return self.add("Concat", pieces, [fixed(len(parts))], axis=0)

    def imports(self, with_functions):
        return [helper.make_opsetid("", self.opset), *([helper.make_opsetid("local", 1)] if with_functions else [])]

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, next(self.names), inputs, [v.info() for v in outputs], self.weights)
