"""Fitting the cheaper output layer to a model and a language pair, checking it, and caching it.

The model is its own corpus: it translates strings of random words, and the decoder's outputs
show which directions matter. This is done for T5 models, on which it has been measured.
"""

import hashlib
import threading

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from cubemt.backends.cpu.heads.low_rank import LowRankHead, fit
from cubemt.backends.cpu.modules.leaves import Int8Linear, Int8LMHead
from cubemt.cache import Entry, user_folders
from cubemt.errors import ModelError
from cubemt.models.layout import Indices
from cubemt.runtime.forking import delays_fork
from cubemt.runtime.runtime import Runtime
from cubemt.runtime.threads import torch_threads
from cubemt.search.loop import Search, search_all
from cubemt.search.options import Request, SearchOptions
from cubemt.text.tokenizer import Frame

WIDEST_LOW_RANK_BEAM = 8
_VERSION = 1  # of the fit, in the cache's key
_SENTENCES, _CHECKED, _WORDS, _STEPS = 224, 48, 14, 20
_MOST_MISSED = 0.005  # of the best words, on the sentences kept for checking
_MOST_ERROR = 0.05  # nats, on average, in their log-probabilities


class Recorder:
    """A head that keeps each step's question, and the full layer's best word and its score."""

    reads_source = True

    def __init__(self, head: Int8LMHead) -> None:
        self.head = output
        self.steps: list[tuple[Tensor, Indices, Tensor, Tensor]] = []

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        words, scores = self.head.topk(hidden, count, asked, normalise)
        self.steps.append((hidden, asked, words[:, 0], scores[:, 0]))
        return words, scores

    def judge(self, screen: LowRankHead) -> tuple[float, float]:
        """The share of best words that a screen misses, and its mean error on the others."""
        missed, errors = [], []
        for hidden, asked, words, scores in self.steps:
            found, estimates = screen.topk(hidden, 1, asked, True)
            missed.append(wrong := found[:, 0] != words)
            errors.append((estimates[:, 0] - scores)[~wrong].abs())
        return float(torch.cat(missed).float().mean()), float(torch.cat(errors).mean())


def _record(runtime: Runtime, head: Int8LMHead, frame: Frame, count: int, seed: int) -> Recorder:
    tokenizer, recorder = runtime.tokenizer, Recorder(head)
    # Ids run from frequent words to rare ones, so this draws them by Zipf's law.
    bounds = np.log([4, tokenizer.source.size])
    sources = np.exp(np.random.default_rng(seed).uniform(bounds[0], bounds[1], (count, _WORDS)))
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


def _cached(runtime: Runtime, head: Int8LMHead, frame: Frame) -> dict[str, Tensor]:
    key = hashlib.sha256(repr((_VERSION, frame.before, frame.after)).encode())
    for module in runtime.model.modules():  # fine-tuning may leave the output layer as it was
        if isinstance(module, Int8Linear | Int8LMHead):
            key.update(module.matrix.scales_and_biases.tobytes())
    entry = Entry(user_folders(), f"screen-{key.hexdigest()[:24]}.bin")
    if (content := entry.read()) is not None:
        return load(content)
    try:
        factors = _calibrate(runtime, head, frame)
    except (ModelError, torch.linalg.LinAlgError):  # random words gave scores that are not finite
        factors = {}
    entry.write(save(factors))
    return factors


class LowRankHeads:
    """A model's screens, each made when its language pair is first used."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._lock = runtime, threading.Lock()
        self._made: dict[tuple[int, ...], LowRankHead | None] = {}
        config = runtime.model.config
        is_t5 = getattr(config, "positions", None) == "relative" and config.shared_embeddings
        self._applies = is_t5 and config.width % 128 == 0 and config.target_vocab_size >= 16_000

    def get(self, frame: Frame) -> LowRankHead | None:
        head: object = self._runtime.model.lm_head
        if not (self._applies and isinstance(head, Int8LMHead)):
            return None
        with delays_fork, self._lock:
            if frame.before not in self._made:
                factors = _cached(self._runtime, head, frame)
                self._made[frame.before] = LowRankHead(head, factors) if factors else None
            return self._made[frame.before]
