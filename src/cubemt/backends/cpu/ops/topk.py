"""Top-k and an online softmax over logits that arrive a slice at a time."""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cubemt.backends.cpu.ops.gemm import Packed, Quantised
from cubemt.backends.cpu.ops.logits import compute_slices, new_slice
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.ops.work_queue import WorkQueue
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.backends.cpu.simd.vec import LANES, Floats, load, store
from cubemt.models.layout import Indices

BLOCK = 256  # tokens that are summed together; the vocabulary is padded to whole blocks
_NEGLIGIBLE = 21.0  # nats below the best logit so far: under a billionth of its probability


class TopK(NamedTuple):
    """What is kept of the logits seen so far."""

    token_ids: Indices  # [rows, k], best first
    scores: Floats  # [rows, k + asked]: of those tokens, then of the asked ones
    max_logits: Floats  # [rows]
    exp_sums: Floats  # [rows, LANES]: partial sums of exp(logit - max_logit)


@kernel
def new_topk(rows: int, k: int, asked: int) -> TopK:
    return TopK(
        np.zeros((rows, k), np.int64),
        np.full((rows, k + asked), -np.inf, np.float32),
        np.full(rows, -np.inf, np.float32),
        np.zeros((rows, LANES), np.float32),
    )


@kernel
def update_topk(
    best: TopK, logits: Floats, first: int, size: int, asked: Indices, normalise: bool
) -> None:
    """Take in the logits of the `size` tokens from id `first` on."""
    token_ids, scores, max_logits, exp_sums = best
    k = token_ids.shape[1]
    for row in range(len(logits)):
        for index in range(asked.shape[1]):
            if first <= asked[row, index] < first + size:
                scores[row, k + index] = logits[row, asked[row, index] - first]
        sums = load(exp_sums, row * LANES)
        row_max = max_logits[row]
        for block in range(0, size, BLOCK):
            start = row * logits.shape[1] + block
            highest = load(logits, start)
            for at in range(LANES, BLOCK, LANES):
                highest = vec.maximum(highest, load(logits, start + at))
            block_max = vec.largest(highest)
            if k and block_max > scores[row, k - 1]:
                for at in range(0, BLOCK, LANES):
                    mask = vec.lanes_above(load(logits, start + at), scores[row, k - 1])
                    while mask:
                        column = block + at + trailing_zeros(mask)
                        insert_sorted(token_ids, scores, row, first + column, logits[row, column])
                        mask &= mask - 1
            if normalise and block_max > row_max - _NEGLIGIBLE:
                if block_max > row_max:
                    sums = sums * vec.exp(vec.splat(row_max - block_max))
                    row_max = block_max
                for at in range(0, BLOCK, LANES):
                    sums = sums + vec.exp(load(logits, start + at) - row_max)
        store(exp_sums, row * LANES, sums)
        max_logits[row] = row_max


@kernel
def gemm_topk(
    best: TopK, inputs: Quantised, matrix: Packed, asked: Indices, normalise: bool, queue: WorkQueue
) -> None:
    """Take in all of a matrix's logits, without ever holding them all."""
    logits = new_slice(len(asked), matrix, BLOCK)
    for first, size in compute_slices(inputs, matrix, logits, queue):
        update_topk(best, logits, first, size, asked, normalise)


@kernel
def normalise_scores(best: TopK) -> None:
    """Turn the scores from logits into log-probabilities."""
    scores = best.scores
    for row in range(len(scores)):
        log_sum = np.float32(math.log(vec.total(load(best.exp_sums, row * LANES))))
        for index in range(scores.shape[1]):
            scores[row, index] = scores[row, index] - best.max_logits[row] - log_sum
