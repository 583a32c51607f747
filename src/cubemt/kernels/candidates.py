"""Exact logits for a few words of each row, equal bit for bit to the whole output layer's."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from cubemt.kernels import simd
from cubemt.kernels.heads import INTEGERS, int16_products
from cubemt.kernels.product import Bytes
from cubemt.kernels.simd import I32, I64, Emitter, Floats, Typed, call
from cubemt.kernels.target import kernel, routine
from cubemt.kernels.tiles import ZERO_POINT
from cubemt.models.layout import Indices

Quantised = tuple[Bytes, Floats]  # rows and their scales
ByOutput = tuple[Bytes, Floats]  # see `Matrix.by_output`
_AHEAD = 8  # words


@intrinsic
def _dot(_: Any, x: Any, weights: Any, depth: Any) -> Typed:
    """The sum of int16 × int8 over a multiple of 32 places."""

    def emit(code: Emitter, x: Any, weights: Any, depth: Any) -> Any:
        builder = code.builder
        sums = cgutils.alloca_once_value(builder, INTEGERS(None))
        with cgutils.for_range(builder, builder.ashr(depth, I64(5))) as loop:
            places = code.address(x, loop.index, 64), code.address(weights, loop.index, 32)
            builder.store(builder.add(builder.load(sums), int16_products(code, *places, 32)), sums)
        return call(builder, "llvm.vector.reduce.add.v16i32", I32, builder.load(sums))

    return Emitter.intrinsic(emit, 3, types.int32)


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
    for at in range(quantised.shape[1]):
        x[at] = np.int8(quantised[row, at] ^ ZERO_POINT)
    for index in range(len(words)):
        coming = words[min(index + _AHEAD, len(words) - 1)]
        simd.prefetch(columns.ctypes.data + 8 * coming)
        for at in range(0, depth, 64):
            simd.prefetch(weights.ctypes.data + coming * depth + at)
        word = words[index]
        summed = np.float32(_dot(x.ctypes.data, weights.ctypes.data + word * depth, depth))
        logits[index] = summed * scales[row] * columns[word, 0] + columns[word, 1]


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
