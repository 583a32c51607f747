"""Cutting text into the stretches that a model translates one at a time."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import sentencex

from cubemt.text.vocabulary import Span

# Text between line breaks, tabs and other control characters, which no model writes back.
_FIELD = re.compile(r"[^\x00-\x1f\x7f-\x9f\u2028\u2029]+")
# Places to cut a run-on, best first. A cut falls at the end of a match.
_CLAUSE_ENDS = [
    re.compile(pattern)
    for pattern in (
        r"[.!?…]+[\"'”’»)]*\s+|[。！？]",
        r"[;:]\s+|[；：]|\s[-–—]+\s+",
        r",\s+|[，、،]",
        r"\s+",
    )
]


def trimmed(text: str, start: int, end: int) -> Span:
    """Narrow a span past the white space at its edges."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def sentences(text: str, language: str) -> Iterator[Span]:
    """Yield each sentence's span. Only white space and control characters lie between them."""
    for field in _FIELD.finditer(text):
        start = field.start()
        for boundary in sentencex.get_sentence_boundaries(language, field[0])[:-1]:
            end = field.start() + boundary["end_index"]
            if text[start:end].strip():
                yield trimmed(text, start, end)
                start = end
        if text[start : field.end()].strip():
            yield trimmed(text, start, field.end())


def clauses(text: str, tokens: Sequence[Span], longest: int) -> list[Span]:
    """Cut text, at the strongest breaks it has, into parts of at most `longest` tokens."""
    starts = [start for start, _ in tokens]
    parts, first, start = [], 0, 0
    while (left := len(starts) - first) > longest:
        size = -(-left // -(-left // longest))  # parts of even size
        earliest = starts[first + max(1, size // 3)]
        latest = starts[first + min(longest, size + size // 3)]
        cut = latest
        for pattern in _CLAUSE_ENDS:
            if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
                cut = min(ends, key=lambda end: abs(end - starts[first + size]))
                break
        cut = max(cut, start + 1)
        parts.append(trimmed(text, start, cut))
        first, start = max(first + 1, bisect_left(starts, cut) - 1), cut
    parts.append(trimmed(text, start, len(text)))
    return [(start, end) for start, end in parts if start < end]
