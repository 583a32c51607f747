"""Fitting the low-rank head to a model and a language pair, checking it, and caching it.

The model is its own corpus: it translates strings of random tokens, and the decoder's outputs
show which directions matter. This is done for T5 models, on which it has been measured.
"""

import hashlib

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from cubemt.backends.cpu.heads.low_rank import LowRankHead, fit
from cubemt.backends.cpu.modules.layers import Int8Linear
from cubemt.backends.cpu.modules.lm_head import Int8LMHead
from cubemt.backends.threads import torch_threads
from cubemt.cache import Entry, user_folders
from cubemt.errors import ModelError
from cubemt.models.layout import Indices
from cubemt.runtime.runtime import Runtime
from cubemt.search.loop import Search, search_all
from cubemt.search.options import Request, SearchOptions
from cubemt.text.tokenizer import Frame

_VERSION = 1  # of the fit, in the cache's key
_SENTENCES = 224  # to fit on
_CHECKED = 48
_SOURCE_TOKENS = 14
_STEPS = 20
_MOST_MISSED = 0.005  # of the best tokens, on the sentences kept for checking
_MOST_ERROR = 0.05  # nats, on average, in their log-probabilities


class Recorder:
    """A head that keeps each step's question, and the full head's best token and its score."""

    reads_source = True

    def __init__(self, head: Int8LMHead) -> None:
        self.head = head
        self.steps: list[tuple[Tensor, Indices, Tensor, Tensor]] = []

    def topk(
        self, hidden: Tensor, k: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        token_ids, scores = self.head.topk(hidden, k, asked, normalise)
        self.steps.append((hidden, asked, token_ids[:, 0], scores[:, 0]))
        return token_ids, scores

    def judge(self, low_rank: LowRankHead) -> tuple[float, float]:
        """The share of best tokens that a head misses, and its mean error on the others."""
        missed = []
        errors = []
        for hidden, asked, token_ids, scores in self.steps:
            found, estimates = low_rank.topk(hidden, 1, asked, True)
            wrong = found[:, 0] != token_ids
            missed.append(wrong)
            errors.append((estimates[:, 0] - scores)[~wrong].abs())
        return float(torch.cat(missed).float().mean()), float(torch.cat(errors).mean())


def _record(runtime: Runtime, head: Int8LMHead, frame: Frame, count: int, seed: int) -> Recorder:
    tokenizer = runtime.tokenizer
    recorder = Recorder(head)
    # Ids run from frequent tokens to rare ones, so this draws them by Zipf's law.
    bounds = np.log([4, tokenizer.source.size])
    sources = np.exp(
        np.random.default_rng(seed).uniform(bounds[0], bounds[1], (count, _SOURCE_TOKENS))
    )
    requests = [Request(frame.around(ids), _STEPS) for ids in sources.astype(int).tolist()]
    options = SearchOptions(method="beam", beam=1, head=recorder)
    search_all(Search(runtime.model, tokenizer.bos_id, tokenizer.eos_id, options), requests)
    return recorder


def _calibrate(runtime: Runtime, head: Int8LMHead, frame: Frame) -> dict[str, Tensor]:
    """Return the factors, or nothing if they fail the check."""
    with torch_threads(1), torch.no_grad():  # one thread fixes the order of float sums
        steps = _record(runtime, head, frame, _SENTENCES, 0).steps
        hidden = torch.cat([step[0] for step in steps])
        if len(hidden) < 2 * hidden.shape[1]:
            return {}
        factors = fit(head, hidden)
        missed, error = _record(runtime, head, frame, _CHECKED, 1).judge(LowRankHead(head, factors))
    return factors if missed <= _MOST_MISSED and error <= _MOST_ERROR else {}


def low_rank_factors(runtime: Runtime, head: Int8LMHead, frame: Frame) -> dict[str, Tensor]:
    """Return the factors from the cache, or else fit them. None may be good enough."""
    key = hashlib.sha256(repr((_VERSION, frame.before, frame.after)).encode())
    for module in runtime.model.modules():  # fine-tuning may leave the LM head as it was
        if isinstance(module, Int8Linear | Int8LMHead):
            key.update(module.matrix.scales_and_biases.tobytes())
    entry = Entry(user_folders(), f"low-rank-{key.hexdigest()[:24]}.bin")
    if (content := entry.read()) is not None:
        return load(content)
    try:
        factors = _calibrate(runtime, head, frame)
    except (ModelError, torch.linalg.LinAlgError):  # random tokens gave scores that are not finite
        factors = {}
    entry.write(save(factors))
    return factors
