"""Attention kernels over packed memories.

A dot-product memory has one row per token: its keys and then its values, head by head and
padded to whole vectors, as integers; then a float32 scale for each of those heads.
"""

import numpy as np
from numpy.typing import NDArray

from cubemt.kernels import simd
from cubemt.kernels.rows import peak
from cubemt.kernels.simd import LANES, Floats, fma, load, load_some, padded, store, store_some
from cubemt.kernels.target import kernel, routine
from cubemt.models.layout import Indices

Memory = NDArray[np.int16]
MEMORY_TYPE = np.int16
_BYTES = np.dtype(MEMORY_TYPE).itemsize
_LARGEST = np.iinfo(MEMORY_TYPE).max
_LINE = 64 // _BYTES  # elements in a cache line


def memory_width(heads: int, head_size: int) -> int:
    used = 2 * heads * (head_size + -head_size % LANES + 4 // _BYTES)
    return used + -used % _LINE


@kernel
def remember(projected: Floats, heads: int, size: int, memory: Memory, nodes: Indices) -> None:
    """Store the keys and values that end each projected row at `nodes`."""
    scales, span = memory.view(np.float32), padded(size)
    first_scale = 2 * heads * span * _BYTES // 4
    for row in range(len(projected)):
        source = (row + 1) * projected.shape[1] - 2 * heads * size
        target = nodes[row] * memory.shape[1]
        for head in range(2 * heads):
            scale = peak(projected, source, size) / np.float32(_LARGEST)
            scales[nodes[row], first_scale + head] = scale
            factor = np.float32(1) / scale
            for at in range(0, size, LANES):
                value = load_some(projected, source + at, size - at) * factor
                store(memory, target + at, simd.rounded(value))
            source += size
            target += span


@routine
def _softmax(scores: Floats, start: int, count: int) -> None:
    highest, sums = simd.splat(-np.inf), simd.splat(0.0)
    for at in range(0, count, LANES):
        highest = simd.maximum(
            highest, simd.first_lanes(load(scores, start + at), count - at, -np.inf)
        )
    top = simd.largest(highest)
    for at in range(0, count, LANES):
        weights = simd.first_lanes(simd.exp(load(scores, start + at) - top), count - at, 0.0)
        store(scores, start + at, weights)
        sums = sums + weights
    factor = np.float32(1) / simd.total(sums)
    for at in range(0, count, LANES):
        store(scores, start + at, load(scores, start + at) * factor)


@routine
def _fetch(memory: Memory, start: int, count: int) -> None:
    for at in range(start, start + count, _LINE):
        simd.prefetch(memory.ctypes.data + at * _BYTES)


@kernel
def attend(
    projected: Floats,  # each row begins with its queries
    heads: int,
    size: int,
    scale: float,
    memory: Memory,
    keys: Indices,  # this and the next four are a Reach
    key_counts: Indices,
    query_starts: Indices,
    positions: Indices,
    causal: bool,
    bias: Floats,  # empty, or [heads, 2R + 1]
    attention: Floats,  # empty, or [queries, most keys] to add the weights to
    out: Floats,
) -> None:
    scales, span, width = memory.view(np.float32), padded(size), memory.shape[1]
    half, radius = heads * span, bias.shape[1] // 2
    first_scale = 2 * half * _BYTES // 4
    query = np.empty(half, np.float32)
    scores = np.empty((heads, padded(keys.shape[1])), np.float32)
    for group in range(len(keys)):
        for row in range(query_starts[group], query_starts[group + 1]):
            count = min(key_counts[group], positions[row] + 1) if causal else key_counts[group]
            cold = row == query_starts[group]  # later rows find the group's keys in the cache
            for head in range(heads):
                for at in range(0, size, LANES):
                    start = row * projected.shape[1] + head * size + at
                    store(query, head * span + at, load_some(projected, start, size - at) * scale)

            for key in range(count):
                node = keys[group, key]
                if cold:
                    coming = keys[group, min(key + 2, count - 1)]
                    _fetch(memory, coming * width, width)
                column = min(max(key - positions[row], -radius), radius) + radius
                for head in range(heads):
                    sums = simd.splat(0.0)
                    for at in range(head * span, (head + 1) * span, LANES):
                        sums = fma(load(query, at), load(memory, node * width + at), sums)
                    score = simd.total(sums) * scales[node, first_scale + head]
                    scores[head, key] = score + bias[head, column] if bias.size else score

            for head in range(heads):
                _softmax(scores, head * scores.shape[1], count)
                if attention.size:
                    for key in range(count):
                        attention[row, key] += scores[head, key]
                for at in range(0, size, 4 * LANES):  # past the head, extra lanes repeat its last
                    start, last = half + head * span + at, span - LANES - at
                    second, third, fourth = (
                        min(LANES, last),
                        min(2 * LANES, last),
                        min(3 * LANES, last),
                    )
                    a = b = c = d = simd.splat(0.0)
                    for key in range(count):
                        node = keys[group, key]
                        weight = scores[head, key] * scales[node, first_scale + heads + head]
                        values = node * width + start
                        a = fma(load(memory, values), weight, a)
                        b = fma(load(memory, values + second), weight, b)
                        c = fma(load(memory, values + third), weight, c)
                        d = fma(load(memory, values + fourth), weight, d)
                    target = (row * heads + head) * size + at
                    store_some(out, target, size - at, a)
                    store_some(out, target + second, size - at - second, b)
                    store_some(out, target + third, size - at - third, c)
                    store_some(out, target + fourth, size - at - fourth, d)


@kernel
def attend_additively(
    queries: Floats,
    weight: Floats,
    memory: Floats,  # [tokens, keys | values]
    keys: Indices,
    key_counts: Indices,
    query_starts: Indices,
    attention: Floats,
    out: Floats,
) -> None:
    width = len(weight)
    scores = np.empty(padded(keys.shape[1]), np.float32)
    for group in range(len(keys)):
        count = key_counts[group]
        for row in range(query_starts[group], query_starts[group + 1]):
            for key in range(count):
                sums = simd.splat(0.0)
                for at in range(0, width, LANES):
                    pair = load_some(queries, row * width + at, width - at)
                    pair = pair + load_some(memory, keys[group, key] * 2 * width + at, width - at)
                    sums = fma(simd.tanh(pair), load_some(weight, at, width - at), sums)
                scores[key] = simd.total(sums)
            _softmax(scores, np.int64(0), count)
            if attention.size:
                for key in range(count):
                    attention[row, key] += scores[key]
            for at in range(0, width, LANES):
                sums = simd.splat(0.0)
                for key in range(count):
                    values = load_some(memory, (keys[group, key] * 2 + 1) * width + at, width - at)
                    sums = fma(values, scores[key], sums)
                store_some(out, row * width + at, width - at, sums)
