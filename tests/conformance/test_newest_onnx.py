"""What ONNX Runtime cannot judge yet, against ONNX's reference code."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from support import models, oracle

from conformance.cases import ONNX_CASES
from conformance.test_numeric_kernels import Nodes


def assert_as_the_reference(graphlathe, nodes, compare=np.testing.assert_array_equal):
    found = nodes.run(graphlathe)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(nodes.model).run(None, {})
    for output, array in zip(nodes.model.graph.output, expected, strict=True):
        compare(found[output.name], array)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_every_block_format_decodes_random_bytes(graphlathe, name):
    nodes, (elements, size) = Nodes(opset=29), GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    payload = nodes.random.integers(256, size=40 * size, dtype=np.uint8)
    nodes.add("DequantizePacked", payload, format=name, shape=[20, 2 * elements])
    assert_as_the_reference(graphlathe, nodes)


def test_codes_are_packed_along_any_axis(graphlathe):
    nodes = Nodes(opset=29)
    for _ in range(60):
        radix, group = nodes.pick((2, 1), (8, 1), (32, 1), (256, 1), (3, 5), (3, 39), (5, 3), (255, 7), (2, 62))
        coding = {"radix": radix, "group_size": group} if group > 1 else {"bits": radix.bit_length() - 1}
        codes, axis = (
            nodes.random.integers(radix, size=nodes.sizes(3, 1, 2, 7, 45), dtype=np.uint8),
            nodes.pick(0, 1, -1),
        )
        nodes.add("Pack", codes, axis=axis, output_type=nodes.pick(TensorProto.UINT8, TensorProto.UINT32), **coding)
        packed = nodes.nodes[-1].output[0]
        nodes.add("Unpack", np.int64(codes.shape[axis]), axis=axis, **coding)
        nodes.nodes[-1].input.insert(0, packed)
    assert_as_the_reference(graphlathe, nodes)


def test_gemm_takes_any_rank(graphlathe):
    nodes = Nodes(opset=29)
    for shape in [(5,), (5, 5), (3, 5, 5), (2, 3, 5, 5)]:
        for turned in (0, 1):
            nodes.add("Gemm", nodes.data(*shape), nodes.data(4, 5), nodes.data(4), transA=turned, transB=1, alpha=0.5)
    assert_as_the_reference(graphlathe, nodes, oracle.assert_close)


@pytest.mark.parametrize("flags", [(), ("--opset", 17), ("--forbid", "Gemm.transA"), ("--precision", "fp16")], ids=str)
def test_rewrites_of_gemm_mind_its_rank(graphlathe, tmp_path, flags):
    text = """g (float[n,4,4] x) => (float[n,4,4] y) {
        turned = Gemm<transA = 1>(x, w, b)
        scaled = Mul(turned, k)
        normal = BatchNormalization(scaled, k, b, b, k)
        again = Gemm<transB = 1>(normal, w)
        y = Add(again, b)
    }"""
    model = models.parse(text, opset=29, ir_version=14, w=(4, 4), b=(4,), k=(4,))
    result, report = graphlathe.optimize(models.save(model, tmp_path / "in.onnx"), *flags)
    assert report["verification"]["status"] == "verified"
    assert not report.get("rolled_back")
    onnx.checker.check_model(result, full_check=True)


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT6E2M3, TensorProto.FLOAT6E3M2])
@pytest.mark.parametrize("form", ["packed", "listed", "text"])
def test_six_bit_weights_are_read_and_written(graphlathe, tmp_path, dtype, form):
    values = np.arange(63, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(dtype))
    model = models.parse(
        "g (float[63] x) => (float[63] y) { t = Identity(x) d = Cast<to = 1>(w) y = Add(t, d) }", 28, 14
    )
    listed = TensorProto(name="w", data_type=dtype, dims=[63], int32_data=range(63))
    model.graph.initializer.append(listed if form == "listed" else numpy_helper.from_array(values, "w"))
    source = models.save(model, tmp_path / "in.onnx")
    if form == "text":
        source = tmp_path / "in.onnxtxt"
        graphlathe("optimize", "in.onnx", source, "--passes", "none")
    result, _ = graphlathe.optimize(source, "--require", "verified")
    (y,) = ReferenceEvaluator(onnx.load(result)).run(None, {"x": np.zeros(63, np.float32)})
    np.testing.assert_array_equal(y, values.astype(np.float32))
    assert "Identity" not in oracle.operators(result)


def test_packed_weights_stay_packed(graphlathe, tmp_path):
    text = """g (float[n,2] x) => (float[n,32] y) {
        w = DequantizePacked<format = "gguf:q8_0", shape = [2, 32]>(blocks)
        y = MatMul(x, w)
    }"""
    model = models.parse(text, 29, 14, blocks=np.full(68, 40, np.uint8))
    result, _ = graphlathe.optimize(models.save(model, tmp_path / "in.onnx"), "--require", "verified")
    assert "DequantizePacked" in oracle.operators(result)


def test_flex_attention_is_verified_through_its_subgraphs(graphlathe, tmp_path):
    original = next(folder for folder in ONNX_CASES if folder.name == "test_flexattention_soft_cap") / "model.onnx"
    graphlathe.optimize(original, "--require", "verified")
    changed = onnx.load(original)
    next(n for n in oracle.all_nodes(changed) if n.op_type == "Tanh").op_type = "Sin"
    graphlathe("verify", original, models.save(changed, tmp_path / "changed.onnx"), code=1)


@pytest.mark.parametrize(
    ("domain", "version", "node"), [("", 30, "Relu(x)"), ("ai.onnx.ml", 6, "ai.onnx.ml.Binarizer(x)")]
)
def test_a_newer_model_is_told_that_nothing_was_done(graphlathe, tmp_path, domain, version, node):
    text = f'<ir_version: 14, opset_import: ["{domain}" : {version}]> g (float[2] x) => (float[2] y) {{ y = {node} }}'
    done = graphlathe("optimize", models.save(models.parse(text), tmp_path / "in.onnx"), "out.onnx")
    assert f"Nothing was done to the operators of {domain or 'ai.onnx'}" in done.stdout + done.stderr
    assert "verified" not in done.stdout
