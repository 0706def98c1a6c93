"""Random small graphs. A recipe draws one operator's operands and attributes; Sketch puts other nodes before it."""

import numpy as np
from onnx import helper, numpy_helper

RECIPES = {}


def recipe(*op_types, since=7, until=24):
    """Registers a function of a Sketch for these operators, at opsets from `since` up to `until`."""

    def register(function):
        RECIPES.update({op_type: (function, since, until) for op_type in op_types})
        return function

    return register


class Sketch:
    def __init__(self, name, seed):
        function, since, until = RECIPES[name]
        self.random = np.random.default_rng([seed, *name.encode()])
        self.domain, _, self.op_type = name.rpartition(".")
        self.opset = self.int(since, until - 1)
        self.nodes, self.inputs, self.weights, self.outputs, self.feed = [], [], [], [], {}
        self.plain = False  # a recipe sets it if ONNX Runtime needs to know the shapes of its operands
        function(self)

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return self.int(0, 1)

    def real(self, low, high):
        return float(self.random.uniform(low, high))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def maybe(self, value):
        return value if self.flag() else None

    def since(self, opset, value):
        return value if self.opset >= opset else None

    def shape(self, least_rank=0, most_rank=4, least=1):
        return self.ints(self.int(least_rank, most_rank), least, 5)

    def part_of(self, shape):
        """A shape that broadcasts into `shape`."""
        return [self.pick(1, size, size) for size in shape[self.int(0, len(shape)) :]]

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank):
        chosen = self.random.permutation(rank)[: self.int(1, rank)]
        return [int(axis) - rank * (self.opset >= 11 and self.flag()) for axis in chosen]

    def floats(self, *shape, low=None, high=None):
        drawn = self.random.normal(size=shape) if low is None else self.random.uniform(low, high, shape)
        return np.asarray(drawn, np.float32)

    def whole(self, *shape, low=0, high=9, dtype=np.int64):
        return np.asarray(self.random.integers(low, high + 1, shape), dtype)

    def numbers(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return self.floats(*shape).astype(dtype)
        low, high = {"i": (-9, 9), "u": (0, 9), "b": (0, 1)}[np.dtype(dtype).kind]
        return self.whole(*shape, low=low, high=high, dtype=dtype)

    def data(self, shape):
        return self.numbers(
            shape, self.pick(np.float32, np.float32, np.float16, np.float64, np.int64, np.int32, np.uint8)
        )

    def _add_input(self, array):
        """Equal sizes share a name, if they get one."""
        name = f"x{len(self.feed)}"
        dims = [self.pick(size, f"size_{size}") for size in array.shape]
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), dims))
        self.feed[name] = array
        return name

    def _add_step(self, op_type, *inputs, **attributes):
        self.nodes.append(helper.make_node(op_type, inputs, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _value(self, array, depth=0):
        """The name of a weight, an input, or the result of other nodes, that holds the array."""
        way = 0 if self.plain else self.int(0, 6 if array.size and array.ndim and depth < 2 else 2)
        if way == 0:
            self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
            return self.weights[-1].name
        if way == 3:
            perm = self.random.permutation(array.ndim)
            return self._add_step(
                "Transpose", self._value(array.transpose(np.argsort(perm)), depth + 1), perm=perm.tolist()
            )
        if way == 4:
            parts = np.split(array, [self.int(0, len(array))])
            return self._add_step("Concat", *(self._value(part, depth + 1) for part in parts), axis=0)
        if way == 5:
            shape = self._add_step("Shape", self._add_input(array))
            return self._add_step("Reshape", self._value(array.reshape(-1), depth + 1), shape)
        return self._add_input(array)

    def node(self, *operands, outputs=1, moved=None, **attributes):
        """None is an omitted operand or attribute, and a list is int64. `moved` is an opset, and those last operands
        by name that were attributes before it. `outputs` is a count, or says of each whether it is present."""
        if moved and self.opset < moved[0]:
            attributes |= moved[1]
        elif moved:
            operands += tuple(np.float32(value) if isinstance(value, float) else value for value in moved[1].values())
        arrays = [
            np.asarray(o, np.int64 if isinstance(o, list | int) else None) if o is not None else o for o in operands
        ]
        while arrays and arrays[-1] is None:
            arrays.pop()
        inputs = ["" if array is None else self._value(array) for array in arrays]
        names = [
            f"y{i}" if present else ""
            for i, present in enumerate([True] * outputs if isinstance(outputs, int) else outputs)
        ]
        self.nodes.append(helper.make_node(self.op_type, inputs, names, domain=self.domain, **attributes))
        self.outputs = [helper.make_empty_tensor_value_info(name) for name in names if name]

    def model(self):
        graph = helper.make_graph(self.nodes, "sketch", self.inputs, self.outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), *([helper.make_opsetid(self.domain, 1)] if self.domain else [])]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
