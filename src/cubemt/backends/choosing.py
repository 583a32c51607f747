"""From a user's device and precision to a backend."""

from typing import Literal, get_args

import torch

from cubemt.backends.base import Backend
from cubemt.backends.cpu.backend import CPUBackend, Int8Backend
from cubemt.backends.cuda.backend import CUDABackend
from cubemt.errors import InputError

Precision = Literal["int8", "float32", "bfloat16"]


def choose_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name} is not available to PyTorch")
    return torch.device(name)


def float_backend(device: torch.device, dtype: torch.dtype = torch.float32) -> Backend:
    return CPUBackend(device, dtype) if device.type == "cpu" else CUDABackend(device, dtype)


def choose_backend(name: str, precision: Precision | None) -> Backend:
    """The precision defaults to int8 on the CPU, and to bfloat16 on a GPU."""
    device = choose_device(name)
    precision = precision or ("int8" if device.type == "cpu" else "bfloat16")
    if precision not in get_args(Precision):
        known = ", ".join(get_args(Precision))
        raise InputError(f"precision must be one of {known}, not {precision!r}")
    if precision != "int8":
        return float_backend(device, getattr(torch, precision))
    if device.type != "cpu":
        raise InputError("int8 runs on the CPU; use bfloat16 or float32 on a GPU")
    return Int8Backend()
