"""DeformConv and vendors' plugins in standard operators. A job's verdict holds the result to our kernels, and these
tests run it in ONNX Runtime against definitions in NumPy."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import models, oracle

RANDOM = np.random.default_rng(0)


def plugin_model(graph, domain, opset=11, **weights):
    imports = f'"" : {opset}' + (f', "{domain}" : 1' if domain else "")
    return models.parse(f"<ir_version: 9, opset_import: [{imports}]>\n{graph}", **weights)


def lowered(graphlathe, model, *flags):
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    onnx.checker.check_model(result, full_check=True)
    assert [opset.domain for opset in oracle.structure(result).opset_import] == [""]
    return oracle.session(result)


def listed(attributes):
    return ", ".join(f"{name}={value}" for name, value in attributes.items())


def deform_conv(sizes="n,4,5,6", mask=", m"):
    attributes = "strides=[2,1], dilations=[1,2], pads=[1,2,1,2], group=2, offset_group=2"
    graph = f"""g (float[{sizes}] x, float[n,24,p,q] o, float[n,12,p,q] m) => (float[n,6,p,q] y) {{
        y = DeformConv<{attributes}>(x, w, o, b{mask})
    }}"""
    return models.parse(graph.replace("p,q", "3,8"), 19, w=(6, 2, 3, 2), b=(6,))


def assert_convolves_as(reference, session):
    feed = oracle.random_feed(reference, 2, {"h": 5})
    oracle.assert_close(session.run(None, feed), ReferenceEvaluator(reference).run(None, feed))


@pytest.mark.parametrize("flags", [("--forbid", "DeformConv"), ("--opset", 11)])
@pytest.mark.parametrize("mask", ["", ", m"])
def test_deform_conv(graphlathe, flags, mask):
    model = deform_conv(mask=mask)
    assert_convolves_as(model, lowered(graphlathe, model, *flags))


@pytest.mark.parametrize("opset", [11, 19])
def test_modulated_deform_conv(graphlathe, opset):
    reference = deform_conv()
    model = plugin_model(
        """g (float[n,4,5,6] x, float[n,24,3,8] o, float[n,12,3,8] m) => (float[n,6,3,8] y) {
            y = mmdeploy.MMCVModulatedDeformConv2d
                <stride=[2,1], dilation=[1,2], padding=[1,2], groups=2, deform_groups=2>(x, o, m, w, b)
        }""",
        "mmdeploy",
        opset,
        w=(6, 2, 3, 2),
        b=(6,),
    )
    assert_convolves_as(reference, lowered(graphlathe, model, "--forbid", "mmdeploy.MMCVModulatedDeformConv2d"))


def attend(value, sizes, starts, points, weights):
    """Each pixel counts by its nearness to the point."""
    attended = 0
    for level, ((height, width), start) in enumerate(zip(sizes, starts, strict=True)):
        image = value[:, start : start + height * width].reshape(len(value), height, width, *value.shape[2:])
        across, down = (
            np.maximum(1 - abs(points[:, :, :, level, :, axis, None] * length - 0.5 - np.arange(length)), 0)
            for axis, length in enumerate((width, height))
        )
        attended += np.einsum("bqmp,bqmpy,bqmpx,byxmd->bqmd", weights[:, :, :, level], down, across, image)
    return attended.astype("f")


@pytest.mark.parametrize(
    ("domain", "name", "result"),
    [("mmdeploy", "MMCVMultiScaleDeformableAttention", "6"), ("nvidia", "MultiscaleDeformableAttnPlugin_TRT", "2,3")],
)
def test_deformable_attention(graphlathe, domain, name, result):
    levels = {"sizes": np.int32([[3, 4], [2, 1]]), "starts": np.int32([0, 12])}
    graph = f"""g (float[b,14,2,3] value, float[b,q,2,2,4,2] points, float[b,q,2,2,4] weights)
        => (float[b,q,{result}] y) {{
        y = {domain}.{name}<im2col_step=64>(value, sizes, starts, points, weights)
    }}"""
    model = plugin_model(graph, domain, **levels)
    feed = oracle.random_feed(model, sizes={"q": 5})
    feed["points"] = feed["points"] * 0.4 + 0.5
    [found] = lowered(graphlathe, model, "--forbid", name).run(None, feed)
    oracle.assert_close(found, attend(**feed, **levels).reshape(found.shape))


def overlap(one, other):
    shared = np.prod(np.maximum(np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]), 0))
    return shared and shared / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - shared)


def greedy(candidates, clashes):
    kept = []
    for candidate in candidates:
        if not any(clashes(candidate, rival) for rival in kept):
            kept.append(candidate)
    return kept


def crowded(batch, count, boxes_each):
    """Corners on a coarse grid and scores in eighths, so that ties and exact thresholds occur."""
    near = RANDOM.integers(-1, 3, (batch, count, boxes_each, 2))
    boxes = np.concatenate([near, near + RANDOM.integers(-1, 5, near.shape)], axis=-1) / 4
    return {"boxes": boxes.astype("f"), "scores": (RANDOM.integers(0, 8, (batch, count, 3)) / 8).astype("f")}


def batched_nms(boxes, scores, topk, keep_topk, background_label_id, clip_boxes):
    """Of one image."""
    boxes, count, shared, kept = np.broadcast_to(boxes, (*scores.shape, 4)), len(scores), boxes.shape[1] == 1, []
    for label in sorted({0, 1, 2} - {background_label_id}):
        best = np.argsort(-scores[:, label], kind="stable")[: topk if topk > 0 else None]
        candidates = [(box, label) for box in best if scores[box, label] > 0.25]
        kept += greedy(candidates, lambda one, other: overlap(boxes[one], boxes[other]) > 0.25)
    detections, labels, indices = np.zeros((keep_topk, 5), "f"), np.full(keep_topk, -1), np.full(keep_topk, -1)
    for row, (box, label) in enumerate(sorted(kept, key=lambda place: -scores[place])[:keep_topk]):
        detections[row] = *(boxes[box, label].clip(0, 1) if clip_boxes else boxes[box, label]), scores[box, label]
        labels[row], indices[row] = label, box if shared else label * count + box
    return detections, labels, indices


def assert_detects_as(definition, session, feed):
    found = session.run(None, feed)
    for image, arrays in enumerate(zip(feed["boxes"], feed["scores"], strict=True)):
        oracle.assert_close([output[image] for output in found], list(definition(*arrays)))


@pytest.mark.parametrize(("boxes_each", "topk", "background", "clips"), [(1, 12, -1, 0), (3, -1, 1, 1)])
def test_batched_nms(graphlathe, boxes_each, topk, background, clips):
    settings = {"topk": topk, "keep_topk": 20, "background_label_id": background, "clip_boxes": clips}
    graph = f"""g (float[b,n,{boxes_each},4] boxes, float[b,n,3] scores)
        => (float[b,20,5] y, int64[b,20] l, int64[b,20] i) {{
        y, l, i = mmdeploy.TRTBatchedNMS<num_classes=3, score_threshold=0.25, iou_threshold=0.25, is_normalized=0,
                                         return_index=1, {listed(settings)}>(boxes, scores)
    }}"""
    session = lowered(graphlathe, plugin_model(graph, "mmdeploy"), "--forbid", "TRTBatchedNMS")
    for batch, count in ((4, 40), (2, 6), (1, 0), (0, 3)):
        assert_detects_as(lambda *image: batched_nms(*image, **settings), session, crowded(batch, count, boxes_each))


def efficient_nms(boxes, scores, anchors, box_coding, class_agnostic, score_activation, background_class):
    """Of one image."""
    boxes = np.broadcast_to(boxes if boxes.ndim == 3 else boxes[:, None], (*scores.shape, 4))
    in_order = lambda box: np.concatenate([np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])])  # noqa: E731
    scores = 1 / (1 + np.exp(-scores)) if score_activation else scores

    def corners(place):
        box = boxes[place]
        if anchors is not None and not box_coding:
            return in_order(box) + in_order(anchors[0, place[0]])
        if anchors is not None:
            centre, size = np.split(anchors[0, place[0]], 2)
            box = np.concatenate([box[:2] * size + centre, np.exp(box[2:]) * size])
        return np.concatenate([box[:2] - box[2:] / 2, box[:2] + box[2:] / 2]) if box_coding else box

    def clashes(one, other):
        return (class_agnostic or one[1] == other[1]) and overlap(*(in_order(corners(p)) for p in (one, other))) >= 0.25

    places = [
        p for p in itertools.product(*map(range, scores.shape)) if scores[p] >= 0.625 and p[1] != background_class
    ]
    kept = greedy(sorted(places, key=lambda place: -scores[place]), clashes)[:20]
    found, best, labels = np.zeros((20, 4), "f"), np.zeros(20, "f"), np.zeros(20, np.int32)
    for row, place in enumerate(kept):
        found[row], best[row], labels[row] = corners(place), scores[place], place[1]
    return np.int32([len(kept)]), found, best, labels


@pytest.mark.parametrize(
    ("domain", "boxes_each", "has_anchors", "values"),
    [
        ("TRT", 1, False, (0, 0, 0, -1)),
        ("", 3, False, (1, 1, 0, 0)),
        ("TRT", 1, True, (1, 0, 1, -1)),
        ("TRT", 3, True, (0, 0, 0, 2)),
    ],
)
def test_efficient_nms(graphlathe, domain, boxes_each, has_anchors, values):
    settings = dict(zip(("box_coding", "class_agnostic", "score_activation", "background_class"), values, strict=True))
    box, operator = "3,4" if boxes_each > 1 else "4", f"{domain}.EfficientNMS_TRT".lstrip(".")
    graph = f"""g (float[b,n,{box}] boxes, float[b,n,3] scores{", float[1,n,4] anchors" * has_anchors})
        => (int32[b,1] count, float[b,20,4] y, float[b,20] s, int32[b,20] l) {{
        count, y, s, l = {operator}<score_threshold=0.625, iou_threshold=0.25, plugin_version="1", max_output_boxes=20,
                                    {listed(settings)}>(boxes, scores{", anchors" * has_anchors})
    }}"""
    session = lowered(graphlathe, plugin_model(graph, domain), "--forbid", "EfficientNMS_TRT")
    for batch, count in ((4, 40), (2, 6), (1, 0), (0, 3)):
        feed = crowded(batch, count, boxes_each)
        feed["boxes"] = feed["boxes"] if boxes_each > 1 else feed["boxes"][:, :, 0]
        if has_anchors:
            feed["anchors"] = RANDOM.uniform(0.5, 1, (1, count, 4)).astype("f")
        assert_detects_as(lambda *image, f=feed: efficient_nms(*image, f.get("anchors"), **settings), session, feed)
