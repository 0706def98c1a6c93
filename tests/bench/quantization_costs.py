"""Measures what each form of a layer costs in ONNX Runtime on one thread, and prints passes/quantize/costs.def.

A layer's time is the difference between a model with many copies of it and one with few. A kind's coefficients are the
non-negative ones with the least relative error over its sizes.
"""

import itertools
import sys
import time
from functools import partial

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FEW, MANY = 2, 8
TERMS = ("run", "multiply_add", "weight", "read", "write")
RANDOM = np.random.default_rng(0)


class Net:
    def __init__(self):
        self.nodes, self.weights, self.feed, self.outputs = [], [], {}, []

    def input(self, *shape):
        name = f"x{len(self.feed)}"
        self.feed[name] = RANDOM.standard_normal(shape, np.float32)
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def floats(self, *shape):
        return self.constant(RANDOM.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:]))))

    def codes(self, *shape, dtype=np.int8):
        return self.constant(RANDOM.integers(-64, 64, shape).astype(dtype))

    def scales(self, *shape):
        return self.constant(np.full(shape, 1e-3, np.float32))

    def node(self, kind, *inputs, **attributes):
        domain, _, op_type = kind.rpartition(".")
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], domain=domain, **attributes))
        return name

    def pair(self, x):
        scale, zero = self.constant(np.float32(0.05)), self.constant(np.uint8(100 + len(self.nodes) % 50))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, scale, zero), scale, zero)

    def session(self):
        def declared(name, shape=None):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs = [declared(name, array.shape) for name, array in self.feed.items()]
        graph = helper.make_graph(self.nodes, "g", inputs, [declared(name) for name in self.outputs], self.weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


# Each of these adds `copies` layers to the net, and returns the work of one.


def product(form, net, copies, rows, depth, width):
    def dynamic(x):
        return net.node("com.microsoft.DynamicQuantizeMatMul", x, net.codes(depth, width), net.scales(width))

    def by_rows(x):
        peaks = net.node("ReduceMax", net.node("Abs", x), net.constant([-1]))
        peaks = net.node("Add", peaks, net.constant(np.float32(1e-20)))
        return net.node("Mul", dynamic(net.node("Div", x, peaks)), peaks)

    def in_blocks(bits, size, x):
        codes = net.codes(width, depth // size, size * bits // 8, dtype=np.uint8)
        sizes = {"K": depth, "N": width, "bits": bits, "block_size": size, "accuracy_level": 4}
        return net.node("com.microsoft.MatMulNBits", x, codes, net.scales(width, depth // size), **sizes)

    forms = {
        "float": lambda x: net.node("MatMul", x, net.floats(depth, width)),
        "dynamic": dynamic,
        "rows": by_rows,
        "blockwise": partial(in_blocks, 8, 128),
        "weights4": partial(in_blocks, 4, 32),
    }
    net.outputs = [forms[form](net.input(1, rows, depth)) for _ in range(copies)]
    return {"multiply_add": rows * depth * width, "weight": depth * width, "read": rows * depth, "write": rows * width}


def convolve(is_static, net, x, shape, **attributes):
    maps = shape[0]
    if not is_static:
        return net.node("Relu", net.node("Conv", x, net.floats(*shape), net.floats(maps), **attributes))
    weights = net.node(
        "DequantizeLinear", net.codes(*shape), net.scales(maps), net.constant(np.zeros(maps, np.int8)), axis=0
    )
    return net.pair(net.node("Conv", x, weights, **attributes))


def chain(is_static, net, copies, shape, step):
    x = net.input(*shape)
    x = convolve(is_static, net, net.pair(x) if is_static else x, (shape[1], shape[1], 1, 1))
    for _ in range(copies):
        x = step(x)
    net.outputs = [x]


def convolution(is_static, is_depthwise, net, copies, channels, side, kernel):
    shape = (channels, 1 if is_depthwise else channels, kernel, kernel)
    attributes = {"pads": [kernel // 2] * 4, "group": channels if is_depthwise else 1}
    chain(is_static, net, copies, (1, channels, side, side), lambda x: convolve(is_static, net, x, shape, **attributes))
    return {"multiply_add": np.prod(shape) * side**2, "weight": np.prod(shape), "write": channels * side**2}


def thin_convolution(is_static, net, copies, maps, side, kernel):
    x = net.input(1, 3, 2 * side, 2 * side)
    x = net.pair(x) if is_static else x
    for _ in range(copies):
        y = convolve(is_static, net, x, (maps, 3, kernel, kernel), pads=[kernel // 2] * 4, strides=[2, 2])
        y = net.node("MaxPool", y, kernel_shape=[1, 1], strides=[side, side])
        net.outputs.append(net.pair(y) if is_static else y)
    return {"multiply_add": maps * 3 * (kernel * side) ** 2, "write": maps * side**2}


def joint(is_static, net, copies, channels, side):
    def doubled(x):
        y = net.node("Add", x, x)
        return net.pair(y) if is_static else y

    chain(is_static, net, copies, (1, channels, side, side), doubled)
    return {"write": channels * side**2}


def conversion(net, copies, channels, side):
    """Half of the way from integers in one layout to floats in another, and back."""
    for _ in range(copies // 2):
        x = net.node("Transpose", net.input(1, channels, side, side), perm=[0, 2, 3, 1])
        y = net.node("QuantizeLinear", x, net.constant(np.float32(0.05)))
        y = net.node("DequantizeLinear", y, net.constant(np.float32(0.04)))
        net.outputs.append(net.node("Transpose", net.node("Neg", y), perm=[0, 1, 3, 2]))
    return {"write": channels * side**2}


def lstm(is_dynamic, net, copies, steps, size):
    def weights():
        return [net.codes(1, size, 4 * size) for _ in range(2)]

    for _ in range(copies):
        x = net.input(steps, 1, size)
        if is_dynamic:
            ranges = [net.scales(1, 4 * size), net.constant(np.zeros((1, 4 * size), np.int8))] * 2
            y = net.node("com.microsoft.DynamicQuantizeLSTM", x, *weights(), *[""] * 5, *ranges, hidden_size=size)
        else:
            y = net.node("LSTM", x, net.floats(1, 4 * size, size), net.floats(1, 4 * size, size), hidden_size=size)
        net.outputs.append(y)
    return {"multiply_add": steps * 8 * size**2, "write": steps * size}


def pointwise(op_type, net, copies, rows, width):
    net.outputs = [net.node(op_type, net.input(1, rows, width), net.floats(width)) for _ in range(copies)]
    return {"write": rows * width}


def attention(net, copies, tokens, heads):
    for _ in range(copies):
        operands = [net.input(1, tokens, 64 * heads) for _ in range(3)]
        net.outputs.append(net.node("com.microsoft.MultiHeadAttention", *operands, num_heads=heads))
    return {"multiply_add": 2 * 64 * heads * tokens**2, "write": 64 * heads * tokens}


PRODUCTS = [
    (rows, *sides) for rows in (1, 16, 128, 512) for sides in ((128, 128), (384, 1536), (1536, 384), (768, 768))
]
CONVOLUTIONS = [(*sizes, kernel) for sizes in ((16, 8), (32, 112), (64, 56), (256, 14), (512, 7)) for kernel in (1, 3)]
DEPTHWISE = [(*sizes, kernel) for sizes in ((16, 8), (32, 112), (144, 56), (384, 14), (960, 7)) for kernel in (3, 5)]
THIN = [(16, 8, 3), (32, 112, 3), (16, 160, 3), (64, 112, 7)]
PLANES = [(16, 4), (64, 56), (256, 56), (512, 7)]
ROWS = [(1, 64), (16, 384), (128, 768), (1024, 384)]

KINDS = {
    **{
        f"PRODUCT_{form.upper()}": (partial(product, form), PRODUCTS)
        for form in ("float", "dynamic", "rows", "blockwise", "weights4")
    },
    "CONVOLUTION_FLOAT": (partial(convolution, False, False), CONVOLUTIONS),
    "CONVOLUTION_STATIC": (partial(convolution, True, False), CONVOLUTIONS),
    "THIN_CONVOLUTION_FLOAT": (partial(thin_convolution, False), THIN),
    "THIN_CONVOLUTION_STATIC": (partial(thin_convolution, True), THIN),
    "DEPTHWISE_FLOAT": (partial(convolution, False, True), DEPTHWISE),
    "DEPTHWISE_STATIC": (partial(convolution, True, True), DEPTHWISE),
    "LSTM_FLOAT": (partial(lstm, False), [(1, 32), (64, 64), (64, 256), (16, 512)]),
    "LSTM_DYNAMIC": (partial(lstm, True), [(1, 32), (64, 64), (64, 256), (16, 512)]),
    "JOINT_FLOAT": (partial(joint, False), PLANES),
    "JOINT_STATIC": (partial(joint, True), PLANES),
    "CONVERSION": (conversion, PLANES),
    "ELEMENTWISE": (partial(pointwise, "Mul"), ROWS),
    "NORMALIZATION": (partial(pointwise, "LayerNormalization"), ROWS),
    "ATTENTION": (attention, [(4, 2), (32, 12), (128, 6), (512, 6)]),
}


def measure(build, size):
    """The work of one layer, and its nanoseconds."""
    nets = [Net(), Net()]
    work = build(nets[0], FEW, *size)
    build(nets[1], MANY, *size)
    sessions, least = [net.session() for net in nets], [np.inf, np.inf]
    for _ in range(15):
        for side, (session, net) in enumerate(zip(sessions, nets, strict=True)):
            start = time.thread_time_ns()
            session.run(None, net.feed)
            least[side] = min(least[side], time.thread_time_ns() - start)
    return [({"run": 1} | work).get(term, 0) for term in TERMS], max((least[1] - least[0]) / (MANY - FEW), 100)


def fit(relative):
    """There are so few terms that every subset of them can be tried."""
    best = np.zeros(len(TERMS))
    for used in map(np.array, itertools.product((True, False), repeat=len(TERMS))):
        found = np.linalg.lstsq(relative * used, np.ones(len(relative)), rcond=1e-12)[0] * used
        if (found >= 0).all() and np.linalg.norm(relative @ found - 1) < np.linalg.norm(relative @ best - 1) - 1e-9:
            best = found
    return best


def main():
    print(f"/* Written by `make quantization-costs`, with ONNX Runtime {onnxruntime.__version__} on one thread.")
    print(" * Nanoseconds for a run, a multiply-add, a weight, an element read, and an element written. */")
    for kind, (build, sizes) in KINDS.items():
        relative = np.array([np.divide(*measure(build, size)) for size in sizes])
        found = fit(relative)
        texts = [np.format_float_positional(value, 3, fractional=False, trim="-") for value in found.round(6)]
        print(f"COST({kind}, {', '.join(texts)})")
        print(f"{kind}: off by up to {abs(relative @ found - 1).max():.0%}", file=sys.stderr)


if __name__ == "__main__":
    main()
