"""Reading a glossary's file."""

import csv
from pathlib import Path

import regex

from cubemt.errors import InputError
from cubemt.text.files import read_lines
from cubemt.text.languages import Languages, short_code

_HEADINGS = {"source", "target", "term", "translation", "source term", "target term"}


def read_terms(path: Path, languages: Languages, encoding: str) -> dict[str, str]:
    rows = _rows(path, encoding)
    columns = [0, 1]
    if rows and (named := _columns([cell.casefold() for cell in rows[0][1]], languages)):
        columns, rows = named, rows[1:]
    terms: dict[str, str] = {}
    for line, cells in rows:
        term, translation = (cells[column] if column < len(cells) else "" for column in columns)
        if not (term and translation):
            raise InputError(f"{path}, line {line}: expected a term and its translation")
        if terms.setdefault(term, translation) != translation:
            raise InputError(
                f"{path}, line {line}: {term!r} already has the translation {terms[term]!r}"
            )
    return terms


def _columns(cells: list[str], languages: tuple[str | None, str | None]) -> list[int] | None:
    """If a row is a heading, return the source's and the target's columns."""
    from babel import Locale, localedata

    codes = [short_code(code or "") for code in languages]
    readers = [Locale(code) for code in ("en", *codes) if localedata.exists(code)]

    def names(code: str, cell: str) -> bool:
        spellings = {reader.languages.get(code, code).casefold() for reader in readers} - {code}
        parts = [cell, *regex.findall(r"\((.*?)\)", cell)]
        return code in map(short_code, parts) or bool(
            spellings & {cell, *regex.findall(r"\w+", cell)}
        )

    found = [[at for at, cell in enumerate(cells) if code and names(code, cell)] for code in codes]
    if all(found) and found[0][0] != found[1][0]:
        return [found[0][0], found[1][0]]
    if len(cells) > 1 and {*cells[:2]} <= _HEADINGS:
        return [1, 0] if cells[0].startswith(("target", "translation")) else [0, 1]
    return None


def _rows(path: Path, encoding: str) -> list[tuple[int, list[str]]]:
    """Return the rows and columns that are not blank, by the separator that splits most rows."""
    lines = [f"{row}\n" for line in read_lines(path, encoding) for row in line.split("\r")]
    if lines and lines[0].lower().startswith("sep="):  # Excel's hint
        lines[0] = "\n"

    def split(separator: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        return [(line, cells) for line, cells in rows if any(cell.strip("\t;,") for cell in cells)]

    rows = max(map(split, "\t;,"), key=lambda rows: sum(len(cells) > 1 for _, cells in rows))
    used = {at for _, cells in rows for at, cell in enumerate(cells) if cell}
    return [(line, [cell for at, cell in enumerate(cells) if at in used]) for line, cells in rows]
