"""Writing a model in Hugging Face's format, where it has a counterpart there."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from cubemt.checkpoints import native
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.folder import read_json
from cubemt.checkpoints.huggingface import FAMILIES, Family, read_settings
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.errors import ModelError
from cubemt.models.config import TransformerConfig

_ACTIVATION_NAMES = {"relu": "relu", "gelu": "gelu", "gelu_tanh": "gelu_new", "silu": "swish"}


def _write_marian_files(checkpoint: Checkpoint, config: TransformerConfig, folder: Path) -> None:
    """Describe a model trained from scratch as a Marian model."""
    if config.pre_norm:
        raise ModelError("Marian has no pre-norm layers; train with `pre_norm = false` to export")
    tokenizer = checkpoint.tokenizer
    tokens = {
        "decoder_start_token_id": tokenizer.bos_id,
        "pad_token_id": tokenizer.bos_id,
        "eos_token_id": tokenizer.eos_id,
        "forced_eos_token_id": tokenizer.eos_id,
    }
    shape: dict[str, Any] = {
        "model_type": "marian",
        "architectures": ["MarianMTModel"],
        "is_encoder_decoder": True,
        "vocab_size": config.source_vocab_size,
        "decoder_vocab_size": config.target_vocab_size,
        "d_model": config.width,
        "max_position_embeddings": config.max_length,
        "activation_function": _ACTIVATION_NAMES[config.activation],
        "scale_embedding": config.scale_embeddings,
        "dropout": config.dropout,
    }
    for stack in ("encoder", "decoder"):
        shape[f"{stack}_layers"] = getattr(config, f"{stack}_layers")
        shape[f"{stack}_ffn_dim"] = getattr(config, f"{stack}_feed_forward")
        shape[f"{stack}_attention_heads"] = config.heads
    search = {
        "num_beams": 4,
        "early_stopping": checkpoint.stops_early,
        "max_length": config.max_length,
    }
    bans = {"bad_words_ids": [[tokenizer.bos_id]], "renormalize_logits": True}
    frame = tokenizer.frame(None, None)
    special = {
        "</s>": tokenizer.eos_id,
        "<unk>": tokenizer.source.unknown,
        "<pad>": tokenizer.bos_id,
    }
    files: dict[str, dict[str, Any]] = {
        "config.json": shape | tokens,
        "generation_config.json": tokens | search | bans,
        "vocab.json": dict(
            sorted((tokenizer.source.ids | special).items(), key=lambda item: item[1])
        ),
        "tokenizer_config.json": {
            "tokenizer_class": "MarianTokenizer",
            "source_lang": frame.source,
            "target_lang": frame.target,
            "model_max_length": config.max_length,
        },
    }
    for name, content in files.items():
        native.write_json(folder / name, content)
    for side in ("source", "target"):
        shutil.copyfile(checkpoint.folder / native.VOCABULARY, folder / f"{side}.spm")


def _stored_tensors(
    checkpoint: Checkpoint, config: TransformerConfig, family: Family
) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for ours, parts in family.names(config).items():
        tensors |= dict(zip(parts, checkpoint.tensors[ours]().chunk(len(parts)), strict=True))
    tables = {f"{family.prefix}shared.weight": "source_embedding.weight"}
    if not config.shared_embeddings:
        tables = {
            f"{family.prefix}encoder.embed_tokens.weight": "source_embedding.weight",
            f"{family.prefix}decoder.embed_tokens.weight": "target_embedding.weight",
        }
    if not config.tied_output:
        tables["lm_head.weight"] = "lm_head.weight"
    tensors |= {name: checkpoint.tensors[ours]() for name, ours in tables.items()}
    if family is FAMILIES["marian"]:
        bias = (
            checkpoint.tensors["lm_head.bias"]()
            if config.output_bias
            else torch.zeros(config.target_vocab_size)
        )
        tensors["final_logits_bias"] = bias[None]
    return {name: tensor.to(torch.float32, copy=True) for name, tensor in tensors.items()}


def _write(checkpoint: Checkpoint, config: TransformerConfig, folder: Path) -> None:
    origin = checkpoint.folder
    if (origin / native.VOCABULARY).exists():
        _write_marian_files(checkpoint, config, folder)
    else:
        native.copy_pretrained_files(native.pretrained_files(origin), folder)
        settings = read_json(folder / "config.json")
        settings |= {key: "float32" for key in ("dtype", "torch_dtype") if key in settings}
        (folder / "config.json").write_text(json.dumps(settings, indent=2))
    tensors = _stored_tensors(checkpoint, config, FAMILIES[read_settings(folder)["model_type"]])
    save_file(tensors, folder / native.WEIGHTS, {"format": "pt"})
    shutil.copymode(folder / "config.json", folder / native.WEIGHTS)


def export(model: str | os.PathLike[str], output: str | os.PathLike[str]) -> None:
    """Write a model to a new or empty folder, for transformers and CTranslate2."""
    output = Path(output).resolve()
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise ModelError(f"{output} already exists; export to a new or empty folder")
    checkpoint = open_checkpoint(model)
    config = checkpoint.config
    if not isinstance(config, TransformerConfig) or config.relation.layers:
        raise ModelError("RNNsearch and relation layers have no counterpart in transformers")
    output.parent.mkdir(parents=True, exist_ok=True)
    # A folder that is there stays there: it may be a mount point, or where the user stands.
    existed = output.exists()
    place = output if existed else output.parent
    with tempfile.TemporaryDirectory(dir=place, prefix=".export-") as scratch:
        (staged := Path(scratch) / "model").mkdir()
        _write(checkpoint, config, staged)
        if existed:
            for path in [*staged.iterdir()]:
                path.rename(output / path.name)
        else:
            staged.rename(output)
