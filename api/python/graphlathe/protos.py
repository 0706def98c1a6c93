"""A ModelProto to and from files, with few copies of its weights."""

from __future__ import annotations

import math
import mmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto

# Serialising copies every weight three times, and fails past 2 GiB.
MOST_INLINE_ELEMENTS = 1 << 21
_SMALLEST_APART, _ALIGNMENT = 1024, 64


def serialized(model: ModelProto) -> bytes | None:
    """None for a model whose weights should go into a second file."""
    from google.protobuf.message import EncodeError

    if sum(math.prod(weight.dims) for weight in model.graph.initializer) > MOST_INLINE_ELEMENTS:
        return None
    try:
        return bytes(model.SerializeToString())
    except (EncodeError, ValueError):  # its weights are in Constant nodes or subgraphs
        return None


def _split(message: Any, name: str) -> tuple[Any, Any]:
    """A copy of the message without one field, and that field's value if it has one."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields = {field.name: value for field, value in message.ListFields()}
    value = fields.pop(name, None)
    # Fields that this onnx does not know, and names that are not UTF-8, survive only a whole copy.
    if not len(UnknownFieldSet(message)) and not any(isinstance(each, bytes) for each in fields.values()):
        return type(message)(**fields), value
    copy = type(message)()
    copy.CopyFrom(message)
    copy.ClearField(name)
    return copy, value


def _moved_to(file: BinaryIO, tensor: TensorProto) -> TensorProto:
    moved, data = _split(tensor, "raw_data")
    if data is None or len(data) < _SMALLEST_APART:
        return tensor
    file.write(bytes(-file.tell() % _ALIGNMENT))
    del moved.external_data[:]
    for key, value in {"location": Path(file.name).name, "offset": file.tell(), "length": len(data)}.items():
        moved.external_data.add(key=key, value=str(value))
    moved.data_location = tensor.EXTERNAL
    file.write(data)
    return moved  # type: ignore[no-any-return]


def _move_inner_weights(file: BinaryIO, nodes: Any) -> None:
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.type == attribute.TENSOR:
            attribute.t.CopyFrom(_moved_to(file, attribute.t))
        elif attribute.type == attribute.GRAPH:
            for weight in attribute.g.initializer:
                weight.CopyFrom(_moved_to(file, weight))
            _move_inner_weights(file, attribute.g.node)


def save_apart(model: ModelProto, path: Path, data: Path) -> None:
    """Unlike onnx.save, it leaves `model` as it is."""
    copy, graph = _split(model, "graph")
    bare, weights = _split(graph, "initializer")
    with data.open("wb") as file:
        bare.initializer.extend(_moved_to(file, weight) for weight in weights or ())
        _move_inner_weights(file, bare.node)
    copy.graph.CopyFrom(bare)
    path.write_bytes(copy.SerializeToString())


def load(path: Path) -> ModelProto:
    """For a result in a folder of its own."""
    import onnx

    if any(other != path for other in path.parent.iterdir()):
        return onnx.load(path)
    model = onnx.ModelProto()
    with path.open("rb") as file, memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)) as contents:
        model.ParseFromString(contents)  # type: ignore[arg-type]
    return model
