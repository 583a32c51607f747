"""Telling glibc's allocator what training does with memory. Elsewhere this does nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Do not return each step's activations to the system, only to fault them in again."""
    if _GLIBC:
        _GLIBC.mallopt(_TRIM_THRESHOLD, 1 << 30)
        _GLIBC.mallopt(_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_MMAP_THRESHOLD, 32 << 20)


def return_freed_memory() -> None:
    """Batches of changing shapes leave holes, which would otherwise add up over a run."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
