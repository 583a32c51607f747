"""Training on a GPU, in float32 or bfloat16."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from cubemt.backends.cuda.backend import FLOAT_REPLACEMENTS
from cubemt.backends.training import TrainingBackend
from cubemt.models.replacing import replace_modules


class CUDATraining(TrainingBackend):
    scratch_speed = 5_000_000
    pretrained_speed = 1_500_000
    batch_scale = 4
    process_group = "cpu:gloo,cuda:nccl"

    def has_fast_bfloat16(self) -> bool:
        return torch.cuda.is_bf16_supported(including_emulation=False)

    def make_current(self) -> None:
        torch.cuda.set_device(self.device)

    def prepare(self, model: nn.Module) -> None:
        replace_modules(model, FLOAT_REPLACEMENTS)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        torch.cuda.manual_seed(seed)
        yield

    def group_matrices(self, matrices: list[nn.Parameter]) -> list[list[nn.Parameter]]:
        """All of one shape go together, which saves launching kernels."""
        by_shape: dict[torch.Size, list[nn.Parameter]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        return [*by_shape.values()]
