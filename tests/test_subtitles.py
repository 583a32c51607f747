"""SubRip files, judged by the srt library's reading of them."""

import random
import re

import pytest
import srt
from scripted import Scripted, same, shuffled

from cubemt import InputError, translate_document
from cubemt.text.line_breaks import width


def cues(*contents, pause=0):
    times = [(n * (2 + pause), n * (2 + pause) + 2) for n in range(len(contents))]
    return "".join(
        f"{n}\n00:{a // 60:02}:{a % 60:02},000 --> 00:{b // 60:02}:{b % 60:02},000\n{text}\n\n"
        for n, ((a, b), text) in enumerate(zip(times, contents, strict=True), 1)
    )


@pytest.fixture
def through(tmp_path):
    def translate(content, translator=None):
        (tmp_path / "a.srt").write_bytes(content.encode())
        translate_document(translator or Scripted(), tmp_path / "a.srt", tmp_path / "out")
        return (tmp_path / "out").read_bytes().decode()

    return translate


def contents(text):
    return [cue.content for cue in srt.parse(text)]


def test_only_the_text_changes(through):
    template = (
        "\ufeff7\r\n00:00:01,000 --> 00:00:02,500 X1:10\r\n"
        "{\\an8}<i>«first line here»\r\n«and its second.»</i>\r\n\r\n"
        "9\r\n00:00:03,000 --> 00:00:04,000\r\n- «one speaker»\r\n-«another»\r\n\r\n"
    )
    expected = re.sub("«(.*?)»", lambda match: match[1].upper(), template)
    assert through(re.sub("[«»]", "", template)) == expected


def test_a_sentence_is_translated_whole_and_spread_over_its_cues(through):
    source = ["Yesterday my brother did not", "want to give", "the old house up.", "Why?"]
    german = "Gestern wollte mein Bruder das alte Haus nicht aufgeben."
    translator = Scripted({" ".join(source[:3]): german, "Why?": "Warum?"})
    *spread, last = contents(through(cues(*source), translator))
    assert " ".join(spread) == german and all(spread) and last == "Warum?"


def test_tags_and_dots_that_join_cues_stay_in_each(through):
    translator = Scripted()
    source = cues("<i>I am being chased...</i>", "<i>...by giant claws.</i>")
    assert contents(through(source, translator)) == [
        "<i>I AM BEING CHASED...</i>",
        "<i>...BY GIANT CLAWS.</i>",
    ]
    assert translator.seen == ["I am being chased by giant claws."]


@pytest.mark.parametrize(
    ("source", "pause"),
    [
        (["The first title", "the second title."], 10),
        (["We could go", "- No."], 0),
        (["We should have ten minutes...", "That is perfect."], 0),
        (["♪ we sail at dawn ♪", "♪ and row all day ♪"], 0),
        (["我们走吧", "外面下雨了"], 0),
    ],
)
def test_cues_that_are_no_sentence_stay_apart(through, source, pause):
    translator = Scripted(same)
    assert contents(through(cues(*source, pause=pause), translator)) == source
    assert len(translator.seen) == 2


def test_speakers_and_sounds_are_no_part_of_a_sentence(through):
    source = [
        "- MARA (whispering): Give me the key.\n- [sighs] I lost it [thunder] in the river.",
        "{\\an8}♪ We sail at dawn ♪\n<i>[CROWD CHEERING]</i>",
    ]
    translator = Scripted()
    expected = [text.upper().replace("AN8", "an8").replace("I>", "i>") for text in source]
    assert contents(through(cues(*source), translator)) == expected
    assert {"I lost it in the river.", "Give me the key.", "thunder", "We sail at dawn"} <= {
        *translator.seen
    }


@pytest.mark.parametrize(
    ("target", "output"),
    [
        ("de", "Warum gibst du nicht einfach zu, dass du Angst vor meiner Hand hast?"),
        ("zh", "你为什么不干脆承认，你其实非常害怕我的这只机器手呢？"),
    ],
)
def test_lines_stay_readable(through, target, output):
    translator = Scripted(lambda _: output, target=target)
    (content,) = contents(through(cues("Why not admit that you fear my hand?"), translator))
    assert content.replace("\n", " " if target == "de" else "") == output
    assert max(map(width, content.split("\n"))) <= 42


def test_no_cue_is_left_empty_and_an_empty_one_stays(through):
    short = Scripted(lambda _: "Niemals.")
    assert contents(through(cues("I will", "never do it."), short)) == ["Niemals."] * 2
    assert contents(through(cues("Hello.", "", "Bye."))) == ["HELLO.", "", "BYE."]


@pytest.mark.parametrize("script", [same, shuffled])
def test_timing_and_tags_survive_any_translation(through, script):
    chooser = random.Random(0)
    bits = ["the ship", "Stop!", "is late.", "<i>slowly</i>", "\n", "\n- No", "[rain]", "...", "%s"]
    bits += ["{\\an8}", '<font color="red">Red</font>', "<b>", "ANNA:", "♪", "a < b", "你好"]
    for _ in range(60):
        texts = [" ".join(chooser.choices(bits, k=chooser.randrange(6))) for _ in range(5)]
        source = cues(*(re.sub(r"\s*\n\s*", "\n", text).strip() for text in texts))
        written = through(source, Scripted(script))
        before, after = [*srt.parse(source)], [*srt.parse(written)]
        assert [(c.index, c.start, c.end) for c in before] == [
            (c.index, c.start, c.end) for c in after
        ]
        assert written.count("-->") == len(before) and "<script" not in written
        for cue in after:
            assert cue.content.count("<i>") == cue.content.count("</i>")
        if script is same:
            words = (re.sub(r"</?\w[^>]*>|\s", "", "".join(contents(t))) for t in (source, written))
            assert len({*words}) == 1


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("not subtitles\n", 1),
        ("1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:00:03 -> later\nb\n", 5),
    ],
)
def test_a_malformed_file_names_its_line_and_writes_nothing(through, tmp_path, content, line):
    with pytest.raises(InputError, match=f"a.srt, line {line}:"):
        through(content)
    assert [path.name for path in tmp_path.iterdir()] == ["a.srt"]
