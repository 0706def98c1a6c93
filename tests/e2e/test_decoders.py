"""Decoders as they are served, with padding and a cache, give in ONNX Runtime's own kernels what they gave before."""

import numpy as np
import onnx
import onnxruntime
import pytest
from support import models, oracle

HEADS, SIZE, LAYERS = 4, 8, 2
WIDTH = HEADS * SIZE
# As PyTorch writes scaled_dot_product_attention, and as models do that spell it out themselves.
MASKINGS = {
    "guarded": "m# = Where(shown, zero, minus) a# = Add(s#, m#) r# = Softmax(a#) "
    "n# = IsNaN(r#) p# = Where(n#, zero, r#)",
    "lowest": "m# = Where(shown, zero, lowest) a# = Add(s#, m#) p# = Softmax(a#)",
    "infinite": "m# = Where(shown, zero, minus) a# = Add(s#, m#) p# = Softmax(a#)",
    "biased": "b# = Add(s#, alibi) m# = Where(shown, zero, lowest) a# = Add(b#, m#) p# = Softmax(a#)",
}
REQUESTS = {"standard": ("--opset", 23), "runtime": ("--target", "onnxruntime")}
REQUESTS["both"] = REQUESTS["standard"] + REQUESTS["runtime"]
PROMISES = ("--assume", "finite,nonempty")

# The sizes come from one input and the data from another, as in the graphs of PyTorch's newer exporter.
PRELUDE = """
    x0 = Gather(table, ids)
    batch = Shape<end=1>(past_k1) fresh = Shape<start=1>(positions) old = Shape<start=2, end=3>(past_v1)
    all = Add(old, fresh) cut = Concat<axis=0>(batch, fresh, head_sizes)
    copies = Concat<axis=0>(batch, groups, all, size) heads = Concat<axis=0>(batch, head_count, all, size)
    start = Squeeze(old) total = Squeeze(all) count = Squeeze(batch)
    keys = Range(nought, total, one) places = Range(start, total, one) entries = Range(nought, count, one)
    queries = Unsqueeze(places, second) causal = LessOrEqual(keys, queries)
    entries4 = Unsqueeze(entries, inner) grid = Max(entries4, keys) grid_sizes = Shape(grid)
    i = Expand(entries4, grid_sizes) j = Expand(keys, grid_sizes) i5 = Unsqueeze(i, last) j5 = Unsqueeze(j, last)
    tuples = Concat<axis=-1>(i5, j5) present = Cast<to=9>(mask) real = GatherND(present, tuples)
    shown = And(causal, real) distances = Cast<to=1>(keys) alibi = Mul(slopes, distances)
    at = Cast<to=1>(positions) at3 = Unsqueeze(at, last) angles = Mul(at3, rates) both = Concat<axis=-1>(angles, angles)
    cos3 = Cos(both) sin3 = Sin(both) cos = Unsqueeze(cos3, second) sin = Unsqueeze(sin3, second)
"""
HEADS_OF = "@r# = MatMul(x#, w@#) @c# = Reshape(@r#, cut) @h# = Transpose<perm=[0,2,1,3]>(@c#)"
ROTATION = """@a#, @b# = Split<axis=3, num_outputs=2>(@h#) @n# = Neg(@b#) @t# = Concat<axis=-1>(@n#, @a#)
    @u# = Mul(@h#, cos) @w# = Mul(@t#, sin) @# = Add(@u#, @w#)"""
REPEAT = "@1_# = Unsqueeze(present_@#, third) @2_# = Expand(@1_#, copies) @3_# = Reshape(@2_#, heads)"


def each(text, parts):
    return "\n".join(text.replace("@", part) for part in parts)


def decoder(masking, shared):
    layer = f"""{each(HEADS_OF, "qkv")} {each(ROTATION, "qk")}
        present_k# = Concat<axis=2>(past_k#, k#) present_v# = Concat<axis=2>(past_v#, vh#)
        {each(REPEAT if shared < HEADS else "@3_# = Identity(present_@#)", "kv")}
        turned# = Transpose<perm=[0,1,3,2]>(k3_#) product# = MatMul(q#, turned#) s# = Mul(product#, scale)
        {MASKINGS[masking]}
        mixed# = MatMul(p#, v3_#) back# = Transpose<perm=[0,2,1,3]>(mixed#) joined# = Reshape(back#, rows)
        out# = MatMul(joined#, wo#) x$ = Add(x#, out#)"""
    layers = "\n".join(layer.replace("#", str(i)).replace("$", str(i + 1)) for i in range(LAYERS))
    caches = [f"{part}{i}" for i in range(LAYERS) for part in "kv"]
    random = np.random.default_rng(0)
    widths = {"q": WIDTH, "k": shared * SIZE, "v": shared * SIZE, "o": WIDTH}
    shapes = {f"w{part}{i}": (WIDTH, width) for part, width in widths.items() for i in range(LAYERS)}
    return models.parse(
        f"""g (int64[b,s] ids, int64[b,t] mask, int64[b,s] positions,
               {", ".join(f"float[b,{shared},p,{SIZE}] past_{name}" for name in caches)})
            => (float[b,s,{WIDTH}] x{LAYERS},
                {", ".join(f"float[b,{shared},t,{SIZE}] present_{name}" for name in caches)})
            <int64 nought = {{0}}, int64 one = {{1}}, float zero = {{0}}, float scale = {{0.3}}>
            {{ {PRELUDE} {layers} }}""",
        **{name: random.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()},
        **{"second": [1], "third": [2], "last": [-1], "inner": [1, 2, 3], "size": [SIZE], "head_count": [HEADS]},
        **{
            "head_sizes": [-1 if shared < HEADS else HEADS, SIZE],
            "groups": [shared, HEADS // shared],
            "rows": [0, 0, WIDTH],
        },
        table=random.normal(size=(9, WIDTH)).astype("f"),
        rates=(SIZE // 2,),
        slopes=(HEADS, 1, 1),
        minus=np.float32(-np.inf),
        lowest=np.finfo(np.float32).min,
    )


def feed(shared, lengths, past, fresh):
    """Each entry is padded on the left."""
    random = np.random.default_rng(past + fresh)
    mask = (np.arange(past + fresh)[::-1] < np.array(lengths)[:, None]).astype(np.int64)
    shape = (len(lengths), shared, past, SIZE)
    caches = {f"past_{part}{i}": random.normal(size=shape).astype("f") for i in range(LAYERS) for part in "kv"}
    ids = random.integers(9, size=(len(lengths), fresh))
    return {"ids": ids, "mask": mask, "positions": (mask.cumsum(1) - 1).clip(0)[:, past:], **caches}


def feeds(shared):
    """A prompt, one token, several on a cache, and a first token. A length of 0 hides every key of each row."""
    all_feeds = [feed(shared, *each) for each in (([5, 2, 0], 0, 5), ([7, 3], 6, 1), ([7, 2, 0], 4, 3), ([1], 0, 1))]
    return [*all_feeds, all_feeds[0] | {"past_k0": np.zeros((1, shared, 0, SIZE), "f")}]


def optimize(graphlathe, model, *flags):
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert (report["verification"]["status"], report["verification"]["rolled_back"]) == ("verified", [])
    return result, " ".join(report["notes"])


def assert_same_in_the_runtime(model, result, all_feeds):
    """With its optimiser too, which rewrites the targets of Reshapes."""
    before = oracle.session(model)
    for after in (oracle.session(result), onnxruntime.InferenceSession(result)):
        for each_feed in all_feeds:
            oracle.assert_close(after.run(None, each_feed), before.run(None, each_feed))


@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize(("wanted", "shared"), [("standard", 2), ("runtime", 2), ("runtime", 4), ("both", 1)])
def test_with_promises_the_operator_takes_the_cache(graphlathe, masking, wanted, shared):
    model = decoder(masking, shared)
    result, notes = optimize(graphlathe, model, *REQUESTS[wanted], *PROMISES)
    fused = [node for node in oracle.all_nodes(result) if node.op_type.endswith("Attention")]
    assert [node.output[1:] for node in fused] == [[f"present_k{i}", f"present_v{i}"] for i in range(LAYERS)]
    assert oracle.operators(result)["RotaryEmbedding"] == 2 * LAYERS
    assert not {"Softmax", "IsNaN", "GatherND"} & oracle.operators(result).keys()
    assert "attention block" not in notes
    assert_same_in_the_runtime(model, result, feeds(shared))


@pytest.mark.parametrize("wanted", ["standard", "runtime"])
def test_without_promises_a_cache_may_hold_nan(graphlathe, wanted):
    model = decoder("guarded", 2)
    result, notes = optimize(graphlathe, model, *REQUESTS[wanted])
    assert "Softmax" not in oracle.operators(result)
    assert "set assume=finite: 2 attention blocks" in notes and "set assume=nonempty" in notes
    spoilt = [feed(2, [7, 7], 4, 3), feed(2, [7, 7], 4, 3)]
    spoilt[0]["past_k0"][0, 1, 2, 3] = spoilt[1]["past_v1"][1, 0, 2, 3] = np.nan
    assert_same_in_the_runtime(model, result, feeds(2) + spoilt)


def test_promises_are_recorded(graphlathe):
    result, report = graphlathe.optimize(models.save(decoder("lowest", 2), graphlathe.folder / "m.onnx"), *PROMISES)
    assert report["options"]["assume"] == ["finite", "nonempty"]
    assert {entry.key: entry.value for entry in onnx.load(result).metadata_props} == {
        "graphlathe.assume": "finite,nonempty"
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ids": np.zeros((1, 0), np.int64)}, "axis 1 of 'ids' is empty, against assume=nonempty"),
        ({"past_v0": np.zeros((1, 2, 0, SIZE), "f")}, "only one of the caches 'past_k0' and 'past_v0' is empty"),
        ({"past_k1": np.full((1, 2, 2, SIZE), np.inf, "f")}, "'past_k1' holds NaN or an infinity"),
    ],
    ids=["empty", "uneven", "infinite"],
)
def test_a_sample_that_breaks_a_promise_is_refused(graphlathe, tmp_path, change, words):
    np.savez(tmp_path / "sample.npz", **feed(2, [3], 2, 1) | change)
    model = models.save(decoder("lowest", 2), tmp_path / "model.onnx")
    assert words in graphlathe.refuses("optimize", model, "out.onnx", *PROMISES, "--samples", tmp_path / "sample.npz")


@pytest.mark.parametrize(("measured", "code"), [("x", 0), ("past", 1)])
def test_trials_leave_only_a_cache_empty(graphlathe, tmp_path, measured, code):
    """The second model differs only where the measured input is empty."""
    text = """g (float[p] past, float[n] x) => (float[t] all, int64 y) <int64 least = {LEAST}> {
        fresh = Sin(x) all = Concat<axis=0>(past, fresh) size = Size(WHICH) y = Max(size, least) }"""
    text = text.replace("WHICH", measured)
    sides = [models.save(models.parse(text.replace("LEAST", str(i))), tmp_path / f"{i}.onnx") for i in range(2)]
    graphlathe("verify", *sides, code=1)
    graphlathe("verify", *sides, "--assume", "nonempty", code=code)


@pytest.mark.parametrize("flags", [(), ("--opset", 17)], ids=["alone", "opset"])
def test_a_wrong_fusion_is_undone_whatever_comes_after_it(graphlathe, tmp_path, flags):
    """A Reshape is put before each MultiHeadAttention at the very end, and a lower opset is written late."""
    rule = """rule wrong-scale match com.microsoft.MultiHeadAttention(q, k, v){scale=s, ..a} when s > 0.3
        emit com.microsoft.MultiHeadAttention(ReduceMax(q, [2]) + q, k, v){scale=0.2, ..a}"""
    model = models.parse(
        """<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (float[b,3,8] x) => (float[b,3,8] y) {
            y = com.microsoft.MultiHeadAttention<num_heads=2, scale=0.5>(x, x, x) }"""
    )
    path = models.save(model, tmp_path / "model.onnx")
    result, report = graphlathe.optimize(path, "--rules", rule, *PROMISES, *flags)
    assert report["verification"]["status"] == "verified"
    assert "wrong-scale" in [each["rule"] for each in report["verification"]["rolled_back"]]
    oracle.assert_equivalent(model, result)
