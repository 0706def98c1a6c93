"""An outside opinion on a model: ONNX's checker, and ONNX Runtime with its own optimiser off."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)

VERSION = tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def session(model, optimised=False):
    """`model` is a path or a ModelProto. Only the runtime's optimiser turns quantised pairs into integer kernels."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def structure(model):
    """The ModelProto, without reading external weights."""
    return model if isinstance(model, onnx.ModelProto) else onnx.load(model, load_external_data=False)


def all_nodes(model):
    """Through subgraphs and function bodies."""
    model = structure(model)
    pending = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in pending:
        pending += [inner for attribute in node.attribute for inner in attribute.g.node]
    return pending


def operators(model):
    return Counter(node.op_type for node in all_nodes(model) if node.op_type != "Constant")


def random_feed(model, size=3, sizes=None, seed=0):
    """Every input without a default. An open dimension has its size from `sizes`, or else `size`."""
    graph, random = structure(model).graph, np.random.default_rng(seed)
    defaults, feed = {weight.name for weight in graph.initializer}, {}
    for value in graph.input:
        if value.name in defaults:
            continue
        declared = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        dims = declared.shape.dim
        shape = [d.dim_value if d.HasField("dim_value") else (sizes or {}).get(d.dim_param, size) for d in dims]
        feed[value.name] = np.asarray(
            random.normal(size=shape) if dtype.kind == "f" else random.integers(2, size=shape)
        )
        feed[value.name] = feed[value.name].astype(dtype)
    return feed


def assert_close(found, expected, narrowed=False):
    """`narrowed` says that float32 results were computed in 16 bits."""
    if isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_close(one, other, narrowed)
    elif isinstance(found, np.ndarray) and found.dtype == expected.dtype and np.array_equal(found, expected):
        return  # most are, and NumPy's assertions are slow
    elif expected.dtype.kind == "f":
        share = 1e-2 if narrowed or expected.dtype == np.float16 else 1e-4
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(found, expected, rtol=share, atol=share * largest / 10, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def _passes_checker(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def assert_equivalent(original, result, feeds=None, narrowed=False):
    """The result is as valid as the original, and agrees with it on each feed that the original accepts."""
    if _passes_checker(original):
        onnx.checker.check_model(result, full_check=True)
    before, after = session(original), session(result)
    assert [output.name for output in after.get_outputs()] == [output.name for output in before.get_outputs()]
    accepted = 0
    for feed in feeds or [random_feed(original, size) for size in (1, 3)]:
        try:
            expected = before.run(None, feed)
        except Exception:  # ONNX Runtime's errors have no common base
            continue
        assert_close(after.run(None, feed), expected, narrowed)
        accepted += 1
    assert accepted, "the original ran on none of the inputs"
