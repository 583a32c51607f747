"""Dividing a text into segments for the model, and the gaps that stay as they are."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from cubemt.text.edits import Edited
from cubemt.text.protected import Item, find_protected
from cubemt.text.sentences import clauses, sentences
from cubemt.text.vocabulary import Span, Vocabulary

_LETTER = regex.compile(r"\p{L}")
_ORNAMENT = regex.compile(r"\p{Extended_Pictographic}|\p{Regional_Indicator}|\p{Cf}")


@dataclass(frozen=True)
class Segment:
    text: str
    items: Sequence[Item]

    @classmethod
    def of(cls, text: str) -> "Segment":
        return cls(text, find_protected(text))

    def part(self, start: int, end: int) -> "Segment":
        first, last = (
            bisect_left(self.items, at, key=lambda item: item.start) for at in (start, end)
        )
        items = [
            replace(item, start=item.start - start, end=item.end - start)
            for item in self.items[first:last]
        ]
        return Segment(self.text[start:end], items)

    def has_words(self) -> bool:
        bare = (
            Edited(self.text, [(item.start, item.end, "") for item in self.items]).text
            if self.items
            else self.text
        )
        return bool(_LETTER.search(bare))

    def _is_ornament(self, item: Item) -> bool:
        """Whether an item is no part of the grammar, so that it can stay at a sentence's edge."""
        return item.kind != "atom" or bool(_ORNAMENT.match(self.text, item.start))

    def _plain(self) -> Edited:
        """The text as a splitter should see it: atoms are words, and tags are not there."""
        shapes = {"atom": "Xx", "open": "", "close": "", "break": "\n"}
        return Edited(
            self.text,
            [
                (
                    item.start,
                    item.end,
                    "" if item.kind == "atom" and self._is_ornament(item) else shapes[item.kind],
                )
                for item in self.items
            ],
        )

    def _with_own_tags(self, start: int, end: int) -> Span:
        """Widen a span over the tags at its edges whose partners are inside it."""
        first, last = (
            bisect_left(self.items, at, key=lambda item: item.start) for at in (start, end)
        )
        unclosed = 0
        for item in self.items[first:last]:
            if item.kind == "open":
                unclosed += 1
            elif item.kind == "close" and unclosed:
                unclosed -= 1
            elif item.kind == "close" and first:
                before = self.items[first - 1]
                if before.kind == "open" and not self.text[before.end : start].strip():
                    first, start = first - 1, before.start
        for item in self.items[last : last + unclosed]:
            if item.kind != "close" or self.text[end : item.start].strip():
                break
            end = item.end
        return start, end

    def _carry(self, plain: Edited, spans: Iterator[Span] | list[Span]) -> Iterator[Span]:
        floor = 0
        for span in spans:
            start, end = self._with_own_tags(*plain.backwards(*span)) if self.items else span
            if end > floor:  # a cut inside an atom gives it to the earlier part
                yield max(start, floor), end
                floor = end

    def sentences(self, language: str) -> Iterator[Span]:
        plain = self._plain()
        return self._carry(plain, sentences(plain.text, language))

    def clauses(self, vocabulary: Vocabulary, longest: int | None) -> list[Span]:
        """Cut into parts of at most `longest` tokens or, for None, in two."""
        plain = self._plain()
        if longest is not None and len(plain.text.encode()) < longest:
            return [(0, len(self.text))]
        tokens = vocabulary.locate(plain.text)[1]
        return [
            *self._carry(
                plain, clauses(plain.text, tokens, longest or max(1, len(tokens) * 5 // 6))
            )
        ]
