"""Adam, and Muon for the weight matrices between the embeddings and the LM head."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cubemt.backends.training import Map, TrainingBackend
from cubemt.models.layers import Linear
from cubemt.training.recipe import Optimiser

# Odd quintics that, in turn, push every singular value in [0.015, 1] into [0.83, 1.17]. Each is
# the minimax fit of 1 on the range that the one before leaves, with 2% spare for rounding.
_NEWTON_SCHULZ = [(7.754, -21.574, 15.279), (3.369, -2.433, 0.473), (2.385, -1.694, 0.397)]


Matmul = Callable[[Tensor, Tensor], Tensor]


def orthogonalise(matrices: Tensor, matmul: Matmul = torch.matmul) -> Tensor:
    """[count, rows, columns]: roughly the nearest matrices whose singular values are all 1."""
    wide = matrices.shape[1] < matrices.shape[2]
    x = matrices.mT.contiguous() if wide else matrices
    x = x / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for linear, cubic, quintic in _NEWTON_SCHULZ:
        gram = matmul(x.mT, x)
        factor = matmul(gram, gram).mul_(quintic).add_(gram, alpha=cubic)
        x = matmul(x, factor).add_(x, alpha=linear)
    return x.mT if wide else x


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024), and scaled to the size of Adam's
    updates so that the two share a learning rate."""

    def __init__(
        self,
        groups: list[list[nn.Parameter]],  # each of one shape, to be taken as a batch
        weight_decay: float,
        matmul: Matmul,
        each: Map,
    ) -> None:
        settings = {"lr": 0.0, "momentum": 0.9, "weight_decay": weight_decay}
        super().__init__([{"params": group} for group in groups], settings)
        self.matmul = matmul
        self.each = each

    def step(self, closure: Any = None) -> Any:
        self.each(self._step_group, self.param_groups)

    @torch.no_grad()
    def _step_group(self, group: dict[str, Any]) -> None:
        matrices = group["params"]
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        directions = torch.stack([matrix.grad for matrix in matrices])
        torch._foreach_lerp_(momenta, directions.unbind(), 1 - group["momentum"])
        torch._foreach_lerp_(directions.unbind(), momenta, group["momentum"])
        updates = orthogonalise(directions, self.matmul)
        size = 0.2 * max(directions.shape[1:]) ** 0.5
        torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_sub_(matrices, updates.unbind(), alpha=group["lr"] * size)


def build_optimisers(
    model: nn.Module, settings: Optimiser, backend: TrainingBackend, each: Map
) -> list[torch.optim.Optimizer]:
    decay = settings.weight_decay or 0.0
    matrices = []
    if settings.kind == "muon":
        matrices = [module.weight for module in model.modules() if isinstance(module, Linear)]
    taken = set(matrices)
    rest = [weight for weight in model.parameters() if weight not in taken]
    groups = [
        {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": decay},
        {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
    ]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    if not matrices:
        return [adam]
    matrices.sort(key=lambda matrix: -matrix.numel())  # so that the lanes finish together
    return [adam, Muon(backend.group_matrices(matrices), decay, backend.matmul, each)]


def learning_rate(settings: Optimiser, step: int, progress: float, extended_at: int = 0) -> float:
    """The rate warms up at the start, and again where the run was extended."""
    warmup = max(settings.warmup_steps or 0, 1)
    decay = {
        "linear": 1 - progress,
        "inverse_sqrt": min(1, warmup / (step + 1)) ** 0.5,
        "constant": 1,
    }
    warmth = min(1, (step - extended_at + 1) / warmup)
    return (settings.learning_rate or 0) * warmth * decay[settings.schedule]
