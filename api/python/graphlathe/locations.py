"""Finds and renames the external-data files that an ONNX model names.

It walks the protobuf wire format, because loading the model with `onnx` would bring every inline weight into memory.
"""

import mmap
from collections.abc import Callable, Iterator
from pathlib import Path

Bytes = bytes | mmap.mmap

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_KEY, _VALUE = 1, 2
_DEEPEST = 200
_SEARCHED_BYTES = 16 << 20  # up to here, a search of every byte is quicker than the walk

# By message, the fields that lead to a tensor's `external_data` entries.
_ROUTES = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {13: "entry"},
}


def _read_varint(data: Bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("not a varint")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | _DELIMITED) + _varint(len(payload)) + payload


def _entry(location: bytes) -> bytes:
    return _field(_KEY, b"location") + _field(_VALUE, location)


def _delimited_fields(data: Bytes, message: slice) -> Iterator[tuple[int, int, slice]]:
    """Each one's number, where its tag starts, and its payload."""
    at = message.start
    while at < message.stop:
        start = at
        tag, at = _read_varint(data, at)
        if tag & 7 == _VARINT:
            _, at = _read_varint(data, at)
        elif tag & 7 in (_FIXED64, _FIXED32):
            at += 8 if tag & 7 == _FIXED64 else 4
        else:
            length, at = _read_varint(data, at)
            if tag & 7 != _DELIMITED or at + length > message.stop:
                raise ValueError("not protobuf")
            yield tag >> 3, start, slice(at, at + length)
            at += length


def _rewritten(
    data: Bytes, message: slice, kind: str, rename: Callable[[bytes], bytes | None], depth: int = 0
) -> bytes | None:
    """The message with its locations renamed, or None if `rename` answered None for them all."""
    if depth > _DEEPEST:
        raise ValueError("nested too deeply")
    if kind == "entry":
        entry = {number: data[payload] for number, _, payload in _delimited_fields(data, message)}
        name = rename(entry.get(_VALUE, b"")) if entry.get(_KEY) == b"location" else None
        return name and _entry(name)
    pieces, copied = [], message.start
    for number, start, payload in _delimited_fields(data, message):
        inner_kind = _ROUTES[kind].get(number)
        if inner_kind and (inner := _rewritten(data, payload, inner_kind, rename, depth + 1)):
            pieces += [data[copied:start], _field(number, inner)]
            copied = payload.stop
    return b"".join([*pieces, data[copied : message.stop]]) if pieces else None


def locations_besides(name: str, model: bytes) -> list[str]:
    """Counting is far quicker than the walk, and nearly always shows that there are none."""
    if model.count(b"location") == model.count(_entry(name.encode())):
        return []
    return [other for other in locations_in(model) if other != name]


def locations_in(data: Bytes) -> list[str]:
    """None for what is not binary ONNX: the service reads other formats, and says what is wrong with a broken file."""
    if len(data) <= _SEARCHED_BYTES and data.find(b"location") < 0:
        return []
    found: dict[bytes, None] = {}
    try:
        _rewritten(data, slice(0, len(data)), "model", lambda name: found.update({name: None}))
    except (ValueError, IndexError):
        return []
    return [name.decode(errors="replace") for name in found]


def locations_in_file(path: Path) -> list[str]:
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return locations_in(data)


def relocated(model: bytes, name: str) -> bytes:
    """The model, with all its external data in the file of this name."""
    return _rewritten(model, slice(0, len(model)), "model", lambda _: name.encode()) or model
