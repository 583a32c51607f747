"""Finding the times of day in a text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import regex

from cubemt.text.edits import Edited
from cubemt.text.numbers import cues
from cubemt.text.numbers.conventions import LETTER, Conventions, folded, pattern
from cubemt.text.vocabulary import Span

Moment = tuple[int, int]  # hour and minute
_NEAR = 24  # characters between a time and a word such as "evening" that may bear on it
_SHORT_GAP = regex.compile(r"\s?[^\d\s]{1,5}\s?")
_DIGIT = regex.compile(r"\s?\d")
_ORDINAL = regex.compile(r"\. \p{L}")  # as in 23. Oktober
_WHOLE_WORD = regex.compile(rf"(?<!{LETTER})|(?!{LETTER})", regex.V1)  # at either end


@dataclass(eq=False)
class Time:
    """A numeral that may be a time, as any from 0 to 24 may."""

    start: int
    end: int
    digits: str  # of the hour
    minute: int
    has_minutes: bool  # as in 4:30 or 4h30, which no amount has
    is_time: bool  # surely: 4:30, 4 Uhr or 4 p.m.
    looks_like_time: bool  # also "4 heures", or the 2 of "2 bis 4 Uhr"
    stated: int | None = None  # the hour from 0 to 23, where a part of the day is named
    period: Span | None = None  # of that name, unless it is shared with a neighbour
    hinted: set[int] = field(default_factory=set)  # hours that words nearby suggest

    @property
    def hour(self) -> int:
        return int(self.digits)

    @property
    def certain(self) -> bool:
        """Whether it is surely a time, in a known half of the day."""
        return self.is_time and self.stated is not None

    @property
    def whole(self) -> Span:
        start, end = self.period or (self.start, self.end)
        return min(start, self.start), max(end, self.end)

    def moments(self) -> list[Moment]:
        hours = [self.hour % 24, *self.hinted] if self.stated is None else [self.stated]
        return [(hour, self.minute) for hour in hours]

    def dial(self) -> list[Moment]:
        """What a clock's hands show."""
        return [(self.hour % 12, self.minute)]


@lru_cache(maxsize=256)
def _time_pattern(conventions: Conventions) -> regex.Pattern[str]:
    mark = rf"(?P<mark>{conventions.hours_word}|(?P<clock>{conventions.clock_word}))(?!{LETTER})"
    return pattern(
        rf"(?<!\d[.,:]?)(?P<hour>\d\d?)"
        rf"(?:(?:[:：]|(?P<point>\.)|\s?{mark}\s?)(?P<minute>(?=\d\d|\d\p{{Lo}})\d\d?))?"
        rf"(?![.,]?\d)(?:\s?{mark}(?P<half>{cues.HALF_PAST})?)?"
    )


def _hour_in(hour: int, period: frozenset[int]) -> int:
    """Which of its two meanings an hour has in a part of the day, or nearest to it."""

    def distance(meant: int) -> int:
        return min(min((meant - other) % 24, (other - meant) % 24) for other in period)

    return hour % 24 if hour > 12 else min(hour % 12, hour % 12 + 12, key=distance)


def _read_periods(text: str, time: Time, conventions: Conventions) -> None:
    window = max(0, time.start - _NEAR), time.end + _NEAR
    for match in conventions.period.finditer(text, *window):
        name = folded(match[0])
        hours = conventions.periods.get(name.replace(" ", "") if match["half"] else name)
        follows = match.start() >= time.end and not text[time.end : match.start()].strip()
        leads = match.end() <= time.start and not text[match.end() : time.start].strip()
        is_word = all(_WHOLE_WORD.match(text, at) for at in match.span())
        if not hours or (match["half"] and not follows):
            continue
        if conventions.period_leads and not match["half"]:
            follows = follows and not _DIGIT.match(text, match.end())  # or it leads the next time
        if is_word and (follows or (leads and conventions.period_leads)):
            time.stated = _hour_in(time.hour, hours)
            time.period = match.span()
            time.is_time = time.is_time or bool(match["half"])
        elif is_word or len(name) > 3:
            time.hinted.add(_hour_in(time.hour, hours))


def _share_period(text: str, first: Time, second: Time, conventions: Conventions) -> None:
    """Read the 2 of "2 to 4 p.m.", or the 4 of 下午2点到4点."""
    gap = text[first.whole[1] : second.whole[0]]
    if not _SHORT_GAP.fullmatch(gap):
        return
    connected = bool(conventions.connector.fullmatch(gap))
    first.looks_like_time = first.looks_like_time or second.looks_like_time
    hours_between = (second.hour - first.hour) % 12
    if first.stated is None and second.stated is not None and second.whole[1] > second.end:
        bare = first
        hour = (second.stated - hours_between) % 24
    elif second.stated is None and first.stated is not None and first.whole[0] < first.start:
        bare = second
        hour = (first.stated + hours_between) % 24
    else:
        return
    if connected and 0 < bare.hour <= 12 and (first.certain or second.certain):
        bare.stated = hour
        bare.is_time = True
    else:
        bare.hinted.add(hour)


def find_times(text: str, conventions: Conventions) -> list[Time]:
    times = []
    for match in _time_pattern(conventions).finditer(text):
        minute = 30 if match["half"] else int(match["minute"] or 0)
        is_ordinal = match.end() == match.end("hour") and _ORDINAL.match(text, match.end())
        if int(match["hour"]) <= 24 and minute < 60 and not is_ordinal:
            has_minutes = bool(match["minute"] and not match["point"])
            is_time = has_minutes or bool(match["clock"])
            looks_so = is_time or bool(match["mark"] or match["point"])
            start, end = match.span()
            times.append(Time(start, end, match["hour"], minute, has_minutes, is_time, looks_so))
            _read_periods(text, times[-1], conventions)
    for first, second in pairwise(times):
        _share_period(text, first, second, conventions)
    return times


def without_times(text: str, times: Iterable[Time]) -> str:
    blanks = [(time.start, time.end, "_" * (time.end - time.start)) for time in set(times)]
    return Edited(text, blanks).text
