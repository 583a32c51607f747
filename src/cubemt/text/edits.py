"""Replacing parts of a text, while still knowing where each position came from."""

from bisect import bisect_right
from collections.abc import Iterable

from cubemt.text.vocabulary import Span

Edit = tuple[int, int, str]  # start, end, replacement


class Edited:
    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        """The edits must not overlap. Insertions at one place keep their order."""
        parts: list[str] = []
        self._old: list[Span] = []
        self._new: list[Span] = []
        read = written = 0
        for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
            assert start >= read, "edits overlap"
            parts += (original[read:start], replacement)
            written += start - read
            self._old.append((start, end))
            self._new.append((written, written + len(replacement)))
            read = end
            written = written + len(replacement)
        self.text = "".join(parts) + original[read:]

    def forwards(self, start: int, end: int) -> Span:
        return _carry(start, end, self._old, self._new)

    def backwards(self, start: int, end: int) -> Span:
        return _carry(start, end, self._new, self._old)


def _carry(start: int, end: int, here: list[Span], there: list[Span]) -> Span:
    """Map a span by its first and last characters. One inside an edit takes the whole edit."""

    def character(position: int) -> Span:
        index = bisect_right(here, position, key=lambda span: span[0]) - 1
        if index >= 0 and position < here[index][1]:
            return there[index]
        shifted = position + (there[index][1] - here[index][1] if index >= 0 else 0)
        return shifted, shifted + 1

    first = character(start)[0]
    return first, max(first, character(end - 1)[1])
