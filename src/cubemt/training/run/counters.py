"""All that a run's checkpoint holds besides tensors. The fields' names are stored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Totals(NamedTuple):
    """Sums over some steps."""

    loss: float = 0.0
    nll: float = 0.0
    tokens: float = 0.0
    seconds: float = 0.0

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*(own + more for own, more in zip(self, other, strict=True)))


@dataclass
class Counters:
    step: int = 0
    position: dict[str, int] = field(default_factory=dict)  # a `Position` in the corpus
    seconds: float = 0.0  # summed over resumes
    setup_seconds: float = 0.0  # before the first step
    validation_seconds: float = 0.0  # of the quickest so far
    validations: int = 0
    stale: int = 0  # validations since BLEU or the loss last improved
    lowest_loss: float | None = None
    best: dict[str, Any] | None = None  # the validation whose weights are kept
    unlogged: Totals = field(default_factory=Totals)
    log_size: int = 0

    def __post_init__(self) -> None:
        self.unlogged = Totals(*self.unlogged)  # it is stored as a list
