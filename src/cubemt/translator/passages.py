"""Planning the translation of one text: which stretches go to the model, and what stays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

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


@dataclass(slots=True)
class Passage:
    text: str
    spans: list[Span]
    tasks: list[Task[Translation]]
    warnings: Sequence[str] = ()


def assemble(passages: list[Passage], translations: list[Translation]) -> list[Translation]:
    """Put the translations of all the passages' segments back among the text around them."""
    parts, whole = iter(translations), []
    for passage in passages:
        joined = join(passage.text, [*zip(passage.spans, parts, strict=False)])
        if passage.warnings:
            joined = replace(joined, warnings=[*passage.warnings, *joined.warnings])
        whole.append(joined)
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
    part = text[start:end]
    short = part.isascii() and len(part) < longest  # no character is then more than a token
    tokens = [] if short else job.tokenizer.source.locate(part)[1]
    if len(tokens) <= longest or end - start == 1:
        yield span
        return
    for first, last in clauses(part, tokens, longest):
        yield from _fitting(text, (start + first, start + last), job)


def _plan_raw(text: str, job: Job) -> Passage:
    spans = [*_fitting(text, (0, len(text)), job)] if text.strip() else []
    warning = (
        f"over the model's limit of {job.model_limit} tokens; translated in {len(spans)} parts"
    )
    tasks = [translate_raw(text[start:end], job) for start, end in spans]
    return Passage(text, spans, tasks, (warning,) * (len(spans) > 1))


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
