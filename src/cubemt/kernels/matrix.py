"""A weight matrix in int8, with one scale per output, laid out for this processor."""

import numpy as np
import torch
from torch import Tensor

from cubemt.kernels.product import Bytes
from cubemt.kernels.rows import GAINS, gains_and_shifts, quantise_rows
from cubemt.kernels.simd import LANES, Floats
from cubemt.kernels.target import PORTABLE
from cubemt.kernels.tiles import PANEL, SPARSE_COLUMNS, ZERO_POINT, sparse_column_order

NO_FLOATS = np.empty((0, 0), np.float32)
_HUGE_PAGE = 1 << 21
_EXACT_DEPTH = 1024  # 1,024 × 127² < 2²⁴, so float32 sums this many byte products exactly
_PORTABLE_COLUMNS = 1024
_BALANCE_SAMPLE = 4096  # rows


def aligned(size: int, boundary: int = 64) -> Bytes:
    block = np.empty(size + boundary, np.int8)
    return block[-block.ctypes.data % boundary :][:size]


class Arena:
    """Hands out aligned memory from blocks so large that NumPy asks for huge pages."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.int8)

    def copy(self, tensor: Tensor) -> Bytes:
        size = tensor.numel()
        if size > len(self._free):
            self._free = aligned(max(size, 8 * _HUGE_PAGE), _HUGE_PAGE)
        taken, self._free = self._free[:size], self._free[size + -size % 64 :]
        torch.from_numpy(taken).view(tensor.dtype).view(tensor.shape).copy_(tensor)
        return taken


class Matrix:
    def __init__(
        self,
        weight: Tensor,  # [outputs, inputs]
        bias: Tensor | None,
        arena: Arena,
        *,
        scale: float = 1.0,
        balance: float = 0.0,  # see `input_gains`
        multiple: int = PANEL,  # the outputs are padded to a multiple of this,
        padding: float = 0.0,  # with this value
        sparse: bool = False,  # whether most inputs may be zero, and none is negative
    ) -> None:
        self.outputs = len(weight)
        self.padded_outputs = self.outputs + -self.outputs % multiple
        floats = weight.detach().contiguous().numpy()
        # An input with large weights needs finer steps than the rest. Callers multiply their
        # inputs by these gains, each column's size to the power `balance`, and the weights are
        # divided by them.
        sample = floats[:: -(-len(floats) // _BALANCE_SAMPLE)]
        sizes = np.sqrt(np.einsum("ij,ij->j", sample, sample))
        self.input_gains = np.maximum(sizes / max(sizes.max(), 1e-30), 1e-3) ** balance
        stored, scales = quantise_rows(floats, GAINS, gains_and_shifts(1 / self.input_gains), 0.0)
        depth = stored.shape[1]
        signed = torch.zeros(self.padded_outputs, depth, dtype=torch.int8)
        np.add(stored, np.int8(-ZERO_POINT), out=signed.numpy()[: self.outputs])

        columns = np.zeros((3, self.padded_outputs), np.float32)
        columns[0, : self.outputs] = scales * scale
        columns[1, : self.outputs] = 0 if bias is None else bias.detach().numpy()
        columns[1, self.outputs :] = padding
        self.sparse_weights = np.empty(0, np.int8)
        if PORTABLE:
            self._signed, self._scales, self._biases = signed, *torch.from_numpy(columns[:2])
            return
        columns[2].view(np.int32)[:] = -ZERO_POINT * signed.numpy().sum(1, dtype=np.int32)
        self.columns = np.ascontiguousarray(columns.reshape(3, -1, PANEL).transpose(1, 0, 2))
        fours = signed.view(torch.int32).view(-1, PANEL, depth // 4).transpose(1, 2)
        self.weights = arena.copy(fours.contiguous().view(torch.int8))
        if sparse and self.outputs % SPARSE_COLUMNS == 0 and depth % (4 * LANES) == 0:
            blocks = signed.view(-1, SPARSE_COLUMNS, depth)[:, sparse_column_order()]
            self.sparse_weights = arena.copy(blocks.transpose(1, 2))

    def portable_product(self, quantised: Bytes, scales: Floats) -> Tensor:
        """The kernels' product, bit for bit, on operators that PyTorch has everywhere."""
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
