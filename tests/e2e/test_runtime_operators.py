"""ONNX Runtime's own operators, as its quantisers write them, and in the forms that it runs only on a GPU."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from support import models, oracle

RANDOM = np.random.default_rng(0)
BATCH, TOKENS, HEADS, SIZE = 2, 3, 2, 4
WIDTH = HEADS * SIZE


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def one_node(op_type, operands, outputs=1, **attributes):
    """Its operands are constants, and None leaves one out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain="com.microsoft", **attributes)],
        "g",
        [],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in zip(names, operands, strict=True) if name],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def theirs(op_type, *operands, **attributes):
    return oracle.session(one_node(op_type, operands, num_heads=HEADS, **attributes)).run(None, {})


@pytest.fixture
def ours(graphlathe, tmp_path):
    def run(op_type, *operands, **attributes):
        path = models.save(one_node(op_type, operands, num_heads=HEADS, **attributes), tmp_path / "model.onnx")
        graphlathe("run", path, "--save", "out.npz")
        return [x for _, x in sorted(np.load(tmp_path / "out.npz").items())]

    return run


def test_packed_inputs_attend_as_separate_ones(ours):
    packed, bias = floats(BATCH, TOKENS, HEADS, 3, SIZE), floats(3 * WIDTH)
    q, k, v = (packed[:, :, :, part].reshape(BATCH, TOKENS, WIDTH) for part in range(3))
    expected = theirs("MultiHeadAttention", q, k, v, bias)
    oracle.assert_close(ours("MultiHeadAttention", packed, None, None, bias), expected)
    oracle.assert_close(ours("MultiHeadAttention", q, packed[:, :, :, 1:], None, bias), expected)


def test_a_shared_buffer_is_read_up_to_its_length_and_written_there(ours):
    operands = floats(BATCH, TOKENS, 5), floats(5, 3 * WIDTH), floats(3 * WIDTH), None
    buffer, used = floats(2, BATCH, HEADS, 9, SIZE), 4
    attributes = {"unidirectional": 1, "outputs": 2}
    y, present = theirs("Attention", *operands, buffer[:, :, :, :used], **attributes)
    found = ours("Attention", *operands, buffer, None, np.int32([used]), past_present_share_buffer=1, **attributes)
    oracle.assert_close(found, [y, np.concatenate([present, buffer[:, :, :, used + TOKENS :]], 3)])


def test_each_beam_reads_the_past_of_the_beams_that_it_came_from(ours):
    operands = *(floats(BATCH, 1, WIDTH) for _ in range(3)), None, None, None
    buffers, beams = floats(2, BATCH, HEADS, 5, SIZE), np.int32([[[1, 0, 1, 0, 0], [1, 1, 0, 0, 0]]])
    chosen = np.take_along_axis(buffers, beams.reshape(1, BATCH, 1, 5, 1), 1)[:, :, :, :3]
    found = ours("MultiHeadAttention", *operands, *buffers, np.int32([3]), beams, outputs=3)
    oracle.assert_close(found[0], theirs("MultiHeadAttention", *operands, *chosen, outputs=3)[0])


def test_a_mask_for_the_longest_sequence_is_cut_to_size(ours):
    operands = floats(BATCH, TOKENS, 5), floats(5, 3 * WIDTH), floats(3 * WIDTH)
    mask = RANDOM.integers(2, size=(BATCH, 1, 6, 6), dtype=np.int32) | np.eye(6, dtype=np.int32)
    expected = theirs("Attention", *operands, mask[:, 0, :TOKENS, :TOKENS])
    oracle.assert_close(ours("Attention", *operands, mask), expected)


def test_attention_turns_queries_and_keys_by_their_places(ours):
    x, weights, bias = floats(BATCH, TOKENS, 5), floats(5, 3 * WIDTH), floats(3 * WIDTH)
    q, k, v = np.split(x @ weights + bias, 3, 2)
    angles = np.outer(range(TOKENS), 10000 ** (-np.arange(SIZE // 2) / (SIZE // 2))).astype(np.float32)
    q, k = (
        theirs("RotaryEmbedding", part, np.int64([0]), np.cos(angles), np.sin(angles), rotary_embedding_dim=SIZE)[0]
        for part in (q, k)
    )
    oracle.assert_close(ours("Attention", x, weights, bias, do_rotary=1), theirs("MultiHeadAttention", q, k, v))


def verified(graphlathe, path):
    result, report = graphlathe.optimize(path)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    feed = oracle.random_feed(path)
    oracle.assert_close(oracle.session(result).run(None, feed), oracle.session(path).run(None, feed))
    return oracle.operators(result)


def test_the_domain_need_not_be_imported(graphlathe, tmp_path):
    model = models.parse(
        "g (float[2,4] x) => (float[2,4] y) { g = com.microsoft.BiasGelu(x, b)  y = Identity(g) }", b=floats(4)
    )
    del model.opset_import[1:]
    assert verified(graphlathe, models.save(model, tmp_path / "model.onnx")) == {"BiasGelu": 1}


def test_an_input_that_a_later_runtime_added_makes_the_operator_unknown(graphlathe, tmp_path):
    model = models.parse("g (float[4] x) => (float[4] y) { g = com.microsoft.BiasGelu(x, x, x)  y = Identity(g) }")
    _, report = graphlathe.optimize(models.save(model, tmp_path / "model.onnx"))
    assert report["verification"]["status"] == "partial"


def encoder():
    return models.parse(
        """<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (int32[2,3] ids) => (float[2,1,3,4] y) <float[2,3,8] m> {
            e, ends = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gamma, beta)
            a = com.microsoft.Attention<num_heads = 2>(e, qkv, bias)
            same = Identity(a)
            m = MatMul(same, dense)
            y = LSTM<hidden_size = 4>(m, w, r)
        }""",
        words=floats(9, 8),
        places=floats(3, 8),
        gamma=floats(8),
        beta=floats(8),
        qkv=floats(8, 24),
        bias=floats(24),
        dense=floats(8, 8),
        w=floats(1, 16, 8),
        r=floats(1, 16, 4),
    )


def test_what_the_dynamic_quantiser_writes_is_verified(graphlathe, tmp_path):
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(encoder(), tmp_path / "model.onnx", extra_options=options)
    assert {"QAttention", "DynamicQuantizeLSTM"} <= set(verified(graphlathe, tmp_path / "model.onnx"))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("weight_type", [quantization.QuantType.QInt16, quantization.QuantType.QInt4])
def test_weights_of_16_and_4_bits_stay_quantised(graphlathe, tmp_path, weight_type):
    model = models.parse("g (float[2,8] x) => (float[2,4] y) { y = MatMul(x, w) }", w=floats(8, 4))
    quantization.quantize_static(
        models.save(model, tmp_path / "float.onnx"),
        tmp_path / "model.onnx",
        Calibration({"x": floats(2, 8)}),
        activation_type=quantization.QuantType.QUInt16,
        weight_type=weight_type,
        extra_options={"UseQDQContribOps": True},
    )
    assert verified(graphlathe, tmp_path / "model.onnx") == oracle.operators(tmp_path / "model.onnx")
