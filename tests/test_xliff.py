"""XLIFF 1.2 and 2, and TMX."""

import random
import re
from collections import Counter
from itertools import count
from pathlib import Path

import pytest
from catalogues import backwards, translated
from lxml import etree
from scripted import MARKUP, Scripted, same, shuffled

from cubemt import InputError
from cubemt.documents.formats import read_pairs
from cubemt.documents.units import Source

SPACE = "urn:oasis:names:tc:xliff:document"


def version_1(units, languages='source-language="en"'):
    file = f'<file original="a" datatype="html" {languages}><body>{units}</body></file>'
    return f'<xliff xmlns="{SPACE}:1.2" version="1.2">{file}</xliff>'


def version_2(units, languages='srcLang="en"'):
    return (
        f'<xliff xmlns="{SPACE}:2.0" version="2.0" {languages}><file id="f">{units}</file></xliff>'
    )


def unit_1(source, rest="", attributes=""):
    return f'<trans-unit id="1"{attributes}><source>{source}</source>{rest}</trans-unit>'


def unit_2(source, rest="", attributes=""):
    return f'<unit id="1"><segment{attributes}><source>{source}</source>{rest}</segment></unit>'


def inner(element):
    text = etree.tostring(element, encoding="unicode", with_tail=False)
    return re.sub(r"^<[^>]*>|</[^>]*>$", "", text)


def tree(content, translator=None, **options):
    return etree.fromstring(translated("a.xlf", content, translator, **options)[0])


def targets(content, translator=None):
    return [*map(inner, tree(content, translator).iter("{*}target"))]


def pairs(tmp_path, content, languages=("en", "de"), name="a.xlf"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [pair for pair in read_pairs(Source(tmp_path / name, languages)) if all(pair)]


INLINE = {
    1: [
        '<g id="{0}">{1}</g>',
        '<bpt id="{0}">&lt;b&gt;</bpt>{1}<ept id="{0}">&lt;/b&gt;</ept>',
        '<x id="START_LINK_{0}"/>{1}<x id="CLOSE_LINK"/>',
        '<x id="{0}"/> {1} <x id="b{0}" ctype="lb"/>',
        '<mrk mtype="protected">as is</mrk> {1}',
        '<it id="{0}" pos="open">[</it>{1}<!-- note -->',
        '<bx id="{0}"/>old <g id="g{0}">{1}<ex id="{0}"/> new</g>',
    ],
    2: [
        '<pc id="{0}">{1}</pc>',
        '<sc id="{0}"/>{1}<ec startRef="{0}"/>',
        '<ph id="{0}"/> {1}<cp hex="0001"/>',
        '<sm id="{0}" translate="no"/>as is<em startRef="{0}"/> {1}',
        '<mrk id="{0}" translate="no">as is <mrk id="y{0}" translate="yes">{1}</mrk></mrk>',
        '<ec id="{0}" isolated="yes"/>{1}',
        '<pc id="{0}" canReorder="firstNo">{1}<ph id="p{0}" canReorder="no"/></pc>',
    ],
}


def random_document(version, seed):
    rng = random.Random(seed)
    ids = count(1)
    words = ["the", "gate", "Opens.", "%@", "%d", "&amp;", "&lt;b&gt;", "&lt;/b&gt;", "é"]

    def text(depth):
        return " ".join(
            rng.choice(INLINE[version]).format(next(ids), text(depth + 1))
            if depth < 3 and rng.random() < 0.3
            else rng.choice(words)
            for _ in range(rng.randint(1, 5))
        )

    document, unit = (version_1, unit_1) if version == 1 else (version_2, unit_2)
    kept = unit("old", "<target>alt</target>")
    return document(kept + "".join(unit(text(0)) for _ in range(60)))


def structure(element):
    """The inline elements, and the order of what has to keep one."""
    elements = [*element.iterdescendants(etree.Element)]
    fixed = [e.get("id") for e in elements if e.get("canReorder")]
    text = "".join(element.itertext())
    tags = Counter((e.tag, *e.items()) for e in elements)
    return tags, fixed, re.findall("%[@d]", text), text.count("as is")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", range(2))
def test_random_documents_keep_their_structure(version, seed):
    content = random_document(version, seed)
    originals = [*etree.fromstring(content).iter("{*}source")]
    for copied, source in zip(targets(content, Scripted(same))[1:], originals[1:], strict=True):
        assert copied.replace(" ", "") == inner(source).replace(" ", "")  # a space may cross a tag
    result = tree(content, Scripted(shuffled))
    assert result.findtext(".//{*}target") == "alt"
    assert [*map(inner, result.iter("{*}source"))] == [*map(inner, originals)]
    for source, target in zip(originals, result.iter("{*}target"), strict=True):
        assert structure(target) == structure(source)
        for end in target.iterfind(".//*[@startRef]"):
            assert (
                end.xpath("preceding::*[@id=$id][1]/ancestor::*", id=end.get("startRef"))[4]
                is target
            )


@pytest.mark.slow
def test_real_files_keep_their_structure():
    paths = [*Path("../shared/data/formats").glob("xliff*/*.xl*")]
    if not paths:
        pytest.skip("needs ../shared/data")
    for path in paths:
        root = etree.parse(path).getroot()
        etree.strip_elements(root, "{*}target")
        etree.strip_attributes(root, "target-language", "trgLang")
        for target in tree(etree.tostring(root), Scripted(shuffled)).iter("{*}target"):
            assert structure(target) == structure(target.getparent().find("{*}source"))


def test_output_is_text():
    result = tree(version_1(unit_1("a")), Scripted(lambda _: MARKUP))
    assert result.findtext(".//{*}target") == MARKUP


def test_machine_output_needs_review_unless_the_user_asks(tmp_path):
    first = version_1(unit_1("a", "<target/><note>n</note>", ' approved="yes"'))
    second = version_2(unit_2("a", attributes=' state="final" subState="my:own"'))
    assert tree(first).find(".//{*}target").get("state") == "needs-review-translation"
    assert tree(second).find(".//{*}segment").get("state") == "initial"
    assert tree(first, review_mark=False).find(".//{*}target").get("state") is None
    assert tree(second, review_mark=False).find(".//{*}segment").items() == [
        ("state", "translated")
    ]
    for content in (first, second):
        output, _ = translated("a.xlf", content)
        assert pairs(tmp_path, output) == []
        assert translated("a.xlf", output, Scripted(shuffled))[0] == output


def test_a_new_segments_copy_is_translated_and_a_draft_is_reported():
    initial = ' state="initial"'
    units = unit_2("a", "<target>a</target>", initial) + unit_2("b", "<target>b</target>")
    content = version_2(units + "\n" + unit_2("c", "<target>d</target>", initial))
    assert targets(content) == ["A", "b", "d"]
    assert [line for line, _ in translated("a.xlf", content)[1].warnings] == [2]


@pytest.mark.parametrize(
    ("target", "first"),
    [
        ("", "ONE"),
        ("<target>one two</target>", "ONE"),
        ('<target><mrk mtype="seg" mid="1">eins</mrk></target>', "eins"),
        ('<target><mrk mtype="seg" mid="1">eins</mrk> <mrk mtype="seg" mid="2"/></target>', "eins"),
    ],
)
def test_marked_segments_are_filled_one_by_one(target, first):
    marks = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'
    rest = f"<seg-source>{marks.format('one', 'two')}</seg-source>{target}"
    assert targets(version_1(unit_1("one two", rest))) == [marks.format(first, "TWO")]


def test_translate_is_inherited_and_overridden():
    units = unit_1("never") + unit_1("yes", attributes=' translate="yes"')
    assert targets(version_1(f'<group translate="no">{units}</group>')) == ["YES"]
    sources = ['a <sm id="m" translate="no"/>b', "c", 'd<em startRef="m"/> e']
    segments = "".join(f"<segment><source>{source}</source></segment>" for source in sources)
    assert targets(version_2(f'<unit id="1">{segments}</unit>')) == [
        'A <sm id="m" translate="no"/>b',
        "c",
        'd<em startRef="m"/> E',
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            '<x id="START_LINK"/>a<x id="CLOSE_LINK"/> b',
            'b <x id="START_LINK"/>a<x id="CLOSE_LINK"/>',
        ),
        ('<x id="1"/> a <x id="2"/>', '<x id="2"/> a <x id="1"/>'),
        ('<ph id="1">%s</ph> a <ph id="2">%s</ph>', '<ph id="1">%s</ph> a <ph id="2">%s</ph>'),
        ("%1$@ a %2$#@files@", "%2$#@files@ a %1$@"),
        ('a b<x id="1" ctype="lb"/>c d', 'b a<x id="1" ctype="lb"/>d c'),
        ('a <ph id="1">alt=<sub>b c</sub></ph>', '<ph id="1">alt=<sub>c b</sub></ph> a'),
        ("a\n    b", "b a"),
    ],
)
def test_codes_move_as_they_may(source, expected):
    result = tree(version_1(unit_1(source)), Scripted(backwards))
    assert inner(result.find(".//{*}target")) == expected
    assert inner(result.find(".//{*}source")) == source


def test_angulars_plurals_get_the_targets_categories():
    number = '<x id="INTERPOLATION"/>'
    source = f"{{VAR_PLURAL, plural, =0 {{it's empty}} one {{an apple}} other {{{number} apples}}}}"
    cases = " ".join(f"{key} {{{number} APPLES}}" for key in ("one", "few", "many", "other"))
    translator = Scripted(target="ru")
    assert targets(version_1(unit_1(source)), translator) == [
        f"{{VAR_PLURAL, plural, =0 {{IT'S EMPTY}} {cases}}}"
    ]
    assert translator.seen[1:4] == ["31 apples", "22 apples", "25 apples"]


@pytest.mark.parametrize("name", ["a|==|plural.{0}", "/a:dict/b:dict/{0}:dict/:string", "a[{1}]"])
def test_a_segment_for_one_plural_form_shows_a_number_of_that_form(name):
    forms = {"one": "One day", "few": "%lld days", "many": "%lld days"}
    units = [
        unit_1(text).replace('"1"', f'"{name.format(category, index)}"')
        for index, (category, text) in enumerate(forms.items())
    ]
    group = '<group restype="x-gettext-plurals">{}</group>'
    translator = Scripted(target="ru")
    assert targets(version_1(group.format("".join(units))), translator) == ["%lld DAYS"] * 3
    assert translator.seen == ["31 days", "22 days", "25 days"]
    _, report = translated("a.xlf", version_1(group.format("".join(units[:2]))), translator)
    assert "forms for many" in report.warnings[0][1]


def test_a_code_that_cases_repeat_gets_new_ids():
    source = '<pc id="1">see</pc> {n, plural, one {# file} other {# files}}'
    target = tree(version_2(unit_2(source))).find(".//{*}target")
    assert [(code.get("id"), code.text) for code in target] == [("1", "SEE"), ("1-copy2", "SEE")]


def test_languages_have_their_scripts_and_regions():
    assert tree(version_2(unit_2("a")), Scripted(target="pt-BR")).get("trgLang") == "pt-BR"
    template = version_1(
        unit_1("key", '<target xml:lang="en">text</target>'),
        'source-language="en" target-language="en-US"',
    )
    file = tree(template, Scripted(target="zh-TW"))[0]
    assert (file.get("target-language"), file.findtext(".//{*}target")) == ("zh-TW", "TEXT")
    assert file.xpath(".//@xml:lang") == ["zh-TW"]
    with pytest.raises(InputError, match="into zh-CN"):
        tree(version_2(unit_2("a"), 'srcLang="en" trgLang="zh-CN"'), Scripted(target="zh-TW"))
    _, report = translated("a.xlf", version_2(unit_2("a"), 'srcLang="fr"'))
    assert "declared to be in fr" in report.warnings[0][1]


def test_entities_are_never_expanded(tmp_path):
    (tmp_path / "secret").write_text("password")
    doctype = f'<!DOCTYPE xliff [<!ENTITY leak SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    written = translated("a.xlf", doctype + version_2(unit_2("a &leak; b")))[0].decode()
    assert "password" not in written.lower() and written.count("&leak;") == 2


@pytest.mark.parametrize(
    "content", ["\n<html/>", version_1("\n<note>"), version_1('\n<trans-unit id="1"/>')]
)
def test_a_malformed_file_names_its_line(content):
    with pytest.raises(InputError, match=r"a.xlf, line 2:"):
        translated("a.xlf", content)


def test_only_reviewed_segments_are_training_pairs(tmp_path):
    drafts = ['state="needs-review-translation"', 'state="new"', 'state-qualifier="fuzzy-match"']
    units = "".join(unit_1("a", f"<target {draft}>b</target>") for draft in drafts)
    units += unit_1("a", "<target>b</target>", ' approved="no"')
    units += unit_1('<g id="1">old</g><x id="2" ctype="lb"/>gate', "<target>altes Tor</target>")
    content = version_1(units, 'source-language="en-US" target-language="de"')
    assert pairs(tmp_path, content) == [("old gate", "altes Tor")]
    assert pairs(tmp_path, content, ("de", "en")) == [("altes Tor", "old gate")]
    with pytest.raises(InputError, match="from en-US into de"):
        pairs(tmp_path, content, ("fr", "de"))


def memory(*units):
    variants = (
        "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        for unit in units
    )
    return f"<tmx><body>{''.join(f'<tu>{own}</tu>' for own in variants)}</body></tmx>"


def test_a_memory_gives_the_script_that_is_asked_for(tmp_path):
    content = memory({"EN-us": "a", "zh-TW": "TW", "zh-CN": "CN"}, {"en": "b", "zh-TW": "only"})
    for target in ("zh", "zh-Hans", "zh-CN"):
        assert pairs(tmp_path, content, ("en", target), "a.tmx") == [("a", "CN")]
    assert pairs(tmp_path, content, ("zh-Hant", "en"), "a.tmx") == [("TW", "a"), ("only", "b")]
    with pytest.raises(InputError, match="it has EN-us, en, zh-CN, zh-TW"):
        pairs(tmp_path, content, ("en", "de"), "a.tmx")


def test_a_memorys_codes_are_left_out(tmp_path):
    text = '<bpt i="1">&lt;b></bpt>gammel<ept i="1">&lt;/b></ept> <hi>port</hi>'
    content = '<?xml version="1.0" encoding="UTF-16"?>' + memory({"nb": text, "en": "old gate"})
    assert pairs(tmp_path, content.encode("utf-16"), ("en", "no"), "a.tmx") == [
        ("old gate", "gammel port")
    ]
