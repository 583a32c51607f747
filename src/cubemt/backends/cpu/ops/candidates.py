"""Exact logits for a few words of each row, equal bit for bit to the whole output layer's."""

from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from cubemt.backends.cpu.ops.gemm import Bytes
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.attention_tiles import INTEGERS, int16_products, totals
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import ZERO_POINT
from cubemt.backends.cpu.simd.vec import I64, LANES, Emitter, Floats, Typed, call
from cubemt.models.layout import Indices

Quantised = tuple[Bytes, Floats]  # rows and their scales
ByOutput = tuple[Bytes, Floats]  # see `Matrix.by_output`


@intrinsic
def _dots(_: Any, x: Any, weights: Any, depth: Any, words: Any, last: Any) -> Typed:
    """Multiply an int16 row by 16 words' int8 weights. The word at `last` stands for any after."""

    def emit(code: Emitter, x: Any, weights: Any, depth: Any, words: Any, last: Any) -> Any:
        builder = code.builder
        places = (call(builder, "llvm.smin.i64", I64, I64(lane), last) for lane in range(LANES))
        ids = [code.load(I64, code.address(words, place, 8)) for place in places]
        rows = [code.address(weights, word, depth) for word in ids]
        sums = [cgutils.alloca_once_value(builder, INTEGERS(None)) for _ in rows]
        with cgutils.for_range(builder, builder.ashr(depth, I64(5))) as loop:
            inputs = code.address(x, loop.index, 64)
            for row, slot in zip(rows, sums, strict=True):
                products = int16_products(code, inputs, code.address(row, loop.index, 32), 32)
                builder.store(builder.add(builder.load(slot), products), slot)
        return totals(builder, [*map(builder.load, sums)])

    return Emitter.intrinsic(emit, 5, vec.vector)


@routine
def exact_logits(
    inputs: Quantised,
    row: int,
    matrix: ByOutput,
    words: Indices,
    x: NDArray[np.int16],  # scratch: zeros, as long as a row of the matrix
    logits: Floats,
) -> None:
    (quantised, scales), (weights, columns) = inputs, matrix
    depth = weights.shape[1]
    for at in range(0, quantised.shape[1], LANES):
        stored = vec.load(quantised, row * quantised.shape[1] + at)  # read as signed bytes
        vec.store(x, at, stored + (vec.above(0.0, stored) * 2 - 1) * ZERO_POINT)
    for first in range(0, len(words), LANES):
        for word in words[first + LANES : first + 2 * LANES]:
            vec.prefetch(columns.ctypes.data + 8 * word)
            vec.prefetch(weights.ctypes.data + word * depth)
        left = len(words) - first
        listed = words.ctypes.data + 8 * first
        sums = _dots(x.ctypes.data, weights.ctypes.data, depth, listed, left - 1)
        vec.store_some(logits, first, left, sums * scales[row])
    for index, word in enumerate(words):
        logits[index] = logits[index] * columns[word, 0] + columns[word, 1]


@routine
def enlist(word: int, words: Indices, count: int, places: NDArray[np.int32]) -> int:
    """Add a word to the first `count`, unless it is there, and return the new count. `places`
    holds each listed word's place, from 1, and 0 for the others."""
    if places[word]:
        return count
    words[count], places[word] = word, count + 1
    return count + 1


@kernel
def score_words(inputs: Quantised, matrix: ByOutput, asked: Indices, scores: Floats) -> None:
    x = np.zeros(matrix[0].shape[1], np.int16)
    for row in range(len(asked)):
        exact_logits(inputs, row, matrix, asked[row], x, scores[row])
