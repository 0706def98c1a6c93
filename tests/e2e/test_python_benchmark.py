"""graphlathe.benchmark, in the real ONNX Runtime."""

import itertools
import math
import sys
import time

import numpy as np
import pytest
from support import models

from graphlathe import Client, InputError, VerificationError, benchmark

X = {"x": np.array([1, -2, 4], np.float32)}


def giving(nodes, inputs="float[n] x", outputs="float[m] y"):
    return models.parse(f"g ({inputs}) => ({outputs}) <float k = {{1.25}}> {{ {nodes} }}")


SAME = giving("y = Identity(x)")


@pytest.mark.parametrize(
    ("nodes", "difference"),
    [
        ("y = Identity(x)", 0),
        ("y = Mul(x, k)", 0.25),
        ("y = Sqrt(x)", math.inf),
        ("y = Concat<axis=0>(x, x)", math.inf),
    ],
    ids=["same", "scaled", "nan", "longer"],
)
def test_a_difference_is_a_share_of_the_peak(nodes, difference):
    found = benchmark(SAME, giving(nodes), X, runs=1)
    assert found.differences == {"y": difference} and found.difference == difference


def test_nan_in_both_is_no_difference():
    assert benchmark(giving("y = Sqrt(x)"), giving("y = Sqrt(x)"), X, runs=1).difference == 0


def test_sequences_are_compared_item_by_item():
    sides = [
        giving(f"z = {node} y = SequenceConstruct(x, z)", outputs="seq(float[n]) y") for node in ("Neg(x)", "Abs(x)")
    ]
    assert benchmark(*sides, X, runs=1).difference == 2


def test_times_are_each_samples_best_run_averaged(monkeypatch):
    runs = [5, 2, 4, 3, 8, 9, 9, 1]  # the models take turns, twice on each of two samples
    clock = itertools.chain.from_iterable((0, seconds / 1000) for seconds in runs)
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: next(clock))
        found = benchmark(SAME, SAME, [X, X], runs=2)
    assert str(found) == "6 ms -> 1.5 ms (0.25 of the time); outputs differ by 0 of their peak"


def test_the_worst_sample_of_a_folder_counts_and_expected_results_are_passed_over(tmp_path):
    np.savez(tmp_path / "a.npz", **X, y=np.zeros(1))
    np.savez(tmp_path / "b.npz", x=np.ones(2))
    assert benchmark(SAME, giving("y = Relu(x)"), tmp_path, runs=1).difference == 0.5


def test_each_model_gets_its_own_types():
    narrow = giving("y = Cast<to=1>(x)", inputs="float16[n] x")
    assert benchmark(SAME.SerializeToString(), narrow, X, runs=1, threads=1).difference == 0


def test_a_jobs_result_with_external_data(daemon_url, tmp_path):
    model = models.save(giving("a = Mul(x, k) y = Identity(a)"), tmp_path / "model.onnx")
    result = Client(daemon_url).optimize(model, external_data="weights")
    assert benchmark(model, result, X, runs=1).differences == {"y": 0}


@pytest.mark.parametrize(
    ("original", "result", "samples", "error", "words"),
    [
        (SAME, SAME, [], InputError, "there is no sample"),
        (SAME, SAME, {"z": np.ones(1)}, InputError, "a sample lacks 'x'"),
        (SAME, SAME, __file__, InputError, "as an .npz file"),
        ("missing.onnx", SAME, X, InputError, "cannot load the original"),
        (SAME, giving("z = Neg(x)", outputs="float[n] z"), X, InputError, "share no output"),
        (SAME, giving("y = Neg(x)", inputs="float[2] x"), X, VerificationError, "the result fails on a sample"),
    ],
    ids=["no sample", "no input", "no archive", "no model", "no output", "frozen size"],
)
def test_errors_name_their_cause(original, result, samples, error, words):
    with pytest.raises(error, match=words):
        benchmark(original, result, samples)


def test_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match="pip install onnxruntime"):
        benchmark(SAME, SAME, X)
