"""What search, scoring and training may ask of any architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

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


class StatefulLayer(Protocol):
    """A decoder layer that keeps something from one step to the next, in a row for each node."""

    reads_history: bool  # whether it reads all a node's ancestors, and not just its parent

    def new_state(self, nodes: int, like: Tensor) -> Tensor: ...


class Seq2Seq(nn.Module, ABC):
    """An encoder and a decoder. The model holds no decoding state: its caller does."""

    encodes_sequentially = False  # whether the encoder's time depends little on its batch's size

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
    def encode(self, token_ids: Tensor, source: Packing) -> list[Tensor]:
        """Return the cross-attention cache: tensors with a row for each source token."""

    @abstractmethod
    def decode(
        self,
        token_ids: Tensor,
        target: Packing,
        cross_cache: list[Tensor],
        source: Packing,
        feedback: Feedback | None = None,
    ) -> Tensor:
        """Read whole target inputs, and return the LM head's input: [tokens, width]."""

    @abstractmethod
    def stateful_layers(self) -> Sequence[StatefulLayer]:
        """The layers whose states make up the self-attention cache, in its order."""

    def new_self_cache(self, nodes: int, like: Tensor) -> list[Tensor]:
        """`like` is a tensor of the cross-attention cache."""
        return [layer.new_state(nodes, like) for layer in self.stateful_layers()]

    @abstractmethod
    def step(self, step: Step, cross_cache: list[Tensor], self_cache: list[Tensor]) -> Tensor:
        """Read one token a row, write the rows' nodes, and return [rows, width]. So that a GPU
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
