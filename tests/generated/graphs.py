"""Two sources of graphs: random chains of steps, and the rewrites' own text cases with something changed."""

import re
import zlib
from functools import cache

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support import models, oracle
from support.program import ROOT

from generated import steps
from generated.sketch import SYMBOLS, Sketch, Value, fixed

BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Equal", "Less", "Greater"}
REDUCING = {"ReduceSum", "ReduceMean", "ReduceMax"}  # which may not name an axis twice
OPSETS = [7, 9, 10, 11, 12, 13, 14, 17, 18, 20, 21, 23]


def composed(random):
    """A model and its feeds."""
    g = Sketch(random, int(random.choice(OPSETS)))
    inputs, dims = [], [g.pick([*SYMBOLS, 1, 2, 3, 4, 6]) for _ in range(g.between(1, 4))]
    dtype = g.pick([np.float32] * 6 + [np.float64, np.int32, np.int64])
    for _ in range(g.between(1, 2)):
        g.values.append(Value(next(g.names), dtype, tuple(SYMBOLS.get(size) or fixed(size) for size in dims)))
        inputs.append(g.values[-1])
    ends = [steps.grow(g, g.pick(g.values), g.between(2, 8)) for _ in range(g.between(1, 3))]
    outputs = dict.fromkeys(g.add("Identity", [end]) if end in inputs else end for end in ends)
    graph = g.graph([value.info(dims) for value in inputs], outputs)
    model = helper.make_model(graph, opset_imports=g.imports(bool(g.functions)), functions=g.functions, ir_version=10)
    draw = lambda value, i: (random.normal(size=[size[i] for size in value.shape]) * 2).astype(value.dtype)  # noqa: E731
    feeds = [{value.name: draw(value, i) for value in inputs} for i in sorted(g.bindings)]
    unequal = [feed for first in feeds[:1] for feed in unequal_feeds(random, model, first)]
    return model, feeds + [feed for feed in unequal if _parts_fit(model, feed)]


def unequal_feeds(random, model, feed):
    """Copies of a feed in which one axis is cut or grown, although another has its name."""
    named = [(value.name, axis, dim.dim_param) for value in model.graph.input if value.name in feed
             for axis, dim in enumerate(value.type.tensor_type.shape.dim) if dim.dim_param]  # fmt: skip
    shared = [(name, axis) for name, axis, symbol in named if sum(symbol == other for *_, other in named) > 1]
    for choice in random.permutation(len(shared))[:3]:
        name, axis = shared[choice]
        size = random.choice([1, 1, feed[name].shape[axis] + 1])
        if feed[name].size:
            yield feed | {name: np.take(feed[name], range(size), axis, mode="wrap")}


def cases_in(text):
    """Each case's model as text, with its opset and the inputs that stand for weights (tests/graphs/README.md)."""
    base = None
    for case in re.split(r"^=== .*\n", text, flags=re.MULTILINE)[1:]:
        sections = re.findall(r"^--- (\w+) ?(.*)\n((?:(?!--- ).*\n)*)", f"--- model\n{case}\n", re.MULTILINE)
        graph = "".join(body for heading, _, body in sections if heading not in ("rules", "expect")).strip()
        own = {heading: words for heading, words, _ in sections}
        base = {"text": graph, "opset": "18", "weights": ""} | own if "{" in graph else base
        varied = base | own
        for words in (words for heading, words, _ in sections if heading == "vary"):
            old, _, new = words.partition(" =>")
            varied["text"] = varied["text"].replace(old, new.strip())
        yield varied["text"], int(varied["opset"]), varied["weights"].split()


def _suits_oracle(text):
    """ONNX Runtime draws other random numbers, and its float sum of a large Tile drifts from the exact one."""
    return "Random" not in text and not ("Tile" in text and "ReduceSum" in text)


@cache
def text_cases():
    files = sorted((ROOT / "tests/graphs").glob("*.cases"))
    return [case for path in files for case in cases_in(path.read_text()) if _suits_oracle(case[0])]


@cache
def _case_keys():
    return np.array([zlib.crc32(repr(case).encode()) for case in text_cases()], np.uint64)


def _pick_case(random):
    """Each case has a lot that follows from its text, so a new case takes its share of seeds and moves no others."""
    salt, factor = random.integers(2**63, size=2, dtype=np.uint64)
    lots = (_case_keys() ^ salt) * (factor | 1)
    return text_cases()[np.argmin((lots ^ lots >> 32) * (factor | 1))]


def make_weights(random, graph, names):
    for value in [value for value in graph.input if {value.name, f"+{value.name}"} & set(names)]:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        signs = random.choice([-1, 1], shape) if value.name in names else 1
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        array = np.asarray(random.uniform(0.5, 1.5, shape) * signs).astype(dtype)
        graph.initializer.append(numpy_helper.from_array(array, value.name))
        graph.input.remove(value)


def _change_weight(random, graph):
    weight = graph.initializer[random.integers(len(graph.initializer))]
    array = numpy_helper.to_array(weight).copy()
    choice = random.integers(4)
    readers = {node.op_type for node in graph.node if weight.name in node.input}
    if choice == 0 and readers <= BROADCASTING:  # ONNX's shape inference aborts on other operands of a wrong rank
        array = array.reshape([(1, *array.shape), (*array.shape, 1), (-1,)][random.integers(3)])
    elif array.size:
        where = slice(None) if choice == 1 else random.integers(array.size)
        steps_away = [0, 1, -1, 2] if array.dtype.kind != "f" else [0, 1, -1, 0.5, array.flat[0] * 1.01]
        array.flat[where] = np.asarray(random.choice(steps_away)).astype(array.dtype)
    if array.dtype.kind != "i" or not readers & REDUCING or len(set(array.flat)) == array.size:
        weight.CopyFrom(numpy_helper.from_array(array, weight.name))


def _change_attribute(random, node, opset):
    known = onnx.defs.get_schema(node.op_type, opset).attributes
    given = {attribute.name: attribute for attribute in node.attribute}
    name = sorted(known)[random.integers(len(known))]
    attribute = given.get(name) or node.attribute.add(name=name, type=int(known[name].type))
    if name == "stash_type":  # ONNX Runtime ignores it, even if it names no type
        attribute.i = TensorProto.FLOAT
    elif attribute.type == AttributeProto.INT:
        attribute.i = random.choice([-2, -1, 0, 1, 2] if name in ("axis", "group", "to") else [0, 1])
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = random.choice([0.25, 1, 2])
    elif attribute.ints and name == "perm":
        attribute.ints[:] = random.permutation(attribute.ints)
    elif attribute.ints:
        attribute.ints[random.integers(len(attribute.ints))] += random.choice([-1, 1])
    elif name not in given:
        node.attribute.pop()


def _change_type(random, graph):
    wanted = random.choice([TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.INT64])
    for value in graph.input:
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = wanted
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            array = np.nan_to_num(numpy_helper.to_array(weight)).astype(helper.tensor_dtype_to_np_dtype(wanted))
            weight.CopyFrom(numpy_helper.from_array(array, weight.name))


def _change_size(random, graph):
    dims = graph.input[random.integers(len(graph.input))].type.tensor_type.shape.dim
    dim = dims[random.integers(len(dims))]
    if random.random() < 0.5:
        dim.dim_param = random.choice(["n", "m"])
    else:  # the mean of nothing is undefined: ONNX Runtime gives 0, and NumPy NaN
        dim.dim_value = random.integers(any(node.op_type == "ReduceMean" for node in graph.node), 4)


def _change(random, model):
    graph = model.graph
    node = graph.node[random.integers(len(graph.node))]
    kind = random.choice(["weight", "weight", "attribute", "attribute", "swap", "expose", "type", "size", "opset"])
    if kind == "weight":
        _change_weight(random, graph)
    elif kind == "attribute":
        _change_attribute(random, node, model.opset_import[0].version)
    elif kind == "swap" and node.op_type in BROADCASTING | {"MatMul", "Concat"}:
        node.input[0], node.input[1] = node.input[1], node.input[0]
    elif kind == "expose" and node.output[0] not in [output.name for output in graph.output]:
        graph.output.add(name=node.output[0])
    elif kind == "type":
        _change_type(random, graph)
    elif kind == "size":
        _change_size(random, graph)
    elif kind == "opset":
        model.opset_import[0].version = random.choice(OPSETS)


def _parts_fit(model, feed):
    """ONNX Runtime's Concat takes an empty part whose other sizes are wrong, and leaves its room unwritten."""
    if not any(node.op_type == "Concat" for node in model.graph.node):
        return True
    try:
        with np.errstate(all="ignore"):
            ReferenceEvaluator(model).run(None, feed)
    except Exception as error:  # the reference has gaps, and its errors have no common base
        return "concatenation axis" not in f"{error} {error.__cause__}"
    return True


def _slopes_fit(graph):
    """A PRelu's slope may not enlarge its input, which neither ONNX's checker nor ONNX Runtime enforces."""
    values = [*graph.input, *graph.value_info, *graph.output]
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in values}
    shapes |= {weight.name: list(weight.dims) for weight in graph.initializer}
    pairs = [[shapes.get(name, []) for name in node.input] for node in graph.node if node.op_type == "PRelu"]
    return not any(size == 1 < own for x, slope in pairs for size, own in zip(x[::-1], slope[::-1], strict=False))


def near_miss(random):
    """A model and its feeds; None if the change gave no valid model."""
    text, opset, weights = _pick_case(random)
    try:
        model = models.parse(text, opset, ir_version=10)
        make_weights(random, model.graph, weights)
        for _ in range(random.integers(1, 3)):
            with np.errstate(all="ignore"):
                _change(random, model)
        for output in model.graph.output:
            output.ClearField("type")
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    except (ValueError, IndexError, onnx.defs.SchemaError, onnx.parser.ParseError, onnx.shape_inference.InferenceError):
        return None
    inferred = {value.name: value for value in model.graph.value_info}
    for output in model.graph.output:
        if output.name in inferred:
            output.type.CopyFrom(inferred[output.name].type)
    if not _slopes_fit(model.graph):
        return None
    del model.graph.value_info[:]
    if not all(value.type.tensor_type.elem_type for value in model.graph.input):  # a sequence, which has no feed
        return None
    feeds = [oracle.random_feed(model, size, seed=size) for size in (3, 1, 2, 0)]
    feeds += unequal_feeds(random, model, feeds[0])
    return model, [feed for feed in feeds if _parts_fit(model, feed)]
