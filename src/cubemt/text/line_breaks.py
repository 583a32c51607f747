"""Where lines may end, in any script."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Sequence

import regex

from cubemt.text.scripts import UNSPACED, WIDE_PUNCTUATION
from cubemt.text.vocabulary import Span

# At a space, or between the characters of a script that has none.
_LINE_END = regex.compile(
    rf" (?![\p{{Pe}}\p{{Pf}}!?:;%])|(?<=[[{UNSPACED}{WIDE_PUNCTUATION}]--\p{{Ps}}])"
    rf"(?=[[[{UNSPACED}]&&\p{{Lo}}]\p{{Ps}}])",
    regex.V1,
)
_WITHOUT_SPACE = regex.compile(
    rf"(?<=[{UNSPACED}{WIDE_PUNCTUATION}])[{UNSPACED}{WIDE_PUNCTUATION}]|(?<=\w-)\w"
)
_AFTER_PUNCTUATION = regex.compile(r"(?<=\p{Terminal_Punctuation})")
_PUNCTUATION_PULL = 0.16  # of a line's length, by which its end moves to follow punctuation
_NEARBY = 8  # gaps on each side of the ideal place


def width(text: str) -> int:
    """The columns that a text takes in a fixed-width font."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.category(character) == "Mn" for character in text)


def gap_between(line: str, below: str) -> str:
    """What a line's end reads as: a space, unless it follows a hyphen or lies in Chinese."""
    return "" if _WITHOUT_SPACE.match(line[-2:] + below[:1], len(line[-2:])) else " "


def line_ends(
    text: str, shares: Sequence[float], is_free: Callable[[int], bool] | None = None
) -> list[Span]:
    """Choose a gap near each share of a text's length. If gaps run out, the text's end serves."""
    gaps = [gap.span() for gap in _LINE_END.finditer(text) if not is_free or is_free(gap.start())]
    pull = _PUNCTUATION_PULL * len(text) / (len(shares) + 1)

    def distance(gap: Span, ideal: float) -> float:
        return abs(gap[0] - ideal) - (pull if _AFTER_PUNCTUATION.match(text, gap[0]) else 0)

    chosen: list[Span] = []
    first = 0
    for index, share in enumerate(shares[: len(gaps)]):
        last = max(first, len(gaps) - (len(shares) - index))  # leaving one for each later line
        ideal = share * len(text)
        nearest = min(bisect_left(gaps, (ideal,), lo=first), last)
        nearby = range(max(first, nearest - _NEARBY), min(last, nearest + _NEARBY) + 1)
        best = min((distance(gaps[place], ideal), place) for place in nearby)[1]
        chosen.append(gaps[best])
        first = best + 1
    return chosen + [(len(text), len(text))] * (len(shares) - len(chosen))
