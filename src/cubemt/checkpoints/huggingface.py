"""Reading T5, Marian and M2M100 checkpoints as cubemt's one Transformer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from cubemt.checkpoints import tokenizers
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.folder import Tensors, open_tensors, read_json
from cubemt.checkpoints.names import Names, bart_names, t5_names
from cubemt.checkpoints.tokenizers import Settings
from cubemt.errors import ModelError
from cubemt.models.config import Activation, TransformerConfig
from cubemt.text.tokenizer import Tokenizer

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "silu",
    "silu": "silu",
    "gated-gelu": "gated_gelu_tanh",
}
_T5_SENTINELS = 100


def _activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise ModelError(f"the activation {name!r} is not supported")
    return _ACTIVATIONS[name]


def _t5_config(settings: Settings, tokenizer: Tokenizer) -> TransformerConfig:
    words = settings["vocab_size"]
    scaled = settings.get("scale_decoder_outputs", settings.get("tie_word_embeddings", True))
    sentinels = _T5_SENTINELS * ("<extra_id_0>" not in getattr(tokenizer.target, "special", ()))
    return TransformerConfig(
        source_vocab_size=words,
        target_vocab_size=words,
        banned_ids=tuple(range(tokenizer.target.size + sentinels, words)),
        width=settings["d_model"],
        encoder_layers=settings["num_layers"],
        decoder_layers=settings.get("num_decoder_layers") or settings["num_layers"],
        heads=settings["num_heads"],
        head_size=settings["d_kv"],
        encoder_feed_forward=settings["d_ff"],
        decoder_feed_forward=settings["d_ff"],
        activation=_activation(settings.get("feed_forward_proj", "relu")),
        norm="rms",
        norm_epsilon=settings.get("layer_norm_epsilon", 1e-6),
        bias=False,
        scale_embeddings=False,
        scale_attention=False,
        scale_output=bool(scaled) and settings["model_type"] != "mt5",
        positions="relative",
        relative_buckets=settings.get("relative_attention_num_buckets", 32),
        relative_distance=settings.get("relative_attention_max_distance", 128),
    )


def _m2m100_config(settings: Settings, tokenizer: Tokenizer) -> TransformerConfig:
    heads = settings["encoder_attention_heads"]
    if settings["decoder_attention_heads"] != heads:
        raise ModelError("an encoder and a decoder with different head counts are not supported")
    return TransformerConfig(
        source_vocab_size=settings["vocab_size"],
        target_vocab_size=settings["vocab_size"],
        width=settings["d_model"],
        max_length=settings.get("max_position_embeddings", 1024),
        encoder_layers=settings["encoder_layers"],
        decoder_layers=settings["decoder_layers"],
        heads=heads,
        head_size=settings["d_model"] // heads,
        encoder_feed_forward=settings["encoder_ffn_dim"],
        decoder_feed_forward=settings["decoder_ffn_dim"],
        activation=_activation(settings.get("activation_function", "relu")),
        scale_embeddings=settings.get("scale_embedding", True),
        positions="m2m100",
    )


def _marian_config(settings: Settings, tokenizer: Tokenizer) -> TransformerConfig:
    settings = {"activation_function": "gelu", "scale_embedding": False, **settings}
    shared = settings.get("share_encoder_decoder_embeddings", True)
    own_size = None if shared else settings.get("decoder_vocab_size")
    target_words, pad = own_size or settings["vocab_size"], settings["pad_token_id"]
    return replace(
        _m2m100_config(settings, tokenizer),
        target_vocab_size=target_words,
        shared_embeddings=shared,
        banned_ids=(pad,) if pad < target_words else (),
        zero_id=pad if pad == tokenizer.bos_id else None,
        output_bias=True,
        pre_norm=False,
        positions="marian",
    )


@dataclass(frozen=True)
class Family:
    tokenizer: Callable[[Path, Settings], Tokenizer]
    config: Callable[[Settings, Tokenizer], TransformerConfig]
    names: Callable[[TransformerConfig], Names]
    prefix: str  # of the embeddings' names


_T5 = Family(tokenizers.t5_tokenizer, _t5_config, t5_names, "")
FAMILIES = {
    "t5": _T5,
    "mt5": _T5,
    "marian": Family(tokenizers.marian_tokenizer, _marian_config, bart_names, "model."),
    "m2m_100": Family(tokenizers.m2m100_tokenizer, _m2m100_config, bart_names, "model."),
}


def read_settings(folder: Path) -> Settings:
    """Return config.json, with the generation settings laid over it."""
    settings = read_json(folder / "config.json")
    generation = read_json(folder / "generation_config.json", optional=True)
    settings |= {key: value for key, value in generation.items() if value is not None}
    if isinstance(settings.get("eos_token_id"), list):
        settings["eos_token_id"] = settings["eos_token_id"][0]
    if settings.get("model_type") not in FAMILIES:
        raise ModelError(
            f"{folder} holds a model of type {settings.get('model_type')!r}; "
            "cubemt reads T5, Marian, M2M100 and NLLB models, and its own"
        )
    return settings


def _join(stored: Tensors, names: list[str]) -> Tensor:
    parts = [stored[name]() for name in names]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _tables(stored: Tensors, prefix: str, config: TransformerConfig) -> tuple[Names, bool, bool]:
    """Find the embeddings and the output matrix, which may be stored under any of their tied
    names. Also tell whether the embeddings are shared, and whether the output is tied."""
    common, head = f"{prefix}shared.weight", "lm_head.weight"
    encoder, decoder = (f"{prefix}{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))

    def first_of(*names: str) -> str:
        return next((name for name in names if name in stored), names[0])

    def same(one: str, other: str) -> bool:
        return one == other or torch.equal(stored[one](), stored[other]())

    source = first_of(encoder, common, decoder, head)
    target = first_of(decoder, source) if config.shared_embeddings else first_of(decoder, head)
    output = first_of(head, target)
    names = {"source_embedding": source, "target_embedding": target, "lm_head": output}
    table = {f"{ours}.weight": [name] for ours, name in names.items()}
    return table, same(source, target), same(target, output)


def read_huggingface(folder: Path) -> Checkpoint:
    settings = read_settings(folder)
    family = FAMILIES[settings["model_type"]]
    tokenizer = family.tokenizer(folder, settings)
    config = family.config(settings, tokenizer)
    stored = open_tensors(folder)
    tables, shared, tied = _tables(stored, family.prefix, config)
    has_bias = config.output_bias and "final_logits_bias" in stored
    config = replace(config, shared_embeddings=shared, tied_output=tied, output_bias=has_bias)
    names = family.names(config) | tables
    tensors: Tensors = {ours: partial(_join, stored, parts) for ours, parts in names.items()}
    tensors["lm_head.bias"] = lambda: stored["final_logits_bias"]().flatten()
    tasks = (settings.get("task_specific_params") or {}).items()
    stops = [task.get("early_stopping") for name, task in tasks if name.startswith("translation")]
    return Checkpoint(
        folder, config, tokenizer, tensors, True in (*stops, settings.get("early_stopping"))
    )
