"""Writes small Caffe nets, with no Caffe at hand."""

import re

import numpy as np

SETTINGS = {"Deconvolution": "convolution", "Normalize": "norm", "ReLU": "relu", "PReLU": "prelu", "ArgMax": "argmax"}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, contents):
    return _varint(number << 3 | 2) + _varint(len(contents)) + contents


def _blob(array):
    return _field(7, _field(1, b"".join(map(_varint, array.shape)))) + _field(5, array.astype("<f4").tobytes())


class Net:
    def __init__(self, shape):
        self.shape, self.random = shape, np.random.default_rng(0)
        self.text = f'input: "data"\ninput_shape {{ {" ".join(f"dim: {size}" for size in shape)} }}\n'
        self.weights, self.makers = b"", {}

    def add(self, kind, settings="", bottoms=("data",), blobs=(), tops=1):
        """Returns its first top. A blob is an array, or the shape of a random one."""
        name = f"{kind.lower()}{len(self.makers)}"
        made = [f"{name}_{i}" if i else name for i in range(tops)]
        self.makers |= dict.fromkeys(made, name)
        message = SETTINGS.get(kind) or re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower()
        ports = [f'bottom: "{bottom}"' for bottom in bottoms] + [f'top: "{top}"' for top in made]
        ports += [f"{message}_param {{ {settings} }}"] if settings else []
        self.text += f'layer {{ name: "{name}" type: "{kind}" {" ".join(ports)} }}\n'
        arrays = [self.random.normal(size=blob) if isinstance(blob, tuple) else blob for blob in blobs]
        self.weights += _field(100, _field(1, name.encode()) + b"".join(_field(7, _blob(array)) for array in arrays))
        return name

    def feed(self):
        return {"data": np.random.default_rng(1).normal(size=self.shape).astype(np.float32)}

    def header(self):
        """What Caffe writes before the layers of a net that it loaded from a deploy prototxt."""
        return _field(1, b"net") + _field(3, b"data") + b"".join(b"\x20" + _varint(size) for size in self.shape)

    def save(self, folder):
        folder.mkdir()
        (folder / "net.prototxt").write_text(self.text)
        (folder / "net.caffemodel").write_bytes(self.weights)
        return folder
