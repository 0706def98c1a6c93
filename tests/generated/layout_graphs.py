"""Seeded random image graphs, made of the operators that have a layout rule and a few that have none."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class ImageGraph:
    """Each step reads [batch, channels, height, width] values and makes another."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset, self.batch = self.pick(11, 13, 18, 21), self.pick(1, 2, "batch")
        self.nodes, self.weights, self.count = [], [], 0
        self.shapes = {"x": (self.pick(3, 4, 8, 20), self.pick(1, 4, 5), self.pick(4, 6))}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def constant(self, values):
        self.weights.append(numpy_helper.from_array(np.asarray(values), self.fresh()))
        return self.weights[-1].name

    def floats(self, *shape):
        return self.constant(self.random.uniform(0.2, 1, shape).astype(np.float32))

    def node(self, op_type, *inputs, outputs=1, **attributes):
        self.nodes.append(helper.make_node(op_type, inputs, [self.fresh() for _ in range(outputs)], **attributes))
        return self.nodes[-1].output[0]

    def with_axes(self, op_type, x, axes, since, **attributes):
        if self.opset < since:
            return self.node(op_type, x, axes=axes, **attributes)
        return self.node(op_type, x, self.constant(axes), **attributes)

    def like(self, x):
        return self.pick(*(name for name, shape in self.shapes.items() if shape == self.shapes[x]))

    def convolution(self, x, c, h, w):
        op_type, maps = self.pick("Conv", "Conv", "ConvTranspose"), self.pick(1, 4, 8, 10, c)
        leading = (maps, c) if op_type == "Conv" else (c, maps)
        kernel = self.constant(self.random.normal(0, 0.3 / c**0.5, (*leading, 3, 3)).astype(np.float32))
        return self.node(op_type, x, kernel, *self.pick([], [self.floats(maps)]), pads=[1, 1, 1, 1]), (maps, h, w)

    def activation(self, x, *shape):
        return self.node(self.pick("Relu", "Sigmoid", "Tanh", "Cos", "Abs", "HardSigmoid"), x), shape

    def residual(self, x, *shape):
        return self.node(self.pick("Add", "Mul", "Max", "Sub"), x, self.like(x)), shape

    def scaled(self, x, c, h, w):
        factor = self.floats(*self.pick((), (w,), (h, 1), (c, 1, 1), (1, c, 1, 1), (1, 1, h, w)))
        return self.node(self.pick("Add", "Mul", "Div", "PRelu"), x, factor), (c, h, w)

    def gated(self, x, *shape):
        if self.pick(0, 1):
            gate = self.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        else:
            op_type = self.pick("ReduceMean", "ReduceMax", "ReduceLogSumExp")
            gate = self.with_axes(op_type, x, self.pick([1], [2, 3], [-1]), 18)
        return self.node("Mul", x, self.node("Sigmoid", gate)), shape

    def pooled(self, x, *shape):
        return self.node(self.pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1, 1, 1, 1]), shape

    def normalised(self, x, c, h, w):
        op_type, parameters = self.pick(("BatchNormalization", 4), ("InstanceNormalization", 2))
        return self.node(op_type, x, *(self.floats(c) for _ in range(parameters)), epsilon=0.1), (c, h, w)

    def softmax(self, x, *shape):
        return self.node("Softmax", x, axis=self.pick(1, 2, -1)), shape

    def joined(self, x, *shape):
        axis = self.pick(1, 1, 2, 3)
        doubled = tuple(size * (1 + (i == axis)) for i, size in enumerate(shape, 1))
        return self.node("Concat", x, self.like(x), axis=axis), doubled

    def halved(self, x, c, h, w):
        if c % 2:
            return self.node("Slice", x, *map(self.constant, ([0], [1], [2]))), (c, 1, w)
        self.node("Split", x, outputs=2, axis=1, num_outputs=2 if self.opset >= 18 else None)
        return self.node("Sub", *self.nodes[-1].output), (c // 2, h, w)

    def padded(self, x, c, h, w):
        filling = self.pick([], [self.floats()])
        return self.node("Pad", x, self.constant([0, 0, 1, 0, 0, 0, 0, 2]), *filling), (c, h + 1, w + 2)

    def resized(self, x, c, h, w):
        region, scales = self.constant(np.float32([])), self.constant(np.float32([1, 1, 2, 1]))
        return self.node("Resize", x, region, scales, mode=self.pick("nearest", "linear")), (c, 2 * h, w)

    def measured(self, x, *shape):
        size = self.node("Gather", self.node("Shape", x), self.constant(self.pick(0, 1, 3)))
        return self.node("Div", x, self.node("Cast", size, to=TensorProto.FLOAT)), shape

    def as_rows(self, x, c, h, w):
        rows = self.node("Softmax", self.node("Reshape", x, self.constant([0, c, h * w])), axis=2)
        return self.node("Reshape", rows, self.constant([0, c, h, w])), (c, h, w)

    def opaque(self, x, *shape):
        return self.node("CumSum", x, self.constant(1)), shape

    def subgraph(self, x, inputs=(), outputs=()):
        """Steps that keep the shape of `x`."""
        outer_nodes, outer_shapes, shape = self.nodes, dict(self.shapes), self.shapes[x]
        self.nodes = [helper.make_node("Identity", [value.name], [name]) for value, name in outputs]
        if inputs:
            x = inputs[-1].name
            self.shapes[x] = shape
        for _ in range(2):
            x, _ = self.pick(self.activation, self.residual, self.pooled, self.normalised, self.scaled)(x, *shape)
            self.shapes[x] = shape
        results = [helper.make_value_info(name, value.type) for value, name in outputs]
        graph = helper.make_graph(self.nodes, self.fresh(), inputs, [*results, self.declared(x, shape)])
        self.nodes, self.shapes = outer_nodes, outer_shapes
        return graph

    def branched(self, x, *shape):
        return self.node("If", "condition", then_branch=self.subgraph(x), else_branch=self.subgraph(x)), shape

    def looped(self, x, *shape):
        trip = helper.make_tensor_value_info(self.fresh(), TensorProto.INT64, [])
        go = helper.make_tensor_value_info(self.fresh(), TensorProto.BOOL, [])
        body = self.subgraph(x, [trip, go, self.declared(self.fresh(), shape)], [(go, self.fresh())])
        return self.node("Loop", self.constant(3), self.constant(True), x, body=body), shape

    def declared(self, name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [self.batch, *shape])

    def model(self, length=9):
        steps = [self.convolution] * 4 + [self.activation, self.residual, self.scaled] * 2
        steps += [self.gated, self.pooled, self.normalised, self.softmax, self.joined, self.halved, self.padded]
        steps += [self.resized, self.measured, self.as_rows, self.opaque, self.branched, self.looped]
        x = "x"
        for step in [*(self.pick(*steps) for _ in range(length)), self.convolution, self.pick(*steps)]:
            x, shape = step(x, *self.shapes[x])
            self.shapes[x] = shape
        self.nodes.append(helper.make_node("Identity", [x], ["y"]))
        inputs = [
            self.declared("x", self.shapes["x"]),
            helper.make_tensor_value_info("condition", TensorProto.BOOL, []),
        ]
        graph = helper.make_graph(self.nodes, "image", inputs, [self.declared("y", self.shapes[x])], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        onnx.checker.check_model(model, full_check=True)
        return model
