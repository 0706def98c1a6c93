"""Arithmetic, reductions, products, windows and normalisations."""

import numpy as np

from conformance.recipes import recipe


@recipe("Abs", "Neg", "Exp", "Sin", "Cos", "Atan", "Ceil", "Floor", "Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")
@recipe("Erf", "Sign", "Sinh", "Cosh", "Asinh", "IsNaN", since=9)
@recipe("Round", "HardSwish", "Mish", since=18)
def any_number(s):
    s.node(s.floats(*s.shape(least=0)) * np.float32(3))


@recipe("Log", "Sqrt", "Reciprocal", "Asin", "Acos", "Tan", "Atanh", since=9)
def fraction(s):
    s.node(s.floats(*s.shape(), low=0.05, high=0.95))


@recipe("Elu", "Selu", "LeakyRelu", "HardSigmoid", "ThresholdedRelu", "Celu", since=12)
def with_alpha(s):
    s.node(s.floats(*s.shape()), alpha=s.maybe(s.real(0.1, 2)))


@recipe("Gelu", since=20)
def gelu(s):
    s.node(s.floats(*s.shape()), approximate=s.pick(None, "tanh"))


@recipe("Clip")
def clip(s):
    s.node(s.floats(*s.shape()), moved=(11, {"min": s.maybe(s.real(-1, 0.5)), "max": s.maybe(s.real(0, 1))}))


@recipe("Add", "Sub", "Mul", "Div")
@recipe("Max", "Min", "Less", "Greater", "Equal", "LessOrEqual", "GreaterOrEqual", "Mod", since=12)
def binary(s):
    shape, dtype = s.shape(least=0), s.pick(np.float32, np.float64, np.int32, np.int64)
    a, b = s.numbers(s.part_of(shape), dtype), s.numbers(s.part_of(shape), dtype)
    fmod = s.flag() | (a.dtype.kind == "f") if s.op_type == "Mod" else None
    s.node(a, np.where(b == 0, 2, b).astype(dtype), fmod=fmod)


@recipe("Pow", since=12)
def power(s):
    shape = s.shape()
    s.node(
        s.floats(*shape, low=0.1, high=3), s.pick(s.floats(*s.part_of(shape)), s.whole(low=-3, high=4), np.float32(2))
    )


@recipe("Sum", "Mean", since=8)
def variadic(s):
    shape = s.shape()
    s.node(s.floats(*shape), *(s.floats(*s.part_of(shape)) for _ in range(s.int(0, 3))))


@recipe("PRelu")
def prelu(s):
    shape = s.shape()
    s.node(s.floats(*shape), s.floats(*s.part_of(shape)))


@recipe("Where", since=9)
def where(s):
    shape = s.shape()
    s.node(s.numbers(s.part_of(shape), bool), s.floats(*s.part_of(shape)), s.floats(*s.part_of(shape)))


@recipe("Cast")
def cast(s):
    s.node(np.abs(s.data(s.shape())), to=s.pick(1, 2, 3, 6, 7, 9, 10, 11))


@recipe(*(f"Reduce{kind}" for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")))
def reduce(s):
    shape = s.shape(1)
    axes = {"axes": s.maybe(s.axes(len(shape)))}
    s.node(s.floats(*shape), moved=(13 if s.op_type == "ReduceSum" else 18, axes), keepdims=s.flag())


@recipe("ArgMax", "ArgMin")
def arg(s):
    shape = s.shape(1)
    s.node(
        s.floats(*shape).round(), axis=s.axis(len(shape)), keepdims=s.flag(), select_last_index=s.since(12, s.flag())
    )


@recipe("CumSum", since=11)
def cumulative(s):
    shape = s.shape(1)
    s.node(s.floats(*shape), s.axis(len(shape)), exclusive=s.flag(), reverse=s.flag())


@recipe("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", until=22)
def along_axis(s):
    shape = s.shape(1)
    s.node(s.floats(*shape), axis=s.axis(len(shape)))


@recipe("MatMul")
def matmul(s):
    batch, (rows, depth, columns) = s.shape(0, 2), s.ints(3, 1, s.pick(5, 70))
    a, b = s.pick([*s.part_of(batch), rows], [rows], []), s.pick([*s.part_of(batch), depth, columns], [depth])
    s.node(s.floats(*a, depth), s.floats(*b))


def gemm_operands(s):
    (rows, depth, columns), turns_a, turns_b = s.ints(3, 1, 20), s.flag(), s.flag()
    a, b = s.floats(rows, depth), s.floats(depth, columns)
    attributes = {"transA": turns_a, "transB": turns_b, "alpha": s.maybe(s.real(-2, 2)), "beta": s.maybe(s.real(-2, 2))}
    return (a.T if turns_a else a, b.T if turns_b else b, s.floats(*s.part_of([rows, columns]))), attributes


@recipe("Gemm")
def gemm(s):
    operands, attributes = gemm_operands(s)
    s.node(*operands, **attributes)


@recipe("Einsum", since=12)
def einsum(s):
    sizes = dict(zip("abcd", s.ints(4, 1, 5), strict=True))
    terms = ["".join(s.random.permutation(list(sizes))[: s.int(1, 3)]) for _ in range(s.int(1, 3))]
    kept = "".join(s.random.permutation(sorted({*"".join(terms)}))[: s.int(0, 3)])
    s.node(*(s.floats(*map(sizes.get, term)) for term in terms), equation=",".join(terms) + s.pick("", f"->{kept}"))


def window(s, axes, dilates=True):
    """The spatial sizes, and attributes that fit them."""
    kernel = s.ints(axes, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": s.maybe(s.ints(axes, 1, 3))}
    if s.int(0, 3) == 0:
        attributes |= {
            "auto_pad": s.pick("SAME_UPPER", "SAME_LOWER", "VALID"),
            "strides": [s.int(1, k) for k in kernel],
        }
    else:
        attributes["pads"] = s.maybe([s.int(0, size - 1) for size in kernel * 2])
        attributes["dilations"] = s.maybe(s.ints(axes, 1, 2)) if dilates else None
    return s.ints(axes, 5, 9), attributes


def conv_shapes(s, axes=None):
    sizes, attributes = window(s, axes or s.int(1, 3))
    groups, channels, maps = s.ints(3, 1, 3)
    x, weights = [s.int(1, 2), groups * channels, *sizes], [groups * maps, channels, *attributes["kernel_shape"]]
    return x, weights, attributes | {"group": groups}


@recipe("Conv")
def conv(s):
    x, weights, attributes = conv_shapes(s)
    s.node(s.floats(*x), s.floats(*weights), s.maybe(s.floats(weights[0])), **attributes)


@recipe("ConvTranspose", since=11)
def conv_transpose(s):
    x, weights, attributes = conv_shapes(s)
    if attributes["strides"] and "auto_pad" not in attributes:
        attributes["output_padding"] = s.maybe([s.int(0, stride - 1) for stride in attributes["strides"]])
    s.node(s.floats(x[0], weights[0], *x[2:]), s.floats(*weights), s.maybe(s.floats(x[1])), **attributes)


@recipe("MaxPool", "AveragePool", "LpPool", since=19)
def pool(s):
    sizes, attributes = window(s, s.int(1, 3))
    if "auto_pad" not in attributes:
        attributes["ceil_mode"] = s.flag()
    if s.op_type == "AveragePool" and not attributes.get("ceil_mode"):
        attributes["count_include_pad"] = s.flag()
    s.node(s.floats(2, 3, *sizes), outputs=1 + (s.op_type == "MaxPool" and s.flag()), **attributes)


@recipe("GlobalAveragePool", "GlobalMaxPool")
def global_pool(s):
    s.node(s.floats(*s.shape(3, 5)))


@recipe("BatchNormalization", "InstanceNormalization")
def channel_norm(s):
    shape = s.shape(3)
    parameters = [s.floats(shape[1], low=0.5, high=2) for _ in range(4 if s.op_type.startswith("Batch") else 2)]
    s.node(s.floats(*shape), *parameters, epsilon=s.maybe(0.01))


@recipe("LayerNormalization", "SimplifiedLayerNormalization", since=14)
@recipe("RMSNormalization", since=23)
def layer_norm(s):
    shape = s.shape(1, least=3)
    axis = s.axis(len(shape))
    bias = s.maybe(s.floats(*shape[axis:])) if s.op_type == "LayerNormalization" else None
    s.node(s.floats(*shape), s.floats(*shape[axis:]), bias, axis=axis, epsilon=s.maybe(0.01))


@recipe("LRN")
def response_norm(s):
    s.node(s.floats(*s.shape(4)), size=s.pick(1, 3, 5), alpha=s.maybe(0.3), beta=s.maybe(0.6), bias=s.maybe(2.0))


@recipe("Det", since=11)
def determinant(s):
    size = s.int(1, 5)
    s.node(s.floats(*s.shape(0, 2), size, size) + 3 * np.eye(size, dtype=np.float32))


@recipe("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss", since=13)
def loss(s):
    batch, classes, *rest = s.shape(2, least=3)
    operands = (
        s.floats(batch, classes, *rest),
        s.whole(batch, *rest, high=classes - 1),
        s.maybe(s.floats(classes, low=1, high=2)),
    )
    s.node(*operands, reduction=s.pick("none", "sum", "mean"), ignore_index=s.maybe(0))
