"""TMX translation memories."""

from collections.abc import Iterator
from functools import lru_cache

from lxml import etree

from cubemt.documents.catalogues.xml import SAFE, XML_LANG, check_root, naming_faults, plain_text
from cubemt.documents.units import Source
from cubemt.errors import InputError
from cubemt.text.files import reading
from cubemt.text.languages import best_language, likely_script

_MOST_LANGUAGES_NAMED = 20


@lru_cache(maxsize=1024)
def _variant(wanted: str | None, offered: tuple[str, ...]) -> str | None:
    """A unit that has only zh-TW gives nothing for zh: one corpus would mix two scripts."""
    if not wanted:
        return None
    script = likely_script(wanted)
    return best_language(wanted, [code for code in offered if likely_script(code) == script])


def tmx_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Stream a translation memory. A unit that lacks a language gives an empty side."""
    languages: set[str] = set()
    paired = False
    with naming_faults(source), reading(source.path) as file:
        units = etree.iterparse(file, tag="{*}tu", **SAFE)
        for _, unit in units:
            segments = {
                variant.get(XML_LANG) or variant.get("lang", ""): segment
                for variant in unit.iterfind("{*}tuv")
                for segment in variant.iterfind("{*}seg")
            }
            first, second = (_variant(code, tuple(segments)) for code in source.languages)
            if first and second and first != second:
                paired = True
                yield plain_text(segments[first]), plain_text(segments[second])
            else:
                yield "", ""
            if len(languages) < _MOST_LANGUAGES_NAMED:
                languages.update(segments)
            unit.clear()
            while unit.getprevious() is not None and unit.getparent() is not None:
                del unit.getparent()[0]
        check_root(source, units.root, "tmx")
    if languages and not paired:
        wanted = " and ".join(map(str, source.languages))
        raise InputError(
            f"{source.path}: no unit has {wanted}; it has {', '.join(sorted(languages))}"
        )
