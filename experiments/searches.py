"""Timing the searches on a CPU. Nothing else should run meanwhile."""

import gc
import math
import statistics
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cubemt import Translator
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.opening import open_checkpoint
from experiments.corpora import Corpus
from experiments.lab import Outcome, remembered

METHODS = ("beam", "ncp", "acp", "cube")
BEAMS = (1, 2, 4, 10, 30, 40)
MARGINS = (0.6, 0.8, 1.0, 1.3)
_ROUNDS = 3
Options = dict[str, Any]


@dataclass
class Subject:
    """A model to search with. Each measurement is kept in `folder`."""

    model: str | Path
    corpus: Corpus
    folder: Path
    most_lines: int | None = None  # of the test set, evenly spaced
    skips_softmax: bool = False  # however far from 0 its log Z was measured to be

    @cached_property
    def checkpoint(self) -> Checkpoint:
        checkpoint = open_checkpoint(self.model)
        return replace(checkpoint, mean_abs_log_z=0.0) if self.skips_softmax else checkpoint

    @cached_property
    def translator(self) -> Translator:
        return self._load(self.checkpoint)

    @cached_property
    def translator_without_shortlist(self) -> Translator:
        return self._load(replace(self.checkpoint, shortlist=None))

    def _load(self, checkpoint: Checkpoint) -> Translator:
        translator = Translator(checkpoint, source=self.corpus.source, target=self.corpus.target)
        for method in METHODS:  # compile the kernels
            options = searching(method, 4, full_softmax=method != "cube")
            translator.submit(self.corpus.sources("dev")[:40], **options).result()
        return translator

    def _measure(self, part: str, options: Options) -> Outcome:
        sources, references = self.corpus.sources(part), self.corpus.references(part)
        if part == "test" and self.most_lines:
            stride = math.ceil(len(sources) / self.most_lines)
            sources, references = sources[::stride], references[::stride]
        if options.get("full_softmax") and self.checkpoint.self_normalised:
            # Score every token, but still without the normaliser.
            translator = self.translator_without_shortlist
            options = options | {"full_softmax": False}
        else:
            translator = self.translator
        translator.reset_statistics()
        gc.collect()  # or a short measurement may pay for earlier ones
        started = time.perf_counter()
        found = translator.submit(sources, raw=True, **options).result()
        seconds = time.perf_counter() - started
        work = translator.statistics
        return {
            "milliseconds": 1000 * seconds / len(sources),
            "bleu": self.corpus.bleu([translation.text for translation in found], references),
            "rows": work.rows,
            "rows_per_token": work.rows_per_token,
            "merging_rate": work.merging_rate,
        }

    def measure(self, part: str, options: Options, turn: int = 0) -> Outcome:
        name = "-".join([part, *(f"{key}={value}" for key, value in sorted(options.items()))])
        return remembered(
            self.folder / f"{name}-{turn}.json", partial(self._measure, part, options)
        )

    def grid(self) -> dict[tuple[str, int], Outcome]:
        """Every search at every beam, over the whole vocabulary."""
        return {
            (method, beam): self.measure("test", searching(method, beam))
            for beam in BEAMS
            for method in METHODS
        }

    def race(self, entrants: dict[str, Options], heat: int = 0) -> dict[str, Outcome]:
        """Time some settings in alternation, and take the median of each. Races that share an
        entrant need different heats."""
        rounds = [
            {name: self.measure("test", options, turn) for name, options in entrants.items()}
            for turn in range(heat * _ROUNDS, (heat + 1) * _ROUNDS)
        ]
        results = {}
        for name in entrants:
            times = [outcomes[name]["milliseconds"] for outcomes in rounds]
            results[name] = rounds[0][name] | {"milliseconds": statistics.median(times)}
        return results

    def margins(self) -> list[Outcome]:
        """`cube` at each margin, and then standard beam 4, on the development set."""
        settings = [*({"margin": margin} for margin in MARGINS), searching("beam", 4)]
        return [self.measure("dev", options) for options in settings]


def searching(method: str, beam: int, *, full_softmax: bool = True) -> Options:
    return {"search": method, "beam": beam, "full_softmax": full_softmax}
