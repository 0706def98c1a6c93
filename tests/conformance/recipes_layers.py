"""Recurrent, attention and quantised layers, and ONNX Runtime's own fusions."""

import numpy as np

from conformance.recipes import recipe
from conformance.recipes_math import conv_shapes, gemm_operands

MS = "com.microsoft."


@recipe("RNN", "GRU", "LSTM", until=22)
def recurrent(s):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[s.op_type]
    (steps, batch, width, hidden), direction = s.ints(4, 1, 5), s.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    operands = [
        s.floats(steps, batch, width),
        s.floats(ways, gates * hidden, width),
        s.floats(ways, gates * hidden, hidden) / 2,
    ]
    operands += [
        s.maybe(s.floats(ways, 2 * gates * hidden)),
        s.maybe(s.whole(batch, low=1, high=steps, dtype=np.int32)),
    ]
    operands += [s.maybe(s.floats(ways, batch, hidden))]
    attributes = {"hidden_size": hidden, "direction": direction, "clip": s.maybe(0.9)}
    attributes["activations"] = s.maybe([s.pick("Tanh", "Sigmoid", "Softsign") for _ in range(ways * functions)])
    if s.op_type == "GRU":
        attributes["linear_before_reset"] = s.flag()
    if s.op_type == "LSTM":
        operands += [s.maybe(s.floats(ways, batch, hidden)), s.maybe(s.floats(ways, 3 * hidden))]
        attributes["input_forget"] = s.flag()
    s.node(*operands, outputs=[s.flag(), True, True][: 2 + (s.op_type == "LSTM")], **attributes)


@recipe("Attention", since=23)
def attention(s):
    batch, kv_heads, group, queries, keys, size, value_size = s.ints(7, 1, 4)
    past = s.int(0, 2)
    keys = 1 if queries == 1 else keys  # for a lone query, ONNX Runtime takes it that no key lies ahead
    q, k, v = (
        s.floats(batch, kv_heads * group, queries, size),
        s.floats(batch, kv_heads, keys, size),
        s.floats(batch, kv_heads, keys, value_size),
    )
    attributes = {"is_causal": s.flag(), "scale": s.maybe(0.3), "softcap": s.maybe(2.0)}
    # ONNX Runtime caps the scores after masking them, and the specification before.
    masks = not attributes["softcap"]
    attributes["is_causal"] &= masks
    if s.flag():
        q, k, v = (x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in (q, k, v))
        attributes |= {"q_num_heads": kv_heads * group, "kv_num_heads": kv_heads}
    cache = [s.floats(batch, kv_heads, past, size), s.floats(batch, kv_heads, past, value_size)] if past else []
    mask = s.floats(*s.part_of([batch, kv_heads * group]), queries, past + keys)
    mask[..., 0] = 1
    s.node(q, k, v, s.pick(None, mask, mask > 0) if masks else None, *cache, outputs=3 if past else 1, **attributes)


@recipe("RotaryEmbedding", MS + "RotaryEmbedding", since=23)
def rotary(s):
    batch, heads, tokens, pairs = s.ints(4, 1, 4)
    size = 2 * pairs + s.pick(0, 4)
    x = s.pick(s.floats(batch, heads, tokens, size), s.floats(batch, tokens, heads * size))
    tables, positions = (s.floats(9, pairs), s.floats(9, pairs)), s.whole(batch, tokens, high=8)
    operands = (s.pick(positions, [s.int(0, 4)]), *tables) if s.domain else (*tables, positions)
    s.node(
        x,
        *operands,
        interleaved=s.flag(),
        num_heads=heads,
        rotary_embedding_dim=2 * pairs if size > 2 * pairs else None,
    )


def key_mask(s, batch, queries, keys):
    marks = s.whole(batch, *s.pick([], [queries]), keys, high=1, dtype=np.int32)
    marks[..., 0] = 1
    ends = s.whole(batch, low=1, high=keys, dtype=np.int32)
    return s.pick(None, marks, ends, np.int32([*ends, *range(batch + 1), *range(batch + 1)]))


@recipe(MS + "MultiHeadAttention")
def multi_head(s):
    batch, heads, queries, keys, size = s.ints(5, 1, 4)
    past, causal, width = s.int(0, 2), s.flag(), heads * size
    keys = queries if causal else keys
    operands = [s.floats(batch, queries, width), s.floats(batch, keys, width), s.floats(batch, keys, width)]
    operands += [s.maybe(s.floats(3 * width)), key_mask(s, batch, queries, past + keys)]
    operands += [s.maybe(s.floats(s.pick(1, batch), s.pick(1, heads), queries, past + keys))]
    operands += [s.floats(batch, heads, past, size) for _ in range(2 if past else 0)]
    s.node(*operands, num_heads=heads, unidirectional=causal, scale=s.maybe(0.3), outputs=s.int(3, 4) if past else 1)


@recipe(MS + "Attention")
def projected_attention(s):
    batch, heads, tokens, size, depth = s.ints(5, 1, 4)
    past = s.int(0, 2)
    widths = [heads * size, heads * size, heads * (size if past else s.int(1, 4))]
    operands = [s.floats(batch, tokens, depth), s.floats(depth, sum(widths)), s.floats(sum(widths))]
    operands += [key_mask(s, batch, tokens, past + tokens)]
    operands += [s.floats(2, batch, heads, past, size)] if past else [None, s.maybe(s.floats(1, heads, tokens, tokens))]
    attributes = {"qkv_hidden_sizes": None if past else widths, "unidirectional": s.flag(), "scale": s.maybe(0.3)}
    s.node(*operands, num_heads=heads, outputs=2 if past else 1, **attributes)


@recipe(MS + "GroupQueryAttention")
def group_query(s):
    (kv_heads, group, queries), past, size, rotates = s.ints(3, 1, 3), s.int(0, 4), 16, s.flag()
    batch = 1 if past and queries > 1 else s.int(1, 3)
    fresh = [s.floats(batch, queries, heads * size) for heads in (kv_heads * group, kv_heads, kv_heads)]
    operands = s.pick(fresh, [np.concatenate(fresh, 2), None, None]) + [
        s.floats(batch, kv_heads, past, size) for _ in range(2)
    ]
    operands += [
        s.whole(batch, low=queries - 1 + (past > 0), high=past + queries - 1, dtype=np.int32),
        np.int32(past + queries),
    ]
    operands += [s.floats(9, size // 2) if rotates else None for _ in range(2)]
    operands += [None, s.maybe(s.floats(batch, 1, queries, past + queries)), s.maybe(s.floats(kv_heads * group))]
    attributes = {
        "do_rotary": rotates,
        "rotary_interleaved": s.flag(),
        "local_window_size": s.maybe(2),
        "softcap": s.maybe(2.0),
    }
    s.node(
        *operands, num_heads=kv_heads * group, kv_num_heads=kv_heads, smooth_softmax=s.maybe(1), outputs=3, **attributes
    )


@recipe(MS + "SkipLayerNormalization", MS + "SkipSimplifiedLayerNormalization")
def skip_norm(s):
    shape = s.shape(3, 3, least=3)
    rows = [s.floats(shape[2]), *(s.maybe(s.floats(shape[2])) for _ in range(1 if "Simplified" in s.op_type else 2))]
    skip = s.floats(*s.pick(shape, shape[1:], [1, *shape[1:]]))
    s.node(s.floats(*shape), skip, *rows, epsilon=s.pick(1e-5, 0.1), outputs=s.pick(1, [True, False, False, True]))


@recipe(MS + "EmbedLayerNormalization")
def embed_norm(s):
    s.plain = True
    (batch, tokens, width), has_segments = s.ints(3, 3, 5), s.flag()
    words, segments, positions, mask = (s.whole(batch, tokens, high=high, dtype=np.int32) for high in (6, 1, 4, 1))
    tables = s.floats(7, width), s.floats(5, width), s.floats(2, width) if has_segments else None
    rest = s.floats(width), s.floats(width), s.maybe(-np.sort(-mask)), s.pick(None, positions, positions[:1])
    s.node(words, segments if has_segments else None, *tables, *rest, epsilon=1e-5, outputs=s.int(2, 3))


@recipe(MS + "Gelu", MS + "BiasGelu", MS + "FastGelu", MS + "QuickGelu")
def fused_gelu(s):
    shape = s.shape(1)
    bias = {"BiasGelu": s.floats(shape[-1]), "FastGelu": s.maybe(s.floats(shape[-1]))}.get(s.op_type)
    s.node(s.floats(*shape), bias, alpha=s.maybe(1.0) if s.op_type == "QuickGelu" else None)


@recipe(MS + "FusedMatMul")
def fused_matmul(s):
    batch, (rows, depth, columns), flags = s.shape(1, 2), s.ints(3, 1, 6), s.ints(4, 0, 1)
    factors = [s.floats(*batch, rows, depth), s.floats(*batch, depth, columns)]
    factors = [x.swapaxes(-1, -2) if flag else x for x, flag in zip(factors, flags[:2], strict=True)]
    factors = [np.moveaxis(x, -2, 0) if flag else x for x, flag in zip(factors, flags[2:], strict=True)]
    s.node(
        *factors,
        alpha=s.maybe(0.3),
        **dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags, strict=True)),
    )


@recipe(MS + "FusedConv")
def fused_conv(s):
    x, weights, attributes = conv_shapes(s, 2)
    name, parameters = s.pick(
        ("Relu", None), ("Tanh", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])
    )
    s.node(
        s.floats(*x),
        s.floats(*weights),
        s.maybe(s.floats(weights[0])),
        activation=name,
        activation_params=parameters,
        **attributes,
    )


@recipe(MS + "FusedGemm")
def fused_gemm(s):
    operands, attributes = gemm_operands(s)
    name, alpha, beta = s.pick(
        ("Relu", None, None), ("Sigmoid", None, None), ("LeakyRelu", 0.2, None), ("HardSigmoid", 0.3, 0.4)
    )
    s.node(*operands, activation=name, activation_alpha=alpha, activation_beta=beta, **attributes)


@recipe(MS + "MatMulNBits")
def matmul_nbits(s):
    bits, block, columns, depth = s.pick(2, 4, 4, 8), s.pick(16, 32), s.int(1, 70), s.int(1, 100)
    blocks = -(-depth // block)
    weights = s.whole(columns, blocks, block * bits // 8, high=255, dtype=np.uint8)
    zeros = s.maybe(s.whole(columns, -(-blocks * bits // 8), high=255, dtype=np.uint8))
    operands = (
        s.floats(*s.shape(1, 2), depth),
        weights,
        s.floats(columns, blocks),
        zeros,
        None,
        s.maybe(s.floats(columns)),
    )
    level = s.pick(None, 1, 4, 4) if bits > 2 else None
    s.plain = level == 4  # it has integer kernels only for constant weights
    if bits == 4 and s.int(0, 3) == 0:
        # With g_idx, it ignores zero points that are packed.
        operands = (
            *operands[:3],
            s.maybe(s.floats(columns, blocks)),
            s.whole(depth, high=blocks - 1, dtype=np.int32),
            None,
        )
    s.node(*operands, K=depth, N=columns, bits=bits, block_size=block, accuracy_level=level)


@recipe(MS + "MatMulBnb4")
def matmul_by_levels(s):
    block, columns, depth = s.pick(16, 64), s.int(1, 70), s.int(1, 50)
    weights = s.whole((columns * depth + 1) // 2, high=255, dtype=np.uint8), s.floats(-(-columns * depth // block))
    s.node(s.floats(*s.shape(1, 2), depth), *weights, K=depth, N=columns, block_size=block, quant_type=s.flag())


@recipe(MS + "MoE", MS + "QMoE")
def mixture_of_experts(s):
    (tokens, experts), hidden, inner, s.plain = s.ints(2, 2, 5), s.pick(32, 64), s.pick(32, 96), True
    is_quantized = s.op_type == "QMoE"
    activation = "swiglu" if is_quantized else s.pick("swiglu", "relu", "gelu", "silu", "identity")
    attributes = {
        "k": s.int(1, experts),
        "normalize_routing_weights": is_quantized or s.flag(),
        "activation_type": activation,
    }
    if activation == "swiglu":
        attributes |= {
            "swiglu_fusion": 1,
            "swiglu_limit": s.maybe(2.0),
            "activation_alpha": s.maybe(1.7),
            "activation_beta": s.maybe(1.0),
        }
    if is_quantized:
        bits = s.pick(4, 8)  # with blocks of 8 bits, versions of ONNX Runtime differ from each other
        attributes |= {"expert_weight_bits": bits, "block_size": s.maybe(16) if bits == 4 else None}
    operands = [s.floats(*s.pick([], [1]), tokens, hidden), s.floats(tokens, experts)]
    for width, depth in ((inner * (1 + (activation == "swiglu")), hidden), (hidden, inner)):
        if is_quantized:
            blocks = [depth // 16] if attributes["block_size"] else []
            operands.append(s.whole(experts, width, depth * bits // 8, high=255, dtype=np.uint8))
            operands.append(s.floats(experts, width, *blocks, low=0.16 / 2**bits, high=0.8 / 2**bits))
        else:
            operands.append(s.floats(experts, width, depth) / np.float32(4))
        operands.append(s.maybe(s.floats(experts, width)))
    s.node(*operands, **attributes)


@recipe(MS + "LinearAttention")
def linear_attention(s):
    (batch, tokens, heads, group, size), rule = s.ints(5, 1, 3), s.pick("linear", "gated", "delta", "gated_delta")
    operands = [s.floats(batch, tokens, width * size) for width in (heads * group, heads, heads)]
    decay = s.floats(batch, tokens, heads * s.pick(1, size), low=-2, high=0) if "gated" in rule else None
    beta = s.floats(batch, tokens, heads, low=0, high=1) if "delta" in rule else None
    state = s.maybe(s.floats(batch, heads, size, size))
    s.node(*operands, state, decay, beta, q_num_heads=heads * group, kv_num_heads=heads, update_rule=rule, outputs=2)


@recipe(MS + "CausalConvWithState")
def causal_conv(s):
    batch, channels, tokens, past = s.ints(4, 1, 4)
    operands = s.floats(batch, channels, tokens), s.floats(channels, 1, past + 1), s.maybe(s.floats(channels))
    s.node(*operands, s.maybe(s.floats(batch, channels, past)), activation=s.maybe("silu"), outputs=2)
