import os
import signal

import pytest

from generated import case
from generated.worker import Worker

BATCH = 100


@pytest.mark.parametrize("first", range(0, 400, BATCH))
def test_generated_graphs_come_back_right_with_nothing_rolled_back(graphlathe, first):
    with Worker(graphlathe) as worker:
        faults = {seed: fault for seed in range(first, first + BATCH) if (fault := worker.try_seed(seed)[1])}
    assert faults == {}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_generated_graphs_are_narrowed_to_valid_and_verified_models(graphlathe, precision):
    with Worker(graphlathe, ["--precision", precision]) as worker:
        faults = {seed: fault for seed in range(BATCH // 2) if (fault := worker.try_seed(seed)[1])}
    assert faults == {}


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_draw_that_kills_the_oracle_is_passed_over(graphlathe, monkeypatch):
    draw = case.draw
    monkeypatch.setattr(case, "draw", lambda seed, attempt: die() if attempt < 2 else draw(seed, attempt))
    with Worker(graphlathe) as worker:
        attempt, fault = worker.try_seed(0)
    assert attempt >= 2
    assert fault is None


def test_a_result_that_kills_the_oracle_is_a_fault(graphlathe, monkeypatch):
    monkeypatch.setattr(case, "fault_of", die)
    with Worker(graphlathe) as worker:
        assert "crashed" in worker.try_seed(0)[1]
