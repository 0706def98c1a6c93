"""What docs/targets.md says of IR versions, of types at the interface, and of names."""

import numpy as np
import onnx
import pytest
from support import models, oracle


@pytest.fixture
def lookup(tmp_path):
    graph = """g (int64[batch] ids) => (float[batch,4] scores) {
        rows = Gather(table, ids)
        ["norm"] scores = Softmax(rows)
    }"""
    return models.save(models.parse(graph, table=(9, 4)), tmp_path / "lookup.onnx")


def test_interface_takes_other_types_and_keeps_its_names(graphlathe, lookup):
    result, report = graphlathe.optimize(lookup, "--input-types", "ids:int32", "--output-types", "scores:fp16")
    assert report["verification"]["status"] == "verified"
    onnx.checker.check_model(result, full_check=True)
    [expected] = oracle.session(lookup).run(["scores"], {"ids": np.int64([8, 0])})
    [found] = oracle.session(result).run(["scores"], {"ids": np.int32([8, 0])})
    oracle.assert_close(found, expected.astype(np.float16))
    assert oracle.structure(result).graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--input-types", "id:int32", "did you mean 'ids'"),
        ("--input-types", "ids:int33", "did you mean 'int32'"),
        ("--output-types", "scores:string", "no numeric type 'string'"),
        ("--ir-version", "3", "cannot hold a weight that is not listed as an input"),
        ("--ir-version", "0", "ir_version must be from"),
        ("--opset", "30", "opset must be from 11 to 29"),
    ],
)
def test_refuses_with_the_cause(graphlathe, lookup, flag, value, words):
    assert words in graphlathe.refuses("optimize", lookup, "out.onnx", flag, value)


@pytest.mark.parametrize(
    ("flags", "version"), [((), 9), (("--ir-version", 7), 7), (("--opset", 11), 6), (("--opset", 21), 9)]
)
def test_ir_version(graphlathe, lookup, flags, version):
    result, _ = graphlathe.optimize(lookup, *flags)
    assert oracle.structure(result).ir_version == version
    oracle.assert_equivalent(lookup, result)


def test_last_new_node_takes_the_name(graphlathe, lookup):
    result, _ = graphlathe.optimize(lookup, "--target", "primitive")
    last = oracle.structure(result).graph.node[-1]
    assert (last.op_type, last.name, last.output) == ("Div", "norm", ["scores"])
