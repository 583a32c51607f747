"""Dropout that draws eight decisions from each random number."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from cubemt.models.layers import Dropout

_GENERATOR: ContextVar[torch.Generator | None] = ContextVar("mask_generator", default=None)


@contextmanager
def seeded_masks(seed: int) -> Iterator[None]:
    """Draw this thread's masks from a generator of its own."""
    token = _GENERATOR.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _GENERATOR.reset(token)


class ByteMaskDropout(Dropout):
    """Its rate is rounded to 256ths."""

    def __init__(self, original: Dropout) -> None:
        super().__init__(original.rate)
        self.train(original.training)

    def drop(self, x: Tensor) -> Tensor:
        dropped = min(round(256 * self.rate), 255)
        random_bits = torch.empty(-(-x.numel() // 8), dtype=torch.int64)
        random_bits.random_(-(2**63), None, generator=_GENERATOR.get())
        random_bytes = random_bits.view(torch.uint8)[: x.numel()].view(x.shape)
        mask = random_bytes.to(x.dtype).ge_(dropped)
        return x * mask.mul_(256 / (256 - dropped))
