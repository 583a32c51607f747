"""Cross-entropy with label smoothing and self-normalisation."""

from typing import Any

import torch
from torch import Tensor

from cubemt.models.lm_head import LMHead

_LOGITS_AT_ONCE = 3 << 20  # on a CPU, so that a chunk's passes stay in the cache
_FEWEST_ROWS = 400


class _NormaliserAndLogit(torch.autograd.Function):
    """[rows, words] -> log Z and the wanted word's logit. It works in the logits' own memory,
    where plain autograd would allocate three more arrays of that size."""

    @staticmethod
    def forward(context: Any, logits: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        logit, top = logits.gather(1, wanted[:, None])[:, 0], logits.amax(1)
        context.wanted, context.probabilities = wanted, logits.detach()
        torch.softmax(logits, 1, out=context.probabilities)
        return top - context.probabilities.amax(1).log(), logit

    @staticmethod
    def backward(context: Any, of_normaliser: Tensor, of_logit: Tensor) -> tuple[Tensor, None]:
        gradient, context.probabilities = context.probabilities.mul_(of_normaliser[:, None]), None
        return gradient.scatter_add_(1, context.wanted[:, None], of_logit[:, None]), None


def token_losses(
    head: LMHead, hidden: Tensor, wanted: Tensor, smoothing: float, self_norm: float
) -> tuple[Tensor, Tensor]:
    """Return each token's loss and its negative log-likelihood, both [tokens].

    The loss is (1 - smoothing) × NLL + smoothing × the mean NLL of all words + self_norm × log²Z.
    """
    rows = max(_FEWEST_ROWS, _LOGITS_AT_ONCE // len(head.weight))
    count = -(-len(hidden) // rows) if hidden.is_cpu else 1
    chunks = zip(hidden.tensor_split(count), wanted.tensor_split(count), strict=True)
    parts = [_NormaliserAndLogit.apply(head(part).float(), words) for part, words in chunks]
    log_z, logit = (torch.cat(column) for column in zip(*parts, strict=True))
    loss = nll = log_z - logit
    if smoothing:  # the mean logit is that of the mean weights
        with torch.autocast(hidden.device.type, enabled=False):
            allowed = head.bans.isfinite().float()
            shares = allowed / allowed.sum()
            mean_logit = hidden.float() @ (shares @ head.weight) * head.scale
            if head.bias is not None:
                mean_logit = mean_logit + shares @ head.bias
            if head.shift is not None:
                mean_logit = mean_logit + head.shift
        loss = loss + smoothing * (logit - mean_logit)
    return loss + self_norm * log_z.square(), nll
