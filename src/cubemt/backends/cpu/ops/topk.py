"""Output-layer kernels: the best words and the normaliser, without keeping all the logits."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cubemt.backends.cpu.ops.gemm import (
    COLUMNS,
    DEPTH,
    JOB_SIZE,
    STRIDE,
    UNITS,
    WEIGHTS,
    Bytes,
    describe,
    run,
)
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import PANEL, keep_alive
from cubemt.backends.cpu.simd.vec import LANES, Floats, load
from cubemt.models.layout import Indices

BLOCK = 256  # words that are summed together; the vocabulary is padded to whole blocks
_LOGITS_AT_ONCE = 1 << 16  # what the L2 cache holds with room to spare
_NEGLIGIBLE = 21.0  # nats below the best logit so far: under a billionth of its probability

Tally = tuple[Indices, Floats, Floats]  # best words; their scores, then asked ones; [sums | peak]


@kernel
def new_tally(rows: int, count: int, asked: int) -> Tally:
    masses = np.zeros((rows, LANES + 1), np.float32)
    for row in range(rows):
        masses[row, LANES] = -np.inf
    scores = np.full((rows, count + asked), -np.inf, np.float32)
    return np.zeros((rows, count), np.int64), scores, masses


@kernel
def scan(
    logits: Floats, first: int, size: int, asked: Indices, normalise: bool, tally: Tally
) -> None:
    """Add the logits of the `size` words from `first` on to a tally."""
    words, scores, masses = tally
    count = words.shape[1]
    for row in range(len(logits)):
        for index in range(asked.shape[1]):
            if first <= asked[row, index] < first + size:
                scores[row, count + index] = logits[row, asked[row, index] - first]
        sums, best = load(masses, row * (LANES + 1)), masses[row, LANES]
        for block in range(0, size, BLOCK):
            start = row * logits.shape[1] + block
            highest = load(logits, start)
            for at in range(LANES, BLOCK, LANES):
                highest = vec.maximum(highest, load(logits, start + at))
            top = vec.largest(highest)
            if count and top > scores[row, count - 1]:
                for at in range(0, BLOCK, LANES):
                    found = vec.lanes_above(load(logits, start + at), scores[row, count - 1])
                    while found:
                        column = block + at + trailing_zeros(found)
                        insert_sorted(words, scores, row, first + column, logits[row, column])
                        found &= found - 1
            if normalise and top > best - _NEGLIGIBLE:
                if top > best:
                    sums, best = sums * vec.exp(vec.splat(best - top)), top
                for at in range(0, BLOCK, LANES):
                    sums = sums + vec.exp(load(logits, start + at) - best)
        vec.store(masses, row * (LANES + 1), sums)
        masses[row, LANES] = best


@kernel
def subtract_normaliser(scores: Floats, masses: Floats) -> None:
    for row in range(len(scores)):
        log_mass = np.float32(math.log(vec.total(load(masses, row * (LANES + 1)))))
        for index in range(scores.shape[1]):
            scores[row, index] = scores[row, index] - masses[row, LANES] - log_mass


@kernel
def slicing(
    quantised: Bytes, scales: Floats, weights: Bytes, columns: Floats, block: int
) -> tuple[Indices, Floats]:
    """Return a job, and room for as many blocks of its logits as stay in the cache."""
    size = min(len(columns) * PANEL, max(1, _LOGITS_AT_ONCE // len(quantised) // block) * block)
    logits = np.empty(
        (len(quantised), size + LANES), np.float32
    )  # an odd stride spreads cache sets
    job = np.empty(JOB_SIZE, np.int64)
    describe(job, quantised, scales, weights, columns, logits)
    return job, logits


@routine
def compute_slice(job: Indices, first: int, weights: Bytes, columns: Floats, board: Indices) -> int:
    """Compute the logits from word `first` on, and return how many there are."""
    size = min(job[STRIDE] // 4 - LANES, len(columns) * PANEL - first)
    job[WEIGHTS], job[COLUMNS] = (
        weights.ctypes.data + first * job[DEPTH],
        columns.ctypes.data + first * 12,
    )
    job[UNITS] = size // PANEL
    run(job, board)
    return size


@kernel
def scan_vocabulary(
    quantised: Bytes,
    scales: Floats,
    weights: Bytes,
    columns: Floats,
    asked: Indices,
    normalise: bool,
    tally: Tally,
    board: Indices,
) -> None:
    """Compute the logits a slice at a time, and tally each slice while it is in the cache."""
    job, logits = slicing(quantised, scales, weights, columns, BLOCK)
    for first in range(0, len(columns) * PANEL, logits.shape[1] - LANES):
        scan(
            logits,
            first,
            compute_slice(job, first, weights, columns, board),
            asked,
            normalise,
            tally,
        )
    keep_alive((quantised, scales))
