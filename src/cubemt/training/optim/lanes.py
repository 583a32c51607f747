"""Threads that each take a share of an update."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def _start_lane(threads: int) -> None:
    torch.get_num_threads()  # a thread's first call would undo an earlier setting
    torch.set_num_threads(threads)


class Lanes:
    """They divide PyTorch's `threads` among them. A single lane is the caller's own thread."""

    def __init__(self, count: int, threads: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, "cubemt", _start_lane, (threads // count,))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if self.count == 1:
            return [function(item) for item in items]
        return [*self._pool.map(function, items)]

    def close(self) -> None:
        self._pool.shutdown()
