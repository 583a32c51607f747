"""What a retry is shown and must write, after a translation's numbers went wrong."""

from decimal import Decimal

from cubemt.text.edits import Edit
from cubemt.text.languages import Languages
from cubemt.text.numbers.amounts import EXACT, Amount, find_amounts
from cubemt.text.numbers.conventions import Conventions, conventions_of, is_initial
from cubemt.text.numbers.numerals import Reading, in_ascii
from cubemt.text.numbers.times import Time, find_times, without_times


def _numerals(reading: Reading, target: Conventions) -> list[str]:
    """A vocabulary may lack a no-break space, and the check puts it right."""
    written = reading.written(target)
    return [written, " ".join(written.split())]


def _reading_of(value: Decimal, grouped: bool = False) -> Reading:
    whole, _, fraction = f"{EXACT.normalize(value):f}".partition(".")
    return Reading(whole, fraction, grouped and len(whole) > 3)


def _scaled(value: Decimal, power: int, target: Conventions) -> list[str]:
    """A value with the target's words for its scale: 3 billion is 3 Milliarden, or 30亿."""
    scales = {word: own for word, own in target.scale_words.items() if not is_initial(word)}
    powers = set(scales.values())
    if power not in powers:
        power = max((own for own in powers if own <= value.adjusted()), default=0)
    if not power:
        return _numerals(_reading_of(value, grouped=True), target)
    numeral = _reading_of(EXACT.scaleb(value, -power)).written(target)
    words = [word for word, own in scales.items() if own == power]
    return [f"{numeral} {word}" if len(word) > 1 else numeral + word for word in words]


def _amount_spellings(amount: Amount, target: Conventions) -> list[str]:
    forms = []
    if 0 in amount.powers or not (target.scale_words and amount.readings):
        forms += [amount.numeral, in_ascii(amount.numeral)]  # whose separators can be mended
        if len(amount.readings) == 1 and target.locale:
            forms += _numerals(amount.readings[0], target)
    power = max(amount.powers, default=amount.power)
    if power and amount.values and target.scale_words:
        forms += _scaled(max(amount.values), power, target)
    signs = ["-", "−", *(f"{word} " for word in target.minus_words)] if amount.negative else [""]
    return [*dict.fromkeys(sign + form for sign in signs for form in forms)]


def _time_spellings(time: Time, target: Conventions) -> list[str]:
    hour = time.hour if time.stated is None else time.stated
    hours = [hour, hour - 12] if target.twelve_hour and hour > 12 else [hour]
    forms = [f"{hour}{point}{time.minute:02}" for hour in hours for point in ":."]
    if time.digits.startswith("0"):
        forms.append(f"{time.digits}:{time.minute:02}")
    return forms  # never the hour alone, which a model may take for a day


def number_spellings(source: str, languages: Languages) -> list[list[str]]:
    """For each number that a retry must write, the ways in which it may."""
    ours, theirs = map(conventions_of, languages)
    times = [time for time in find_times(source, ours) if time.certain or time.has_minutes]
    spellings = [_time_spellings(time, theirs) for time in times]
    source = without_times(source, times)
    for amount in find_amounts(source, ours):
        month = ours.months.get(int(amount.numeral)) if len(amount.numeral) <= 2 else None
        if not (month and month.match(source, amount.start)):  # 5月 is May
            spellings.append(_amount_spellings(amount, theirs))
    return spellings


def clearer_numbers(source: str, languages: Languages) -> list[Edit]:
    """Edits that write a source's times by the 24-hour clock, which a model need only copy."""
    edits = []
    for time in find_times(source, conventions_of(languages[0])):
        if time.certain:
            start, end = time.whole
            if end == len(source.rstrip()) and source[end - 1] == ".":
                end -= 1  # it ends the sentence too
            edits.append((start, end, f"{time.stated}:{time.minute:02}"))
    return edits
