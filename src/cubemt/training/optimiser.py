"""Adam, and Muon for the weight matrices between the embeddings and the output layer."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from cubemt.models import Seq2Seq

# Odd quintics that, in turn, push every singular value in [0.015, 1] into [0.83, 1.17]. Each is
# the minimax fit of 1 on the range that the one before leaves, with 2% spare for rounding.
_NEWTON_SCHULZ = [(7.754, -21.574, 15.279), (3.369, -2.433, 0.473), (2.385, -1.694, 0.397)]


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """[count, rows, columns]: roughly the nearest matrices whose singular values are all 1."""
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).to(dtype)
    tall = x.shape[1] > x.shape[2]
    x = x.mT.contiguous() if tall else x
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear
        )
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024), and scaled to the size of Adam's
    updates so that the two share a learning rate."""

    def __init__(
        self, matrices: list[nn.Parameter], weight_decay: float, dtype: torch.dtype
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        groups = [{"params": same} for same in by_shape.values()]
        super().__init__(groups, {"lr": 0.0, "momentum": 0.9, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            directions = torch.stack([matrix.grad for matrix in group["params"]])
            for matrix, direction in zip(group["params"], directions, strict=True):
                if not (state := self.state[matrix]):
                    state["momentum"] = torch.zeros_like(matrix)
                state["momentum"].lerp_(direction, 1 - group["momentum"])
                direction.lerp_(state["momentum"], group["momentum"])
            size = 0.2 * max(directions.shape[1:]) ** 0.5
            for matrix, update in zip(
                group["params"], orthogonalise(directions, self.dtype), strict=True
            ):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update, alpha=group["lr"] * size
                )
