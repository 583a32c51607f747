"""Allocating the rows of growing arrays to the slots of a running batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.models.layout import Indices

_NONE = -1


def enlarged(array: NDArray[Any], shape: Sequence[int], fill: float = 0) -> NDArray[Any]:
    """Return an array at least this large that begins with `array`."""
    wanted = (*map(max, shape, array.shape), *array.shape[len(shape) :])
    if wanted == array.shape:
        return array
    larger = np.full(wanted, fill, array.dtype) if fill else np.zeros(wanted, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


@kernel
def _allocate(
    links: Indices, firsts: Indices, lasts: Indices, free: int, slots: Indices, rows: Indices
) -> tuple[int, int]:
    """Move a row from the free list to each slot's list, while there are rows and lists. Return
    the first row left free, and the number of slots served."""
    for served, slot in enumerate(slots):
        if free == _NONE or slot >= len(firsts):
            return free, served
        row = free
        free = links[row]
        if firsts[slot] == _NONE:
            firsts[slot] = row
        else:
            links[lasts[slot]] = row
        lasts[slot] = row
        rows[served] = row
    return free, len(slots)


@kernel
def _release(links: Indices, firsts: Indices, lasts: Indices, free: int, slots: Indices) -> int:
    for slot in slots:
        if slot < len(firsts) and firsts[slot] != _NONE:
            links[lasts[slot]] = free
            free = firsts[slot]
            firsts[slot] = _NONE
    return free


class RowAllocator:
    """Keeps a linked list of rows for each slot, and one of free rows. Those freed last are used
    first, so that memory past the most ever needed at once is never touched."""

    def __init__(self, least: int = 256) -> None:
        self.least = least
        self.size = 0
        self._free = _NONE
        self._links = np.empty(0, np.int64)  # [rows]: the next row in each one's list
        self._firsts = np.empty(0, np.int64)  # [slots]
        self._lasts = np.empty(0, np.int64)

    def allocate(self, slots: Indices) -> Indices:
        """Give a row to each of `slots`. `size` grows if too few are free."""
        rows = np.empty(len(slots), np.int64)
        waiting = slots
        unfilled = rows
        while True:
            self._free, served = _allocate(
                self._links, self._firsts, self._lasts, self._free, waiting, unfilled
            )
            if served == len(waiting):
                return rows
            waiting = waiting[served:]
            unfilled = unfilled[served:]
            self._firsts = enlarged(self._firsts, [slots.max() + 1], _NONE)
            self._lasts = enlarged(self._lasts, [slots.max() + 1])
            if self._free == _NONE:
                self._grow(len(waiting))

    def _grow(self, needed: int) -> None:
        self._free = self.size
        self.size = max(self.least, 2 * (self.size + needed))
        added = np.arange(self._free + 1, self.size)
        self._links = np.concatenate([self._links, added, [_NONE]])

    def release(self, slots: Indices) -> None:
        self._free = _release(self._links, self._firsts, self._lasts, self._free, slots)


class RowTensors(RowAllocator):
    """Tensors that have every row of an allocator."""

    def __init__(self, least: int) -> None:
        super().__init__(least)
        self.tensors: list[Tensor] = []

    def allocate_in(self, slots: Indices, new_tensors: Callable[[int], list[Tensor]]) -> Indices:
        old_size = self.size
        rows = self.allocate(slots)
        if self.size > old_size:
            old = self.tensors
            self.tensors = new_tensors(self.size)
            while old:  # each is freed as soon as it is copied
                self.tensors[len(old) - 1][:old_size] = old[-1]
                old.pop()
        return rows
