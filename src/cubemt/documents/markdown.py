"""Markdown: CommonMark, with GitHub's tables and strikethrough. The source is patched in place."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from cubemt.documents.html import html_units
from cubemt.documents.units import Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts, as_text
from cubemt.text.edits import Edit, Edited
from cubemt.text.protected import with_codes

_FRONT_MATTER = re.compile(
    r"\ufeff?(?:(---|\+\+\+)[ \t]*\r?\n(?=\S).*?^(?:\1|\.\.\.)[ \t]*\r?$)?",
    re.DOTALL | re.MULTILINE,
)
_LINE_END = re.compile(r"\r\n?|\n")
# Common extensions: task boxes, alerts, footnotes, wiki links, mathematics and emoji names.
_EXTENSION = re.compile(
    r"(^\[[ xX]\] |^\[![A-Z]+\]|^\[\^[^\]\s]+\]:)|(\[\^[^\]\s]{1,99}\]|\[\[[^\]]{1,200}\]\]"
    r"|\$\$[^$]+\$\$|\$[^\s$\d](?:[^$]{0,200}[^\s$])?\$|(?<!\w):[a-z_]{2,40}:(?!\w))"
)
_SPECIAL = re.compile(
    r"[\\`*\[\]~|]|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?]|$)|&(?=#?\w+;)|#(?=#*$)"
)
_BLOCK_START = re.compile(r"^(\s*)(\d+(?=[.)](?:\s|$))|(?=[#>]|[-+=]+(?:\s|$)))", re.MULTILINE)
_TAG_NAME = re.compile(r"</?([A-Za-z][\w-]*)")


def _keeping_source(
    rule: Callable[[StateInline, bool], bool],
) -> Callable[[StateInline, bool], bool]:
    """Make an inline rule record, on its last token, the source that must be written back."""

    def keeping(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > count:
            end = state.pos
            raw = state.src[start:end]
            if rule is rules_inline.link:
                label_end = state.md.helpers.parseLinkLabel(state, start, True)
                raw = state.src[label_end:end]
                if raw in ("]", "][]"):  # the text was also the reference's label
                    raw = f"][{state.src[start + 1 : label_end]}]"
            state.tokens[-1].meta["source"] = _LINE_END.sub(" ", raw)
        return True

    return keeping


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    for name in ("link", "image", "autolink", "html_inline"):
        parser.inline.ruler.at(name, _keeping_source(getattr(rules_inline, name)))
    parser.inline.ruler.at("backticks", _keeping_source(rules_inline.backtick))
    return parser


def _text_parts(text: str, first: bool) -> Iterator[str | Code]:
    end = 0
    for match in _EXTENSION.finditer(text):
        if first or not match[1]:
            yield from with_codes(text[end : match.start()])
            yield Code("break" if match[1] else "name", match[0])
            end = match.end()
    yield from with_codes(text[end:])


def _parts(tokens: list[Token], line_break: str) -> Parts:
    parts: Parts = []
    remaining = iter(tokens)
    for token in remaining:
        kind: Any = {1: "open", -1: "close", 0: "name"}[token.nesting]
        if token.type == "text":
            parts += _text_parts(token.content, first=not parts)
        elif token.type == "text_special":
            parts.append(token.content)
        elif token.type in ("softbreak", "hardbreak"):
            after_alert = any(
                isinstance(part, Code) and part.content.startswith("[!") for part in parts[-2:]
            )
            soft = Code("break", line_break.lstrip(" \\")) if after_alert else " "
            parts.append(soft if token.type == "softbreak" else Code("break", line_break))
        elif token.markup == "autolink":
            parts.append(
                Code("name", next(end for end in remaining if end.nesting < 0).meta["source"])
            )
        elif token.type.startswith("link"):
            parts.append(Code(kind, token.meta.get("source", "["), "link"))
        elif token.type == "html_inline" and (name := _TAG_NAME.match(token.content)):
            raw, tag = token.meta["source"], name[1].lower()
            if tag in ("code", "kbd", "samp") and raw[1] != "/":
                for inner in remaining:
                    raw += inner.meta.get("source") or inner.markup or inner.content
                    if inner.content.lower().startswith(f"</{tag}"):
                        break
                parts.append(Code("name", raw))
            else:
                paired: Any = "close" if raw[1] == "/" else "open"
                parts.append(
                    Code(
                        "break" if tag == "br" else "name" if tag == "img" else paired,
                        raw,
                        f"<{tag}",
                    )
                )
        else:
            parts.append(Code(kind, token.meta.get("source", token.markup), token.tag))
    return parts


def _structure(tokens: list[Token]) -> Counter[str]:
    return Counter(
        token.type for token in tokens if token.type in ("em_open", "strong_open", "s_open")
    )


class _Reader:
    def __init__(self, source: Source) -> None:
        self.path, self.text, self.parser = source.path, source.text(), _parser()
        self.edits: list[Edit] = []
        skipped = _FRONT_MATTER.match(self.text).end()  # type: ignore[union-attr]
        self.first_line = self.text.count("\n", 0, skipped) + 1
        self.line_starts = [
            skipped,
            *(match.end() for match in _LINE_END.finditer(self.text, skipped)),
            len(self.text),
        ]
        self.cursor = skipped
        self.references: dict[str, Any] = {}
        self.tokens = self.parser.parse(self.text[skipped:], self.references)

    def _locate(self, token: Token, in_table: bool) -> list[tuple[int, int]]:
        """Find each line of a token's content in the source, after any container's markers."""
        spans = []
        for number, line in enumerate(token.content.split("\n"), (token.map or [0])[0]):
            line = line.strip().replace("|", "\\|") if in_table else line.strip()
            bounds = (max(self.cursor, self.line_starts[number]), self.line_starts[number + 1])
            start = self.text.find(line, *bounds) if in_table else self.text.rfind(line, *bounds)
            if start < 0:
                raise InputError(
                    f"{self.path}, line {self.first_line + number}: this text cannot be located"
                )
            spans.append((start, start + len(line)))
            self.cursor = start + len(line)
        return spans

    def _unit(self, token: Token, in_table: bool) -> Unit:
        spans, children = self._locate(token, in_table), token.children or []
        between = self.text[spans[0][1] : spans[1][0]].lstrip(" \t") if len(spans) > 1 else ""
        line_break = ("\\" if "\\\n" in token.content else "  ") + between

        def write(parts: Parts) -> None:
            text = self._written(parts, in_table)
            if _structure(
                self.parser.parseInline(text, self.references)[0].children or []
            ) != _structure(children):
                # Beside some characters, asterisks do not mark emphasis. Tags always do.
                tags = {"open": "<{}>", "close": "</{}>"}
                parts = [
                    Code(part.kind, tags[part.kind].format(part.name))
                    if isinstance(part, Code)
                    and part.name in ("em", "strong", "s")
                    and part.content[0] != "<"
                    else part
                    for part in parts
                ]
                text = self._written(parts, in_table)
            self.edits.append((spans[0][0], spans[-1][1], text))

        return Unit(self.first_line + (token.map or [0])[0], _parts(children, line_break), write)

    @staticmethod
    def _written(parts: Parts, in_table: bool) -> str:
        pieces: list[str] = []
        starts_line = True
        for index, part in enumerate(parts):
            if isinstance(part, Code):
                pieces.append(part.content.replace("|", "\\|") if in_table else part.content)
                starts_line = "\n" in part.content
                continue
            text = _SPECIAL.sub(r"\\\g<0>", part)
            if text.endswith("!") and as_text(parts[index + 1 : index + 2], str).startswith("["):
                text = f"{text[:-1]}\\!"  # or the link would become an image
            if starts_line:
                text = _BLOCK_START.sub(r"\1\2\\", text, count=1)
            if text.startswith(("(", ":")) and pieces and pieces[-1].endswith("]"):
                text = f"\\{text}"
            pieces.append(text)
            starts_line = False
        return "".join(pieces)

    def units(self) -> Iterator[Unit]:
        for before, token in zip([None, *self.tokens], self.tokens, strict=False):
            if token.type == "inline" and token.content.strip():
                yield self._unit(token, in_table=before is not None and before.tag in ("th", "td"))
            elif token.type == "html_block" and token.map and token.level == 0:
                start, end = (self.line_starts[line] for line in token.map)
                yield from html_units(
                    self.text[start:end],
                    self.edits,
                    offset=start,
                    first_line=self.first_line + token.map[0],
                )


def read_markdown(source: Source) -> Document:
    reader = _Reader(source)
    return Document([*reader.units()], lambda: Edited(reader.text, reader.edits).text.encode())
