"""Cross-entropy with label smoothing and self-normalisation."""

from typing import Any

import torch
from torch import Tensor

from cubemt.models.lm_head import LMHead

_LOGITS_AT_ONCE = 3 << 20  # where they are chunked
_FEWEST_ROWS = 400


class _NormaliserAndLogit(torch.autograd.Function):
    """[rows, vocab_size] -> log Z and the target's logit. It works in the logits' own memory,
    where plain autograd would allocate three more arrays of that size."""

    @staticmethod
    def forward(context: Any, logits: Tensor, target_ids: Tensor) -> tuple[Tensor, Tensor]:
        logit = logits.gather(1, target_ids[:, None])[:, 0]
        top = logits.amax(1)
        context.target_ids = target_ids
        context.probabilities = logits.detach()
        torch.softmax(logits, 1, out=context.probabilities)
        return top - context.probabilities.amax(1).log(), logit

    @staticmethod
    def backward(context: Any, of_normaliser: Tensor, of_logit: Tensor) -> tuple[Tensor, None]:
        gradient = context.probabilities.mul_(of_normaliser[:, None])
        context.probabilities = None
        return gradient.scatter_add_(1, context.target_ids[:, None], of_logit[:, None]), None


def _mean_logit(head: LMHead, hidden: Tensor) -> Tensor:
    """[tokens]: over the allowed vocabulary. It is the logit of the mean weights."""
    with torch.autocast(hidden.device.type, enabled=False):
        allowed = head.bans.isfinite().float()
        shares = allowed / allowed.sum()
        mean = hidden.float() @ (shares @ head.weight) * head.scale
        if head.bias is not None:
            mean = mean + shares @ head.bias
        if head.shift is not None:
            mean = mean + head.shift
    return mean


def token_losses(
    head: LMHead,
    hidden: Tensor,
    target_ids: Tensor,
    smoothing: float,
    self_norm: float,
    *,
    chunked: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return each token's loss and its negative log-likelihood, both [tokens].

    The loss is (1 - smoothing) × NLL + smoothing × the vocabulary's mean NLL + self_norm × log²Z.
    """
    rows = max(_FEWEST_ROWS, _LOGITS_AT_ONCE // len(head.weight))
    count = -(-len(hidden) // rows) if chunked else 1
    chunks = zip(hidden.tensor_split(count), target_ids.tensor_split(count), strict=True)
    parts = [_NormaliserAndLogit.apply(head(part).float(), ids) for part, ids in chunks]
    log_z, logit = (torch.cat(column) for column in zip(*parts, strict=True))
    loss = nll = log_z - logit
    if smoothing:
        mean_logit = _mean_logit(head, hidden)
        loss = loss + smoothing * (logit - mean_logit)
    return loss + self_norm * log_z.square(), nll
