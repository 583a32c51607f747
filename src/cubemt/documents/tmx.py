"""TMX translation memories."""

from collections.abc import Iterator

from lxml import etree

from cubemt.documents.units import Source
from cubemt.documents.xliff import _SAFE, _XML, _naming_faults, _plain
from cubemt.text.languages import best_language


def tmx_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Stream a translation memory. A unit that lacks a language gives an empty side."""
    with _naming_faults(source), source.path.open("rb") as file:
        for _, unit in etree.iterparse(file, tag="{*}tu", **_SAFE):
            texts = {
                variant.get(f"{_XML}lang") or variant.get("lang", ""): _plain(segment)
                for variant in unit.iter("{*}tuv")
                for segment in variant.iter("{*}seg")
            }
            first, second = (
                texts.get(best_language(code or "", texts) or "", "") for code in source.languages
            )
            yield first, second
            unit.clear()
            while unit.getprevious() is not None:
                del unit.getparent()[0]
