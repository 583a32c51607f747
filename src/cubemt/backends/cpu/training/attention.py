"""Float32 attention and its gradient on packed rows, without padding or copies."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.ops.recurrent import softmax
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.vec import LANES, Floats, fma, load_some, store_some
from cubemt.models.attention import Attention
from cubemt.models.layout import AttentionLayout, Indices


class _Operands(NamedTuple):
    """What the forward and the backward pass share."""

    queries: Floats  # each row begins with its queries
    kv_cache: Floats  # each row ends with its keys and values
    keys: Indices  # this and the next four are the `AttentionLayout`'s
    key_counts: Indices
    query_starts: Indices
    query_positions: Indices
    causal: bool
    scale: float
    head_size: int
    weights: Floats  # [queries, heads, padded keys]; the forward pass fills it


class _Offsets(NamedTuple):
    """Where one head of one query lies in the flattened arrays."""

    query: int
    out: int
    key: int  # within a row of the KV cache
    value: int


@routine
def _dot(left: Floats, first: int, right: Floats, second: int, size: int) -> float:
    sums = vec.splat(0.0)
    for at in range(0, size, LANES):
        sums = fma(
            load_some(left, first + at, size - at), load_some(right, second + at, size - at), sums
        )
    return vec.total(sums)


@routine
def _add_scaled(out: Floats, target: int, factor: float, x: Floats, start: int, size: int) -> None:
    for at in range(0, size, LANES):
        value = fma(
            load_some(x, start + at, size - at), factor, load_some(out, target + at, size - at)
        )
        store_some(out, target + at, size - at, value)


@routine
def _visible_keys(given: _Operands, group: int, row: int) -> int:
    count = given.key_counts[group]
    return min(count, given.query_positions[row] + 1) if given.causal else count


@routine
def _offsets(given: _Operands, row: int, head: int) -> _Offsets:
    width = given.weights.shape[1] * given.head_size
    start = head * given.head_size
    values = given.kv_cache.shape[1] - width
    return _Offsets(
        row * given.queries.shape[1] + start,
        row * width + start,
        values - width + start,
        values + start,
    )


@kernel
def _forward(given: _Operands, out: Floats) -> None:
    queries = given.queries
    kv_cache = given.kv_cache
    size = given.head_size
    for group in range(len(given.keys)):
        nodes = given.keys[group] * kv_cache.shape[1]  # where each key's row starts
        for row in range(given.query_starts[group], given.query_starts[group + 1]):
            count = _visible_keys(given, group, row)
            for head in range(given.weights.shape[1]):
                at = _offsets(given, row, head)
                weights = given.weights[row, head]
                for key in range(count):
                    score = _dot(queries, at.query, kv_cache, nodes[key] + at.key, size)
                    weights[key] = given.scale * score
                softmax(weights, count)
                for key in range(count):
                    _add_scaled(out, at.out, weights[key], kv_cache, nodes[key] + at.value, size)


@kernel
def _backward(given: _Operands, of_out: Floats, of_queries: Floats, of_kv_cache: Floats) -> None:
    """Given the output's gradient, add to those of the queries and the KV cache."""
    queries = given.queries
    kv_cache = given.kv_cache
    size = given.head_size
    of_weights = np.empty(given.weights.shape[2], np.float32)
    for group in range(len(given.keys)):
        nodes = given.keys[group] * kv_cache.shape[1]
        for row in range(given.query_starts[group], given.query_starts[group + 1]):
            count = _visible_keys(given, group, row)
            for head in range(given.weights.shape[1]):
                at = _offsets(given, row, head)
                weights = given.weights[row, head]
                mean = np.float32(0)
                for key in range(count):
                    of_weights[key] = _dot(of_out, at.out, kv_cache, nodes[key] + at.value, size)
                    mean += weights[key] * of_weights[key]
                for key in range(count):
                    node = nodes[key]
                    of_score = np.float32(given.scale * weights[key] * (of_weights[key] - mean))
                    _add_scaled(of_kv_cache, node + at.value, weights[key], of_out, at.out, size)
                    _add_scaled(of_kv_cache, node + at.key, of_score, queries, at.query, size)
                    _add_scaled(of_queries, at.query, of_score, kv_cache, node + at.key, size)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        kv_cache: Tensor | None,
        layout: AttentionLayout,
        module: Attention,
    ) -> Tensor:
        """Without a KV cache, the keys and values follow the queries in their rows."""
        rows = queries.detach().contiguous().numpy()
        most_keys = layout.keys.shape[1]
        context.operands = _Operands(
            queries=rows,
            kv_cache=rows if kv_cache is None else kv_cache.detach().numpy(),
            keys=layout.keys,
            key_counts=layout.key_counts,
            query_starts=layout.query_starts,
            query_positions=layout.query_positions,
            causal=layout.causal,
            scale=module.scale,
            head_size=module.head_size,
            weights=np.empty((len(rows), module.heads, most_keys + -most_keys % LANES), np.float32),
        )
        out = torch.zeros(len(rows), module.heads * module.head_size)
        _forward(context.operands, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        operands = context.operands
        context.operands = None  # frees the arrays before the graph is freed
        together = operands.kv_cache is operands.queries
        of_queries = torch.zeros(operands.queries.shape)
        of_kv_cache = of_queries if together else torch.zeros(operands.kv_cache.shape)
        _backward(operands, gradient.contiguous().numpy(), of_queries.numpy(), of_kv_cache.numpy())
        return of_queries, None if together else of_kv_cache, None, None


class PackedAttention(Attention):
    """It leaves relative biases, and recording the attention weights, to the plain module."""

    def __init__(self, original: Attention) -> None:
        super().__init__(original.heads, original.head_size, original.scale)

    def attend_self(
        self,
        projected: Tensor,
        layout: AttentionLayout,
        bias: Tensor | None,
        kv_cache: Tensor | None = None,
        nodes: Indices | None = None,
    ) -> Tensor:
        if bias is None and kv_cache is None:
            return _Attend.apply(projected, None, layout, self)
        return super().attend_self(projected, layout, bias, kv_cache, nodes)

    def forward(
        self, queries: Tensor, kv_cache: Tensor, layout: AttentionLayout, bias: Tensor | None = None
    ) -> Tensor:
        if bias is None and layout.attention is None:
            return _Attend.apply(queries, kv_cache, layout, self)
        return super().forward(queries, kv_cache, layout, bias)
