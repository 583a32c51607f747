"""The output layer, and the two questions that search asks of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cubemt.models.config import ModelConfig
from cubemt.models.layers import empty_parameter
from cubemt.models.layout import Indices, on_device, select_rows


class Output(nn.Module):
    """Scores words. Scores are log-probabilities, or plain logits unless `normalise`."""

    bans: Tensor

    def __init__(self, config: ModelConfig, table: nn.Parameter, scale: float = 1.0) -> None:
        super().__init__()
        words = config.target_vocabulary
        self.tied = config.tied_output
        self.weight = table if self.tied else empty_parameter(words, config.width)
        self.bias = empty_parameter(words) if config.output_bias else None
        self.scale = scale
        bans = torch.zeros(words)
        bans[list(config.banned_words)] = -torch.inf
        self.register_buffer("bans", bans, persistent=False)

    def reset_parameters(self) -> None:
        if not self.tied:
            nn.init.normal_(self.weight, std=self.weight.shape[1] ** -0.5)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def offsets(self) -> Tensor:
        """[words]: the bias, and -inf for banned words."""
        return self.bans if self.bias is None else self.bans + self.bias

    def forward(self, hidden: Tensor) -> Tensor:
        """[rows, width] -> logits [rows, words]"""
        return functional.linear(hidden * self.scale, self.weight, self.offsets())

    def best(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        """Return each row's `count` best words, best first, and the scores of those words
        followed by the scores of its `asked` words: [rows, count], [rows, count + asked]."""
        logits = self.forward(hidden).float()
        scores = logits.log_softmax(1) if normalise else logits
        best, words = scores.topk(count)
        return words, torch.cat([best, scores.gather(1, on_device(asked, scores.device))], 1)

    def score(self, hidden: Tensor, asked: Indices, normalise: bool) -> Tensor:
        """Score only the `asked` words, [rows, asked]: cheap unless `normalise`."""
        if normalise:
            return self.best(hidden, 0, asked, normalise)[1]
        words = on_device(asked, hidden.device)
        products = select_rows(self.weight, words) @ (hidden * self.scale)[:, :, None]
        return (products[:, :, 0] + self.offsets()[words]).float()
