"""A PyTorch loop that posts each checkpoint, and trains on without waiting for the service.

pip install torch onnxscript ./api/python
GRAPHLATHE_SERVER=http://localhost:8080 python examples/post_checkpoints.py
"""

from pathlib import Path

import torch
from torch import nn

from graphlathe import Client

STEPS, STEPS_PER_CHECKPOINT = 300, 100


def main() -> None:
    network = nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 1))
    optimizer = torch.optim.Adam(network.parameters())
    client, jobs, folder = Client(), {}, Path("checkpoints")
    folder.mkdir(exist_ok=True)

    for step in range(1, STEPS + 1):
        batch = torch.randn(64, 32)
        optimizer.zero_grad()
        nn.functional.mse_loss(network.train()(batch), batch.sum(1, keepdim=True).sin()).backward()
        optimizer.step()
        if step % STEPS_PER_CHECKPOINT == 0:
            path = folder / f"step{step}.onnx"
            torch.onnx.export(network.eval(), (batch,), path, input_names=["features"], verbose=False)
            jobs[step] = client.submit(path, samples={"features": batch}, labels={"run": "example", "step": step})

    for step, job in jobs.items():
        print(step, client.wait(job).save(folder / f"step{step}.lean.onnx"))


if __name__ == "__main__":
    main()
