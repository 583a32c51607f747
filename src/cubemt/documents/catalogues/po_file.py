"""The syntax of PO files. Entries know their places, so that a file can be patched."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cubemt.documents.units import Source
from cubemt.errors import InputError
from cubemt.text.files import read_text

_STRING = r'"[^"\\\r\n]*+(?:\\[^\r\n][^"\\\r\n]*+)*+"'
_TOKEN = re.compile(
    r"\s*+(?P<token>(?P<comment>#[^\r\n]*)"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|domain|msgstr(?:\s*+\[\s*+(?P<form>[0-9]{1,3})\s*+\])?)"
    rf"(?P<strings>(?:\s*+{_STRING})++)|\Z|(?P<invalid>.))"
)
_STRINGS = re.compile(_STRING)
_LINE_END = re.compile(r"\r\n?|\n")
_HEADER = re.compile(r'msgid\s*+""\s*+msgstr((?:\s*+"[^\r\n]*+)++)')
_CHARSET = re.compile(r"charset=\s*([\w.:-]+)", re.I)
_BYTE = r"\\(?:[0-7]{1,3}|x[0-9A-Fa-f]{1,2})"
_ESCAPE = re.compile(rf"(?P<bytes>(?:{_BYTE})+)|\\(?P<letter>.)")
_LETTERS = dict(zip('abfnrtv\\"', '\a\b\f\n\r\t\v\\"', strict=True))
_ESCAPED = {code: f"\\{code:03o}" for code in [*range(32), 127]} | {
    ord(character): f"\\{letter}" for letter, character in _LETTERS.items()
}
_AFTER = {  # which keywords may follow each
    "": ("msgctxt", "msgid", "domain"),
    "msgctxt": ("msgid",),
    "msgid": ("msgid_plural", "msgstr"),
    "msgid_plural": ("msgstr[]",),
    "msgstr[]": ("msgstr[]",),
}
Edit = tuple[int, int, str]


@dataclass(slots=True)
class Entry:
    line: int = 0
    start: int = 0  # of its comments
    keywords: int = 0  # where its comments end
    translations: int = 0  # where the first msgstr starts
    end: int = 0
    comments: list[str] = field(default_factory=list)
    context: str | None = None
    msgid: str = ""
    plural: str | None = None
    forms: dict[int, str] = field(default_factory=dict)

    @property
    def flags(self) -> list[str]:
        lines = (comment[2:] for comment in self.comments if comment.startswith(("#,", "#=")))
        return [flag.strip() for line in lines for flag in line.split(",") if flag.strip()]

    @property
    def is_header(self) -> bool:
        return not self.msgid and self.context is None


def header_field(header: str, name: str) -> str:
    found = re.search(rf"^[ \t]*{name}:(.*)", header, re.I | re.M)
    return found[1].strip() if found else ""


def with_header_field(header: str, name: str, value: str) -> str:
    line = f"{name}: {value}"
    header, found = re.subn(rf"^[ \t]*{name}:.*", lambda _: line, header, flags=re.I | re.M)
    return header if found else "".join(f"{own}\n" for own in [*header.splitlines(), line])


def _declared_charset(source: Source, start: str) -> str | None:
    header = _HEADER.search(start)
    found = _CHARSET.search(re.sub(r'"\s+"', "", header[1])) if header else None
    if not found or found[1].upper() == "CHARSET":
        return None
    try:
        if "#".encode(found[1]) == b"#":
            return codecs.lookup(found[1]).name
    except (LookupError, ValueError):
        pass
    if source.encoding == "utf-8":
        problem = f"its charset, {found[1]}, cannot be used; name its encoding with --encoding"
        raise InputError(f"{source.path}: {problem}")
    return found[1]


class PoFile:
    """A file is decoded by its BOM, by --encoding if that is given, or else by its header."""

    def __init__(self, source: Source, limit: int) -> None:
        self.path = source.path
        text = read_text(source.path, "latin-1", limit)
        if text.startswith("\ufeff"):  # which gettext's tools refuse
            self.text = text[1:]
            self.charset = "utf-8"
            self.declares_charset = False
        else:
            declared = _declared_charset(source, text)
            usable = declared if source.encoding == "utf-8" and declared != "ascii" else None
            self.charset = usable or source.encoding
            self.declares_charset = bool(usable)
            self.text = read_text(source.path, self.charset, limit)
        line_end = _LINE_END.search(self.text)
        self.newline = line_end[0] if line_end else "\n"

    def _fault(self, at: int, problem: str) -> InputError:
        line = len(_LINE_END.findall(self.text, 0, at)) + 1
        return InputError(f"{self.path}, line {line}: {problem}")

    def _unescaped(self, escape: re.Match[str]) -> str:
        if escape["letter"]:
            return _LETTERS.get(escape["letter"], escape[0])
        numbers = escape["bytes"].split("\\")[1:]
        values = (int(n[1:], 16) if n.startswith("x") else int(n, 8) & 0xFF for n in numbers)
        return bytes(values).decode(self.charset)

    def _value(self, token: re.Match[str]) -> str:
        pieces = (piece[1:-1] for piece in _STRINGS.findall(token["strings"]))
        try:
            return "".join(_ESCAPE.sub(self._unescaped, piece) for piece in pieces)
        except UnicodeError:
            raise self._fault(token.start("token"), f"escapes not valid {self.charset}") from None

    def entries(self) -> Iterator[Entry]:
        """Every entry but the obsolete ones."""
        entry = Entry()
        last = ""
        line = 1
        counted = 0
        for token in _TOKEN.finditer(self.text):
            at = token.start("token")
            keyword = "msgstr[]" if token["form"] else token["keyword"]
            if token["invalid"]:
                raise self._fault(at, "not valid in a PO file")
            if last.startswith("msgstr") and keyword != "msgstr[]":
                yield entry
                entry = Entry()
                last = ""
            if (keyword or last) and keyword not in _AFTER.get(last, ()):
                raise self._fault(at, f"expected {' or '.join(_AFTER.get(last, ['msgid']))}")
            if not (last or entry.comments):
                entry.start = at
            if token["comment"]:
                entry.comments.append(token["comment"])
            if keyword == "domain" or (token["comment"] or "").startswith("#~"):
                entry = Entry()
            elif keyword:
                if not last:
                    line += len(_LINE_END.findall(self.text, counted, at))
                    entry.line = line
                    entry.keywords = counted = at
                self._add(entry, keyword, token)
                last = keyword

    def _add(self, entry: Entry, keyword: str, token: re.Match[str]) -> None:
        value = self._value(token)
        if keyword == "msgctxt":
            entry.context = value
        elif keyword == "msgid":
            entry.msgid = value
        elif keyword == "msgid_plural":
            entry.plural = value
        else:
            form = int(token["form"] or 0)
            if form in entry.forms:
                raise self._fault(token.start("token"), f"a second msgstr[{form}]")
            if not entry.forms:
                entry.translations = token.start("token")
            entry.forms[form] = value
            entry.end = token.end()

    def _field(self, keyword: str, value: str) -> str:
        lines = re.findall(r"[^\n]*\n|[^\n]+", value)
        strings = lines if len(lines) == 1 else ["", *lines]
        return keyword + " " + self.newline.join(f'"{s.translate(_ESCAPED)}"' for s in strings)

    def edit(self, entry: Entry) -> Edit:
        """Write an entry's comments and translations again."""
        comments = "".join(comment + self.newline for comment in entry.comments)
        fields = self.newline.join(
            self._field("msgstr" if entry.plural is None else f"msgstr[{form}]", text)
            for form, text in sorted(entry.forms.items())
        )
        originals = self.text[entry.keywords : entry.translations]
        return entry.start, entry.end, comments + originals + fields

    def header_edit(self, header: Entry) -> Edit:
        if header.line:
            return self.edit(header)
        lines = ['msgid ""', self._field("msgstr", header.forms[0]), "", ""]
        return 0, 0, self.newline.join(lines)

    def patched(self, edits: Iterable[Edit]) -> str:
        pieces: list[str] = []
        done = 0
        for start, end, text in sorted(edits):
            pieces += (self.text[done:start], text)
            done = end
        return "".join([*pieces, self.text[done:]])

    def in_utf8(self, text: str) -> bytes:
        """Encode a patched text. Escapes stand for bytes, so those past ASCII change too."""

        def converted(escape: re.Match[str]) -> str:
            try:
                value = self._unescaped(escape)
            except UnicodeError:  # in a comment
                return escape[0]
            return escape[0] if value.isascii() else value.translate(_ESCAPED)

        return (text if self.charset == "utf-8" else _ESCAPE.sub(converted, text)).encode()
