"""The processes of a run: one, or several under torchrun."""

import os
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from cubemt.backends.choosing import choose_training_device, training_backend
from cubemt.errors import CubemtError

Result = TypeVar("Result")
_PATIENCE = timedelta(hours=24)  # the others wait while the first prepares a large corpus
_PARTING_SECONDS = 0.5


class Cluster:
    def __init__(self, device: str | None) -> None:
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0)) if self.size > 1 else 0
        self.neighbours = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # on this machine
        local_rank = int(os.environ.get("LOCAL_RANK", 0)) if self.size > 1 else None
        self.device = choose_training_device(device, local_rank)
        self._joined = self.size > 1 and not distributed.is_initialized()
        if self._joined:
            backend = training_backend(self.device)
            backend.make_current()
            distributed.init_process_group(backend.process_group, timeout=_PATIENCE)

    def close(self) -> None:
        if self._joined:
            distributed.destroy_process_group()
            # Gloo's threads outlive the group, and cannot be joined. They need the GIL to let go
            # of the last message, and abort the process if Python is exiting by then.
            time.sleep(_PARTING_SECONDS)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def on_leader(self, action: Callable[[], Result]) -> Result:
        """Run something in the first process, and give every process its result or its error."""
        if self.size == 1:
            return action()
        message: list[Any] = [None, None]
        if self.leads:
            try:
                message = [action(), None]
            except (CubemtError, OSError) as error:
                message = [None, error]
        distributed.broadcast_object_list(message, device=torch.device("cpu"))
        result, failure = message
        if failure is not None:
            raise failure
        return result

    def total(self, *numbers: float) -> list[float]:
        """Sum each number over the processes."""
        if self.size == 1:
            return [*numbers]
        summed = torch.tensor(numbers, dtype=torch.float64)
        distributed.all_reduce(summed)
        return summed.tolist()
