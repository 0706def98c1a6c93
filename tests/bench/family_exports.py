"""Exports small transformers with seeded weights as they are served: open sizes, padding masks and caches.

It needs torch, transformers and onnxscript: python tests/bench/family_exports.py FOLDER [FAMILY...]
Each family is written by both of PyTorch's exporters, with inputs in NAME.0.npz, NAME.1.npz and so on.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers as hf

LAYERS, WIDTH, HEADS, VOCABULARY = 2, 64, 4, 200
TOKENS = {0: "batch", 1: "sequence"}
COMMON = {"num_hidden_layers": LAYERS, "hidden_size": WIDTH, "num_attention_heads": HEADS}
TEXT = COMMON | {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DENSE = {"intermediate_size": 2 * WIDTH}
GROUPED = DENSE | {"num_key_value_heads": 2}
EAGER = {"attn_implementation": "eager"}
BOTH_HALVES = {
    f"{half}_{name}": size
    for half in ("encoder", "decoder")
    for name, size in (("layers", LAYERS), ("attention_heads", HEADS), ("ffn_dim", 2 * WIDTH))
}


@dataclass
class Export:
    model: torch.nn.Module
    call: Callable
    feeds: list[dict]  # the first is traced
    axes: dict
    outputs: list[str]


class Positional(torch.nn.Module):
    def __init__(self, export: Export):
        super().__init__()
        self.model, self.call = export.model, export.call

    def forward(self, *inputs):
        return self.call(self.model, *inputs)


def seeded(kind, family, settings):
    """Initial weights are so small that every key would get the same share, and initial biases are 0."""
    torch.manual_seed(0)
    model = kind.from_config(hf.AutoConfig.for_model(family, **settings)).eval()
    for weight in model.parameters():
        weight.add_(torch.randn_like(weight) * 0.1)
    return model


def padding(lengths, total, side):
    shown = torch.arange(total) < torch.tensor(lengths)[:, None]
    return (shown.flip(1) if side == "left" else shown).long()


def ids(batch, length):
    return torch.randint(3, VOCABULARY, (batch, length))


def cache_of(tensors):
    cache = hf.DynamicCache()
    for layer in range(len(tensors) // 2):
        cache.update(tensors[2 * layer], tensors[2 * layer + 1], layer)
    return cache


def tensors_of(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def cache_names(prefix):
    return [f"{prefix}.{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


def decoder(family, positions=True, **settings):
    model = seeded(hf.AutoModelForCausalLM, family, TEXT | settings)
    shapes = [each.shape for each in tensors_of(model(ids(1, 2), past_key_values=hf.DynamicCache()).past_key_values)]

    def feed(lengths, past, new):
        mask = padding(lengths, past + new, "left")
        inputs = {"input_ids": ids(len(lengths), new), "attention_mask": mask}
        if positions:
            inputs["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)[:, past:]
        cache = [torch.randn(len(lengths), shape[1], past, shape[3]) for shape in shapes]
        return inputs | dict(zip(cache_names("past"), cache, strict=True))

    def call(model, tokens, mask, *rest):
        extra = {"position_ids": rest[0]} if positions else {}
        result = model(tokens, attention_mask=mask, past_key_values=cache_of(rest[positions:]), use_cache=True, **extra)
        return result.logits, *tensors_of(result.past_key_values)

    feeds = [feed([8, 4], 5, 3), feed([7, 2, 0], 0, 7), feed([13, 9], 12, 1), feed([1], 0, 1), feed([301], 300, 1)]
    axes = {"input_ids": TOKENS, "attention_mask": {0: "batch", 1: "total"}, "position_ids": TOKENS}
    axes |= dict.fromkeys(cache_names("past"), {0: "batch", 2: "past"})  # noqa: RUF024
    return Export(model, call, feeds, axes, ["logits", *cache_names("present")])


def encoder(family, kind=hf.AutoModel, **settings):
    def feed(lengths, total):
        return {"input_ids": ids(len(lengths), total), "attention_mask": padding(lengths, total, "right")}

    def call(model, tokens, mask):
        return (model(input_ids=tokens, attention_mask=mask).last_hidden_state,)

    feeds = [feed([9, 4], 9), feed([21, 0, 1], 21), feed([1], 1), feed([128, 70], 128)]
    axes = {"input_ids": TOKENS, "attention_mask": TOKENS}
    return Export(seeded(kind, family, TEXT | settings), call, feeds, axes, ["hidden"])


def translator(family, **settings):
    """Both halves of an encoder-decoder, without a cache."""

    def feed(lengths, total, targets):
        mask = padding(lengths, total, "right")
        return {"input_ids": ids(len(mask), total), "attention_mask": mask, "target_ids": ids(len(mask), targets)}

    def call(model, tokens, mask, targets):
        return (model(tokens, attention_mask=mask, decoder_input_ids=targets, use_cache=False).last_hidden_state,)

    feeds = [feed([9, 4], 9, 5), feed([21, 0, 1], 21, 1), feed([128, 70], 128, 40)]
    axes = {"input_ids": TOKENS, "attention_mask": TOKENS, "target_ids": {0: "batch", 1: "targets"}}
    return Export(seeded(hf.AutoModel, family, TEXT | settings), call, feeds, axes, ["hidden"])


def signal(family, shape, **settings):
    """Pictures or sound, of any batch size."""
    model = seeded(hf.AutoModel, family, settings)
    feeds = [{"values": torch.randn(batch, *shape)} for batch in (2, 1, 3)]
    part = model.encoder if model.config.is_encoder_decoder else model
    return Export(part, lambda model, x: (model(x).last_hidden_state,), feeds, {"values": {0: "batch"}}, ["hidden"])


PICTURE = COMMON | DENSE | {"image_size": 64, "patch_size": 8}
FAMILIES = {
    "gpt2": partial(decoder, "gpt2"),
    "opt": partial(decoder, "opt", ffn_dim=2 * WIDTH, word_embed_proj_dim=WIDTH),
    "llama": partial(decoder, "llama", **GROUPED),
    "llama_eager": partial(decoder, "llama", **GROUPED, **EAGER),
    "mistral": partial(decoder, "mistral", **GROUPED, sliding_window=6),
    "qwen2": partial(decoder, "qwen2", positions=False, **GROUPED),
    "qwen3": partial(decoder, "qwen3", **GROUPED, head_dim=32),
    "gemma2": partial(decoder, "gemma2", **GROUPED, **EAGER, head_dim=16, sliding_window=6),
    "phi": partial(decoder, "phi", **DENSE),
    "phi3": partial(decoder, "phi3", **GROUPED),
    "gpt_neox": partial(decoder, "gpt_neox", **DENSE),
    "gptj": partial(decoder, "gptj", rotary_dim=8),
    "cohere": partial(decoder, "cohere", **GROUPED),
    "falcon": partial(decoder, "falcon"),
    "bloom": partial(decoder, "bloom", positions=False),
    "mpt": partial(decoder, "mpt", positions=False),
    "gemma3": partial(decoder, "gemma3_text", **GROUPED, head_dim=16, sliding_window=6),
    "olmo2": partial(decoder, "olmo2", **GROUPED),
    "granite": partial(decoder, "granite", **GROUPED),
    "stablelm": partial(decoder, "stablelm", **GROUPED),
    "bigcode": partial(decoder, "gpt_bigcode"),
    "gpt_neo": partial(decoder, "gpt_neo", attention_types=[[["global", "local"], 1]], window_size=6),
    "codegen": partial(decoder, "codegen", rotary_dim=8),
    "roberta": partial(encoder, "roberta", **DENSE),
    "albert": partial(encoder, "albert", **DENSE),
    "roformer": partial(encoder, "roformer", **DENSE),
    "bert": partial(encoder, "bert", **DENSE),
    "bert_eager": partial(encoder, "bert", **DENSE, **EAGER),
    "mpnet": partial(encoder, "mpnet", **DENSE),
    "modernbert": partial(encoder, "modernbert", **DENSE, local_attention=8, cls_token_id=1, sep_token_id=2),
    "deberta": partial(encoder, "deberta-v2", **DENSE, relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "clip_text": partial(encoder, "clip_text_model", **DENSE, max_position_embeddings=128),
    "t5": partial(translator, "t5", d_kv=16, d_ff=2 * WIDTH, num_layers=LAYERS),
    "bart": partial(translator, "bart", **BOTH_HALVES),
    "vit": partial(signal, "vit", (3, 64, 64), **PICTURE),
    "swin": partial(signal, "swin", (3, 64, 64), image_size=64, embed_dim=32, depths=[2], num_heads=[2], window_size=4),
    "whisper": partial(signal, "whisper", (80, 100), d_model=WIDTH, max_source_positions=50, **BOTH_HALVES),
}


def write(export: Export, path: Path, dynamo: bool):
    feeds = [{name: tensor.contiguous() for name, tensor in feed.items()} for feed in export.feeds]
    axes = {name: export.axes[name] for name in feeds[0]}
    how = {"dynamic_shapes": (tuple(axes.values()),)} if dynamo else {"dynamic_axes": axes, "opset_version": 17}
    names = {"input_names": list(axes), "output_names": export.outputs}
    inputs = tuple(feeds[0].values())
    torch.onnx.export(Positional(export).eval(), inputs, path, dynamo=dynamo, external_data=False, **names, **how)
    for number, feed in enumerate(feeds):
        np.savez(path.with_suffix(f".{number}.npz"), **{name: tensor.numpy() for name, tensor in feed.items()})


def main(folder: Path, families: list[str]):
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for family in families or FAMILIES:
        for exporter in ("script", "dynamo"):
            try:
                write(FAMILIES[family](), folder / f"{family}_{exporter}.onnx", exporter == "dynamo")
            except Exception as error:  # neither exporter takes every family
                print(f"{family} by {exporter} is not exported: {str(error)[:200]}", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
