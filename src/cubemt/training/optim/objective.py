"""The loss of some pairs, with whichever oracle the recipe names."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cubemt.backends.choosing import training_backend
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
        self.model = model
        self.tokenizer = tokenizer
        self.forced = forced
        self.oracle = recipe.oracle
        self.loss = recipe.loss
        self._chunked = training_backend(model.device).chunks_logits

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
        model = self.model
        device = model.device
        source_ids, source = pack([source for source, _ in batch])
        target_ids, target = pack([target for _, target in batch])
        replaced = (random.random(len(target_ids)) >= gold) & (target.positions > self.forced)
        input_ids = target.shifted(target_ids, self.tokenizer.bos_id)
        if sentences is not None:
            input_ids = np.where(replaced, target.shifted(pack(sentences)[0], 0), input_ids)
        inputs = on_device(input_ids, device)
        feedback = None
        if sentences is None and replaced.any():
            head = oracles.NoisyHead(model.lm_head, self.oracle.noise, random)
            eos_id = self.tokenizer.eos_id
            choose = partial(oracles.word_oracle, head, eos_id, chunked=self._chunked)
            feedback = Feedback(replaced, choose)

        cross_cache = model.encode(on_device(source_ids, device), source)
        hidden = model.decode(inputs, target, cross_cache, source, feedback)
        if self.forced:
            predicted = np.flatnonzero(target.positions >= self.forced)
            hidden = hidden[on_device(predicted, device)]
            target_ids = target_ids[predicted]
        loss, nll = token_losses(
            model.lm_head,
            hidden,
            on_device(target_ids, device),
            self.loss.label_smoothing,
            self.loss.self_norm,
            chunked=self._chunked,
        )
        return loss.sum(), torch.sum(nll.detach())
