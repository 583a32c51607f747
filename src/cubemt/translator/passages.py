"""Planning the translation of one text: which stretches go to the model, and what stays."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from cubemt.errors import InputError
from cubemt.text.files import LONGEST_LINE
from cubemt.text.languages import short_code
from cubemt.text.sentences import clauses, sentences
from cubemt.text.vocabulary import Span
from cubemt.translator.results import Translation, join
from cubemt.translator.scheduler import Task
from cubemt.translator.segments import Job, translate_raw

COMFORTABLE_TOKENS = 100  # past this, models begin to skip clauses


@dataclass
class Passage:
    text: str
    spans: list[Span]
    tasks: list[Task[Translation]]
    warnings: list[str] = field(default_factory=list)
    futures: list[Future[Translation]] = field(default_factory=list)

    def result(self) -> Translation:
        """Wait for the segments, and put them back among the text around them."""
        edges = [0, *(edge for span in self.spans for edge in span), len(self.text)]
        gaps = [self.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        parts = [
            (span, future.result()) for span, future in zip(self.spans, self.futures, strict=True)
        ]
        joined = join(parts, gaps)
        return (
            replace(joined, warnings=self.warnings + joined.warnings) if self.warnings else joined
        )

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"expected text, not {type(text).__name__}")
    if len(text) > LONGEST_LINE:
        raise InputError(f"a text has over {LONGEST_LINE:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"a text has half a surrogate pair at character {error.start}") from None


def _fitting(text: str, span: Span, job: Job, longest: int) -> Iterator[Span]:
    """Cut a span into parts of at most `longest` tokens."""
    start, end = span
    _, tokens = job.tokenizer.source.locate(text[start:end])
    if len(tokens) <= longest or end - start == 1:
        yield span
        return
    for first, last in clauses(text[start:end], tokens, longest):
        yield from _fitting(text, (start + first, start + last), job, longest)


def plan(text: str, job: Job) -> Passage:
    check_text(text)
    warnings = []
    if job.raw:
        spans = [*_fitting(text, (0, len(text)), job, job.longest_source)] if text.strip() else []
        if len(spans) > 1:
            warnings.append(
                f"over the model's limit of {job.model_limit} tokens; translated in {len(spans)} parts"
            )
    else:
        longest = min(COMFORTABLE_TOKENS, job.longest_source // 2)
        found = sentences(text, short_code(job.frame.source or "en"))
        spans = [part for span in found for part in _fitting(text, span, job, longest)]
    return Passage(text, spans, [translate_raw(text[a:b], job) for a, b in spans], warnings)
