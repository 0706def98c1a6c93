"""The random graphs of every operator, converted: ONNX's checker and ONNX Runtime judge each result.
CONVERSION_SEEDS sets how many there are for each operator."""

import os
import re

import numpy as np
import onnx
import pytest
from support import oracle

from conformance import recipes_layers, recipes_math, recipes_movement  # noqa: F401 (they register their recipes)
from conformance.cases import ONNX_CASES, read_outputs, run_case
from conformance.recipes import RECIPES, Sketch
from conformance.test_onnx_cases import assert_same

SEEDS = int(os.environ.get("CONVERSION_SEEDS", 1))
# Seeds that draw empty operands, open heads and tables that the indices do not span.
FURTHER_SEEDS = {"GatherElements": [2], "GridSample": [8], "Min": [1], "ReduceMean": [9], "RotaryEmbedding": [2, 4]}
REFUSAL = "cannot be converted to opset|cannot be replaced by allowed operators|opset must be from"
# ONNX Runtime has no kernel for these at later opsets.
LAST_OPSET_WITH_KERNEL = {"RoiAlign": 21, "MaxRoiPool": 21, "LpNormalization": 21, "GridSample": 21}


def with_output_types(model, outputs):
    """The checker wants a type and a rank for each."""
    for value, array in zip(model.graph.output, outputs, strict=True):
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        value.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, [None] * array.ndim))
    return model


def requests(sketch):
    newest = LAST_OPSET_WITH_KERNEL.get(sketch.op_type, 24)
    return [("--opset", 11), ("--opset", sketch.int(12, newest)), ("--forbid", sketch.op_type)]


@pytest.mark.parametrize("name", sorted(name for name in RECIPES if name != "SimplifiedLayerNormalization"))
def test_result_is_valid_and_equivalent_or_refused_by_name(graphlathe, tmp_path, name):
    original, result = tmp_path / "original.onnx", tmp_path / "result.onnx"
    for seed in sorted({*range(SEEDS), *FURTHER_SEEDS.get(name, ())}):
        sketch = Sketch(name, seed)
        try:
            expected = oracle.session(sketch.model()).run(None, sketch.feed)
        except Exception:  # it lacks a kernel for some types and opsets, and its errors have no common base
            continue
        if not expected[0].size:  # the verifier would rightly say that nothing was checked
            continue
        onnx.save(with_output_types(sketch.model(), expected), original)
        np.savez(
            tmp_path / "feed.npz", **{key: x.astype(str) if x.dtype == object else x for key, x in sketch.feed.items()}
        )
        samples = ("--samples", "feed.npz") if sketch.feed else ()
        for flag, value in requests(sketch):
            done = graphlathe(
                "optimize", original, result, flag, value, *samples, *sketch.pick(("--passes", "none"), ()), code=None
            )
            story = f"seed {seed}, opset {sketch.opset}, {flag} {value}: {onnx.printer.to_text(sketch.nodes[-1])}"
            if done.returncode:
                assert re.search(REFUSAL, done.stderr), story + done.stderr
                continue
            converted = onnx.load(result)
            if flag == "--opset":
                assert next(entry.version for entry in converted.opset_import if not entry.domain) == value, story
            else:
                assert value not in oracle.operators(converted), story
            try:
                oracle.assert_equivalent(original, result, [sketch.feed])
            except Exception as error:
                pytest.fail(f"{story}{error}")


COMPOSITE_CASES = (
    r"test_(attention|rotary|einsum|group_norm|instancenorm|layer_norm|rms_norm|l[12]norm|mvn|batchnorm_e(psilon|xample)$"
    r"|reduce_(l1|l2|log_sum|sum_square)|(log)?softmax|gemm|[sc]?elu|gelu|hard[sS]|mish|swish|soft(plus|sign)|shrink|prelu"
    r"|swiglu|geglu|expm1|log1p|groupedmatmul|leakyrelu|thresholded|sum|mean)(?!.*(expanded|empty_set))"
)


@pytest.mark.parametrize(
    "folder", [f for f in ONNX_CASES if re.match(COMPOSITE_CASES, f.name)], ids=lambda folder: folder.name
)
def test_composites_come_apart_and_give_the_outputs_that_onnx_expects(graphlathe, tmp_path, folder):
    model = onnx.load(folder / "model.onnx")
    graphlathe("optimize", folder / "model.onnx", "model.onnx", "--target", "primitive")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    assert model.graph.node[-1].op_type not in oracle.operators(tmp_path / "model.onnx")
    (tmp_path / "test_data_set_0").symlink_to(folder / "test_data_set_0")
    assert_same(run_case(graphlathe, tmp_path, model), read_outputs(folder / "test_data_set_0", model), True)


# What has no form before opset 28; docs/targets.md lists it.
NO_OLDER_FORM = r"logcumsumexp|pack|float6|FLOAT6|bfloat16|causal_conv|linear_attention"
NEWEST_CASES = (
    r"test_(attention.*window|bitshift|cast_.*FLOAT6|celu|compress|dequantizepacked|expm1|gathernd|geglu|gemm|grouped|hamming"
    r"|log1p|logcumsumexp|mod_|pack|reduce_log_sum|scatter_?(elements|nd)|spacetodepth|swiglu)(?!.*expanded)"
)


def opset_of(path):
    return next(entry.version for entry in onnx.load(path).opset_import if not entry.domain)


@pytest.mark.parametrize(
    "folder", [f for f in ONNX_CASES if re.match(NEWEST_CASES, f.name)], ids=lambda folder: folder.name
)
def test_the_newest_operators_go_down_to_opset_24_and_up_again(graphlathe, tmp_path, folder):
    """ONNX Runtime stops short of these opsets, so the checker and the expected outputs judge."""
    model, source = onnx.load(folder / "model.onnx"), folder / "model.onnx"
    (tmp_path / "test_data_set_0").symlink_to(folder / "test_data_set_0")
    for opset in (24, 29):
        done = graphlathe("optimize", source, "model.onnx", "--opset", opset, code=None)
        if done.returncode and opset == 24:
            assert re.search(REFUSAL, done.stderr) and re.search(NO_OLDER_FORM, folder.name), done.stderr
            continue
        assert done.returncode == 0, done.stderr
        source = tmp_path / "model.onnx"
        assert opset_of(source) == opset
        onnx.checker.check_model(source, full_check=True)
        assert_same(run_case(graphlathe, tmp_path, model), read_outputs(folder / "test_data_set_0", model), True)
