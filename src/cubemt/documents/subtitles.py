"""SubRip subtitles. A cue's lines are translated as one text, and wrapped again."""

import re
from functools import partial

import srt

from cubemt.documents.units import Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts, as_text
from cubemt.text.protected import with_codes

_NEW_SPEAKER = re.compile(r"(?:<[^<>]+>|\{[^{}]+\})*\s*(?:[-–—♪]|[A-Z][A-Z ]+:)")
_MARKUP = re.compile(r"<(?=[A-Za-z/])|\{|-->")
_HARMLESS = {"<": "‹", "{": "(", "-->": "→"}  # the format has no escapes
_GAP = "\0"


def _wrap(text: str, count: int) -> str:
    """Break a line, at its gaps, into at most `count` lines of about equal length."""
    gaps = [match.start() for match in re.finditer(_GAP, text)]
    visible = re.sub(r"<[^<>]*>|\{[^{}]*\}", lambda tag: "\n" * len(tag[0]), text)

    def width(end: int) -> int:
        return end - visible.count("\n", 0, end)

    cuts = {
        min(gaps, key=lambda gap: abs(width(gap) - width(len(text)) * line / count))
        for line in range(1, count)
        if gaps
    }
    return "".join(
        "\n" if at in cuts else " " if character == _GAP else character
        for at, character in enumerate(text)
    )


def _write(cue: srt.Subtitle, heights: list[int], parts: Parts) -> None:
    def escape(text: str) -> str:
        return _MARKUP.sub(lambda match: _HARMLESS[match[0]], text).replace(" ", _GAP)

    speeches = as_text(parts, escape).split("\n")
    cue.content = "\n".join(
        _wrap(speech, height) for speech, height in zip(speeches, heights, strict=True)
    )


def _unit(cue: srt.Subtitle, line: int) -> Unit:
    speeches: list[list[str]] = []
    for text in filter(None, map(str.strip, cue.content.split("\n"))):
        if not speeches or _NEW_SPEAKER.match(text):
            speeches.append([])
        speeches[-1].append(text)
    parts = with_codes("\n".join(map(" ".join, speeches)))
    parts = [
        Code("break", part.content)
        if isinstance(part, Code) and part.content.startswith("{\\")
        else part
        for part in parts
    ]
    return Unit(line, parts, partial(_write, cue, [*map(len, speeches)]))


def read_srt(source: Source) -> Document:
    original = source.text()
    text = original.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        cues = [*srt.parse(text)]
    except srt.SRTParseError as error:
        start = (
            error.expected_start
            + len(error.unmatched_content)
            - len(error.unmatched_content.lstrip())
        )
        raise InputError(
            f"{source.path}, line {text.count(chr(10), 0, start) + 1}: not a subtitle"
        ) from None
    units, line, at = [], 1, 0
    for cue in cues:
        start = text.find(cue.content, text.find(">", at))
        line, at = line + text.count("\n", at, start), start
        # The parser takes a cue with a broken timing line for more of the cue before it.
        if broken := re.search(
            r"^.*\d\d:\d\d.*->|^.*->.*\d\d:\d\d|(?<=\n\n)\d+\n\d\d:", cue.content, re.MULTILINE
        ):
            line += cue.content.count("\n", 0, broken.start())
            raise InputError(f"{source.path}, line {line}: not a valid timing")
        units.append(_unit(cue, line))
        line, at = line + cue.content.count("\n"), at + len(cue.content)

    def render() -> bytes:
        end = "\r\n" if "\r\n" in original else "\n"
        return (
            "\ufeff" * original.startswith("\ufeff")
            + srt.compose(cues, reindex=False, strict=False, eol=end)
        ).encode()

    return Document(units, render)
