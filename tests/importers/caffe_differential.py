"""The Caffe importer against OpenCV's reader. Each group of layers is one net, with an output for each.

With SAVE_CASES=1 each net is also saved, with OpenCV's answers, in tests/formats/cases/caffe for `make test`.
"""

import itertools
import os
import shutil

import cv2
import numpy as np
import pytest
from support import oracle
from support.caffe import Net
from support.program import ROOT


def windows(net):
    for stride, pad in itertools.product((1, 2, 3), (0, 1)):
        geometry = f"stride: {stride} pad: {pad}"
        net.add(
            "Convolution",
            f"num_output: 2 kernel_h: 3 kernel_w: 2 dilation: 2 group: 2 {geometry}",
            blobs=[(2, 2, 3, 2), (2,)],
        )
        net.add("Deconvolution", f"num_output: 2 kernel_size: 3 bias_term: false {geometry}", blobs=[(4, 2, 3, 3)])
        for kind, kernel in itertools.product(("MAX", "AVE"), (3, 4)):
            net.add("Pooling", f"pool: {kind} kernel_size: {kernel} {geometry}")
    for kind in ("MAX", "AVE"):
        net.add("Pooling", f"pool: {kind} global_pooling: true")
    net.add("Pooling", "pool: MAX kernel_h: 2 kernel_w: 3 stride_h: 2 stride_w: 3 ceil_mode: false")
    for region in ("ACROSS_CHANNELS", "WITHIN_CHANNEL"):
        net.add("LRN", f"local_size: 3 alpha: 0.5 beta: 0.6 norm_region: {region}")


def pointwise(net):
    other, *_ = [
        net.add(kind)
        for kind in ("TanH", "AbsVal", "BNLL", "Sigmoid", "ReLU", "ReLU6", "ELU", "Swish", "Dropout", "Softmax")
    ]
    net.add("ReLU", "negative_slope: 0.1")
    net.add("PReLU", blobs=[(4,)])
    net.add("Power", "power: 2 scale: 0.5 shift: 1")
    net.add("Exp", "base: 2 scale: 0.5 shift: 1")
    net.add("Softmax", "axis: 2")
    for settings in ("", "coeff: 0.5 coeff: -2", "operation: PROD", "operation: MAX"):
        net.add("Eltwise", settings, bottoms=["data", other])
    net.add("Scale", "bias_term: true", blobs=[(4,), (4,)])
    net.add("Scale", "axis: 2 num_axes: 2", blobs=[(7, 8)])
    net.add(
        "Scale",
        "axis: 0",
        bottoms=["data", net.add("Flatten", bottoms=[net.add("Pooling", "pool: MAX global_pooling: true")])],
    )
    net.add("BatchNorm", "eps: 0.01", blobs=[(4,), np.arange(1, 5), np.array([2.5])])
    for settings in ("", "across_channels: true", "normalize_variance: false"):
        net.add("MVN", settings)
    net.add("Normalize", "across_spatial: false channel_shared: false", blobs=[(4,)])
    net.add("Normalize", blobs=[(1,)])


def inputs_in_the_caffemodel(net):
    net.weights = net.header() + net.weights
    net.add("PReLU", blobs=[(4,)])


def shapes(net):
    net.add("InnerProduct", "num_output: 3", blobs=[(3, 224), (3,)])
    net.add("InnerProduct", "num_output: 3 axis: 2 bias_term: false", blobs=[(3, 56)])
    net.add("Concat", "axis: 2", bottoms=["data", net.add("TanH")])
    # OpenCV makes only as many tops as are read.
    cut = net.add("Slice", "axis: 3 slice_point: 2 slice_point: 5", tops=3)
    net.add("Concat", "axis: 3", bottoms=[f"{cut}_2", cut, f"{cut}_1"])
    net.add("Eltwise", "operation: PROD", bottoms=[half := net.add("Slice", tops=2), f"{half}_1"])
    net.add("Eltwise", bottoms=[copy := net.add("Split", tops=2), f"{copy}_1"])
    net.add("Flatten", "axis: 1 end_axis: 2")
    net.add("Reshape", "shape { dim: 0 dim: -1 dim: 2 dim: 4 }")
    net.add("Reshape", "shape { dim: 14 dim: -1 } axis: 2 num_axes: 2")
    net.add("Permute", "order: 0 order: 2 order: 1 order: 3")
    net.add("ShuffleChannel", "group: 2")
    net.add("Crop", "offset: 1 offset: 2", bottoms=["data", net.add("Pooling", "pool: MAX kernel_size: 3")])


def detection(net, code="CENTER_SIZE"):
    def head(channels):
        features = net.add(
            "Convolution", f"num_output: {channels} kernel_size: 3 stride: 2", blobs=[(channels, 4, 3, 3), (channels,)]
        )
        return features, net.add(
            "Flatten", bottoms=[net.add("Permute", "order: 0 order: 2 order: 3 order: 1", bottoms=[features])]
        )

    (features, moves), (_, scores) = head(16), head(12)
    variances = "variance: 0.02 variance: 0.02 variance: 0.05 variance: 0.05"
    priors = net.add(
        "PriorBox", f"min_size: 3 max_size: 5 aspect_ratio: 2 clip: false {variances}", bottoms=[features, "data"]
    )
    net.add(
        "PriorBox",
        "min_size: 3 aspect_ratio: 3 flip: false clip: true step: 2 offset: 0.25 variance: 0.1",
        bottoms=[features, "data"],
    )
    settings = "num_classes: 3 share_location: true background_label_id: 0 keep_top_k: 6 confidence_threshold: 0.3"
    settings += f" nms_param {{ nms_threshold: 0.4 top_k: 12 }} code_type: {code}"
    net.add(
        "DetectionOutput",
        settings,
        bottoms=[moves, net.add("Sigmoid", bottoms=[net.add("Power", "scale: 0.2", bottoms=[scores])]), priors],
    )


def detection_by_corners(net):
    detection(net, "CORNER")


@pytest.mark.parametrize(
    "group", [windows, pointwise, inputs_in_the_caffemodel, shapes, detection, detection_by_corners]
)
def test_layers_compute_what_opencv_computes(graphlathe, tmp_path, group):
    net = Net((2, 4, 7, 8))
    group(net)
    folder, feed = net.save(tmp_path / "case"), net.feed()
    session = oracle.session(graphlathe.optimize(folder)[0])
    reader = cv2.dnn.readNetFromCaffe(str(folder / "net.prototxt"), str(folder / "net.caffemodel"))
    reader.enableFusion(False)
    reader.setInput(feed["data"])
    layers = list(dict.fromkeys(net.makers[output.name] for output in session.get_outputs()))
    answers = {}
    for layer, arrays in zip(layers, reader.forwardAndRetrieve(layers), strict=True):
        answers |= zip((top for top, maker in net.makers.items() if maker == layer), arrays, strict=False)
    for name in [name for name in answers if name.startswith("detection")]:  # Caffe sorts by image, label and score
        answers[name][0, 0] = sorted(answers[name][0, 0].tolist(), key=lambda row: (row[0], row[1], -row[2]))
    expected = {output.name: answers[output.name] for output in session.get_outputs()}
    for (name, wanted), found in zip(expected.items(), session.run(None, feed), strict=True):
        assert found.shape == wanted.shape, name
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, err_msg=name)
    if os.environ.get("SAVE_CASES"):
        np.savez(folder / "samples.npz", **feed, **expected)
        shutil.make_archive(ROOT / "tests/formats/cases/caffe" / group.__name__, "xztar", folder)
