"""Seeded models that are large enough to gain by quantising, with samples, and their error in ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from support import models, oracle


@dataclass
class Net:
    model: onnx.ModelProto
    draw: Callable  # makes one feed from a generator

    def feeds(self, count, seed=0):
        random = np.random.default_rng(seed)
        return [self.draw(random) for _ in range(count)]


def save_samples(folder, feeds):
    folder.mkdir(exist_ok=True)
    for number, feed in enumerate(feeds):
        np.savez(folder / f"{number:02}.npz", **feed)
    return folder


def load_samples(folder):
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("*.npz"))]


def outputs(model, feeds):
    """Each output, over all feeds."""
    session = oracle.session(model, optimised=True)
    runs = [session.run(None, feed) for feed in feeds]
    return [
        np.concatenate([array.reshape(-1, *array.shape[-1:]) for array in each]) for each in zip(*runs, strict=True)
    ]


def relative_error(found, expected):
    return np.sqrt(np.square(found - expected).mean(dtype=float) / expected.var(dtype=float))


def largest_error(found, expected):
    """Of any float output."""
    return max(relative_error(a, b) for a, b in zip(found, expected, strict=True) if b.dtype.kind == "f")


def error(original, result, feeds):
    return largest_error(outputs(result, feeds), outputs(original, feeds))


def normal(random, *shape, scale=1.0):
    return (random.standard_normal(shape) * scale).astype(np.float32)


def weights(random, **shapes):
    """They keep a layer's output about as large as its input."""

    def inputs_of(shape):
        return shape[0] if len(shape) <= 2 else np.prod(shape[1:])

    return {name: normal(random, *shape, scale=inputs_of(shape) ** -0.5) for name, shape in shapes.items()}


def language(seed=0):
    """A table that is tied to the output layer, and a norm with a few outlying channels."""
    random = np.random.default_rng(seed)
    gain = np.where(random.random(128) < 0.03, 30, 1).astype(np.float32)
    values = weights(random, up=(128, 256), down=(256, 128), lift=(256,), shift=(128,))
    values["up"] /= gain[:, None]
    text = """g (int64[batch,tokens] ids) => (float[batch,tokens,512] logits) {
        ["/embed/Gather"] x = Gather(table, ids)
        normal = LayerNormalization(x, gain, shift)
        ["/up/MatMul"] wide = MatMul(normal, up)
        lifted = Add(wide, lift)
        active = Softsign(lifted)
        ["/down/MatMul"] narrow = MatMul(active, down)
        sum = Add(narrow, x)
        turned = Transpose(table)
        ["/head/MatMul"] logits = MatMul(sum, turned)
    }"""
    model = models.parse(text, table=normal(random, 512, 128), gain=gain, **values)
    return Net(model, lambda r: {"ids": r.integers(512, size=(1, r.integers(16, 48)))})


def convolutional(seed=0):
    random = np.random.default_rng(seed)
    text = """g (float[batch,3,32,32] image) => (float[batch,64] logits) <float zero = {0}, float most = {2}> {
        ["/stem/Conv"] a = Conv<pads=[1,1,1,1]>(image, stem, offset)
        b = Relu(a)
        c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
        ["/first/Conv"] d = Conv<pads=[1,1,1,1]>(c, first)
        e = Clip(d, zero, most)
        ["/depthwise/Conv"] f = Conv<pads=[1,1,1,1], group=32>(e, depthwise)
        ["/second/Conv"] h = Conv<pads=[1,1,1,1]>(f, second)
        i = Add(h, c)
        j = Relu(i)
        ["/last/Conv"] k = Conv<strides=[2,2]>(j, last)
        flat = Flatten(k)
        ["/head/Gemm"] logits = Gemm(flat, head)
    }"""
    square = (32, 32, 3, 3)
    sizes = {
        "stem": (32, 3, 3, 3),
        "first": square,
        "depthwise": (32, 1, 3, 3),
        "second": square,
        "last": (8, 32, 3, 3),
    }
    model = models.parse(text, **weights(random, **sizes, offset=(32,), head=(392, 64)))
    return Net(model, lambda r: {"image": normal(r, 1, 3, 32, 32, scale=r.uniform(0.5, 2))})


def recurrent(seed=0):
    random = np.random.default_rng(seed)
    text = "g (float[steps,1,64] x) => (float[steps,1,1,128] y) { y = LSTM<hidden_size=128>(x, w, r, b) }"
    values = {"w": normal(random, 1, 512, 64, scale=0.1), "r": normal(random, 1, 512, 128, scale=0.1)}
    return Net(models.parse(text, b=normal(random, 1, 1024), **values), lambda r: {"x": normal(r, 20, 1, 64)})


def branching(seed=0):
    """Both branches and a loop read weights of the main graph."""
    text = """g (float[n,128] x, bool flag) => (float[n,128] y) <int64 trips = {3}, bool yes = {1}> {
        chosen = If(flag) <then_branch = a () => (float[n,128] t) { ["/then/MatMul"] t = MatMul(x, first) },
                           else_branch = b () => (float[n,128] e) { ["/else/MatMul"] e = MatMul(x, second) }>
        y = Loop(trips, yes, chosen) <body = step (int64 i, bool go, float[n,128] old) => (bool on, float[n,128] new) {
            on = Identity(go)
            ["/loop/MatMul"] product = MatMul(old, third)
            new = Tanh(product)
        }>
    }"""
    square = (128, 128)
    model = models.parse(text, **weights(np.random.default_rng(seed), first=square, second=square, third=square))
    return Net(model, lambda r: {"x": normal(r, 32, 128), "flag": np.array(r.random() < 0.5)})


def attending(seed=0):
    text = """<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
    g (float[batch,tokens,128] x, int32[batch,tokens] mask) => (float[batch,tokens,128] y) {
        mixed = com.microsoft.Attention<num_heads=4>(x, projections, offsets, mask)
        y = MatMul(mixed, out)
    }"""
    values = weights(np.random.default_rng(seed), projections=(128, 384), offsets=(384,), out=(128, 128))

    def draw(r):
        return {"x": normal(r, 2, 24, 128), "mask": (np.arange(24) < r.integers(4, 25, (2, 1))).astype(np.int32)}

    return Net(models.parse(text, **values), draw)


def detecting(seed=0):
    """One output holds boxes of hundreds of pixels, and scores below 1 that are made with a large gain."""
    text = """g (float[1,16,24,24] image) => (float[1,576,8] found)
    <float pixels = {640}, int64[3] rows = {1, 8, 576}> {
        a = Conv<pads=[1,1,1,1]>(image, trunk)
        b = Relu(a)
        sides = Conv<pads=[1,1,1,1]>(b, regress)
        shares = Sigmoid(sides)
        boxes = Mul(shares, pixels)
        odds = Conv<pads=[1,1,1,1]>(b, classify)
        scores = Sigmoid(odds)
        both = Concat<axis=1>(boxes, scores)
        flat = Reshape(both, rows)
        found = Transpose<perm=[0,2,1]>(flat)
    }"""
    values = weights(np.random.default_rng(seed), trunk=(96, 16, 3, 3), regress=(4, 96, 3, 3), classify=(4, 96, 3, 3))
    values["classify"] *= 40
    return Net(models.parse(text, **values), lambda r: {"image": normal(r, 1, 16, 24, 24)})


def repeating(seed=0):
    """Each weight serves twice, once of them in a branch."""
    text = """g (float[1,32,8,8] image, bool flag) => (float[32,64] y) <int64[2] rows = {32, 64}> {
        a = Conv<pads=[1,1,1,1]>(image, kernel)
        b = Relu(a)
        c = If(flag) <then_branch = again () => (float[1,32,8,8] t) { t = Conv<pads=[1,1,1,1]>(b, kernel) },
                      else_branch = once () => (float[1,32,8,8] e) { e = Neg(b) }>
        flat = Reshape(c, rows)
        first = MatMul(flat, square)
        bent = Sin(first)
        y = MatMul(bent, square)
    }"""
    model = models.parse(text, **weights(np.random.default_rng(seed), kernel=(32, 32, 3, 3), square=(64, 64)))
    return Net(model, lambda r: {"image": normal(r, 1, 32, 8, 8), "flag": np.array(r.random() < 0.7)})


NETS = [language, convolutional, recurrent, branching, attending, detecting, repeating]
