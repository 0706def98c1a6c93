"""Text as people's editors save it means what the clean text means, or is refused with the cause."""

import numpy as np
import pytest
from support import oracle
from support.daemon import Client, Daemon

SAVED = {
    "clean": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "tabs and trailing space": lambda text: text.replace("  ", "\t").replace("\n", " \n").encode(),
}
each_way = pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)

X = np.array([[2, -4]], np.float32)

# Each multiplies by 1.5.
MODELS = {
    "onnx": """# Größe
g (float[n,2] x) => (float[n,2] y) <float k = {1.5}> {
  ["scale"] t = Mul(x, k)  # café
  ["copy"] y = Identity(t)
}
""",
    "tensorflow": """# Größe
node { name: "x" op: "Placeholder"  # café
  attr { key: "dtype" value { type: DT_FLOAT } }
  attr { key: "shape" value { shape { dim { size: 1 } dim { size: 2 } } } } }
node { name: "k" op: "Const"
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape {} float_val: 1.5 } } } }
node { name: "y" op: "Mul" input: "x" input: "k" }
""",
    "caffe": """# Größe
input: "x"
input_shape { dim: 1 dim: 2 }
layer {  # café
  name: "scale" type: "Power" bottom: "x" top: "y"
  power_param { scale: 1.5 }
}
""",
    "mxnet": """{"nodes": [
  {"op": "null", "name": "x", "attrs": {"__shape__": "(1, 2)"}, "inputs": []},
  {"op": "_mul_scalar", "name": "größe", "attrs": {"scalar": "1.5"}, "inputs": [[0, 0, 0]]}
], "heads": [[1, 0, 0]], "attrs": {"mxnet_version": ["int", 10900]}}
""",
    "kaldi": """<Nnet3>
input-node name=x dim=2
component-node name=scale component=scale input=x
output-node name=y input=scale

<NumComponents> 1
<ComponentName> scale <FixedAffineComponent> <LinearParams>  [
  1.5 0
  0 1.5 ]
<BiasParams>  [ 0 0 ]
</FixedAffineComponent>
</Nnet3>
""",
}

RULES = "# Größe\nrule my-scale  # café\n  match Mul(x, const k)\n  emit  Div(x, 1 / k)\n"
EDITS = '[\n  {"after": "scale", "insert": "x + 0.5"},\n  {"rename": "y", "to": "größe"}\n]\n'
TOKENS = f"# Größe\nred  {'r' * 20}  # café\nblue {'b' * 20}\n"


def optimized(graphlathe, model, flag=None, file=None):
    (graphlathe.folder / "model").write_bytes(model)
    if flag:
        (graphlathe.folder / "file").write_bytes(file)
    result, report = graphlathe.optimize("model", *([flag, "@file"] if flag else []))
    session = oracle.session(result)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, (y.tolist() for y in session.run(None, {"x": X})), strict=True)), report


@each_way
@pytest.mark.parametrize("framework", MODELS)
def test_a_model(graphlathe, framework, saved):
    outputs, _ = optimized(graphlathe, saved(MODELS[framework]))
    assert list(outputs.values()) == [[[3, -6]]]


@each_way
def test_files_of_options(graphlathe, saved):
    model = MODELS["onnx"].encode()
    outputs, report = optimized(graphlathe, model, "--rules", saved(RULES))
    assert outputs == {"y": [[3, -6]]}
    assert [each["rewrites"] for each in report["passes"] if each["name"] == "my-scale"] == [1]
    assert optimized(graphlathe, model, "--edits", saved(EDITS))[0] == {"größe": [[3.5, -5.5]]}
    assert optimized(graphlathe, model, "--outputs", saved("t\ny\n"))[0] == {"t": [[3, -6]], "y": [[3, -6]]}
    for shapes in ('{\n  "x": [1, 2]\n}\n', "n=1\n"):
        report = optimized(graphlathe, model, "--shapes", saved(shapes))[1]
        assert report["after"]["inputs"][0]["type"] == "float[1,2]"


@each_way
def test_a_token_file(tmp_path, saved):
    (tmp_path / "tokens").write_bytes(saved(TOKENS))
    with Daemon(tmp_path, "--workers", 0, "--token-file", tmp_path / "tokens") as daemon:
        answers = [Client(daemon.url, letter * 20).get("/status").status_code for letter in "rbx"]
    assert answers == [200, 200, 401]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_an_error_is_at_the_line_that_the_editor_shows(graphlathe, line_break):
    (graphlathe.folder / "model").write_text(MODELS["onnx"].replace("y = I", "y : I"), newline=line_break)
    assert "line 4, column 14" in graphlathe.refuses("inspect", "model")


def test_utf16_is_named(graphlathe):
    (graphlathe.folder / "model").write_text(MODELS["onnx"])
    uses = [(text, ("inspect", "file")) for text in MODELS.values()]
    uses += [(RULES, ("optimize", "model", "out", "--rules", "@file"))]
    uses += [(EDITS, ("optimize", "model", "out", "--edits", "@file"))]
    uses += [(TOKENS, ("serve", "--token-file", "file", "--listen", "127.0.0.1:0"))]
    for text, command in uses:
        (graphlathe.folder / "file").write_text(text, "utf-16")
        done = graphlathe(*command, code=None)
        assert done.returncode > 0 and "as UTF-8" in done.stderr, command


@pytest.mark.parametrize(
    ("flag", "text", "words"),
    [
        ("--edits", "", "file is empty"),
        ("--shapes", "", "file is empty"),
        ("--outputs", " \r\n", "file is empty"),
        ("--opset", "\n", "file is empty"),
        ("--shapes", '{\n  "x": [1, 2],\n}', "line 3, column 1"),
    ],
)
def test_a_broken_file_of_options(graphlathe, flag, text, words):
    (graphlathe.folder / "model").write_text(MODELS["onnx"])
    (graphlathe.folder / "file").write_text(text)
    assert words in graphlathe.refuses("optimize", "model", "out", flag, "@file")
