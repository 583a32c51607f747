"""The three int8 products of training: a layer's output, and its two gradients.

Each operand has one scale for each row or column that is not summed over. Gradients are
rounded at random, so that their many small entries survive on average.
"""

import numpy as np

from cubemt.backends.cpu.ops import gemm
from cubemt.backends.cpu.ops.gemm import JOB_SIZE, Bytes, describe, run_dense
from cubemt.backends.cpu.ops.quantise import peak
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import PANEL, ZERO_POINT, keep_alive
from cubemt.backends.cpu.simd.vec import LANES, Floats, Vector, fma, load, load_some, padded, store

_PERIOD = 1 << 12
# Just inside ±½, so that rounding cannot pass ±127.
DITHER = np.random.default_rng(0).permutation(np.linspace(-0.499, 0.499, _PERIOD, dtype=np.float32))
DITHER = np.concatenate([DITHER, DITHER[:LANES]])
NO_DITHER = np.zeros_like(DITHER)


@routine
def _whole(value: Vector, factor: Vector, dither: Floats, seed: int, row: int, at: int) -> Vector:
    place = (((seed + row) * 2654435761 >> 12) + at) & (_PERIOD - 1)
    return vec.rounded(fma(value, factor, load(dither, place)))


@kernel
def pack_columns(
    matrix: Floats,  # [depth, columns]
    dither: Floats,
    seed: int,
    zero_point: int,
    packed: Bytes,  # [panels, padded depth / 4, PANEL, 4]
    columns: Floats,  # [panels, scales | biases | corrections, PANEL]; the biases are left alone
    totals: Floats,  # [padded columns]: each column's sum
) -> None:
    depth, width = matrix.shape
    peaks = np.full(len(totals), 1e-30, np.float32)
    whole_sums = np.zeros(len(totals), np.float32)
    totals[:] = 0
    for row in range(depth):
        for at in range(0, width, LANES):
            value = load_some(matrix, row * width + at, width - at)
            store(peaks, at, vec.maximum(load(peaks, at), vec.absolute(value)))
            store(totals, at, load(totals, at) + value)
    factors = np.float32(127) / peaks
    for four in range(packed.shape[1]):
        row = 4 * four
        for at in range(0, len(totals), LANES):
            start, left, factor = row * width + at, width - at, load(factors, at)
            a = load_some(matrix, start, left * (row < depth))
            b = load_some(matrix, start + width, left * (row + 1 < depth))
            c = load_some(matrix, start + 2 * width, left * (row + 2 < depth))
            d = load_some(matrix, start + 3 * width, left * (row + 3 < depth))
            a, b = (
                _whole(a, factor, dither, seed, row, at),
                _whole(b, factor, dither, seed, row + 1, at),
            )
            c, d = (
                _whole(c, factor, dither, seed, row + 2, at),
                _whole(d, factor, dither, seed, row + 3, at),
            )
            store(whole_sums, at, load(whole_sums, at) + a + b + c + d)
            target = 4 * ((at // PANEL * packed.shape[1] + four) * PANEL + at % PANEL)
            vec.store_fours(
                packed, target, a + zero_point, b + zero_point, c + zero_point, d + zero_point
            )
    corrections = columns.view(np.int32)
    for column in range(len(totals)):
        panel, lane = divmod(column, PANEL)
        columns[panel, 0, lane] = peaks[column] / 127
        corrections[panel, 2, lane] = -ZERO_POINT * np.int64(whole_sums[column])


@kernel
def multiply_rows(
    x: Floats, dither: Floats, seed: int, packed: Bytes, columns: Floats, out: Floats
) -> None:
    """out = x @ the packed matrix"""
    width = x.shape[1]
    quantised = np.empty((len(x), padded(width)), np.int8)
    scales = np.empty(len(x), np.float32)
    for row in range(len(x)):
        scales[row] = peak(x, row * width, width) / 127
        factor = vec.splat(1 / scales[row])
        for at in range(0, width, LANES):
            whole = _whole(
                load_some(x, row * width + at, width - at), factor, dither, seed, row, at
            )
            store(quantised, row * quantised.shape[1] + at, whole + ZERO_POINT)
    job = np.empty(JOB_SIZE, np.int64)
    describe(job, quantised, scales, packed, columns, out)
    run_dense(job, np.int64(0), job[gemm.UNITS])
    keep_alive((quantised, scales))


@kernel
def multiply_columns(
    left: Bytes, left_columns: Floats, right: Bytes, right_columns: Floats, add: bool, out: Floats
) -> None:
    """out = left.T @ right, or `add` that to it. `left` was packed with the zero point."""
    job = np.zeros(JOB_SIZE, np.int64)
    job[gemm.ROW_STEP], job[gemm.FOUR_STEP], job[gemm.DEPTH] = (
        4,
        4 * PANEL,
        4 * left.shape[1],
    )
    job[gemm.WEIGHTS], job[gemm.COLUMNS] = right.ctypes.data, right_columns.ctypes.data
    job[gemm.STRIDE] = 4 * out.shape[1]
    for panel in range(len(left)):
        job[gemm.X], job[gemm.SCALES] = (
            left[panel].ctypes.data,
            left_columns[panel].ctypes.data,
        )
        job[gemm.ROWS] = min(PANEL, len(out) - panel * PANEL)
        job[gemm.OUT] = out[panel * PANEL].ctypes.data
        job[gemm.ADDED] = job[gemm.OUT] * add
        run_dense(job, np.int64(0), len(right))
