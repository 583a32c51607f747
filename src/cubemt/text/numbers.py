"""Checking that a translation has its source's numbers, however it writes them."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

import regex

from cubemt.text.edits import Edit
from cubemt.text.languages import Languages
from cubemt.text.vocabulary import Span

_GROUPED = r"\d{1,3}(?:[ '’\u00a0\u2009\u202f]\d{3}(?!\d))++(?:[.,]\d++)?"
_NUMBER = regex.compile(rf"(?<!\d)(?:{_GROUPED}|\d++(?:[.,]\d++)*+)")
_AMOUNT = regex.compile(r"([1-9]\d{0,2}(?:([.,])\d{3})(?:\2\d{3})*|\d+)(?:(?!\2)[.,](\d+))?")
# After these, a number's digits change with the language: 3亿 is 300 million.
_SCALE = regex.compile(r"\s?(?:thousand|[mb]illion|trillion|bn|m|k)s?\b")
_EASTERN_SCALE = regex.compile(r"[百千万萬亿億兆만억조]|\b(?:lakh|crore)")
_NAMED = regex.compile(r"\s?(?:[月월折成]|世纪|世紀|年代)")  # 5月 is May
_NEGATIVE = regex.compile(r"(?<=(?:^|[^\d\s]\s|[(=])[-−–])")
_SIGNED = regex.compile(rf"(?:[-−–]|minus|moins|menos|[负負]|零下)\s?({_NUMBER.pattern})")
_AFTERNOON = regex.compile(r"(?:[:.]\d\d)?\s?[ap]\.?m\b", regex.IGNORECASE)
_CONVERTIBLE = regex.compile(
    rf"[\p{{Han}}\p{{Hangul}}]|\d(?:{_SCALE.pattern}|{_AFTERNOON.pattern})"
)


@dataclass(frozen=True)
class Number:
    span: Span
    text: str
    negative: bool

    @property
    def spellings(self) -> list[str]:
        """The ways in which a translation may write it."""
        swapped = self.text.translate(str.maketrans(",.", ".,"))
        forms = [self.text, swapped] if len(values(self.text)) == 1 else [self.text]
        return ["-" * self.negative + form for form in dict.fromkeys(forms)]


def _digits(text: str) -> str:
    """Keep the digits, in ASCII, and the points and commas."""
    return "".join(c if c in ".," else str(unicodedata.decimal(c, "")) for c in text)


def _parts(text: str) -> list[str]:
    return [_digits(part).lstrip("0") or "0" for part in regex.findall(r"\d+", text)]


def values(text: str) -> list[str]:
    """An amount's value, with thousands separators removed; or else a date's or version's parts."""
    if not (amount := _AMOUNT.fullmatch(_digits(text))):
        return _parts(text)
    whole, fraction = regex.sub(r"\D", "", amount[1]), (amount[3] or "").rstrip("0")
    return [f"{whole.lstrip('0') or '0'}.{fraction}".rstrip(".")]


def _significant(text: str) -> str:
    return regex.sub(r"\D", "", _digits(text)).strip("0")


def _up_to_thousands(text: str) -> tuple[str, int]:
    """What 1.5 and 1,500 have in common, and 15 lacks."""
    return _significant(text), Decimal(values(text)[0]).adjusted() % 3


def find_numbers(text: str) -> list[Number]:
    matches = _NUMBER.finditer(text)
    return [Number(m.span(), m[0], bool(_NEGATIVE.match(text, m.start()))) for m in matches]


def lost_numbers(source: str, output: str) -> list[Number]:
    """Return the source's numbers that the output lacks."""
    if not (wanted := find_numbers(source)):
        return []
    written = [number.text for number in find_numbers(output)]
    unused = Counter(value for text in written for value in values(text))
    doubtful = []
    for number in wanted:
        if (needed := Counter(values(number.text))) <= unused:
            unused -= needed
        else:
            doubtful.append(number)
    pieces = {part for text in written for part in _parts(text)}

    def converted(number: Number) -> bool:
        (start, end), parts = number.span, _parts(number.text)
        if _NAMED.match(source, end):
            return True
        if _EASTERN_SCALE.search(source, end, end + 6) or _EASTERN_SCALE.search(output):
            return _significant(number.text) in map(_significant, written)
        if _SCALE.match(source, end):
            return _up_to_thousands(number.text) in map(_up_to_thousands, written)
        if _AFTERNOON.match(source, end) or _AFTERNOON.search(output):
            return bool(
                pieces & {parts[0], *(str(int(parts[0][:3]) + shift) for shift in (-12, 12))}
            )
        in_a_time = ":" in (source[start - 1 : start], source[end : end + 1])
        in_a_time = in_a_time or ("." in number.text and number.text.replace(".", ":") in output)
        listed = " " in number.text  # perhaps two numbers
        return (in_a_time or listed) and {*parts} - {"0"} <= pieces

    def unsigned(number: Number) -> bool:
        return number.negative and values(number.text) not in map(values, _SIGNED.findall(output))

    return [n for n in wanted if unsigned(n) or (n in doubtful and not converted(n))]


def invented_numbers(source: str, output: str) -> list[str]:
    """Return the output's numbers that a source with numbers lacks. Times, scales and the
    languages that write months and words as digits are not judged."""
    if not _NUMBER.search(source) or _CONVERTIBLE.search(f"{source} {output}"):
        return []
    return [number.text for number in lost_numbers(output, source) if not number.negative]


@dataclass(frozen=True)
class Comparison:
    mends: list[Edit] = field(default_factory=list)  # to the output, which make a number right
    lost: list[str] = field(default_factory=list)  # of the source's numbers, once mended
    invented: list[str] = field(default_factory=list)


def compare_numbers(source: str, output: str, languages: Languages) -> Comparison:
    lost = [number.text for number in lost_numbers(source, output)]
    return Comparison([], lost, invented_numbers(source, output))


def number_spellings(source: str, languages: Languages) -> list[list[str]]:
    """For each number that a retry must write, the ways in which it may."""
    return [number.spellings for number in find_numbers(source)]


def clearer_numbers(source: str, languages: Languages) -> list[Edit]:
    """Edits to a source whose numbers went wrong, for the retry to show the model."""
    return []
