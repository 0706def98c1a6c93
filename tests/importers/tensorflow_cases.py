"""Each case is a function and its inputs. Together they use every operator that the importer maps."""

from itertools import product

import numpy as np
import tensorflow as tf
from importers.tensorflow_support import floats, ints

raw, tf1 = tf.raw_ops, tf.compat.v1
X, Y, IMAGE, VOLUME = floats(3, 4, 5), floats(4, 5), floats(2, 9, 10, 4), floats(1, 5, 6, 7, 2)
WHOLE, DIVISORS = ints(3, 4), np.int32([-4, -3, 2, 5])


def each(names, *operands):
    def apply(name, xs):
        function = getattr(raw, name)
        return function(**dict(zip(function.__wrapped__.__code__.co_varnames, xs, strict=False)))

    return (lambda *xs: [apply(name, xs) for name in names.split()], *operands)


def convolutions(x):
    for kernel, stride, padding in product([(1, 1), (3, 3), (2, 4)], [1, 2, [3, 1]], ["SAME", "VALID"]):
        yield tf.nn.conv2d(x, floats(*kernel, 4, 3), stride, padding)
    yield tf.nn.conv2d(x, floats(3, 2, 4, 3), 1, "SAME", dilations=[2, 3])
    yield tf.nn.conv2d(x, floats(3, 3, 4, 3), 2, [[0, 0], [1, 2], [0, 3], [0, 0]])
    yield tf.nn.conv2d(x, floats(3, 3, 2, 6), 1, "SAME")
    yield tf.nn.conv1d(x[:, 0], floats(3, 4, 2), 2, "SAME")
    for stride, padding in product([1, 2], ["SAME", "VALID"]):
        yield tf.nn.depthwise_conv2d(x, floats(3, 2, 4, 2), [1, stride, stride, 1], padding)


def dilated(x):
    for rate, padding in product([2, 3], ["SAME", "VALID"]):
        yield tf.nn.atrous_conv2d(x, floats(3, 2, 4, 3), rate, padding)
        yield tf1.nn.depthwise_conv2d(x, floats(3, 3, 4, 1), [1, 1, 1, 1], padding, rate=[rate, 2])
        yield tf.nn.convolution(x[:, 0], floats(3, 4, 2), padding=padding, dilations=rate)


def transposed(x):
    for kernel, stride, padding, extra in product([1, 3, 4], [1, 2, 3], ["SAME", "VALID"], [0, 1]):
        sizes, spare = tf.shape(x), extra * (stride - 1)
        height, width = (
            sizes[axis] * stride - spare if padding == "SAME" else (sizes[axis] - 1) * stride + kernel + spare
            for axis in (1, 2)
        )
        yield tf.nn.conv2d_transpose(x, floats(kernel, kernel, 3, 4), [sizes[0], height, width, 3], stride, padding)
    yield tf.nn.conv2d_transpose(x, floats(3, 3, 3, 4), [2, 16, 19, 3], 2, [[0, 0], [1, 2], [2, 0], [0, 0]])


def pools(x):
    for pool, size, stride, padding in product(
        [tf.nn.max_pool2d, tf.nn.avg_pool2d], [1, 2, [3, 4]], [1, 2, 3], ["SAME", "VALID"]
    ):
        yield pool(x, size, stride, padding)
    yield tf.nn.max_pool2d(x, 3, 2, [[0, 0], [1, 2], [0, 1], [0, 0]])
    yield raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 2, 1], padding="SAME")


def volumes(x):
    for stride, padding in product([1, 2], ["SAME", "VALID"]):
        yield tf.nn.conv3d(x, floats(2, 3, 3, 2, 4), [1, stride, stride, 1, 1], padding)
        yield tf.nn.max_pool3d(x, 2, stride, padding)
        yield tf.nn.avg_pool3d(x, 3, stride, padding)
    yield tf.nn.conv3d_transpose(x, floats(3, 3, 3, 4, 2), [1, 10, 11, 14, 4], 2, "SAME")


def channels_first(x):
    x = tf.transpose(x, [0, 3, 1, 2])
    yield tf.nn.conv2d(x, floats(3, 2, 4, 3), [2, 1], "SAME", "NCHW")
    yield tf.nn.max_pool2d(x, [3, 2], 2, "SAME", "NCHW")
    yield tf.nn.bias_add(x, floats(4), "NCHW")


def normalizations(x):
    operands = {"x": x, "scale": floats(4), "offset": -floats(4), "mean": floats(4) / 2, "variance": floats(4) ** 2}
    for norm in (raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3):
        yield norm(**operands, epsilon=0.01, is_training=False)[0]
    yield raw.FusedBatchNormV3(**operands | {"mean": [], "variance": []}, is_training=True)[:3]
    yield tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)
    yield tf.nn.softmax(x, 1), tf.nn.log_softmax(x)


def resizes(x, resizers):
    for resize, size, (corners, centres) in product(
        resizers, [[5, 7], [13, 21], tf.shape(x)[1:3] * 2], [(False, False), (True, False), (False, True)]
    ):
        yield resize(images=x, size=size, align_corners=corners, half_pixel_centers=centres)


def reductions(x):
    reducers = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    for reduce, axis in product([*reducers, tf.math.reduce_euclidean_norm], [None, 1, [0, -1]]):
        yield reduce(x, axis, keepdims=axis == 1)
    yield tf.reduce_sum(x, []), tf.reduce_all(x > -1.5, 1), tf.reduce_any(x > 1.5, [0, 2], keepdims=True)
    yield tf.argmax(x, 1), tf.argmin(x, -1, tf.int32), tf.math.top_k(x, 2)
    yield tf.cumsum(x, 1), tf.cumsum(x, -1, exclusive=True, reverse=True)
    yield tf.unique(tf.cast(tf.reshape(x, [-1]) * 3, tf.int64))


def products(x, y):
    yield tf.matmul(y, y, transpose_a=True), tf.matmul(y, y, transpose_b=True), tf.matmul(x, y, adjoint_b=True)
    yield raw.BatchMatMul(x=x, y=x, adj_x=True), raw.BatchMatMulV3(x=x, y=y, Tout=tf.float32, adj_y=True)
    yield tf.einsum("abc,dc->dab", x, y), tf.einsum("...c,dc->...d", x, y), tf.tensordot(x, y, [[1, 2], [0, 1]])


def slices(x, i):
    yield x[1], x[:, -1], x[..., 1:4:2], x[::-1, None, 1:], x[None, ..., None, -2], x[2:0:-1, :, ::-2], x[-9::-1][:0]
    yield x[i], x[i:, : i + 1], x[-i, ..., i::2], x[5:], x[0, 1, 2]
    yield tf.slice(x, [1, 0, 2], [1, -1, 2]), tf.slice(x, [i, 0, i], [-i, i + 1, 2])
    yield tf.reverse(x, [0, -1]), tf.reverse_sequence(x, [1, 4, 2], 1, 0)


def joins(x):
    yield tf.concat([x, -x], -2), raw.Concat(concat_dim=1, values=[x, x]), tf.stack([x, -x], -1), tf.unstack(x, 5, 2)
    yield tf.split(x, 2, 1), tf.split(x, [1, -1, 2], 2), tf.split(x, [4, 1], -1), tf.tile(x, [1, 2, 3])
    pads = [[1, 0], [0, 3], [2, 2]]
    yield tf.pad(x, pads), tf.pad(x, pads, constant_values=7), tf.pad(x, pads, "REFLECT"), tf.pad(x, pads, "SYMMETRIC")


def shapes(x):
    size = tf.shape(x)
    yield raw.Shape(input=x), raw.ShapeN(input=[x, x[0]], out_type=tf.int64), raw.Size(input=x), raw.Rank(input=x)
    yield tf.reshape(x, [size[0], -1]), tf.reshape(x[:0], [5, 0]), tf.transpose(x, [2, 0, 1]), tf.expand_dims(x, -1)
    yield tf.squeeze(x[:1, :1], 1), tf.broadcast_to(x[:1], [2, 3, 4, 5]), tf.fill(size[:2], x[0, 0, 0])
    yield (
        raw.ZerosLike(x=x),
        raw.OnesLike(x=x),
        tf.range(size[1], 0, -2),
        tf.broadcast_dynamic_shape(size, [2, 1, 1, 1]),
    )
    yield tf.linalg.band_part(x, 1, 0), tf.linalg.band_part(x, -1, 2)


def gathers(x, i):
    yield tf.gather(x, i, axis=1), raw.Gather(params=x, indices=i), tf.gather(x, i, batch_dims=1), tf.where(x > 1)
    yield tf.gather_nd(x, i), tf.one_hot(i - 1, 3), tf.one_hot(i, 4, 5, -1, axis=1)
    yield tf.scatter_nd(tf.tile(i, [2, 1]), floats(6, 5), [3, 4, 5])
    scatters = [
        tf.tensor_scatter_nd_update,
        tf.tensor_scatter_nd_add,
        tf.tensor_scatter_nd_max,
        tf.tensor_scatter_nd_min,
    ]
    yield [scatter(x, i, floats(3, 5)) for scatter in scatters]


def blocks(x):
    yield tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, 2]), 2), tf.nn.space_to_depth(x[:, :8], 2)
    batched = tf.space_to_batch(x, [2, 3], [[1, 0], [1, 1]])
    yield batched, tf.batch_to_space(tf.sin(batched), [2, 3], [[0, 2], [1, 0]]), tf.space_to_batch(x, [3], [[0, 0]])


def boxes(corners, scores):
    given = {
        "boxes": tf.concat([corners, corners + 1.5], 1),
        "scores": scores,
        "max_output_size": 15,
        "iou_threshold": 0.2,
    }
    yield raw.NonMaxSuppressionV2(**given), raw.NonMaxSuppressionV3(**given, score_threshold=0.1)
    yield raw.NonMaxSuppressionV4(**given, score_threshold=0.1, pad_to_max_output_size=True)
    yield raw.NonMaxSuppressionV5(**given, score_threshold=0.1, soft_nms_sigma=0.0)


def spectra(x):
    spectrum = tf.signal.stft(x, 12, 5, 16)
    yield tf.abs(spectrum), tf.math.real(spectrum), tf.math.imag(tf.signal.rfft(x[0], [32]))


def mixed(x, y):
    yield (
        tf.add_n([x, x * 2, x * y]),
        tf.nn.bias_add(x, y[0]),
        raw.BiasAddV1(value=x, bias=y[0]),
        tf.nn.leaky_relu(x, 0.3),
    )
    yield raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.7), tf.cast(x * 3, tf.int32), tf.cast(x, tf.bool)
    yield tf.where(y > 0, x, y), tf1.where(x[:, 0, 0] > 0, x, -x), tf.where(y > 0, x > 1, y < 1)
    yield tf.quantization.fake_quant_with_min_max_args(x, -1.1, 1.3, 4)
    yield tf.quantization.fake_quant_with_min_max_vars(x, 0.2, 1.7, narrow_range=True)
    yield tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -floats(5, low=0.5), floats(5, low=1))


def copies(x):
    yield tf.identity_n([x, x > 0]), tf.stop_gradient(x), raw.PreventGradient(input=x), raw.Snapshot(input=x)
    yield tf.debugging.check_numerics(x, "x"), tf.ensure_shape(x, [3, 4, 5]), x * tf1.placeholder_with_default(2.0, [])
    yield tf.random.uniform(tf.shape(x)) < 1, tf.random.normal([2, 3]) < 100


def flat(generator, *operands):
    return (lambda *xs: list(generator(*xs)), *operands)


ZEROED = np.where(Y > 1, 0, Y).astype(np.float32)
OPERATORS = {
    "unary": each(
        "Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv Neg Reciprocal Relu Relu6 Rint Round Selu "
        "Sigmoid Sign Sin Sinh Softplus Softsign Square Tanh",
        X * 4,
    ),
    "unary_in_range": each("Acos Asin Atanh Log Log1p Rsqrt Sqrt Tan", floats(3, 4, low=0.1, high=0.9)),
    "acosh": each("Acosh", floats(3, 4, low=1, high=4)),
    "classes": each("IsFinite IsInf IsNan", np.float32([1, np.inf, -np.inf, np.nan])),
    "binary": each(
        "Add AddV2 Sub Mul Div RealDiv Maximum Minimum FloorDiv FloorMod Mod SquaredDifference Equal NotEqual Less "
        "LessEqual Greater GreaterEqual",
        X,
        Y,
    ),
    "positive": each("Pow Xdivy Xlogy", np.abs(ZEROED), np.abs(X)),
    "no_nan": each("DivNoNan MulNoNan", X, ZEROED),
    "integers": each(
        "Div FloorDiv FloorMod Mod TruncateDiv TruncateMod BitwiseAnd BitwiseOr BitwiseXor", WHOLE, DIVISORS
    ),
    "invert": each("Invert", WHOLE),
    "logic": (lambda a, b: [a & b, a | b, ~a], X > 0, Y > 0),
    "mixed": flat(mixed, X, Y),
    "copies": flat(copies, X),
    "reductions": flat(reductions, X),
    "products": flat(products, X, Y),
    "shapes": flat(shapes, X),
    "slices": flat(slices, X, np.int32(1)),
    "joins": flat(joins, X),
    "gathers": flat(gathers, X, np.int32([[0, 2], [2, 1], [1, 0]])),
    "convolutions": flat(convolutions, IMAGE),
    "dilated": flat(dilated, IMAGE),
    "transposed": flat(transposed, IMAGE),
    "pools": flat(pools, IMAGE),
    "volumes": flat(volumes, VOLUME),
    "channels_first": flat(channels_first, IMAGE),
    "normalizations": flat(normalizations, IMAGE),
    "resizes": flat(lambda x: resizes(x, [raw.ResizeBilinear, raw.ResizeNearestNeighbor]), IMAGE),
    "bicubic": flat(lambda x: resizes(x, [raw.ResizeBicubic]), IMAGE),
    "blocks": flat(blocks, IMAGE),
    "boxes": flat(boxes, floats(30, 2), floats(30)),
    "spectra": flat(spectra, floats(2, 40)),
}


def branches(x, n):
    def inner():
        return tf.cond(n > 5, lambda: x * 2, lambda: x - 1), tf.constant(1)

    first = tf.cond(n > 1, inner, lambda: (tf.sin(x), n))
    return first, tf.cond(n < 1, lambda: -first[0], lambda: first[0] + x)


def loops(x, n):
    def step(i, a):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: tf.sin(a) + x, lambda: a * 0.5)

    def outer(i, a):
        return i + 1, tf.while_loop(lambda j, _: j < i, step, [0, a])[1]

    grown = tf.while_loop(
        lambda a: tf.shape(a)[0] < 20, lambda a: [tf.concat([a, a + 1], 0)], [x], [tf.TensorShape([None, 5])]
    )
    counted = tf.while_loop(lambda i, _: i < n, outer, [0, x])
    return grown, counted, tf.while_loop(lambda i, _: i < 4 - n, step, [0, x])


def scans(x):
    summed = tf.scan(lambda total, row: tf.tanh(total @ floats(5, 5) + row), x)
    return summed, tf.map_fn(lambda row: tf.reduce_sum(row, 0), x), tf.foldl(lambda a, b: a * b, x)


def arrays(x, n):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).unstack(x)
    backwards = tf.TensorArray(tf.float32, 3, clear_after_read=False)
    backwards = tf.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a.write(2 - i, rows.read(i))), [0, backwards])[1]
    growing = tf.TensorArray(tf.float32, 1, dynamic_size=True, infer_shape=False, element_shape=[None, 5])
    growing = tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, a.write(2 * i - i, x[0, : i + 1])), [0, growing])[
        1
    ]
    return backwards.stack(), backwards.gather([2, 0]), backwards.read(1), rows.size(), growing.concat(), growing.size()


def stacks(x, n):
    stack = raw.EmptyTensorList(element_shape=[4, 5], max_num_elements=-1, element_dtype=tf.float32)
    for row in (x[0], x[1]):
        stack = raw.TensorListPushBack(input_handle=stack, tensor=row)
    stack, top = raw.TensorListPopBack(input_handle=stack, element_shape=[4, 5], element_dtype=tf.float32)
    partly = tf.TensorArray(tf.float32, 5, element_shape=[4, 5])
    partly = tf.while_loop(lambda i, _: i < n, lambda i, a: (i + 1, a.write(i, x[i])), [0, partly])[1]
    return top, raw.TensorListLength(input_handle=stack), partly.stack()


CONTROL_FLOW = {
    "branches": (branches, Y, np.int32(3)),
    "other_branches": (branches, Y, np.int32(0)),
    "loops": (loops, Y, np.int32(4)),
    "scans": (scans, X),
    "arrays": (arrays, X, np.int32(3)),
}
LISTS = {"stacks": (stacks, X, np.int32(3))}
