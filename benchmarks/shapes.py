"""What a model's shape alone says about its speed."""

import json
import time
from pathlib import Path

import torch
from torch import nn

from cubemt.backends.cpu.modules.engine import Engine
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.models import build_model
from cubemt.models.base import initialise
from cubemt.models.layers import Linear
from cubemt.models.replacing import replace_modules

OPUS_WORDS = 58_101


def write_opus_shaped(folder: Path) -> None:
    """Save a Marian model of OPUS-MT's shape, with random weights and T5's word pieces."""
    import transformers

    vocabulary = open_checkpoint("google-t5/t5-small").tokenizer.source
    pieces = ["</s>", "<unk>", *vocabulary.ids]
    pieces += [f"▁unused{number}" for number in range(OPUS_WORDS - 1 - len(pieces))] + ["<pad>"]
    folder.mkdir()
    (ids := folder / "vocab.json").write_text(json.dumps({p: n for n, p in enumerate(pieces)}))
    path = str(vocabulary.path)
    transformers.MarianTokenizer(path, path, str(ids)).save_pretrained(folder)
    sides = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
    config = transformers.MarianConfig(
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sides.items()},
        vocab_size=OPUS_WORDS,
        d_model=512,
        activation_function="swish",
        scale_embedding=True,
        max_position_embeddings=512,
        pad_token_id=OPUS_WORDS - 1,
        decoder_start_token_id=OPUS_WORDS - 1,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    transformers.MarianMTModel(config).save_pretrained(folder)


def peak_rate() -> float:
    """Int8 multiply-adds a second on one core, for a product that stays in the cache."""
    initialise(layer := Linear(2048, 256))
    leaf, x = (
        replace_modules(layer.requires_grad_(False), Engine().replacements()),
        torch.randn(96, 2048),
    )

    def once() -> float:
        started = time.perf_counter()
        leaf(x)
        return time.perf_counter() - started

    return 96 * layer.weight.numel() / min(once() for _ in range(200))


def multiply_adds(model: str | Path, source_tokens: int, rows: int) -> int:
    """What the matrix products need, with the whole output layer."""
    network = build_model(open_checkpoint(model).config)
    total = rows * network.lm_head.weight.numel()
    for name, module in network.named_modules():
        if isinstance(module, Linear | nn.GRU):
            encodes = name.startswith(("encoder", "relations", "keys")) or "keys_values" in name
            size = sum(own.numel() for own in module.parameters(False) if own.ndim == 2)
            total += size * (source_tokens if encodes else rows) * (name != "first_state")
    return total
