"""SubRip subtitles. A sentence is translated whole, and spread again over its cues."""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import srt

from cubemt.documents.subtitles.speeches import Speech, split_speeches, without_reopened_tags
from cubemt.documents.units import Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts

_LARGEST_FILE = 10 * 2**20  # bytes; a film has about 0.1 MB
_LONGEST_PAUSE = timedelta(seconds=3)  # inside a sentence
_MOST_CUES = 8  # over which one is spread; more would let the text drift from its time
_PUNCTUATED = 0.1  # the share of cues that end a sentence, in a file that marks such ends
# The parser takes a cue with a broken timing line for more of the cue before it.
_BROKEN_TIMING = re.compile(
    r"^(?=.*\d\d:\d\d)(?=.*->)|(?:\A|(?<=\n\n))\d+\n\d\d:\d\d:\d\d", re.MULTILINE
)


def _parse(text: str, source: Source) -> list[tuple[srt.Subtitle, int]]:
    """Return each cue, and the line on which its text begins."""
    try:
        cues = [*srt.parse(text)]
    except srt.SRTParseError as error:
        blank = len(error.unmatched_content) - len(error.unmatched_content.lstrip())
        line = text.count("\n", 0, error.expected_start + blank) + 1
        raise InputError(f"{source.path}, line {line}: not a subtitle") from None
    numbered = []
    line = 1
    read = 0
    for cue in cues:
        timing_end = text.find("\n", text.find(">", read)) + 1 or len(text)
        start = max(text.find(cue.content, timing_end), timing_end)
        line += text.count("\n", read, start)
        if broken := _BROKEN_TIMING.search(cue.content):
            line += cue.content.count("\n", 0, broken.start())
            raise InputError(f"{source.path}, line {line}: not a valid timing")
        numbered.append((cue, line))
        line += cue.content.count("\n")
        read = start + len(cue.content)
    return numbered


def _chains(cues: list[srt.Subtitle], speeches: list[list[Speech]]) -> Iterator[list[Speech]]:
    """Group the speeches that a sentence runs through."""
    last_of_each = [own[-1] for own in speeches if own]
    whole = sum(speech.ends_sentence for speech in last_of_each)
    punctuated = whole >= _PUNCTUATED * len(last_of_each)
    chain: list[Speech] = []
    ended = timedelta(0)
    for cue, own in zip(cues, speeches, strict=True):
        soon = timedelta(0) <= cue.end - ended and cue.start - ended <= _LONGEST_PAUSE
        for speech in own:
            may_join = soon and speech is own[0] and 0 < len(chain) < _MOST_CUES
            if chain and not (may_join and speech.continues(chain[-1], punctuated)):
                yield chain
                chain = []
            chain.append(speech)
        if own:
            ended = cue.end
    if chain:
        yield chain


def _spread(chain: list[Speech], translation: Parts) -> None:
    """Cut a translation at its wraps. A pair of tags is closed at a cut, and opened again."""
    pieces: list[Parts] = [[]]
    opened: list[Code] = []
    for part in translation:
        if isinstance(part, Code) and part.kind == "wrap":
            pieces[-1] += [Code("close", f"</{code.name}>") for code in reversed(opened)]
            pieces.append([*opened])
            continue
        pieces[-1].append(part)
        if isinstance(part, Code) and part.kind == "open":
            opened.append(part)
        elif isinstance(part, Code) and part.kind == "close":
            opened.pop()
    shown = pieces[0]
    for speech, piece in zip(chain, pieces, strict=True):
        # With fewer words than cues, the last words stay on the screen.
        if any(part.strip() if isinstance(part, str) else part.kind == "name" for part in piece):
            shown = piece
        speech.parts = shown if len(chain) > 1 else piece


def _unit(chain: list[Speech]) -> Unit:
    parts: Parts = []
    for speech in chain:
        speech.set_ellipses_aside(at_start=speech is not chain[0], at_end=speech is not chain[-1])
        parts += speech.parts if speech is chain[0] else [Code("wrap", ""), *speech.parts]
    return Unit(chain[0].line, without_reopened_tags(parts), partial(_spread, chain))


def read_srt(source: Source) -> Document:
    original = source.text(_LARGEST_FILE)
    numbered = _parse(re.sub(r"\r\n?", "\n", original.removeprefix("\ufeff")), source)
    cues = [cue for cue, _ in numbered]
    speeches = [split_speeches(cue.content, line) for cue, line in numbered]
    units = [_unit(chain) for chain in _chains(cues, speeches)]
    units += [unit for own in speeches for speech in own for unit in speech.captions]

    def render() -> bytes:
        for cue, own in zip(cues, speeches, strict=True):
            cue.content = "\n".join(speech.written() for speech in own)
        line_end = "\r\n" if "\r\n" in original else "\n"
        bom = "\ufeff" if original.startswith("\ufeff") else ""
        return (bom + srt.compose(cues, reindex=False, strict=False, eol=line_end)).encode()

    return Document(units, render)
