"""Correcting an amount whose digits came through, where the correction is certain."""

from typing import NamedTuple
from unicodedata import decimal

import regex

from cubemt.text.edits import Edit
from cubemt.text.numbers import cues
from cubemt.text.numbers.amounts import Amount
from cubemt.text.numbers.conventions import LETTER, Conventions, pattern
from cubemt.text.numbers.numerals import any_readings, looks_grouped, parts

_LABELLED = pattern(rf"(?<=(?:{cues.LABEL})\s?)")
_NAME_BEFORE = regex.compile(r"(?<=\b(\p{Lu}\w{0,30})[\s-]?)")
_MONEY = regex.compile(r"(?<=\p{Sc}\s?)|\s?\p{Sc}")
_OR_MORE = regex.compile(rf"%?\+(?!\+|\s?\d|{LETTER})", regex.V1)
_MORE_THAN = pattern(rf"\+|{cues.MORE_THAN}")
_NEAR = 16  # characters


class Side(NamedTuple):
    text: str
    conventions: Conventions


def _is_measured(amount: Amount, side: Side) -> bool:
    return bool(
        amount.rate
        or any(scale.certain for scale in amount.scales)
        or any(_MONEY.match(side.text, at) for at in (amount.start, amount.end))
        or side.conventions.unit.match(side.text, amount.numeral_end)
    )


def is_label(meant: Amount, written: Amount, source: Side, output: Side) -> bool:
    """Whether a numeral with points names something, as in "§ 3.142" or "Firefox 1.125"."""
    if not meant.numeral.replace(".", "").isdecimal() or meant.numeral.endswith(".000"):
        return False
    if _is_measured(meant, source):
        return False
    places = ((source.text, meant.start), (output.text, written.start))
    if any(_LABELLED.match(*place) for place in places):
        return True
    ours, theirs = (_NAME_BEFORE.match(*place) for place in places)
    return bool(ours and theirs and ours[1] == theirs[1]) and not meant.numeral.endswith("00")


def separator_mends(meant: Amount, written: Amount, source: Side, output: Side) -> list[Edit]:
    """Give the target's separators to what it may misread, or to what is surely an amount."""
    if not (meant.native and output.conventions.locale) or written.numeral.isdecimal():
        return []
    (reading,) = meant.readings
    if parts(meant.numeral) != parts(written.numeral):
        return []
    if written.native and written.readings == [reading]:
        return []
    misleads = len(any_readings(written.numeral)) > 1 or written.native
    surely = looks_grouped(meant.numeral, source.conventions) or _is_measured(meant, source)
    if not (misleads or surely) or is_label(meant, written, source, output):
        return []
    zero = ord(written.numeral[0]) - decimal(written.numeral[0])
    own_digits = {ord("0") + digit: zero + digit for digit in range(10)}
    numeral = reading.written(output.conventions).translate(own_digits)
    return [(written.start, written.numeral_end, numeral)]


def plus_mends(meant: Amount, written: Amount, source: Side, output: Side) -> list[Edit]:
    """Put back the + of 3,000+."""
    if not any(_OR_MORE.match(source.text, at) for at in (meant.numeral_end, meant.end)):
        return []
    if _MORE_THAN.search(output.text, max(0, written.start - _NEAR), written.end + _NEAR):
        return []
    end = written.end if any(scale.certain for scale in written.scales) else written.numeral_end
    return [(end, end, "+")]
