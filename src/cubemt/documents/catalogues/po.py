"""gettext catalogues. The file is patched, so entries that are kept keep their bytes."""

import gettext
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from babel.messages.plurals import PLURALS, get_plural
from babel.plural import to_gettext

from cubemt.documents.catalogues.bilingual import is_backwards, is_template, unreviewed_warning
from cubemt.documents.catalogues.flat import plain
from cubemt.documents.catalogues.messages import LARGEST_CATALOGUE, Messages
from cubemt.documents.catalogues.plurals import NUMBERS
from cubemt.documents.catalogues.po_file import Entry, PoFile, header_field, with_header_field
from cubemt.documents.units import LARGEST_DOCUMENT, Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Parts
from cubemt.text.languages import locale_of, region_of, script_of, short_code

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([0-9]{1,2})\s*;\s*plural\s*=([^;]+)")
_SCRIPT_MODIFIERS = {"Latn": "@latin", "Cyrl": "@cyrillic"}
_IN_RST = re.compile(r"#:.*\.rst\b")


def _locale_name(tag: str) -> str:
    """A tag as gettext spells it: `pt_BR`, `sr@latin`."""
    if modifier := _SCRIPT_MODIFIERS.get(script_of(tag) or ""):
        return "_".join(filter(None, [short_code(tag), region_of(tag)])) + modifier
    return tag.replace("-", "_")


def _plural_forms_of(tag: str | None) -> str:
    locale = locale_of(tag) if tag else None
    if locale is None:
        return ""
    if locale.language in PLURALS:  # get_plural would give English's rule for any other
        return get_plural(locale).plural_forms
    return to_gettext(locale.plural_form)


def _numbers_by_form(plural_forms: str) -> list[list[int]]:
    """The numbers that each form serves. There are no forms if the field is not valid."""
    found = _PLURAL_FORMS.search(plural_forms)
    if not found:
        return []
    forms: list[list[int]] = [[] for _ in range(int(found[1]))]
    try:
        form_of = gettext.c2py(found[2].strip())
        for number in NUMBERS:
            forms[form_of(number)].append(number)
    except (ArithmeticError, IndexError, SyntaxError, ValueError):
        return []
    return forms


def _is_copy(entry: Entry) -> bool:
    return all(text in ("", entry.msgid, entry.plural) for text in entry.forms.values())


def _is_stale(entry: Entry) -> bool:
    """Whether msgmerge took its translation from another message."""
    return "fuzzy" in entry.flags and any(line.startswith("#|") for line in entry.comments)


def _set_fuzzy(entry: Entry, fuzzy: bool) -> None:
    flags = [flag for flag in entry.flags if flag != "fuzzy"]
    flags = ["fuzzy", *flags] if fuzzy else flags
    previous = [line for line in entry.comments if line.startswith("#|")]
    others = [line for line in entry.comments if not line.startswith(("#,", "#=", "#|"))]
    entry.comments = [*others, *([f"#, {', '.join(flags)}"] if flags else []), *previous]


def _set_aside(entry: Entry) -> None:
    """Move text that is about to go into a comment, since someone may have worked on it."""
    texts = dict.fromkeys(filter(None, entry.forms.values()))
    notes = [f"# Replaced: {line}" for text in texts for line in text.splitlines()]
    entry.comments = [*notes, *(line for line in entry.comments if not line.startswith("#|"))]
    entry.forms = {}


def _with_line_feeds_of(original: str, text: str) -> str:
    """msgfmt refuses a translation that starts or ends in a line feed unless its msgid does."""
    if not original.startswith("\n"):
        text = text.lstrip("\n")
    return text if original.endswith("\n") else text.rstrip("\n")


class _Catalogue:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.file = PoFile(source, LARGEST_CATALOGUE)
        entries = [*self.file.entries()]
        self.header = next((entry for entry in entries if entry.is_header), Entry(forms={0: ""}))
        self.entries = [entry for entry in entries if not entry.is_header]
        self.language = header_field(self.header.forms[0], "Language")
        self.is_template = is_template(source, self.language, all(map(_is_copy, self.entries)))
        self.plural_forms = self._plural_forms()
        self.numbers = _numbers_by_form(self.plural_forms)
        texts = (self._originals(entry)[0] for entry in self.entries)
        self.messages = Messages(source, texts)
        self.changed: list[Entry] = []
        self.kept = 0
        self.drafts: list[int] = []

    def _plural_forms(self) -> str:
        """The header's own rule holds if it was written for the target language."""
        own = header_field(self.header.forms[0], "Plural-Forms")
        plurals = [entry for entry in self.entries if entry.plural is not None]
        in_use = self.language or any(any(entry.forms.values()) for entry in plurals)
        standard = _plural_forms_of(self.source.languages[1])
        if _numbers_by_form(own) and ((in_use and not self.is_template) or not standard):
            return own
        if plurals and not standard:
            raise InputError(
                f"{self.source.path}: the target language's plural rules are not known; "
                "give the header a valid Plural-Forms"
            )
        return standard

    def _originals(self, entry: Entry) -> tuple[str, str]:
        """The singular and the plural. In a template, a msgid may be just a key."""
        texts = [entry.msgid, entry.msgid if entry.plural is None else entry.plural]
        if self.is_template and "fuzzy" not in entry.flags and not _is_copy(entry):
            texts = [entry.forms.get(0) or texts[0], entry.forms[max(entry.forms)] or texts[1]]
        return texts[0], texts[1]

    def units(self, entry: Entry) -> list[Unit]:
        replaced = self.is_template or _is_stale(entry)
        forms = range(1 if entry.plural is None else len(self.numbers))
        wanted = [form for form in forms if replaced or not entry.forms.get(form)]
        self.kept += len(forms) - len(wanted)
        is_draft = "fuzzy" in entry.flags and len(wanted) < len(forms)
        if is_draft:
            self.drafts.append(entry.line)
        singular, plural = self._originals(entry)
        if not (wanted and singular):
            return []

        if entry.plural is None:
            rst = any(map(_IN_RST.match, entry.comments))
            write = partial(self._write, entry, 0)
            units = self.messages.units(entry.line, [singular], write, entry.flags, rst)
        else:
            each = [(self.numbers[form], partial(self._write, entry, form)) for form in wanted]
            units = self.messages.plural_units(entry.line, [singular], [plural], each, entry.flags)

        if (_is_stale(entry) or (replaced and not units)) and not _is_copy(entry):
            _set_aside(entry)
        if units or replaced:
            kept = {} if replaced else entry.forms
            entry.forms = dict.fromkeys(forms, "") | {n: text for n, text in kept.items() if text}
            _set_fuzzy(entry, is_draft or (self.source.review_mark and bool(units)))
            self.changed.append(entry)
        return units

    @staticmethod
    def _write(entry: Entry, form: int, parts: Parts) -> None:
        entry.forms[form] = _with_line_feeds_of(entry.msgid, plain(parts))

    def _patched(self, fields: dict[str, str]) -> str:
        edits = [*map(self.file.edit, self.changed)]
        text = self.header.forms[0]
        for name, value in fields.items():
            if value and header_field(text, name) != value:
                text = with_header_field(text, name, value)
        if text != self.header.forms[0]:
            self.header.forms[0] = text
            edits.append(self.file.header_edit(self.header))
        return self.file.patched(edits)

    def render(self) -> bytes:
        """The file keeps its charset if that can hold the translations."""
        fields = {}
        target = self.source.languages[1]
        if target and self.changed and (self.is_template or not self.language):
            fields["Language"] = _locale_name(target)
            _set_fuzzy(self.header, False)  # some compilers skip a catalogue whose header is
        if "Language" in fields or any(entry.plural is not None for entry in self.changed):
            fields["Plural-Forms"] = self.plural_forms
        is_ascii = self.file.text.isascii() and not self.changed
        if self.file.declares_charset or is_ascii:
            header = self.header.forms[0]
            with suppress(UnicodeEncodeError):
                return self._patched(fields).encode(self.file.charset)
            self.header.forms[0] = header
        fields["Content-Type"] = "text/plain; charset=UTF-8"
        return self.file.in_utf8(self._patched(fields))


def read_po(source: Source) -> Document:
    catalogue = _Catalogue(source)
    units = [unit for entry in catalogue.entries for unit in catalogue.units(entry)]
    warnings = [*catalogue.messages.warnings, *unreviewed_warning(catalogue.drafts)]
    return Document(units, catalogue.render, catalogue.kept, warnings)


def _entry_pairs(entry: Entry, numbers: list[list[int]]) -> Iterator[tuple[str, str]]:
    if entry.plural is None:
        yield entry.msgid, entry.forms[0]
        return
    one, many = (next(n for n, served in enumerate(numbers) if k in served) for k in (1, 5))
    if one != many:
        yield entry.msgid, entry.forms.get(one, "")
    yield entry.plural, entry.forms.get(many, "")


def po_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the reviewed translations. A singular goes with the form for 1, wherever that is."""
    file = PoFile(source, LARGEST_DOCUMENT)
    header = next((entry.forms[0] for entry in file.entries() if entry.is_header), "")
    language = header_field(header, "Language")
    backwards = is_backwards(source, None, language)
    numbers = (
        _numbers_by_form(header_field(header, "Plural-Forms"))
        or _numbers_by_form(_plural_forms_of(language or source.languages[1]))
        or _numbers_by_form(_plural_forms_of("en"))
    )
    for entry in file.entries():
        # A catalogue in the source language is more often a template than a translation into it.
        if not (entry.is_header or "fuzzy" in entry.flags or (backwards and _is_copy(entry))):
            for original, translation in _entry_pairs(entry, numbers):
                yield (translation, original) if backwards else (original, translation)
