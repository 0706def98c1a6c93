"""Each step adds a few nodes that read `x`, and returns the result; None if it does not apply."""

import numpy as np
from onnx import TensorProto, helper

from generated.sketch import Sketch, Value, each, fixed, is_fixed, product

FAR = np.iinfo(np.int64).max


def unary(g, x):
    floats = (
        ["Relu", "Relu", "Sigmoid", "Tanh", "Floor", "Sin", "LeakyRelu", "Softplus"] if x.dtype == np.float32 else []
    )
    return g.add(g.pick(["Identity", "Neg", "Abs", *floats]), [x])


def with_constant(g, x):
    dims = [size[0] if is_fixed(size) and g.chance(0.4) else 1 for size in x.shape[g.between(0, x.rank) :]]
    if g.chance(0.1):
        dims = [g.between(1, 2), *[1] * x.rank]
    op_type = g.pick(
        ["Add", "Add", "Mul", "Mul", "Sub", "Div", *(["Max", "Min"] if x.is_float and g.opset > 7 else [])]
    )
    k = g.weight(dims, x.dtype, positive=op_type == "Div")
    operands = [k, x] if op_type != "Div" and g.chance(0.3) else [x, k]
    return g.add(op_type, operands, k.shape[: max(0, k.rank - x.rank)] + x.shape)


def with_other(g, x):
    other = g.pick([v for v in [x, *g.values] if (v.dtype, v.shape) == (x.dtype, x.shape)])
    if g.chance(0.3) and g.opset >= 9:
        test = g.add("Less", [x, other], dtype=np.bool_)
        return g.add("Where", [g.add("Not", [test]) if g.chance(0.5) else test, x, other], dtype=x.dtype)
    return g.add(g.pick(["Add", "Sub", "Mul"]), [x, other])


def clip(g, x):
    low, high = sorted(g.pick([-1.0, 0.0, 0.5, 1.0, 6.0]) for _ in range(2))
    if g.opset < 11:
        return g.add("Clip", [x], min=low, max=high)
    return g.add("Clip", [x, g.constant(low, x.dtype) if g.chance(0.8) else None, g.constant(high, x.dtype)])


def cast(g, x):
    dtype = g.pick([np.float32, np.float32, np.float64, np.int32, np.int64])
    return g.add("Cast", [x], dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def transpose_only(g, x):
    return g.add("Transpose", [x], x.shape[::-1])


def transpose(g, x):
    perm = [int(axis) for axis in g.random.permutation(x.rank)]
    y = g.add("Transpose", [x], [x.shape[axis] for axis in perm], perm=perm)
    if g.chance(0.5):
        return y
    y = grow(g, y, g.between(0, 3))
    back = [int(axis) for axis in np.argsort(perm)]
    return g.add("Transpose", [y], [y.shape[axis] for axis in back], perm=back) if y.rank == x.rank else y


def reshape(g, x):
    cuts = sorted({0, x.rank, *(g.between(0, x.rank) for _ in range(x.rank))})
    groups = [list(range(begin, end)) for begin, end in zip(cuts, cuts[1:])]  # noqa: B905, RUF007
    shape = [product(x.shape[axis] for axis in group) for group in groups]
    parts = [size[0] if is_fixed(size) and g.chance(0.7) else group for size, group in zip(shape, groups, strict=True)]
    at = g.between(0, len(shape) - 1)
    if is_fixed(shape[at]) and shape[at][0] % 2 == 0:
        shape[at : at + 1], parts[at : at + 1] = [fixed(2), fixed(shape[at][0] // 2)], [2, shape[at][0] // 2]
    if g.chance(0.3):
        shape.insert(at, fixed(1))
        parts.insert(at, 1)
    if g.chance(0.5):
        parts[g.between(0, len(parts) - 1)] = -1
    return g.add("Reshape", [x, g.size_list(x, parts)], shape)


def change_rank(g, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == fixed(1)]
    if ones and g.chance(0.6):
        axis = g.pick(ones)
        return g.add_with("Squeeze", x, x.shape[:axis] + x.shape[axis + 1 :], 13, {"axes": [axis]})
    axis = g.between(0, x.rank)
    if g.chance(0.3):
        return g.add("Flatten", [x], [product(x.shape[:axis]), product(x.shape[axis:])], axis=axis)
    return g.add_with("Unsqueeze", x, (*x.shape[:axis], fixed(1), *x.shape[axis:]), 13, {"axes": [axis]})


def _resized(x, axis, size):
    return (*x.shape[:axis], size, *x.shape[axis + 1 :])


def _slice(g, x, axis, begin, end, step=1):
    size = each(lambda whole: len(range(whole)[begin:end:step]), x.shape[axis])
    bounds = {"starts": [begin], "ends": [end], "axes": [axis]} | ({"steps": [step]} if step != 1 else {})
    return g.add_with("Slice", x, _resized(x, axis, size), 10, bounds)


def slice_(g, x):
    axis, _ = g.axis(x.rank)
    if g.chance(0.3):
        cut = g.pick([1, 2, -1])
        parts = [_slice(g, x, axis, 0, cut), _slice(g, x, axis, cut, FAR)]
        return g.add("Concat", parts[:: g.pick([1, -1])], x.shape, axis=axis)
    if g.opset >= 10 and g.chance(0.15):
        return _slice(g, x, axis, -1, -FAR, -1)
    return _slice(
        g, x, axis, g.pick([0, 0, 1, -2]), g.pick([FAR, FAR, 3, -1]), g.pick([1, 1, 2]) if g.opset >= 10 else 1
    )


def concat(g, x):
    axis, spelt = g.axis(x.rank)
    fits = [
        v for v in g.values if v.dtype == x.dtype and v.rank == x.rank and _resized(v, axis, 0) == _resized(x, axis, 0)
    ]
    parts = [x, *(g.pick([x, *fits]) for _ in range(g.between(0, 2)))]
    return g.add(
        "Concat", parts, _resized(x, axis, each(lambda *sizes: sum(sizes), *(v.shape[axis] for v in parts))), axis=spelt
    )


def gather(g, x):
    axis, spelt = g.axis(x.rank)
    if g.chance(0.5):
        return g.add(
            "Gather",
            [x, g.constant(g.pick([0, -1] if g.opset >= 11 else [0]))],
            x.shape[:axis] + x.shape[axis + 1 :],
            axis=spelt,
        )
    indices = g.random.integers(max(1, min(x.shape[axis][:3])), size=g.between(1, 3))
    return g.add("Gather", [x, g.constant(indices)], _resized(x, axis, fixed(len(indices))), axis=spelt)


def expand(g, x):
    sizes = [fixed(g.between(1, 3)) if size == fixed(1) else size for size in x.shape]
    parts = [size[0] if is_fixed(size) else [axis] for axis, size in enumerate(sizes)]
    if g.opset >= 9 and g.chance(0.3):
        value = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), [1], [g.between(0, 2)])
        filled = g.add("ConstantOfShape", [g.size_list(x, parts)], sizes, x.dtype, value=value)
        return g.add(g.pick(["Add", "Mul"]), [x, filled], sizes)
    return g.add("Expand", [x, g.size_list(x, parts)], sizes) if g.opset >= 8 else None


def reduce(g, x):
    axes, keeps = sorted({g.axis(x.rank)[0] for _ in range(2)}), g.between(0, 1)
    shape = [fixed(1) if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    op_type = g.pick(["ReduceSum", "ReduceMean", "ReduceMax"])
    # The mean of nothing is undefined. Its maximum is -inf, and then the order of a sum decides between inf and NaN.
    empty = {i for axis in axes for i, size in enumerate(x.shape[axis]) if size == 0 and op_type != "ReduceSum"}
    if 0 in empty:
        return None
    g.bindings -= empty
    return g.add_with(op_type, x, shape, 13 if op_type == "ReduceSum" else 18, {"axes": axes}, keepdims=keeps)


def softmax(g, x):
    if g.chance(0.8):
        return g.add("Softmax", [x], axis=g.axis(x.rank)[1])
    return g.add("Log", [g.add("Softmax", [x], axis=g.axis(x.rank)[1])])


def pad(g, x):
    pads = [g.between(0, 1) if axis % x.rank >= 2 or g.chance(0.1) else 0 for axis in range(2 * x.rank)]
    shape = [
        each(lambda whole, more=pads[axis] + pads[axis + x.rank]: whole + more, size)
        for axis, size in enumerate(x.shape)
    ]
    return g.add_with("Pad", x, shape, 11, {"pads": pads}, mode=g.pick([None, None, "edge"]))


def dense(g, x):
    if not is_fixed(x.shape[-1]):
        return None
    inner, outer = x.shape[-1][0], g.between(1, 4)
    shape = (*x.shape[:-1], fixed(outer))
    if x.rank != 2 or g.chance(0.5):
        return g.add("MatMul", [x, g.weight([inner, outer], x.dtype)], shape)
    flip = g.between(0, 1)
    operands = [x, g.weight([outer, inner] if flip else [inner, outer], x.dtype), g.weight([outer], x.dtype)]
    return g.add("Gemm", operands, shape, transB=flip, alpha=g.pick([1.0, 0.5]), beta=g.pick([1.0, 2.0]))


def window(g, x):
    if x.rank not in (3, 4) or not is_fixed(x.shape[1]) or not x.shape[1][0] or x.dtype != np.float32:
        return None
    channels, spatial, kernel, stride = x.shape[1][0], x.rank - 2, g.between(1, 3), g.pick([1, 1, 2])
    padding = g.between(0, kernel - 1)
    geometry = {"kernel_shape": [kernel] * spatial, "strides": [stride] * spatial, "pads": [padding] * 2 * spatial}
    sizes = [each(lambda whole: max(0, (whole + 2 * padding - kernel) // stride + 1), size) for size in x.shape[2:]]
    if min(size[0] for size in sizes) == 0:
        return None
    g.bindings -= {i for size in sizes for i, entry in enumerate(size) if entry == 0}
    if g.chance(0.3):
        return g.add(g.pick(["MaxPool", "AveragePool"]), [x], [*x.shape[:2], *sizes], **geometry)
    group = g.pick([1, 1, channels])
    maps = group * g.between(1, 2)
    weights = [g.weight([maps, channels // group, *[kernel] * spatial], x.dtype), g.weight([maps], x.dtype)]
    return g.add("Conv", [x, *weights[: g.between(1, 2)]], [x.shape[0], fixed(maps), *sizes], group=group, **geometry)


def batch_norm(g, x):
    if x.rank < 2 or not is_fixed(x.shape[1]):
        return None
    parameters = [g.weight([x.shape[1][0]], x.dtype, positive=i == 3) for i in range(4)]
    return g.add("BatchNormalization", [x, *parameters], epsilon=g.pick([1e-5, 0.1]))


def _constant_chain(g, x, numbers):
    for _ in range(g.between(2, 4)):
        dims = [x.shape[-1][0]] if x.rank and is_fixed(x.shape[-1]) and g.chance(0.3) else []
        k = g.constant(g.random.choice(numbers, dims), x.dtype)
        x = g.add(g.pick(["Mul", "Div", "Add", "Sub"]), [x, k])
    return x


def jump_behind_rounding(g, x):
    """Whole numbers go through factors that undo each other, and so land on a step or just beside it."""
    k = g.pick([3, 7, 49, 255, 0.1, 1 / 255, 800])
    whole = g.add("Floor", [g.add("Mul", [x, g.constant(16, x.dtype)])])
    there = g.add("Div", [whole, g.constant(k, x.dtype)])
    if g.chance(0.3):
        half = g.constant(0.5, x.dtype)
        there = g.add("Add", [g.add("Sub", [there, half]), half])
    if g.chance(0.3):
        inverse = g.add("Reciprocal", [g.add("Add", [g.add("Abs", [whole]), g.constant(1, x.dtype)])])
        there = g.add("Mul", [g.add("Mul", [inverse, g.constant(1 / k, x.dtype)]), whole])
    back = g.add("Mul", [there, g.constant(k, x.dtype)])
    for _ in range(g.between(0, 2)):
        back = g.pick([clip, transpose_only, lambda g, x: g.add(g.pick(["Neg", "Relu", "Abs"]), [x])])(g, back)
    if g.chance(0.3) and back.shape == whole.shape:
        back = g.add(g.pick(["Less", "Greater"]), [back, whole], dtype=np.bool_)
    elif g.chance(0.5):
        return g.add(g.pick(["Floor", "Ceil"]), [back])
    else:
        back = g.add("Cast", [back], dtype=np.int32, to=TensorProto.INT32)
    return g.add("Cast", [back], dtype=x.dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)))


def far_apart_constants(g, x):
    """A first term cancels exactly for some elements, and lays bare whatever is added next."""
    level = g.pick([1, 1, 100, 101325])
    near = g.add("Add", [g.add("Floor", [g.add("Sin", [x])]), g.constant(level, x.dtype)])
    y = g.add("Sub", [g.add("Floor", [near]), g.constant(level, x.dtype)])
    y = dense(g, y) or y if g.chance(0.3) else y
    y = _constant_chain(g, y, [1e-9, 1e-5, 0.3, 1, -2.1, 1e4, 1e9])
    return g.add("Log", [g.add("Abs", [y])]) if g.chance(0.4) else g.add("Tanh", [y]) if g.chance(0.5) else y


def masked_rows(g, x):
    """Softmax, as an operator or spelt out, under a mask that hides some rows wholly."""
    if g.opset < 13:
        return None
    last = {"axes": [x.rank - 1]}
    row = (*x.shape[:-1], fixed(1))
    peak = g.add_with("ReduceMax", x, row, 18, last)
    g.bindings -= {i for i, size in enumerate(x.shape[-1]) if size == 0}
    shown = g.add("Greater", [peak if g.chance(0.5) else x, g.constant(1, x.dtype)], dtype=np.bool_)
    low = g.constant(g.pick([-np.inf, -1e9, np.finfo(np.float32).min]), x.dtype)
    mask = g.add("Where", [shown, g.constant(0, x.dtype), low], shown.shape, x.dtype)
    scores = g.add("Add", [g.add("Sin", [x]), mask])
    if g.chance(0.5):
        shares = g.add("Softmax", [scores])
    else:
        scores = g.add("Sub", [scores, g.add_with("ReduceMax", scores, row, 18, last)]) if g.chance(0.5) else scores
        powers = g.add("Exp", [scores])
        shares = g.add("Div", [powers, g.add_with("ReduceSum", powers, row, 13, last)])
    is_nan = g.add("IsNaN", [shares], dtype=np.bool_)
    return g.add("Where", [is_nan, g.constant(0, x.dtype), shares], dtype=x.dtype)


def _same_shape_step(g, x):
    for _ in range(g.between(1, 3)):
        y = g.pick([unary, with_other, with_constant])(g, x)
        x = y if y.shape == x.shape else x
    return g.add("Identity", [x])


def branch(g, x):
    if g.depth > 1:
        return None
    size = g.add("Size", [x], [], np.int64)
    test = (
        g.constant(g.chance(0.5), np.bool_)
        if g.chance(0.4) or g.opset < 9
        else g.add("Greater", [size, g.constant(g.pick([-1, 0, 30]))], dtype=np.bool_)
    )
    arms = {}
    for name in ("then_branch", "else_branch"):
        inner = Sketch(g.random, g.opset, g)
        grow(inner, x, g.between(0, 2))
        arms[name] = inner.graph([], [_same_shape_step(inner, x)])
    return g.add("If", [test], x.shape, x.dtype, **arms)


def loop(g, x):
    if g.depth > 0:
        return None
    inner = Sketch(g.random, g.opset, g)
    trip, go, carried = (
        Value(next(g.names), np.int64, ()),
        Value(next(g.names), np.bool_, ()),
        Value(next(g.names), x.dtype, x.shape),
    )
    inner.values.append(carried)
    body = inner.graph(
        [trip.info(), go.info(), carried.info()], [inner.add("Identity", [go]), _same_shape_step(inner, carried)]
    )
    return g.add("Loop", [g.constant(g.between(0, 3)), g.constant(True, np.bool_), x], x.shape, x.dtype, body=body)


def call(g, x):
    if g.depth > 0 or g.opset < 11 or g.chance(0.5):
        return None
    inner, parameter = Sketch(g.random, g.opset, g), Value(next(g.names), x.dtype, x.shape)
    inner.values = [parameter]
    y = inner.add("Identity", [grow(inner, parameter, g.between(1, 4))])
    body = [helper.make_node("Constant", [], [weight.name], value=weight) for weight in inner.weights] + inner.nodes
    name = f"F{len(g.functions)}"
    g.functions.append(helper.make_function("local", name, [parameter.name], [y.name], body, g.imports(False)))
    return g.add(name, [x], y.shape, y.dtype, domain="local")


FOR_ANY = [unary, with_constant, with_constant, with_constant, with_other, cast, change_rank, branch, call]
FOR_AXES = [transpose, transpose, reshape, reshape, slice_, slice_, concat, gather, expand, loop]
FOR_FLOAT_AXES = [clip, reduce, softmax, pad, dense, dense, window, window, window, batch_norm]
FOR_FLOAT_AXES += [jump_behind_rounding, far_apart_constants, masked_rows]


def grow(g, x, steps):
    """A step is often repeated, since rules look for chains."""
    step = None
    for _ in range(steps):
        if x.rank > 5 or max(product(x.shape)) > 4000:
            break
        usable = FOR_ANY + (FOR_AXES if x.rank else []) + (FOR_FLOAT_AXES if x.rank and x.dtype == np.float32 else [])
        step = step if step in usable and g.chance(0.25) else g.pick(usable)
        x = step(g, x) or x
        g.values.append(x)
    return x
