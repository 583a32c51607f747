"""A translation keeps its source's numbers, as each language reads and writes them."""

import random
import re
import sys
from datetime import time
from decimal import Decimal
from itertools import pairwise

import pytest
from babel import Locale, localedata
from babel.dates import format_time
from babel.numbers import format_compact_decimal, format_decimal, parse_decimal
from scripted import Scripted, same

from cubemt.text.edits import Edited
from cubemt.text.numbers import clearer_numbers, compare_numbers, number_spellings

LANGUAGES = ["en", "de", "zh", "ja", "ru", "fr", "ar", "hi", "de-CH", "es-MX", "en-IN", "zh-TW"]
PAIRS = [(source, target) for source in LANGUAGES for target in LANGUAGES if source != target]


def locale(tag):
    return Locale.parse(tag, sep="-")


def languages(pair):
    return tuple(None if tag == "?" else tag for tag in pair.split())


def judged(source, output, pair):
    """The mended output, and whether it passes."""
    comparison = compare_numbers(source, output, pair)
    return Edited(output, comparison.mends).text, not (comparison.lost or comparison.invented)


RIGHT = [
    ("en de", "1,234.50 and 7", "7 und 1.234,5"),
    ("en de", "It has 10,000", "Es hat 10 000"),
    ("en de", "from 5 -10", "5 bis 10"),
    ("en de", "on 05/12/2020", "am 12.5.2020"),
    ("de en", "am 3.10. um 9.30 Uhr", "on October 3 at 9:30"),
    ("en de", "On May 5 100 people came", "Am 5. Mai kamen 100 Leute"),
    ("en de", "in 2019-20", "2019-2020"),
    ("en zh", "in the 1980s", "20世纪80年代"),
    ("en ar", "42 or 1,234.5", "٤٢ أو ١٬٢٣٤٫٥"),
    ("hi en", "१,२५,००० लोग", "125,000 people"),
    ("ja en", "１２．５メートル", "12.5 metres"),
    ("de en", "20 Tausend", "20,000"),
    ("en de", "$3bn and 5m", "3 Mrd. $ und 5 Millionen"),
    ("en de", "5 m and 2 miles", "5 Meter und 2 Meilen"),
    ("en de", "a 3-million deal", "ein 3-Millionen-Geschäft"),
    ("en es", "3 billion", "3 mil millones"),
    ("en es", "3 billion", "3.000 millones"),
    ("en ru", "to 3 million people", "3 миллионам человек"),
    ("en ar", "3 billion", "3 مليارات"),
    ("en hi", "520,000", "5 लाख 20 हजार"),
    ("en-IN de", "2 crore", "20 Millionen"),
    ("en ja", "120 million or 23 million", "1億2000万か2千3百万"),
    ("en ko", "120 million won", "1억 2000만 원"),
    ("zh en", "5月有3亿人", "300 million people in May"),
    ("zh en", "300多万人走了5千米", "over 3 million walked 5 km"),
    ("zh en", "3，000万人", "30 million people"),
    ("zh en", "100，200", "100 or 200"),
    ("en zh", "3 to 5 million", "300万至500万"),
    ("en zh", "twenty of 30, on May 4", "5月4日，30个中的20个"),
    ("zh en", "2019年有三百万人", "3 million people in 2019"),
    ("en ru", "-5", "минус 5"),
    ("en it", "-5", "meno 5"),
    ("en zh", "-5 or -6", "负5或零下6"),
    ("ja en", "マイナス5度", "-5 degrees"),
    ("fr en", "au moins 5", "at least 5"),
    ("en de", "-4 or (−2.5) or 4", "4 oder minus 2,5 oder –4"),
    ("en de", "30 per thousand", "30 Promille"),
    ("en de", "30 per thousand", "3 %"),
    ("en zh", "30%", "百分之30"),
    ("en de", "at 5 p.m. or 9:30", "um 17 Uhr oder 9.30"),
    ("en de", "between 2 and 4 p.m.", "zwischen 2 und 4 Uhr nachmittags"),
    ("en de", "between 2 and 4 p.m.", "am Nachmittag zwischen 2 und 4"),
    ("en de", "11-2 pm", "11-14 Uhr"),
    ("en de", "room 2 at 4 p.m.", "Raum 2 um 16 Uhr"),
    ("en de", "2 hours in the evening", "2 Stunden spät"),
    ("en de", "5 in the afternoon", "17 Uhr"),
    ("de en", "5 am Tag", "5 a day"),
    ("de en", "um 17:30", "at 5:30 p.m."),
    ("de en", "um 5:30", "at 5:30 p.m."),
    ("en fr", "at 9:30 p.m.", "à 21 h 30"),
    ("en ru", "at 3 p.m.", "в 3 часа дня"),
    ("ru de", "3 дня", "3 Tage"),
    ("en zh", "from 2 to 4:30 p.m.", "下午2点到4点半"),
    ("zh de", "上午9点下午5点", "9 Uhr und 17 Uhr"),
    ("en de", "5+ million", "über 5 Millionen"),
    ("ja de", "午後4時5分", "16:05 Uhr"),
    ("en hi", "at 7 p.m.", "शाम 7 बजे"),
    ("en ar", "at 7 p.m.", "الساعة 7 مساءً"),
    ("en de", "3,000+ adverts", "mehr als 3.000 Anzeigen"),
    ("en de", "3 + 4 or 5+6", "3 plus 4 oder 5 und 6"),
    # What is not surely an amount stays as it is.
    ("en de", "See section 3.142 or § 1.125.", "Siehe Abschnitt 3.142 oder § 1.125."),
    ("de en", "Siehe Abschnitt 3.142.", "See section 3.142."),
    ("en fr", "Firefox 1.125 and v2.100", "Firefox 1.125 et v2.100"),
    ("en de", "Look at 3.2 in the book", "Siehe 3.2 im Buch"),
    ("de en", "an 10.100.200.123", "to 10.100.200.123"),
    ("en de", "the colour 255,128,100", "die Farbe 255,128,100"),
    ("en de", "items 1,2,3", "Punkte 1, 2, 3"),
    # Nor does an unknown language allow a mend, or an alarm that it may explain.
    ("? de", "It is 1,125", "Es ist 1,125"),
    ("en ?", "It is 1,125", "Es ist 1.125"),
    ("en tlh", "It is 1,125", "Es ist 1,125"),
    ("? ?", "20 thousand at 5 p.m.", "20 000 um 17 Uhr"),
    ("en ?", "3 million at 5 p.m.", "3 миллиона в 5 вечера"),
    ("? en", "3 миллиона", "3,000,000"),
    ("en sw", "3 million", "milioni 3"),
]
WRONG = [
    ("en de", "1.5", "15", ["1.5"]),
    ("en de", "0.075", "75", ["0.075"]),
    ("en de", "3 and 3", "3", ["3"]),
    ("? ?", "3 cats", "3000 Katzen", ["3"]),
    ("en de", "7" * 40, "7" * 39 + "8", ["7" * 40]),
    ("en de", "It is -4 or (−2.5)", "Es ist 4 oder minus 2,5", ["-4"]),
    ("en de", "It is 4", "Es ist -4", ["4"]),
    ("en de", "20 thousand or 1.5 million", "20 000 oder 15 Millionen", ["1.5 million"]),
    ("en de", "3 billion", "3 Billionen", ["3 billion"]),
    ("en de", "3 million", "3 Leute", ["3 million"]),
    ("en zh", "3 million", "3万", ["3 million"]),
    ("? zh", "3 million", "3万", ["3 million"]),
    ("zh en", "5亿", "5 million", ["5亿"]),
    ("hi en", "5 लाख", "5 million", ["5 लाख"]),
    ("en zh", "30 per thousand", "每千个300", ["30"]),
    ("en de", "30 per thousand", "30 Prozent", ["30"]),
    ("en de", "at 3:40 a.m.", "um 3:40 Uhr nachmittags", ["3:40 a.m."]),
    ("en de", "at 4 p.m.", "um 4", ["4 p.m."]),
    ("en de", "at 4 p.m. for 4 hours", "um 4 Uhr für 4 Stunden", ["4 p.m."]),
    ("en zh", "at 4 p.m.", "上午4点", ["4 p.m."]),
    ("ru en", "в 3 часа ночи", "at 3 p.m.", ["3 часа ночи"]),
    ("de en", "um 17 Uhr", "at 5 a.m.", ["17 Uhr"]),
    ("de en", "um 05:30", "at 5:30 p.m.", ["05:30"]),
]
MENDED = [
    ("en de", "The dose is 1,125 mg.", "Die Dosis ist 1,125 mg.", "Die Dosis ist 1.125 mg."),
    ("en de", "Pi is about 3.142.", "Pi ist etwa 3.142.", "Pi ist etwa 3,142."),
    ("en de", "Give Anna 1.125 mg", "Gib Anna 1.125 mg", "Gib Anna 1,125 mg"),
    ("en de", "1,125 and 1.125", "1,125 und 1.125", "1.125 und 1,125"),
    (
        "en de",
        "2.5 mg, 0.5% or $1,234.50",
        "2.5 mg, 0.5% oder $1,234.50",
        "2,5 mg, 0,5% oder $1.234,50",
    ),
    ("de en", "1,125 Millionen", "1,125 million", "1.125 million"),
    ("en zh", "1,125 mg", "1.125毫克", "1,125毫克"),
    ("en fr", "about 3.142", "environ 3.142", "environ 3,142"),
    ("de ar", "1,125 mg", "١,١٢٥ ملغ", "١.١٢٥ ملغ"),
    ("hi de", "1,25,000 लोग", "1,25,000 Leute", "125.000 Leute"),
    ("en de", "at 3:40 a.m.", "um 15:40 Uhr", "um 3:40 Uhr"),
    ("en de", "at 9:10 p.m.", "um 9.10 Uhr", "um 21.10 Uhr"),
    ("en de", "between 2 and 4 p.m.", "zwischen 2 und 4 Uhr", "zwischen 14 und 16 Uhr"),
    ("en de", "from 11 to 2 p.m.", "von 11 bis 2 Uhr", "von 11 bis 14 Uhr"),
    ("en de", "room 2 at 4 p.m.", "Raum 2 um 4 Uhr", "Raum 2 um 16 Uhr"),
    ("en de", "from 9 p.m. to 9 a.m.", "von 9 bis 9 Uhr", "von 21 bis 9 Uhr"),
    ("de en", "1.250 Häuser bauen", "build 1.250 homes", "build 1,250 homes"),
    ("zh fr", "下午2点到4点", "de 2 à 4 heures", "de 14 à 16 heures"),
    ("en de", "3,000+ adverts", "3,000 Anzeigen", "3.000+ Anzeigen"),
    ("en ja", "5 million+ users", "500万のユーザー", "500万+のユーザー"),
]


@pytest.mark.parametrize(("pair", "source", "output"), RIGHT)
def test_a_right_translation_passes_untouched(pair, source, output):
    assert judged(source, output, languages(pair)) == (output, True)


@pytest.mark.parametrize(("pair", "source", "output", "lost"), WRONG)
def test_a_changed_number_is_lost(pair, source, output, lost):
    assert compare_numbers(source, output, languages(pair)).lost == lost


@pytest.mark.parametrize(("pair", "source", "output", "mended"), MENDED)
def test_what_is_certain_is_mended_once(pair, source, output, mended):
    assert judged(source, output, languages(pair)) == (mended, True)
    assert judged(source, mended, languages(pair)) == (mended, True)


@pytest.mark.parametrize("pair", ["en de", "en zh", "ja en", "? ?"])
def test_an_added_number_is_invented(pair):
    assert compare_numbers("a 7 b", "c 7 d 23", languages(pair)).invented == ["23"]


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_amounts_keep_their_values_between_any_two_languages(source, target):
    chooser = random.Random(source + target)
    pair = (source, target)
    for _ in range(12):
        value = Decimal(chooser.randrange(1, 10 ** chooser.randrange(1, 9)))
        value = value.scaleb(-chooser.choice([0, 0, 2, 3])) * chooser.choice([1, -1])
        ours = format_decimal(value, locale=locale(source), numbering_system="default")
        theirs = format_decimal(value, locale=locale(target), numbering_system="default")
        wrong = format_decimal(value * chooser.choice([-1, 10, 100]), locale=locale(target))
        assert judged(f"a {ours} kg", f"b {theirs} kg", pair) == (f"b {theirs} kg", True)
        assert not judged(f"a {ours} kg", f"b {wrong} kg", pair)[1]

        copied, passes = judged(f"a {ours} kg", f"b {ours} kg", pair)
        numeral = re.sub(r"[\s'’\u200e]", "", copied[2:-3])
        assert passes and parse_decimal(numeral, locale(target)) == value


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_scale_words_keep_their_values_and_a_retry_may_write_them(source, target):
    chooser = random.Random(source + target)
    pair = (source, target)

    def written(value, tag):
        return format_compact_decimal(
            value, format_type="long", locale=locale(tag), fraction_digits=3
        )

    for power in range(4, 12):
        value = chooser.randrange(21, 99) * 10**power
        ours = written(value, source)
        assert judged(ours, written(value, target), pair)[1]
        # Babel takes a Swiss numeral's two apostrophes for quotation marks.
        full = format_decimal(value, locale=locale(target), group_separator=target != "de-CH")
        assert judged(ours, full, pair)[1]
        assert not judged(ours, written(value * 10, target), pair)[1]
        (spellings,) = number_spellings(ours, pair)
        assert spellings and all(judged(ours, text, pair)[1] for text in spellings)


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_times_keep_their_half_of_the_day(source, target):
    chooser = random.Random(source + target)

    def written(hour, minute, tag):
        skeleton = locale(tag).datetime_skeletons[chooser.choice(["hm", "Bhm"])]
        return format_time(time(hour, minute), skeleton, locale=locale(tag))

    for _ in range(6):
        hour, minute = chooser.randrange(24), chooser.randrange(1, 60)
        ours = written(hour, minute, source)
        for right in (written(hour, minute, target), f"{hour}:{minute:02}"):
            assert judged(ours, right, (source, target)) == (right, True)
        other = (hour + 12) % 24
        mended = judged(ours, f"{other}:{minute:02}", (source, target))
        assert mended == (f"{hour}:{minute:02}", True)


def test_a_retry_is_shown_24_hour_times_and_writes_every_number():
    source = "Sell -1,125 or 3 billion between 2 and 4:30 p.m."
    clearer = Edited(source, clearer_numbers(source, ("en", "de"))).text
    assert clearer == "Sell -1,125 or 3 billion between 14:00 and 16:30."
    spellings = number_spellings(clearer, ("en", "de"))
    for text, forms in zip(["14:00", "16:30", "-1.125", "3 Milliarden"], spellings, strict=True):
        assert text in forms
    assert number_spellings("5月有3人", ("zh", "en")) == [["3"]]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1,125", "1.125"),
        ("($3.142)", "($3,142)"),
        *((text, text) for text in ["12.5", "1.2.3", "10.100.200.123", "3.142.", "1,125;2,250"]),
    ],
)
def test_without_words_only_a_lone_amount_that_would_be_misread_changes(cell, expected):
    assert Scripted(same).translate([cell]) == [expected]


@pytest.mark.parametrize(
    ("pair", "source", "output", "expected"),
    [
        ("en ru", "It is 3.142 m.", "Это 3.142 м.", "Это 3,142 м."),
        ("fr hi", "Prenez 1,125 mg.", "1,125 मिलीग्राम लें।", "1.125 मिलीग्राम लें।"),
        ("de ja", "Es sind 1.250.000.", "1,250,000です。", "1,250,000です。"),
        ("ar fr", "عند 4:30 م", "à 4:30", "à 16:30"),
    ],
)
def test_the_translator_needs_no_retry_for_these(pair, source, output, expected):
    translator = Scripted({source: output}, *pair.split())
    (result,) = translator.translate_detailed([source])
    assert (result.text, result.warnings, translator.seen) == (expected, [], [source])


def test_a_wrong_scale_is_reported():
    (result,) = Scripted(lambda _: "有3万人。", "en", "zh").translate_detailed(["About 3 million."])
    assert "'3 million' is missing or changed" in result.warnings


def test_any_text_is_judged_and_mends_keep_the_digits():
    chooser = random.Random(0)
    bits = [
        *"0123456789٣５.,,.: -+%万千时点'_\0²",
        "000",
        "125",
        " million",
        " p.m.",
        " and ",
        "下午",
    ]
    for _ in range(1500):
        source = "".join(chooser.choices(bits, k=chooser.randrange(14)))
        output = chooser.choice([source, source.replace(" p.m.", " Uhr"), source[::-1]])
        pair = tuple(chooser.choices([*LANGUAGES, None], k=2))
        mends = sorted(compare_numbers(source, output, pair).mends)
        assert all(first[1] <= second[0] for first, second in pairwise(mends))
        if "p.m." not in source and "下午" not in source:
            assert re.findall(r"\d", Edited(output, mends).text) == re.findall(r"\d", output)
        assert all(number_spellings(source, pair))


@pytest.mark.parametrize("piece", ["1", "1,", "1,125 ", "1万", "4 p.m. ", "5/", "-3+ "])
def test_work_grows_no_faster_than_the_text(piece):
    def calls(size):
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            for output in (piece, piece.replace("1", "2"), "7 "):
                compare_numbers(f"a {piece * size}", output * size, ("en", "de"))
        finally:
            sys.setprofile(None)
        return len(events)

    calls(25)  # loads the languages
    assert calls(200) < 9 * calls(25)


@pytest.mark.slow
def test_every_language_of_cldr_reads_its_own_numbers():
    for name in localedata.locale_identifiers():  # Toki Pona alone groups in twos
        if "_" not in name and name not in ("root", "tok"):
            numeral = format_decimal(Decimal("1234567.5"), locale=name, numbering_system="default")
            ours = "It is 1,234,567.5 at 16:30, or -5."
            theirs = f"a {numeral} a 16:30 a -5"
            assert judged(ours, theirs, ("en", name)) == (theirs, True), name
            assert judged(theirs, ours, (name, "en")) == (ours, True), name
            assert not judged(ours, "a 5 a 7/9", ("en", name))[1], name
            assert not judged("a 4 a", "b 4 b 77", (name, "en"))[1], name
            assert len(number_spellings(f"{ours} 3 billion", ("en", name))) == 4, name
            assert not clearer_numbers(theirs, (name, "en")), name


def test_a_real_model_keeps_values_and_times(t5):
    cases = {
        "The dose is 1,125 mg.": r"1\.125 mg",
        "Pi is about 3.142.": "3,142",
        "The baby was born at 3:40 a.m. after a long night.": r"\b3[:.]40",
        "Call me between 2 and 4 p.m.": "14.*16|nachmittag",
        "We block 3,000+ adverts each month.": r"3\.000\+|(über|mehr als) 3\.000",
    }
    for pattern, result in zip(cases.values(), t5.translate_detailed([*cases]), strict=True):
        assert re.search(pattern, result.text) and not result.warnings


def test_long_numbers_keep_their_digits(t5):
    chooser = random.Random(0)
    texts = [
        f"The city paid {chooser.randrange(10**11):,} dollars "
        f"for {chooser.randrange(10**7):,} trees."
        for _ in range(12)
    ]
    for text, output in zip(texts, t5.translate(texts), strict=True):
        assert sorted(re.findall(r"\d+", re.sub(r"(?<=\d)[., ](?=\d)", "", output))) == sorted(
            re.findall(r"\d+", text.replace(",", ""))
        )


def test_a_day_of_the_month_does_not_pass_for_an_hour():
    assert compare_numbers("It began at 11pm.", "Es begann am 23. Oktober.", ("en", "de")).lost
    assert "23" not in number_spellings("It began at 11pm.", ("en", "de"))[0]
