"""The library's entry point for translating and scoring."""

import hashlib
import os
import warnings
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, TypeVar, Unpack

from cubemt import __version__
from cubemt.backends.cpu.heads.shortlisted import ShortlistedHead
from cubemt.backends.cpu.modules.leaves import Int8LMHead
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.finding import lasting_name
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.errors import InputError, TranslationWarning
from cubemt.guard.context import Context
from cubemt.guard.results import Translation
from cubemt.guard.segment import Segment
from cubemt.runtime.calibration import WIDEST_LOW_RANK_BEAM, LowRankHeads
from cubemt.runtime.forking import delays_fork
from cubemt.runtime.runtime import Precision, Runtime
from cubemt.runtime.scheduler import Scheduler
from cubemt.runtime.scoring import Score, score_pairs
from cubemt.search.options import DEFAULT_BEAM, DEFAULT_MARGIN, Method, SearchOptions, Statistics
from cubemt.text.files import in_parallel
from cubemt.text.glossary import Glossary
from cubemt.text.languages import short_code
from cubemt.text.tokenizer import Frame
from cubemt.translator import streaming
from cubemt.translator.planning import Passage, assemble, plan

Text = TypeVar("Text", bound=str | Segment)
_SEGMENTS_AHEAD = 768  # for each worker, when streaming
_plan = delays_fork(plan)


class Options(TypedDict, total=False):
    """The keywords of every translating call. docs/translating.md describes them."""

    source: str | None
    target: str | None
    search: Method
    beam: int
    margin: float
    length_penalty: float
    max_length: int | None
    nbest: int
    raw: bool
    full_softmax: bool
    glossary: Glossary | Mapping[str, str] | str | os.PathLike[str] | None


def _many(texts: Iterable[Text]) -> Iterable[Text]:
    if isinstance(texts, str | bytes):
        raise InputError("expected a list of texts; put a single text in a list")
    return texts


class Translator:
    """A loaded model. Any number of threads may call it, and their sentences share batches.

    `model` is a folder or a Hugging Face name; without one, the language pair picks an OPUS-MT
    model. `precision` defaults to int8 on the CPU and to bfloat16 on a GPU.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Checkpoint | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
        precision: Precision | None = None,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        if model is None:
            if not (source and target):
                raise InputError("name a model with -m, or a language pair with --from and --to")
            model = f"Helsinki-NLP/opus-mt-{short_code(source)}-{short_code(target)}"
        checkpoint = model if isinstance(model, Checkpoint) else open_checkpoint(model)
        if source and target:
            checkpoint.tokenizer.frame(source, target)  # fail before the slow part
        self.source, self.target = source, target
        self._model_name = None if isinstance(model, Checkpoint) else lasting_name(model)
        self._settings: dict[str, Any] = {
            "precision": precision,
            "device": device,
            "threads": threads,
        }
        self.runtime = Runtime.load(checkpoint, precision, device, threads)
        self._search = SearchOptions(
            stops_early=checkpoint.stops_early, normalise=not checkpoint.self_normalised
        )
        self._weights = (checkpoint.stamp(), precision, device)
        self._scheduler, self._screens = Scheduler(self.runtime), LowRankHeads(self.runtime)
        output: object = self.runtime.model.lm_head
        self._shortlisted = (
            ShortlistedHead(output, checkpoint.shortlist)
            if checkpoint.shortlist and isinstance(output, Int8LMHead)
            else None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the settings alone. Unpickling loads the model again."""
        if self._model_name is None:
            raise TypeError("only a Translator made from a folder or a name can be pickled")
        load = partial(type(self), source=self.source, target=self.target, **self._settings)
        return load, (self._model_name,)

    @property
    def statistics(self) -> Statistics:
        """The search's work so far, such as `rows_per_token` and `merging_rate`."""
        return replace(self._scheduler.statistics)

    def reset_statistics(self) -> None:
        self._scheduler.statistics = Statistics()

    def translate(self, texts: Iterable[str], **options: Unpack[Options]) -> list[str]:
        """Translate each text. Anything that may have been lost raises a TranslationWarning."""
        translations = self._translate(texts, self._context(options, align=False))
        for number, translation in enumerate(translations, 1):
            for warning in translation.warnings:
                warnings.warn(f"text {number}: {warning}", TranslationWarning, stacklevel=2)
        return [translation.text for translation in translations]

    def translate_detailed(
        self, texts: Iterable[str], **options: Unpack[Options]
    ) -> list[Translation]:
        """Translate each text, with its score, alternatives, alignment and warnings."""
        return self._translate(texts, self._context(options, align=True))

    def submit(
        self, texts: Iterable[str | Segment], *, align: bool = False, **options: Unpack[Options]
    ) -> Future[list[Translation]]:
        """Start translating, and return at once. Cancelling the future drops the work left."""
        return self._start(texts, self._context(options, align=align))

    def stream(
        self, texts: Iterable[str | Segment], *, align: bool = False, **options: Unpack[Options]
    ) -> Generator[Translation, None, None]:
        """Translate any number of texts in bounded memory, yielding each as soon as it and all
        before it are done. `texts` is read on another thread."""
        context = self._context(options, align=align)
        ahead = _SEGMENTS_AHEAD * (16 if self.runtime.on_gpu else self.runtime.workers)
        passages = (_plan(text, context) for text in _many(texts))
        return streaming.stream(passages, lambda passage: self._submit([passage], context), ahead)

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str],
        *,
        source: str | None = None,
        target: str | None = None,
    ) -> list[Score]:
        """Return the model's log-probability of each target, given its source."""
        pairs = in_parallel({"sources": _many(sources), "targets": _many(targets)})
        scores = [*score_pairs(self.runtime, self.frame(source, target), pairs)]
        for number, score in enumerate(scores, 1):
            if score.error:
                warnings.warn(f"pair {number}: {score.error}", TranslationWarning, stacklevel=2)
        return scores

    def frame(self, source: str | None = None, target: str | None = None) -> Frame:
        """Resolve a language pair, falling back on the translator's own."""
        return self.runtime.tokenizer.frame(source or self.source, target or self.target)

    def signature(self, **options: Unpack[Options]) -> str:
        """Describe all that shapes a call's translations, so that saved ones can be trusted."""
        context = self._context(options, align=False)
        settings = {name: value for name, value in options.items() if name != "glossary"}
        terms = context.glossary.terms if context.glossary else None
        whole = (__version__, self._weights, context.frame, sorted(settings.items()), terms)
        return hashlib.sha256(ascii(whole).encode()).hexdigest()

    def _context(self, options: Options, *, align: bool) -> Context:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(
                f"unknown option {min(unknown)!r}; there are {', '.join(Options.__annotations__)}"
            )
        nbest, max_length = options.get("nbest", 1), options.get("max_length")
        if nbest < 1 or (max_length is not None and max_length < 1):
            raise InputError("nbest and max_length must be 1 or more")
        search = replace(
            self._search,
            method=options.get("search", "cube"),
            beam=options.get("beam", DEFAULT_BEAM),
            margin=options.get("margin", DEFAULT_MARGIN),
            length_penalty=options.get("length_penalty", 1.0),
        )
        if nbest > 1:  # cube keeps too few alternatives
            method = "beam" if search.method == "cube" else search.method
            search = replace(search, method=method, beam=max(search.beam, nbest))
        frame, raw = (
            self.frame(options.get("source"), options.get("target")),
            options.get("raw", False),
        )
        screened = search.method in ("cube", "beam") and search.beam <= WIDEST_LOW_RANK_BEAM
        if options.get("full_softmax"):
            search = replace(search, normalise=True)
        else:
            screen = self._screens.get(frame) if screened else None
            search = replace(search, head=self._shortlisted or screen)
        glossary = options.get("glossary")
        if glossary is not None and raw:
            raise InputError("a glossary does not apply to raw translation")
        if isinstance(glossary, Mapping):
            glossary = Glossary(glossary)
        elif isinstance(glossary, str | os.PathLike):
            glossary = Glossary.read(glossary, frame.languages)
        limits = (self.runtime.model.config.max_length, max_length)
        return Context(self.runtime.tokenizer, frame, search, nbest, raw, *limits, align, glossary)

    def _submit(self, passages: list[Passage], context: Context) -> Future[list[Translation]]:
        tasks = [task for passage in passages for task in passage.tasks]
        return self._scheduler.submit(tasks, id(context), partial(assemble, passages))

    def _start(self, texts: Iterable[str | Segment], context: Context) -> Future[list[Translation]]:
        return self._submit([_plan(text, context) for text in _many(texts)], context)

    def _translate(self, texts: Iterable[str], context: Context) -> list[Translation]:
        pending = self._start(texts, context)
        try:
            return pending.result()
        finally:
            pending.cancel()
