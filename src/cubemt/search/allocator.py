"""Rows of growing arrays, lent to the slots of a running batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.models.layout import Indices

_NONE = -1


def enlarged(array: NDArray[Any], shape: Sequence[int], fill: int = 0) -> NDArray[Any]:
    """Return an array at least this large that begins with `array`."""
    wanted = (*map(max, shape, array.shape), *array.shape[len(shape) :])
    if wanted == array.shape:
        return array
    larger = np.full(wanted, fill, array.dtype) if fill else np.zeros(wanted, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


@kernel
def _lend(
    links: Indices, ends: Indices, free: int, slots: Indices, served: int, rows: Indices
) -> tuple[int, int]:
    """Move rows from the free list to the slots' lists, while there are rows and lists. Return
    the first row left free, and the number of slots served."""
    while served < len(slots) and free != _NONE and slots[served] < len(ends):
        slot, row = slots[served], free
        if ends[slot, 0] == _NONE:
            ends[slot, 0] = row
        else:
            links[ends[slot, 1]] = row
        ends[slot, 1], rows[served], free, served = row, row, links[row], served + 1
    return free, served


@kernel
def _reclaim(links: Indices, ends: Indices, free: int, slots: Indices) -> int:
    for slot in slots:
        if slot < len(ends) and ends[slot, 0] != _NONE:
            links[ends[slot, 1]], free, ends[slot, 0] = free, ends[slot, 0], _NONE
    return free


class RowAllocator:
    """Keeps a linked list of rows for each slot, and one of free rows. Those freed last are lent
    first, so that memory past the most ever lent at once is never touched."""

    def __init__(self, least: int = 256) -> None:
        self.least, self.size, self._free = least, 0, _NONE
        self._links = np.empty(0, np.int64)
        self._ends = np.empty((0, 2), np.int64)  # [slots, first row | last row]

    def take(self, slots: Indices) -> Indices:
        """Lend a row to each of `slots`. `size` grows if too few are free."""
        rows, served = np.empty(len(slots), np.int64), 0
        while True:
            self._free, served = _lend(self._links, self._ends, self._free, slots, served, rows)
            if served == len(slots):
                return rows
            self._ends = enlarged(self._ends, [slots.max() + 1], _NONE)
            if self._free == _NONE:
                self._free = self.size
                self.size = max(self.least, 2 * (self.size + len(slots) - served))
                added = np.arange(self._free + 1, self.size)
                self._links = np.concatenate([self._links, added, [_NONE]])

    def release(self, slots: Indices) -> None:
        self._free = _reclaim(self._links, self._ends, self._free, slots)


class RowTensors(RowAllocator):
    """Tensors with a row for each row that is lent."""

    def __init__(self, least: int) -> None:
        super().__init__(least)
        self.tensors: list[Tensor] = []

    def take_rows(self, slots: Indices, allocate: Callable[[int], list[Tensor]]) -> Indices:
        size, rows = self.size, self.take(slots)
        if self.size > size:
            old, self.tensors = self.tensors, allocate(self.size)
            while old:
                self.tensors[len(old) - 1][:size] = old[-1]
                old.pop()
        return rows
