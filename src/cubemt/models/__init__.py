"""The networks, as ordinary torch modules over packed (unpadded) tokens."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cubemt.models.base import Seq2Seq
from cubemt.models.config import ModelConfig, RNNSearchConfig, TransformerConfig
from cubemt.models.rnnsearch import RNNSearch
from cubemt.models.transformer import Transformer


class Architecture(NamedTuple):
    config: Callable[..., ModelConfig]
    model: Callable[[Any], Seq2Seq]  # takes that config


# By the config's `architecture`, which model folders store.
ARCHITECTURES = {
    "transformer": Architecture(TransformerConfig, Transformer),
    "rnnsearch": Architecture(RNNSearchConfig, RNNSearch),
}


def build_model(config: ModelConfig) -> Seq2Seq:
    """Return a model whose weights are still to be loaded or initialised."""
    return ARCHITECTURES[config.architecture].model(config)
