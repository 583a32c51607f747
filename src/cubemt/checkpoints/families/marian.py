"""Marian, the family of the OPUS-MT models. A Transformer trained from scratch exports as one."""

import shutil
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from cubemt.checkpoints.families.bart import BartStyle, bart_config
from cubemt.checkpoints.families.base import ACTIVATIONS, Settings
from cubemt.checkpoints.folder import Tensors, read_json, write_json
from cubemt.errors import ModelError
from cubemt.models.config import TransformerConfig
from cubemt.text.languages import short_code
from cubemt.text.tokenizer import LanguageTokens, Tokenizer
from cubemt.text.vocabulary import SentencePieceVocabulary

_BIAS = "final_logits_bias"  # [1, vocab_size]


def _single_language(code: str | None) -> dict[str, LanguageTokens]:
    """OPUS-MT also names groups (`roa`, `ROMANCE`, `de+nl`), whose members it does not list."""
    return {code: LanguageTokens()} if code and len(short_code(code)) == 2 else {}


class Marian(BartStyle):
    titles = ("Marian",)
    model_types = ("marian",)

    def tokenizer(self, folder: Path, settings: Settings) -> Tokenizer:
        options = read_json(folder / "tokenizer_config.json", optional=True)
        source_ids = target_ids = read_json(folder / "vocab.json")
        if options.get("separate_vocabs"):
            target_ids = read_json(folder / "target_vocab.json")
        tags = [piece for piece in source_ids if piece.startswith(">>") and piece.endswith("<<")]
        targets = {tag[2:-2]: LanguageTokens(before=(source_ids[tag],)) for tag in tags}
        return Tokenizer(
            SentencePieceVocabulary(folder / "source.spm", source_ids, tags),
            SentencePieceVocabulary(folder / "target.spm", target_ids, tags),
            bos_id=settings["decoder_start_token_id"],
            eos_id=settings["eos_token_id"],
            sources=_single_language(options.get("source_lang")),
            targets=targets or _single_language(options.get("target_lang")),
        )

    def config(self, settings: Settings, tokenizer: Tokenizer) -> TransformerConfig:
        settings = {"activation_function": "gelu", "scale_embedding": False, **settings}
        shared = settings.get("share_encoder_decoder_embeddings", True)
        target_vocab_size = settings["vocab_size"]
        if not shared:
            target_vocab_size = settings.get("decoder_vocab_size") or target_vocab_size
        pad_id = settings["pad_token_id"]
        return replace(
            bart_config(settings),
            target_vocab_size=target_vocab_size,
            shared_embeddings=shared,
            banned_ids=(pad_id,) if pad_id < target_vocab_size else (),
            zero_id=pad_id if pad_id == tokenizer.bos_id else None,
            pre_norm=False,
            positions="marian",
        )

    def import_tensors(
        self, stored: Tensors, config: TransformerConfig
    ) -> tuple[Tensors, TransformerConfig]:
        tensors, config = super().import_tensors(stored, config)
        tensors["lm_head.bias"] = lambda: stored[_BIAS]().flatten()
        return tensors, replace(config, output_bias=_BIAS in stored)

    def export_tensors(self, tensors: Tensors, config: TransformerConfig) -> dict[str, Tensor]:
        if config.output_bias:
            bias = tensors["lm_head.bias"]()
        else:
            bias = torch.zeros(config.target_vocab_size)
        return super().export_tensors(tensors, config) | {_BIAS: bias[None]}


def _token_settings(tokenizer: Tokenizer) -> Settings:
    return {
        "decoder_start_token_id": tokenizer.bos_id,
        "pad_token_id": tokenizer.bos_id,
        "eos_token_id": tokenizer.eos_id,
        "forced_eos_token_id": tokenizer.eos_id,
    }


def write_settings(
    folder: Path, config: TransformerConfig, tokenizer: Tokenizer, stops_early: bool
) -> None:
    """Describe a model trained from scratch as a Marian model."""
    if config.pre_norm:
        raise ModelError("Marian has no pre-norm layers; train with `pre_norm = false` to export")
    activation = next(name for name, own in ACTIVATIONS.items() if own == config.activation)
    shape = {
        "model_type": "marian",
        "architectures": ["MarianMTModel"],
        "is_encoder_decoder": True,
        "vocab_size": config.source_vocab_size,
        "decoder_vocab_size": config.target_vocab_size,
        "d_model": config.width,
        "max_position_embeddings": config.max_length,
        "activation_function": activation,
        "scale_embedding": config.scale_embeddings,
        "dropout": config.dropout,
        "encoder_layers": config.encoder_layers,
        "encoder_ffn_dim": config.encoder_feed_forward,
        "encoder_attention_heads": config.heads,
        "decoder_layers": config.decoder_layers,
        "decoder_ffn_dim": config.decoder_feed_forward,
        "decoder_attention_heads": config.heads,
    }
    search = {
        "num_beams": 4,
        "early_stopping": stops_early,
        "max_length": config.max_length,
        "bad_words_ids": [[tokenizer.bos_id]],
        "renormalize_logits": True,
    }
    write_json(folder / "config.json", shape | _token_settings(tokenizer))
    write_json(folder / "generation_config.json", _token_settings(tokenizer) | search)


def write_tokenizer(folder: Path, tokenizer: Tokenizer, vocabulary: Path, max_length: int) -> None:
    """Write Marian's files for one SentencePiece `vocabulary` that serves both sides."""
    ids = tokenizer.source.ids | {
        "</s>": tokenizer.eos_id,
        "<unk>": tokenizer.source.unk_id,
        "<pad>": tokenizer.bos_id,
    }
    write_json(folder / "vocab.json", dict(sorted(ids.items(), key=lambda item: item[1])))
    frame = tokenizer.frame(None, None)
    options = {
        "tokenizer_class": "MarianTokenizer",
        "source_lang": frame.source,
        "target_lang": frame.target,
        "model_max_length": max_length,
    }
    write_json(folder / "tokenizer_config.json", options)
    for side in ("source", "target"):
        shutil.copyfile(vocabulary, folder / f"{side}.spm")
