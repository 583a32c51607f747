"""What the int8 modules have in common. Models pass tensors, and kernels take NumPy arrays."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cubemt.backends.cpu.ops.matrix import Arena
from cubemt.backends.cpu.ops.work_queue import new_work_queue
from cubemt.backends.cpu.simd.vec import NO_FLOATS, Floats


class Workspace:
    """What one model's modules share: memory for their weights, and a queue for their gemms."""

    def __init__(self) -> None:
        self.arena = Arena()
        self.queue = new_work_queue()


class Int8Module(nn.Module):
    """Has the interface of the float module that it is made from, for inference only."""

    def __init_subclass__(cls) -> None:
        # Module.__call__ looks for hooks, which costs as much as a small kernel.
        cls.__call__ = cls.forward  # type: ignore[method-assign]

    def __init__(self, original: nn.Module, workspace: Workspace) -> None:
        super().__init__()


def to_tensor(array: NDArray[Any]) -> Tensor:
    """Wrap a kernel's result. The tensor remembers its array for the next kernel, because
    `Tensor.numpy` costs as much as calling one."""
    tensor: Any = torch.from_numpy(array)
    tensor.wrapped_array = array
    return tensor


def to_array(tensor: Tensor | None) -> NDArray[Any]:
    """A kernel's argument. Kernels take an empty array for one that is absent."""
    if tensor is None:
        return NO_FLOATS
    array = getattr(tensor, "wrapped_array", None)
    return tensor.contiguous().numpy() if array is None else array


def empty_floats(shape: tuple[int, ...]) -> Floats:
    return np.empty(shape, np.float32)
