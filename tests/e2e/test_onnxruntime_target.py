"""`target=onnxruntime`: the fused operators give the same in ONNX Runtime's own kernels."""

import numpy as np
import pytest
from support import models, oracle

# As PyTorch writes scaled_dot_product_attention, and as older models mask with the lowest float.
ZEROS_FOR_NAN = (
    "bias = Where(shown, zero, minus) m = Add(scores, bias) r = Softmax(m) n = IsNaN(r) p = Where(n, zero, r)"
)
LOWEST = "bias = Where(shown, zero, lowest) m = Add(scores, bias) p = Softmax(m)"
FLAGS = ("--target", "onnxruntime", "--assume", "names,finite")


def attention(masking, batch, queries, keys_from):
    weights = {
        name: np.random.default_rng(i).normal(size=(8, 8)).astype("f") for i, name in enumerate(("wq", "wk", "wv"))
    }
    return models.parse(
        f"""g (float[{batch},s,8] x, float[{batch},s,8] other, bool[{batch},1,{queries},s] shown)
            => (float[{batch},s,8] y)
            <int64[4] cut = {{0, 0, 2, 4}}, int64[3] whole = {{0, 0, 8}}, float zero = {{0}}> {{
            q = MatMul(x, wq)
            k = MatMul({keys_from}, wk)
            v = MatMul({keys_from}, wv)
            q4 = Reshape(q, cut)
            k4 = Reshape(k, cut)
            v4 = Reshape(v, cut)
            qh = Transpose<perm=[0,2,1,3]>(q4)
            kh = Transpose<perm=[0,2,3,1]>(k4)
            vh = Transpose<perm=[0,2,1,3]>(v4)
            scores = MatMul(qh, kh)
            {masking}
            heads = MatMul(p, vh)
            rows = Transpose<perm=[0,2,1,3]>(heads)
            attended = Reshape(rows, whole)
            total = Add(attended, x)
            normed = LayerNormalization(total, gain)
            y = Add(total, normed)
        }}""",
        minus=np.float32(-np.inf),
        lowest=np.finfo(np.float32).min,
        gain=(8,),
        **weights,
    )


@pytest.mark.parametrize("masking", [ZEROS_FOR_NAN, LOWEST], ids=["zeros", "lowest"])
@pytest.mark.parametrize("queries", ["s", "1"])
@pytest.mark.parametrize(("batch", "keys_from", "fused"), [("b", "x", "Attention"), (3, "other", "MultiHeadAttention")])
def test_rows_that_hide_every_key_keep_their_values(graphlathe, tmp_path, masking, queries, batch, keys_from, fused):
    model = attention(masking, batch, queries, keys_from)
    result, report = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"), *FLAGS)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    assert fused in oracle.operators(result)
    feeds = [oracle.random_feed(model, sizes={"b": b, "s": s}) for b, s in ((3, 5), (1, 1), (0, 2), (2, 0))]
    feeds[0]["shown"][0] = False
    oracle.assert_equivalent(model, result, feeds)


def test_an_empty_batch_that_was_refused_is_still_refused(graphlathe, tmp_path):
    model = attention(LOWEST, "b", "s", "other")
    next(weight for weight in model.graph.initializer if weight.name == "whole").int64_data[2] = -1
    result, _ = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"), *FLAGS)
    assert "MultiHeadAttention" in oracle.operators(result)
    oracle.assert_equivalent(model, result)
    again = tmp_path / "again.onnx"
    graphlathe("optimize", result, again)
    for each in (model, result, again):
        with pytest.raises(Exception, match="cannot be reshaped"):
            oracle.session(each).run(None, oracle.random_feed(model, sizes={"b": 0}))


def test_rotation_at_any_size(graphlathe, tmp_path):
    model = models.parse("""g (float[b,3,s,4] x, float[1,s,2] angles) => (float[b,3,s,4] y) {
        both = Concat<axis=-1>(angles, angles)
        cos = Cos(both)
        sin = Sin(both)
        first, second = Split<axis=-1, num_outputs=2>(x)
        back = Neg(second)
        turned = Concat<axis=-1>(back, first)
        along = Mul(x, cos)
        across = Mul(turned, sin)
        y = Add(along, across)
    }""")
    result, _ = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"), *FLAGS)
    assert "RotaryEmbedding" in oracle.operators(result)
    feeds = [oracle.random_feed(model, sizes={"b": b, "s": s}) for b, s in ((2, 5), (1, 1), (0, 2), (2, 0))]
    oracle.assert_equivalent(model, result, feeds)
