"""gettext catalogues. Entries that already have a translation are kept."""

import gettext
import re
from collections.abc import Iterator
from functools import partial

import polib
from babel.core import UnknownLocaleError
from babel.messages.plurals import get_plural

from cubemt.documents.bilingual import already_translated, check_language
from cubemt.documents.units import Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Parts, as_text
from cubemt.text.languages import short_code
from cubemt.text.protected import with_codes

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d{1,2})\s*;\s*plural\s*=([^;]+)")
_STRING = r'"(?:[^"\\]|\\.)*"\s*'
_LINE = re.compile(rf"\ufeff?\s*(?:#.*|(?:msg(?:ctxt|id|id_plural|str(?:\[\d+\])?)\s+)?{_STRING})?")


def _load(source: Source) -> polib.POFile:
    path = str(source.path)
    encoding = polib.detect_encoding(path) if source.encoding == "utf-8" else source.encoding
    for number, line in enumerate(
        Source(source.path, source.languages, encoding).text().split("\n"), 1
    ):
        if not _LINE.fullmatch(line):  # polib would drop the last character of an unclosed string
            raise InputError(f"{path}, line {number}: not valid in a PO file")
    try:
        return polib.pofile(path, encoding=encoding)
    except OSError as error:
        raise InputError(f"{path}: {error}") from None


def _plural_forms(catalogue: polib.POFile, source: Source, own: bool) -> tuple[int, int]:
    """Return how many forms the target language has, and which of them is the singular."""
    found = _PLURAL_FORMS.search(catalogue.metadata.get("Plural-Forms", ""))
    try:
        if not (found and own):
            catalogue.metadata["Plural-Forms"] = get_plural(
                short_code(source.languages[1] or "en")
            ).plural_forms
            found = _PLURAL_FORMS.search(catalogue.metadata["Plural-Forms"])
        assert found
        return int(found[1]), gettext.c2py(found[2].strip())(1)
    except (UnknownLocaleError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"{source.path}: the header needs a valid Plural-Forms ({error})"
        ) from None


def _write(entry: polib.POEntry, forms: list[int], source: Parts, parts: Parts) -> None:
    plain = "".join(part for part in source if isinstance(part, str))
    formats = [
        flag for flag in entry.flags if flag.endswith("-format") and not flag.startswith("no-")
    ]
    doubled = {
        mark for flag in formats for mark in ("{}" if "brace" in flag else "%") if mark not in plain
    }
    text = as_text(
        parts, lambda words: "".join(2 * mark if mark in doubled else mark for mark in words)
    )
    if entry.msgid_plural:
        entry.msgstr_plural.update(dict.fromkeys(forms, text))
    else:
        entry.msgstr = text


def read_po(source: Source) -> Document:
    catalogue, languages = _load(source), source.languages
    declared = catalogue.metadata.get("Language")
    is_template = not declared or short_code(declared) != short_code(languages[1] or declared)
    count, singular = 0, 0
    if any(entry.msgid_plural for entry in catalogue):
        count, singular = _plural_forms(catalogue, source, own=not (declared and is_template))
    units, kept = [], 0
    for entry in (entry for entry in catalogue if not entry.obsolete):
        wanted: dict[str, list[int]] = {}
        for form in range(count) if entry.msgid_plural else [0]:
            text = (
                entry.msgid_plural
                if entry.msgid_plural and (form != singular or count == 1)
                else entry.msgid
            )
            if already_translated(
                entry.msgstr_plural.get(form, entry.msgstr), text, declared, languages
            ):
                kept += 1
            else:
                wanted.setdefault(text, []).append(form)
        for form in [form for form in entry.msgstr_plural if form >= count]:
            if entry.msgstr_plural[form] in ("", entry.msgid_plural):  # a template's spare form
                del entry.msgstr_plural[form]
        for text, forms in wanted.items():
            parts = with_codes(text)
            units.append(Unit(entry.linenum or 1, parts, partial(_write, entry, forms, parts)))
    if units:
        check_language(str(source.path), declared, languages)
        if is_template and languages[1]:
            catalogue.metadata["Language"] = short_code(languages[1])
    catalogue.metadata["Content-Type"] = "text/plain; charset=UTF-8"
    return Document(units, lambda: str(catalogue).encode(), kept)


def po_pairs(source: Source) -> Iterator[tuple[str, str]]:
    catalogue = _load(source)
    check_language(
        str(source.path), declared := catalogue.metadata.get("Language"), source.languages
    )
    backwards = bool(declared) and short_code(declared) != short_code(source.languages[1] or "")
    for entry in catalogue:
        if not (entry.obsolete or entry.fuzzy):
            forms = [entry.msgstr_plural[form] for form in sorted(entry.msgstr_plural)] or [
                entry.msgstr
            ]
            originals = (
                [entry.msgid_plural or entry.msgid]
                if len(forms) == 1
                else [entry.msgid, entry.msgid_plural]
            )
            yield from (
                zip(forms, originals, strict=False)
                if backwards
                else zip(originals, forms, strict=False)
            )
