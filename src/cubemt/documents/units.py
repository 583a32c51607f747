"""A unit is text with inline codes. Codes cross the translator as tags that only cubemt writes,
so everything else that comes back is text, and each format escapes it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cubemt.errors import InputError
from cubemt.text.files import undecodable, unknown_encoding
from cubemt.text.languages import short_code
from cubemt.text.protected import find_protected


@dataclass(frozen=True)
class Code:
    """Markup inside a unit. An atom stands for a word, and a break ends a sentence."""

    kind: Literal["open", "close", "atom", "break"]
    content: Any
    name: str = ""  # by which a closing code finds its opening one


Parts = list[str | Code]
Languages = tuple[str | None, str | None]


def partners(parts: Sequence[str | Code]) -> dict[int, int]:
    """Map each properly nested opening code's index to its closing code's, and back."""
    found: dict[int, int] = {}
    opened: list[tuple[int, str]] = []
    for index, part in enumerate(parts):
        if isinstance(part, Code) and part.kind == "open":
            opened.append((index, part.name))
        elif (
            isinstance(part, Code)
            and part.kind == "close"
            and opened
            and opened[-1][1] == part.name
        ):
            found[index] = opened.pop()[0]
            found[found[index]] = index
    return found


def with_codes(text: str) -> Parts:
    """Make codes of the tags, placeholders and addresses that a text already holds."""
    parts: Parts = []
    end = 0
    for item in find_protected(text):
        if text[item.start].isascii():  # emoji are text in every format
            parts += (
                text[end : item.start],
                Code(item.kind, text[item.start : item.end], item.name),
            )
            end = item.end
    return [*parts, text[end:]]


def as_text(parts: Iterable[str | Code], escape: Callable[[str], str]) -> str:
    return "".join(escape(part) if isinstance(part, str) else part.content for part in parts)


class Unit:
    def __init__(
        self,
        line: int,
        parts: Parts,
        write: Callable[[Parts], None],
        unmatched: Literal["atom", "break"] = "atom",
    ) -> None:
        """`write` receives the translation. A code without its partner becomes `unmatched`."""
        self.line, self.write, self._parts = line, write, parts
        self._partners = partners(parts)
        plain = "".join(part for part in parts if isinstance(part, str))
        self._prefix = next(
            f"m{number}:" for number in range(len(plain) + 1) if f"m{number}:" not in plain
        )
        self._tags: dict[str, int] = {}
        pieces = []
        for index, part in enumerate(parts):
            if isinstance(part, Code):
                if part.kind in ("open", "close") and index not in self._partners:
                    part = replace(part, kind=unmatched)
                name = f"{self._prefix}{min(index, self._partners.get(index, index))}"
                shapes = {
                    "open": "<{}>",
                    "close": "</{}>",
                    "atom": "<{}/>",
                    "break": "\x1f<{}/>\x1f",
                }
                self._tags[part := shapes[part.kind].format(name)] = index
            pieces.append(part)
        self.text = "".join(pieces)

    def read(self, translation: str) -> Parts | None:
        """Turn a translation back into parts, or return None if its codes are not intact."""
        pieces = re.split(rf"(\x1f<{self._prefix}\d+/>\x1f|</?{self._prefix}\d+/?>)", translation)
        if sorted(pieces[1::2]) != sorted(self._tags):
            return None
        opened: list[int] = []
        for index in (self._tags[tag] for tag in pieces[1::2]):
            partner = self._partners.get(index, index)
            if partner > index:
                opened.append(index)
            elif partner < index and not (opened and opened.pop() == partner):
                return None
        return [
            self._parts[self._tags[piece]] if place % 2 else piece
            for place, piece in enumerate(pieces)
            if piece
        ]


@dataclass(frozen=True)
class Source:
    """A document to read."""

    path: Path
    languages: Languages
    encoding: str = "utf-8"  # for formats that do not declare their own

    def text(self) -> str:
        """The content, with its line ends and any BOM."""
        try:
            return self.path.read_bytes().decode(self.encoding)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].decode(self.encoding, "replace").count("\n") + 1
            raise undecodable(str(self.path), line, self.encoding) from None
        except LookupError:
            raise unknown_encoding(self.encoding) from None


@dataclass
class Document:
    units: list[Unit]
    render: Callable[[], bytes]  # once the units have been written
    kept: int = 0  # translations that it already had


def already_translated(
    existing: str, source: str, declared: str | None, languages: Languages
) -> bool:
    """Whether a bilingual file's entry is to be kept. A file whose target language is its source
    language is a template, and its copies of the source are not translations."""
    template = bool(declared and languages[0]) and short_code(declared or "") == short_code(
        languages[0] or ""
    )
    return bool(existing.strip()) and not (template and existing == source)


def check_language(name: str, declared: str | None, languages: Languages) -> None:
    """Refuse to add translations to a file that holds another language's."""
    if (
        declared
        and languages[1]
        and short_code(declared) not in [short_code(code or "") for code in languages]
    ):
        raise InputError(
            f"{name} holds translations into {declared}, so {languages[1]} cannot be added to it"
        )
