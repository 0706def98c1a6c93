"""The MXNet importer against MXNet. Each group of symbols is saved as one checkpoint, with an output for each.

With SAVE_CASES=1 each checkpoint is also saved, with MXNet's answers, in tests/formats/cases/mxnet for `make test`.
"""

import itertools
import json
import os
import re
import shutil

import mxnet as mx
import numpy as np
import pytest
from support import oracle
from support.program import ROOT

S = mx.sym
x, y = S.var("x"), S.var("y")
SHAPE = (2, 4, 6, 7)


def elementwise():
    positive, whole = S.abs(x) + 0.5, S.floor(y * 2)
    unary = "relu sigmoid tanh exp negative abs sign ceil floor sin cos tan arctan erf softsign square hard_sigmoid"
    unary += " BlockGrad identity make_loss zeros_like ones_like"
    yield from (getattr(S, name)(x) for name in unary.split())
    yield from (getattr(S, name)(positive) for name in ("log", "log2", "log10", "sqrt", "rsqrt", "reciprocal"))
    yield from (x + y, x - y, x * y, x / positive, positive**y, S.maximum(x, y), S.minimum(x, y), S.add_n(x, y, x))
    yield from (
        x + 2,
        x - 2,
        2 - x,
        x * 2.5,
        x / 3,
        3 / positive,
        positive**1.5,
        S.pow(2, x),
        S.maximum(x, 0.5),
        S.minimum(x, 0.5),
    )
    yield from (whole == 1, whole != 1, whole > 1, whole >= 1, whole < 1, whole <= 1)
    column = S.floor(S.max(x, axis=3, keepdims=True)) + 4
    names = "add sub mul div maximum minimum equal not_equal greater greater_equal lesser lesser_equal"
    for name in names.split():
        yield getattr(S, f"broadcast_{name}")(whole + 4, column)
    yield from (
        S.broadcast_power(positive, column),
        S.clip(x, -0.5, 1),
        S.cast(x * 3, "int32"),
        S.where(x > 0, x, y),
        S.Dropout(x, p=0.3),
    )
    yield from (S.Activation(x, act_type=kind) for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"))
    yield from (S.LeakyReLU(x, act_type=kind, slope=0.3) for kind in ("leaky", "prelu", "elu", "selu", "gelu"))
    yield from (S.LinearRegressionOutput(x), S.MAERegressionOutput(x), S.LogisticRegressionOutput(x))


def tensors():
    rows, corner = S.reshape(x, (8, 42)), S.slice(y, (0, 0, 0, 0), (2, 1, 3, 4))
    for shape in ((0, -1), (-3, -2), (0, -4, 2, -1, -2), (0, 0, -3), (-1, 7)):
        yield S.reshape(x, shape)
    yield from (
        S.reshape(x, (-1, 0), reverse=True),
        S.reshape_like(x, rows),
        S.flatten(x),
        S.transpose(x),
        S.transpose(x, (0, 2, 3, 1)),
    )
    yield from (
        S.swapaxes(x, 1, 3),
        S.expand_dims(x, -1),
        S.squeeze(corner, 1),
        S.concat(x, y, dim=2),
        S.stack(x, y, axis=1),
    )
    yield from (
        S.split(x, 2, axis=2),
        S.split(x, 4, squeeze_axis=True),
        S.slice(x, (None, 3, 1), (None, None, 6), (None, -1, 2)),
    )
    yield from (
        S.slice_axis(x, 3, -3, None),
        S.slice_like(x, corner),
        S.slice_like(x, corner, axes=(2, 3)),
        S.reverse(x, (1, 3)),
    )
    yield from (
        S.broadcast_to(corner, (0, 3, 0, 0)),
        S.broadcast_axis(corner, 1, 2),
        S.broadcast_like(S.max(x, 1, keepdims=True), y),
    )
    yield from (
        S.tile(corner, (2, 1)),
        S.tile(corner, (2, 1, 1, 1, 2)),
        S.broadcast_add(x, S.ones((1, 7)) + S.zeros((1, 7)) + S.full((1, 7), 2.5)),
    )
    yield from (S.pad(x, mode, (0, 0, 0, 0, 1, 2, 3, 0), 1.5) for mode in ("constant", "edge", "reflect"))
    for name in ("sum", "mean", "max", "min", "prod"):
        yield from (getattr(S, name)(x, axis=(1, 3)), getattr(S, name)(corner, axis=1, exclude=True, keepdims=True))
    yield from (
        S.sum(x),
        S.norm(x, axis=1),
        S.norm(x, ord=1, axis=-1),
        S.argmax(x, axis=2),
        S.argmin(x, axis=1, keepdims=True),
    )
    yield from (
        S.softmax(x, axis=1, temperature=2),
        S.log_softmax(x),
        S.dot(rows, rows, transpose_b=True),
        S.dot(rows, rows, transpose_a=True),
    )
    batches = S.reshape(x, (8, 6, 7))
    yield from (
        S.batch_dot(batches, batches, transpose_a=True),
        S.depth_to_space(x, 2),
        S.space_to_depth(S.slice_axis(x, 3, 0, 6), 2),
    )
    yield from (S.take(rows, S.floor(corner * 6), mode=mode) for mode in ("clip", "wrap"))
    yield S.Embedding(S.floor(S.abs(corner) * 2), input_dim=9, output_dim=3)


def layers():
    for stride, pad in itertools.product(((1, 1), (2, 3)), ((0, 0), (1, 1))):
        yield S.Convolution(x, kernel=(3, 2), stride=stride, pad=pad, dilate=(1, 2), num_filter=2, num_group=2)
        yield S.Deconvolution(
            x, kernel=(3, 3), stride=stride, pad=pad, adj=(stride[0] - 1, 0), num_filter=2, no_bias=False
        )
        for kind, convention in itertools.product(("max", "avg"), ("valid", "full")):
            yield S.Pooling(x, kernel=(3, 3), stride=stride, pad=pad, pool_type=kind, pooling_convention=convention)
        yield S.Pooling(x, kernel=(3, 2), stride=stride, pad=pad, pool_type="avg", count_include_pad=False)
        yield S.Pooling(x, kernel=(2, 2), stride=stride, pad=pad, pool_type="sum")
    line = S.reshape(x, (0, 0, -1))
    yield from (S.Pooling(x, global_pool=True, pool_type=kind) for kind in ("max", "avg", "sum"))
    yield from (
        S.Convolution(line, kernel=(3,), stride=(2,), num_filter=1, no_bias=True),
        S.Pooling(line, kernel=(4,), stride=(3,)),
    )
    yield from (
        S.Convolution_v1(x, kernel=(1, 1), num_filter=1),
        S.Pooling_v1(x, kernel=(2, 2), pool_type="max"),
        S.BatchNorm_v1(x),
    )
    yield from (S.FullyConnected(x, num_hidden=2), S.FullyConnected(x, num_hidden=2, flatten=False, no_bias=True))
    yield from (
        S.BatchNorm(x),
        S.BatchNorm(x, fix_gamma=False, axis=3, eps=0.1),
        S.InstanceNorm(x),
        S.LayerNorm(x),
        S.LayerNorm(x, axis=1),
    )
    yield from (S.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial"))
    yield from (
        S.LRN(x, nsize=3, alpha=0.5),
        S.SoftmaxOutput(S.flatten(x)),
        S.SoftmaxOutput(x, multi_output=True),
        S.SoftmaxOutput(x, preserve_shape=True),
    )
    yield from (S.SoftmaxActivation(x, mode=mode) for mode in ("instance", "channel"))
    yield from (
        S.UpSampling(x, scale=2, sample_type="nearest"),
        S.UpSampling(x, S.var("up_weight"), scale=3, sample_type="bilinear", num_filter=4),
    )
    small = S.contrib.BilinearResize2D(x, height=3, width=5)
    yield from (small, S.Crop(x, small, offset=(1, 2), num_args=2), S.Crop(x, h_w=(2, 3), offset=(1, 1), num_args=1))


def recurrences():
    steps = S.reshape(x, (8, 6, 7))
    for mode, both in itertools.product(("rnn_relu", "rnn_tanh", "lstm", "gru"), (False, True)):
        states = {"state": S.zeros((4 if both else 2, 6, 2)) + 0.25}
        states |= {"state_cell": states["state"] * 2} if mode == "lstm" else {}
        yield S.RNN(steps, mode=mode, state_size=2, num_layers=2, bidirectional=both, state_outputs=True, **states)
    cell = mx.gluon.rnn.LSTM(2, input_size=7)
    yield cell(steps, [S.zeros((1, 6, 2))] * 2)[0]


GROUPS = [elementwise, tensors, layers, recurrences]


@pytest.mark.parametrize("group", GROUPS)
def test_symbols_compute_what_mxnet_computes(graphlathe, tmp_path, group):
    symbol, random = S.Group([*group(), x + y]), np.random.default_rng(0)
    executor = symbol.simple_bind(mx.cpu(), grad_req="null", x=SHAPE, y=SHAPE)
    arrays = {
        f"{kind}:{name}": array for kind in ("arg", "aux") for name, array in getattr(executor, f"{kind}_dict").items()
    }
    for name, array in arrays.items():
        array[:] = random.uniform(0.5, 1.5, array.shape) if name.endswith("_var") else random.normal(size=array.shape)
    feed = {name: arrays.pop(f"arg:{name}").asnumpy() for name in "xy"}
    expected = dict(zip(symbol.list_outputs(), (output.asnumpy() for output in executor.forward()), strict=True))
    folder = tmp_path / "case"
    folder.mkdir()
    symbol.save(str(folder / "model-symbol.json"))
    mx.nd.save(
        str(folder / "model-0000.params"), {name: array for name, array in arrays.items() if "label" not in name}
    )

    result, _ = graphlathe.optimize(folder, "--shapes", "x:?x4x6x7,y:?x4x6x7", "--test-shapes", "batch=2")
    for (name, wanted), found in zip(expected.items(), oracle.session(result).run(list(expected), feed), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, err_msg=name)
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), name
    if os.environ.get("SAVE_CASES"):
        np.savez(folder / "samples.npz", **feed, **expected)
        shutil.make_archive(ROOT / "tests/formats/cases/mxnet" / group.__name__, "xztar", folder)


def test_every_mapped_operator_is_tried():
    table = (ROOT / "docs/tables/mappings.md").read_text().split("## MXNet\n")[1].split("\n#")[0]
    tried = {node["op"] for group in GROUPS for node in json.loads(S.Group(list(group())).tojson())["nodes"]}
    # MXNet 1.9 saves these under other names.
    aliases = {
        "flatten",
        "reshape",
        "cast",
        "flip",
        "pad",
        "Softmax",
        "ElementWiseSum",
        "_plus",
        "_minus",
        "_mul",
        "_div",
    }
    untried = set(re.findall(r"`(\w+)`", table)) - tried - aliases
    assert {name for name in untried if not re.fullmatch("_[A-Z][a-z]+(Scalar)?", name)} == set()
