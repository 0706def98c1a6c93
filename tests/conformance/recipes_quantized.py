"""Recipes for the operators on quantised tensors."""

import ml_dtypes
import numpy as np

from conformance.recipes import recipe
from conformance.recipes_layers import MS, conv_shapes, key_mask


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
    rows, depth, columns = s.ints(3, 1, 9) if s.op_type == "QLinearMatMul" else s.ints(3, 1, s.pick(9, 600))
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
        case "GlobalAveragePool":
            s.node(*triple(shape), *parameters(), channels_last=s.flag())
        case "AveragePool":
            window = {"kernel_shape": [2] * (len(shape) - 2), "pads": s.ints(2 * len(shape) - 4, 0, 1)}
            s.node(*triple(shape), *parameters(), count_include_pad=s.flag(), channels_last=s.flag(), **window)
        case name:
            s.node(*triple(shape), *parameters(), alpha=s.maybe(0.3) if name == "LeakyRelu" else None)


def of_type(s, shape, dtype):
    info = ml_dtypes.iinfo(dtype)
    return s.whole(*shape, low=int(info.min), high=int(info.max)).astype(dtype)


@recipe(MS + "QuantizeLinear", MS + "DequantizeLinear", since=13)
def runtime_quantize(s):
    shape, dtype = s.shape(1, least=2), s.pick(np.int8, np.uint8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4)
    axis, quantizes = s.axis(len(shape)), s.op_type == "QuantizeLinear"
    each, s.plain = s.pick([], [shape[axis]]), True  # ONNX Runtime's Python cannot feed or return 4 bits
    if quantizes and dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        dtype = np.int16
    x = s.floats(*shape) * 99 if quantizes else of_type(s, shape, dtype)
    s.node(x, scales(s, *each), of_type(s, each, dtype), axis=axis)


@recipe(MS + "GatherBlockQuantized", since=21)
def gather_blocks(s):
    dtype, shape, s.plain = s.pick(np.uint8, ml_dtypes.int4, ml_dtypes.uint4), s.shape(2, 3), True
    bits, picked, blocked = (s.pick(4, 8), 0, -1) if dtype == np.uint8 else (4, s.axis(len(shape)), s.axis(len(shape)))
    codes = 8 // bits if dtype == np.uint8 else 1
    shape[blocked] = s.pick(16, 32, 40, 48)
    blocks = list(shape)
    blocks[blocked] = -(-shape[blocked] // 16)
    indices = s.whole(*s.shape(0, 2), low=-shape[picked], high=shape[picked] - 1)
    data, zeros = (of_type(s, [*sizes[:-1], -(-sizes[-1] // codes)], dtype) for sizes in (shape, blocks))
    axes = {"gather_axis": picked, "quantize_axis": blocked % len(shape)}
    zeros = None if blocks[-1] % codes else s.maybe(zeros)  # version 1.26 misreads rows that end in spare bits
    s.node(data, indices, scales(s, *blocks), zeros, block_size=16, bits=bits, **axes)


@recipe(MS + "QAttention")
def quantized_attention(s):
    batch, heads, tokens, size, depth = s.ints(5, 1, 4)
    past, width = s.int(0, 2), 3 * heads * size
    each = s.pick([], [width])
    operands = [quantized(s, batch, tokens, depth), quantized(s, depth, width), s.floats(width)]
    operands += [scales(s) / np.float32(9), scales(s, *each), key_mask(s, batch, tokens, past + tokens)]
    operands += [
        s.maybe(quantized(s)),
        s.maybe(quantized(s, *each)),
        s.floats(2, batch, heads, past, size) if past else None,
    ]
    s.node(*operands, num_heads=heads, unidirectional=s.flag(), outputs=2 if past else 1)


@recipe(MS + "QEmbedLayerNormalization")
def quantized_embedding(s):
    s.plain = True
    (batch, tokens, width), has_segments = s.ints(3, 3, 5), s.flag()
    words, segments, mask = (s.whole(batch, tokens, high=high, dtype=np.int32) for high in (6, 1, 1))
    shapes = [(7, width), (5, width), (2, width) if has_segments else None, (width,), (width,)]
    tables = [shape and quantized(s, *shape) for shape in shapes]
    parameters = [shape and make(s) for make in (scales, quantized) for shape in shapes]
    s.node(words, segments if has_segments else None, *tables, s.maybe(-np.sort(-mask)), *parameters, outputs=2)


@recipe(MS + "DynamicQuantizeLSTM")
def quantized_lstm(s):
    (steps, batch, width, hidden), direction = s.ints(4, 1, 5), s.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    each = s.pick([ways], [ways, 4 * hidden])
    weights = [quantized(s, ways, depth, 4 * hidden) for depth in (width, hidden)]
    states = [s.maybe(s.floats(ways, batch, hidden)) for _ in range(2)]
    parameters = [part for _ in weights for part in (scales(s, *each) / np.float32(4), np.full(each, 128, np.uint8))]
    operands = s.floats(steps, batch, width), *weights, s.maybe(s.floats(ways, 8 * hidden)), None, *states, None
    s.node(*operands, *parameters, hidden_size=hidden, direction=direction, outputs=3)


@recipe(MS + "QLinearConv", since=13)
def conv_with_channels_last(s):
    (x_shape, w_shape, attributes), last = conv_shapes(s), s.flag()
    x, w = quantized(s, *x_shape), quantized(s, *w_shape)
    operands = np.moveaxis(x, 1, -1) if last else x, scales(s), quantized(s), w, scales(s), quantized(s)
    s.node(*operands, scales(s) * np.float32(20), quantized(s), channels_last=last, **attributes)


@recipe(MS + "NhwcMaxPool", since=13)
def pool_with_channels_last(s):
    shape = s.shape(3, 4, least=2)
    rank = len(shape) - 2
    s.node(quantized(s, *shape), kernel_shape=[2] * rank, pads=s.ints(2 * rank, 0, 1), strides=s.ints(rank, 1, 2))
