"""ONNX's own operator tests, from the installed package."""

import re

import numpy as np
import onnx
import pytest

from conformance.cases import ONNX_CASES, probe, read_outputs, run_case

# Each of these must end as a refusal; docs/operators.md lists them.
LEFT_OUT = r"image_decoder|gradient_of"
# ONNX's reference code divides by a fractional size here. The specification and ONNX Runtime use the result's size.
DISPUTED = r"resize_downsample_scales_(linear|cubic)_align_corners"
# And here it counts what `ceil_mode` adds as padding, which ONNX Runtime and PyTorch leave out.
DISPUTED += r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
# The expected elements are draws of NumPy's generator.
RANDOM = r"bernoulli|training_dropout(?!_zero_ratio)"

RUNNABLE = [folder for folder in ONNX_CASES if not re.search(LEFT_OUT, folder.name)]


def assert_same(found, expected, compares_elements):
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, compares_elements)
        return
    assert (found is None) == (expected is None)
    if expected is None:
        return
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if not compares_elements:
        return
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(found, expected)
        return
    # The reference code rounds to a 16-bit type after every step, where the kernels round once.
    share = {"float16": 1e-2, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-3)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=share, atol=share * largest / 10)


@pytest.mark.parametrize("folder", RUNNABLE, ids=lambda folder: folder.name)
def test_gives_the_expected_outputs(graphlathe, folder):
    model = onnx.load(folder / "model.onnx")
    expected = read_outputs(folder / "test_data_set_0", model)
    assert_same(run_case(graphlathe, folder, model), expected, not re.search(f"{RANDOM}|{DISPUTED}", folder.name))


@pytest.mark.parametrize("folder", sorted({*ONNX_CASES} - {*RUNNABLE}), ids=lambda folder: folder.name)
def test_refuses_what_is_left_out(graphlathe, folder):
    message = graphlathe.refuses("run", folder / "model.onnx", "--samples", folder / "test_data_set_0")
    assert re.search("ImageDecoder|Gradient", message)


SINGLE_OPERATORS = [folder for folder in RUNNABLE if "expanded" not in folder.name]


def test_shape_rules_say_nothing_untrue():
    probe("shapes", 8, *SINGLE_OPERATORS)


def test_kernels_survive_hostile_attributes_shapes_and_indices():
    probe("hostile", 20, *SINGLE_OPERATORS)
