"""Surviving `os.fork`, which copies every lock but only one thread.

Libraries take locks where we cannot reset them: Numba, LLVM, BLAS, imports, `cached_property`.
So a fork waits until no other thread is in the middle of a piece of our work.
"""

import os
import threading
from collections.abc import Callable
from contextlib import ContextDecorator

from numba.core.compiler_lock import global_compiler_lock

from cubemt.errors import CubemtError


def in_forked_child(reset: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def require_process(pid: int) -> None:
    """Refuse to wait for threads that only a parent process has."""
    if pid != os.getpid():
        raise CubemtError("this translation was started before a fork; start it again in the child")


class _DelaysFork(ContextDecorator):
    """Any number of threads may be inside, to any depth. They must not run a caller's code."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._inside: list[int] = []  # a thread's id, once for each time that it entered
        self._forks = 0

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forks and thread not in self._inside:
                self._changed.wait()
            self._inside.append(thread)

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._inside.remove(threading.get_ident())
            if self._forks:
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: {*self._inside} <= {threading.get_ident()})

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


delays_fork = _DelaysFork()

if hasattr(os, "register_at_fork"):
    # Kernels also compile outside, as when a worker first helps. The last `before` runs first.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
    os.register_at_fork(
        before=delays_fork.close, after_in_parent=delays_fork.open, after_in_child=delays_fork.reset
    )
