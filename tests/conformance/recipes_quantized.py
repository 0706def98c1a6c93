"""Recipes for the operators on quantised tensors."""

import numpy as np

from conformance.recipes import recipe
from conformance.recipes_layers import MS, conv_shapes


def quantized(s, *shape):
    return s.whole(*shape, high=255, dtype=np.uint8)


def scales(s, *shape):
    return s.floats(*shape, low=0.01, high=0.05)


@recipe("QuantizeLinear", "DequantizeLinear", since=13)
def quantize(s):
    shape, dtype = s.shape(1, least=2), s.pick(np.int8, np.uint8)
    axis, block = s.axis(len(shape)), s.since(21, s.maybe(2))
    parameters = s.pick([], [shape[axis]])
    if block:
        parameters = list(shape)
        parameters[axis] = -(-shape[axis] // block)
    x = s.floats(*shape) if s.op_type == "QuantizeLinear" else quantized(s, *shape).view(dtype)
    s.node(x, scales(s, *parameters), quantized(s, *parameters).view(dtype), axis=axis, block_size=block)


@recipe("DynamicQuantizeLinear", since=11)
def dynamic_quantize(s):
    s.node(s.floats(*s.shape()), outputs=3)


@recipe("MatMulInteger", "QLinearMatMul", MS + "MatMulIntegerToFloat", MS + "DynamicQuantizeMatMul", since=10)
def integer_matmul(s):
    rows, depth, columns = s.ints(3, 1, 9)
    each = s.pick([], [columns])
    a, b, bias = quantized(s, *s.shape(0, 2), rows, depth), quantized(s, depth, columns), s.maybe(s.floats(columns))
    a_scale, a_zero, b_scale, b_zero = scales(s), quantized(s), scales(s, *each), quantized(s, *each)
    operands = {
        "MatMulInteger": (a, b, s.maybe(a_zero), s.maybe(b_zero)),
        "QLinearMatMul": (a, a_scale, a_zero, b, b_scale, b_zero, scales(s) * np.float32(9), quantized(s)),
        "MatMulIntegerToFloat": (a, b, a_scale, b_scale, s.maybe(a_zero), s.maybe(b_zero), bias),
        "DynamicQuantizeMatMul": (s.floats(*a.shape), b, b_scale, s.maybe(b_zero), bias),
    }
    s.node(*operands[s.op_type])


@recipe("ConvInteger", "QLinearConv", since=10)
def integer_conv(s):
    x_shape, w_shape, attributes = conv_shapes(s)
    x, w = quantized(s, *x_shape), quantized(s, *w_shape)
    if s.op_type == "ConvInteger":
        s.node(x, w, s.maybe(quantized(s)), s.maybe(quantized(s)), **attributes)
        return
    bias = s.maybe(s.whole(len(w), low=-999, high=999, dtype=np.int32))
    w_scale, y_scale = scales(s, *s.pick([], [len(w)])), scales(s) * np.float32(20)
    s.node(x, scales(s), quantized(s), w, w_scale, quantized(s), y_scale, quantized(s), bias, **attributes)


@recipe(MS + "QGemm", since=13)
def quantized_gemm(s):
    rows, depth, columns = s.ints(3, 1, 9)
    turned = {"transA": s.flag(), "transB": s.flag()}
    a = quantized(s, *((depth, rows) if turned["transA"] else (rows, depth)))
    b = quantized(s, *((columns, depth) if turned["transB"] else (depth, columns)))
    each = s.pick([], [columns])
    bias = s.maybe(s.whole(*s.part_of([rows, columns]), low=-999, high=999, dtype=np.int32))
    factors = (a, scales(s), quantized(s), b, scales(s, *each), quantized(s, *each))
    s.node(*factors, bias, *s.pick((), (scales(s) * np.float32(9), quantized(s))), alpha=s.maybe(0.75), **turned)


@recipe(
    *(MS + "QLinear" + name for name in ("Add", "Mul", "Where", "Concat", "Sigmoid", "LeakyRelu", "Softmax")),
    *(MS + "QLinear" + name for name in ("AveragePool", "GlobalAveragePool")),
    since=13,
)
def between_products(s):
    dtype, shape = s.pick(np.int8, np.uint8), s.shape(3, 4, least=2)

    def parameters():
        return scales(s), quantized(s).view(dtype)

    def triple(shape):
        return quantized(s, *shape).view(dtype), *parameters()

    match s.op_type.removeprefix("QLinear"):
        case "Add" | "Mul":
            s.node(*triple(shape), *triple(s.part_of(shape)), scales(s), s.maybe(quantized(s).view(dtype)))
        case "Where":
            s.plain = True
            s.node(s.numbers(shape, bool), *triple(shape), *triple(s.part_of(shape)), *parameters())
        case "Concat":
            parts = [operand for _ in range(s.int(1, 3)) for operand in triple(shape)]
            s.node(*parameters(), *parts, axis=s.axis(len(shape)))
        case "Softmax":
            s.plain, dtype = True, np.uint8  # in int8, ONNX Runtime turns a probability of 1 into 0
            s.node(*triple(shape), np.float32(1 / 256), np.uint8(0), axis=s.axis(len(shape)), opset=13)
        case "AveragePool":
            window = {"kernel_shape": [2] * (len(shape) - 2), "pads": s.ints(2 * len(shape) - 4, 0, 1)}
            s.node(*triple(shape), *parameters(), count_include_pad=s.flag(), **window)
        case name:
            s.node(*triple(shape), *parameters(), alpha=s.maybe(0.3) if name == "LeakyRelu" else None)
