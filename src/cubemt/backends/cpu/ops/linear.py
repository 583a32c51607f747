"""A whole linear layer in one kernel: prologue, quantisation, and a dense or sparse gemm."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from cubemt.backends.cpu.ops.gemm import GEMM, Packed, set_operands
from cubemt.backends.cpu.ops.quantise import Prologue, quantise_rows
from cubemt.backends.cpu.ops.work_queue import WorkQueue, run_gemm
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import SPARSE_COLUMNS, ZERO_POINT
from cubemt.backends.cpu.simd.memory import keep_alive, stack_record
from cubemt.backends.cpu.simd.vec import LANES, Bytes, Floats

_SPARSE_BELOW = 0.2  # share of non-zero activations
_STORED_ZERO = -ZERO_POINT  # read as a signed byte


@routine
def _compress(x: Bytes, values: Bytes, nonzeros: NDArray[np.int32]) -> bool:
    """List each row's non-zero activations, or return False if too many for that to pay.

    They are padded to groups of four. A row of `nonzeros` holds the number of groups, and then
    the activations' indices.
    """
    depth = x.shape[1]
    budget = int(x.size * _SPARSE_BELOW)
    for row in range(len(x)):
        size = 0
        for start in range(0, depth, 4 * LANES):
            mask = 0
            for at in range(0, 4 * LANES, LANES):
                mask |= vec.lanes_above(vec.load(x, row * depth + start + at), _STORED_ZERO) << at
            while mask:
                index = start + trailing_zeros(mask)
                values[row, size] = x[row, index] - _STORED_ZERO
                nonzeros[row, 1 + size] = index
                size += 1
                mask &= mask - 1
        while size % 4:
            values[row, size] = 0
            nonzeros[row, 1 + size] = 0
            size += 1
        nonzeros[row, 0] = size // 4
        budget -= size
        if budget < 0:
            return False
    return True


@kernel
def linear(
    x: Floats,
    prologue: Prologue,
    matrix: Packed,
    sparse_weights: Bytes,  # empty unless the prologue is a ReLU
    residual: Floats,  # empty, or shaped like `out`
    out: Floats,
    queue: WorkQueue,
) -> None:
    inputs = quantise_rows(x, prologue)
    gemm = stack_record(GEMM)
    set_operands(gemm, inputs, matrix, out)
    if residual.size:
        gemm.residual = residual.ctypes.data
    sparse_rows = len(x) if sparse_weights.size else 0
    values = np.empty((sparse_rows, gemm.depth), np.int8)
    nonzeros = np.empty((sparse_rows, gemm.depth + 1), np.int32)
    if sparse_rows and _compress(inputs[0], values, nonzeros):  # the sums are the same either way
        gemm.x = values.ctypes.data
        gemm.nonzeros = nonzeros.ctypes.data
        gemm.weights = sparse_weights.ctypes.data
        gemm.tasks = len(x) * (out.shape[1] // SPARSE_COLUMNS)
    run_gemm(gemm, queue)
    keep_alive((inputs, values, nonzeros))
