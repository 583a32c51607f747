"""Stand-ins for the attention and output leaves, with the same weights and kv_cache layouts."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cubemt.backends.cuda import kernels
from cubemt.models.attention import AdditiveAttention, Attention
from cubemt.models.layout import AttentionLayout, Indices, on_device
from cubemt.models.lm_head import LMHead
from cubemt.models.replacing import Replacements

_BLOCK = 64  # words
_KEY_ELEMENTS = 1024  # that one warp holds at a time


def _placed(layout: AttentionLayout, device: torch.device) -> list[Tensor]:
    """The keys, key counts, each query's group, and positions, sent to the device once."""
    if "placed" not in layout.derived:
        groups = np.repeat(np.arange(len(layout.keys)), np.diff(layout.query_starts))
        arrays = (layout.keys, layout.key_counts, groups, layout.query_positions)
        layout.derived["placed"] = [on_device(array, device).contiguous() for array in arrays]
    return layout.derived["placed"]


def _attend(
    queries: Tensor,
    kv_cache: Tensor,
    layout: AttentionLayout,
    heads: int = 1,
    scale: float = 1.0,
    bias: Tensor | None = None,
    vector: Tensor | None = None,  # for additive attention
) -> Tensor:
    keys, *rest = _placed(layout, queries.device)
    out, size = queries.new_empty(queries.shape), queries.shape[1] // heads
    span = 1 << (size - 1).bit_length()
    warps = min(max(1, span // 64), 8)
    extra = vector if vector is not None else bias if bias is not None else out
    kernels.attend[(len(queries) * heads,)](
        *(queries, queries.stride(0), kv_cache, kv_cache.stride(0), keys, keys.shape[1], *rest),
        *(
            extra,
            len(extra) // 2,
            scale,
            out if layout.attention is None else layout.attention,
            out,
        ),
        HEADS=heads,
        SIZE=size,
        SPAN=span,
        KEYS=min(max(2, warps * _KEY_ELEMENTS // span), 32),
        CAUSAL=layout.causal,
        ADDITIVE=vector is not None,
        BIASED=bias is not None,
        REPORTED=layout.attention is not None,
        num_warps=warps,
    )
    return out


def _best(logits: Tensor, count: int, asked: Indices, normalise: bool) -> tuple[Tensor, Tensor]:
    (rows, questions), blocks = asked.shape, logits.shape[1] // _BLOCK
    maxima = logits.new_empty(rows, blocks, dtype=torch.float32)
    words = logits.new_empty(rows, count, dtype=torch.int64)
    scores = maxima.new_empty(rows, count + questions)
    kernels.best_words[(rows,)](
        *(logits, blocks, maxima, count, on_device(asked, logits.device).contiguous(), questions),
        *(words, scores),
        WORDS=_BLOCK,
        BLOCKS=1 << (blocks - 1).bit_length(),
        NORMALISE=normalise,
    )
    return words, scores


class FusedAttention(Attention):
    def __init__(self, original: Attention) -> None:
        super().__init__(original.heads, original.head_size, original.scale)

    def forward(
        self, queries: Tensor, kv_cache: Tensor, layout: AttentionLayout, bias: Tensor | None = None
    ) -> Tensor:
        return _attend(queries, kv_cache, layout, self.heads, float(self.scale), bias)


class FusedAdditiveAttention(AdditiveAttention):
    def __init__(self, original: AdditiveAttention) -> None:
        super().__init__(len(original.weight))
        self.weight = original.weight

    def open(self, kv_cache: Tensor, layout: AttentionLayout) -> tuple[Tensor, ...]:
        return (kv_cache,)

    def forward(
        self, queries: Tensor, opened: tuple[Tensor, ...], layout: AttentionLayout
    ) -> Tensor:
        return _attend(queries, opened[0], layout, vector=self.weight)


class FusedLMHead(nn.Module):
    """Its vocabulary is padded to whole blocks, which also aligns the product."""

    reads_source = False

    def __init__(self, original: LMHead) -> None:
        super().__init__()
        self.original, padding = original, -len(original.weight) % _BLOCK
        weight = original.weight * original.scale
        self.weight = nn.Buffer(functional.pad(weight, (0, 0, 0, padding)))
        self.offsets = nn.Buffer(functional.pad(original.offsets(), (0, padding), value=-torch.inf))

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        return _best(functional.linear(hidden, self.weight, self.offsets), count, asked, normalise)

    def score(self, hidden: Tensor, asked: Indices, normalise: bool) -> Tensor:
        if normalise:
            return self.topk(hidden, 0, asked, normalise)[1]
        return self.original.score(hidden, asked, normalise)


REPLACEMENTS: Replacements = {
    Attention: FusedAttention,
    AdditiveAttention: FusedAdditiveAttention,
    LMHead: FusedLMHead,
}


def check(device: torch.device) -> None:
    """Run a kernel, which fails on a machine where Triton cannot build one."""
    with torch.cuda.device(device):
        _best(torch.zeros(1, _BLOCK, device=device), 1, np.zeros((1, 1), np.int64), False)
