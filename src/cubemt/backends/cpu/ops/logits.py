"""An LM head's logits, one slice of the vocabulary at a time, so that they stay in the cache."""

from collections.abc import Iterator

import numpy as np

from cubemt.backends.cpu.ops.gemm import COLUMN_BYTES, GEMM, Packed, Quantised, set_operands
from cubemt.backends.cpu.ops.work_queue import WorkQueue, run_gemm
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import PANEL
from cubemt.backends.cpu.simd.memory import stack_record
from cubemt.backends.cpu.simd.vec import LANES, Floats

_LOGITS_AT_ONCE = 1 << 16  # what the L2 cache holds with room to spare
_ROW_PADDING = LANES  # an odd stride spreads the rows over the cache's sets


@routine
def _vocab_size(matrix: Packed) -> int:
    _, columns = matrix
    return len(columns) * PANEL


@kernel
def new_slice(rows: int, matrix: Packed, block: int) -> Floats:
    """Room for one slice of the logits, which is a whole number of blocks."""
    blocks = max(1, _LOGITS_AT_ONCE // rows // block)
    return np.empty((rows, min(_vocab_size(matrix), blocks * block) + _ROW_PADDING), np.float32)


@routine
def compute_slices(
    inputs: Quantised, matrix: Packed, logits: Floats, queue: WorkQueue
) -> Iterator[tuple[int, int]]:
    """Fill `logits` with each slice in turn, and yield the slice's first token id and size."""
    most = logits.shape[1] - _ROW_PADDING
    for first in range(0, _vocab_size(matrix), most):
        size = min(most, _vocab_size(matrix) - first)
        gemm = stack_record(GEMM)
        set_operands(gemm, inputs, matrix, logits)
        gemm.weights += first * gemm.depth
        gemm.columns += first * COLUMN_BYTES
        gemm.tasks = size // PANEL
        run_gemm(gemm, queue)
        yield first, size
