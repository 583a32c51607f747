"""A moving average of the weights, which often translates better than the latest do."""

from collections.abc import Mapping

import torch
from torch import Tensor

_EVERY = 4  # steps
_SPAN = 0.1  # of the steps so far


def update_average(average: dict[str, Tensor], parameters: Mapping[str, Tensor], step: int) -> None:
    """Call this after every step. `average` starts empty."""
    if step % _EVERY:
        return
    weights = {name: weight.detach() for name, weight in parameters.items()}
    if not average:
        average.update({name: weight.clone() for name, weight in weights.items()})
    share = min(1, _EVERY / (_SPAN * step))
    torch._foreach_lerp_([average[name] for name in weights], [*weights.values()], share)
