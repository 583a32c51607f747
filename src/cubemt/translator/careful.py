"""The default way to translate a segment: translate, check, and try again if something is wrong.

The second try searches under constraints. The third cuts the segment in two. Whatever is still
wrong with the best of them is reported.
"""

from dataclasses import dataclass, replace

from cubemt.search.constraints import Constraints
from cubemt.search.options import Hypothesis
from cubemt.text.edits import Edit, Edited
from cubemt.text.languages import short_code
from cubemt.text.numbers import find_numbers
from cubemt.text.protected import find_identifiers
from cubemt.text.umlauts import guess_umlauts
from cubemt.text.vocabulary import Span
from cubemt.translator.checks import Faults, check
from cubemt.translator.masking import Masked, mask
from cubemt.translator.outline import Segment
from cubemt.translator.restoring import restore
from cubemt.translator.results import Alternative, Translation, join
from cubemt.translator.scheduler import Task
from cubemt.translator.segments import Job

_DEEPEST_SPLIT = 2
_FEWEST_TOKENS_TO_SPLIT = 6
_MOST_PHRASES = 24
Judged = tuple[Translation, int]  # with its faults' weight


@dataclass(frozen=True)
class Attempt:
    """One way of showing a segment to the model, with what its translation must hold."""

    masked: Masked
    names: list[tuple[Span, str]]
    terms: list[str]
    job: Job

    @classmethod
    def prepare(cls, segment: Segment, job: Job, failed: Faults | None = None) -> "Attempt":
        """After a failure, names that were changed are hidden, and glossary terms are written
        into the source for the model to copy."""
        text, tokenizer = segment.text, job.tokenizer
        if segment.items:
            text = Edited(
                text,
                [(item.start, item.end, "\0" * (item.end - item.start)) for item in segment.items],
            ).text
        terms = [*job.glossary.find(text)] if job.glossary else []
        names = [
            ((start, end), text[start:end])
            for start, end in find_identifiers(text)
            if not any(start < last and first < end for (first, last), _ in terms)
        ]
        lost = failed.names if failed else ()
        hidden = [
            (span, name)
            for span, name in names
            if name in lost or (text.isupper() and name.isupper())
        ]
        hidden += [(span, term) for span, term in terms if not tokenizer.target.knows(term)]
        terms = [term for term in terms if term not in hidden]
        shown: list[Edit] = [
            (*span, term)
            for span, term in terms
            if failed and term in failed.terms and tokenizer.source.knows(term)
        ]
        masked = mask(segment, tokenizer.source, hidden, shown)
        names = [
            (span, name)
            for span, name in names
            if name in masked.text and (span, name) not in hidden
        ]
        return cls(masked, names, [term for _, term in terms], job)

    def constraints(self, faults: Faults, tokens: int) -> Constraints:
        """Require everything that is checked, and forbid what went wrong."""
        masked, vocabulary = self.masked, self.job.tokenizer.target
        wanted = [
            [text] for text in (*masked.stand_ins, *self.terms, *(name for _, name in self.names))
        ]
        plain = masked.without_stand_ins(masked.text)
        for text in (*(name for _, name in self.names), *self.terms):
            plain = plain.replace(text, "_")
        # With every number required, no other digit need be allowed, so none can be invented.
        digits = bool(faults.numbers or faults.invented or faults.atoms)
        wanted += [number.spellings for number in find_numbers(plain) if digits]
        phrases = [
            [ids for text in texts for ids in vocabulary.spellings(text)] for texts in wanted
        ]
        phrases = [phrase for phrase in phrases if phrase]
        digits = digits and len(wanted) == len(phrases) <= _MOST_PHRASES
        runs_on = faults.looping or faults.cut_off or faults.too_long
        return Constraints(
            phrases[:_MOST_PHRASES],
            reserved={vocabulary.unknown, *(vocabulary.with_digits if digits else ())},
            ordered=masked.ordered,
            no_repeat=(1 if tokens <= 3 else 3) * runs_on,
            shortest=1 + tokens // 2 * (faults.empty or faults.too_short),
        )

    def search(self, failed: Faults | None = None) -> Task[tuple[Translation, Faults]]:
        masked, job = self.masked, self.job
        ids = job.tokenizer.source.encode(masked.text)
        request = job.request(ids)._replace(
            align=job.align or bool(failed or masked.wrappers or masked.emphasised),
            constraints=self.constraints(failed, len(ids)) if failed else None,
        )
        options = (
            job.search
            if not failed or job.search.method == "cube"
            else replace(job.search, method="beam")
        )
        hypotheses = yield options, request

        def read(hypothesis: Hypothesis) -> tuple[Translation, Faults]:
            german = short_code(job.frame.target or "") == "de"
            guesses = guess_umlauts(hypothesis.tokens, job.tokenizer.target) if german else {}
            output, links = job.read(masked.text, hypothesis, guesses)
            faults = check(masked, self.names, self.terms, output)
            faults.unknown = hypothesis.tokens.count(job.tokenizer.target.unknown) > len(guesses)
            faults.cut_off = not hypothesis.complete
            text, links = (
                (masked.segment.text, []) if faults.empty else restore(masked, output, links)
            )
            return Translation(
                text, hypothesis.score, [], links * job.align, faults.warnings(), hypothesis.length
            ), faults

        if not hypotheses:
            faults = Faults(empty=True)
            return Translation(masked.segment.text, warnings=faults.warnings()), faults
        results = [read(hypotheses[0])]
        if results[0][1].weight or job.nbest > 1:  # a runner-up may be free of the fault
            results = sorted(
                [*results, *map(read, hypotheses[1:])], key=lambda result: result[1].weight
            )
        best, faults = results[0]
        others = {
            other.text: other.score
            for other, own in results[:0:-1]
            if own.weight <= faults.weight and other.text != best.text
        }
        ranked = sorted(others.items(), key=lambda other: -other[1])[: job.nbest - 1]
        return replace(best, alternatives=[Alternative(*other) for other in ranked]), faults


def _in_parts(segment: Segment, spans: list[Span], job: Job, depth: int) -> Task[Judged]:
    parts, weight = [], 0
    for span in spans:
        translation, own = yield from _judged(segment.part(*span), job, depth)
        parts.append((span, translation))
        weight += own
    return join(segment.text, parts), weight


def _judged(segment: Segment, job: Job, depth: int) -> Task[Judged]:
    vocabulary = job.tokenizer.source
    attempt = Attempt.prepare(segment, job)
    if not any(map(str.isalpha, attempt.masked.without_stand_ins(attempt.masked.text))):
        text = restore(attempt.masked, attempt.masked.text, [])[0] if job.glossary else segment.text
        unread = text == segment.text and segment.has_words() and not vocabulary.knows(text)
        return Translation(
            text, warnings=["the model lacks this text's letters, so it was kept"] * unread
        ), 0
    tokens = len(vocabulary.encode(attempt.masked.text))
    if tokens > job.longest_source:  # stand-ins can be longer than what they hide
        spans = segment.clauses(vocabulary, None)
        if len(spans) > 1:
            return (yield from _in_parts(segment, spans, job, depth))
        return Translation(
            segment.text, warnings=["some text was too long for the model, and was kept"]
        ), 20

    best, faults = yield from attempt.search()
    weight, first = faults.weight, faults
    dropped = first.too_short and tokens >= _FEWEST_TOKENS_TO_SPLIT  # constraints cannot say what
    if weight and not dropped:
        retry = Attempt.prepare(segment, job, first)
        if len(vocabulary.encode(retry.masked.text)) <= job.longest_source:
            second, faults = yield from retry.search(first)
            if faults.weight < weight:
                best, weight = second, faults.weight
    can_split = (
        depth < _DEEPEST_SPLIT and tokens >= _FEWEST_TOKENS_TO_SPLIT and not job.output_limit
    )
    if weight and can_split and len(spans := segment.clauses(vocabulary, None)) > 1:
        third, own = yield from _in_parts(segment, spans, job, depth + 1)
        if own < weight:
            best, weight = third, own
    return best, weight


def translate_carefully(segment: Segment, job: Job) -> Task[Translation]:
    translation, _ = yield from _judged(segment, job, 0)
    return translation
