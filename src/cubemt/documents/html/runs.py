"""A run of text and inline markup, which becomes a unit."""

import re
from dataclasses import dataclass, field, replace

from cubemt.documents.draft import LETTER
from cubemt.documents.html.syntax import SPACE
from cubemt.text.codes import Code, Parts
from cubemt.text.vocabulary import Span

PICTURE = "picture"  # the name of an image's code
_MOST_PARTS_IN_MARK = 8
_FOOTNOTE = re.compile(r"\[\w{1,3}\]|[¶#§*†‡↩🔗\ufe0e\ufe0f\u200b]+")
_SUPERSCRIPT = re.compile(r"\[[^\]]{1,9}\]|[\W\d]+|\w")


def _is_blank(part: str | Code) -> bool:
    return not part.strip(SPACE) if isinstance(part, str) else part.kind == "wrap"


@dataclass
class Run:
    spans: list[Span] = field(default_factory=list)
    parts: Parts = field(default_factory=list)

    def add(self, span: Span, part: str | Code) -> None:
        if self.parts or not _is_blank(part):
            self.spans.append(span)
            self.parts.append(part)

    def extend_code(self, end: int) -> None:
        """Make the last code take in the source up to `end`."""
        code = self.parts[-1]
        assert isinstance(code, Code)
        span = (self.spans[-1][0], end)
        self.spans[-1] = span
        self.parts[-1] = replace(code, content=span)

    def fold_mark(self, source: str, index: int, end: int) -> bool:
        """Make one mark of the pair that opens at `index`, if it is an anchor, an icon or a
        footnote's mark."""
        if len(self.parts) - index > _MOST_PARTS_IN_MARK:
            return False
        opening, *inner = self.parts[index:]
        if any(isinstance(part, Code) and part.kind != "mark" for part in inner):
            return False
        text = "".join(part for part in inner if isinstance(part, str))
        assert isinstance(opening, Code)
        pattern = {"sup": _SUPERSCRIPT, "a": _FOOTNOTE}.get(opening.name)
        if text and not (pattern and pattern.fullmatch(text)):
            return False
        span = (self.spans[index][0], end)
        self.spans[index:] = [span]
        self.parts[index:] = [Code("mark", span)]
        if (
            not text
            and opening.name != "a"
            and (source[span[0] - 1] + source[end : end + 1]).isspace()
        ):
            self.parts[index] = Code("name", span, PICTURE)  # an icon that stands for a word
        return True

    def finished(self, source: str) -> tuple[Span, Parts]:
        """The parts without the white space around them. A picture at either end is no word."""
        parts = self.parts
        while _is_blank(parts[-1]):
            parts.pop()
        start, end = self.spans[0][0], self.spans[len(parts) - 1][1]
        if isinstance(parts[0], str):
            parts[0] = parts[0].lstrip(" ")
            start = end - len(source[start:end].lstrip(SPACE))
        if isinstance(parts[-1], str):
            parts[-1] = parts[-1].rstrip(" ")
            end = start + len(source[start:end].rstrip(SPACE))
        for indices in (range(len(parts)), reversed(range(len(parts)))):
            for index in indices:
                part = parts[index]
                if isinstance(part, str):
                    if LETTER.search(part) or "." in part:
                        break
                elif part.name == PICTURE:
                    parts[index] = replace(part, kind="break")
        return (start, end), parts
