"""The text of a subtitle cue: speeches with their speakers, sound captions, tags and lines."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

import regex

from cubemt.documents.units import Unit
from cubemt.text.codes import Code, Parts, settled
from cubemt.text.edits import Edit, Edited
from cubemt.text.line_breaks import gap_between, line_ends, width
from cubemt.text.protected import with_codes
from cubemt.text.scripts import TERMINAL

_READABLE_WIDTH = 42  # columns
_SHORTEST_LINE = 10
_TAG = r"(?i:<(?P<closing>/)?(?P<tag>[ibus]|font)\b[^<>]{0,200}>)"
_OVERRIDE = r"\{(?:\\|[Yy]:)[^{}]{0,200}\}"  # such as {\an8}
_SOUND = r"\[[^\[\]]{1,200}\]|\(\p{Lu}[^\p{Ll}()]{3,200}\)"
_ASIDE = r"\([^()]{1,200}\)"
_SPEAKER = rf"\p{{Lu}}[\p{{Lu}}\d .'#-]{{1,40}}(?:{_ASIDE}|{_SOUND})?:(?!\S)"
_MARKUP = regex.compile(rf"(?i:</?(?:[ibus]|font)\b[^<>]{{0,200}}>)|{_OVERRIDE}")
_NEW_SPEECH = regex.compile(rf"[-–—♪♫](?!\d)|>>|{_SPEAKER}|{_ASIDE}$")
_ONLY_SOUND = regex.compile(rf"(?:[-–—]\s*)?(?:{_SOUND}|{_ASIDE})")
_LEADING = rf"(?<=^(?:{_MARKUP.pattern}|[-–—>\s]){{0,12}})"
_INLINE = regex.compile(
    "|".join(
        (
            _TAG,
            rf"(?P<override>{_OVERRIDE})",
            rf"(?P<sign>\s?[♪♫]+\s*|(?=[-–—>]){_LEADING}(?:[-–—](?!\d)|>>)\s*)",
            rf"(?=[\p{{Lu}}(\[]){_LEADING}(?P<label>(?:{_SPEAKER}|{_ASIDE}|{_SOUND})\s*)",
            rf"\s?(?:{_SOUND})",
        )
    )
)
_BRACKETS = regex.compile(r"([][():])")
_ENDS_SENTENCE = regex.compile(rf"(?:[{TERMINAL}♪♫\])]|--|—)[\s\"'\p{{Pe}}\p{{Pf}}\p{{Pi}}]*\Z")
_ENDS_LINE = regex.compile(
    r"[!?。！？♪♫][\"'”»]*\Z|^\"[^\"]+\"\Z"
)  # so the next is a speech of its own
_ELLIPSIS_AT_END = regex.compile(r"\s*(?:\.\.\.|…)\Z")
_ELLIPSIS_AT_START = regex.compile(r"(?:\.\.\.|…)\s*")
_UNSAFE = regex.compile(r"<(?=[A-Za-z/])|\{|-->")
_LOOK_ALIKES = {"<": "‹", "{": "(", "-->": "→"}  # the format has no escapes


@dataclass
class Caption:
    """A sound's description or a speaker's label, which is no part of the sentence around it."""

    parts: Parts

    @classmethod
    def of(cls, text: str) -> "Caption":
        parts: Parts = []
        for piece in filter(None, _BRACKETS.split(text)):
            parts += [Code("break", piece)] if _BRACKETS.fullmatch(piece) else with_codes(piece)
        return cls(parts)

    def write(self, translation: Parts) -> None:
        self.parts = translation


def _written(parts: Parts) -> str:
    pieces = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(_UNSAFE.sub(lambda match: _LOOK_ALIKES[match[0]], part))
        elif isinstance(part.content, Caption):
            pieces.append(_written(part.content.parts))
        else:
            pieces.append(part.content)
    return "".join(pieces)


def without_reopened_tags(parts: Parts) -> Parts:
    """Let one pair of tags span the lines or cues that each had the same pair."""
    merged: Parts = []
    openings: list[Code] = []
    closed: list[tuple[int, Code]] = []  # since the last word: each one's place, and its opening
    for part in parts:
        if isinstance(part, Code) and part.kind == "close":
            closed.append((len(merged), openings.pop()))
        elif isinstance(part, Code) and part.kind == "open":
            if closed and closed[-1][1].content == part.content and closed[-1][0] + 1 < len(merged):
                place, opening = closed.pop()
                del merged[place]
                openings.append(opening)
                continue
            openings.append(part)
            closed = []
        elif part.strip() if isinstance(part, str) else part.kind != "wrap":
            closed = []
        merged.append(part)
    return merged


@dataclass
class Speech:
    """What one speaker says in one cue."""

    lines: list[str]
    line: int  # in the file
    parts: Parts = field(default_factory=list)
    captions: list[Unit] = field(default_factory=list)
    before: str = ""  # dots that were set aside
    after: str = ""

    def __post_init__(self) -> None:
        text = _joined(self.lines)
        end = 0
        self.visible = _MARKUP.sub("", text).strip()
        pieces: Parts = []
        for match in _INLINE.finditer(text):
            pieces += [text[end : match.start()], self._code(match)]
            end = match.end()
        codes = iter(settled([piece for piece in pieces if isinstance(piece, Code)], "mark"))
        for piece in [*pieces, text[end:]]:
            self.parts += [next(codes)] if isinstance(piece, Code) else _text_parts(piece)

    def _code(self, match: regex.Match[str]) -> Code:
        if match["tag"]:
            return Code("close" if match["closing"] else "open", match[0], match["tag"].lower())
        if match["override"] or match["sign"]:
            return Code("mark" if match["override"] else "break", match[0])
        caption = Caption.of(match[0])
        self.captions.append(Unit(self.line, caption.parts, caption.write))
        return Code("break" if match["label"] else "mark", caption)

    @property
    def ends_sentence(self) -> bool:
        return bool(_ENDS_SENTENCE.search(self.visible[-20:]))

    def continues(self, before: "Speech", punctuated: bool) -> bool:
        """Whether this goes on with the last cue's sentence. In a `punctuated` file, any sentence
        goes on until its full stop."""
        if _NEW_SPEECH.match(self.visible) or _ONLY_SOUND.match(self.visible):
            return False
        if not any(map(str.isalpha, self.visible)) or not any(map(str.isalpha, before.visible)):
            return False
        resumed = self.visible[0].islower() or bool(_ELLIPSIS_AT_START.match(self.visible))
        if _ELLIPSIS_AT_END.search(before.visible[-20:]):
            return resumed
        return not before.ends_sentence and (resumed or punctuated)

    def set_ellipses_aside(self, *, at_start: bool, at_end: bool) -> None:
        """Keep from the model the dots that say only that a sentence spans cues."""
        texts = [index for index, part in enumerate(self.parts) if isinstance(part, str)]
        if texts and at_start and (dots := _ELLIPSIS_AT_START.match(str(self.parts[texts[0]]))):
            self.parts[texts[0]] = dots.string[dots.end() :]
            self.before = dots[0]
        if texts and at_end and (dots := _ELLIPSIS_AT_END.search(str(self.parts[texts[-1]]))):
            self.parts[texts[-1]] = dots.string[: dots.start()]
            self.after = dots[0]

    def written(self) -> str:
        """The speech in as many even lines as it had, or in more if they would be too long."""
        text = _written(self.parts).strip()
        visible = Edited(text, [(tag.start(), tag.end(), "") for tag in _MARKUP.finditer(text)])
        widest = max(_READABLE_WIDTH, *(width(_MARKUP.sub("", line)) for line in self.lines))
        size = width(visible.text)
        count = max(ceil(size / widest), min(len(self.lines), size // _SHORTEST_LINE))
        edits: list[Edit] = []
        if visible.text:
            first, last = visible.backwards(0, len(visible.text))
            edits += [(first, first, self.before), (last, last, self.after)]
        for start, end in line_ends(visible.text, [line / count for line in range(1, count)]):
            if start < len(visible.text):
                edits.append((*visible.backwards(start, end), "\n"))
        return Edited(text, edits).text


def _text_parts(text: str) -> Parts:
    """Here, anything that looks like a tag but is none of the format's is just a name."""
    parts = [part for part in with_codes(text) if part != ""]
    return [
        Code("name", part.content)
        if isinstance(part, Code) and part.kind in ("open", "close")
        else part
        for part in parts
    ]


def _joined(lines: list[str]) -> str:
    pieces = [lines[0]]
    for line, below in pairwise(lines):
        pieces += [gap_between(_MARKUP.sub("", line), _MARKUP.sub("", below)), below]
    return "".join(pieces)


def split_speeches(content: str, first_line: int) -> list[Speech]:
    groups: list[tuple[list[str], int]] = []
    stands_alone = True
    for number, line in enumerate(map(str.strip, content.split("\n")), first_line):
        if not line:
            continue
        visible = _MARKUP.sub("", line).strip()
        sound = bool(_ONLY_SOUND.fullmatch(visible))
        if stands_alone or sound or _NEW_SPEECH.match(visible):
            groups.append(([], number))
        groups[-1][0].append(line)
        stands_alone = sound or bool(_ENDS_LINE.search(visible))
    return [Speech(lines, number) for lines, number in groups]
