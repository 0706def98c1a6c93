"""A quantising job, as the service shows it."""

import io
import json

import numpy as np
import schemathesis
from support import models
from support.daemon import ASYNC, eventually

from service.samples import number_in, numbered

WIDTH = 64


def upload(layers, samples, rows):
    """The search runs the model once for each layer, so its time grows with the square of their number."""
    steps = " ".join(f"p{i} = MatMul(x{i}, w{i}) t{i} = Tanh(p{i}) x{i + 1} = Add(x{i}, t{i})" for i in range(layers))
    text = f"g (float[n,{WIDTH}] x0) => (float[n,{WIDTH}] x{layers}) {{ {steps} }}"
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.normal(0, 0.01, (WIDTH, WIDTH)).astype("float32") for i in range(layers)}
    parts = [("model", ("net.onnx", models.parse(text, **weights).SerializeToString()))]
    for number in range(samples):
        np.savez(file := io.BytesIO(), x0=random.normal(size=(rows, WIDTH)).astype("float32"))
        parts.append(("samples", (f"{number}.npz", file.getvalue())))
    return parts


def test_it_shows_its_progress_and_can_be_cancelled(local):
    with local.daemon("--workers", "1", "--spare-workers", "0") as daemon:
        job = daemon.post("/optimize?quantize=int8", files=upload(400, 32, 64), headers=ASYNC).json()["id"]
        fractions = set()
        with daemon.get(f"/jobs/{job}/events", stream=True) as events:
            for line in events.iter_lines(chunk_size=None):
                progress = json.loads(line.removeprefix(b"data: ")) if line.startswith(b"data: ") else {}
                if progress.get("stage") in ("calibrating", "quantizing"):
                    fractions.add(progress["fraction"])
                if len(fractions) > 2:
                    break
        assert len(fractions) > 2 and all(0 <= each <= 1 for each in fractions)
        assert daemon.post(f"/jobs/{job}/cancel").json()["state"] == "cancelled"
        eventually(lambda: not daemon.job_processes(), "its process to end")
        assert number_in(daemon.optimize(numbered(1)).content) == 1


def test_its_verdict_summary_and_report_are_as_the_contract_has_them(local):
    with local.daemon() as daemon:
        answer = daemon.post("/optimize?quantize=int8-weights&max_error=0.2", files=upload(3, 8, 16))
        assert answer.headers["Graphlathe-Verification"] == "approximate"
        shown = daemon.get(f"/jobs/{answer.headers['Graphlathe-Job']}")
        schemathesis.openapi.from_dict(daemon.get("/openapi.json").json())["/jobs/{id}"]["GET"].validate_response(shown)
        job = shown.json()
        summary, (output,) = job["summary"], job["report"]["accuracy"]["outputs"]
        assert 0 < summary["error"] == output["error"] < summary["max_error"] == 0.2
        assert summary["within_budget"] and "max_rel_error" not in summary
        assert summary["expected_time"] == job["report"]["quantization"]["expected_time"]
        assert daemon.metrics()['job_stage_seconds_count{stage="quantizing"}'] >= 1
