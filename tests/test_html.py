"""HTML, judged by libxml2."""

import random
import re

import pytest
from pages import both, phrase, shown, structure, translate, tree
from scripted import MARKUP, Scripted, same, shuffled

from cubemt import InputError, translate_document
from cubemt.documents.html import read_fragment
from cubemt.text.codes import Code


@pytest.fixture
def page(tmp_path):
    return tmp_path / "a.HTML"


SAMPLES = {
    "page": """\ufeff<!DOCTYPE html>\r
<html><head><title>«a title»</title><style>p { color: red }</style></head>
<body><!-- a comment --><p class='x'>
  «some» <B>«bold»</B> &amp; <a href="/a?b=1&c">«linked»<br>«text»</a> <code>x <i>y</i></code>
<pre>kept <span>too</span></pre><script>if (a < b) say("<p>kept")</script>«last» &lt; «one»
""",
    "attributes": """<meta name="description" content="«we sell plants»">
<meta name=viewport content="kept">
<p>«see» <img src="kept.png" alt="«a rose»" title='«a rose»'> «here»
<input placeholder="«search»" aria-label="«search»" value="kept"><input type=submit value="«send»">
<th abbr="«short»"><optgroup label="«group»"><option value=kept>«small»</optgroup>
<textarea placeholder="«write»">kept</textarea>""",
    "translate": """<div translate="no" title="kept">
<p>kept<p translate="yes">«opted in»<p>kept</div>
<p translate=NO>kept <b>too<p>«open ended»<ul><li class="a notranslate"><p>kept<li>«item»</ul>
<p>«the» <span translate="no">kept <i translate="">«again»</i> kept</span> «shop»
<table><tr translate=no><td>kept<tr><td>«cell»</table><img translate=no alt=kept>""",
    "svg": """<p>«a» <svg><title>«a chart»</title><path d="m 1"/><style>a {}</style>
<text x=1>«sales»</text></svg> «picture» <math><mi>kept</mi></math></p>""",
    "templates": """<p {% if a > b %}hidden{% endif %}>
{% if a < b %}«hello» {{ user["a"] }} «there»{% endif %}
<?php if ($a > 1): ?> «dear» <%= name %> «and» &custom; «too»</p><img alt={kept}>""",
    "marked section": "<p>«the house is small». <![x] kept, as browsers hide it</p><p>«the dog»",
    "formulas": "CO<sub>2</sub> «and» NaHCO<sub>3</sub>, x<sub>i</sub> «or» H<sub>2</sub>O",
    "deep": "<b>" * 1000 + "«the house»" + "</b>" * 1000,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_only_the_text_changes(page, name):
    source, expected = both(SAMPLES[name])
    assert translate(page, source, same) == (source, [])
    assert translate(page, source) == (expected, [])


def content(chance, depth=0):
    forms = [
        "<code>a<b>c</b></code>",
        '<img src="a" alt="{0}">',
        "<br>",
        "an<!-- c -->",
        "\n",
        "&lt;",
    ]
    if depth < 3:
        forms += ["<b>{1}</b>", "<i title='{0}'>{1}</i>", "<x-y>{1}</x-y>"]
    if not depth:
        forms += ['<a href="?a&amp;b">{1}</a>']
    pieces = [phrase(chance)]
    for form in chance.choices(forms, k=chance.randint(0, 3)):
        inner = content(chance, depth + 1) if "{1}" in form else ""
        pieces += (form.format(phrase(chance), inner), phrase(chance))
    return " ".join(pieces)


@pytest.mark.parametrize("seed", range(40))
def test_any_page_keeps_its_structure(page, seed):
    chance = random.Random(seed)
    blocks = ["<p>{}", "<div>{}</div>", "<ul><li>{}<li>a</ul>", "<table><tr><td>{}</table>"]
    source = "\n".join(form.format(content(chance)) for form in chance.choices(blocks, k=4))
    assert translate(page, source, same)[0] == source
    capitals, _ = translate(page, source)
    assert structure(capitals) == structure(source)
    assert shown(capitals) == [word.upper() for word in shown(source)]
    written, _ = translate(page, source, shuffled)
    elements = [
        sorted(key[1:3] for key in structure(text).elements()) for text in (source, written)
    ]
    assert elements[0] == elements[1]
    assert all("".join(link.itertext()).strip() for link in tree(written).iter("a"))


@pytest.mark.parametrize(
    "frame", ["<p>{}</p>", "<title>{}</title>", '<img alt="{}">', "<img alt='{}'>", "<img alt={}>"]
)
def test_output_never_becomes_markup(page, frame):
    output = f"{MARKUP} it's {{{{ a }}}}"
    written, _ = translate(page, frame.format("word"), lambda _: output)
    assert structure(written) == structure(frame.format("word"))
    assert shown(written) == output.split()
    assert "{{" not in written


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ('<a href="a">Garden</a> <a href="b">Tools</a>', ["Garden", "Tools"]),
        ("<button>Save</button> <button>Cancel</button>", ["Save", "Cancel"]),
        ("<span>Home</span><span>About</span>", ["Home", "About"]),
        ('The house<sup><a href="#n">[1]</a></sup> is<!-- a --> <a id="b"></a>big', None),
        ('<img src="a"> The house <i class="icon"></i>is big<a href="#b">¶</a>', None),
        ("H<sub>2</sub>O is no C<sub>6</sub>H<sub>12</sub>O<sub>6</sub>.", ["X1 is no X2."]),
        ('Click the <i class="gear"></i> button', ["Click the X1 button"]),
        ("The hou<wbr>se\n  is big", None),
    ],
)
def test_what_the_model_sees(page, source, seen):
    page.write_text(source)
    translator = Scripted(same)
    translate_document(translator, page, page.with_name("out"))
    assert translator.seen == (seen or ["The house is big"])


def test_an_option_submits_what_it_did(page):
    written, _ = translate(page, '<select><option>\n a  "b" &amp; c<option>12</select>')
    assert tree(written).xpath("//@value|//option/text()") == ['a "b" & c', '\n A "B" & C', "12"]


@pytest.mark.parametrize(
    ("source", "languages", "expected"),
    [
        ('<html lang="en-GB" xml:lang=en>', "en pt-BR", '<html lang="pt-BR" xml:lang=pt-BR>'),
        ("<html lang=en><p dir=ltr>", "en ar", '<html dir="rtl" lang=ar><p dir=rtl>'),
        ('<html dir="rtl"><p dir=ltr lang=he>', "he en", '<html dir="ltr"><p dir=ltr lang=en>'),
        ('<html lang="{{ a }}"><p lang=en translate=no>', "en de", None),
    ],
)
def test_language_and_direction_follow_the_target(page, source, languages, expected):
    first, second = languages.split()
    assert translate(page, source, source=first, target=second)[0] == (expected or source)


@pytest.mark.parametrize(
    "kept",
    [
        '<i lang="fr">la maison</i>',
        '<input type="submit" name="do" value="Send">',
        '<iframe srcdoc="text"></iframe>',
        "<!-- never ends",
        '<body translate="no">text',
    ],
)
def test_text_that_must_stay_is_reported(page, kept):
    written, warnings = translate(page, f"<p>word\n<p>{kept}")
    assert written == f"<p>WORD\n<p>{kept}"
    assert [line for line, _ in warnings] == [2]


@pytest.mark.parametrize(
    ("head", "encoding"),
    [
        ('<meta charset="windows-1252">', "cp1252"),
        ("<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=ISO-8859-1'>", "cp1252"),
        ('<?xml version="1.0" encoding="latin1"?>', "cp1252"),
        ("<!-- <meta charset=latin1> --><meta charset=utf-16>", "utf-8"),
    ],
)
def test_a_page_is_read_and_written_in_the_encoding_that_it_declares(page, head, encoding):
    source = f"{head}<code>é’</code><p>café".encode(encoding)
    written, _ = translate(page, source, {"café": "für 你"})
    assert written.startswith(source.removesuffix("café".encode(encoding)))
    assert shown(written.decode(encoding)) == ["für", "你"]


def test_a_bom_overrules_the_declaration(page):
    written, _ = translate(page, "<meta charset=latin1>café".encode("utf-16"))
    assert written == "\ufeff<meta charset=latin1>CAFÉ".encode()


def test_a_large_picture_is_one_code():
    picture = "<svg>" + '<path d="M 0 0"/>\n' * 20_000 + "</svg>"
    (unit,) = read_fragment(f"The {picture} house").units
    assert [isinstance(part, Code) for part in unit.parts] == [False, True, False]


def test_too_deep_a_page_is_refused(page):
    with pytest.raises(InputError, match="over 50 deep"):
        translate(page, "<b translate=no><b translate=yes>a" * 60)


PIECES = [
    *"<>&\"'=/!?-{}%# \n\r\0",
    *("word ", "word ", "<p>", "</p>", "<b>", "</b>", "<a ", "</a>", "<code>", "</code>", "<svg>"),
    *(
        "<!--",
        "-->",
        "<![",
        " alt=",
        " translate=no",
        "<option>",
        "<title>",
        "<br>",
        "<sup>",
        "H<sub>2</sub>",
        "&#",
    ),
]


def test_noise_is_read(page):
    chance = random.Random(0)
    for _ in range(300):
        source = "text\n\n" + "".join(chance.choices(PIECES, k=30))
        written, _ = translate(page, source)
        assert len(re.findall("(?i)word", written)) >= source.count("word")
