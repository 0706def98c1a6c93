"""The MXNet and NNVM importers, on checkpoints saved with MXNet's answers, and on files written out here."""

import json
import struct

import numpy as np
import pytest
from support import models, oracle
from support.program import ROOT
from support.saved_cases import assert_imports_rightly

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("case", sorted((ROOT / "tests/formats/cases/mxnet").iterdir()), ids=lambda path: path.name)
def test_results_match_mxnets(graphlathe, case):
    assert_imports_rightly(graphlathe, case, "--shapes", "x:2x4x6x7,y:2x4x6x7")


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def names_of(arrays, prefix=""):
    return struct.pack("<Q", len(arrays)) + b"".join(
        struct.pack("<Q", len(prefix + n)) + (prefix + n).encode() for n in arrays
    )


def mxnet_params(arrays, start):
    """`start` gives what comes before an array's device."""
    body = b"".join(start(a) + struct.pack("<iii", 1, 0, 0) + a.tobytes() for a in arrays.values())
    return struct.pack("<QQQ", 0x112, 0, len(arrays)) + body + names_of(arrays, "arg:")


def nnvm_params(arrays):
    def stored(a):
        head = struct.pack("<QQiiiBBH", 0xDD5E40F096B4A13F, 0, 1, 0, a.ndim, 2, 32, 1)
        return head + struct.pack(f"<{a.ndim + 1}q", *a.shape, a.nbytes) + a.tobytes()

    count = struct.pack("<Q", len(arrays))
    return struct.pack("<QQ", 0xF7E58D4F05049CB7, 0) + names_of(arrays) + count + b"".join(map(stored, arrays.values()))


def chain(*layers, key="attrs", shape=None):
    """A layer is its type, its attributes and the names of its weights. Each reads the one before."""
    nodes = [{"op": "null", "name": "data", "inputs": [], key: {"__shape__": str(shape)} if shape else {}}]
    for kind, attributes, *weights in layers:
        first = len(nodes) - 1
        nodes += [{"op": "null", "name": name, "inputs": []} for name in weights]
        inputs = [[index, 0] for index in range(first, len(nodes))]
        nodes.append(
            {"op": kind, "name": f"{kind}{first}", key: {k: str(v) for k, v in attributes.items()}, "inputs": inputs}
        )
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]]}, indent=1)


def save(graphlathe, graph, params):
    (graphlathe.folder / "net-symbol.json").write_bytes(graph.encode())
    if params:
        (graphlathe.folder / "net-0000.params").write_bytes(params)
    return "net-symbol.json"


def result_of(graphlathe, graph, params, data):
    return oracle.session(graphlathe.optimize(save(graphlathe, graph, params))[0]).run(None, {"data": data})[0]


ENCODINGS = {
    "before marks": lambda a: struct.pack(f"<{a.ndim + 1}I", a.ndim, *a.shape),
    "wide sizes": lambda a: struct.pack(f"<II{a.ndim}q", 0xF993FAC8, a.ndim, *a.shape),
    "with scalars": lambda a: struct.pack(f"<Iii{a.ndim}q", 0xF993FACA, 0, a.ndim, *a.shape),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_old_classifier_is_verified_at_the_size_that_its_dense_layer_takes(graphlathe, encoding):
    weights, data = {"fc_weight": floats(2, 3 * 19 * 19)}, floats(2, 3, 19, 19)
    graph = chain(
        ("Flatten", {}), ("FullyConnected", {"no_bias": True}, "fc_weight"), ("Dropout", {"p": 0.5}), key="param"
    )
    found = result_of(
        graphlathe, "\ufeff" + graph.replace("\n", "\r\n"), mxnet_params(weights, ENCODINGS[encoding]), data
    )
    oracle.assert_close(found, data.reshape(2, -1) @ weights["fc_weight"].T)


def test_nnvm_layers_work_in_blocked_and_permuted_layouts(graphlathe):
    data, kernel, bias = floats(1, 4, 5, 6), floats(6, 4, 3, 3), floats(6)
    reference = models.parse(
        """g (float[1,4,5,6] data) => (float[1,6,3,3] y) {
            c = Conv<pads=[1,1,1,1]>(data, kernel, bias)
            y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(c)
        }""",
        kernel=kernel,
        bias=bias,
    )
    graph = chain(
        ("__layout_transform__", {"src_layout": "NHWC", "dst_layout": "NCHW2c"}),
        (
            "conv2d",
            {
                "kernel_size": (3, 3),
                "padding": (1, 1),
                "layout": "NCHW2c",
                "out_layout": "NCHW3c",
                "kernel_layout": "OIHW2i3o",
            },
            "w",
            "b",
        ),
        ("max_pool2d", {"pool_size": (2, 2), "strides": (2, 2), "ceil_mode": True, "layout": "NCHW3c"}),
        ("__layout_transform__", {"src_layout": "NCHW3c", "dst_layout": "NCHW"}),
        shape=[1, 5, 6, 4],
    )
    packed = {"w": kernel.reshape(2, 3, 2, 2, 3, 3).transpose(0, 2, 4, 5, 3, 1), "b": bias.reshape(2, 3)}
    found = result_of(graphlathe, graph, nnvm_params(packed), data.transpose(0, 2, 3, 1))
    oracle.assert_close(found, oracle.session(reference).run(None, {"data": data})[0])


SCALE = {name: np.abs(floats(3)) for name in ("gamma", "beta", "mean", "var")}


@pytest.mark.parametrize(
    ("layer", "definition"),
    [
        (
            ("avg_pool2d", {"pool_size": (2, 2), "strides": (2, 2)}),
            lambda x: x.reshape(1, 2, 2, 2, 1, 3)[..., :2].mean((3, 5)),
        ),
        (("global_max_pool2d", {"layout": "NHWC"}), lambda x: x.max((1, 2), keepdims=True)),
        (("upsampling", {"scale": 2}), lambda x: x.repeat(2, 2).repeat(2, 3)),
        (("leaky_relu", {}), lambda x: np.where(x < 0, x / 4, x)),
        (("prelu", {"axis": 3}, "gamma"), lambda x: np.where(x < 0, x * SCALE["gamma"], x)),
        (
            ("batch_norm", {"axis": 3, "scale": False}, *SCALE),
            lambda x: (x - SCALE["mean"]) / np.sqrt(SCALE["var"] + 1e-5) + SCALE["beta"],
        ),
        (("__rsub_scalar__", {"scalar": 1.5}), lambda x: 1.5 - x),
        (("split", {"indices_or_sections": (1, 3), "axis": 2}), lambda x: x[:, :, :1]),
        (("expand_dims", {"axis": 1, "num_newaxis": 2}), lambda x: x[:, None, None]),
        (
            ("pad", {"pad_width": ((0, 0), (1, 0), (0, 2), (0, 0)), "pad_value": 2}),
            lambda x: np.pad(x, ((0, 0), (1, 0), (0, 2), (0, 0)), constant_values=2),
        ),
        (("full_like", {"fill_value": 2.5}), lambda x: np.full_like(x, 2.5)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_an_nnvm_operator_follows_its_definition(graphlathe, layer, definition):
    data = floats(1, 2, 4, 3)
    oracle.assert_close(
        result_of(graphlathe, chain(layer, shape=data.shape), nnvm_params(SCALE), data), definition(data)
    )


@pytest.mark.parametrize(
    ("head", "sizes"),
    [
        ([], [None, 3, None, None]),
        ([("Flatten", {}), ("FullyConnected", {"no_bias": True}, "fc_weight")], [None, 3, 6, 5]),
        ([("Reshape", {"shape": (4, 0, 6, -1)})], [None, 3, None, None]),
        ([("Reshape", {"shape": (4, 2, 30)})], [4, 3, 6, 5]),
    ],
)
def test_a_hinted_size_stays_open_where_the_graph_allows(graphlathe, head, sizes):
    graph = chain(("Convolution", {"kernel": (1, 1), "no_bias": True}, "c_weight"), *head, shape=(4, 3, 6, 5))
    params = mxnet_params({"c_weight": floats(2, 3, 1, 1), "fc_weight": floats(2, 60)}, ENCODINGS["wide sizes"])
    shape = oracle.session(graphlathe.optimize(save(graphlathe, graph, params))[0]).get_inputs()[0].shape
    assert [size if isinstance(size, int) else None for size in shape] == sizes


@pytest.mark.parametrize("suffix", ["", "_output"])
def test_what_is_cut_off_need_not_translate(graphlathe, suffix):
    path = save(graphlathe, chain(("Custom", {}), ("Activation", {"act_type": "relu"}), ("ROIPooling", {})), None)
    front, middle = f"Custom0{suffix}", f"Activation1{suffix}"
    result, _ = graphlathe.optimize(path, "--inputs", front, "--outputs", middle, "--shapes", f"{front}:2")
    assert oracle.session(result).run([middle], {front: np.float32([-1, 2])})[0].tolist() == [0, 2]


DENSE = chain(("FullyConnected", {"no_bias": True}, "fc_weight"))
PARAMS = mxnet_params({"fc_weight": floats(2, 3)}, ENCODINGS["wide sizes"])


@pytest.mark.parametrize(
    ("graph", "params", "words"),
    [
        (DENSE, None, ".params"),
        (DENSE, PARAMS[:-30], "truncated"),
        (DENSE[:-20], PARAMS, "truncated"),
        (DENSE.replace("fc_weight", "other_weight"), PARAMS, "no array 'other_weight'"),
        (chain(("Custom", {}), ("ROIPooling", {})), PARAMS, "Custom (Custom0); ROIPooling (ROIPooling1)"),
        (chain(("Activation", {"act_type": "relu", "twist": 1})), PARAMS, "'twist'"),
        (
            json.dumps({"nodes": [{"op": "Flatten", "name": "f", "inputs": [[0, 0]]}], "heads": [[0, 0]]}),
            PARAMS,
            "before it",
        ),
    ],
    ids=range(7),
)
def test_a_bad_checkpoint_is_refused_with_the_cause(graphlathe, graph, params, words):
    assert words in graphlathe.refuses("optimize", save(graphlathe, graph, params), "out.onnx")
