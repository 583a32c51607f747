"""The networks, as ordinary torch modules over packed (unpadded) tokens."""

from cubemt.models.base import Seq2Seq
from cubemt.models.config import ModelConfig, RNNSearchConfig
from cubemt.models.rnnsearch import RNNSearch
from cubemt.models.transformer import Transformer


def build_model(config: ModelConfig) -> Seq2Seq:
    """Return a model whose weights are still to be loaded or initialised."""
    return RNNSearch(config) if isinstance(config, RNNSearchConfig) else Transformer(config)
