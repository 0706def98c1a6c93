"""No oracle draws our numbers, so the random operators are held against their distributions."""

import numpy as np
import pytest

DRAWS = 40_000
MARGIN = 5 / np.sqrt(DRAWS)  # five standard errors, for a deviation of 1


@pytest.fixture
def draw(graphlathe, tmp_path):
    def run(node, x=(0.0,)):
        (tmp_path / "model").write_text(f"g (float[] x) => (y) {{ y = {node} }}")
        np.savez(tmp_path / "inputs.npz", x=np.asarray(x, np.float32))
        graphlathe("run", "model", "--samples", "inputs.npz", "--save", "outputs.npz")
        return np.load(tmp_path / "outputs.npz")["y"]

    return run


def test_normal(draw):
    y = (draw(f"RandomNormal<shape = [{DRAWS}], mean = 3.0, scale = 2.0>()") - 3) / 2
    np.testing.assert_allclose([y.mean(), y.std(), (y < 1).mean()], [0, 1, 0.8413], atol=MARGIN)


def test_uniform_never_reaches_its_upper_end(draw):
    y = draw(f"RandomUniform<shape = [{DRAWS}], low = 1.0, high = 2.0, dtype = 10>()")
    assert (y.dtype, y.min(), y.max() < 2) == (np.float16, 1, True)
    assert y.astype(float).mean() == pytest.approx(1.5, abs=MARGIN)


def test_bernoulli(draw):
    y = draw("Bernoulli<dtype = 9>(x)", np.tile([0, 0.25, 1], (DRAWS, 1)))
    assert y.dtype == bool and not y[:, 0].any() and y[:, 2].all()
    assert y[:, 1].mean() == pytest.approx(0.25, abs=MARGIN / 2)


def test_multinomial_takes_logits_of_any_size(draw):
    shares = np.array([[0.1, 0.2, 0, 0.7], [0.5, 0.25, 0.25, 0]])
    with np.errstate(divide="ignore"):
        y = draw(f"Multinomial<sample_size = {DRAWS}>(x)", np.log(shares) + np.array([[0], [1000]]))
    found = np.array([np.bincount(row, minlength=4) for row in y]) / DRAWS
    np.testing.assert_allclose(found, shares, atol=MARGIN / 2)
    assert not found[shares == 0].any()


@pytest.mark.parametrize("seed", ["", ", seed = 7.0"])
def test_every_run_draws_the_same_numbers(draw, seed):
    node = f"RandomNormal<shape = [8]{seed}>()"
    np.testing.assert_array_equal(draw(node), draw(node))
