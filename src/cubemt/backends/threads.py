"""Keeping PyTorch's own threads out of the workers' way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cubemt.forking import delays_fork, in_forked_child

_lock = threading.Lock()
_outside: list[int] = []  # the program's own setting, once for each thread now inside
in_forked_child(_outside.clear)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit this thread's PyTorch operators, and leave the program's setting as it was.

    PyTorch keeps a count for each thread, and starts a new thread at the count last set.
    """
    with delays_fork, _lock:
        current = torch.get_num_threads()
        _outside.append(_outside[0] if _outside else current)
        torch.set_num_threads(count)
    try:
        yield
    finally:
        with delays_fork, _lock:
            torch.set_num_threads(_outside.pop())
