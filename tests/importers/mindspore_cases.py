"""Networks for MindSpore to export. Each holds many operators, since compiling is what takes the time."""

import mindspore as ms
import numpy as np
from mindspore import mint, nn, ops
from mindspore.ops.operations._sequence_ops import TupleToTensor

chance = np.random.default_rng(0)


def floats(*shape):
    return chance.standard_normal(shape).astype(np.float32)


def weight(*shape):
    return ms.Tensor(floats(*shape))


class Each(nn.Cell):
    """Every layer on the same inputs."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.CellList(list(layers))

    def construct(self, x):
        results = ()
        for layer in self.layers:
            results += (layer(x),)
        return results


class Call(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *xs):
        return self.function(*xs)


def images():
    return Each(
        nn.Conv2d(4, 6, 3, has_bias=True),
        nn.Conv2d(4, 6, (4, 3), 2),
        nn.Conv2d(4, 6, 1, 3),
        nn.Conv2d(4, 6, 2, dilation=(3, 2)),
        nn.Conv2d(4, 6, 3, (1, 2), "valid", group=2),
        nn.Conv2d(4, 8, 3, 2, "pad", (0, 1, 2, 3), group=4),
        nn.Conv2dTranspose(4, 3, 3, 2, has_bias=True),
        nn.Conv2dTranspose(4, 3, (4, 2), (2, 3), "valid"),
        nn.Conv2dTranspose(4, 6, 3, 2, "pad", (1, 0, 2, 1), dilation=2, group=2),
        nn.MaxPool2d(2, 2),
        nn.MaxPool2d((3, 2), (2, 3), "same"),
        nn.MaxPool2d(3, 2, "pad", 1),
        nn.MaxPool2d(3, 2, "pad", (1, 0), ceil_mode=True),
        nn.MaxPool2d(2, 1, "pad", dilation=2),
        nn.AvgPool2d(3, 2),
        nn.AvgPool2d((3, 4), 2, "same"),
        nn.AvgPool2d(3, 2, "pad", 1),
        nn.AvgPool2d(3, 2, "pad", 1, ceil_mode=True),
        nn.AvgPool2d(3, 2, "pad", 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveAvgPool2d((3, None)),
        nn.AdaptiveAvgPool2d((4, 3)),
        nn.BatchNorm2d(4, 1e-2),
        nn.GroupNorm(2, 4),
        nn.LayerNorm((8,), epsilon=1e-2),
        nn.LayerNorm((4, 9, 8), 1, 1),
        nn.PReLU(4),
        nn.PReLU(),
        nn.Flatten(),
        nn.Dropout(p=0.5),
        nn.Pad(((0, 0), (1, 0), (1, 2), (3, 0))),
        nn.Pad(((0, 0), (0, 0), (1, 2), (3, 0)), "REFLECT"),
        nn.Pad(((0, 0), (0, 0), (1, 2), (3, 0)), "SYMMETRIC"),
        nn.ConstantPad2d((1, 2, 0, 1), 0.5),
        nn.ReflectionPad2d((1, 2, 0, 1)),
        nn.ReplicationPad2d((1, 2, 0, 1)),
        nn.PixelShuffle(2),
    )


def volumes():
    return Each(
        nn.Conv3d(2, 3, (2, 3, 3), (1, 2, 2), has_bias=True),
        nn.Conv3d(2, 3, 2, 1, "pad", (0, 1, 1, 0, 2, 1)),
        nn.Conv3dTranspose(2, 3, 3, 2, "pad", 1, output_padding=1),
        nn.Conv3dTranspose(2, 3, 3, 2),
        nn.MaxPool3d(2, 2),
        nn.MaxPool3d(3, 2, "same"),
        nn.AvgPool3d(2, (1, 2, 2)),
        nn.AvgPool3d(3, 2, "same"),
        nn.BatchNorm3d(2),
    )


def sequences():
    return Each(
        nn.Conv1d(3, 4, 3, 2, has_bias=True),
        nn.Conv1d(3, 4, 3, 1, "pad", 2, 2),
        nn.Conv1dTranspose(3, 4, 4, 2, "pad", 1),
        nn.MaxPool1d(2, 2),
        nn.AvgPool1d(3, 2),
        nn.Dense(6, 5, activation="relu"),
        nn.Dense(6, 5, has_bias=False),
        nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True),
        nn.LSTM(6, 4, has_bias=False),
        nn.GRU(6, 4),
        nn.RNN(6, 4),
    )


class Text(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", batch_first=True)
        self.head = nn.Dense(8, 3)

    def construct(self, ids):
        return ops.log_softmax(self.head(self.encoder(self.embedding(ids), src_key_padding_mask=ids == 0)[:, 0]))


class OpenSizes(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.dense, self.pool = nn.Conv2d(3, 4, 3, 2), nn.Dense(4, 5), nn.MaxPool2d(3, 2, "same")

    def construct(self, x):
        y = self.pool(self.conv(x))
        n, c, h, w = y.shape
        rows = y.reshape(n, c, h * w).transpose(0, 2, 1)
        return (
            self.dense(rows),
            ops.flatten(y),
            y[:, :, 1 : h - 1, : (w + 1) // 2],
            ops.zeros((n, w % 2 + 1), ms.float32) + h / 2,
            ops.broadcast_to(y[:, :1], (n, 2, h, w)),
            (
                ops.arange(h),
                ops.ones((n, 2), ms.int32),
                ops.ZerosLike()(y),
                ops.OnesLike()(y),
                TupleToTensor()(y.shape, ms.int32),
            ),
            ops.ResizeNearestNeighborV2()(y, (h * 2, w * 2)),
            ops.TensorShape()(y),
            [ops.scalar_to_tensor(truth, ms.bool_) for truth in (h > w, h >= 4, h < w, w <= 3, h == 4)],
            y[:, :, -h + 1 :],
            y.reshape((*y.shape[:2], -1)),
            ops.softmax(rows, 1).mean(1),
        )


def unary(x):
    unit, positive = ops.tanh(x) * 0.9, ops.abs(x) + 1.1
    return (
        ops.neg(x), ops.exp(x), ops.expm1(x), ops.log(positive), ops.log1p(positive), ops.sqrt(positive),
        ops.rsqrt(positive), ops.square(x), ops.reciprocal(positive), ops.erf(x), ops.erfc(x), ops.sign(x),
        ops.floor(x), ops.ceil(x), ops.round(x), ops.Rint()(x), ops.sin(x), ops.cos(x), ops.tan(unit),
        ops.asin(unit), ops.acos(unit), ops.atan(x), ops.sinh(x), ops.cosh(x), ops.asinh(x), ops.acosh(positive),
        ops.atanh(unit), ops.isnan(ops.log(x)), ops.isinf(1 / ops.relu(x)), ops.isfinite(ops.log(x)),
        ops.sigmoid(x), ops.relu6(x * 5), ops.elu(x), ops.selu(x), ops.celu(x, 2.0), ops.Softplus()(x),
        ops.softsign(x), ops.hardswish(x * 3), ops.hardsigmoid(x * 3), ops.mish(x), ops.silu(x), ops.GeLU()(x),
        ops.fast_gelu(x), ops.gelu(x), ops.leaky_relu(x, 0.1), ops.hardtanh(x), ops.clamp(x, -0.5, 0.2),
        ops.clamp(x, max=0.3), ops.clamp(x, unit, positive), ops.softmax(x, 0), ops.log_softmax(x, 1),
        ops.stop_gradient(x), ops.Identity()(x), ops.deepcopy(x), (x * 3).astype(ms.int32),
        x.astype(ms.float64), ops.L2Normalize(1, 3.0)(x), ops.glu(x, 2),
    )  # fmt: skip


def binary(x, y, i, j):
    p, q = x > 0, y < 0.3
    return (
        x + y, x - y, x * y, x / y, ops.RealDiv()(x, y), x // y, x % y, ops.Mod()(x, y), ops.pow(x.abs(), y), x**2,
        i + j, i // j, i % j, ops.Mod()(i, j), i / j, i * 0.5, 2 - x, x + i, i > 0.5, i & j, i | j, i ^ j,
        ops.maximum(x, y), ops.minimum(x, y), ops.SquaredDifference()(x, y), ops.addn([x, x * y, x]),
        i == j, i != j, i >= j, i <= j, ops.logical_and(p, q), ops.logical_or(p, q), ops.logical_not(p),
        ops.logical_xor(p, q), ops.select(p, x, -x), ops.where(q, x, y), ops.masked_fill(x, q, 2.0),
        ops.MatMul(True, False)(x, x), ops.MatMul(False, True)(x, x), ops.matmul(x, y), ops.BiasAdd()(x, y),
        ops.BatchMatMul(False, True)(x[None], x[None]), ops.BatchMatMul(True)(x[None], x[None]),
        ops.dense(x, x, x[:, 0]), ops.FloorMod()(x, y), ops.FloorMod()(i, j), ops.Less()(x, y), x >= 0.5,
    )  # fmt: skip


def reductions(x):
    p = x > 0
    return (
        x.sum(), ops.ReduceSum(True)(x, (0, -1)), ops.ReduceSum(skip_mode=True)(x, ()), ops.ReduceMean()(x, 1),
        ops.ReduceMean(True)(x, ()), ops.ReduceMax()(x, -1), ops.ReduceMin()(x, (0, 1)), ops.ReduceProd()(x, 0),
        ops.ReduceAll()(p, 0), ops.ReduceAny(True)(p, (1,)), ops.Argmax(1)(x), ops.Argmin(-1, ms.int64)(x),
        ops.ArgMaxWithValue(1, True)(x), ops.ArgMinWithValue(-1)(x), ops.TopK()(x, 2), ops.Sort(1, True)(x),
        ops.Sort()(x), ops.cumsum(x, 1), ops.CumSum(True, True)(x, -1), x.argmax(), x.max(1),
        ops.LpNorm([1], 2, True)(x), ops.LpNorm([0, 2], 1)(x), ops.NonZero()(p), ops.masked_select(x, p[0]),
    )  # fmt: skip


def shapes(x, i):
    pairs = ops.stack([i % 2, i], -1)
    return (
        x.reshape(4, -1), x.transpose(2, 0, -2), x.expand_dims(-2), x[:1, :1].squeeze(), x[:1, :1].squeeze(1),
        ops.Flatten()(x), ops.concat([x, x[:, :1]], 1), ops.stack([x, -x], -2), ops.unstack(x, 1),
        ops.Split(-1, 2)(x), ops.Split(0, 1)(x), ops.split(x, [1, 3], 2), ops.tile(x, (2, 1, 1, 2)),
        ops.tile(x, (2,)), ops.broadcast_to(x[:, :1], (2, -1, 5, -1)), ops.slice(x, (0, 1, 1), (1, -1, 2)),
        x[1], x[..., None, ::-2], x[:, -1, 1:3], ops.strided_slice(x, (0, 1, 3), (2, 0, 1), (1, -1, -2), 2, 4),
        ops.strided_slice(x, (0, 0, -1), (0, 0, 0), (1, 1, 1), 0, 0, 1, 2, 4), ops.flip(x, (0, -1)),
        ops.gather(x, i, 1), ops.gather(x, i, 1, 1), ops.gather_nd(x, pairs), ops.gather_elements(x, 2, i[None]),
        ops.one_hot(i, 4), ops.OneHot(1)(i - 1, 3, x[0, 0, 0], x[0, 0, 1]), ops.tril(x), ops.triu(x, 1),
        ops.tensor_scatter_update(x, pairs[:, 0], x[0, :2]), ops.tensor_scatter_add(x, pairs[0], x[0, :2]),
        ops.scatter_nd(pairs[0], x[0, :2], (2, 3, 4)), ops.FillV2()((2, 3), x[0, 0, 0]),
        ops.ReverseSequence(1, 0)(x, i[:, 0] + 1), ops.EmbeddingLookup()(x[0], i, 1),
    )  # fmt: skip


def resizing(x):
    grid = x[:, :3, :, :2]
    return (
        ops.ResizeNearestNeighbor((7, 9))(x), ops.ResizeNearestNeighbor((7, 3), True)(x),
        ops.ResizeNearestNeighborV2(False, True)(x, (7, 9)), ops.ResizeBilinearV2()(x, (7, 9)),
        ops.ResizeBilinearV2(True)(x, (3, 9)), ops.ResizeBilinearV2(False, True)(x, (7, 4)),
        ops.interpolate(x, (8, 12)), ops.interpolate(x, (7, 9), mode="bilinear"),
        ops.interpolate(x[0], 9),
        ops.DepthToSpace(2)(x), ops.SpaceToDepth(2)(x), ops.LRN(1, 2.0, 0.5, 0.75)(x),
        ops.interpolate(x[0], 9, mode="linear"), ops.interpolate(x[0], 4, mode="linear", align_corners=True),
        ops.grid_sample(x, grid), ops.grid_sample(x, grid, "nearest", "border", True),
        ops.grid_sample(x, grid, padding_mode="reflection"), ops.MaxPoolWithArgmax(3, 2, "same")(x)[0],
        ops.MaxPoolWithArgmaxV2(3, 2, (1, 0), 1, True)(x)[0],
    )  # fmt: skip


def like_torch(x, y):
    return (
        mint.add(x, y, alpha=2), mint.sub(x, y, alpha=3), mint.mean(x, 1, True), mint.sum(x, (0, 2)), mint.sum(x),
        mint.matmul(x, y), mint.bmm(x, mint.permute(x, (0, 2, 1))), mint.flatten(x, 1),
        mint.unsqueeze(x, 1), mint.reshape(x, (-1, 2)),
    )  # fmt: skip


def branches(x, y):
    if x.sum() > 0:
        a, b = x * y, x + 1
    else:
        a, b = x - y, y
    if x.sum() <= 0:
        a = ops.relu(a)
    elif y[0] > 100:
        a = a * 2
    return a, b


def loop(x):
    while x.sum() < 100:
        x = x * x + 2
    return x


def ints(*values):
    return np.array(values, np.int32)


# How to make each network, and its inputs.
CASES = {
    "images": (images, floats(2, 4, 9, 8)),
    "volumes": (volumes, floats(1, 2, 4, 5, 6)),
    "sequences": (sequences, floats(2, 3, 6)),
    "text": (Text, ints([3, 10, 1, 0], [5, 5, 2, 7])),
    "open_sizes": (OpenSizes, floats(2, 3, 14, 11)),
    "unary": (lambda: Call(unary), floats(2, 3, 4)),
    "binary": (lambda: Call(binary), floats(2, 3), floats(3), ints([7, -7, 2], [0, 5, -4]), ints(2, 3, -3)),
    "reductions": (lambda: Call(reductions), floats(2, 3, 4)),
    "shapes": (lambda: Call(shapes), floats(2, 3, 4), ints([0, 2], [1, 1])),
    "resizing": (lambda: Call(resizing), floats(1, 8, 4, 6)),
    "like_torch": (lambda: Call(like_torch), floats(2, 3, 4), floats(4)),
    "branches": (lambda: Call(branches), floats(3), floats(3)),
}
OPEN_SHAPES = {"open_sizes": [None, 3, None, None]}


def flat(results):
    return [y for part in results for y in flat(part)] if isinstance(results, tuple | list) else [results.asnumpy()]


def export(name, folder):
    """Writes model/net.mindir, and arrays.npz with the inputs x0... and MindSpore's results y0... for that file."""
    make, *arrays = CASES[name]
    net, inputs = make().set_train(False), [ms.Tensor(array) for array in arrays]
    values = np.random.default_rng(1)
    for parameter in net.get_parameters():
        drawn = values.uniform(0.2 if "variance" in parameter.name else -0.7, 0.7, parameter.shape)
        parameter.set_data(ms.Tensor(drawn, parameter.dtype))
    (folder / "model").mkdir(parents=True, exist_ok=True)
    described = [ms.Tensor(shape=OPEN_SHAPES[name], dtype=ms.float32)] if name in OPEN_SHAPES else inputs
    ms.export(net, *described, file_name=str(folder / "model/net"), file_format="MINDIR")
    ms.set_context(mode=ms.GRAPH_MODE)
    results = flat(nn.GraphCell(ms.load(str(next(folder.glob("model/*.mindir")))))(*inputs))
    named = {f"x{i}": x for i, x in enumerate(arrays)} | {f"y{i}": y for i, y in enumerate(results)}
    np.savez(folder / "arrays.npz", **named)
