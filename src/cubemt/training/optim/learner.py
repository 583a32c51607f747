"""One update: share a batch out, take its gradient, and step the optimisers."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cubemt.backends.choosing import float_backend
from cubemt.backends.cpu.training.attention import use_packed_attention
from cubemt.backends.cpu.training.dropout import MASK_GENERATOR
from cubemt.backends.cpu.training.linear import int8_matmul, int8_pass, use_int8_products
from cubemt.backends.cpu.training.memory import keep_freed_memory, limit_operator_caches
from cubemt.models.base import stored_buffers
from cubemt.models.layers import Linear
from cubemt.models.replacing import replace_modules
from cubemt.runtime.scoring import token_scores
from cubemt.training.data.corpus import Example
from cubemt.training.optim.cluster import Cluster
from cubemt.training.optim.objective import Objective
from cubemt.training.optim.optimiser import Muon
from cubemt.training.recipe import Recipe

_FEWEST_TOKENS_PER_LANE = 256
Part = tuple[Sequence[Example], np.random.Generator, list[list[int]] | None]


def fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _start_lane(threads: int) -> None:
    torch.get_num_threads()  # a thread's first call would undo an earlier setting
    torch.set_num_threads(threads)


class Learner:
    """On a CPU, each of several threads takes a part of the batch through the whole model. That
    keeps the cores busier than sharing out each small operator does."""

    def __init__(
        self, objective: Objective, recipe: Recipe, cluster: Cluster, threads: int
    ) -> None:
        self.objective, self.recipe, self.cluster = objective, recipe, cluster
        self.model, self.device = objective.model, cluster.device
        replace_modules(self.model, float_backend(self.device).training_replacements())
        self.parameters = dict(self.model.named_parameters())
        self.products = use_int8_products(self.model) if recipe.run.precision == "int8" else []
        if self.products:
            use_packed_attention(self.model)
        if self.device.type == "cpu":
            limit_operator_caches()
            keep_freed_memory()
        self.shared: Any = objective
        self.lanes = 1
        if cluster.size > 1:
            self.shared = DistributedDataParallel(objective, broadcast_buffers=False)
        elif self.device.type == "cpu" and not self._has_running_state():
            self.lanes = max(
                1, min(threads, (recipe.optimiser.batch_tokens or 0) // _FEWEST_TOKENS_PER_LANE)
            )
        self.pool = ThreadPoolExecutor(self.lanes, "cubemt", _start_lane, (threads // self.lanes,))
        self.optimisers = self._optimisers()

    def _has_running_state(self) -> bool:
        """Whether a pass may change a buffer, over which several lanes would race."""
        return any(buffer is not self.model.lm_head.shift for buffer in self.buffers().values())

    def buffers(self) -> dict[str, Tensor]:
        return stored_buffers(self.model)

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        settings = self.recipe.optimiser
        decay = settings.weight_decay or 0.0
        linears = [module.weight for module in self.model.modules() if isinstance(module, Linear)]
        matrices = linears if settings.kind == "muon" else []
        rest = [
            weight
            for weight in self.parameters.values()
            if all(weight is not other for other in matrices)
        ]
        groups = [
            {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": decay},
            {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
        ]
        optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        ]
        if matrices:
            batches: dict[Any, list[nn.Parameter]] = {}
            for matrix in sorted(matrices, key=lambda matrix: -matrix.numel()):
                batches.setdefault(id(matrix) if matrix.is_cpu else matrix.shape, []).append(matrix)
            optimisers.append(Muon([*batches.values()], decay, self._matmul, self._in_lanes))
        return optimisers

    def _matmul(self, left: Tensor, right: Tensor) -> Tensor:
        if self.products:
            return int8_matmul(left, right)
        with self._autocast():
            return (left @ right).float()

    def _in_lanes(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return [*(self.pool.map if self.lanes > 1 else map)(function, items)]

    @contextmanager
    def _computing(self, random: np.random.Generator) -> Iterator[None]:
        """Seed this thread's randomness, and set its precision."""
        seed = int(random.integers(2**62))
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        with ExitStack() as stack:
            stack.callback(
                MASK_GENERATOR.reset, MASK_GENERATOR.set(torch.Generator().manual_seed(seed))
            )
            stack.enter_context(int8_pass(seed))
            yield

    def _autocast(self) -> torch.autocast:
        return torch.autocast(
            self.device.type, torch.bfloat16, self.recipe.run.precision == "bfloat16"
        )

    def _share(self, batch: Sequence[Example], step: int, gold: float) -> list[Part]:
        """Cut this process's share of a batch into parts small enough to take at once."""
        tokens = sum(len(source) + len(target) for source, target in batch) / 2
        sharers = self.cluster.size * self.lanes
        count = sharers * math.ceil(
            tokens / self.cluster.size / self.recipe.optimiser.tokens_at_once
        )
        own = range(self.cluster.rank, count, self.cluster.size)
        pairs = [
            (batch[part::count], np.random.default_rng([self.recipe.run.seed, step, part, 1]))
            for part in own
        ]
        if self.recipe.oracle.kind != "sentence" or gold >= 1:
            return [(*pair, None) for pair in pairs]

        def search(pair: tuple[Sequence[Example], np.random.Generator]) -> Part:
            with self._autocast():
                return (*pair, self.objective.search_oracles(*pair) if pair[0] else None)

        self.model.eval()
        parts = self._in_lanes(search, pairs)
        self.model.train()
        return parts

    def centre_logits(self, batch: Sequence[Example]) -> None:
        """Shift the logits so that log Z is 0 on average, which changes no probability.
        Otherwise, self-normalisation's first gradients would drown those of translation."""
        head = self.model.lm_head
        bias = head.shift if head.bias is None else head.bias
        if bias is None:  # a run from before models had a shift
            return
        self._in_lanes(lambda product: product.refresh(), self.products)
        start = self.objective.tokenizer.bos_id
        with torch.no_grad():
            scores, logits = token_scores(self.model.eval(), start, batch[:64], logits=True)
            bias.sub_(self.cluster.on_leader(lambda: float((logits - scores).mean())))
        self.model.train()

    def compute_gradients(
        self, batch: Sequence[Example], step: int, gold: float
    ) -> tuple[float, float, int]:
        """Set the gradients of the mean loss. Return this process's summed loss and NLL, which
        are finite only if the gradients are, and the whole batch's count of predicted tokens."""
        tokens = sum(len(target) - self.objective.forced for _, target in batch)
        weights = [*self.parameters.values()]
        self._in_lanes(lambda product: product.refresh(), self.products)
        parts = self._share(batch, step, gold)

        def learn(part: Part) -> tuple[Tensor, Sequence[Tensor]]:
            examples, random, sentences = part
            summing = isinstance(self.shared, DistributedDataParallel) and part is not parts[-1]
            with self._computing(random), self.shared.no_sync() if summing else nullcontext():
                with self._autocast():  # a part with no pairs still joins in the exchange
                    loss, nll = self.shared(examples or batch[:1], gold, random, sentences)
                sums = torch.stack([loss.detach(), nll]) * bool(examples)
                mean = loss * (bool(examples) * self.cluster.size / tokens)
                if self.lanes > 1:
                    return sums, torch.autograd.grad(mean, weights)
                mean.backward()
                return sums, ()

        self.model.zero_grad()
        totals = torch.zeros(2, device=self.device)
        for first in range(0, len(parts), self.lanes):
            for sums, gradients in self._in_lanes(learn, parts[first : first + self.lanes]):
                totals += sums
                for weight, gradient in zip(weights, gradients, strict=False):  # in a fixed order
                    weight.grad = (
                        gradient.contiguous() if weight.grad is None else weight.grad.add_(gradient)
                    )
        self.gradient_norm = nn.utils.get_total_norm(
            [weight.grad for weight in weights if weight.grad is not None], foreach=True
        )
        loss, nll = (totals + 0 * self.gradient_norm).tolist()  # the update's one wait for a GPU
        return loss, nll, tokens

    def update(self, rate: float) -> None:
        nn.utils.clip_grads_with_norm_(
            self.parameters.values(), self.recipe.optimiser.clip, self.gradient_norm, foreach=True
        )
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        """The weights, the buffers and the optimisers' memory, by name."""
        tensors: dict[str, Tensor] = {
            f"weight/{name}": weight for name, weight in self.parameters.items()
        }
        tensors |= {f"buffer/{name}": buffer for name, buffer in self.buffers().items()}
        for optimiser in self.optimisers:
            for name, weight in self.parameters.items():
                tensors |= {
                    f"{kind}/{name}": value
                    for kind, value in optimiser.state.get(weight, {}).items()
                }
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
                owners[weight].state[weight][kind] = value.to(self.device, copy=True)
