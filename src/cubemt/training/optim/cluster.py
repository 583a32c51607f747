"""The processes of a run: one, or several under torchrun."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from cubemt.backends.choosing import choose_device
from cubemt.errors import CubemtError

Result = TypeVar("Result")
_PATIENCE = timedelta(hours=24)  # the others wait while the first prepares a large corpus


class Cluster:
    def __init__(self, device: str | None) -> None:
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0)) if self.size > 1 else 0
        self.neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # on this machine
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        if device == "cuda" and self.size > 1:
            device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        self.device = choose_device(device)
        self._joined = self.size > 1 and not distributed.is_initialized()
        if self._joined:
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            backend = "cpu:gloo,cuda:nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)

    def close(self) -> None:
        if self._joined:
            distributed.destroy_process_group()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def on_leader(self, action: Callable[[], Result]) -> Result:
        """Run something in the first process, and give every process its result or its error."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = action()
            except (CubemtError, OSError) as error:
                outcome[1] = error
        distributed.broadcast_object_list(outcome, device=torch.device("cpu"))
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def total(self, *numbers: float) -> list[float]:
        """Sum each number over the processes."""
        if self.size == 1:
            return [*numbers]
        distributed.all_reduce(summed := torch.tensor(numbers, dtype=torch.float64))
        return summed.tolist()
