"""What a model's shape alone says about its speed."""

import json
from pathlib import Path

import torch
from common import seconds
from torch import nn

from cubemt.backends.cpu.backend import Int8Backend
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.models import build_model
from cubemt.models.base import initialise
from cubemt.models.layers import Linear
from cubemt.models.replacing import replace_modules
from cubemt.text.vocabulary import SentencePieceVocabulary

OPUS_VOCAB_SIZE = 58_101


def write_opus_shaped(folder: Path) -> None:
    """Save a Marian model of OPUS-MT's shape, with random weights and T5's subwords."""
    import transformers

    vocabulary = open_checkpoint("google-t5/t5-small").tokenizer.source
    assert isinstance(vocabulary, SentencePieceVocabulary)
    pieces = ["</s>", "<unk>", *vocabulary.ids]
    pieces += [f"▁unused{number}" for number in range(OPUS_VOCAB_SIZE - 1 - len(pieces))] + [
        "<pad>"
    ]
    folder.mkdir()
    ids = folder / "vocab.json"
    ids.write_text(json.dumps({piece: number for number, piece in enumerate(pieces)}))
    path = str(vocabulary.path)
    transformers.MarianTokenizer(path, path, str(ids)).save_pretrained(folder)
    config = transformers.MarianConfig(
        encoder_layers=6,
        decoder_layers=6,
        encoder_attention_heads=8,
        decoder_attention_heads=8,
        encoder_ffn_dim=2048,
        decoder_ffn_dim=2048,
        vocab_size=OPUS_VOCAB_SIZE,
        d_model=512,
        activation_function="swish",
        scale_embedding=True,
        max_position_embeddings=512,
        pad_token_id=OPUS_VOCAB_SIZE - 1,
        decoder_start_token_id=OPUS_VOCAB_SIZE - 1,
        eos_token_id=0,
    )
    torch.manual_seed(0)
    transformers.MarianMTModel(config).save_pretrained(folder)


def peak_rate() -> float:
    """Int8 multiply-adds a second on one core, for a product that stays in the cache."""
    layer = Linear(2048, 256)
    initialise(layer)
    quantised = replace_modules(layer.requires_grad_(False), Int8Backend().replacements())
    inputs = torch.randn(96, 2048)
    fastest = min(seconds(quantised, inputs) for _ in range(200))
    return len(inputs) * layer.weight.numel() / fastest


def multiply_adds(model: str | Path, source_tokens: int, decoder_rows: int) -> int:
    """What the matrix products need, with the whole LM head."""
    network = build_model(open_checkpoint(model).config)
    total = decoder_rows * network.lm_head.weight.numel()
    for name, module in network.named_modules():
        if not isinstance(module, Linear | nn.GRU) or name == "first_state":  # once a sentence
            continue
        on_source = name.startswith(("encoder", "relations", "keys")) or name.endswith("kv_proj")
        weights = module.parameters(recurse=False)
        size = sum(weight.numel() for weight in weights if weight.ndim == 2)
        total += size * (source_tokens if on_source else decoder_rows)
    return total
