"""Cutting text into the stretches that a model translates one at a time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex
import sentencex

from cubemt.text.vocabulary import Span

# What no model writes back: line breaks, tabs, other control characters and columns of spaces.
_SEPARATOR = regex.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+| {3,}|\Z")
_LIST_MARKERS = regex.compile(
    r"(?:\s*+(?:(?:[-–—*+>#]++|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})[.)]"
    r"|\d++(?:\.\d++)++\.|\[[ xX]\])\s|[•·‣◦▪●■□]))*+"
)
_ENCLOSING = regex.compile(r"[\"“”„«»()]")
_MAY_END_INSIDE = regex.compile(r"[\p{Sentence_Terminal}…;].")
_INITIALS = regex.compile(r"(?r)(?:\b\p{L}\.){2}\s*\Z|\b\p{Lu}\.\s*\Z")
_LETTER = regex.compile(r"\w")
# Places to cut a run-on, best first. A cut falls at the end of a match.
_CLAUSE_ENDS = [
    regex.compile(pattern)
    for pattern in (
        r"[.!?…]+[\"'”’»)]*\s+(?=\P{Ll})|[。！？]",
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


def _starts(text: str, language: str) -> Iterator[int]:
    """Yield where sentences begin, after the first."""
    if not _MAY_END_INSIDE.search(text):
        return
    # sentencex keeps a quotation whole, and models then drop all but its first sentence.
    bare, first = _ENCLOSING.sub(" ", text), _LETTER.search(text)
    following = first
    for boundary in sentencex.get_sentence_boundaries(language, bare)[:-1]:
        end = trimmed(bare, boundary["start_index"], boundary["end_index"])[1]
        if not (first and following) or following.start() >= end:  # no word since the last
            continue
        following = _LETTER.search(text, end)
        if not following or _INITIALS.search(bare[max(0, end - 8) : end]):
            continue
        if following[0].islower() and not first[0].islower():  # "Why?" he asked.
            continue
        space = text.find(" ", end, following.start())
        if space >= 0:
            first = following
            yield space
        elif text[end - 1] > "\u2e80":  # CJK sentences have no space between them
            first = following
            yield end + (text[end] in "”»)")


def sentences(text: str, language: str) -> Iterator[Span]:
    """Yield each sentence's span. Only white space, control characters and list markers lie
    outside them."""
    start = 0
    for separator in _SEPARATOR.finditer(text):
        start, end = _LIST_MARKERS.match(text, start, separator.start()).end(), separator.start()
        cuts = [start, *(start + cut for cut in _starts(text[start:end], language)), end]
        for first, last in pairwise(cuts):
            if text[first:last].strip():
                yield trimmed(text, first, last)
        start = separator.end()


def clauses(text: str, tokens: Sequence[Span], longest: int) -> list[Span]:
    """Cut text, at the strongest breaks it has, into parts of about `longest` tokens at most."""
    starts = [start for start, _ in tokens]
    parts, first, start = [], 0, 0
    while (left := len(starts) - first) > longest:
        size = -(-left // -(-left // longest))  # parts of even size
        earliest = starts[first + max(1, size // 3)]
        latest = starts[min(first + min(longest, 2 * size - size // 3), len(starts) - 1)]
        cut = latest
        for pattern in _CLAUSE_ENDS:
            if ends := [match.end() for match in pattern.finditer(text, earliest, latest + 1)]:
                cut = min(ends, key=lambda end: abs(end - starts[first + size]))
                break
        cut = max(cut, start + 1)
        parts.append(trimmed(text, start, cut))
        first, start = max(first + 1, bisect_left(starts, cut) - 1), cut
    parts.append(trimmed(text, start, len(text)))
    return [(start, end) for start, end in parts if start < end]
