"""The Caffe importer, on nets saved with OpenCV's answers, and by definition for the layers that OpenCV lacks."""

import numpy as np
import pytest
from support import oracle
from support.caffe import Net
from support.program import ROOT
from support.saved_cases import assert_imports_rightly

SHAPE = (2, 3, 4, 5)
TABLE, SHIFT = np.arange(8.0).reshape(4, 2), np.array([1.0, -2, 3])


@pytest.mark.parametrize("case", sorted((ROOT / "tests/formats/cases/caffe").iterdir()), ids=lambda path: path.name)
def test_results_match_opencvs(graphlathe, case):
    assert_imports_rightly(graphlathe, case)


def results(graphlathe, net, *flags, feed=None):
    result, _ = graphlathe.optimize(net.save(graphlathe.folder / "net"), *flags)
    return oracle.session(result).run(None, feed or net.feed())


@pytest.mark.parametrize(
    ("kind", "settings", "blobs", "definition"),
    [
        ("Log", "base: 2 scale: 0.1 shift: 3", [], lambda x: np.log2(0.1 * x + 3)),
        ("Threshold", "threshold: 0.5", [], lambda x: (x > 0.5).astype(np.float32)),
        ("Clip", "min: -1 max: 0.5", [], lambda x: x.clip(-1, 0.5)),
        ("Bias", "", [SHIFT], lambda x: x + SHIFT[:, None, None]),
        ("Upsample", "scale: 3", [], lambda x: x.repeat(3, 2).repeat(3, 3)),
        ("Upsample", "scale: 0.5 stride_h: 2 stride_w: 3", [], lambda x: x.repeat(2, 2).repeat(3, 3) / 2),
        ("Tile", "axis: 2 tiles: 3", [], lambda x: np.tile(x, (1, 1, 3, 1))),
        ("Reduction", "operation: SUMSQ axis: 2 coeff: 2", [], lambda x: 2 * (x * x).sum((2, 3))),
        ("ArgMax", "axis: 1", [], lambda x: x.argmax(1)[:, None]),
        ("ArgMax", "top_k: 2", [], lambda x: (-x.reshape(2, -1)).argsort()[:, None, :2, None]),
        (
            "InnerProduct",
            "num_output: 2 axis: 3 transpose: true bias_term: false",
            [np.ones((5, 2))],
            lambda x: x @ np.ones((5, 2)),
        ),
    ],
)
def test_a_layer_follows_its_definition(graphlathe, kind, settings, blobs, definition):
    net = Net(SHAPE)
    net.add(kind, settings, blobs=blobs)
    oracle.assert_close(results(graphlathe, net), [definition(net.feed()["data"]).astype(np.float32)])


@pytest.mark.parametrize("settings", ["scale: 2 pad_out_w: true", "upsample_h: 4 upsample_w: 5"])
def test_upsampling_by_a_mask_puts_each_maximum_back(graphlathe, settings):
    net = Net(SHAPE)
    pooled = net.add("Pooling", "pool: MAX kernel_size: 2 stride: 2", tops=2)
    net.add("Upsample", settings, bottoms=[pooled, f"{pooled}_1"])
    x = net.feed()["data"]
    padded = np.pad(x, [(0, 0)] * 3 + [(0, 1)], constant_values=-np.inf)
    highest = padded.reshape(2, 3, 2, 2, 3, 2).max((3, 5)).repeat(2, 2).repeat(2, 3)[..., :5]
    np.testing.assert_array_equal(results(graphlathe, net)[0], np.where(x == highest, x, 0))


def test_axpy_scales_its_second_bottom(graphlathe):
    """As the layer of SENet's authors does. OpenCV scales the third."""
    net = Net(SHAPE)
    means = net.add("Pooling", "pool: AVE global_pooling: true")
    for scales in (means, net.add("Flatten", bottoms=[means])):
        net.add("Axpy", bottoms=[scales, "data", net.add("TanH")])
    x = net.feed()["data"]
    oracle.assert_close(results(graphlathe, net), [x.mean((2, 3), keepdims=True) * x + np.tanh(x)] * 2)


def test_what_is_cut_off_need_not_translate(graphlathe, tmp_path):
    net = Net(SHAPE)
    front = net.add("Python")
    middle = net.add("Dropout", bottoms=[net.add("PReLU", bottoms=[front], blobs=[SHIFT])])
    net.add("SPP", bottoms=[middle])
    folder, x = net.save(tmp_path / "net"), net.feed()["data"]
    cuts = ("--inputs", front, "--outputs", middle)
    assert "`shapes`" in graphlathe.refuses("optimize", folder, "out.onnx", *cuts)
    assert f"did you mean '{middle}'" in graphlathe.refuses("optimize", folder, "out.onnx", "--outputs", "dropuot2")
    session = oracle.session(graphlathe.optimize(folder, *cuts, "--shapes", f"{front}:2x3x4x5")[0])
    np.testing.assert_allclose(session.run([middle], {front: x})[0], np.where(x > 0, x, x * SHIFT[:, None, None]), 1e-6)


def test_an_embedding_reads_rows(graphlathe):
    net = Net((3,))
    net.add("Embed", "num_output: 2 input_dim: 4 bias_term: false", blobs=[TABLE])
    found = results(graphlathe, net, feed={"data": np.array([3, 0, 1], np.float32)})
    np.testing.assert_array_equal(found[0], TABLE[[3, 0, 1]])


OLD = """name: "old" input: "data" input_dim: 2 input_dim: 3 input_dim: 4 input_dim: 5
layers { name: "grow" type: POWER bottom: "data" top: "out" power_param { scale: 2 } }
layers { name: "cut" type: RELU bottom: "out" top: "out" }
layers { name: "loss" type: SOFTMAX_LOSS bottom: "out" bottom: "label" include { phase: TRAIN } }
"""


@pytest.mark.parametrize("text", [OLD, "\ufeff" + OLD.replace("\n", "\r\n")])
def test_old_layers_work_in_place_and_take_the_callers_shape(graphlathe, tmp_path, text):
    (tmp_path / "deploy.prototxt").write_bytes(text.encode())
    session = oracle.session(graphlathe.optimize("deploy.prototxt", "--shapes", "data:1x?x1x1")[0])
    found = session.run(["out"], {"data": np.array([-1, 1, 2], np.float32).reshape(1, 3, 1, 1)})
    assert found[0].ravel().tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda net: [net.add("Python"), net.add("SPP")], ["Python (python0)", "SPP (spp1)"]),
        (lambda net: net.add("Softmax", "warmth: 2"), ["'warmth'", "softmax0"]),
        (lambda net: net.add("Pooling", "pool: STOCHASTIC kernel_size: 2"), ["STOCHASTIC"]),
        (lambda net: net.add("ReLU", bottoms=["ghost"]), ["'ghost'"]),
        (
            lambda net: net.add("Convolution", "num_output: 2 kernel_size: 1", blobs=[(2, 3, 1, 1)]),
            ["1 blobs", "needs 2"],
        ),
        (lambda net: net.add("InnerProduct", "num_output: 2", blobs=[(2, 7), (2,)]), ["innerproduct0.0", "bytes"]),
    ],
)
def test_a_bad_net_is_refused_with_the_cause(graphlathe, tmp_path, change, words):
    net = Net(SHAPE)
    change(net)
    message = graphlathe.refuses("optimize", net.save(tmp_path / "net"), "out.onnx")
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("lost", "given", "words"), [("caffemodel", "prototxt", "caffemodel"), ("prototxt", "caffemodel", "prototxt")]
)
def test_a_missing_companion_is_named(graphlathe, tmp_path, lost, given, words):
    net = Net(SHAPE)
    net.add("PReLU", blobs=[(3,)])
    (net.save(tmp_path / "net") / f"net.{lost}").unlink()
    assert words in graphlathe.refuses("optimize", f"net/net.{given}", "out.onnx")
