"""Comparing the times of day of a source and of its translation."""

from collections import Counter
from dataclasses import dataclass, field

from cubemt.text.edits import Edit
from cubemt.text.numbers.conventions import Conventions
from cubemt.text.numbers.pairing import Pairing, only
from cubemt.text.numbers.times import Moment, Time, find_times


@dataclass
class TimeComparison:
    pairs: list[tuple[Time, Time]] = field(default_factory=list)  # which need no other check
    mends: list[Edit] = field(default_factory=list)
    lost: list[Time] = field(default_factory=list)


def _is_plain(time: Time) -> bool:
    return time.has_minutes or time.certain


def _has_period(time: Time) -> bool:
    return time.stated is not None or bool(time.hinted - {time.hour})


def _is_likely(time: Time) -> bool:
    return time.looks_like_time or time.stated is not None


def _pair_equal(pairing: Pairing[Time]) -> list[tuple[Time, Time]]:
    """Pair the same moments, the plainest times first. Two bare numerals are left as amounts."""
    plain = only(_is_plain, Time.moments)
    likely = only(_is_likely, Time.moments)
    with_period = only(_has_period, Time.moments)
    pairs = pairing.pair(plain)
    for first, second in ((plain, likely), (plain, Time.moments), (with_period, likely)):
        pairs += pairing.pair(first, second)
        pairs += pairing.pair(second, first)
    return pairs


def _pair_twins(pairing: Pairing[Time]) -> list[tuple[Time, Time]]:
    """Pair 9 p.m. and 9 a.m. by their order, where the output writes them alike."""

    def mixed(times: list[Time]) -> set[Moment]:
        moments = {time.moments()[0] for time in times}
        return {(hour, minute) for hour, minute in moments if (hour + 12, minute) in moments}

    twins = mixed([time for time in pairing.wanted if time.certain])
    twins -= mixed([*filter(_is_likely, pairing.written)])

    def dial(time: Time) -> set[Moment]:
        return twins.intersection(time.dial())

    return pairing.pair(only(lambda time: time.certain, dial), only(_is_likely, dial))


def _judge(
    meant: Time, written: Time, target: Conventions, result: TimeComparison, *, sure: bool = True
) -> None:
    """Judge the half of the day of a time that is right on the dial, and `sure` to be the one."""
    result.pairs.append((meant, written))
    if meant.moments()[0] in written.moments():
        return
    if not target.locale and written.stated is None and written.hour <= 12:
        return  # words that we cannot read may say "p.m."
    in_words = written.stated is not None or written.hour in written.hinted
    unidiomatic = target.twelve_hour and written.hour <= 12 and not written.has_minutes
    if in_words or unidiomatic or not sure:
        result.lost.append(meant)
    else:
        end = written.start + len(written.digits)
        result.mends.append((written.start, end, str(meant.stated)))


def _pair_by_dial(pairing: Pairing[Time], target: Conventions, result: TimeComparison) -> None:
    """Judge the times that came out in the wrong half of the day, or in neither."""
    certain = only(lambda time: time.certain, Time.dial)
    likely = only(_is_likely, Time.dial)
    rivals = Counter(key for time in pairing.written for key in likely(time))
    rivals.subtract(key for time in pairing.wanted for key in certain(time))
    for meant, written in pairing.pair(certain, likely):
        _judge(meant, written, target, result, sure=not rivals[written.dial()[0]])
    for meant, written in pairing.pair(certain, Time.dial):
        _judge(meant, written, target, result, sure=False)
    for meant, written in pairing.pair(likely, certain):
        # The model may tell from the context that 5:30 is in the evening, but 05:30 is not.
        result.pairs.append((meant, written))
        if meant.stated is not None or meant.hour != written.hour or int(meant.digits[0]) == 0:
            result.lost.append(meant)


def compare_times(
    source: str, output: str, ours: Conventions, theirs: Conventions
) -> TimeComparison:
    wanted = find_times(source, ours)
    if not wanted:
        return TimeComparison()
    pairing = Pairing(wanted, find_times(output, theirs))
    result = TimeComparison()
    for meant, written in _pair_twins(pairing):
        _judge(meant, written, theirs, result)
    result.pairs += _pair_equal(pairing)
    _pair_by_dial(pairing, theirs, result)
    result.lost += [time for time in pairing.wanted if time.certain]
    return result
