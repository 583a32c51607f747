"""Float32 attention and its gradient on packed rows, without padding or copies."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cubemt.backends.cpu.ops.recurrent import softmax
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.vec import LANES, Floats, fma, load_some, store_some
from cubemt.models.attention import Attention
from cubemt.models.layout import AttentionLayout, Indices

Layout = tuple[Indices, Indices, Indices, Indices, bool]  # an AttentionLayout's first five fields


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


@kernel
def _attend(
    queries: Floats,  # each row begins with its queries
    kv_cache: Floats,  # each row ends with its keys and values
    layout: Layout,
    scale: float,
    weights: Floats,  # [queries, heads, padded keys]
    out: Floats,
    gradients: tuple[Floats, Floats, Floats],  # if not empty: given `out`'s, the other two's
) -> None:
    """The forward pass, which fills `weights` and `out`, or the backward one."""
    keys, key_counts, query_starts, positions, causal = layout
    of_out, of_queries, of_memory = gradients
    heads, width, stride = weights.shape[1], out.shape[1], kv_cache.shape[1]
    size = width // heads
    pulls = np.empty(weights.shape[2], np.float32)
    for group in range(len(keys)):
        for row in range(query_starts[group], query_starts[group + 1]):
            count = min(key_counts[group], positions[row] + 1) if causal else key_counts[group]
            for head in range(heads):
                own, query, result = (
                    weights[row, head],
                    row * queries.shape[1] + head * size,
                    row * width + head * size,
                )
                key_at, value_at = stride - 2 * width + head * size, stride - width + head * size
                if not of_out.size:
                    for key in range(count):
                        own[key] = scale * _dot(
                            queries, query, kv_cache, keys[group, key] * stride + key_at, size
                        )
                    softmax(own, count)
                    for key in range(count):
                        _add_scaled(
                            out,
                            result,
                            own[key],
                            kv_cache,
                            keys[group, key] * stride + value_at,
                            size,
                        )
                    continue
                mean_pull = np.float32(0)
                for key in range(count):
                    pulls[key] = _dot(
                        of_out, result, kv_cache, keys[group, key] * stride + value_at, size
                    )
                    mean_pull += own[key] * pulls[key]
                for key in range(count):
                    node, of_score = (
                        keys[group, key] * stride,
                        np.float32(scale * own[key] * (pulls[key] - mean_pull)),
                    )
                    _add_scaled(of_memory, node + value_at, own[key], of_out, result, size)
                    _add_scaled(of_memory, node + key_at, of_score, queries, query, size)
                    _add_scaled(of_queries, query, of_score, kv_cache, node + key_at, size)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        kv_cache: Tensor | None,
        layout: AttentionLayout,
        leaf: Attention,
    ) -> Tensor:
        """Without a KV cache, the keys and values follow the queries in their rows."""
        own = queries.detach().contiguous().numpy()
        indices = (
            layout.keys,
            layout.key_counts,
            layout.query_starts,
            layout.query_positions,
            layout.causal,
        )
        most_keys = layout.keys.shape[1]
        weights = np.empty((len(own), leaf.heads, most_keys + -most_keys % LANES), np.float32)
        out = torch.zeros(len(own), leaf.heads * leaf.head_size)
        other = own if kv_cache is None else kv_cache.detach().numpy()
        context.arguments = (own, other, indices, leaf.scale, weights)
        _attend(*context.arguments, out.numpy(), (np.empty((0, 0), np.float32),) * 3)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        arguments, context.arguments = context.arguments, None
        queries, kv_cache = arguments[:2]
        of_out, of_queries = gradient.contiguous().numpy(), torch.zeros(queries.shape)
        of_memory = of_queries if kv_cache is queries else torch.zeros(kv_cache.shape)
        _attend(*arguments, of_out, (of_out, of_queries.numpy(), of_memory.numpy()))
        return of_queries, None if kv_cache is queries else of_memory, None, None


class PackedAttention(Attention):
    """It leaves relative biases, and reports of the weights, to the plain module."""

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


def use_packed_attention(model: nn.Module) -> None:
    for module in [*model.modules()]:
        if type(plain := getattr(module, "attention", None)) is Attention:
            module.attention = PackedAttention(plain.heads, plain.head_size, plain.scale)
