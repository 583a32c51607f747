"""A text with its codes, and its division into sentences and clauses."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise

import regex

from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts, partners, settled
from cubemt.text.edits import Edited
from cubemt.text.glossary import Glossary
from cubemt.text.line_breaks import gap_between
from cubemt.text.protected import Item, find_protected
from cubemt.text.sentences import clauses, sentences
from cubemt.text.vocabulary import Span, Vocabulary
from cubemt.text.wrapped import find_wraps, wraps_between

_LETTER = regex.compile(r"\p{L}")
_EMOJI = regex.compile(r"\p{Extended_Pictographic}|\p{Regional_Indicator}")
_BETWEEN_LINKS = regex.compile(r"[^\w,，、،&+]*")  # these few make a phrase of two links
_ENDS_IN_WORD = regex.compile(r"\w[\s\p{Co}]*\Z")
_SHAPES = {"name": "Xx", "count": "25", "break": "\n"}
# In a segment's text, each of a document's codes takes one private-use character.
_MARKERS = (range(0xF0000, 0xFFFFE), range(0x100000, 0x10FFFE))
MOST_CODES = 100_000


def markers_for(parts: Parts) -> dict[str, Code]:
    """Give each code, in order, a character that the parts' text does not use."""
    codes = [part for part in parts if isinstance(part, Code)]
    used = {*"".join(part for part in parts if isinstance(part, str))} if codes else set()
    unused = (marker for marker in map(chr, chain(*_MARKERS)) if marker not in used)
    markers = dict(zip(unused, codes, strict=False))
    if len(codes) > min(len(markers), MOST_CODES):
        raise InputError(f"a paragraph has over {MOST_CODES:,} inline codes")
    return markers


@dataclass(frozen=True)
class Segment:
    text: str
    items: Sequence[Item]  # in order; pairs among them nest properly

    @classmethod
    def of(cls, text: str) -> "Segment":
        return cls(text, find_protected(text))._with_wraps()

    @classmethod
    def of_lines(cls, lines: Sequence[str]) -> "Segment":
        """Lines that are known to be wrapped."""
        text = "\n".join(lines)
        return cls(text, find_protected(text))._with_wraps(wraps_between(lines))

    @classmethod
    def from_parts(cls, parts: Parts) -> "Segment":
        """A document's segment. An opening or closing code without its partner is a break."""
        markers = markers_for(parts)
        remaining = zip(markers, settled([*markers.values()], unpaired="break"), strict=True)
        pieces = []
        items = []
        start = 0
        for is_text, run in groupby(parts, lambda part: isinstance(part, str)):
            if is_text:
                pieces.append(text := "".join(map(str, run)))
                for first, last, code in find_protected(text):  # here, even a tag is just text
                    kind = "name" if text[first] == "<" else code.kind
                    items.append(Item(start + first, start + last, replace(code, kind=kind)))
                start += len(text)
                continue
            for _, (marker, code) in zip(run, remaining, strict=False):
                pieces.append(marker)
                items.append(Item(start, start + 1, code))
                start += 1
        return cls("".join(pieces), items)._with_wraps()

    def _with_wraps(self, wraps: Iterable[Span] | None = None) -> "Segment":
        if "\n" not in self.text:
            return self
        items = [*self.items]
        for start, end in find_wraps(self.text) if wraps is None else wraps:
            before = self._index(end) - 1
            if before < 0 or self.items[before].end <= start:
                items.append(Item(start, end, Code("wrap", self.text[start:end])))
        return Segment(self.text, sorted(items, key=lambda item: item.start))

    def _index(self, position: int) -> int:
        return bisect_left(self.items, position, key=lambda item: item.start)

    def items_in(self, start: int, end: int) -> Sequence[Item]:
        return self.items[self._index(start) : self._index(end)]

    def part(self, start: int, end: int) -> "Segment":
        if end - start == len(self.text):
            return self
        items = [Item(a - start, b - start, code) for a, b, code in self.items_in(start, end)]
        return Segment(self.text[start:end], items)

    def blanked(self) -> str:
        """The text with a NUL for each character of an item."""
        if not self.items:
            return self.text
        blanks = [(start, end, "\0" * (end - start)) for start, end, _ in self.items]
        return Edited(self.text, blanks).text

    def has_words(self) -> bool:
        return bool(_LETTER.search(self.blanked()))

    def find_terms(self, glossary: Glossary) -> Iterator[tuple[Span, str]]:
        """A term may go on past a wrap, but not past another code."""
        wraps = [
            (start, end, " " * (end - start))
            for start, end, code in self.items
            if code.kind == "wrap"
        ]
        return glossary.find(Edited(self.blanked(), wraps).text)

    def outer_pairs(self) -> Iterator[tuple[Item, Item]]:
        """The pairs that lie wholly in this segment, and in no other such pair."""
        paired = partners([item.code for item in self.items])
        index = 0
        while index < len(self.items):
            if index in paired:
                yield self.items[index], self.items[paired[index]]
            index = paired.get(index, index) + 1

    def gap_at(self, wrap: Item) -> str:
        before = self.text[max(wrap.start - 2, 0) : wrap.start]
        return gap_between(before, self.text[wrap.end : wrap.end + 1])

    def neighbouring_links(self) -> Iterator[list[tuple[int, int]]]:
        """Yield each row of links with no word between them, as their codes' indices."""
        if sum(item.code.link for item in self.items) < 2:
            return
        paired = partners([item.code for item in self.items])
        blanked = self.blanked()
        row: list[tuple[int, int]] = []
        for index, item in enumerate(self.items):
            if (
                not item.code.link
                or paired.get(index, index) <= index
                or (row and index < row[-1][1])
            ):
                continue
            if row and not _BETWEEN_LINKS.fullmatch(
                blanked, self.items[row[-1][1]].end, item.start
            ):
                if len(row) > 1:
                    yield row
                row = []
            row.append((index, paired[index]))
        if len(row) > 1:
            yield row

    def _menu_edges(self) -> Iterator[int]:
        """The indices of the codes between neighbouring links that are in no sentence."""
        for row in self.neighbouring_links():
            start = self.items[row[0][0]].start
            if not _ENDS_IN_WORD.search(self.text, max(start - 8, 0), start):
                for (_, closing), (opening, _) in pairwise(row):
                    yield from (closing, opening)

    def _shape(self, item: Item) -> str:
        """How a sentence splitter should see an item."""
        if item.code.kind == "wrap":
            return self.gap_at(item)
        if _EMOJI.match(self.text, item.start):  # no part of the grammar, so it stays at an edge
            return ""
        return _SHAPES.get(item.code.kind, "")

    def _plain(self) -> Edited:
        parting = {*self._menu_edges()}
        edits = [
            (item.start, item.end, "\n" if index in parting else self._shape(item))
            for index, item in enumerate(self.items)
        ]
        return Edited(self.text, edits)

    def _with_own_tags(self, start: int, end: int) -> Span:
        """Widen a span over the tags at its edges whose partners are inside it."""
        first, last = self._index(start), self._index(end)
        unclosed = 0
        for item in self.items[first:last]:
            if item.code.kind == "open":
                unclosed += 1
            elif item.code.kind == "close" and unclosed:
                unclosed -= 1
            elif item.code.kind == "close" and first:
                before = self.items[first - 1]
                if before.code.kind == "open" and self.text[before.end : start] in ("", " "):
                    first = first - 1
                    start = before.start
        for item in self.items[last : last + unclosed]:
            if item.code.kind != "close" or self.text[end : item.start] not in ("", " "):
                break
            end = item.end
        return start, end

    def _carry(self, plain: Edited, spans: Iterable[Span]) -> Iterator[Span]:
        floor = 0
        for span in spans:
            start, end = self._with_own_tags(*plain.backwards(*span)) if self.items else span
            if end > floor:  # a cut inside a placeholder gives it to the earlier part
                yield max(start, floor), end
                floor = end

    def sentences(self, language: str) -> Iterator[Span]:
        if not self.items:
            return sentences(self.text, language)
        plain = self._plain()
        return self._carry(plain, sentences(plain.text, language))

    def clauses(self, vocabulary: Vocabulary, longest: int, most_placeholders: int) -> list[Span]:
        """Cut into parts of at most `longest` tokens, and fewer where placeholders crowd."""
        placeholders = self._placeholder_groups()
        # So little text is comfortable in any vocabulary, and need not be counted.
        if len(self.text.encode()) < 2 * longest and placeholders <= most_placeholders:
            return [(0, len(self.text))]
        plain = self._plain()
        tokens = vocabulary.locate(plain.text)[1]
        if placeholders > most_placeholders:
            longest = min(longest, max(1, len(tokens) * most_placeholders // placeholders))
        if len(tokens) <= longest:
            return [(0, len(self.text))]
        return [*self._carry(plain, clauses(plain.text, tokens, longest))]

    def _placeholder_groups(self) -> int:
        """Count the placeholders, taking as one those with no word between them."""
        found = [item for item in self.items if item.code.kind in ("name", "count")]
        if len(found) < 2:
            return len(found)
        blanked = self.blanked()
        return 1 + sum(bool(_LETTER.search(blanked, a.end, b.start)) for a, b in pairwise(found))

    def halves(self, vocabulary: Vocabulary) -> list[Span]:
        plain = self._plain()
        tokens = vocabulary.locate(plain.text)[1]
        return [*self._carry(plain, clauses(plain.text, tokens, max(1, len(tokens) * 5 // 6)))]
