"""The output layer, and the two questions that search asks of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cubemt.models.config import ModelConfig
from cubemt.models.layers import Multiply, empty_parameter
from cubemt.models.layout import Indices, on_device, select_rows

_BLOCK = 64  # words


def block_topk(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`logits.topk(count)`. A CPU finds blocks' maxima much faster than it selects, and the best
    words lie in the best blocks or in the remainder after the last."""
    rows, words = logits.shape
    blocks = words // _BLOCK
    if not logits.is_cpu or blocks < 4 * max(count, 1):
        return logits.topk(count)
    maxima = logits[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2)
    likely = (maxima.topk(count).indices[:, :, None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    likely = torch.cat([likely, torch.arange(blocks * _BLOCK, words).expand(rows, -1)], 1)
    best, places = logits.gather(1, likely).topk(count)
    return best, likely.gather(1, places)


def topk_of_logits(
    logits: Tensor, count: int, asked: Indices, normalise: bool
) -> tuple[Tensor, Tensor]:
    """Answer `LMHead.topk` from all the logits."""
    scores = logits.log_softmax(1) if normalise else logits
    best, words = block_topk(scores, count)
    return words, torch.cat([best, scores.gather(1, on_device(asked, scores.device))], 1)


class LMHead(nn.Module):
    """Scores words. Scores are log-probabilities, or plain logits unless `normalise`."""

    bans: Tensor
    shift: Tensor | None
    reads_source = False

    def __init__(self, config: ModelConfig, table: nn.Parameter, scale: float = 1.0) -> None:
        super().__init__()
        words = config.target_vocab_size
        self.tied = config.tied_output
        self.weight = table if self.tied else empty_parameter(words, config.width)
        self.bias = empty_parameter(words) if config.output_bias else None
        self.scale = scale
        self.multiply: Multiply = functional.linear
        bans = torch.zeros(words)
        bans[list(config.banned_ids)] = -torch.inf
        self.register_buffer("bans", bans, persistent=False)
        self.register_buffer("shift", torch.zeros(()) if config.output_shift else None)

    def reset_parameters(self) -> None:
        if not self.tied:
            nn.init.normal_(self.weight, std=self.weight.shape[1] ** -0.5)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def offsets(self) -> Tensor:
        """[words]: the bias and the shift, and -inf for banned words."""
        offsets = self.bans if self.bias is None else self.bans + self.bias
        return offsets if self.shift is None else offsets + self.shift

    def forward(self, hidden: Tensor) -> Tensor:
        """[rows, width] -> logits [rows, words]"""
        return self.multiply(hidden * self.scale, self.weight, self.offsets())

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        """Return each row's `count` best words, best first, and the scores of those words
        followed by the scores of its `asked` words: [rows, count], [rows, count + asked]."""
        return topk_of_logits(self.forward(hidden).float(), count, asked, normalise)

    def score(self, hidden: Tensor, asked: Indices, normalise: bool) -> Tensor:
        """Score only the `asked` words, [rows, asked]: cheap unless `normalise`."""
        if normalise:
            return self.topk(hidden, 0, asked, normalise)[1]
        words = on_device(asked, hidden.device)
        products = select_rows(self.weight, words) @ (hidden * self.scale)[:, :, None]
        return (products[:, :, 0] + self.offsets()[words]).float()
