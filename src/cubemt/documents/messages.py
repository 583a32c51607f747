"""A catalogue's messages as units, in any file format.

A message is read in layers, and written in the reverse order: ICU's choices or a format string's
directives, then the accelerator, then the markup.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import regex

from cubemt.documents import icu
from cubemt.documents.accelerators import Accelerator, Accelerators
from cubemt.documents.flat import Flat, in_order, is_placeholder, joined
from cubemt.documents.format_strings import Syntax, syntax_of
from cubemt.documents.message_markup import is_rst, read_markup, without_markup_codes, write_markup
from cubemt.documents.plurals import form_source
from cubemt.documents.units import Unit
from cubemt.text.codes import Code, Parts, partners
from cubemt.text.languages import Languages

# Receives a message's text in its own syntax, among the codes that it came with. Those must have
# some content other than a string. ICU's cases may repeat them.
Write = Callable[[Parts], None]
_JAVA_CHOICE = regex.compile(r"\{\d++\s*+,\s*+choice\s*+,")


def _unpaired(parts: Parts) -> list[Code]:
    paired = partners(parts)
    codes = (part for at, part in enumerate(parts) if isinstance(part, Code) and at not in paired)
    return [code for code in codes if code.kind in ("open", "close")]


def _movable(parts: Parts) -> Parts:
    """Codes keep their order where pairs cross, or where a tag such as <a href="%s"> holds one of
    several arguments that are filled by their order."""
    ordered = [part for part in parts if isinstance(part, Code) and part.ordered]
    held = len(ordered) > 1 and not all(map(is_placeholder, ordered))
    return in_order(parts) if held or _unpaired(parts) else parts


def _as_written(parts: Parts) -> Parts:
    return joined(
        part.content if isinstance(part, Code) and isinstance(part.content, str) else part
        for part in parts
    )


@dataclass(frozen=True, slots=True)
class _Text:
    """A message, or one wording of it, as the translator gets it."""

    parts: Parts
    syntax: Syntax
    accelerator: Accelerator | None
    rst: bool

    def unit(self, line: int, write: Write) -> Unit:
        return Unit(line, _movable(self.parts), partial(self._write, write))

    def _write(self, write: Write, parts: Parts) -> None:
        parts = write_markup(parts, self.parts, self.rst)
        if self.accelerator:
            parts = self.accelerator.put_into(parts)
        write(self.syntax.write(without_markup_codes(parts), without_markup_codes(self.parts)))


class Messages:
    """Makes the units for one catalogue, whose source texts are `texts`."""

    def __init__(self, languages: Languages, texts: Iterable[str]) -> None:
        self.warnings: list[tuple[int, str]] = []
        self._languages = languages
        self._accelerators = Accelerators(texts)

    def _read(self, parts: Parts, syntax: Syntax, rst: bool) -> _Text:
        rst = rst or is_rst(parts)
        parts = syntax.read(parts)
        parts, accelerator = (parts, None) if rst else self._accelerators.take_from(parts)
        return _Text(read_markup(parts, rst), syntax, accelerator, rst)

    def units(
        self, line: int, parts: Parts, write: Write, flags: Collection[str] = (), rst: bool = False
    ) -> list[Unit]:
        """`flags` are gettext's. A message that cannot be translated gets a warning instead."""
        try:
            if icu.has_selector(parts):
                return self._icu_units(line, parts, write, flags)
            if _JAVA_CHOICE.search(Flat(parts).text):
                raise icu.MessageError("the cases of Java's choice format are not read")
        except icu.MessageError as error:
            self.warnings.append((line, f"{error}, so it was left untranslated"))
            return []
        text = self._read(parts, syntax_of(flags, parts), rst)
        return [text.unit(line, lambda translation: write(_as_written(translation)))]

    def _icu_units(
        self, line: int, parts: Parts, write: Write, flags: Collection[str]
    ) -> list[Unit]:
        message = icu.Message(parts, self._languages)
        if any(_unpaired(variant.parts) for variant in message.variants):
            raise icu.MessageError("a pair of codes crosses the cases of an ICU message")

        def write_variant(variant: icu.Variant, translation: Parts) -> None:
            variant.parts = translation
            if variant is message.variants[-1]:
                write(_as_written(message.written()))

        syntax = syntax_of(flags, parts)
        # The braces are ICU's, and numbering would not reach across its cases.
        syntax = replace(syntax, numbered=False) if syntax.doubled == "%" else Syntax()
        return [
            self._read(variant.parts, syntax, rst=False).unit(line, partial(write_variant, variant))
            for variant in message.variants
        ]

    def plural_units(
        self,
        line: int,
        singular: str,
        plural: str,
        forms: Iterable[tuple[Sequence[int], Write]],
        flags: Collection[str] = (),
    ) -> list[Unit]:
        """Each of `forms` has the numbers that it serves."""
        syntax = syntax_of(flags, [singular, "\n", plural])
        one = self._read([singular], syntax, rst=False)
        many = self._read([plural], syntax, one.rst)

        def write_form(write: Write, translation: Parts) -> None:
            write(_as_written(translation))

        return [
            replace(many, parts=form_source(one.parts, many.parts, numbers)).unit(
                line, partial(write_form, write)
            )
            for numbers, write in forms
        ]
