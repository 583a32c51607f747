"""A weight matrix in int8, with one scale per output, laid out for this processor."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.ops.gemm import Packed, Quantised
from cubemt.backends.cpu.ops.quantise import quantise_rows, scaling_by
from cubemt.backends.cpu.simd.compiler import PORTABLE, kernel
from cubemt.backends.cpu.simd.gemm_tiles import (
    PANEL,
    SPARSE_COLUMNS,
    ZERO_POINT,
    sparse_column_order,
)
from cubemt.backends.cpu.simd.vec import CACHE_LINE, LANES, Bytes, Floats
from cubemt.models.layout import Indices

_SPARSE_ORDER = np.array(sparse_column_order())
_HUGE_PAGE = 1 << 21
_EXACT_DEPTH = 1024  # 1,024 × 127² < 2²⁴, so float32 sums this many byte products exactly
_PORTABLE_COLUMNS = 1024
_BALANCE_SAMPLE = 4096  # rows


def aligned(size: int, boundary: int = CACHE_LINE) -> Bytes:
    block = np.empty(size + boundary, np.int8)
    return block[-block.ctypes.data % boundary :][:size]


class Arena:
    """Hands out aligned memory from blocks so large that NumPy asks for huge pages."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.int8)

    def take(self, size: int) -> Bytes:
        if size > len(self._free):
            self._free = aligned(max(size, 8 * _HUGE_PAGE), _HUGE_PAGE)
        taken = self._free[:size]
        self._free = self._free[size + -size % CACHE_LINE :]
        return taken


@kernel
def _pack_dense(stored: Bytes, weights: Bytes, columns: Floats) -> None:
    """Lay quantised rows out as panels, and write their zero-point corrections."""
    outputs, depth = stored.shape
    fours = stored.view(np.uint32)
    packed = weights.view(np.uint32)
    corrections = columns.view(np.int32)
    packed[outputs // PANEL * PANEL * depth // 4 :] = 0
    for output in range(outputs):
        panel, lane = divmod(output, PANEL)
        total = 0
        for at in range(depth):
            total += int(np.int8(stored[output, at] ^ ZERO_POINT))
        corrections[panel, 2, lane] = -ZERO_POINT * total
        for four in range(depth // 4):
            signed = fours[output, four] ^ (ZERO_POINT * 0x01010101)
            packed[(panel * depth // 4 + four) * PANEL + lane] = signed


@kernel
def _pack_sparse(stored: Bytes, weights: Bytes, order: Indices) -> None:
    """Lay quantised rows out as [blocks, depth, SPARSE_COLUMNS], each block in this order."""
    outputs, depth = stored.shape
    for block in range(0, outputs, SPARSE_COLUMNS):
        for first in range(0, depth, LANES):
            for column in range(SPARSE_COLUMNS):
                for at in range(first, first + LANES):
                    signed = stored[block + order[column], at] ^ ZERO_POINT
                    weights[block * depth + at * SPARSE_COLUMNS + column] = signed


class RowMajor(NamedTuple):
    """A matrix from which single outputs can be computed."""

    weights: Bytes  # [outputs, depth padded to a multiple of 32]
    scales_and_biases: Floats  # [outputs, 2]


class Matrix:
    """The kernels read `weights`, [panels, depth / 4, PANEL, 4] flattened, and `columns`,
    [panels, scales | biases | zero-point corrections, PANEL]."""

    def __init__(
        self,
        weight: Tensor,  # [outputs, inputs]
        bias: Tensor | None,
        allocate: Callable[[int], Bytes] = aligned,
        *,
        scale: float = 1.0,
        balance: float = 0.0,  # see `input_gains`
        multiple: int = PANEL,  # the outputs are padded to a multiple of this,
        padding: float = 0.0,  # with this value
        sparse: bool = False,  # whether most inputs may be zero, and none is negative
    ) -> None:
        floats = weight.detach().contiguous().numpy()
        # An input with large weights needs finer steps than the rest. Callers multiply their
        # inputs by these gains, each column's size to the power `balance`, and the weights are
        # divided by them.
        sample = floats[:: -(-len(floats) // _BALANCE_SAMPLE)] if balance else floats[:1]
        sizes = np.sqrt(np.einsum("ij,ij->j", sample, sample))
        self.input_gains = np.maximum(sizes / max(sizes.max(), 1e-30), 1e-3) ** balance
        stored, scales = quantise_rows(floats, scaling_by(1 / self.input_gains))
        self._multiple = multiple
        self._padding = padding
        biases = 0.0 if bias is None else bias.detach().numpy()
        self._lay_out(stored, scales * scale, biases, allocate, sparse)

    def _lay_out(
        self,
        stored: Bytes,  # as `quantise_rows` returns them
        scales: Floats,
        biases: Floats | float,
        allocate: Callable[[int], Bytes],
        sparse: bool,
    ) -> None:
        self.outputs, self.depth = stored.shape
        self.padded_outputs = self.outputs + -self.outputs % self._multiple
        columns = np.zeros((3, self.padded_outputs), np.float32)
        columns[0, : self.outputs] = scales
        columns[1, : self.outputs] = biases
        columns[1, self.outputs :] = self._padding
        self.scales_and_biases = columns[:2]
        if PORTABLE:
            self._signed = torch.from_numpy(
                np.pad(stored, [(0, self.padded_outputs - self.outputs), (0, 0)])
            )
            self._scales, self._biases = torch.from_numpy(columns[:2])
            return
        sparse = sparse and self.outputs % SPARSE_COLUMNS == 0 and self.depth % (4 * LANES) == 0
        self.columns = np.ascontiguousarray(columns.reshape(3, -1, PANEL).transpose(1, 0, 2))
        self.weights = allocate(self.padded_outputs * self.depth)
        self.packed: Packed = (self.weights, self.columns)
        _pack_dense(stored, self.weights, self.columns)
        self.sparse_weights = allocate(stored.size if sparse else 0)
        if sparse:
            _pack_sparse(stored, self.sparse_weights, _SPARSE_ORDER)

    @cached_property
    def row_major(self) -> RowMajor:
        span = self.depth + -self.depth % (2 * LANES)
        rows = aligned(self.padded_outputs * span).reshape(-1, span)
        rows[:, self.depth :] = 0
        if PORTABLE:
            rows[:, : self.depth] = self._signed.numpy()
        else:
            panels = self.weights.view(np.int32).reshape(len(self.columns), -1, PANEL)
            fours = rows.view(np.int32).reshape(len(panels), PANEL, -1)
            fours[:, :, : self.depth // 4] = panels.transpose(0, 2, 1)
        scales_and_biases = np.ascontiguousarray(self.scales_and_biases.T[: self.outputs])
        return RowMajor(rows[: self.outputs], scales_and_biases)

    def select(self, outputs: Indices) -> "Matrix":
        """A matrix of some of these outputs, which computes the same values for them."""
        rows, scales_and_biases = self.row_major
        scales, biases = scales_and_biases[outputs].T
        stored = (rows[outputs, : self.depth].view(np.uint8) ^ ZERO_POINT).view(np.int8)
        selection = copy(self)
        del selection.row_major
        selection._lay_out(stored, scales, biases, aligned, sparse=False)
        return selection

    def portable_gemm(self, inputs: Quantised) -> Tensor:
        """The kernels' gemm, bit for bit, on operators that PyTorch has everywhere."""
        quantised, scales = inputs
        rows = torch.from_numpy(quantised).float().split(_EXACT_DEPTH, 1)
        sums = torch.zeros(len(quantised), self.padded_outputs, dtype=torch.int32)
        blocks = zip(
            sums.split(_PORTABLE_COLUMNS, 1), self._signed.split(_PORTABLE_COLUMNS), strict=True
        )
        for target, block in blocks:
            for left, right in zip(rows, block.split(_EXACT_DEPTH, 1), strict=True):
                target += (left @ right.float().T).int()
        products = sums.float().mul_(torch.from_numpy(scales)[:, None])
        return products.mul_(self._scales).add_(self._biases)
