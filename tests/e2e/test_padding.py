"""An encoder that skips its padding gives, in ONNX Runtime, what it gave with it: whatever the mask holds."""

import numpy as np
import onnx
import pytest
from support import lossy, models, oracle

WIDTH, INNER, LAYERS, WORDS = 32, 2048, 2, 50
PACKING = ("--target", "onnxruntime", "--assume", "finite,nonempty,names")
MASKINGS = {
    "guarded": ("bias = Where(shown, zero, minus)", "r# = Softmax(a#) n# = IsNaN(r#) p# = Where(n#, zero, r#)"),
    "lowest": ("bias = Where(shown, zero, lowest)", "p# = Softmax(a#)"),
    "computed": ("f = Cast<to=1>(mask4) hidden = Sub(unit, f) bias = Mul(hidden, lowest)", "p# = Softmax(a#)"),
    "by head": ("m = Where(shown, zero, lowest) bias = Add(m, slopes)", "p# = Softmax(a#)"),
    "faint": ("bias = Where(shown, zero, faint)", "p# = Softmax(a#)"),
}
MEAN = "w = Cast<to=1>(mask) w3 = Unsqueeze(w, third) weighed = Mul(x2, w3) z = ReduceSum<keepdims=0>(weighed, second)"
HEADS = {
    "first": "y = Gather<axis=1>(x2, nought)",
    "last": "y = Gather<axis=-2>(x2, end)",
    "slice": "few = Slice(x2, start, second, second) y = Squeeze(few, second)",
    "mean": f"{MEAN} y = Identity(z)",
    "both": f"{MEAN} first = Gather<axis=1>(x2, nought) y = Add(first, z)",
    "both, the mask last": f"first = Gather<axis=1>(x2, nought) {MEAN} y = Add(first, z)",
    "early exit": "early = Gather<axis=1>(x1, nought) late = Gather<axis=1>(x2, end) y = Add(early, late)",
    "all rows": "y = ReduceMax<keepdims=0>(x2, second)",
}
PROJECTION = '["/#/@"] @m# = MatMul(x#, w@#) @r# = Add(@m#, b@#) @c# = Reshape(@r#, cut) @# = Transpose<perm=@p>(@c#)'


def encoder(masking="lowest", head="first", batch="b", embedding="x0 = Gather(table, ids)"):
    bias, shares = MASKINGS[masking]
    perms = {"q": "[0,2,1,3]", "k": "[0,2,3,1]", "v": "[0,2,1,3]"}
    layer = f"""{" ".join(PROJECTION.replace("@p", perm).replace("@", part) for part, perm in perms.items())}
        ["/#/scores"] s# = MatMul(q#, k#) a# = Add(s#, bias) {shares}
        ["/#/mix"] mixed# = MatMul(p#, v#) back# = Transpose<perm=[0,2,1,3]>(mixed#) joined# = Reshape(back#, rows)
        out# = MatMul(joined#, wo#) sum# = Add(x#, out#) h# = LayerNormalization(sum#, gain)
        ["/#/up"] wide# = MatMul(h#, up#) active# = Tanh(wide#) ["/#/down"] narrow# = MatMul(active#, down#)
        total# = Add(h#, narrow#) x$ = LayerNormalization(total#, gain)"""
    layers = "\n".join(layer.replace("#", str(i)).replace("$", str(i + 1)) for i in range(LAYERS))
    shapes = {f"w{part}": (WIDTH, WIDTH) for part in "qkvo"} | {f"b{part}": (WIDTH,) for part in "qkv"}
    shapes |= {"up": (WIDTH, INNER), "down": (INNER, WIDTH)}
    random = np.random.default_rng(0)
    return models.parse(
        f"""g (int64[{batch},s] ids, int64[{batch},s] mask) => (float[{batch},{WIDTH}] y)
            <int64 nought = {{0}}, int64 end = {{-1}}, float zero = {{0}}, float unit = {{1}}, float faint = {{-20}}>
            {{ {embedding} mask4 = Unsqueeze(mask, inner) shown = Cast<to=9>(mask4) {bias} {layers} {HEADS[head]} }}""",
        **lossy.weights(random, **{f"{name}{i}": shape for name, shape in shapes.items() for i in range(LAYERS)}),
        **{"start": [0], "second": [1], "third": [2], "inner": [1, 2], "cut": [0, 0, 4, 8], "rows": [0, 0, WIDTH]},
        table=lossy.normal(random, WORDS, WIDTH),
        gain=(WIDTH,),
        slopes=(4, 1, 1),
        minus=np.float32(-np.inf),
        lowest=np.finfo(np.float32).min,
    )


def feeds():
    """Padding at the end, at the start and in between, so that the token that is read may be hidden too."""
    masks = [[[1, 1, 1, 1], [1, 0, 0, 0]], [[0, 0, 1, 1], [0, 1, 1, 1]], [[0, 0, 0], [1, 0, 1], [0, 1, 0]]]
    masks += [[[0, 0, 0]], [[1, 1], [1, 1]], [[1]], [[0]]]
    random = np.random.default_rng(0)
    return [{"ids": random.integers(WORDS, size=np.shape(mask)), "mask": np.array(mask)} for mask in masks]


def optimize(graphlathe, model, *flags):
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *flags)
    assert report["verification"]["rolled_back"] == []
    oracle.assert_equivalent(model, result, feeds())
    return result, report


def rows_multiplied(result, mask):
    """By the last layer's first product."""
    model = onnx.load(result)
    (node,) = [node for node in model.graph.node if node.name == "/1/up"]
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(node.output[0]))
    return oracle.session(model).run(node.output, {"ids": np.ones_like(mask), "mask": mask})[0].size // INNER


@pytest.mark.parametrize(
    ("masking", "head", "flags"),
    [
        *[(masking, "mean", ()) for masking in MASKINGS if masking != "faint"],
        *[("lowest", head, ()) for head in HEADS if head not in ("all rows", "mean")],
        ("guarded", "both", ("--opset", 23)),
        ("lowest", "both", ("--opset", 23)),
    ],
)
def test_padding_is_skipped(graphlathe, masking, head, flags):
    model = encoder(masking, head)
    result, report = optimize(graphlathe, model, *PACKING, *flags)
    assert report["verification"]["status"] == "verified"
    assert oracle.operators(result)["NonZero"] == 1
    before, after = oracle.session(model), oracle.session(result, optimised=True)
    for feed in feeds():
        oracle.assert_close(after.run(None, feed), before.run(None, feed))


@pytest.mark.parametrize("flags", [(), ("--verify", "off")])
def test_only_shown_tokens_and_the_one_that_is_read_are_multiplied(graphlathe, flags):
    result, _ = optimize(graphlathe, encoder(head="both"), *PACKING, *flags)
    assert rows_multiplied(result, np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])) == 7
    assert rows_multiplied(result, np.array([[0, 0, 0, 1, 1]])) == 3
    assert rows_multiplied(result, np.array([[0, 0, 0, 0, 0]])) == 5  # which then have equal shares


@pytest.mark.parametrize(
    ("variant", "flags"),
    [
        ({"head": "all rows"}, ()),
        ({"masking": "faint"}, ()),
        ({"batch": 2}, ()),
        ({"head": "mean"}, ("--keep", "x2")),
        ({}, ("--skip", "skip-padding")),
        ({}, ("--forbid", "NonZero")),
    ],
)
def test_padding_that_counts_or_must_stay_is_computed(graphlathe, variant, flags):
    result, _ = optimize(graphlathe, encoder(**variant), *PACKING, *flags)
    assert "NonZero" not in oracle.operators(result)


def test_a_kept_value_has_all_its_rows_and_later_layers_skip_theirs(graphlathe):
    result, _ = optimize(graphlathe, encoder(head="mean"), *PACKING, "--keep", "x1")
    assert rows_multiplied(result, np.array([[1, 1, 1], [1, 0, 0]])) == 4
    assert "x1" in [name for node in oracle.all_nodes(result) for name in node.output]


def test_new_nodes_are_named_after_their_own_layer(graphlathe):
    """Options choose modules by these names."""
    result, _ = optimize(graphlathe, encoder(head="mean"), *PACKING)
    modules = [node.name[:3] for node in oracle.all_nodes(result) if node.op_type in ("Split", "MultiHeadAttention")]
    assert modules == ["/0/", "/0/", "/1/", "/1/"]


def test_a_causal_flag_can_leave_a_query_nothing_but_padding(graphlathe):
    def nodes(causal):
        text = f"""<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>
        g (int64[b,s] ids, int64[b,s] mask) => (float[b,{WIDTH}] y) <int64 nought = {{0}}> {{
            e = Gather(table, ids) wide = MatMul(e, up) active = Tanh(wide) x = MatMul(active, down)
            shown = Cast<to=6>(mask)
            z = com.microsoft.Attention<num_heads=4, unidirectional={causal}, mask_filter_value=-3e38>(x, w, c, shown)
            y = Gather<axis=1>(z, nought) }}"""
        shapes = {"table": (WORDS, WIDTH), "up": (WIDTH, INNER), "down": (INNER, WIDTH), "w": (WIDTH, 3 * WIDTH)}
        model = models.parse(text, **lossy.weights(np.random.default_rng(0), **shapes, c=(3 * WIDTH,)))
        return oracle.operators(optimize(graphlathe, model, *PACKING)[0])

    assert "NonZero" in nodes(0) and "NonZero" not in nodes(1)


def test_without_promises_a_note_says_what_they_would_gain(graphlathe):
    result, report = optimize(graphlathe, encoder(head="mean"), "--target", "onnxruntime", "--assume", "names")
    assert "NonZero" not in oracle.operators(result)
    assert "set assume=finite,nonempty: 8 matrix products could then skip the padding" in " ".join(report["notes"])


def test_packing_is_undone_if_the_padding_had_an_effect(graphlathe):
    """This model breaks the promise: the padding is NaN, which a share of 0 does not hide."""
    spoilt = "e = Gather(table, ids) w0 = Cast<to=1>(mask) w1 = Unsqueeze(w0, third) n = Sub(w1, unit) r = Sqrt(n)"
    model = encoder(embedding=f"{spoilt} x0 = Add(e, r)")
    result, report = graphlathe.optimize(models.save(model, graphlathe.folder / "model.onnx"), *PACKING)
    assert [each["rule"] for each in report["verification"]["rolled_back"]] == ["skip-padding"]
    assert report["verification"]["status"] == "verified" and "NonZero" not in oracle.operators(result)


def test_the_verifier_sees_a_token_that_is_skipped_wrongly(graphlathe):
    """The first token counts even where the mask hides it."""
    result, _ = optimize(graphlathe, encoder(), *PACKING)
    graphlathe("verify", "model.onnx", result, *PACKING[2:])
    wrong = onnx.load(result)
    (union,) = [node for node in wrong.graph.node if node.op_type == "Max"]
    union.input[1] = union.input[0]
    graphlathe("verify", "model.onnx", models.save(wrong, graphlathe.folder / "wrong.onnx"), *PACKING[2:], code=1)


def test_a_packed_encoder_can_be_quantised(graphlathe):
    def draw(random):
        return {
            "ids": random.integers(WORDS, size=(3, 20)),
            "mask": np.int64(np.arange(20) < random.integers(2, 21, (3, 1))),
        }

    net = lossy.Net(encoder(head="mean"), draw)
    samples = lossy.save_samples(graphlathe.folder / "samples", net.feeds(16))
    path = models.save(net.model, graphlathe.folder / "model.onnx")
    result, report = graphlathe.optimize(path, *PACKING, "--quantize", "int8", "--samples", samples)
    assert report["verification"]["status"] == "approximate"
    assert {"NonZero", "MultiHeadAttention"} <= oracle.operators(result).keys()
    assert 0 < lossy.error(net.model, result, net.feeds(8, seed=1)) < 0.1
