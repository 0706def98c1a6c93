"""With no pass run, a model comes back as it came, as bytes and as text."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import models, onnx_cases

UNTOUCHED = ("--passes", "none", "--verify", "off", "--overridable", "keep")


def backend_models():
    """ONNX's test models. Of an operator's expanded variants, which are much alike, the first stands for all."""
    seen = set()
    for folder in onnx_cases.folders():
        name = folder.name
        kind = name.split("_")[1] if "expanded" in name else name
        if kind not in seen:
            seen.add(kind)
            yield folder / "model.onnx"


def is_valid(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def without_inferred(model):
    """Leaves out what the writer may add."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ClearField("ir_version")
    for graph in graphs_of(copy.graph):
        graph.ClearField("value_info")
        for output in graph.output:
            output.ClearField("type")
        for value in graph.input if graph is not copy.graph else []:
            value.ClearField("type")
    return copy.SerializeToString()


def round_trip(graphlathe, model, *flags):
    path, _ = graphlathe.optimize(models.save(model, graphlathe.folder / "in.onnx"), *UNTOUCHED, *flags)
    return onnx.load(path)


def test_backend_models_come_back_as_they_came(graphlathe):
    changed, invalid, count = [], [], 0
    for count, path in enumerate(backend_models()):  # noqa: B007
        original, result = onnx.load(path), onnx.load(graphlathe.optimize(path, *UNTOUCHED)[0])
        if without_inferred(original) != without_inferred(result):
            changed.append(path.parent.name)
        if not is_valid(result) and is_valid(original):
            invalid.append(path.parent.name)
    assert count > 1000
    assert (changed, invalid) == ([], [])


def test_printed_text_reads_back_in_both_parsers(graphlathe, tmp_path):
    for path in list(backend_models())[::12]:
        text = graphlathe("inspect", path, "--text", "--weights").stdout
        (tmp_path / "text").write_text(text)
        assert graphlathe("inspect", "text", "--text", "--weights").stdout == text, path
        original, parsed = onnx.load(path), onnx.parser.parse_model(text)
        assert [(n.op_type, n.input, n.output) for n in parsed.graph.node] == [
            (n.op_type, n.input, n.output) for n in original.graph.node
        ]
        assert is_valid(parsed) or not is_valid(original), path


def annotated():
    model = models.parse(
        "g (float[N,-1,?] x) => (float[N,-1,?] y) { a = Add(x, sparse) b = Mul(a, w) y = Relu(b) }",
        ir_version=11,
        w=(1,),
        scale=(1,),
    )
    graph = model.graph
    values = numpy_helper.from_array(np.float32([5]), "sparse")
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([0])), [1]))
    graph.quantization_annotation.add(tensor_name="b").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="scale"
    )
    graph.input[0].type.denotation = "IMAGE"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.training_info.add().algorithm.name = "step"
    model.configuration.add(name="devices", num_devices=2)
    graph.node[0].device_configurations.add(configuration_id="devices")
    for part in (model, graph, graph.node[0], graph.input[0], graph.output[0], graph.initializer[0]):
        part.doc_string = "secret"
        part.metadata_props.add(key="key", value="kept" if part is model else "secret")
        part.MergeFromString(b"\xc2\x3e\x05later")  # field 1000
    return model


def test_what_the_graph_does_not_model_passes_through(graphlathe):
    assert without_inferred(round_trip(graphlathe, annotated())) == without_inferred(annotated())


def test_strip_drops_notes_and_keeps_the_models_metadata(graphlathe):
    result = round_trip(graphlathe, annotated(), "--strip").SerializeToString()
    assert b"secret" not in result
    assert b"kept" in result


@pytest.mark.parametrize("raw", [False, True])
def test_weights_of_every_type_survive_external_data(graphlathe, tmp_path, raw):
    graph = helper.make_graph([], "g", [], [])
    for number in range(1, TensorProto.INT2 + 1):
        if number == TensorProto.STRING:
            continue
        values = (1 + np.arange(5001) % 3 // 2 * -1 + (number == TensorProto.FLOAT8E8M0)).astype(
            helper.tensor_dtype_to_np_dtype(number)
        )
        name = f"w{number}"
        tensor = numpy_helper.from_array(values, name) if raw else helper.make_tensor(name, number, [5001], values)
        graph.initializer.append(tensor)
        graph.output.append(helper.make_tensor_value_info(name, number, [5001]))
    result = round_trip(graphlathe, helper.make_model(graph), "--external-data", "true")
    for got, want in zip(result.graph.initializer, graph.initializer, strict=True):
        assert numpy_helper.to_array(got).tobytes() == numpy_helper.to_array(want).tobytes(), want.name
    stored = onnx.load(tmp_path / "result.onnx", load_external_data=False).graph.initializer
    offsets = [int(entry.value) for tensor in stored for entry in tensor.external_data if entry.key == "offset"]
    assert len(offsets) == len(stored)
    assert all(offset % 64 == 0 for offset in offsets)
