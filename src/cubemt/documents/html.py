"""HTML. The source is patched in place, so markup stays byte for byte."""

import html
import re
from collections.abc import Callable
from html.parser import HTMLParser
from typing import Any, NamedTuple

from cubemt.documents.units import Document, Source, Unit
from cubemt.text.codes import Code, Parts, as_text, partners
from cubemt.text.edits import Edit, Edited


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


_INLINE = _names(
    "a abbr b bdi bdo big cite code data del dfn em font i img input ins kbd mark math q ruby s "
    "samp small span strike strong sub sup svg time tt u var wbr"
)
_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_VERBATIM = _names(
    "code iframe kbd math noembed noframes pre samp script style svg textarea tt var xmp"
)
# Elements whose end tag is optional, with the start tags that also end them.
_ENDED_BY = {
    "p": _names(
        "article blockquote div dl footer form h1 h2 h3 h4 h5 h6 hr ol p pre section table ul"
    ),
    "li": _names("li"),
    "option": _names("option optgroup"),
    "tr": _names("tr"),
    **dict.fromkeys(("dd", "dt"), _names("dd dt")),
    **dict.fromkeys(("td", "th"), _names("td th tr")),
}
_SPACE = re.compile(r"[ \t\n\r\f]+")
_CHARSET = re.compile(r"""<meta\b[^<>]*charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)


class _Event(NamedTuple):
    start: int
    line: int
    kind: Any  # text, other, or a Code's kind
    name: str
    verbatim: bool  # whether it is, or lies in, an element that is not to be translated


class _Scanner(HTMLParser):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.events: list[_Event] = []
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", source))]
        self._open: list[tuple[str, bool]] = []
        self.feed(source)
        self.close()

    def _note(self, kind: str, name: str = "", verbatim: bool = False) -> bool:
        line, column = self.getpos()
        verbatim = verbatim or bool(self._open and self._open[-1][1])
        self.events.append(_Event(self._line_starts[line - 1] + column, line, kind, name, verbatim))
        return verbatim

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self._open and tag in _ENDED_BY.get(self._open[-1][0], ()):
            self._open.pop()
        given = {name: (value or "").lower() for name, value in attrs}
        own = (
            tag in _VERBATIM
            or given.get("translate") == "no"
            or "notranslate" in given.get("class", "").split()
        )
        verbatim = self._note("name" if tag in _VOID else "open", tag, own and tag != "html")
        if tag not in _VOID:
            self._open.append((tag, verbatim))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._note("name", tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in (name for name, _ in self._open[-256:]):
            while self._open[-1][0] != tag:
                self._open.pop()
            self._note("close", tag)
            self._open.pop()
        else:
            self._note("close", tag)

    def handle_data(self, data: str) -> None:
        self._note("text")

    def handle_comment(self, data: str) -> None:
        self._note("name", "!")

    def handle_decl(self, decl: str) -> None:
        self._note("other")

    handle_pi = unknown_decl = handle_decl  # type: ignore[assignment]


def _escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\u00a0", "&nbsp;")


def html_units(
    source: str,
    edits: list[Edit],
    escape: Callable[[str], str] = _escape,
    offset: int = 0,
    first_line: int = 1,
) -> list[Unit]:
    """Return a unit for each run of text and inline elements. Writing one adds to `edits`."""
    events = _Scanner(source).events
    ends = [*(event.start for event in events[1:]), len(source)]
    units: list[Unit] = []
    run: list[tuple[_Event, int, str | Code]] = []

    def finish() -> None:
        # Code and white space at the edges stay outside, unless the text needs them.
        matched = partners([part for _, _, part in run])
        needed = [
            index
            for index, (_, _, part) in enumerate(run)
            if (part.strip() if isinstance(part, str) else index in matched or part.kind == "name")
        ]
        inner = run[needed[0] : needed[-1] + 1] if needed else []
        if any(isinstance(part, str) and part.strip() for _, _, part in inner):
            start, end, parts = inner[0][0].start, inner[-1][1], [part for _, _, part in inner]
            if isinstance(parts[0], str):
                raw = source[start : inner[0][1]]
                start, parts[0] = (
                    start + len(raw) - len(raw.lstrip(" \t\n\r\f")),
                    parts[0].lstrip(" "),
                )
            if isinstance(parts[-1], str):
                end, parts[-1] = (
                    start + len(source[start:end].rstrip(" \t\n\r\f")),
                    parts[-1].rstrip(" "),
                )

            def write(translated: Parts) -> None:
                edits.append((offset + start, offset + end, as_text(translated, escape)))

            units.append(Unit(first_line - 1 + inner[0][0].line, parts, write))
        run.clear()

    depth = 0  # inside an inline element that is not to be translated
    for event, end in zip(events, ends, strict=False):
        raw = source[event.start : end]
        if depth and event.verbatim:
            first, _, code = run[-1]
            run[-1] = (first, end, Code("name", code.content + raw))  # type: ignore[union-attr]
            depth += (event.name == first.name) * {"open": 1, "close": -1}.get(event.kind, 0)
            continue
        depth = 0
        if event.verbatim and event.kind == "open" and event.name in _INLINE:
            run.append((event, end, Code("name", raw)))
            depth = 1
        elif event.verbatim:
            finish()
        elif event.kind == "text":
            run.append((event, end, _SPACE.sub(" ", html.unescape(raw))))
        elif event.name in ("br", "!"):
            run.append((event, end, Code("break", raw)))
        elif event.name in _INLINE:
            run.append(
                (
                    event,
                    end,
                    Code("name" if event.kind == "name" else event.kind, raw, event.name),
                )
            )
        else:
            finish()
    finish()
    return units


def read_html(source: Source) -> Document:
    text, edits = source.text(), list[Edit]()
    declared = _CHARSET.search(text, 0, 4096)
    legacy = bool(declared) and declared[1].lower() not in ("utf-8", "utf8")  # type: ignore[index]

    def escape(words: str) -> str:  # references are right in whatever the page declares
        return (
            _escape(words).encode("ascii", "xmlcharrefreplace").decode()
            if legacy
            else _escape(words)
        )

    encoding = source.encoding if legacy else "utf-8"
    return Document(
        html_units(text, edits, escape), lambda: Edited(text, edits).text.encode(encoding)
    )


def read_fragment(text: str) -> Document:
    edits: list[Edit] = []
    return Document(html_units(text, edits), lambda: Edited(text, edits).text.encode())
