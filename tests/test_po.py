"""PO files: their syntax, header, plural forms and marks of review."""

import gettext
import random
import re
import shutil
import subprocess
from pathlib import Path

import polib
import pytest
from catalogues import HEADER, catalogue, entry, translated
from scripted import Scripted, same, shuffled

from cubemt import InputError
from cubemt.documents.formats import read_pairs
from cubemt.documents.units import Source

GERMAN = HEADER.format("de")
KEPT = r"""# a note
#:   odd.c:1
#,c-format
msgctxt   "bell"
msgid "Bell\a \033[1m \x41"
  msgstr "Glo" "cke\a \033[1m"

#, fuzzy
#~ msgid "gone"
#~ msgstr "weg"

"""
DIRECTIVES = {
    "c-format": ["%s", "%d", "%5.2f", "%lu", "%%", "%<PRIu64>", "%m", "%.*s"],
    "python-format": ["%s", "%d", "%r", "%%"],
    "python-format, no-wrap": ["%(name)s", "%(count)d", "%%"],
    "python-brace-format": ["{name}", "{0}", "{size:.1f}", "{{", "}}"],
    "qt-format": ["%1", "%2", "%L3"],
    "sh-format": ["$HOME", "${user}"],
    "java-format": ["{0}", "{1,number}", "''", "'{'"],
    "csharp-format": ["{0}", "{1,5:f}", "{{"],
    "php-format": ["%s", "%05d"],
}
WORDS = ["the", "gate", "opens", "Now", "roses", "wait.", "\n", '"said"', "é", "<b>old</b>", "a\\b"]


def random_entries(seed, count):
    rng = random.Random(seed)
    entries = []
    for index in range(count):
        flags = rng.choice([*DIRECTIVES])
        words = rng.choices(WORDS + DIRECTIVES[flags], k=rng.randint(1, 9))
        text = " ".join(["Then", *words, f"w{index}", rng.choice(["file", "end\n"])])
        entries.append(entry(text, f"All {text}" if index % 4 == 0 else None, flags))
    return "".join(entries)


def pairs(tmp_path, content, languages=("en", "de")):
    (tmp_path / "a.po").write_text(content)
    return [pair for pair in read_pairs(Source(tmp_path / "a.po", languages)) if all(pair)]


@pytest.mark.parametrize("seed", range(3))
def test_a_translator_that_copies_gives_each_msgid(seed):
    for found in catalogue(random_entries(seed, 60), Scripted(same)):
        originals = [found.msgid, found.msgid_plural] if found.msgid_plural else [found.msgid]
        assert ([*found.msgstr_plural.values()] or [found.msgstr]) == originals


@pytest.mark.parametrize("seed", range(3))
def test_shuffling_keeps_the_entries_and_their_arguments(seed):
    entries = random_entries(seed, 60)
    output, _ = translated("a.po", GERMAN + KEPT + entries + KEPT, Scripted(shuffled))
    _, written, end = output.decode().split(KEPT)
    assert not end
    for before, after in zip(polib.pofile(entries), polib.pofile(written), strict=True):
        assert (after.msgid, after.msgid_plural) == (before.msgid, before.msgid_plural)
        assert {*after.flags} | {"fuzzy"} == {*before.flags, "fuzzy"}
        text = after.msgstr or after.msgstr_plural[0]
        assert text.endswith("\n") == after.msgid.endswith("\n")
        if after.flags == ["fuzzy", "python-format"]:
            values = tuple(range(9000, 9000 + len(re.findall("%[sdr]", after.msgid))))
            assert re.findall(r"900\d", text % values) == [*map(str, values)]
        if "python-brace-format" in after.flags:
            filled = [own.format("@", name="@@", size=9000) for own in (text, after.msgid)]
            assert len({(own.count("@"), own.count("9000")) for own in filled}) == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize("target", ["zh", "ja", "ru", "fr", "ar", "hi"])
def test_msgfmt_accepts_the_output(target):
    counted = entry("One file in the bin", "%d files in the bin", "c-format")
    contents = [HEADER.format("") + counted + random_entries(target, 400)]
    contents += map(Path.read_text, Path("../shared/data/formats/po").glob("*.en.po"))
    for content in contents:
        output, _ = translated("a.po", content, Scripted(shuffled, target=target))
        command = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
        run = subprocess.run(command, input=output, capture_output=True)
        assert run.returncode == 0, run.stderr.decode()


def test_machine_output_is_fuzzy_unless_the_user_asks():
    entries = "#. note\n" + entry("a gate", flags="c-format") + 'msgid "old"\nmsgstr "alt"\n'
    new, old = catalogue(entries)
    assert (new.msgstr, new.flags, new.comment) == ("A GATE", ["fuzzy", "c-format"], "note")
    assert (old.msgstr, old.flags) == ("alt", [])
    assert catalogue(entries, review_mark=False)[0].flags == ["c-format"]


def test_a_stale_entry_is_translated_and_a_draft_is_reported():
    stale = '#, fuzzy\n#| msgid "open it"\nmsgid "close it"\nmsgstr "öffnen"\n\n'
    draft = '#, fuzzy\nmsgid "lock it"\nmsgstr "sperren"\n'
    output, report = translated("a.po", GERMAN + stale + draft, review_mark=False)
    first, second = polib.pofile(output.decode())
    assert (first.msgstr, first.tcomment, first.flags) == ("CLOSE IT", "Replaced: öffnen", [])
    assert first.previous_msgid is None
    assert (second.msgstr, second.fuzzy) == ("sperren", True)
    assert [line for line, _ in report.warnings] == [12]


def test_a_second_run_changes_nothing():
    once, _ = translated("a.pot", HEADER.format("") + random_entries(0, 20))
    assert translated("a.po", once, Scripted(shuffled))[0] == once


@pytest.mark.parametrize("target", ["de", "fr", "ru", "ar", "zh", "pl", "lv", "pt-BR", "fil"])
def test_every_number_but_one_is_shown(target):
    entries = entry("One file was deleted.", "%d files were deleted.", "c-format")
    translator = Scripted(same, target=target)
    result = catalogue(entries, translator)
    count, rule = re.fullmatch(
        r"nplurals=(\d); plural=(.*);", result.metadata["Plural-Forms"]
    ).groups()
    form_of = gettext.c2py(rule)
    forms = result[0].msgstr_plural
    assert len(forms) == int(count)
    assert all("%d" in forms[form_of(number)] for number in [0, *range(2, 200), 10**6])
    for form in {*map(form_of, range(200))}:  # the model saw a number that selects it
        shown = re.search(r"\d+", translator.seen[form])
        assert form_of(int(shown[0]) if shown else 1) == form


@pytest.mark.parametrize(
    ("singular", "plural", "target", "shown"),
    [
        ("Delete file?", "Delete %d files?", "fr", "Delete 1 file?"),
        ("Yesterday", "%d days ago", "fr", "1 days ago"),
        ("%d of %d file", "%d of %d files", "ru", "25 of 31 files"),
        ("%s has %s file", "%s has %s files", "ru", "X1 has 31 files"),
        ("{who} has a file", "{who} has {k} files", "ru", "X1 has 31 files"),
        ("Delete this file?", "Delete these files?", "ru", "Delete this file?"),
        ("Delete this file?", "Delete these files?", "ja", "Delete these files?"),
    ],
)
def test_what_the_model_sees_for_the_first_form(singular, plural, target, shown):
    translator = Scripted(same, target=target)
    catalogue(entry(singular, plural), translator)
    assert translator.seen[0] == shown


def test_only_the_missing_forms_are_filled():
    entries = entry("%d file", "%d files").replace('[0] ""', '[0] "%d файл"')
    forms = catalogue(entries, Scripted(target="ru"), "ru")[0].msgstr_plural
    assert forms == {0: "%d файл", 1: "%d FILES", 2: "%d FILES"}


def test_a_header_keeps_only_its_own_languages_plural_rule():
    rule = "nplurals=2; plural=n>7;"
    for language, forms in [("ru", 2), ("", 3), ("en", 3)]:
        header = HEADER.format(f"{language}\\nPlural-Forms: {rule}")
        output, _ = translated("a.po", header + entry("a", "b"), Scripted(target="ru"))
        assert len(polib.pofile(output.decode())[0].msgstr_plural) == forms
    with pytest.raises(InputError, match="Plural-Forms"):
        catalogue(entry("a", "b"), Scripted(target="tlh"))


@pytest.mark.parametrize(
    ("target", "name"), [("pt-BR", "pt_BR"), ("zh-TW", "zh_TW"), ("sr-Latn", "sr@latin")]
)
def test_the_header_names_the_script_and_region(target, name):
    assert catalogue(entry("a"), Scripted(target=target)).metadata["Language"] == name


def test_a_file_takes_only_its_own_language():
    for declared, target in [("nb", "no"), ("de_DE", "de"), ("zh_CN", "zh-Hans")]:
        result = catalogue(entry("a"), Scripted(target=target), declared)
        assert (result.metadata["Language"], result[0].msgstr) == (declared, "A")
    for declared, target in [("zh_CN", "zh-TW"), ("pt_BR", "pt-PT"), ("fr", "de")]:
        with pytest.raises(InputError, match=f"into {declared}"):
            catalogue('msgid "a"\nmsgstr "b"\n', Scripted(target=target), declared)


def test_a_file_in_the_source_language_is_a_template():
    entries = 'msgid "gate"\nmsgstr "gate"\n\nmsgid "home.title"\nmsgstr "welcome"\n'
    result = catalogue(entries, language="en_US")
    assert [found.msgstr for found in result] == ["GATE", "WELCOME"]
    assert result.metadata["Language"] == "de"


def test_a_file_as_people_save_it():
    content = GERMAN + KEPT + entry("é gate\nand two")
    clean, _ = translated("a.po", content)
    for encoding in ("utf-8-sig", "utf-16"):
        assert translated("a.po", content.encode(encoding))[0] == clean
    for end in ("\r\n", "\r"):
        assert translated("a.po", content.replace("\n", end))[0] == clean.replace(
            b"\n", end.encode()
        )
    headless = polib.pofile(translated("a.po", "# note\n" + entry("é"))[0].decode())
    assert (headless[0].msgstr, headless[0].tcomment) == ("É", "note")
    assert headless.metadata["Content-Type"].endswith("UTF-8")


def test_a_charset_stays_while_it_can_hold_the_translations():
    kept = GERMAN.replace("UTF-8", "ISO-8859-1") + 'msgid "door"\nmsgstr "Tür T\\374r"\n\n'
    content = (kept + entry("gate")).encode("latin-1")
    assert translated("a.po", content)[0].startswith(kept.encode("latin-1"))
    result = polib.pofile(translated("a.po", content, Scripted(lambda _: "Tor €"))[0].decode())
    assert [found.msgstr for found in result] == ["Tür Tür", "Tor €"]
    assert result.metadata["Content-Type"].endswith("UTF-8")


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('msgid "a"\nmsgstr ""\n\nmsgid "unclosed\nmsgstr ""\n', 4),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""\n', 3),
        ('msgid "a"\nmsgstr[0] ""\n', 2),
        ('msgid "a"\nmsgstr ""\n<<<<<<< HEAD\n', 3),
        ('msgid "a"\nmsgstr ""\nmsgid "b"', 3),
        ('msgid "\\377"\nmsgstr ""\n', 1),
    ],
)
def test_a_malformed_file_names_its_line(content, line):
    with pytest.raises(InputError, match=rf"a.po, line {line}:"):
        translated("a.po", content)


def test_too_many_texts_are_refused(monkeypatch):
    monkeypatch.setattr("cubemt.documents.catalogues.messages.MOST_UNITS", 5)
    with pytest.raises(InputError, match="over 5 texts"):
        catalogue(entry("a", "b"), Scripted(target="ar"))


def test_only_reviewed_entries_are_training_pairs(tmp_path):
    entries = '#, fuzzy\nmsgid "a"\nmsgstr "b"\n\nmsgid "old"\nmsgstr "alt"\n\n' + entry("new")
    assert pairs(tmp_path, GERMAN + entries) == [("old", "alt")]
    assert pairs(tmp_path, GERMAN + entries, ("de", "en")) == [("alt", "old")]
    assert pairs(tmp_path, translated("a.po", GERMAN + entry("new"))[0].decode()) == []
    assert pairs(tmp_path, HEADER.format("en") + 'msgid "a"\nmsgstr "a"\n') == []
    with pytest.raises(InputError, match="into zh_TW"):
        pairs(tmp_path, HEADER.format("zh_TW") + entries, ("en", "zh-CN"))


def test_a_singular_is_paired_with_the_form_for_one(tmp_path):
    forms = "".join(f'msgstr[{form}] "form {form}"\n' for form in range(6))
    content = HEADER.format("ar") + f'msgid "a"\nmsgid_plural "b"\n{forms}'
    assert pairs(tmp_path, content, ("en", "ar")) == [("a", "form 1"), ("b", "form 3")]
