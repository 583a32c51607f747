"""A catalogue's messages as units, in any file format.

A message is read in layers, and written in the reverse order: ICU's choices or a format string's
directives, then the accelerator, then the markup.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import regex

from cubemt.documents.catalogues import icu
from cubemt.documents.catalogues.accelerators import Accelerator, Accelerators
from cubemt.documents.catalogues.flat import Flat, in_order, is_placeholder, joined
from cubemt.documents.catalogues.format_strings import Syntax, syntax_of
from cubemt.documents.catalogues.message_markup import (
    is_rst,
    read_markup,
    without_markup_codes,
    write_markup,
)
from cubemt.documents.catalogues.plurals import form_source
from cubemt.documents.units import Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts, partners

LARGEST_CATALOGUE = 25 * 2**20  # bytes
MOST_UNITS = 250_000  # since plurals multiply them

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


def _write_whole(write: Write, parts: Parts) -> None:
    """The message's own codes become text again."""
    own = (p.content if isinstance(p, Code) and isinstance(p.content, str) else p for p in parts)
    write(joined(own))


@dataclass(frozen=True, slots=True)
class _Text:
    """A message, or one wording of it, as the translator gets it."""

    parts: Parts
    syntax: Syntax
    accelerator: Accelerator | None
    rst: bool

    def write(self, write: Write, parts: Parts) -> None:
        parts = write_markup(parts, self.parts, self.rst)
        if self.accelerator:
            parts = self.accelerator.put_into(parts)
        write(self.syntax.write(without_markup_codes(parts), without_markup_codes(self.parts)))


class Messages:
    """Makes the units for one catalogue, whose source texts are `texts`."""

    def __init__(self, source: Source, texts: Iterable[str]) -> None:
        self.warnings: list[tuple[int, str]] = []
        self._source = source
        self._units = 0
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
        if icu.has_selector(parts):
            try:
                return self._icu_units(line, parts, write, flags)
            except icu.MessageError as error:
                return self._left(line, str(error))
        if _JAVA_CHOICE.search(Flat(parts).text):
            return self._left(line, "this message is in Java's choice format")
        text = self._read(parts, syntax_of(flags, parts), rst)
        return [self._unit(line, text, partial(_write_whole, write))]

    def _left(self, line: int, reason: str) -> list[Unit]:
        self.warnings.append((line, f"{reason}, so it was left untranslated"))
        return []

    def _unit(self, line: int, text: _Text, write: Write) -> Unit:
        self._units += 1
        if self._units > MOST_UNITS:
            raise InputError(f"{self._source.path}: over {MOST_UNITS:,} texts to translate")
        return Unit(line, _movable(text.parts), partial(text.write, write))

    def _icu_units(
        self, line: int, parts: Parts, write: Write, flags: Collection[str]
    ) -> list[Unit]:
        message = icu.Message(parts, self._source.languages)
        if any(_unpaired(variant.parts) for variant in message.variants):
            raise icu.MessageError("a pair of codes crosses the cases of an ICU message")

        def write_variant(variant: icu.Variant, translation: Parts) -> None:
            variant.parts = translation
            if variant is message.variants[-1]:
                _write_whole(write, message.written())

        syntax = syntax_of(flags, parts)
        # The braces are ICU's, and numbering would not reach across its cases.
        syntax = replace(syntax, numbered=False) if syntax.doubled == "%" else Syntax()
        units = []
        for variant in message.variants:
            text = self._read(variant.parts, syntax, rst=False)
            units.append(self._unit(line, text, partial(write_variant, variant)))
        return units

    def plural_units(
        self,
        line: int,
        singular: Parts,
        plural: Parts,
        forms: Iterable[tuple[Sequence[int], Write]],
        flags: Collection[str] = (),
    ) -> list[Unit]:
        """Each of `forms` has the numbers that it serves."""
        if icu.has_selector([*singular, *plural]):
            return self._left(line, "this plural form holds an ICU message")
        syntax = syntax_of(flags, [*singular, "\n", *plural])
        one = self._read(singular, syntax, rst=False)
        many = self._read(plural, syntax, one.rst)
        units = []
        for numbers, write in forms:
            text = replace(many, parts=form_source(one.parts, many.parts, numbers))
            units.append(self._unit(line, text, partial(_write_whole, write)))
        return units
