"""Each format, with a stand-in translator whose output is known, and once with a real model."""

import re
from collections import Counter

import polib
import pytest
from lxml import etree
from markdown_it import MarkdownIt
from scripted import Scripted

from cubemt import InputError, translate_document
from cubemt.training.pairs import Parallel

HOSTILE = '<script>a</script> & *b* [c](d) `e` | {\\f} --> 5% "g" #'


@pytest.fixture
def through(tmp_path):
    def translate(name, content, translator=None):
        (tmp_path / name).write_bytes(content.encode())
        translate_document(translator or Scripted(), tmp_path / name, tmp_path / "out")
        return (tmp_path / "out").read_bytes().decode()

    return translate


def both(template):
    """A document with its «translatable» text as it is, and in capitals."""
    return re.sub("[«»]", "", template), re.sub("«(.*?)»", lambda match: match[1].upper(), template)


PAGE = """<!DOCTYPE html>\r
<html lang=en><head><title>«a title»</title><style>p { color: red }</style></head>
<body><!-- a comment --><p class='x'>
  «some» <B>«bold»</B> &amp; <a href="/a?b=1&c" title="kept">«linked»<br>«text»</a> <code>x <i>y</i></code> <img alt="kept">
<p translate="no">kept <b>too</b><p>«open ended»<ul><li class=notranslate>kept<li>«item»</ul>
<pre>kept <span>too</span></pre><script>if (a < b) say("kept")</script>«last» &lt; «one» &gt;</body></html>
"""
MARKDOWN = """---
title: kept
---
# «a heading» #

«some» **«bold»** «and» [«a link»](/to_here "kept"), `code`, ![kept](a.png) https://a.org/b_c <https://b.org>[^1]

> - [ ] «a task»  \n>   «after a break» \\* <kbd>Esc</kbd>

| «name» | «name» \\| «pipe» |
|---|:-:|
| 12 | «cell» [«ref»][label] |

```python
kept = "code"
```

    also kept

<div align="center">«in html»</div>

[label]: /kept
"""
SUBTITLES = """\ufeff7\r
00:00:01,000 --> 00:00:02,500 X1:10\r
{\\an8}<i>«first line here»\r
«and its second»</i>\r
\r
9\r
00:00:03,000 --> 00:00:04,000\r
- «one speaker»\r
- «another»\r
\r
"""
XLIFF_1 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file original="a" source-language="en" datatype="html"><body>
<trans-unit id="1"><source>a <g id="1">b</g> <x id="2"/> <ph id="3">&lt;br></ph> c</source><note>n</note></trans-unit>
<trans-unit id="2"><source>old</source><target>alt</target></trans-unit>
<group translate="no"><trans-unit id="3"><source>never</source></trans-unit></group>
</body></file></xliff>"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><file id="f">
<unit id="1"><segment><source>a <pc id="1">b</pc> <mrk id="m" translate="no">kept</mrk></source><target/></segment></unit>
</file></xliff>"""
CATALOGUE = r"""msgid ""
msgstr "Content-Type: text/plain; charset=CHARSET\nPlural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#. a note
#, c-format
msgctxt "menu"
msgid "%d file\n"
msgid_plural "%d files\n"
msgstr[0] ""
msgstr[1] ""

msgid "old"
msgstr "alt"

#~ msgid "gone"
#~ msgstr ""
"""


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.HTML", PAGE),
        ("a.md", MARKDOWN),
        ("b.md", MARKDOWN.replace("\n", "\r\n")),
        ("a.srt", SUBTITLES),
    ],
    ids=lambda value: value[:6],
)
def test_only_the_text_changes(through, name, template):
    source, expected = both(template)
    assert through(name, source) == expected


def test_output_never_becomes_markup(through):
    hostile = Scripted(lambda _: HOSTILE)
    page = etree.HTML(through("a.html", "<p>a</p>", hostile))
    assert [node.tag for node in page.iter()] == ["html", "body", "p"]
    assert page.findtext(".//p") == HOSTILE
    parser = MarkdownIt().enable("table")
    for start in ("", "# ", "1. ", "- ", "> "):
        for frame in ("{}", "## {}", "- {}", "| {} |\n|---|"):
            written = through(
                "a.md", frame.format("a"), Scripted(lambda _, start=start: start + HOSTILE)
            )
            escaped = parser.renderInline(re.sub(r"([^\w\s])", r"\\\1", start + HOSTILE))
            assert parser.render(written) == parser.render(frame.format("PLACE")).replace(
                "PLACE", escaped
            )
    cue = through("a.srt", "1\n00:00:01,000 --> 00:00:02,000\na\n", hostile)
    assert cue.count("-->") == 1 and "<" not in cue and "{" not in cue
    plain = XLIFF_1.replace("<source>old</source><target>alt</target>", "<source>old</source>")
    targets = etree.fromstring(through("a.xlf", plain, hostile).encode()).findall(".//{*}target")
    assert targets[1].text == HOSTILE
    plain = CATALOGUE.replace("%d file", "file")
    forms = polib.pofile(through("a.po", plain, hostile))[0].msgstr_plural
    assert forms[0] == HOSTILE.replace("%", "%%") + "\n"


def test_a_page_in_a_legacy_charset_stays_readable(through):
    assert through("a.htm", "<meta charset=latin1>x", Scripted(lambda _: "für")).endswith(
        "f&#252;r"
    )


def test_xliff(through):
    first = through("a.xliff", XLIFF_1)
    assert (
        '</source><target>A <g id="1">B</g> <x id="2"/> <ph id="3">&lt;br&gt;</ph> C</target><note>'
        in first
    )
    assert (
        first.count("<target>") == 2
        and "<target>alt</target>" in first
        and 'target-language="de"' in first
    )
    second = through("a.xlf", XLIFF_2)
    assert (
        '<target>A <pc id="1">B</pc> <mrk id="m" translate="no">kept</mrk></target>' in second
        and 'trgLang="de"' in second
    )
    with pytest.raises(InputError, match="into fr"):
        through("a.xlf", XLIFF_2.replace("srcLang", 'trgLang="fr" srcLang'))


def test_entities_are_never_expanded(through, tmp_path):
    (tmp_path / "secret").write_text("password")
    doctype = f'<!DOCTYPE xliff [<!ENTITY leak SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    written = through("a.xlf", doctype + XLIFF_2.replace(">a ", ">a &leak; "))
    assert "password" not in written.lower() and written.count("&leak;") == 2


@pytest.mark.parametrize(
    ("target", "forms"),
    [("de", ["FILE", "FILES"]), ("ru", ["FILE", "FILES", "FILES"]), ("zh", ["FILES"])],
)
def test_a_catalogue_gets_its_languages_plurals(through, target, forms):
    catalogue = polib.pofile(through("a.pot", CATALOGUE, Scripted(target=target)))
    files, old, gone = catalogue
    assert [*files.msgstr_plural.values()] == [f"%d {form}\n" for form in forms]
    assert (files.comment, files.msgctxt, files.flags, old.msgstr, gone.msgstr) == (
        "a note",
        "menu",
        ["c-format"],
        "alt",
        "",
    )
    assert (
        catalogue.metadata["Language"] == target
        and f"nplurals={len(forms)}" in catalogue.metadata["Plural-Forms"]
    )


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.srt", "not subtitles\n", 1),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:00:03 -> later\nb\n", 5),
        ("a.po", 'msgid "a"\nmsgstr ""\n\nmsgid "unclosed\nmsgstr ""\n', 4),
        ("a.xlf", XLIFF_1.replace("</note>", ""), 3),
        ("a.xlf", "<html/>", 1),
    ],
)
def test_a_malformed_file_names_its_line_and_writes_nothing(through, tmp_path, name, content, line):
    with pytest.raises(InputError, match=rf"{name}, line {line}:"):
        through(name, content)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_bilingual_files_are_corpora(tmp_path):
    memory = """<?xml version="1.0" encoding="UTF-16"?><tmx><body><tu>
    <tuv xml:lang="DE-de"><seg><bpt i="1">&lt;b></bpt>alt<ept i="1">&lt;/b></ept></seg></tuv><tuv xml:lang="en-US"><seg>old</seg></tuv>
    </tu><tu><tuv xml:lang="en"><seg>alone</seg></tuv></tu></body></tmx>"""
    for name, content in {
        "a.tmx": memory.encode("utf-16"),
        "a.po": CATALOGUE.encode(),
        "a.xlf": XLIFF_1.encode(),
    }.items():
        (tmp_path / name).write_bytes(content)
        assert [*Parallel([tmp_path / name], [], ("en", "de"), "utf-8").read(Counter())] == [
            ("old", "alt")
        ]


def test_the_command_translates_a_document_by_its_extension(cli, tmp_path):
    (tmp_path / "a.md").write_text(
        "# The garden\n\nMy *sister* reads\n[a book](x.html) about `pip`.\n"
    )
    status, out, _ = cli(
        "translate", "-m", "google-t5/t5-small", "--to", "de", "-i", tmp_path / "a.md"
    )
    assert status == 0 and re.fullmatch(
        r"# Der Garten\n\nMeine \*Schwester\* .*\[.*Buch\]\(x.html\).*`pip`.*\n", out
    )
