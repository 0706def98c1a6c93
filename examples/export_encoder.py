"""Writes encoder.onnxtxt, the bundled example: a small vision transformer with seeded weights, as PyTorch exports it.

Needs torch and onnx. Nothing else in the project runs it.
"""

import io
import math
import re
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

WIDTH, HEADS, LAYERS, CLASSES = 16, 2, 2, 10


class Norm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + torch.randn(WIDTH) / 8)
        self.bias = nn.Parameter(torch.randn(WIDTH) / 8)

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(-1, keepdim=True)
        return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight + self.bias


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * 0.5 * (1 + torch.erf(x / math.sqrt(2)))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        def heads(y: Tensor) -> Tensor:
            return y.view(y.size(0), y.size(1), HEADS, WIDTH // HEADS).transpose(1, 2)

        scores = heads(self.query(x)) @ heads(self.key(x)).transpose(-1, -2) / math.sqrt(WIDTH // HEADS)
        mixed = (scores.softmax(-1) @ heads(self.value(x))).transpose(1, 2)
        return self.out(mixed.reshape(x.size(0), x.size(1), WIDTH))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.attention, self.norm2 = Norm(), Attention(), Norm()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), Gelu(), nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        return x + self.mlp(self.norm2(x))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.ZeroPad2d(1), nn.Conv2d(3, WIDTH, 4, 4, bias=False), nn.BatchNorm2d(WIDTH), nn.ReLU()
        )
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.norm, self.head = Norm(), nn.Linear(WIDTH, CLASSES)

    def forward(self, image: Tensor) -> Tensor:
        patches = self.stem(image).flatten(2).transpose(1, 2)
        return self.head(self.norm(self.layers(patches)).mean(1))


def main() -> None:
    torch.manual_seed(0)
    encoder, exported = Encoder(), io.BytesIO()
    for weight in encoder.stem[2].state_dict().values():
        if weight.is_floating_point():
            weight.uniform_(0.5, 1.5)
    for weight in encoder.state_dict().values():
        if weight.is_floating_point():
            weight.round_(decimals=2)  # keeps the text short
    torch.onnx.export(
        encoder.eval(),
        (torch.zeros(1, 3, 30, 30),),
        exported,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=20,
        do_constant_folding=False,
        dynamo=False,
    )
    text = onnx.printer.to_text(onnx.load_from_string(exported.getvalue()))
    text = re.sub(r"(: float = \d+)([,>])", r"\1.0\2", text)  # onnx.parser reads a whole number back as an integer
    heading = "# A small vision transformer with seeded weights, as PyTorch exports it. export_encoder.py writes it.\n"
    Path(__file__).with_name("encoder.onnxtxt").write_text(f"{heading}{text}\n")


if __name__ == "__main__":
    main()
