"""What training asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

Map = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]  # perhaps on several threads


class TrainingBackend(ABC):
    """A device and a precision. Making one does not touch the device."""

    # Nominal target tokens a minute, by which a budget in minutes is sized.
    scratch_speed: int  # for a model of width 256
    pretrained_speed: int
    batch_scale = 1  # on the usual batch size, where the corpus is large
    has_int8 = False
    chunks_logits = False  # whether logits are best computed a few rows at a time
    process_group: str  # torch.distributed's backend

    def __init__(self, device: torch.device, *, bfloat16: bool = False) -> None:
        self.device = device
        self._bfloat16 = bfloat16

    @abstractmethod
    def has_fast_bfloat16(self) -> bool: ...

    def make_current(self) -> None:  # noqa: B027
        """Make the device this process's own, before it joins a process group."""

    @abstractmethod
    def prepare(self, model: nn.Module) -> None:
        """Put this backend's modules into a model. Its parameters and their names stay."""

    def refresh(self, each: Map) -> None:  # noqa: B027
        """Bring any copies of the prepared model's weights up to date."""

    def most_lanes(self, threads: int) -> int:
        """How many parts of a batch may go through the model at once."""
        return 1

    @abstractmethod
    def seeded(self, seed: int) -> AbstractContextManager[object]:
        """Enclose a forward and backward pass, whose randomness `seed` decides."""

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self._bfloat16)

    @abstractmethod
    def group_matrices(self, matrices: list[nn.Parameter]) -> list[list[nn.Parameter]]:
        """Divide matrices into the stacks that `matmul` should be given."""

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """Multiply two stacks of matrices at this precision, without a gradient."""
        with self.autocast():
            return (left @ right).float()
