"""One update: share a batch out, take its gradient, and step the optimisers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cubemt.backends.choosing import training_backend
from cubemt.models.base import stored_buffers
from cubemt.runtime.scoring import token_scores
from cubemt.training.data.corpus import Example
from cubemt.training.optim.cluster import Cluster
from cubemt.training.optim.lanes import Lanes
from cubemt.training.optim.objective import Objective
from cubemt.training.optim.optimiser import build_optimisers
from cubemt.training.recipe import Recipe

_FEWEST_TOKENS_PER_LANE = 256
_CENTRING_PAIRS = 64


@dataclass
class MicroBatch:
    """A part of a batch that is small enough to take at once. It may be empty."""

    examples: Sequence[Example]
    random: np.random.Generator
    oracle_sentences: list[list[int]] | None = None


class BatchLoss(NamedTuple):
    loss: float  # summed over this process's share; finite only if the gradients are
    nll: float  # likewise
    tokens: int  # predicted in the whole batch


class Learner:
    def __init__(
        self, objective: Objective, recipe: Recipe, cluster: Cluster, threads: int
    ) -> None:
        self.objective = objective
        self.recipe = recipe
        self.cluster = cluster
        self.model = objective.model
        self.backend = training_backend(cluster.device, recipe.run.precision)
        self.backend.prepare(self.model)
        self.parameters = dict(self.model.named_parameters())
        self._distributed = None
        if cluster.size > 1:
            self._distributed = DistributedDataParallel(objective, broadcast_buffers=False)
        self.lanes = Lanes(self._count_lanes(threads), threads)
        self.optimisers = build_optimisers(
            self.model, recipe.optimiser, self.backend, self.lanes.map
        )

    def _count_lanes(self, threads: int) -> int:
        shift = self.model.lm_head.shift
        would_race = any(buffer is not shift for buffer in self.buffers().values())
        if would_race or self.cluster.size > 1:  # a pass may change any other buffer
            return 1
        worthwhile = (self.recipe.optimiser.batch_tokens or 0) // _FEWEST_TOKENS_PER_LANE
        return max(1, min(self.backend.most_lanes(threads), worthwhile))

    def buffers(self) -> dict[str, Tensor]:
        return stored_buffers(self.model)

    def centre_logits(self, batch: Sequence[Example]) -> None:
        """Shift the logits so that log Z is 0 on average, which changes no probability.
        Otherwise, self-normalisation's first gradients would drown those of translation."""
        head = self.model.lm_head
        bias = head.shift if head.bias is None else head.bias
        if bias is None:  # a run from before models had a shift
            return
        self.backend.refresh(self.lanes.map)
        bos_id = self.objective.tokenizer.bos_id
        self.model.eval()
        with torch.no_grad():
            scores, logits = token_scores(self.model, bos_id, batch[:_CENTRING_PAIRS], logits=True)
            bias.sub_(self.cluster.on_leader(lambda: float((logits - scores).mean())))
        self.model.train()

    def _split(self, batch: Sequence[Example], step: int) -> list[MicroBatch]:
        """Return this process's share of a batch, with equally many parts for each lane."""
        processes = self.cluster.size
        tokens = sum(len(source) + len(target) for source, target in batch) / 2
        rounds = math.ceil(tokens / processes / self.recipe.optimiser.tokens_at_once)
        count = processes * self.lanes.count * rounds
        seed = self.recipe.run.seed
        return [
            MicroBatch(batch[index::count], np.random.default_rng([seed, step, index, 1]))
            for index in range(self.cluster.rank, count, processes)
        ]

    def _search_oracles(self, parts: Sequence[MicroBatch]) -> None:
        def search(part: MicroBatch) -> None:
            with self.backend.autocast():
                part.oracle_sentences = self.objective.search_oracles(part.examples, part.random)

        self.model.eval()
        self.lanes.map(search, [part for part in parts if part.examples])
        self.model.train()

    def _exchanging(self, last: bool) -> AbstractContextManager[object]:
        """Processes exchange gradients only in the backward pass of their last part."""
        if self._distributed is None or last:
            return nullcontext()
        return self._distributed.no_sync()

    def _accumulate(self, gradients: Sequence[Tensor]) -> None:
        for weight, gradient in zip(self.parameters.values(), gradients, strict=True):
            if weight.grad is None:
                weight.grad = gradient.contiguous()
            else:
                weight.grad.add_(gradient)

    def compute_gradients(self, batch: Sequence[Example], step: int, gold: float) -> BatchLoss:
        """Set the gradients of the mean loss. `gold` is as for `Objective`."""
        tokens = sum(len(target) - self.objective.forced for _, target in batch)
        weights = [*self.parameters.values()]
        objective = self.objective if self._distributed is None else self._distributed
        self.backend.refresh(self.lanes.map)
        parts = self._split(batch, step)
        if self.recipe.oracle.kind == "sentence" and gold < 1:
            self._search_oracles(parts)

        def learn(part: MicroBatch) -> tuple[Tensor, Sequence[Tensor] | None]:
            # An empty part must still join in the exchange, so it takes a pair at no weight.
            examples = part.examples or batch[:1]
            share = 1.0 if part.examples else 0.0
            seed = int(part.random.integers(2**62))
            with self.backend.seeded(seed), self._exchanging(last=part is parts[-1]):
                with self.backend.autocast():
                    loss, nll = objective(examples, gold, part.random, part.oracle_sentences)
                sums = torch.stack([loss.detach(), nll]) * share
                mean = loss * (share * self.cluster.size / tokens)
                if self.lanes.count > 1:  # summed afterwards, in a fixed order
                    return sums, torch.autograd.grad(mean, weights)
                mean.backward()
                return sums, None

        self.model.zero_grad()
        totals = torch.zeros(2, device=self.backend.device)
        for first in range(0, len(parts), self.lanes.count):
            for sums, gradients in self.lanes.map(learn, parts[first : first + self.lanes.count]):
                totals += sums
                if gradients is not None:
                    self._accumulate(gradients)
        self.gradient_norm = nn.utils.get_total_norm(
            [weight.grad for weight in weights if weight.grad is not None], foreach=True
        )
        # A norm that is not finite spoils the totals, so one wait for a GPU tells of both.
        loss, nll = (totals + 0 * self.gradient_norm).tolist()
        return BatchLoss(loss, nll, tokens)

    def update(self, rate: float) -> None:
        nn.utils.clip_grads_with_norm_(
            self.parameters.values(), self.recipe.optimiser.clip, self.gradient_norm, foreach=True
        )
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        """The weights, the buffers and the optimisers' state, each under "kind/name"."""
        tensors = {f"buffer/{name}": buffer for name, buffer in self.buffers().items()}
        for name, weight in self.parameters.items():
            tensors[f"weight/{name}"] = weight
            for optimiser in self.optimisers:
                for kind, value in optimiser.state.get(weight, {}).items():
                    tensors[f"{kind}/{name}"] = value
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        owners = {
            weight: optimiser
            for optimiser in self.optimisers
            for group in optimiser.param_groups
            for weight in group["params"]
        }
        stored = self.parameters | self.buffers()
        for key, value in tensors.items():
            kind, name = key.split("/")
            weight = stored[name]
            if kind in ("weight", "buffer"):
                weight.data.copy_(value)
            else:
                owners[weight].state[weight][kind] = value.to(self.backend.device, copy=True)
