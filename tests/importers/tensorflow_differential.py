"""The importer against the real TensorFlow. `make test-importers` runs this in an environment of its own."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from importers.tensorflow_cases import CONTROL_FLOW, LISTS, OPERATORS
from importers.tensorflow_support import Saved, as_graph, as_lowered_graph, as_saved_model, assert_matches, floats, tf1
from support import oracle
from support.program import ROOT

# TensorFlow takes its cubic weights from a table of 1,024 steps, where ONNX computes them.
TOLERANCES = {"bicubic": 5e-3}

open_or_fixed = pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])


@open_or_fixed
@pytest.mark.parametrize("name", OPERATORS)
def test_operators(graphlathe, tmp_path, name, open_sizes):
    """A function refers to outputs by name and a graph by number, so both forms take turns."""
    function, *arrays = OPERATORS[name]
    saved = (as_saved_model if open_sizes else as_graph)(tmp_path, function, arrays, open_sizes)
    assert_matches(graphlathe, saved, TOLERANCES.get(name, 1e-4))


@open_or_fixed
@pytest.mark.parametrize("save", [as_graph, as_lowered_graph, as_saved_model])
@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow(graphlathe, tmp_path, name, save, open_sizes):
    function, *arrays = CONTROL_FLOW[name]
    assert_matches(graphlathe, save(tmp_path, function, arrays, open_sizes))


def test_lists(graphlathe, tmp_path):
    function, *arrays = LISTS["stacks"]
    assert_matches(graphlathe, as_saved_model(tmp_path, function, arrays))


def test_dilated_convolutions_lose_their_batching(graphlathe, tmp_path):
    function, *arrays = OPERATORS["dilated"]
    saved = as_graph(tmp_path, function, arrays)
    assert "SpaceToBatchND" in saved.op_types
    assert set(oracle.operators(assert_matches(graphlathe, saved))) <= {
        "Conv",
        "Transpose",
        "Gather",
        "Squeeze",
        "Unsqueeze",
        "Reshape",
    }


def test_variables_and_calls(graphlathe, tmp_path):
    table, scale = tf.Variable(floats(7, 3)), tf.Variable(2.0)
    scaled = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: x * scale, lambda: x - scale))

    def function(ids):
        return scaled(tf.function(tf.sin)(tf.nn.embedding_lookup(table, ids))), tf.raw_ops.VariableShape(
            input=table.handle
        )

    assert_matches(graphlathe, as_saved_model(tmp_path, function, [np.int32([6, 0])], owned=[table, scale]))


def test_a_model_that_keeps_state_is_refused(graphlathe, tmp_path):
    total = tf.Variable(0.0)
    saved = as_saved_model(tmp_path, lambda x: total.assign_add(x) + 1, [np.float32(1)], owned=[total])
    assert "changes a variable" in graphlathe.refuses("inspect", saved.path)


@pytest.mark.parametrize("resource", [False, True])
def test_a_training_graph_with_its_checkpoint(graphlathe, tmp_path, resource):
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        x = tf1.placeholder(tf.float32, [None, 5], "x")
        y = tf.nn.softmax(x @ tf1.get_variable("w", [5, 3], use_resource=resource), name="y")
        step = tf1.train.AdamOptimizer().minimize(y[0, 0])
        session.run(tf1.global_variables_initializer())
        session.run(step, {x: floats(2, 5)})
        expected = session.run(y, {x: floats(2, 5)})
        tf1.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": x}, {"y": y})
        tf1.train.Saver().save(session, str(tmp_path / "run/model.ckpt"))
        tf.io.write_graph(graph, str(tmp_path / "run"), "graph.pbtxt")
    assert_matches(graphlathe, Saved(tmp_path / "saved", {"x": floats(2, 5)}, {"y": expected}))
    result, _ = graphlathe.optimize(tmp_path / "run", "--outputs", "y")
    np.testing.assert_allclose(oracle.session(result).run(None, {"x": floats(2, 5)})[0], expected, rtol=1e-5)


layers = keras.layers
KERAS_LAYERS = {
    "lstm": lambda x: layers.Bidirectional(layers.LSTM(4, return_sequences=True))(x),
    "last_state": lambda x: layers.GRU(4)(layers.Masking()(x)),
    "attention": lambda x: layers.LayerNormalization()(layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)),
    "speech": lambda x: layers.UpSampling1D()(
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="gelu")(x)
    ),
    "decoder": lambda x: layers.GroupNormalization(2)(layers.Conv1DTranspose(4, 3, 2, "same")(x)),
}


@pytest.mark.parametrize("name", KERAS_LAYERS)
def test_keras_layers(graphlathe, tmp_path, name):
    x, feed = keras.Input([None, 6], name="x"), floats(2, 7, 6)
    model = keras.Model(x, KERAS_LAYERS[name](x))
    model.export(tmp_path / "model", verbose=False)
    assert_matches(graphlathe, Saved(tmp_path / "model", {"x": feed}, {"output_0": model(feed).numpy()}))


def test_every_mapped_operator_has_a_case(tmp_path):
    table = (ROOT / "docs/mappings.md").read_text().split("## TensorFlow")[1].split("\n#")[0]
    used = set()
    for function, *arrays in [*OPERATORS.values(), *CONTROL_FLOW.values()]:
        used |= as_graph(tmp_path, function, arrays, True).op_types
    for function, *arrays in [*CONTROL_FLOW.values(), *LISTS.values()]:
        used |= as_saved_model(tmp_path, function, arrays, True).op_types
    in_other_tests = {"VarHandleOp", "VariableV2", "ReadVariableOp", "ResourceGather", "VariableShape", "If", "While"}
    in_other_tests |= {"PartitionedCall", "StatefulPartitionedCall"}
    no_longer_written = {"PlaceholderV2", "RefEnter", "RefIdentity", "RefSwitch", "TopK", "Variable"}
    assert set(re.findall(r"`(\w+)`", table)) - used - in_other_tests == no_longer_written
