"""Fitting the cheaper output layer to a model and a language pair, checking it, and caching it.

The model is its own corpus: it translates strings of random words, and the decoder's outputs
show which directions matter. This is done for T5 models, on which it has been measured.
"""

import hashlib
import os
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from cubemt.kernels.screening import Screen, fit
from cubemt.models.layout import Indices
from cubemt.search.loop import Search, search_all
from cubemt.search.options import Request, SearchOptions
from cubemt.text.files import replacing
from cubemt.text.tokenizer import Frame
from cubemt.translator.runtime import Runtime
from cubemt.translator.threads import torch_threads

WIDEST_SCREENED_BEAM = 8
_VERSION = 1  # of the fit, in the cache's key
_SENTENCES, _CHECKED, _WORDS, _STEPS = 224, 48, 14, 20
_MOST_MISSED = 0.005  # of the best words, on the sentences kept for checking
_MOST_ERROR = 0.05  # nats, on average, in their log-probabilities


class _Recorder:
    reads_source = True

    def __init__(self, runtime: Runtime) -> None:
        self.output = runtime.model.output
        self.steps: list[tuple[Tensor, Indices, Tensor, Tensor]] = []

    def best(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        words, scores = self.output.best(hidden, count, asked, normalise)
        self.steps.append((hidden, asked, words[:, 0], scores[:, 0]))
        return words, scores


def _record(runtime: Runtime, frame: Frame, count: int, seed: int) -> _Recorder:
    tokenizer, recorder = runtime.tokenizer, _Recorder(runtime)
    # Ids run from frequent words to rare ones, so this draws them by Zipf's law.
    ranks = np.random.default_rng(seed).uniform(
        np.log(4), np.log(tokenizer.source.size), (count, _WORDS)
    )
    requests = [
        Request(frame.around(ids), _STEPS, frame.forced)
        for ids in np.exp(ranks).astype(int).tolist()
    ]
    options = SearchOptions(method="beam", beam=1, scorer=recorder)
    search_all(Search(runtime.model, tokenizer.start, tokenizer.end, options), requests)
    return recorder


def measure(screen: Screen, recorder: _Recorder) -> tuple[float, float]:
    """The share of best words that a screen misses, and the mean error in the others' scores."""
    missed, errors = [], []
    for hidden, asked, words, scores in recorder.steps:
        found, estimates = screen.best(hidden, 1, asked, True)
        missed.append(wrong := found[:, 0] != words)
        errors.append((estimates[:, 0] - scores)[~wrong].abs())
    return float(torch.cat(missed).float().mean()), float(torch.cat(errors).mean())


def _calibrate(runtime: Runtime, frame: Frame) -> dict[str, Tensor]:
    """Return the factors, or nothing if they fail the check."""
    output, engine = runtime.model.output, runtime.engine
    with torch_threads(1), torch.no_grad():  # one thread fixes the order of float sums
        hidden = torch.cat([step[0] for step in _record(runtime, frame, _SENTENCES, 0).steps])
        if len(hidden) < 2 * hidden.shape[1]:
            return {}
        factors = fit(output, hidden)  # type: ignore[arg-type]
        missed, error = measure(
            Screen(output, factors, engine), _record(runtime, frame, _CHECKED, 1)
        )  # type: ignore[arg-type]
    return factors if missed <= _MOST_MISSED and error <= _MOST_ERROR else {}


def _cached(runtime: Runtime, frame: Frame) -> dict[str, Tensor]:
    key = hashlib.sha256(repr((_VERSION, frame.before, frame.after, frame.forced)).encode())
    key.update(runtime.model.output.matrix.by_output[1].tobytes())  # type: ignore[union-attr,index]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cubemt"  # noqa: PTH111
    path = folder / f"screen-{key.hexdigest()[:24]}.safetensors"
    with suppress(OSError, SafetensorError):
        return load(path.read_bytes())
    factors = _calibrate(runtime, frame)
    with suppress(OSError):  # without a cache, the next run fits the same factors again
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_bytes(save(factors))
    return factors


class Screens:
    """A model's screens, each made when its language pair is first used."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._lock = runtime, threading.Lock()
        self._made: dict[tuple[int, ...], Screen | None] = {}
        config = runtime.model.config
        is_t5 = getattr(config, "positions", None) == "relative" and config.shared_embeddings
        self._applies = is_t5 and config.width % 128 == 0 and config.target_vocabulary >= 16_000

    def get(self, frame: Frame) -> Screen | None:
        runtime = self._runtime
        if not (self._applies and runtime.engine):
            return None
        with self._lock:
            if frame.before not in self._made:
                factors = _cached(runtime, frame)
                self._made[frame.before] = (
                    Screen(runtime.model.output, factors, runtime.engine) if factors else None
                )  # type: ignore[arg-type]
            return self._made[frame.before]
