"""What search, scoring and training may ask of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cubemt.models.config import ModelConfig
from cubemt.models.layers import Embedding
from cubemt.models.layout import Packing, Step
from cubemt.models.lm_head import LMHead
from cubemt.models.relation import RelationStack


@dataclass(frozen=True)
class Feedback:
    """Which decoder inputs to replace, and how to choose them from the hidden rows before."""

    replaced: NDArray[np.bool_]  # [tokens]; never a sentence's first
    choose: Callable[[Tensor], Tensor]


class Seq2Seq(nn.Module, ABC):
    """An encoder and a decoder. The model holds no decoding state: its caller does."""

    recurrent = False  # whether one node holds a whole decoder state, so that states have a mean

    def __init__(self, config: ModelConfig, embedding_scale: float, output_scale: float) -> None:
        super().__init__()
        self.config = config
        self.source_embedding = Embedding(config.source_vocab_size, config.width, embedding_scale)
        self.target_embedding = Embedding(
            config.target_vocab_size, config.width, embedding_scale, config.zero_id
        )
        if config.shared_embeddings:
            self.target_embedding.weight = self.source_embedding.weight
        self.lm_head = LMHead(config, self.target_embedding.weight, output_scale)
        self.relations = RelationStack(config.width, config.relation)

    @property
    def device(self) -> torch.device:
        return self.source_embedding.weight.device

    @abstractmethod
    def encode(self, tokens: Tensor, source: Packing) -> list[Tensor]:
        """Return the cross_cache that the decoder reads, each with a row per source token."""

    @abstractmethod
    def decode(
        self,
        tokens: Tensor,
        target: Packing,
        cross_cache: list[Tensor],
        source: Packing,
        feedback: Feedback | None = None,
    ) -> Tensor:
        """Read whole target inputs, and return the output layer's input: [tokens, width]."""

    @abstractmethod
    def new_states(self, nodes: int, like: Tensor) -> list[Tensor]:
        """Allocate decoder states, each with a row per node, to go with the memory `like`."""

    @abstractmethod
    def step(self, step: Step, cross_cache: list[Tensor], states: list[Tensor]) -> Tensor:
        """Read one word a row, write the rows' states, and return [rows, width]. So that a GPU
        can replay it, this sends the step's arrays to the device as they are."""


def initialise(module: nn.Module) -> None:
    """Give a module and all below it their starting weights; a parent has the last word."""
    for child in module.children():
        initialise(child)
    if reset := getattr(module, "reset_parameters", None):
        reset()


def stored_buffers(model: nn.Module) -> dict[str, Tensor]:
    """The state that is saved beside the parameters, such as a BatchNorm's running mean."""
    persistent = model.state_dict().keys()
    return {name: buffer for name, buffer in model.named_buffers() if name in persistent}
