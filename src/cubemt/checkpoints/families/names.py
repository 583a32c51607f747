"""Building a table from each of the Transformer's parameters to the stored tensors that, joined,
make it up."""

from typing import NamedTuple

from cubemt.models.config import TransformerConfig

Names = dict[str, list[str]]


class Projections(NamedTuple):
    """The stored names of one attention block's matrices."""

    query: str
    key: str
    value: str
    out: str


class NameTable:
    """Takes the stored names of modules, block by block."""

    def __init__(self, config: TransformerConfig) -> None:
        self.depths = {"encoder": config.encoder_layers, "decoder": config.decoder_layers}
        self.names: Names = {}
        self._kinds = ("weight", "bias") if config.bias else ("weight",)
        self._norm = "in_proj.norm" if config.pre_norm else "norm"

    def add(self, module: str, *stored: str) -> None:
        for kind in self._kinds:
            self.names[f"{module}.{kind}"] = [f"{name}.{kind}" for name in stored]

    def _add_block(self, block: str, in_proj: list[str], out_proj: str, norm: str) -> None:
        self.add(f"{block}.in_proj", *in_proj)
        self.add(f"{block}.out_proj", out_proj)
        self.add(f"{block}.{self._norm}", norm)

    def self_attention(self, stack: str, depth: int, stored: Projections, norm: str) -> None:
        in_proj = [stored.query, stored.key, stored.value]
        self._add_block(f"{stack}.self_attention.{depth}", in_proj, stored.out, norm)

    def cross_attention(self, depth: int, stored: Projections, norm: str) -> None:
        block = f"decoder.cross_attention.{depth}"
        self._add_block(block, [stored.query], stored.out, norm)
        self.add(f"{block}.kv_proj", stored.key, stored.value)

    def feed_forward(
        self, stack: str, depth: int, in_proj: list[str], out_proj: str, norm: str
    ) -> None:
        self._add_block(f"{stack}.feed_forward.{depth}", in_proj, out_proj, norm)
