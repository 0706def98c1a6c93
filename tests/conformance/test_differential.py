"""Seeded random graphs against ONNX Runtime. DIFFERENTIAL_SEEDS sets how many there are for each operator."""

import os

import onnx
import pytest
from support import oracle

from conformance import (  # noqa: F401 (they register their recipes)
    recipes_classical,
    recipes_layers,
    recipes_math,
    recipes_movement,
    recipes_quantized,
)
from conformance.cases import our_schemas, probe, run_case, write_case
from conformance.recipes import RECIPES, Sketch

SEEDS = int(os.environ.get("DIFFERENTIAL_SEEDS", 6))


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_values_and_inferred_shapes_are_those_of_onnx_runtime(graphlathe, tmp_path, name):
    folders, refusals = [], []
    for seed in range(SEEDS):
        sketch = Sketch(name, seed)
        model = sketch.model()
        try:
            expected = oracle.session(model).run(None, sketch.feed)
        except Exception as error:  # it lacks a kernel for some types and opsets, and its errors have no common base
            refusals.append(str(error))
            continue
        folders.append(write_case(tmp_path / str(seed), model, sketch.feed))
        try:
            oracle.assert_close(run_case(graphlathe, folders[-1], model), expected)
        except AssertionError as error:
            shapes = [array.shape for array in sketch.feed.values()]
            pytest.fail(f"seed {seed}, opset {sketch.opset}, {shapes}: {onnx.printer.to_text(sketch.nodes[-1])}{error}")
    assert len(folders) > len(refusals) / 2, refusals
    # The probe compares each inferred shape with the tensor, which has just been compared with ONNX Runtime's.
    probe("hostile", 4, *folders)


def test_every_fusion_has_a_recipe():
    fusions = {f"{domain}.{name}" for domain, name, _ in our_schemas() if domain == "com.microsoft"}
    assert fusions <= set(RECIPES)
