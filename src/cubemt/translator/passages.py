"""Planning the translation of one text: which stretches go to the model, and what stays."""

from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from cubemt.errors import InputError
from cubemt.text.files import LONGEST_LINE
from cubemt.text.languages import short_code
from cubemt.text.sentences import clauses
from cubemt.text.vocabulary import Span
from cubemt.translator.careful import translate_carefully
from cubemt.translator.outline import Segment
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
        parts = [
            (span, future.result()) for span, future in zip(self.spans, self.futures, strict=True)
        ]
        joined = join(self.text, parts)
        return (
            replace(joined, warnings=self.warnings + joined.warnings) if self.warnings else joined
        )

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()


def gather(passages: list[Passage]) -> Future[list[Translation]]:
    """One future for many passages. When it is done or cancelled, so are all their segments."""
    whole: Future[list[Translation]] = Future()
    parts = [future for passage in passages for future in passage.futures]
    finished = count()

    def note(_: object = None) -> None:
        if next(finished) == len(parts) and not whole.done():
            with suppress(InvalidStateError):  # cancelled meanwhile
                try:
                    whole.set_result([passage.result() for passage in passages])
                except Exception as error:
                    whole.set_exception(error)

    def release(_: object) -> None:
        for passage in passages:
            passage.cancel()
        passages.clear()  # the futures' callbacks would otherwise keep all this in a cycle
        parts.clear()

    whole.add_done_callback(release)
    for part in [*parts]:
        part.add_done_callback(note)
    note()
    return whole


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"expected text, not {type(text).__name__}")
    if len(text) > LONGEST_LINE:
        raise InputError(f"a text has over {LONGEST_LINE:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"a text has half a surrogate pair at character {error.start}") from None


def _fitting(text: str, span: Span, job: Job) -> Iterator[Span]:
    """Cut a span into parts that the model can take whole."""
    (start, end), longest = span, job.longest_source
    _, tokens = job.tokenizer.source.locate(text[start:end])
    if len(tokens) <= longest or end - start == 1:
        yield span
        return
    for first, last in clauses(text[start:end], tokens, longest):
        yield from _fitting(text, (start + first, start + last), job)


def _plan_raw(text: str, job: Job) -> Passage:
    spans = [*_fitting(text, (0, len(text)), job)] if text.strip() else []
    warning = (
        f"over the model's limit of {job.model_limit} tokens; translated in {len(spans)} parts"
    )
    tasks = [translate_raw(text[start:end], job) for start, end in spans]
    return Passage(text, spans, tasks, [warning] * (len(spans) > 1))


def plan(text: str, job: Job) -> Passage:
    check_text(text)
    if job.raw:
        return _plan_raw(text, job)
    whole, passage = Segment.of(text), Passage(text, [], [])
    longest = min(COMFORTABLE_TOKENS, job.longest_source // 2)
    for start, end in whole.sentences(short_code(job.frame.source or "en")):
        sentence = whole.part(start, end)
        for first, last in sentence.clauses(job.tokenizer.source, longest):
            if (clause := sentence.part(first, last)).has_words():
                passage.spans.append((start + first, start + last))
                passage.tasks.append(translate_carefully(clause, job))
    return passage
