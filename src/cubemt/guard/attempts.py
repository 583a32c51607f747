"""One way of showing a segment to the model, with what its translation must hold."""

from dataclasses import dataclass, replace

from cubemt.guard.checks import Faults, check, loops, may_loop, stray_marks
from cubemt.guard.context import Context
from cubemt.guard.masking import Masked, mask
from cubemt.guard.restoring import restore
from cubemt.guard.results import Alternative, Link, Translation
from cubemt.guard.segment import Segment
from cubemt.guard.spelling import guess_unknown
from cubemt.runtime.scheduler import Task
from cubemt.search.constraints import Constraints
from cubemt.search.options import Hypothesis
from cubemt.text.edits import Edit, Edited
from cubemt.text.numbers import (
    clearer_numbers,
    compare_numbers,
    is_grouped_amount,
    number_spellings,
)
from cubemt.text.protected import find_identifiers
from cubemt.text.vocabulary import Span

_MOST_PHRASES = 24
Checked = tuple[Translation, Faults]


def _overlaps(span: Span, others: list[Span]) -> bool:
    return any(span[0] < end and start < span[1] for start, end in others)


def _mended(output: str, links: list[Link], mends: list[Edit]) -> tuple[str, list[Link]]:
    if not mends:
        return output, links
    edited = Edited(output, mends)
    carried = (Link(*link[:2], *edited.forwards(*link[2:])) for link in links)
    return edited.text, [link for link in carried if link.target_start < link.target_end]


@dataclass(frozen=True)
class Attempt:
    masked: Masked
    ids: list[int]  # of the masked text
    names: list[str]
    terms: list[str]
    context: Context

    @classmethod
    def prepare(
        cls,
        segment: Segment,
        context: Context,
        failed: Faults | None = None,
        *,
        hide_terms: bool = False,
    ) -> "Attempt":
        """After a failure, names that were changed are hidden, and the glossary's terms are
        written into the source for the model to copy or, as a last resort, hidden too."""
        text = segment.blanked()
        tokenizer = context.tokenizer
        failed = failed or Faults()
        as_atoms: list[tuple[Span, str]] = []
        shown: list[Edit] = []
        names = []
        terms = []
        claimed = []
        for span, term in segment.find_terms(context.glossary) if context.glossary else ():
            claimed.append(span)
            unbroken = not segment.items_in(*span)  # by a wrap, which must stay
            missed = term in failed.terms
            if unbroken and ((hide_terms and missed) or not tokenizer.target.knows(term)):
                as_atoms.append((span, term))
                continue
            if unbroken and missed and tokenizer.source.knows(term):
                shown.append((*span, term))
            terms.append(term)
        for span in find_identifiers(text):
            name = text[slice(*span)]
            if _overlaps(span, claimed) or is_grouped_amount(name, context.frame.languages[0]):
                continue
            claimed.append(span)
            if name in failed.names or (text.isupper() and name.isupper()):
                as_atoms.append((span, name))
            else:
                names.append(name)
        if failed.numbers or failed.invented:
            clearer = clearer_numbers(text, context.frame.languages)
            shown += [edit for edit in clearer if not _overlaps(edit[:2], claimed)]
        masked = mask(segment, tokenizer.source, as_atoms, shown)
        names = [name for name in names if name in masked.text]
        return cls(masked, tokenizer.source.encode(masked.text), names, terms, context)

    @property
    def fits(self) -> bool:
        return len(self.ids) <= self.context.longest_source

    @property
    def has_words(self) -> bool:
        return any(map(str.isalpha, self.masked.without_stand_ins(self.masked.text)))

    def constraints(self, faults: Faults) -> Constraints:
        """Require everything that is checked, and forbid what went wrong."""
        masked = self.masked
        vocabulary = self.context.tokenizer.target
        stand_ins = [atom.stand_in for atom in masked.atoms]
        wanted = [[text] for text in (*stand_ins, *self.terms, *self.names)]
        # With every number required, no other digit need be allowed, so none can be invented.
        only_these_digits = bool(faults.numbers or faults.invented or faults.atoms)
        if only_these_digits:
            plain = masked.without_stand_ins(masked.text)
            for text in (*self.names, *self.terms):
                plain = plain.replace(text, "_")
            wanted += number_spellings(plain, self.context.frame.languages)
        spelt = [[ids for text in texts for ids in vocabulary.spellings(text)] for texts in wanted]
        usable = [index for index, phrase in enumerate(spelt) if phrase][:_MOST_PHRASES]
        ordered = {index for index, atom in enumerate(masked.atoms) if atom.ordered}
        reserved = {vocabulary.unk_id}
        if only_these_digits and len(usable) == len(wanted):
            reserved |= vocabulary.with_digits
        no_repeat = 0
        if faults.looping or faults.cut_off or faults.too_long:
            no_repeat = 1 if len(self.ids) <= 3 else 3
        return Constraints(
            [spelt[index] for index in usable],
            reserved=reserved,
            ordered=[place for place, index in enumerate(usable) if index in ordered],
            no_repeat=no_repeat,
            shortest=1 + (len(self.ids) // 2 if faults.empty or faults.too_short else 0),
        )

    def judge(self, output: str, links: list[Link]) -> Checked:
        """Mend what can be mended for certain, check the rest, and undo the masking."""
        masked = self.masked
        output, links = _mended(output, links, stray_marks(masked.text, output))
        numbers = compare_numbers(
            masked.without_stand_ins(masked.text),
            masked.without_stand_ins(output),
            self.context.frame.languages,
        )
        output, links = _mended(output, links, numbers.mends)
        faults = check(masked, output, numbers, self.names, self.terms)
        if faults.empty and self.has_words:
            return Translation(masked.segment.text), faults
        restored = restore(masked, output, links)
        faults.emptied = restored.emptied
        alignment = restored.links if self.context.align else []
        return Translation(restored.text, alignment=alignment), faults

    def _read(self, hypothesis: Hypothesis) -> Checked:
        context = self.context
        vocabulary = self.context.tokenizer.target
        unknown = hypothesis.token_ids.count(vocabulary.unk_id)
        guesses = guess_unknown(hypothesis.token_ids, vocabulary, context.frame.target)
        output, links = context.read(self.masked.text, hypothesis, guesses)
        judged, faults = self.judge(output, links)
        faults.looping = may_loop(hypothesis.token_ids) and loops(self.masked, output)
        faults.unknown = unknown > len(guesses)
        faults.cut_off = not hypothesis.complete
        translation = Translation(
            judged.text,
            hypothesis.score,
            alignment=judged.alignment,
            warnings=faults.warnings() if faults.weight else [],
            tokens=hypothesis.length,
        )
        return translation, faults

    def search(self, failed: Faults | None = None) -> Task[Checked]:
        """Translate, under constraints if an earlier attempt `failed`."""
        masked = self.masked
        context = self.context
        request = context.request(self.ids)
        options = context.search
        if masked.wrappers or masked.emphasised or (failed and masked.atoms):
            request = request._replace(align=True)
        if failed:
            request = request._replace(constraints=self.constraints(failed))
            if options.strategy.expansion != "exact":
                options = replace(options, method="beam")
        hypotheses = yield options, request
        if not hypotheses:
            faults = Faults(empty=True)
            return Translation(masked.segment.text, warnings=faults.warnings()), faults
        first = self._read(hypotheses[0])
        if not first[1].weight and context.nbest == 1:
            return first
        # A runner-up may be free of the fault.
        results = [first, *map(self._read, hypotheses[1:])]
        (best, faults), *others = sorted(results, key=lambda result: result[1].weight)
        scores = {
            other.text: other.score
            for other, own in reversed(others)
            if own.weight <= faults.weight and other.text != best.text
        }
        ranked = sorted(scores.items(), key=lambda other: -other[1])[: context.nbest - 1]
        return replace(best, alternatives=[Alternative(*other) for other in ranked]), faults
