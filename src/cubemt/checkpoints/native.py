"""cubemt's own model folder.

cubemt.json          the format version, the network's shape and the language pair
model.safetensors    the weights; its header holds what was measured of them
vocabulary.model     the SentencePiece vocabulary of a model trained from scratch, or
pretrained/          the settings and tokeniser of the Hugging Face model that it came from
shortlist.safetensors    for some self-normalised models, the words worth scoring
"""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from cubemt.checkpoints import stored_names
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.folder import open_tensors, read_json
from cubemt.checkpoints.huggingface import FAMILIES, read_settings
from cubemt.errors import ModelError, first_line
from cubemt.models.config import ModelConfig, RelationConfig, RNNSearchConfig, TransformerConfig
from cubemt.models.shortlist import Shortlist
from cubemt.text.files import replacing
from cubemt.text.tokenizer import LanguageTokens, Tokenizer
from cubemt.text.vocabulary import SentencePieceVocabulary

FORMAT = 1
DESCRIPTION, WEIGHTS, VOCABULARY, PRETRAINED = (
    "cubemt.json",
    "model.safetensors",
    "vocabulary.model",
    "pretrained",
)
SHORTLIST = "shortlist.safetensors"
_PRETRAINED_FILES = (
    "*config.json",
    "*vocab.json",
    "*tokens*.json",
    "tokenizer.json",
    "*.spm",
    "*.model",
)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def check_format(facts: Mapping[str, Any], path: Path) -> None:
    if facts.get("format") != FORMAT:
        raise ModelError(
            f"{path} has format {facts.get('format')}, and this cubemt reads format {FORMAT}"
        )


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """Replace a file with tensors and JSON facts about them, all at once."""
    renamed = stored_names.tensors_to_store(tensors)
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in renamed.items()}
    try:
        with replacing(path) as temporary:
            mode = temporary.stat().st_mode
            save_file(stored, temporary, {"cubemt": json.dumps({"format": FORMAT, **facts})})
            temporary.chmod(mode)
    except SafetensorError as error:
        raise ModelError(f"{path} could not be written: {first_line(error)}") from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    return stored_names.tensors_from_store(load_file(path))


def read_facts(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["cubemt"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is corrupt: {first_line(error)}") from None
    check_format(facts, path)
    return facts


def copy_tokenizer(origin: Path, folder: Path) -> None:
    """Give a folder the tokeniser files of a model of either kind."""
    if (origin / VOCABULARY).exists():
        shutil.copyfile(origin / VOCABULARY, folder / VOCABULARY)
    else:
        copy_pretrained_files(pretrained_files(origin), folder / PRETRAINED)


def pretrained_files(folder: Path) -> Path:
    """Where a Hugging Face model, or one fine-tuned from it, keeps its settings and tokeniser."""
    return folder / PRETRAINED if (folder / DESCRIPTION).exists() else folder


def copy_pretrained_files(origin: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for path in {path for pattern in _PRETRAINED_FILES for path in origin.glob(pattern)}:
        shutil.copyfile(path, folder / path.name)


def read_tokenizer(folder: Path, source: str, target: str) -> Tokenizer:
    if (folder / VOCABULARY).exists():
        vocabulary = SentencePieceVocabulary(folder / VOCABULARY)
        start, end = vocabulary.size, 0  # the start token follows the vocabulary, as in Marian
        return Tokenizer(
            vocabulary,
            vocabulary,
            start,
            end,
            {source: LanguageTokens()},
            {target: LanguageTokens()},
        )
    settings = read_settings(folder / PRETRAINED)
    tokenizer = FAMILIES[settings["model_type"]].tokenizer(folder / PRETRAINED, settings)
    return replace(tokenizer, usual_pair=(source, target))


def write_description(
    folder: Path, config: ModelConfig, source: str, target: str, stops_early: bool
) -> None:
    facts = {"format": FORMAT, "source": source, "target": target, "stops_early": stops_early}
    write_json(
        folder / DESCRIPTION, facts | {"model": stored_names.settings_to_store(asdict(config))}
    )


def _with_tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()
    }


def config_from(stored: Mapping[str, Any]) -> ModelConfig:
    fields = _with_tuples(stored_names.settings_from_store(stored))
    fields["relation"] = RelationConfig(**_with_tuples(fields["relation"]))
    return (RNNSearchConfig if fields["architecture"] == "rnnsearch" else TransformerConfig)(
        **fields
    )


def read_description(folder: Path) -> Checkpoint:
    """Open a folder without its weights."""
    facts = read_json(folder / DESCRIPTION)
    check_format(facts, folder / DESCRIPTION)
    tokenizer = read_tokenizer(folder, facts["source"], facts["target"])
    return Checkpoint(folder, config_from(facts["model"]), tokenizer, {}, facts["stops_early"])


def write_shortlist(folder: Path, shortlist: Shortlist, facts: Mapping[str, Any]) -> None:
    tensors = {name: torch.from_numpy(array) for name, array in vars(shortlist).items()}
    write_tensors(folder / SHORTLIST, tensors, facts)


def _read_shortlist(path: Path, config: ModelConfig) -> Shortlist | None:
    if not path.exists():
        return None
    read_facts(path)
    shortlist = Shortlist(**{name: own.numpy().copy() for name, own in load_file(path).items()})
    if config.source_vocab_size != config.target_vocab_size or not shortlist.fits(
        config.target_vocab_size
    ):
        raise ModelError(f"{path} is corrupt, or belongs to another model")
    return shortlist


def read_native(folder: Path) -> Checkpoint:
    if not (folder / WEIGHTS).exists():
        raise ModelError(f"{folder} has no {WEIGHTS}; training writes it at the first validation")
    checkpoint, facts = read_description(folder), read_facts(folder / WEIGHTS)
    return replace(
        checkpoint,
        tensors=stored_names.tensors_from_store(open_tensors(folder)),
        mean_abs_log_z=facts.get("mean_abs_log_z"),
        shortlist=_read_shortlist(folder / SHORTLIST, checkpoint.config),
    )
