"""Faults of the kinds that a wrong rewrite makes. Each changes one node of a model and says where, or returns None.

A narrow fault shows on few inputs, so it also gives the row, size or value that an input must reach.
"""

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper
from support.models import parse

COMMUTING = {"Add", "Mul", "Max", "Min", "Sum", "And", "Or", "Equal"}
BOUNDING = {"Clip", "Min", "Max", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
SMALLEST_WINDOW = 16  # also the fewest rows of a table
TO_THE_END = 2**24


def graphs_of(model):
    graphs = [model.graph]
    for graph in graphs:
        graphs += [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return graphs


def _pick(random, items):
    return items[random.integers(len(items))] if items else None


def _nodes(model, wanted):
    return [node for graph in graphs_of(model) for node in graph.node if wanted(node)]


def _constants(model):
    tensors = {weight.name: weight for graph in graphs_of(model) for weight in graph.initializer}
    nodes = _nodes(model, lambda node: node.op_type == "Constant")
    return tensors | {node.output[0]: node.attribute[0].t for node in nodes}


def _float_weights(model):
    return {name: each for name, each in _constants(model).items() if each.data_type == onnx.TensorProto.FLOAT}


def wrong_attribute(model, random):
    kinds = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.INTS)
    places = [
        (node, attribute)
        for node in _nodes(model, lambda node: node.op_type != "Constant")
        for attribute in node.attribute
        if attribute.type in kinds and (attribute.type != AttributeProto.INTS or attribute.ints)
    ]
    if not places:
        return None
    node, attribute = _pick(random, places)
    if attribute.type == AttributeProto.FLOAT:
        attribute.f = (attribute.f or 0.1) * random.choice([0.5, 1.1, 10])
    elif attribute.type == AttributeProto.INT:
        attribute.i += random.choice([-1, 1])
    else:
        first, second = random.integers(len(attribute.ints), size=2)
        if attribute.name == "perm":
            attribute.ints[first], attribute.ints[second] = attribute.ints[second], attribute.ints[first]
        else:
            attribute.ints[first] += 1
            attribute.ints[second] -= int(first != second)
    return f"{attribute.name} of {node.op_type} {node.output[0]}"


def swapped_operands(model, random):
    node = _pick(random, _nodes(model, lambda node: len(node.input) > 1 and node.op_type not in COMMUTING))
    if node is None:
        return None
    first = random.integers(len(node.input) - 1)
    node.input[first], node.input[first + 1] = node.input[first + 1], node.input[first]
    return f"operands {first} and {first + 1} of {node.op_type} {node.output[0]}"


def dropped_node(model, random):
    node = _pick(random, _nodes(model, lambda node: node.input and len(node.output) == 1))
    if node is None:
        return None
    description = f"{node.op_type} {node.output[0]}"
    node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
    return description


def weight_channel(model, random):
    """One slice of a weight along its first or last axis is off by 1%."""
    weights = list(_float_weights(model).items())
    if not weights:
        return None
    name, weight = _pick(random, weights)
    array = numpy_helper.to_array(weight).copy()
    if not array.size:
        return None
    channels = array.reshape(1) if array.ndim == 0 else array.swapaxes(0, random.choice([0, -1]))
    channel = random.integers(len(channels))
    with np.errstate(over="ignore"):
        channels[channel] *= 1.01
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    return f"channel {channel} of {name}"


def _spoil(weight, part, random):
    """Changes `weight[part]`, and says how."""
    array = numpy_helper.to_array(weight).copy()
    how = _pick(random, ["off by 1%", "zeroed", "reversed", "one element negated"])
    if how == "one element negated":
        array[part].flat[random.integers(array[part].size)] *= -1
    else:
        array[part] = {"off by 1%": array[part] * 1.01, "zeroed": 0, "reversed": np.flip(array[part])}[how]
    weight.CopyFrom(numpy_helper.from_array(array, weight.name))
    return how


def table_row(model, random):
    weights = _float_weights(model)
    names = [node.input[0] for node in _nodes(model, lambda node: node.op_type == "Gather")]
    names = [name for name in names if name in weights and len(weights[name].dims) == 2]
    name = _pick(random, [name for name in names if weights[name].dims[0] >= SMALLEST_WINDOW])
    if name is None:
        return None
    row = int(random.integers(weights[name].dims[0]))
    return f"row {row} of {name}, {_spoil(weights[name], row, random)}", row


def one_expert(model, random):
    """Experts are known by their names. A weight of rank 3 is a stack of them."""
    weights = _float_weights(model)
    name = _pick(random, [name for name in weights if "expert" in name])
    if name is None:
        return None
    if len(weights[name].dims) != 3:
        return f"{name}, {_spoil(weights[name], ..., random)}", 1000
    expert = random.integers(weights[name].dims[0])
    return f"expert {expert} of {name}, {_spoil(weights[name], expert, random)}", 1000


def _operands(model, wanted):
    """Each node, position and array where `wanted` holds for a short constant operand."""
    short = {name: each for name, each in _constants(model).items() if each.data_type and 0 < np.prod(each.dims) <= 4}
    operands = [
        (node, position, numpy_helper.to_array(short[name]).copy())
        for node in _nodes(model, lambda node: True)
        for position, name in enumerate(node.input)
        if name in short
    ]
    return [(node, position, array) for node, position, array in operands if wanted(node.op_type, position, array)]


def _add_constant(model, array):
    """A constant of its own, since other nodes may share the one that it replaces."""
    model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["bound"], value=numpy_helper.from_array(array)))
    return "bound"


def _move_operand(model, random, wanted, choices):
    operands = _operands(model, wanted)
    if not operands:
        return None
    node, position, array = _pick(random, operands)
    element = random.integers(array.size)
    old = array.flat[element].item()
    with np.errstate(over="ignore"):
        array.flat[element] = _pick(random, choices(old))
    new = array.flat[element].item()
    place = f"operand {position} of {node.op_type} {node.output[0]}, {new:g} for {old:g}"
    node.input[position] = _add_constant(model, array)
    return place, max((each for each in (old, new) if abs(each) < TO_THE_END), key=abs, default=0)


def moved_bound(model, random):
    return _move_operand(
        model,
        random,
        lambda operator, _, array: operator in BOUNDING and array.dtype.kind == "f",
        lambda old: [old * factor for factor in (0.5, 0.9, 0.99, 1.01, 1.1, 2)] if old else [-1e-3, 1e-3],
    )


def added_bound(model, random):
    """A Relu saturates, as if it had been fused with a Clip that is not its own."""
    node = _pick(random, _nodes(model, lambda node: node.op_type == "Relu"))
    if node is None:
        return None
    bound, result = _pick(random, [6, 20, 127, 255, 1000]), node.output[0]
    graph = next(graph for graph in graphs_of(model) if any(each is node for each in graph.node))
    node.output[0] = "unbounded"
    name = _add_constant(model, np.float32(bound))
    graph.node.insert(list(graph.node).index(node) + 1, onnx.helper.make_node("Min", ["unbounded", name], [result]))
    return f"Relu {result} ends at {bound}", bound


def window(model, random):
    """A bound on positions moves, or a Slice that ran to the end gets one."""

    def wanted(operator, position, array):
        bounds = operator in BOUNDING or (operator, position) in {("Slice", 1), ("Slice", 2), ("Trilu", 1)}
        return bounds and array.dtype.kind == "i" and np.abs(array.astype(float)).max() >= SMALLEST_WINDOW

    def choices(old):
        if abs(old) >= TO_THE_END:
            return [size if old > 0 else -size for size in (32, 77, 128, 200, 512, 1024)]
        return [old - 1, old + 1, old - 8, old + 8, old // 2, old * 2]

    return _move_operand(model, random, wanted, choices)


FAULTS = [wrong_attribute, swapped_operands, dropped_node, weight_channel]
NARROW_FAULTS = [table_row, one_expert, moved_bound, added_bound, window]


def mutate(model, fault, random):
    """A copy of the model with one fault, and where that is."""
    mutant = onnx.ModelProto()
    mutant.CopyFrom(model)
    for graph in graphs_of(mutant):
        del graph.value_info[:]
    return mutant, fault(mutant, random)


def _attention(mask):
    """`mask` makes `seen` from the scores, or from the distance between a query and a key."""
    return f"""g (float[batch,sequence,16] x) => (float[batch,sequence,16] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] last = {{1}}, float never = {{-1e9}}> {{
        queries = MatMul(x, query)
        keys = Transpose<perm=[0,2,1]>(x)
        scores = MatMul(queries, keys)
        shape = Shape(x)
        length = Gather(shape, one)
        positions = Range(zero, length, one)
        column = Unsqueeze(positions, last)
        distance = Sub(column, positions)
        causal = GreaterOrEqual(distance, zero)
        {mask}
        masked = Where(seen, scores, never)
        shares = Softmax(masked)
        values = MatMul(x, value)
        y = MatMul(shares, values)
    }}"""


CACHE = """g (float[batch,1,16] x, float[batch,past,16] cache) => (float[batch,1,16] y, float[batch,kept,16] present)
    <int64[1] start = {-256}, int64[1] end = {9223372036854775807}, int64[1] axis = {1}> {
    all = Concat<axis=1>(cache, x)
    present = Slice(all, start, end, axis)
    queries = MatMul(x, query)
    keys = Transpose<perm=[0,2,1]>(present)
    scores = MatMul(queries, keys)
    shares = Softmax(scores)
    y = MatMul(shares, present)
}"""

TRUNCATION = """g (int64[batch,sequence] ids) => (float[batch,16] y)
    <int64[1] start = {0}, int64[1] end = {512}, int64[1] axis = {1}, int64 known = {4000}> {
    kept = Slice(ids, start, end, axis)
    rows = Min(kept, known)
    embedded = Gather(words, rows)
    hidden = Tanh(embedded)
    pooled = ReduceMean<keepdims=0>(hidden, axis)
    y = MatMul(pooled, dense)
}"""

RECOMMENDER = """g (int64[batch] user, int64[batch] item) => (float[batch,16] y) <int64 buckets = {5003}> {
    bucket = Mod(item, buckets)
    taste = Gather(users, user)
    traits = Gather(items, bucket)
    both = Concat<axis=1>(taste, traits)
    mixed = MatMul(both, dense)
    y = Relu(mixed)
}"""

STACKED_EXPERTS = """g (float[tokens,16] x) => (float[tokens,1,16] y) <int64[1] two = {2}, int64[2] axes = {1,2},
    int64[1] second = {1}, int64[1] third = {2}> {
    logits = MatMul(x, router)
    best, chosen = TopK(logits, two)
    gates = Softmax(best)
    up = Gather(experts_up, chosen)
    down = Gather(experts_down, chosen)
    rows = Unsqueeze(x, axes)
    wide = MatMul(rows, up)
    hidden = Relu(wide)
    narrow = MatMul(hidden, down)
    answers = Squeeze(narrow, third)
    shares = Unsqueeze(gates, second)
    y = MatMul(shares, answers)
}"""

CLAMPS = """g (float[batch,16] pixels, float[batch,16] sound) => (float[batch,16] y, float[batch,16] z)
    <float black = {0}, float white = {255}, float low = {-32768}, float high = {32767}, float knee = {50},
    float floor = {-100}, float ceiling = {88}, float loud = {3000}, float half = {0.5}> {
    image = Clip(pixels, black, white)
    features = MatMul(image, dense)
    raised = Max(features, floor)
    y = Min(raised, ceiling)
    wave = Clip(sound, low, high)
    level = Abs(wave)
    quiet = Less(level, knee)
    peak = Greater(level, loud)
    halved = Mul(wave, half)
    compressed = Where(quiet, wave, halved)
    z = Where(peak, level, compressed)
}"""


def _routed_experts(count):
    """Each expert takes only its own tokens, as in an export of Mixtral."""
    experts = "".join(
        f"""
        number{each} = Constant<value_int={each}>()
        mine{each} = Equal(chosen, number{each})
        found{each} = NonZero(mine{each})
        rows{each} = Transpose(found{each})
        tokens{each} = GatherND(x, rows{each})
        answer{each} = MatMul(tokens{each}, expert{each})
        sum{each + 1} = ScatterND(sum{each}, rows{each}, answer{each})"""
        for each in range(count)
    )
    return f"""g (float[tokens,16] x) => (float[tokens,16] y) {{
        logits = MatMul(x, router)
        chosen = ArgMax<axis=1, keepdims=0>(logits)
        sum0 = Identity(x)
        {experts}
        y = Add(x, sum{count})
    }}"""


def small_models():
    """By name. They have the windows, experts and bounds that few small exports have."""
    random = np.random.default_rng(0)

    def build(graph, **shapes):
        return parse(graph, **{name: random.normal(0, 0.25, each).astype(np.float32) for name, each in shapes.items()})

    square = (16, 16)
    sliding = "width = Constant<value = int64 {128}>() near = Less(distance, width) seen = And(causal, near)"
    banded = "band = Constant<value = int64 {-300}>() seen = Trilu<upper=1>(causal, band)"
    return {
        "sliding_attention": build(_attention(sliding), query=square, value=square),
        "banded_attention": build(_attention(banded), query=square, value=square),
        "rolling_cache": build(CACHE, query=square),
        "truncation": build(TRUNCATION, words=(4096, 16), dense=square),
        "recommender": build(RECOMMENDER, users=(20000, 8), items=(5003, 8), dense=square),
        "stacked_experts": build(STACKED_EXPERTS, router=(16, 64), experts_up=(64, 16, 8), experts_down=(64, 8, 16)),
        "routed_experts": build(_routed_experts(32), router=(16, 32), **{f"expert{i}": square for i in range(32)}),
        "clamps": build(CLAMPS, dense=square),
    }
