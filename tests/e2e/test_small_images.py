"""A pool's first window may overhang a small image. ONNX Runtime then gives one element, where the formula has none."""

import numpy as np
import pytest
from support import models, oracle

POOLS = ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,", "LpPool<"]
SHAPE_OF_POOL = """g (float[1,2,SIZE,2] x) => (float[?,?,?,?] y, int64[4] sizes) {
    pooled = POOL kernel_shape = [3, 3], strides = [3, 2]>(x)
    y = Conv(pooled, w)
    sizes = Shape(y)
}"""


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("size", ["1", "h"])
def test_sizes_and_values_are_those_of_onnx_runtime(graphlathe, tmp_path, pool, size):
    model = models.parse(SHAPE_OF_POOL.replace("POOL", pool).replace("SIZE", size), 19, w=(2, 2, 1, 1))
    feeds = [oracle.random_feed(model, height) for height in (1, 2, 3, 7)]
    expected, _ = oracle.session(model).run(None, feeds[0])
    np.savez(tmp_path / "sample.npz", x=feeds[0]["x"], y=expected)
    path = models.save(model, tmp_path / "model.onnx")
    result, report = graphlathe.optimize(path, "--samples", "sample.npz")
    assert (report["verification"]["expected_outputs"], report["verification"]["rolled_back"]) == (1, [])
    oracle.assert_equivalent(path, result, feeds)
