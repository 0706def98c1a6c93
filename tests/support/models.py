"""Small models for tests."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from support.program import ROOT

EXAMPLE = ROOT / "examples/encoder.onnxtxt"


def parse(graph, opset=18, ir_version=9, **weights):
    """ONNX text, with or without a header. A keyword adds a weight: an array, or the shape of a random one."""
    has_header = "opset_import" in graph
    header = "" if has_header else f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n'
    model, random = onnx.parser.parse_model(header + graph), np.random.default_rng(0)
    for name, weight in weights.items():
        array = random.uniform(0.1, 1, weight).astype(np.float32) if isinstance(weight, tuple) else np.asarray(weight)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def save(model, path, data=None):
    """`data` names a second file for the weights, as torch.onnx.export writes one."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    onnx.save(copy, path, save_as_external_data=data is not None, location=data, size_threshold=256)
    return path


def wasteful(width=32):
    """Six nodes, of which two do the work."""
    return parse(
        f"""g (float[batch,{width}] x) => (float[batch,{width}] y) {{
            ["/copy"] copied = Identity(x)
            ["/turn"] turned = Transpose<perm=[1,0]>(copied)
            ["/back"] back = Transpose<perm=[1,0]>(turned)
            ["/scale"] w = Add(left, right)
            ["/dense"] features = Gemm(back, w)
            ["/act"] y = Sin(features)
        }}""",
        left=(width, width),
        right=(width, width),
    )


def slow(trips=None):
    """For tests that must catch a job at work. Verifying it takes as long as `trips` says, or else many minutes."""
    matrix = "float[64,64]" if trips else "float[512,512]"
    return parse(
        f"""g ({matrix} x) => ({matrix} y) <int64 trips = {{{trips or 150_000}}}, bool yes = {{1}}> {{
            flipped = Neg(x)
            copied = Neg(flipped)
            y = Loop(trips, yes, copied) <body = step (int64 i, bool go, {matrix} a) => (bool on, {matrix} b) {{
                on = Identity(go)
                product = MatMul(a, x)
                b = Sin(product)
            }}>
        }}"""
    )
