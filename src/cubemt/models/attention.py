"""Attention. Each kind owns the format of its KV cache: callers only index its rows."""

import torch
from torch import Tensor, nn

from cubemt.models.layers import empty_parameter
from cubemt.models.layout import AttentionLayout, Indices, PaddedLayout, on_device, select_rows


def _unpad(rows: Tensor, padded: PaddedLayout) -> Tensor:
    """[groups, most queries, n] -> [queries, n]"""
    return select_rows(rows.flatten(0, 1), padded.cells)


class Attention(nn.Module):
    """Multi-head dot-product attention, without its projections."""

    def __init__(self, heads: int, head_size: int, scale: float) -> None:
        super().__init__()
        self.heads = heads
        self.head_size = head_size
        self.scale = scale

    def new_kv_cache(self, rows: int, like: Tensor) -> Tensor:
        return like.new_empty(rows, 2 * self.heads * self.head_size)

    def to_kv_cache(self, keys_values: Tensor) -> Tensor:
        """Turn [tokens, keys | values] into a KV cache."""
        return keys_values

    def attend_self(
        self,
        projected: Tensor,  # [rows, queries | keys | values]
        layout: AttentionLayout,
        bias: Tensor | None,
        kv_cache: Tensor | None = None,
        nodes: Indices | None = None,
    ) -> Tensor:
        """Attend among the rows or, given a KV cache, write them at `nodes` and attend to it."""
        width = self.heads * self.head_size
        queries, keys_values = projected.split([width, 2 * width], 1)
        if kv_cache is None or nodes is None:
            return self.forward(queries, keys_values, layout, bias)
        kv_cache.index_copy_(0, on_device(nodes, kv_cache.device), keys_values)
        return self.forward(queries, kv_cache, layout, bias)

    def forward(
        self,
        queries: Tensor,  # [queries, heads × head_size]
        kv_cache: Tensor,
        layout: AttentionLayout,
        bias: Tensor | None = None,  # [2R + 1, heads]: by key offset, from -R to R
    ) -> Tensor:
        padded = layout.padded(queries.device)
        shape = (self.heads, self.head_size)
        q = select_rows(queries, padded.queries).unflatten(2, shape).transpose(1, 2)
        k, v = select_rows(kv_cache, padded.keys).unflatten(2, (2, *shape)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(2, 3)) * self.scale  # [groups, heads, queries, keys]
        if bias is not None:
            radius = len(bias) // 2
            columns = padded.offsets.clamp(-radius, radius) + radius
            scores = scores + select_rows(bias, columns).permute(0, 3, 1, 2)
        weights = scores.masked_fill(padded.masked[:, None], -torch.inf).softmax(3)
        if layout.attention is not None:
            layout.attention += _unpad(weights.sum(1), padded)
        return _unpad((weights @ v).transpose(1, 2).flatten(2), padded)


class AdditiveAttention(nn.Module):
    """softmax(v · tanh(query + key)) over a KV cache of [tokens, keys | values]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = empty_parameter(width)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=len(self.weight) ** -0.5)

    def to_kv_cache(self, keys: Tensor, values: Tensor) -> Tensor:
        return torch.cat([keys, values.to(keys.dtype)], 1)

    def open(self, kv_cache: Tensor, layout: AttentionLayout) -> tuple[Tensor, ...]:
        """Prepare a KV cache for any number of queries with this layout."""
        gathered = select_rows(kv_cache, layout.padded(kv_cache.device).keys)
        return tuple(half.contiguous() for half in gathered.chunk(2, 2))

    def forward(
        self, queries: Tensor, opened: tuple[Tensor, ...], layout: AttentionLayout
    ) -> Tensor:
        padded = layout.padded(queries.device)
        keys, values = opened  # [groups, keys, width]
        pairs = select_rows(queries, padded.queries)[:, :, None] + keys[:, None]
        scores = pairs.tanh() @ self.weight  # [groups, queries, keys]
        weights = scores.masked_fill(padded.masked, -torch.inf).softmax(2)
        if layout.attention is not None:
            layout.attention += _unpad(weights, padded)
        return _unpad(weights @ values, padded)
