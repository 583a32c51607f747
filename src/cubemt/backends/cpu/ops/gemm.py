"""The int8 matrix product, which idle threads may join.

A product is a job of raw addresses, cut into independent parts. Its owner posts it on a board
and works through the parts; helpers take whichever are left, so a slow one delays little.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cubemt.backends.cpu.ops.quantise import quantise_rows
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.atomics import exchange, fetch_add, pause, peek
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import (
    PANEL,
    SPARSE_COLUMNS,
    TILE_ROWS,
    ZERO_POINT,
    dense_tile,
    keep_alive,
    sparse_tile,
)
from cubemt.backends.cpu.simd.vec import LANES, Floats
from cubemt.models.layout import Indices

Bytes = NDArray[np.int8]

# A job's fields. PLACES is 0 for a dense product, whose units of work are panels; a sparse
# product's units are the rows of each block of columns.
X, ROWS, ROW_STEP, FOUR_STEP, DEPTH, SCALES, WEIGHTS, COLUMNS = range(8)
OUT, STRIDE, ADDED, PLACES, UNITS, PARTS = range(8, 14)
JOB_SIZE = 14
# A board is a job and then these counters, each on a cache line of its own.
HELPERS, RECALLS, TAKEN, PARTS_LEFT, PARTS_DONE = range(16, 56, 8)
BOARD_SIZE = 56

_ROW_BLOCK = 32 * TILE_ROWS  # whose activations stay in the L2 cache
_SMALLEST_PART = 1 << 15  # bytes of weights worth handing to another thread
_SPARSE_BELOW = 0.2  # share of non-zero activations
_ROWS_TO_STREAM = 16  # so many sparse rows read most weights, and reading in order is faster
_STORED_ZERO = -ZERO_POINT  # read as a signed byte


@routine
def run_dense(job: Indices, first: int, last: int) -> None:
    depth, stride = job[DEPTH], job[STRIDE]
    panel_bytes = depth * PANEL
    for block in range(0, job[ROWS], _ROW_BLOCK):
        rows = min(_ROW_BLOCK, job[ROWS] - block)
        tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
        pace = 4 * PANEL // tiles  # between them, the tiles prefetch the next panel
        lead = panel_bytes if tiles > 1 else 4096
        height, taller = rows // tiles, rows % tiles
        for panel in range(first, last):
            weights = job[WEIGHTS] + panel * panel_bytes
            row = block
            for tile in range(tiles):
                count = height + (tile < taller)
                offset = row * stride + panel * PANEL * 4
                dense_tile(
                    count,
                    job[X] + row * job[ROW_STEP],
                    job[ROW_STEP],
                    job[FOUR_STEP],
                    depth,
                    job[SCALES] + row * 4,
                    weights,
                    job[COLUMNS] + panel * PANEL * 12,
                    job[OUT] + offset,
                    stride,
                    job[ADDED] + offset if job[ADDED] else 0,
                    weights + lead + tile * pace * (depth // 4),
                    pace,
                )
                row += count


@routine
def _run_sparse(job: Indices, first: int, last: int) -> None:
    depth = job[DEPTH]
    for unit in range(first, last):
        block, row = divmod(unit, job[ROWS])
        weights = job[WEIGHTS] + block * depth * SPARSE_COLUMNS
        if (row == 0 or unit == first) and job[ROWS] >= _ROWS_TO_STREAM:
            for at in range(0, depth * SPARSE_COLUMNS, 64):
                vec.prefetch(weights + at)
        offset = row * job[STRIDE] + block * SPARSE_COLUMNS * 4
        sparse_tile(
            job[X] + row * depth,
            job[PLACES] + row * (depth + 1) * 4,
            job[SCALES] + row * 4,
            weights,
            job[COLUMNS] + block * SPARSE_COLUMNS * 12,
            job[OUT] + offset,
            job[ADDED] + offset if job[ADDED] else 0,
        )


@routine
def _run(job: Indices, first: int, last: int) -> None:
    if job[PLACES]:
        _run_sparse(job, first, last)
    else:
        run_dense(job, first, last)


@routine
def _take_parts(board: Indices) -> None:
    while peek(board, PARTS_LEFT) > 0:
        left = fetch_add(board, PARTS_LEFT, -1)
        if left > 0:  # the job stays on the board until this part is reported done
            part, parts, units = board[PARTS] - left, board[PARTS], board[UNITS]
            _run(board, units * part // parts, units * (part + 1) // parts)
            fetch_add(board, PARTS_DONE, 1)


@routine
def run(job: Indices, board: Indices) -> None:
    """Compute a product, with any helpers that are waiting at the board."""
    helpers = peek(board, HELPERS)
    worth = job[DEPTH] * job[STRIDE] // 4 // _SMALLEST_PART
    parts = min(job[UNITS], worth, 2 * (helpers + 1))
    if helpers == 0 or parts < 2 or exchange(board, TAKEN, 1):
        _run(job, np.int64(0), job[UNITS])
        return
    for field in range(PARTS):
        board[field] = job[field]
    board[PARTS], board[PARTS_DONE] = parts, 0
    exchange(board, PARTS_LEFT, parts)
    _take_parts(board)
    while peek(board, PARTS_DONE) < parts:
        pause()
    exchange(board, TAKEN, 0)


@kernel
def assist(board: Indices, recalls: int) -> None:
    """Help with posted products until the board's count of recalls is no longer `recalls`."""
    fetch_add(board, HELPERS, 1)
    while peek(board, RECALLS) == recalls:
        _take_parts(board)
        pause()
    fetch_add(board, HELPERS, -1)


@routine
def describe(
    job: Indices, x: Bytes, scales: Floats, weights: Bytes, columns: Floats, out: Floats
) -> None:
    """Fill in a dense job for as many columns as `out` has."""
    job[X], job[ROWS], job[DEPTH] = x.ctypes.data, len(x), x.shape[1]
    job[ROW_STEP], job[FOUR_STEP] = x.shape[1], 4
    job[SCALES], job[WEIGHTS] = scales.ctypes.data, weights.ctypes.data
    job[COLUMNS], job[OUT], job[STRIDE] = columns.ctypes.data, out.ctypes.data, out.shape[1] * 4
    job[ADDED], job[PLACES], job[UNITS] = 0, 0, out.shape[1] // PANEL


@routine
def _compact(x: Bytes, values: Bytes, places: NDArray[np.int32]) -> bool:
    """List each row's non-zero activations, unless there are too many for that to pay.

    A row of `places` holds the number of fours, then the indices.
    """
    depth = x.shape[1]
    spare = int(x.size * _SPARSE_BELOW)
    for row in range(len(x)):
        count = 0
        for start in range(0, depth, 4 * LANES):
            found = 0
            for at in range(0, 4 * LANES, LANES):
                found |= vec.lanes_above(vec.load(x, row * depth + start + at), _STORED_ZERO) << at
            while found:
                place = start + trailing_zeros(found)
                values[row, count], places[row, 1 + count] = x[row, place] - _STORED_ZERO, place
                count += 1
                found &= found - 1
        while count % 4:
            values[row, count], places[row, 1 + count] = 0, 0
            count += 1
        places[row, 0] = count // 4
        spare -= count
        if spare < 0:
            return False
    return True


@kernel
def linear(
    x: Floats,
    kind: int,
    norm: Floats,
    epsilon: float,
    weights: Bytes,
    sparse_weights: Bytes,  # empty unless the prologue is a ReLU
    columns: Floats,
    added: Floats,  # empty, or shaped like `out`
    out: Floats,
    board: Indices,
) -> None:
    quantised, scales = quantise_rows(x, kind, norm, epsilon)
    job = np.empty(JOB_SIZE, np.int64)
    describe(job, quantised, scales, weights, columns, out)
    job[ADDED] = added.ctypes.data if added.size else 0
    listed = len(x) if sparse_weights.size else 0
    values = np.empty((listed, quantised.shape[1]), np.int8)
    places = np.empty((listed, quantised.shape[1] + 1), np.int32)
    if listed and _compact(quantised, values, places):  # the sums are the same either way
        job[X], job[PLACES] = values.ctypes.data, places.ctypes.data
        job[WEIGHTS] = sparse_weights.ctypes.data
        job[UNITS] = len(x) * (out.shape[1] // SPARSE_COLUMNS)
    run(job, board)
    keep_alive((quantised, scales, values, places))
