"""Attention leaves. Each owns the layout of its memory: callers only index its rows."""

import torch
from torch import Tensor, nn

from cubemt.models.layers import empty_parameter
from cubemt.models.layout import Indices, PaddedReach, Reach, on_device, select_rows


def _unpad(padded: Tensor, layout: PaddedReach) -> Tensor:
    """[groups, most queries, n] -> [queries, n]"""
    return select_rows(padded.flatten(0, 1), layout.cells)


class Attention(nn.Module):
    """Multi-head dot-product attention, without its projections."""

    def __init__(self, heads: int, head_size: int, scale: float) -> None:
        super().__init__()
        self.heads, self.head_size, self.scale = heads, head_size, scale

    def new_memory(self, rows: int, like: Tensor) -> Tensor:
        return like.new_empty(rows, 2 * self.heads * self.head_size)

    def remember(self, keys_values: Tensor) -> Tensor:
        """Turn [tokens, keys | values] into a memory."""
        return keys_values

    def attend_self(
        self,
        projected: Tensor,  # [rows, queries | keys | values]
        reach: Reach,
        bias: Tensor | None,
        memory: Tensor | None = None,
        nodes: Indices | None = None,
    ) -> Tensor:
        """Attend among the rows or, given a memory, write them at `nodes` and attend to it."""
        width = self.heads * self.head_size
        queries, keys_values = projected.split([width, 2 * width], 1)
        if memory is None or nodes is None:
            return self.forward(queries, keys_values, reach, bias)
        memory.index_copy_(0, on_device(nodes, memory.device), keys_values)
        return self.forward(queries, memory, reach, bias)

    def forward(
        self,
        queries: Tensor,  # [queries, heads × head_size]
        memory: Tensor,
        reach: Reach,
        bias: Tensor | None = None,  # [2R + 1, heads]: by key offset, from -R to R
    ) -> Tensor:
        layout = reach.padded(queries.device)
        shape = (self.heads, self.head_size)
        q = select_rows(queries, layout.queries).unflatten(2, shape).transpose(1, 2)
        k, v = select_rows(memory, layout.keys).unflatten(2, (2, *shape)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(2, 3)) * self.scale  # [groups, heads, queries, keys]
        if bias is not None:
            radius = len(bias) // 2
            columns = layout.offsets.clamp(-radius, radius) + radius
            scores = scores + select_rows(bias, columns).permute(0, 3, 1, 2)
        weights = scores.masked_fill(layout.hidden[:, None], -torch.inf).softmax(3)
        if reach.attention is not None:
            reach.attention += _unpad(weights.sum(1), layout)
        return _unpad((weights @ v).transpose(1, 2).flatten(2), layout)


class AdditiveAttention(nn.Module):
    """softmax(v · tanh(query + key)) over a memory of [tokens, keys | values]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = empty_parameter(width)

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=len(self.weight) ** -0.5)

    def remember(self, keys: Tensor, values: Tensor) -> Tensor:
        return torch.cat([keys, values.to(keys.dtype)], 1)

    def open(self, memory: Tensor, reach: Reach) -> tuple[Tensor, ...]:
        """Prepare a memory for any number of queries with this reach."""
        gathered = select_rows(memory, reach.padded(memory.device).keys)
        return tuple(half.contiguous() for half in gathered.chunk(2, 2))

    def forward(self, queries: Tensor, opened: tuple[Tensor, ...], reach: Reach) -> Tensor:
        layout = reach.padded(queries.device)
        keys, values = opened  # [groups, keys, width]
        pairs = select_rows(queries, layout.queries)[:, :, None] + keys[:, None]
        scores = pairs.tanh() @ self.weight  # [groups, queries, keys]
        weights = scores.masked_fill(layout.hidden, -torch.inf).softmax(2)
        if reach.attention is not None:
            reach.attention += _unpad(weights, layout)
        return _unpad(weights @ values, layout)
