"""Dot-product attention over an int8 KV cache, its position bias, and additive attention."""

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.modules.base import (
    Int8Module,
    Workspace,
    empty_floats,
    to_array,
    to_tensor,
)
from cubemt.backends.cpu.ops import attention, recurrent
from cubemt.backends.cpu.ops.matrix import aligned
from cubemt.backends.cpu.simd.attention_tiles import HeadShape
from cubemt.models.attention import AdditiveAttention, Attention
from cubemt.models.layout import AttentionLayout, Indices
from cubemt.models.positions import RelativeBias


class Int8RelativeBias(Int8Module):
    """Computes the table once."""

    def __init__(self, original: RelativeBias, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.table = to_tensor(original().numpy())

    def forward(self) -> Tensor:
        return self.table


class Int8Attention(Int8Module):
    def __init__(self, original: Attention, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.shape = HeadShape(original.heads, original.head_size)
        self.width = original.heads * original.head_size
        self.scale = float(original.scale)
        self._write_kv_cache, self._attend = attention.kernels_for(self.shape)

    def new_kv_cache(self, rows: int, like: Tensor) -> Tensor:
        return to_tensor(aligned(rows * self.shape.row_bytes).reshape(rows, -1))

    def to_kv_cache(self, projected: Tensor) -> Tensor:
        rows = len(projected)
        kv_cache = self.new_kv_cache(rows, projected)
        self._write_kv_cache(to_array(projected), to_array(kv_cache), np.arange(rows))
        return kv_cache

    def attend_self(
        self,
        projected: Tensor,
        layout: AttentionLayout,
        bias: Tensor | None,
        kv_cache: Tensor | None = None,
        nodes: Indices | None = None,
    ) -> Tensor:
        if kv_cache is None:
            kv_cache = self.to_kv_cache(projected)
        else:
            self._write_kv_cache(to_array(projected), to_array(kv_cache), nodes)
        return self.forward(projected, kv_cache, layout, bias)

    def forward(
        self, queries: Tensor, kv_cache: Tensor, layout: AttentionLayout, bias: Tensor | None = None
    ) -> Tensor:
        out = empty_floats((len(layout.query_positions), self.width))
        self._attend(
            to_array(queries),
            self.scale,
            to_array(kv_cache),
            layout.keys,
            layout.key_counts,
            layout.query_starts,
            layout.query_positions,
            layout.causal,
            to_array(bias),
            to_array(layout.attention),
            out,
        )
        return to_tensor(out)


class Int8AdditiveAttention(Int8Module):
    """Its KV cache is float32: [tokens, e^2key | values]."""

    def __init__(self, original: AdditiveAttention, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.vector = original.weight.detach().numpy()

    def to_kv_cache(self, keys: Tensor, values: Tensor) -> Tensor:
        kv_cache = np.hstack([to_array(keys), to_array(values)])
        recurrent.double_exp(kv_cache, len(self.vector))
        return torch.from_numpy(kv_cache)

    def open(self, kv_cache: Tensor, layout: AttentionLayout) -> tuple[Tensor, ...]:
        return (kv_cache,)

    def forward(
        self, queries: Tensor, opened: tuple[Tensor, ...], layout: AttentionLayout
    ) -> Tensor:
        (kv_cache,) = opened
        out = empty_floats(queries.shape)
        recurrent.attend_additively(
            to_array(queries),
            self.vector,
            to_array(kv_cache),
            layout.keys,
            layout.key_counts,
            layout.query_starts,
            to_array(layout.attention),
            out,
        )
        return to_tensor(out)
