"""XLIFF 1.2 and 2, and TMX. Entities are never expanded, and nothing is fetched."""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from lxml import etree

from cubemt.documents.bilingual import already_translated, check_language
from cubemt.documents.units import Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts
from cubemt.text.languages import short_code

Element = Any
_SAFE = {"resolve_entities": False, "no_network": True, "load_dtd": False}
_XML = "{http://www.w3.org/XML/1998/namespace}"
_CONTAINERS = ("g", "pc", "mrk", "hi")
_OPENING, _CLOSING = ("bpt", "bx", "sc"), ("ept", "ex", "ec")
_UNTRANSLATED_STATES = ("new", "needs-translation")
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@contextmanager
def _naming_faults(source: Source) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise InputError(f"{source.path}, line {error.lineno or 1}: {error.msg}") from None


def _name(element: Element) -> str:
    return etree.QName(element).localname if isinstance(element.tag, str) else ""


def _inherited(element: Element, attribute: str) -> str | None:
    return next(
        (own.get(attribute) for own in (element, *element.iterancestors()) if own.get(attribute)),
        None,
    )


def _parts(element: Element) -> Parts:
    parts: Parts = [element.text or ""]
    for child in element:
        name = _name(child)
        if (
            name in _CONTAINERS
            and child.get("translate") != "no"
            and child.get("mtype") != "protected"
        ):
            parts += (Code("open", child, name), *_parts(child), Code("close", child, name))
        elif name in _OPENING + _CLOSING:
            pair = next(
                (child.get(key) for key in ("rid", "startRef", "i", "id") if child.get(key)), ""
            )
            parts.append(Code("open" if name in _OPENING else "close", child, f"#{pair}"))
        else:
            parts.append(Code("name", child))
        parts.append(child.tail or "")
    return parts


def _plain(element: Element) -> str:
    return "".join(part for part in _parts(element) if isinstance(part, str))


def _write(original: Element, parts: Parts) -> None:
    segment = original.getparent()
    target = segment.find(tag := original.tag.removesuffix(_name(original)) + "target")
    if target is None:
        original.addnext(target := segment.makeelement(tag))
        before = original.getprevious()
        target.tail, original.tail = original.tail, segment.text if before is None else before.tail
        target.attrib.update(
            {key: value for key, value in original.items() if key == f"{_XML}space"}
        )
    target.text, target[:] = None, []
    if target.get("state") in _UNTRANSLATED_STATES:
        target.set("state", "needs-review-translation")
    current = target
    for part in parts:
        if isinstance(part, str):
            text = _ILLEGAL.sub("", part)
            if len(current):
                current[-1].tail = (current[-1].tail or "") + text
            else:
                current.text = (current.text or "") + text
        elif part.name not in _CONTAINERS:
            current.append(clone := copy.deepcopy(part.content))
            clone.tail = None
        elif part.kind == "open":
            current = etree.SubElement(current, part.content.tag, part.content.attrib)
        else:
            current = current.getparent()


def _unit(original: Element) -> Unit:
    parts = _parts(original)
    if _inherited(original, f"{_XML}space") != "preserve":  # such line breaks are only layout
        parts = [
            re.sub(r"\s*\n\s*", " ", part) if isinstance(part, str) else part for part in parts
        ]
    if any(child.get("canReorder", "yes") != "yes" for child in original.iter(etree.Element)):
        parts = [
            Code("break", part.content)
            if isinstance(part, Code) and part.name not in _CONTAINERS
            else part
            for part in parts
        ]
    return Unit(original.sourceline, parts, partial(_write, original))


def _load_xliff(source: Source) -> tuple[Element, list[tuple[Element, Element | None]]]:
    """Return the root, and each translatable segment's source and target."""
    with _naming_faults(source):
        root = etree.fromstring(
            source.path.read_bytes(), etree.XMLParser(**_SAFE, strip_cdata=False)
        )
    if _name(root) != "xliff":
        raise InputError(
            f"{source.path}, line {root.sourceline}: the root is <{_name(root)}>, not <xliff>"
        )
    space, segments = root.tag.removesuffix("xliff"), []
    for segment in root.iter(f"{space}trans-unit", f"{space}segment"):
        originals = segment.findall(f"{space}seg-source") or segment.findall(f"{space}source")
        if not originals:
            raise InputError(
                f"{source.path}, line {segment.sourceline}: <{_name(segment)}> has no <source>"
            )
        if _inherited(segment, "translate") != "no":
            segments.append((originals[0], segment.find(f"{space}target")))
    return root, segments


def _target_language(element: Element) -> str | None:
    return _inherited(element, "target-language") or _inherited(element, "trgLang")


def read_xliff(source: Source) -> Document:
    root, segments = _load_xliff(source)
    units, holders = [], set()
    for original, target in segments:
        declared, text = _target_language(original), _plain(original)
        if target is not None:
            fresh = target.get("state") in _UNTRANSLATED_STATES and _plain(target) == text
            only_codes = len(target) and not text.strip()
            if only_codes or (
                already_translated(_plain(target), text, declared, source.languages) and not fresh
            ):
                continue
        check_language(str(source.path), declared, source.languages)
        units.append(_unit(original))
        if source.languages[1] and short_code(declared or "") != short_code(source.languages[1]):
            holders.add(
                root
                if _name(original.getparent()) == "segment"
                else next(original.iterancestors("{*}file"), root)
            )
    for holder in holders:
        holder.set(
            "trgLang" if holder is root else "target-language",
            short_code(source.languages[1] or ""),
        )

    def render() -> bytes:
        return etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True) + b"\n"

    return Document(units, render, len(segments) - len(units))


def xliff_pairs(source: Source) -> Iterator[tuple[str, str]]:
    for original, target in _load_xliff(source)[1]:
        check_language(str(source.path), declared := _target_language(original), source.languages)
        usable = target is not None and target.get("state") not in _UNTRANSLATED_STATES
        pair = _plain(original), _plain(target) if usable else ""
        yield (
            (pair[1], pair[0])
            if declared and short_code(declared) != short_code(source.languages[1] or "")
            else pair
        )
