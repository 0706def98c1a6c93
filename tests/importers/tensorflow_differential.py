"""The importer against the real TensorFlow. `make test-importers` runs this in an environment of its own."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from importers.tensorflow_cases import CONTROL_FLOW, LISTS, OPERATORS, UNSHAPED
from importers.tensorflow_support import Saved, as_graph, as_lowered_graph, as_saved_model, assert_matches, floats, tf1
from support import oracle
from support.program import ROOT

# TensorFlow takes its cubic weights from a table of 1,024 steps, where ONNX computes them.
TOLERANCES = {"bicubic": 5e-3}

FROZEN_SCATTERS = [f"ScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Max", "Min")]
FROZEN_SCATTERS += [f"Scatter{kind}" for kind in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min")]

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


def test_a_block_lstm_becomes_an_lstm_where_it_can(graphlathe, tmp_path):
    function, *arrays = OPERATORS["hidden_states"]
    operators = oracle.operators(assert_matches(graphlathe, as_graph(tmp_path, function, arrays)))
    assert (operators["LSTM"], "Scan" in operators) == (4, False)


def test_scatters_into_frozen_variables(graphlathe, tmp_path):
    table, rows, saved = floats(4, 3), np.int32([3, 0, 3]), {}
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        x = tf1.placeholder(tf.float32, [3, 3], "x")
        for name in FROZEN_SCATTERS:
            indices = np.int32([3, 0, 1]) if name.endswith("Update") else rows
            variable = tf1.Variable(table, use_resource=False)
            session.run(variable.initializer)
            if "Nd" in name:
                variable = tf1.assign(variable, table * 2)
            scatter = getattr(tf.raw_ops, name)
            y = scatter(ref=variable, indices=indices[:, None] if "Nd" in name else indices, updates=x)
            saved[name.lower()] = session.run(tf.identity(y, f"{name.lower()}_y"), {x: floats(3, 3)})
        tf1.train.Saver().save(session, str(tmp_path / "live/model.ckpt"))
    graph_def = tf1.graph_util.extract_sub_graph(graph.as_graph_def(), [f"{name}_y" for name in saved])
    (tmp_path / "live/graph.pb").write_bytes(graph_def.SerializeToString())
    assert "changes a variable" in graphlathe.refuses("inspect", "live")
    for node in graph_def.node:
        if node.op == "VariableV2":
            node.op = "Const"
            node.ClearField("attr")
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(table))
    (tmp_path / "frozen.pb").write_bytes(graph_def.SerializeToString())
    expected = {f"{name}_y": y for name, y in saved.items()}
    assert_matches(graphlathe, Saved(tmp_path / "frozen.pb", {"x": floats(3, 3)}, expected))


def test_operators_that_only_old_writers_or_xla_use(graphlathe, tmp_path):
    """TensorFlow has no CPU kernel for these, so they take the place of the operators that define them."""

    def function(x):
        reducers = [getattr(tf.math, f"unsorted_segment_{kind}") for kind in ("sum", "prod", "max", "min")]
        return tf.add_n([x, x * x, -x]), [reduce(x, [0, 0, 2], 4) for reduce in reducers]

    saved = as_graph(tmp_path, function, [floats(3, 4)])
    graph_def = tf1.GraphDef.FromString(saved.path.read_bytes())
    for node in graph_def.node:
        node.op = re.sub(r"Unsorted(\w+)", r"\1V2", node.op).replace("AddN", "AccumulateNV2")
    saved.path.write_bytes(graph_def.SerializeToString())
    assert_matches(graphlathe, saved)


@pytest.mark.parametrize("save", [as_graph, as_saved_model])
@pytest.mark.parametrize("name", UNSHAPED)
def test_ranks_are_worked_out(graphlathe, tmp_path, name, save):
    function, *arrays = UNSHAPED[name]
    assert_matches(graphlathe, save(tmp_path, function, arrays, open_sizes=None))


def test_a_keyword_spotter_is_cut_after_its_decoder(graphlathe, tmp_path):
    audio = floats(1600, 1, low=-1, high=1)
    with tf.Graph().as_default() as graph, tf1.Session() as session:
        wav = tf.raw_ops.DecodeWav(contents=tf1.placeholder(tf.string, [], "wav"), desired_channels=1, name="decoded")
        power = tf.raw_ops.AudioSpectrogram(input=wav.audio, window_size=640, stride=320, magnitude_squared=True)
        features = tf.raw_ops.Mfcc(spectrogram=power, sample_rate=wav.sample_rate, dct_coefficient_count=10)
        y = tf.nn.softmax(tf.reshape(features, [-1, 40]) @ floats(40, 3) / 20, name="y")
        cepstra, expected = session.run([features, y], {wav.audio: audio, wav.sample_rate: 16000})
    path = tmp_path / "graph.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    assert "DecodeWav (decoded:1)" in graphlathe.refuses("optimize", path, "out.onnx", "--inputs", "decoded")
    for feed in [{"decoded": audio, "decoded:1": np.array(16000, np.int32)}, {"Mfcc": cepstra}]:
        assert_matches(graphlathe, Saved(path, feed, {"y": expected}), flags=("--inputs", ",".join(feed)))


def test_a_saved_model_is_cut_inside_its_functions(graphlathe, tmp_path):
    def function(x):
        middle = tf.tanh(tf.math.lgamma(x, name="front") @ floats(4, 3), name="middle")
        return tf.math.digamma(middle)

    x = floats(2, 4)
    saved = as_saved_model(tmp_path, tf.function(function), [x])
    cut = Saved(saved.path, {"front": x}, {"middle": np.tanh(x @ floats(4, 3))})
    assert_matches(graphlathe, cut, flags=("--inputs", "front", "--outputs", "middle"))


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
    table = (ROOT / "docs/tables/mappings.md").read_text().split("## TensorFlow")[1].split("\n#")[0]
    used = set()
    for function, *arrays in [*OPERATORS.values(), *CONTROL_FLOW.values()]:
        used |= as_graph(tmp_path, function, arrays, True).op_types
    for function, *arrays in [*CONTROL_FLOW.values(), *LISTS.values()]:
        used |= as_saved_model(tmp_path, function, arrays, True).op_types
    in_other_tests = {"VarHandleOp", "VariableV2", "ReadVariableOp", "ResourceGather", "VariableShape", "If", "While"}
    in_other_tests |= {"PartitionedCall", "StatefulPartitionedCall", "AccumulateNV2", "Assign", *FROZEN_SCATTERS}
    in_other_tests |= {"SegmentSumV2", "SegmentProdV2", "SegmentMaxV2", "SegmentMinV2"}
    no_longer_written = {"PlaceholderV2", "RefEnter", "RefIdentity", "RefSwitch", "TopK", "Variable"}
    assert set(re.findall(r"`(\w+)`", table)) - used - in_other_tests == no_longer_written
