"""What a pretrained family must say to be read as cubemt's one Transformer, and written back."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cubemt.checkpoints.families.names import Names
from cubemt.checkpoints.folder import Tensors
from cubemt.errors import ModelError
from cubemt.models.config import Activation, TransformerConfig
from cubemt.text.tokenizer import Tokenizer

Settings = dict[str, Any]  # Hugging Face's config.json and generation_config.json

# By Hugging Face's names. Export uses the first name that an activation has.
ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "swish": "silu",
    "silu": "silu",
    "gated-gelu": "gated_gelu_tanh",
}
_LM_HEAD = "lm_head.weight"


def read_activation(name: str) -> Activation:
    if name not in ACTIVATIONS:
        raise ModelError(f"the activation {name!r} is not supported")
    return ACTIVATIONS[name]


def _join(stored: Tensors, names: list[str]) -> Tensor:
    parts = [stored[name]() for name in names]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class Family(ABC):
    titles: tuple[str, ...]  # as users know it
    model_types: tuple[str, ...]  # as config.json names it
    embedding_prefix = ""  # of the embeddings' stored names
    fine_tuning_rate = 5e-5
    suits_low_rank_head = False

    @abstractmethod
    def tokenizer(self, folder: Path, settings: Settings) -> Tokenizer: ...

    @abstractmethod
    def config(self, settings: Settings, tokenizer: Tokenizer) -> TransformerConfig: ...

    @abstractmethod
    def layer_names(self, config: TransformerConfig) -> Names:
        """Where every parameter is stored, except those of the embeddings and the LM head."""

    def stops_early(self, settings: Settings) -> bool:
        """Whether beam search should end as soon as a beam's worth has finished."""
        tasks = settings.get("task_specific_params") or {}
        translating = [task for name, task in tasks.items() if name.startswith("translation")]
        return True in [own.get("early_stopping") for own in (settings, *translating)]

    def add_language_pair(  # noqa: B027
        self, folder: Path, tokenizer: Tokenizer, source: str, target: str
    ) -> None:
        """Let a copy of the tokeniser's files name a pair that fine-tuning is about to teach."""

    def _embedding_name(self, module: str) -> str:
        return f"{self.embedding_prefix}{module}.weight"

    def import_tensors(
        self, stored: Tensors, config: TransformerConfig
    ) -> tuple[Tensors, TransformerConfig]:
        """Return the tensors under cubemt's names, and the config as they show it to be. Tied
        matrices may be stored under any of their names."""

        def first_of(*names: str) -> str:
            return next((name for name in names if name in stored), names[0])

        def are_tied(one: str, other: str) -> bool:
            return one == other or torch.equal(stored[one](), stored[other]())

        encoder = self._embedding_name("encoder.embed_tokens")
        decoder = self._embedding_name("decoder.embed_tokens")
        source = first_of(encoder, self._embedding_name("shared"), decoder, _LM_HEAD)
        target = first_of(decoder, source if config.shared_embeddings else _LM_HEAD)
        lm_head = first_of(_LM_HEAD, target)
        config = replace(
            config,
            shared_embeddings=are_tied(source, target),
            tied_output=are_tied(target, lm_head),
        )
        names = self.layer_names(config) | {
            "source_embedding.weight": [source],
            "target_embedding.weight": [target],
            "lm_head.weight": [lm_head],
        }
        return {own: partial(_join, stored, parts) for own, parts in names.items()}, config

    def export_tensors(self, tensors: Tensors, config: TransformerConfig) -> dict[str, Tensor]:
        """The inverse of `import_tensors`."""
        names = self.layer_names(config)
        if config.shared_embeddings:
            names["source_embedding.weight"] = [self._embedding_name("shared")]
        else:
            names["source_embedding.weight"] = [self._embedding_name("encoder.embed_tokens")]
            names["target_embedding.weight"] = [self._embedding_name("decoder.embed_tokens")]
        if not config.tied_output:
            names["lm_head.weight"] = [_LM_HEAD]
        exported: dict[str, Tensor] = {}
        for own, parts in names.items():
            exported.update(zip(parts, tensors[own]().chunk(len(parts)), strict=True))
        return exported
