"""Saves a function as TensorFlow would, and compares what ONNX Runtime makes of our result with TensorFlow's own."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import tensorflow as tf
from support import oracle
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

tf1 = tf.compat.v1


def floats(*shape, low=-2, high=2):
    return np.random.default_rng([*shape, len(shape)]).uniform(low, high, shape).astype(np.float32)


def ints(*shape, low=-9, high=9):
    return np.random.default_rng([*shape, 1]).integers(low, high, shape).astype(np.int32)


@dataclass
class Saved:
    path: object
    feed: dict
    expected: dict
    op_types: set = field(default_factory=set)


def op_types(graph_def):
    bodies = [graph_def.node, *(function.node_def for function in graph_def.library.function)]
    return {node.op for body in bodies for node in body}


def spec(name, array, open_sizes):
    """Channels stay fixed, as in real models. With None for `open_sizes`, even the rank is unknown."""
    if open_sizes is None:
        return tf.TensorSpec(None, array.dtype, name)
    shape = [None if open_sizes and axis < array.ndim - 1 else size for axis, size in enumerate(array.shape)]
    return tf.TensorSpec(shape, array.dtype, name)


def named(results):
    return {f"y{i}": tf.identity(result, f"y{i}") for i, result in enumerate(tf.nest.flatten(results))}


def traced(function, arrays, open_sizes):
    feed = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    specs = [spec(name, array, open_sizes) for name, array in feed.items()]
    concrete = tf.function(lambda *xs: named(function(*xs)), autograph=False).get_concrete_function(*specs)
    return concrete, feed, {name: y.numpy() for name, y in concrete(*map(tf.constant, feed.values())).items()}


def as_saved_model(folder, function, arrays, open_sizes=False, owned=()):
    concrete, feed, expected = traced(function, arrays, open_sizes)
    module = tf.Module()
    module.owned = list(owned)
    tf.saved_model.save(module, str(folder / "model"), signatures=concrete)
    return Saved(folder / "model", feed, expected, op_types(concrete.graph.as_graph_def()))


def as_lowered_graph(folder, function, arrays, open_sizes=False):
    """Frozen, with its control flow turned into Switch and Merge."""
    concrete, feed, expected = traced(function, arrays, open_sizes)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=True)
    graph_def = frozen.graph.as_graph_def()
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
    outputs = {tensor.op.name: expected[name] for tensor, name in zip(frozen.outputs, sorted(expected), strict=True)}
    return Saved(folder / "graph.pb", feed, outputs, op_types(graph_def))


def as_graph(folder, function, arrays, open_sizes=False):
    """As TensorFlow 1 builds it."""
    feed = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    tf1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, tf1.Session() as session:
            xs = [tf1.placeholder(a.dtype, spec(name, a, open_sizes).shape, name) for name, a in feed.items()]
            outputs = named(function(*xs))
            expected = session.run(outputs, {f"{name}:0": array for name, array in feed.items()})
    finally:
        tf1.enable_control_flow_v2()
    graph_def = tf1.graph_util.extract_sub_graph(graph.as_graph_def(), [*outputs, *feed])
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString())
    return Saved(folder / "graph.pb", feed, expected, op_types(graph_def))


def assert_matches(graphlathe, saved, tolerance=1e-4, flags=()):
    """Both the plain translation and the lean model. Returns the path of the latter."""
    np.savez(graphlathe.folder / "feed.npz", **saved.feed)
    for mode in (("--passes", "none", "--verify", "off"), ("--samples", "feed.npz")):
        result, report = graphlathe.optimize(saved.path, *flags, *mode)
        onnx.checker.check_model(result, full_check=True)
        found = oracle.session(result).run(list(saved.expected), saved.feed)
        for got, (name, want) in zip(found, saved.expected.items(), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), name
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=f"{name} {mode}")
    assert not report["verification"]["rolled_back"]
    return result
