"""Finding the amounts in a text: numerals with their signs, scale words and rates."""

from dataclasses import dataclass, field
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import pairwise

import regex

from cubemt.text.numbers.conventions import LETTER, Conventions, Scale, folded
from cubemt.text.numbers.numerals import NUMERAL, Reading, any_readings, own_reading

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
_NEGATIVE = regex.compile(r"(?<=(?:(?:^|[^\d\s%]\s|[(=])\p{Cf}?[-–]|(?<!\d\s?)−)\p{Sc}?)")
_WORD = regex.compile(rf"\+?[\s-]?({LETTER}{{1,24}}+|\p{{L}})", regex.V1)
_HAN = regex.compile(r"\p{Han}{2}")
_SHORT_GAP = regex.compile(r"\s?[^\d\s]{1,5}\s?(?:\p{Sc}\s?)?")
_LONGEST_ENDING = 3
_MOST_SCALE_WORDS = 3
_MOST_TERMS = 8


@dataclass(eq=False)
class Amount:
    start: int
    end: int  # after any scale words
    numeral: str
    readings: list[Reading]  # none for a date or a version
    native: bool  # whether it is written with its language's separators
    negative: bool
    scales: list[Scale] = field(default_factory=list)
    rate: int = 0  # 2 for hundredths, and 3 for thousandths
    powers: set[int] = field(default_factory=set)  # of ten, that the numeral may be scaled by
    values: set[Decimal] = field(default_factory=set)  # that it may have, without sign and rate

    @property
    def numeral_end(self) -> int:
        return self.start + len(self.numeral)

    @property
    def power(self) -> int:
        return sum(scale.power for scale in self.scales)

    def allow(self, power: int) -> None:
        self.powers.add(power)
        self.values.update(EXACT.scaleb(reading.value, power) for reading in self.readings)


def _scale_of(word: str, conventions: Conventions) -> Scale | None:
    word = folded(word)
    if word in conventions.scales:
        return conventions.scales[word]
    for length in range(len(word) - 1, max(3, len(word) - _LONGEST_ENDING - 1), -1):
        if scale := conventions.scales.get(word[:length]):
            return scale._replace(certain=False)  # inflected, or another word
    return None


def _scale_at(text: str, at: int, conventions: Conventions) -> tuple[Scale, int] | None:
    """The scale that is written at a place, and where it ends."""
    if not (first := _WORD.match(text, at)):
        return None
    second = _WORD.match(text, first.end())
    if second and (scale := conventions.scales.get(folded(text[first.start(1) : second.end()]))):
        return scale, second.end()
    if scale := _scale_of(first[1], conventions):
        return scale, first.end()
    if _HAN.match(text, at) and (scale := conventions.scales.get(text[at + 1])):
        return scale._replace(certain=False), at + 2  # as in 300多万
    return None


def _read(text: str, match: regex.Match[str], conventions: Conventions) -> Amount:
    own = own_reading(match[0], conventions)
    amount = Amount(
        match.start(),
        match.end(),
        match[0],
        [own] if own else any_readings(match[0]),
        native=own is not None,
        negative=bool(_NEGATIVE.match(text, match.start())),
    )
    while len(amount.scales) < _MOST_SCALE_WORDS:
        found = _scale_at(text, amount.end, conventions)
        if not found or (amount.scales and found[0].power <= amount.scales[-1].power):
            break
        amount.scales.append(found[0])
        amount.end = found[1]
    amount.allow(amount.power)
    for count in range(len(amount.scales)):
        if not any(scale.certain for scale in amount.scales[count:]):
            amount.allow(sum(scale.power for scale in amount.scales[:count]))
    rates = (power for words, power in conventions.rates if words.match(text, amount.end))
    amount.rate = next(rates, 0)
    return amount


def _continues(text: str, first: Amount, second: Amount) -> bool:
    """Whether two amounts are terms of one, as in 1億2000万 or 5 लाख 20 हज़ार."""
    if not (first.scales and first.readings and second.readings):
        return False
    larger = first.scales[-1]
    if second.readings[0].value.adjusted() >= larger.power:
        return False
    gap = text[first.end : second.start]
    if not gap:
        return not text[first.end - 1].isascii() and second.power != larger.power
    return gap == " " and 0 < second.power < larger.power


def _summed(terms: list[Amount]) -> Amount:
    if len(terms) == 1:
        return terms[0]
    stack: list[Decimal] = []
    for term in terms:
        stack.append(term.readings[0].value)
        for scale in term.scales:  # each multiplies all that is smaller before it: 2千3百万
            scaled = stack.pop()
            while stack and stack[-1].adjusted() < scale.power:
                scaled = EXACT.add(scaled, stack.pop())
            stack.append(EXACT.scaleb(scaled, scale.power))
    while len(stack) > 1:
        stack.append(EXACT.add(stack.pop(), stack.pop()))
    first = terms[0]
    return Amount(
        first.start,
        terms[-1].end,
        first.numeral,
        first.readings,
        first.native,
        first.negative,
        first.scales,
        values={stack[0]},
    )


def find_amounts(text: str, conventions: Conventions) -> list[Amount]:
    sums: list[list[Amount]] = []
    for match in NUMERAL.finditer(text):
        amount = _read(text, match, conventions)
        if sums and len(sums[-1]) < _MOST_TERMS and _continues(text, sums[-1][-1], amount):
            sums[-1].append(amount)
        else:
            sums.append([amount])
    amounts = [*map(_summed, sums)]
    for first, second in pairwise(amounts):
        if (
            second.scales
            and not first.scales
            and _SHORT_GAP.fullmatch(text, first.end, second.start)
        ):
            first.allow(second.power)  # 3 to 5 million
    return amounts
