"""Terms whose translations are fixed."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import regex

from cubemt.errors import InputError
from cubemt.text.scripts import SPACED_LETTER
from cubemt.text.tables.terms import read_terms
from cubemt.text.vocabulary import Span

_UNIT = regex.compile(rf"{SPACED_LETTER}+|\S", regex.V1)
_WORD_END = regex.compile(rf"{SPACED_LETTER}*+", regex.V1)
_WORD_START = regex.compile(rf"(?r){SPACED_LETTER}*", regex.V1)
_LONGEST_PREFIX = 3  # letters, in scripts without case, which join articles to their nouns


def _longest_ending(term: str) -> int:
    size = len(term.split()[-1])
    return 2 if size <= 3 else max(3, size // 2)


def count_uses(term: str, text: str) -> int:
    """Count a term in a translation, which may give it a first capital or an ending, but may not
    make another word of it."""
    uses = 0
    for spelling in {term, term[0].upper() + term[1:]}:
        for match in regex.finditer(regex.escape(spelling), text):
            prefix = _WORD_START.match(text, 0, match.start())[0] if _is_spaced(term[0]) else ""
            ending = _WORD_END.match(text, match.end())[0] if _is_spaced(term[-1]) else ""
            caseless = term.upper() == term.lower()
            fits = not prefix or (caseless and len(prefix) <= _LONGEST_PREFIX)
            if fits and len(ending) <= _longest_ending(term):
                uses += 1
    return uses


def _is_spaced(character: str) -> bool:
    return bool(_WORD_END.fullmatch(character))


def _key(text: str) -> tuple[str, ...]:
    return tuple(unit.casefold() for unit in _UNIT.findall(text))


class Glossary:
    """Terms match whole words in any letter case, the longest first. A term written in capitals
    matches only in capitals, so that "US" leaves "us" alone."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms = dict(terms)
        self._terms: dict[tuple[str, ...], dict[str, str]] = {}
        for term, translation in terms.items():
            if not (term.strip() and translation.strip()):
                raise InputError(f"the glossary has a blank side in {term!r}, {translation!r}")
            self._terms.setdefault(_key(term), {})[term.strip()] = " ".join(translation.split())
        self._longest = max(map(len, self._terms), default=0)

    def find(self, text: str) -> Iterator[tuple[Span, str]]:
        """Yield each term's place in the text, and its translation."""
        units = [*_UNIT.finditer(text)]
        key = _key(text)
        at = 0
        while at < len(units):
            for end in range(min(len(units), at + self._longest), at, -1):
                span = (units[at].start(), units[end - 1].end())
                spellings = self._terms.get(key[at:end], {})
                loose = (to for term, to in spellings.items() if not term.isupper())
                if translation := spellings.get(text[slice(*span)]) or next(loose, None):
                    yield span, translation
                    at = end - 1
                    break
            at += 1

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        languages: tuple[str | None, str | None] = (None, None),
        encoding: str = "utf-8",
    ) -> "Glossary":
        """Read the two `languages`' columns of a CSV or TSV file. A BOM overrides `encoding`."""
        return cls(read_terms(Path(path), languages, encoding))
