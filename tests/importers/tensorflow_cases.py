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
        tf.tensor_scatter_nd_sub,
        tf.tensor_scatter_nd_max,
        tf.tensor_scatter_nd_min,
    ]
    yield [scatter(x, i, floats(3, 5)) for scatter in scatters]
    yield raw.ScatterNdNonAliasingAdd(input=x, indices=tf.tile(i, [2, 1]), updates=floats(6, 5))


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


def soft_boxes(corners, scores, sigma):
    boxes = tf.concat([corners, corners + np.float32([1.5, -1.2])], 1)
    for most, least, softness, padded in [
        (15, 0.1, 0.5, False),
        (40, -np.inf, 0.1, True),
        (5, 9.0, 0.5, False),
        (9, -1.0, sigma, False),
        (9, 0.0, sigma * 0, True),
    ]:
        yield raw.NonMaxSuppressionV5(
            boxes=boxes * most,
            scores=scores,
            max_output_size=most,
            iou_threshold=0.2,
            score_threshold=least,
            soft_nms_sigma=softness,
            pad_to_max_output_size=padded,
        )


def crops(x, boxes):
    images = [1, 0, 1, 1, 0, 0]
    boxes = tf.concat([boxes, [[0.0, 0.0, 1.0, 1.0]]], 0)
    for size, method in product([[3, 4], [1, 7], [5, 1]], ["bilinear", "nearest"]):
        yield tf.image.crop_and_resize(x, boxes, images, size, method, extrapolation_value=7)
    yield tf.image.crop_and_resize(tf.cast(x * 50 + 100, tf.uint8), boxes, images, tf.shape(x)[1:3] // 2)


def areas(x):
    for size, corners in product([[3, 5], [4, 7], [13, 21], [1, 1], tf.shape(x)[1:3] // 2], [False, True]):
        yield raw.ResizeArea(images=x, size=size, align_corners=corners)
    yield raw.ResizeArea(images=tf.cast(x * 9, tf.int32), size=[2, 4])


def patches(x, volume):
    for (size, stride, rate), padding in product(
        [((3, 3), (1, 1), (1, 1)), ((2, 3), (3, 2), (2, 3)), ((1, 2), (4, 5), (1, 1))], ["SAME", "VALID"]
    ):
        strides, rates = [1, *stride, 1], [1, *rate, 1]
        yield tf.image.extract_patches(x, [1, *size, 1], strides, rates, padding)
        yield raw.Dilation2D(input=x, filter=floats(*size, 4), strides=strides, rates=rates, padding=padding)
    yield tf.image.extract_patches(tf.cast(x * 9, tf.int32), [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME")
    yield tf.extract_volume_patches(volume, [1, 2, 3, 2, 1], [1, 2, 1, 3, 1], "SAME")


def places(x):
    for (size, stride), padding, batched in product([(2, 2), ([3, 4], 2)], ["SAME", "VALID"], [False, True]):
        yield tf.nn.max_pool_with_argmax(tf.round(x), size, stride, padding, include_batch_in_index=batched)


def lstm_operands(cell, hidden):
    peepholes = {name: floats(3) * scale for name, scale in [("wci", 1), ("wcf", -0.5), ("wco", 0.3)]}
    return {"cs_prev": cell, "h_prev": hidden, "w": floats(8, 12) / 2, "b": floats(12), **peepholes}


def cells(x, state):
    given = lstm_operands(state * 2, tf.tanh(state))
    yield raw.LSTMBlockCell(x=x[0], **given)
    yield raw.LSTMBlockCell(x=x[0], **given, forget_bias=0.3, cell_clip=0.5, use_peephole=True)
    yield raw.GRUBlockCell(x=x[0], h_prev=state, w_ru=floats(8, 6), w_c=floats(8, 3), b_ru=floats(6), b_c=floats(3))


def sequences(x, state):
    given = {"x": x, **lstm_operands(state * 2, tf.tanh(state))}
    steps = tf.shape(x, tf.int64)[0]
    yield raw.BlockLSTM(seq_len_max=steps, **given, cell_clip=0.8, use_peephole=True)
    yield raw.BlockLSTMV2(seq_len_max=steps, **given)[1::5]
    yield raw.BlockLSTM(seq_len_max=steps - 1, **given, cell_clip=0.8)[1::5]


def hidden_states(x, state):
    given = {"x": x, **lstm_operands(state * 2, tf.tanh(state))}
    for peephole in (False, True):
        yield raw.BlockLSTM(seq_len_max=2, **given, cell_clip=-1, forget_bias=0.4, use_peephole=peephole).h
        yield raw.BlockLSTMV2(seq_len_max=3, **given, use_peephole=peephole).h


def segments(x, ordered, mixed):
    math = tf.math
    for reduce in [math.segment_sum, math.segment_mean, math.segment_prod, math.segment_max, math.segment_min]:
        yield reduce(x, ordered), reduce(tf.cast(x[:, 0] * 3, tf.int32), ordered)
    for kind in ["Sum", "Prod", "Max", "Min"]:
        reduce = getattr(raw, f"UnsortedSegment{kind}")
        yield reduce(data=x, segment_ids=mixed, num_segments=5)
        yield reduce(data=tf.cast(x * 3, tf.int64), segment_ids=mixed[:, 0], num_segments=tf.constant(4, tf.int64))
    for kind in ["Sum", "Mean", "SqrtN"]:
        given = {"data": x, "indices": [4, 0, 0, 5, 2, 1], "segment_ids": ordered}
        yield getattr(raw, f"SparseSegment{kind}")(**given)
        yield getattr(raw, f"SparseSegment{kind}WithNumSegments")(**given, num_segments=7)


def stitches(x, groups):
    parts = tf.dynamic_partition(x, groups, 4)
    numbers = tf.reshape(tf.range(tf.size(groups)), tf.shape(groups))
    sources = tf.dynamic_partition(numbers, groups, 4)
    yield parts, tf.dynamic_partition(x, groups[:, 0], 3), tf.dynamic_partition(x, groups[0, 0], 3)
    yield raw.ParallelDynamicStitch(indices=sources, data=[part * i for i, part in enumerate(parts)])
    yield tf.dynamic_stitch([numbers, 3, [1, 3]], [x, -x[0, 0], x[1, :2] * 2])


def unshaped(x):
    """TensorFlow's shape rules for bands are wrong where sizes are open."""
    return tf1.placeholder_with_default(x, None)


def diagonals(x):
    row, square = x[:, 0], x[:, :, :4]
    yield raw.MatrixDiag(diagonal=row), raw.MatrixDiagPart(input=x), raw.MatrixSetDiag(input=x, diagonal=x[:, :, 0])
    yield raw.Diag(diagonal=row), raw.Diag(diagonal=row[0]), raw.DiagPart(input=square[0])
    yield raw.DiagPart(input=tf.reshape(x[:, :, :3], [2, 3, 2, 3])), tf.linalg.diag(row > 0), tf.eye(tf.shape(x)[0], 5)
    packed = raw.MatrixDiagPartV2(input=x, k=[-2, 3], padding_value=9.0)
    yield packed, raw.MatrixSetDiagV2(input=-x, diagonal=unshaped(packed), k=[-2, 3])
    yield raw.MatrixDiagV2(diagonal=unshaped(packed), k=[-2, 3], num_rows=-1, num_cols=6, padding_value=2.0)
    aligns = ["RIGHT_LEFT", "LEFT_RIGHT", "RIGHT_RIGHT", "LEFT_LEFT"] * 2
    for k, align in zip([(-2, 3), (-3, 2), (1, 3), (-3, -1), 0, 2, -1, (-1, 0)], aligns, strict=True):
        packed = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
        yield packed, tf.linalg.set_diag(-x, unshaped(packed), k=k, align=align)
        yield tf.linalg.diag(packed, k=k, align=align, padding_value=3)
        yield tf.linalg.diag(unshaped(packed), k=k, align=align, num_rows=4, num_cols=5)


def runs(x, n):
    yield tf.roll(x, n, 1), tf.roll(x, [-7, 2, n], [0, -1, 0]), tf.roll(x, 0, 2)
    for axis, exclusive, reverse in product([0, -1], [False, True], [False, True]):
        yield tf.math.cumprod(x, axis, exclusive, reverse)
    yield tf.math.cumprod(tf.cast(x[0, 0] * 3, tf.int32)), tf.math.cumprod(x, 1), tf.math.cumprod(x[n:])
    yield tf.math.cumprod(x[0, 0, :0], exclusive=True)
    yield raw.LinSpace(start=x[0, 0, 0], stop=x[1, 1, 1], num=n + 4), raw.LinSpace(start=1.0, stop=x[0, 0, 0], num=1)


def dequantized(x):
    for dtype, mode in product([tf.quint8, tf.qint8, tf.qint16], ["MIN_COMBINED", "MIN_FIRST", "SCALED"]):
        bounds = np.iinfo(dtype.name[1:])
        stored = tf.constant(ints(4, 5, low=bounds.min, high=bounds.max + 1).astype(dtype.as_numpy_dtype), dtype)
        for low, high in [(-1.0, 1.0), (0.3, 1.9), (-2.7, 0.4)]:
            yield x * raw.Dequantize(input=stored, min_range=low, max_range=high, mode=mode)
        if mode != "MIN_FIRST":
            ranges = {"min_range": -floats(4, low=1), "max_range": floats(4, low=0.1), "axis": 0}
            yield x * raw.Dequantize(input=stored, **ranges, mode=mode, narrow_range=True)


def speech(x, rate):
    for size, stride, squared in [(48, 16, True), (32, 40, False)]:
        yield raw.AudioSpectrogram(input=x, window_size=size, stride=stride, magnitude_squared=squared)
    power = raw.AudioSpectrogram(input=x, window_size=480, stride=160, magnitude_squared=True)
    yield raw.Mfcc(spectrogram=power, sample_rate=16000), raw.Mfcc(spectrogram=power * 0, sample_rate=8000)
    limits = {"lower_frequency_limit": 125, "upper_frequency_limit": 7500}
    yield raw.Mfcc(spectrogram=power, sample_rate=rate, **limits, filterbank_channel_count=9, dct_coefficient_count=9)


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


EDGES = np.float32([0.0, -0.0, 1.5, -0.3, np.inf, -np.inf, np.nan])
GROUPS = ints(6, 4, low=0, high=3)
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
    "soft_boxes": flat(soft_boxes, floats(30, 2), floats(30), np.float32(0.3)),
    "crops": flat(crops, IMAGE, floats(5, 4, low=-0.3, high=1.3)),
    "areas": flat(areas, IMAGE),
    "patches": flat(patches, IMAGE[:, :7], VOLUME[:, :3]),
    "places": flat(places, IMAGE),
    "cells": flat(cells, X, floats(4, 3)),
    "sequences": flat(sequences, X, floats(4, 3)),
    "hidden_states": flat(hidden_states, X, floats(4, 3)),
    "segments": flat(segments, floats(6, 4, 2), np.int32([1, 1, 1, 3, 4, 4]), GROUPS * 2 - 1),
    "stitches": flat(stitches, floats(6, 4, 2), GROUPS),
    "diagonals": flat(diagonals, X),
    "runs": flat(runs, X, np.int32(3)),
    "angles": each("Atan2", EDGES[:, None], EDGES),
    "dequantized": flat(dequantized, Y),
    "speech": flat(speech, floats(700, 2, low=-1, high=1), np.int32(22050)),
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


def dropped_out(x, keep):
    y = tf.reshape(x, [-1, 20]) @ floats(20, 2)
    return y / keep * tf.floor(keep + tf.random.uniform(tf.shape(y)))


def stepped(x):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)

    def step(i, y):
        return i + 1, y + raw.MatMul(a=rows.read(i), b=floats(5, 5))

    return tf.while_loop(lambda i, _: i < 3, step, [0, Y])[1]


# Every input is saved with an unknown rank, and must get that of its array.
UNSHAPED = {
    "expanded": (lambda x: tf.nn.conv1d(x[None], floats(3, 5, 2), 1, "SAME")[0], Y),
    "normalized": (lambda x, y: tf.nn.max_pool2d((x - floats(4)) / 2 + y, 2, 2, "SAME"), IMAGE, IMAGE),
    "transposed": (lambda x, y: (tf.transpose(x, [2, 0, 1]), tf.pad(y, [[1, 1], [0, 2]])), X, Y),
    "joined": (lambda x, y: raw.MatMul(a=tf.reduce_sum(tf.concat([x, y], -1), 1), b=floats(10, 2)), X, X),
    "unstacked": (lambda x: raw.MatMul(a=tf.unstack(x, 3)[1], b=floats(5, 2)), X),
    "measured": (lambda x: tf.reshape(x, tf.unstack(tf.shape(x), 3)[::-1]), X),
    "looked_up": (lambda i: tf.einsum("abc,cd->abd", tf.gather(floats(9, 5), i), floats(5, 2)), ints(3, 4, low=0)),
    "stitched": (lambda x, y: tf.transpose(tf.dynamic_stitch([[[0, 1, 2, 3]], 4], [x[None], y[0]]), [1, 0]), Y, Y),
    "picked": (lambda x: tf.gather_nd(x, [[0, 1, 2]]), X),
    "squeezed": (lambda x: raw.MatMul(a=tf.squeeze(tf.transpose(x, [0, 2, 1])), b=floats(4, 2)), X[:1]),
    "sliced": (lambda x: x[:, 0, 1:] * 2, X),
    "branching": (lambda x, p: tf.cond(p, lambda: raw.MatMul(a=x, b=floats(5, 5)), lambda: -x), Y, np.bool_(True)),
    "looping": (stepped, X),
    "dropout": (dropped_out, floats(3, 20), np.float32(1)),
    "elementwise": (lambda x: x * 2 + 1, floats(5)),
}
