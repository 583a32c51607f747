"""The loss of some pairs, with whichever oracle the recipe names."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cubemt.models import Seq2Seq
from cubemt.models.base import Feedback
from cubemt.models.layout import on_device, pack
from cubemt.text.tokenizer import Tokenizer
from cubemt.training.data.corpus import Example
from cubemt.training.optim import oracles
from cubemt.training.optim.losses import token_losses
from cubemt.training.recipe import Recipe


class Objective(nn.Module):
    def __init__(self, model: Seq2Seq, tokenizer: Tokenizer, forced: int, recipe: Recipe) -> None:
        """`forced` counts the language tokens that begin each target, which are not predicted."""
        super().__init__()
        self.model, self.tokenizer, self.forced = model, tokenizer, forced
        self.oracle, self.loss = recipe.oracle, recipe.loss

    def search_oracles(
        self, batch: Sequence[Example], random: np.random.Generator
    ) -> list[list[int]]:
        """Find the sentence oracles. The caller turns dropout off."""
        head = oracles.NoisyHead(self.model.lm_head, self.oracle.noise, random)
        found = oracles.oracle_candidates(
            self.model, self.tokenizer, head, batch, self.forced, self.oracle.beam
        )
        return oracles.sentence_oracles(found, batch, self.forced)

    def forward(
        self,
        batch: Sequence[Example],
        gold: float,
        random: np.random.Generator,
        sentences: Sequence[Sequence[int]] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the summed loss and NLL. Each input is the reference's with probability `gold`,
        and otherwise the oracle sentence's or, without those, the word oracle's."""
        model, device = self.model, self.model.device
        source_ids, source = pack([source for source, _ in batch])
        wanted, target = pack([target for _, target in batch])
        replaced = (random.random(len(wanted)) >= gold) & (target.positions > self.forced)
        input_ids = target.shifted(wanted, self.tokenizer.bos_id)
        if sentences is not None:
            input_ids = np.where(replaced, target.shifted(pack(sentences)[0], 0), input_ids)
        inputs, feedback = on_device(input_ids, device), None
        if sentences is None and replaced.any():
            head = oracles.NoisyHead(model.lm_head, self.oracle.noise, random)
            feedback = Feedback(replaced, partial(oracles.word_oracle, head, self.tokenizer.eos_id))

        cross_cache = model.encode(on_device(source_ids, device), source)
        hidden = model.decode(inputs, target, cross_cache, source, feedback)
        if self.forced:
            predicted = np.flatnonzero(target.positions >= self.forced)
            hidden, wanted = hidden[on_device(predicted, device)], wanted[predicted]
        settings = (self.loss.label_smoothing, self.loss.self_norm)
        loss, nll = token_losses(model.lm_head, hidden, on_device(wanted, device), *settings)
        return loss.sum(), torch.sum(nll.detach())
