"""Exact logits for a few candidate tokens of each row, equal bit for bit to the full gemm's."""

from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from cubemt.backends.cpu.ops.gemm import Quantised
from cubemt.backends.cpu.ops.matrix import RowMajor
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.attention_tiles import INTEGERS, int16_products, totals
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import ZERO_POINT
from cubemt.backends.cpu.simd.vec import I64, LANES, Emitter, Floats, Typed, call
from cubemt.models.layout import Indices


class Candidates(NamedTuple):
    """A set of tokens and their logits, reused from row to row. The caller keeps its size."""

    token_ids: Indices
    logits: Floats  # with a vector to spare
    places: NDArray[np.int32]  # [vocab_size]: a token's index in those plus 1, or 0 if absent


@intrinsic
def _dots(_: Any, x: Any, weights: Any, depth: Any, token_ids: Any, last: Any) -> Typed:
    """Multiply an int16 row by 16 tokens' int8 weights. Lanes after `last` repeat that one."""

    def emit(code: Emitter, x: Any, weights: Any, depth: Any, token_ids: Any, last: Any) -> Any:
        builder = code.builder
        lanes = (call(builder, "llvm.smin.i64", I64, I64(lane), last) for lane in range(LANES))
        ids = [code.load(I64, code.address(token_ids, lane, 8)) for lane in lanes]
        rows = [code.address(weights, token_id, depth) for token_id in ids]
        sums = [cgutils.alloca_once_value(builder, INTEGERS(None)) for _ in rows]
        with cgutils.for_range(builder, builder.ashr(depth, I64(5))) as loop:
            inputs = code.address(x, loop.index, 64)
            for row, slot in zip(rows, sums, strict=True):
                products = int16_products(code, inputs, code.address(row, loop.index, 32), 32)
                builder.store(builder.add(builder.load(slot), products), slot)
        return totals(builder, [builder.load(slot) for slot in sums])

    return Emitter.intrinsic(emit, 5, vec.vector)


@routine
def exact_logits(
    inputs: Quantised,
    row: int,
    matrix: RowMajor,
    token_ids: Indices,
    scratch: NDArray[np.int16],  # zeros, as long as a row of the matrix
    logits: Floats,
) -> None:
    quantised, scales = inputs
    weights, scales_and_biases = matrix
    depth = weights.shape[1]
    for at in range(0, quantised.shape[1], LANES):  # widen the row, less its zero point
        stored = vec.load(quantised, row * quantised.shape[1] + at)  # read as signed bytes
        vec.store(scratch, at, stored + (vec.above(0.0, stored) * 2 - 1) * ZERO_POINT)
    for first in range(0, len(token_ids), LANES):
        for token_id in token_ids[first + LANES : first + 2 * LANES]:
            vec.prefetch(scales_and_biases.ctypes.data + 8 * token_id)
            vec.prefetch(weights.ctypes.data + token_id * depth)
        left = len(token_ids) - first
        ids = token_ids.ctypes.data + 8 * first
        sums = _dots(scratch.ctypes.data, weights.ctypes.data, depth, ids, left - 1)
        vec.store_some(logits, first, left, sums * scales[row])
    for index, token_id in enumerate(token_ids):
        scale = scales_and_biases[token_id, 0]
        bias = scales_and_biases[token_id, 1]
        logits[index] = logits[index] * scale + bias


@kernel
def score_tokens(inputs: Quantised, matrix: RowMajor, asked: Indices, logits: Floats) -> None:
    scratch = np.zeros(matrix.weights.shape[1], np.int16)
    for row in range(len(asked)):
        exact_logits(inputs, row, matrix, asked[row], scratch, logits[row])


@kernel
def new_candidates(capacity: int, vocab_size: int) -> Candidates:
    return Candidates(
        np.empty(capacity, np.int64),
        np.empty(capacity + LANES, np.float32),
        np.zeros(vocab_size, np.int32),
    )


@routine
def add_candidate(candidates: Candidates, size: int, token_id: int) -> int:
    """Add a token unless it is there already, and return the new size."""
    if candidates.places[token_id]:
        return size
    candidates.token_ids[size] = token_id
    candidates.places[token_id] = size + 1
    return size + 1


@routine
def clear_candidates(candidates: Candidates, size: int) -> None:
    for index in range(size):
        candidates.places[candidates.token_ids[index]] = 0


@routine
def gather_logits(candidates: Candidates, token_ids: Indices, out: Floats) -> None:
    """Look up the logits of some tokens, which must all be candidates."""
    for index in range(len(token_ids)):
        out[index] = candidates.logits[candidates.places[token_ids[index]] - 1]
