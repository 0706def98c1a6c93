"""Seeded random programs of shape arithmetic keep their results in ONNX Runtime, at sizes of 0 and 1 too.

Verification is off, so that it cannot hide a wrong rewrite by undoing it. SHAPE_PROGRAMS=5000 runs more.
"""

import contextlib
import itertools
import math
import os
import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import oracle

FAR = 2**63 - 1  # as the end of a backward Slice, ONNX Runtime and the specification read it differently


class Program:
    """A tensor is a name and its axes. An axis is a list of factors: numbers, or (tensor, axis) to read at run time."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.opset = self.random.choice([13, 17])
        self.nodes, self.weights = [], []
        self.middle = self.random.choice(["b", 4])
        middle = [("x", 1)] if self.middle == "b" else [2, 2]
        self.tensors = [("w", [[("x", 0)], [("w", 1)]]), ("x", [[("x", 0)], middle, [2, 3]])]

    def node(self, op_type, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def constant(self, value, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.array(value, dtype), f"k{len(self.weights)}"))
        return self.weights[-1].name

    def size(self, factors):
        product = None
        for tensor, axis in (factor for factor in factors if not isinstance(factor, int)):
            read = self.node("Gather", self.node("Shape", tensor), self.constant(axis))
            read = self.node("Unsqueeze", read, self.constant([0]))
            product = self.node("Mul", product, read) if product else read
        number = self.constant([math.prod(factor for factor in factors if isinstance(factor, int))])
        return self.node("Mul", product, number) if product else number

    def sizes(self, axes):
        return self.node("Concat", *(self.size(axis) for axis in axes), axis=0)

    def any_axis(self):
        return self.random.choice(self.random.choice(self.tensors)[1])

    def reshape(self, x, axes):
        factors = [factor for axis in axes for factor in axis]
        cuts = sorted(self.random.randint(0, len(factors)) for _ in range(self.random.randint(0, 3)))
        new = [factors[begin:end] for begin, end in itertools.pairwise([0, *cuts, len(factors)])]
        entries = [
            self.constant([0]) if axes[i : i + 1] == [axis] and self.random.random() < 0.3 else self.size(axis)
            for i, axis in enumerate(new)
        ]
        literal = self.opset >= 14 and self.random.random() < 0.2
        if literal:
            entries = [self.size(axis) for axis in new]
        elif self.random.random() < 0.3:
            entries[self.random.randrange(len(new))] = self.constant([-1])
        return self.node(
            "Reshape", x, self.node("Concat", *entries, axis=0), **({"allowzero": 1} if literal else {})
        ), new

    def flatten(self, x, axes):
        axis = self.random.randint(0, len(axes))
        return self.node("Flatten", x, axis=axis), [[f for a in part for f in a] for part in (axes[:axis], axes[axis:])]

    def unsqueeze(self, x, axes):
        axis = self.random.randint(0, len(axes))
        return self.node("Unsqueeze", x, self.constant([axis])), [*axes[:axis], [], *axes[axis:]]

    def squeeze(self, x, axes):
        if [] not in axes or len(axes) == 1:
            return self.unsqueeze(x, axes)
        axis = axes.index([])
        return self.node("Squeeze", x, self.constant([axis])), axes[:axis] + axes[axis + 1 :]

    def transpose(self, x, axes):
        perm = self.random.sample(range(len(axes)), len(axes))
        return self.node("Transpose", x, perm=perm), [axes[axis] for axis in perm]

    def expand(self, x, axes):
        new = [axis or self.any_axis() for axis in axes]
        return self.node("Expand", x, self.sizes(new)), new

    def tile(self, x, axes):
        repeats = [self.random.choice([[], [], [2], self.any_axis()]) if not axis else [] for axis in axes]
        return self.node("Tile", x, self.sizes(repeats)), [a + b for a, b in zip(repeats, axes, strict=True)]

    def with_new_size(self, name, axes, axis):
        return name, [*axes[:axis], [(name, axis)], *axes[axis + 1 :]]

    def bound(self, own, step):
        if self.random.random() < 0.5:
            return self.constant([self.random.choice([0, 0, 1, 2, -1, -2, FAR - (step < 0), -FAR])])
        size = self.size(self.random.choice([own, self.any_axis()]))
        return self.node(
            self.random.choice(["Sub", "Div", "Mul", "Add"]), size, self.constant([self.random.randint(1, 2)])
        )

    def slice(self, x, axes):
        axis, step = self.random.randrange(len(axes)), self.random.choice([1, 1, 1, 2, -1])
        bounds = self.bound(axes[axis], step), self.bound(axes[axis], step)
        return self.with_new_size(
            self.node("Slice", x, *bounds, self.constant([axis]), self.constant([step])), axes, axis
        )

    def concat(self, x, axes):
        axis = self.random.randrange(len(axes))
        other = self.node(
            "ConstantOfShape", self.sizes([self.any_axis() if i == axis else [(x, i)] for i in range(len(axes))])
        )
        return self.with_new_size(self.node("Concat", x, other, axis=axis), axes, axis)

    def gather(self, x, axes):
        axis = self.random.randrange(len(axes))
        limit = self.node("Squeeze", self.size(self.random.choice([axes[axis], self.any_axis()])), self.constant([0]))
        indices = self.node("Range", self.constant(self.random.choice([0, 0, 1])), limit, self.constant(1))
        return self.with_new_size(self.node("Gather", x, indices, axis=axis), axes, axis)

    def on_fixed_axis(self, x, axes):
        """Nodes with constants that fit one axis, if there is one of fixed size."""
        fixed = [i for i, factors in enumerate(axes) if all(isinstance(factor, int) for factor in factors)]
        if not fixed:
            return self.unary(x, axes)
        axis = self.random.choice(fixed)
        size, cut = math.prod(axes[axis]), self.random.randrange(math.prod(axes[axis]))
        values = np.random.default_rng(cut).random((size, size))

        def part(begin, end):
            return self.node("Slice", x, self.constant([begin]), self.constant([end]), self.constant([axis]))

        choice = self.random.choice(["roll", "shuffle", "unbind", "bias", "product", "softmax"])
        if choice == "roll":
            return self.node("Concat", part(cut, FAR), part(0, cut), axis=axis), axes
        if choice == "shuffle":
            return self.node("Gather", x, self.constant(self.random.sample(range(size), size)), axis=axis), axes
        if choice == "unbind" and size <= 4:
            parts = [self.node("Gather", x, self.constant(i), axis=axis) for i in range(size)]
            stacked = [self.node("Unsqueeze", each, self.constant([0])) for each in parts]
            return self.node("Concat", *stacked, axis=0), [axes[axis], *axes[:axis], *axes[axis + 1 :]]
        if choice == "product" and axis == len(axes) - 1:
            return self.node("Gemm" if axis == 1 else "MatMul", x, self.constant(values, np.float32)), axes
        if choice == "softmax":
            return self.node("Softmax", x, axis=axis), axes
        bias = values[0].reshape(size, *[1] * (len(axes) - 1 - axis))
        return self.node("Add", x, self.constant(bias, np.float32)), axes

    def unary(self, x, axes):
        return self.node("Add", self.node("Sin", x), self.constant(0.5, np.float32)), axes

    def binary(self, x, axes):
        fitting = [
            name
            for name, own in self.tensors
            if all(a in ([], b) for a, b in zip(own[::-1], axes[::-1], strict=False)) and len(own) <= len(axes)
        ]
        return self.node("Sub", x, self.random.choice(fitting)), axes

    def model(self):
        steps = [self.reshape] * 3 + [
            self.flatten,
            self.unsqueeze,
            self.squeeze,
            self.transpose,
            self.expand,
            self.tile,
        ]
        steps += [self.slice, self.concat, self.gather, self.unary, self.binary, self.binary]
        steps += [self.on_fixed_axis, self.transpose, self.reshape] * self.random.choice([1, 5])
        for _ in range(self.random.randint(3, 10)):
            self.tensors.append(self.random.choice(steps)(*self.tensors[self.random.choice([-1, -1, -1, -1, -2])]))
        inputs = [
            helper.make_tensor_value_info("x", TensorProto.FLOAT, ["a", self.middle, 6]),
            helper.make_tensor_value_info("w", TensorProto.FLOAT, ["a", "c"]),
        ]
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(axes))
            for name, axes in self.tensors[self.random.choice([-1, -1, -2]) :]
        ]
        graph = helper.make_graph(self.nodes, "program", inputs, outputs, self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])


def feeds():
    numbers = np.random.default_rng(0)
    for a, b, c in itertools.product([0, 1, 2], [0, 1, 4], [0, 1, 3, 4]):
        yield {"x": numbers.random((a, b, 6), np.float32), "w": numbers.random((a, c), np.float32)}


def accepted_feeds(model):
    accepted = []
    with contextlib.suppress(Exception):  # ONNX Runtime's errors have no common base
        session = oracle.session(model)
        for feed in feeds():
            with contextlib.suppress(Exception):
                session.run(None, feed)
                accepted.append(feed)
    return accepted


def program_that_runs(seed, path):
    """Saves it, and returns the inputs that it accepts. One that accepts none is drawn again."""
    for draw in range(10):
        onnx.save(Program(seed + draw * 10**9).model(), path)
        if accepted := accepted_feeds(path):
            return accepted
    pytest.fail("ten programs in a row run on none of the inputs")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHAPE_PROGRAMS", "150"))))
def test_a_random_shape_program_keeps_its_results(graphlathe, tmp_path, seed):
    original = tmp_path / "program.onnx"
    accepted = program_that_runs(seed, original)
    result, _ = graphlathe.optimize(original, "--verify", "off")
    oracle.assert_equivalent(original, result, accepted)
