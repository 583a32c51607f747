"""Dot-product attention over an int8 KV cache, compiled for each shape of heads."""

from collections.abc import Callable
from functools import cache

import numpy as np

from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.attention_tiles import HeadShape, key_products, value_sums
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.memory import keep_alive
from cubemt.backends.cpu.simd.vec import (
    CACHE_LINE,
    LANES,
    Bytes,
    Floats,
    Vector,
    load,
    load_some,
    store,
)
from cubemt.models.layout import Indices

_PREFETCH_KEYS = 6  # between the key being fetched and the one in use


@routine
def _quantise(
    x: Floats, start: int, size: int, span: int, limit: float, out: Bytes, target: int
) -> float:
    """Write one head as integers within ±limit, and return their scale."""
    maxima = vec.splat(1e-30)
    for at in range(0, size, LANES):
        maxima = vec.larger_magnitude(maxima, vec.absolute(load_some(x, start + at, size - at)))
    factor = np.float32(limit) / vec.largest_magnitude(maxima)
    for at in range(0, span, LANES):
        store(out, target + at, vec.rounded(load_some(x, start + at, size - at) * factor))
    return np.float32(1) / factor


@routine
def _exponentiate(scores: Floats, count: int, highest: Vector) -> Vector:
    """Replace `count` vectors of scores by exp(score - highest), and return their sum."""
    sums = vec.splat(0.0)
    for key in range(count):
        weight = vec.exp(load(scores, key * LANES) - highest)
        store(scores, key * LANES, weight)
        sums = sums + weight
    return sums


@cache
def kernels_for(shape: HeadShape) -> tuple[Callable[..., None], Callable[..., None]]:
    """Return `write_kv_cache` and `attend`. The numbers that they capture are constants to LLVM."""
    heads, size, span = shape.heads, shape.size, shape.span
    row_bytes = shape.row_bytes
    row_floats = row_bytes // 4
    first_scale = heads * span // 2  # in a row that is read as floats
    largest_query = float(min(2**15 - 1, 2**31 // (128 * span)))  # an int16 whose sums fit int32

    def write_kv_cache(projected: Floats, kv_cache: Bytes, nodes: Indices) -> None:
        """Store the keys and values that end each projected row at `nodes`."""
        scales = kv_cache.view(np.float32)
        for row in range(len(projected)):
            for head in range(2 * heads):
                start = (row + 1) * projected.shape[1] - (2 * heads - head) * size
                target = nodes[row] * row_bytes + head * span
                scale = _quantise(projected, start, size, span, 127.0, kv_cache, target)
                scales[nodes[row], first_scale + head] = scale

    def attend(
        projected: Floats,  # each row begins with its queries
        scale: float,
        kv_cache: Bytes,
        keys: Indices,  # this and the next four are an AttentionLayout
        key_counts: Indices,
        query_starts: Indices,
        positions: Indices,
        causal: bool,
        bias: Floats,  # empty, or [2R + 1, heads]
        attention: Floats,  # empty, or [queries, most keys] to add the weights to
        out: Floats,
    ) -> None:
        scales = kv_cache.view(np.float32)
        base = np.int64(kv_cache.ctypes.data)
        radius = len(bias) // 2
        query = np.empty(heads * span, np.int16)
        query_scales = np.zeros(heads + LANES, np.float32)
        weights = np.empty((keys.shape[1], LANES), np.float32)
        fetch_group = fetch_key = 0  # the next key to prefetch
        lead = 0  # how far that is past the end of the current group
        for group in range(len(keys)):
            for row in range(query_starts[group], query_starts[group + 1]):
                count = min(key_counts[group], positions[row] + 1) if causal else key_counts[group]
                for head in range(heads):
                    start = row * projected.shape[1] + head * size
                    query_scales[head] = scale * _quantise(
                        projected, start, size, span, largest_query, query, head * span
                    )
                if row == query_starts[group]:
                    lead -= key_counts[group]
                for first in range(0, heads, LANES):
                    lanes = heads - first
                    highest = vec.splat(-np.inf)
                    for key in range(count):
                        # A KV cache outgrows the L2 cache, so prefetch across groups.
                        while fetch_group < len(keys) and lead + count - key < _PREFETCH_KEYS:
                            for at in range(0, row_bytes, CACHE_LINE):
                                vec.prefetch(base + keys[fetch_group, fetch_key] * row_bytes + at)
                            lead += 1
                            fetch_key += 1
                            if fetch_key == key_counts[fetch_group]:
                                fetch_group += 1
                                fetch_key = 0
                        node = keys[group, key]
                        factor = load_some(scales, node * row_floats + first_scale + first, lanes)
                        score = key_products(
                            heads, size, query.ctypes.data, base + node * row_bytes, first
                        )
                        score = score * (factor * load(query_scales, first))
                        if bias.size:
                            offset = min(max(key - positions[row], -radius), radius) + radius
                            score = score + load_some(bias, offset * heads + first, lanes)
                        store(weights, key * LANES, score)
                        highest = vec.maximum(highest, score)
                    share = 1.0 / _exponentiate(weights, count, highest)
                    for key in range(count):
                        weight = load(weights, key * LANES) * share
                        if attention.size:
                            attention[row, key] += vec.total(vec.first_lanes(weight, lanes, 0.0))
                        at = keys[group, key] * row_floats + first_scale + heads + first
                        store(weights, key * LANES, weight * load_some(scales, at, lanes))
                    nodes = keys.ctypes.data + group * keys.shape[1] * 8
                    target = out.ctypes.data + row * heads * size * 4
                    value_sums(heads, size, base, nodes, count, weights.ctypes.data, first, target)
        keep_alive((query, weights))

    for function in (write_kv_cache, attend):
        function.__qualname__ = f"{function.__name__}_{heads}x{size}"
    return kernel(write_kv_cache), kernel(attend)
