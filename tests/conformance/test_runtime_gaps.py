"""The table of ONNX Runtime's missing kernels covers the version that is installed."""

import re

from conformance import runtime_gaps


def listed_types(name, opset):
    types = set()
    for since, until, text in re.findall(rf'{{"{name}", (\d+), (\d+), (.*)}}', runtime_gaps.TABLE.read_text()):
        if int(since) <= opset < (int(until) or opset + 1):
            types.update(*(runtime_gaps.FAMILIES.get(word, {word}) for word in re.findall(r"\w+", text)))
    return types


def test_every_missing_kernel_is_in_the_table():
    rows = [row for row in runtime_gaps.probe([13, 22]) if row[2]]
    assert len(rows) > 100
    assert [(name, opset) for name, opset, types in rows if not set(types) <= listed_types(name, opset)] == []
