"""Operators that move, pick and resample elements."""

import numpy as np
from support import oracle

from conformance.recipes import recipe


@recipe("Reshape")
def reshape(s):
    shape = s.shape(1)
    target = [shape[0], *map(int, s.random.permutation([*shape[1:], 1]))]
    target[0] = s.pick(0, target[0])
    target[s.int(0, len(target) - 1)] = -1
    s.node(s.data(shape), target)


@recipe("Flatten", since=9)
def flatten(s):
    shape = s.shape(1, least=0)
    s.node(s.data(shape), axis=s.pick(s.axis(len(shape)), len(shape)))


@recipe("Squeeze", "Unsqueeze")
def squeeze(s):
    shape = s.shape(1)
    axes = s.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    s.node(s.data(shape), moved=(13, {"axes": axes}))


@recipe("Split", since=11)
def split(s):
    shape, parts = s.shape(1), s.ints(s.int(1, 3), 0, 4)
    axis = s.axis(len(shape))
    shape[axis] = sum(parts)
    s.node(s.data(shape), moved=(13, {"split": parts}), axis=axis, outputs=len(parts))


@recipe("Slice", since=10)
def slice_(s):
    shape = s.shape(1)
    axes = s.axes(len(shape))
    starts, ends = ([s.pick(s.int(-5, 6), s.int(-5, 6), 2**40) for _ in axes] for _ in range(2))
    s.node(s.data(shape), starts, ends, axes, s.maybe([s.pick(1, 2, 3, -1, -2) for _ in axes]))


@recipe("Gather", "GatherElements", since=11)
def gather(s):
    shape = s.shape(1)
    axis = s.axis(len(shape))
    picked = s.shape(0, 2) if s.op_type == "Gather" else [s.int(1, size) for size in shape]
    s.node(
        s.data(shape),
        s.whole(*picked, low=-shape[axis], high=shape[axis] - 1, dtype=s.pick(np.int32, np.int64)),
        axis=axis,
    )


@recipe("GatherND", since=12)
def gather_nd(s):
    shape, batch_dims = s.shape(2, least=2), s.flag()
    indices = s.whole(*shape[:batch_dims], *s.shape(1, 2), s.int(1, len(shape) - batch_dims), low=-2, high=1)
    s.node(s.data(shape), indices, batch_dims=batch_dims)


@recipe("ScatterElements", "ScatterND", since=18)
def scatter(s):
    shape, reduction = s.shape(1, least=2), s.pick("add", "mul", "max", "min")
    if s.op_type == "ScatterND":
        depth = s.int(1, len(shape))
        s.node(s.floats(*shape), s.whole(3, depth, low=-2, high=1), s.floats(3, *shape[depth:]), reduction=reduction)
    else:
        part = [s.int(1, size) for size in shape]
        s.node(
            s.floats(*shape),
            s.whole(*part, low=-2, high=1),
            s.floats(*part),
            axis=s.axis(len(shape)),
            reduction=reduction,
        )


@recipe("Expand", since=8)
def expand(s):
    shape = s.shape(1)
    s.node(s.data(s.part_of(shape)), [s.pick(1, size) for size in shape])


@recipe("Tile")
def tile(s):
    shape = s.shape(1)
    s.node(s.floats(*shape), s.ints(len(shape), 0, 3))


@recipe("Pad")
def pad(s):
    shape, mode = s.shape(1, least=3), s.pick("constant", "reflect", "edge")
    pads = s.ints(2 * len(shape), -1 if mode == "constant" else 0, 2)
    s.node(s.floats(*shape), moved=(11, {"pads": pads, "value": s.maybe(1.5)}), mode=mode)


@recipe("Range", since=11)
def range_(s):
    s.node(s.int(-5, 5), s.int(-9, 9), s.pick(1, 2, 3, -1, -4))


@recipe("DepthToSpace", "SpaceToDepth", since=11)
def blocks(s):
    block = s.int(1, 3)
    mode = s.pick("DCR", "CRD") if s.op_type == "DepthToSpace" else None
    s.node(s.floats(2, 2 * block * block, 2 * block, block), blocksize=block, mode=mode)


@recipe("Trilu", since=14)
def triangle(s):
    s.node(s.floats(*s.shape(2)), s.maybe(s.int(-5, 5)), upper=s.flag())


@recipe("OneHot", since=11)
def one_hot(s):
    shape = s.shape(1, 3)
    s.node(s.whole(*shape, low=-5, high=5), s.int(1, 4), s.floats(2), axis=s.axis(len(shape) + 1))


@recipe("NonZero", since=9)
def non_zero(s):
    s.node(s.floats(*s.shape(1)).round())


@recipe("Compress", since=9)
def compress(s):
    shape = s.shape(1)
    axis = s.axis(len(shape))
    s.node(s.data(shape), s.numbers([s.int(1, shape[axis])], bool), axis=s.maybe(axis))


@recipe("TopK", since=11)
def top_k(s):
    shape = s.shape(1)
    axis = s.axis(len(shape))
    x = s.numbers(shape, s.pick(np.float32, np.int64))
    s.node(x, [s.int(0, shape[axis])], axis=axis, largest=s.flag(), outputs=2)


@recipe("Unique", since=11)
def unique(s):
    shape = s.shape(1, 3)
    s.node(s.whole(*shape, low=-1, high=1), axis=s.maybe(s.axis(len(shape))), sorted=s.flag(), outputs=4)


@recipe("Resize", since=11)
def resize(s):
    sizes, mode = s.ints(2, 3, 8), s.pick("nearest", "linear", "cubic")
    mapping = s.pick(
        "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", s.since(19, "half_pixel_symmetric")
    )
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping}
    attributes["nearest_mode"] = s.pick(None, "round_prefer_ceil", "floor", "ceil")
    attributes["exclude_outside"] = s.flag() if mode == "cubic" else None
    x, empty = s.floats(2, 2, *sizes), s.floats(0)
    if s.flag():
        s.node(x, empty, np.float32([1, 1, s.pick(0.5, 0.6, 1.5, 2, 3), s.pick(0.75, 1, 1.7, 2)]), **attributes)
    else:
        s.node(x, empty, empty, [2, 2, *s.ints(2, 2, 12)], **attributes)


@recipe("Upsample", until=10)
def upsample(s):
    scales = [1, 1, s.pick(1, 1.5, 2), s.pick(2, 2.5, 3)]
    scales = np.float32(scales) if s.opset >= 9 else [float(scale) for scale in scales]
    s.node(s.floats(*s.shape(4)), moved=(9, {"scales": scales}), mode=s.pick("nearest", "linear"))


@recipe("GridSample", since=16, until=22)
def grid_sample(s):
    modes = ("nearest", "bilinear", "bicubic") if s.opset < 20 else ("nearest", "linear", "cubic")
    attributes = {
        "mode": s.pick(*modes),
        "padding_mode": s.pick("zeros", "border", "reflection"),
        "align_corners": s.flag(),
    }
    s.node(s.floats(2, *s.shape(3, 3, least=2)), s.floats(2, *s.shape(2, 2), 2), **attributes)


@recipe("AffineGrid", since=20)
def affine_grid(s):
    axes = s.int(2, 3)
    s.node(s.floats(2, axes, axes + 1), [2, 1, *s.ints(axes, 2, 5)], align_corners=s.flag())


@recipe("RoiAlign", since=10, until=22)
def roi_align(s):
    corners = s.floats(3, 2, low=-1, high=6)
    rois = np.hstack([corners, corners + s.floats(3, 2, low=0, high=7)])
    attributes = {"output_height": s.int(1, 3), "output_width": s.int(1, 3), "sampling_ratio": s.int(0, 2)}
    attributes["coordinate_transformation_mode"] = s.since(16, s.pick("half_pixel", "output_half_pixel"))
    s.node(
        s.floats(2, 3, 7, 9),
        rois,
        s.whole(3, high=1),
        mode=s.pick("avg", "max"),
        spatial_scale=s.maybe(0.7),
        **attributes,
    )


@recipe("MaxRoiPool", until=22)
def max_roi_pool(s):
    corners = s.floats(3, 2, low=-1, high=6)
    rois = np.hstack([s.whole(3, 1, high=1, dtype=np.float32), corners, corners + s.floats(3, 2, low=0, high=7)])
    s.node(s.floats(2, 3, 7, 9), rois, pooled_shape=s.ints(2, 1, 3), spatial_scale=s.maybe(0.7))


@recipe("NonMaxSuppression", since=10)
def suppression(s):
    limits = [s.int(0, 9)], s.floats(1, low=0, high=0.6), s.maybe(s.floats(1))
    s.node(s.floats(2, 12, 4, low=0, high=1), s.floats(2, 3, 12), *limits, center_point_box=s.flag())


@recipe("Col2Im", since=18)
def col2im(s):
    image, block, strides, dilations, pads = (
        s.ints(2, 5, 7),
        s.ints(2, 1, 3),
        s.ints(2, 1, 2),
        s.ints(2, 1, 2),
        s.ints(4, 0, 2),
    )
    places = [(image[a] + pads[a] + pads[a + 2] - dilations[a] * (block[a] - 1) - 1) // strides[a] + 1 for a in (0, 1)]
    s.node(
        s.floats(2, 2 * np.prod(block), np.prod(places)), image, block, strides=strides, dilations=dilations, pads=pads
    )


@recipe("DFT", since=17)
def dft(s):
    parts, axis = s.int(1, 2), s.int(0, 1)
    way = {"onesided": s.flag()} if parts == 1 else {"inverse": s.flag()}
    s.node(s.floats(*s.ints(2, 2, 12), parts), s.maybe(s.int(2, 16)), moved=(20, {"axis": axis}), **way)


@recipe("STFT", since=17)
def stft(s):
    length = s.int(2, 12)
    s.node(s.floats(2, s.int(12, 30), 1), s.int(1, 5), s.maybe(s.floats(length)), length, onesided=s.flag())


@recipe("StringSplit", since=20)
def string_split(s):
    texts = ["".join(s.pick("a", "é", " ", ",") for _ in range(s.int(0, 7))) for _ in range(6)]
    s.node(np.array(texts, object), delimiter=s.maybe(","), maxsplit=s.maybe(s.int(1, 2)), outputs=2)


@recipe("TfIdfVectorizer", since=9)
def tf_idf(s):
    attributes = {
        "pool_int64s": [1, 2, 0, 1, 2, 2, 0, 1, 2],
        "ngram_counts": [0, 2, 6],
        "weights": s.floats(5).tolist(),
    }
    attributes |= {"ngram_indexes": s.random.permutation(5).tolist(), "mode": s.pick("TF", "IDF", "TFIDF")}
    if attributes["mode"] != "TF" and oracle.VERSION > (1, 26):  # see docs/operators.md
        attributes["ngram_indexes"].sort()
    s.node(
        s.whole(3, 12, high=2),
        min_gram_length=s.int(1, 2),
        max_gram_length=s.int(2, 3),
        max_skip_count=s.int(0, 2),
        **attributes,
    )
