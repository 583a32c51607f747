"""XLIFF 1.2 and 2."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from lxml import etree

from cubemt.documents.catalogues.bilingual import (
    is_backwards,
    is_template,
    reads_as,
    unreviewed_warning,
)
from cubemt.documents.catalogues.flat import plain
from cubemt.documents.catalogues.messages import LARGEST_CATALOGUE, Messages, Write
from cubemt.documents.catalogues.xliff_inline import InlineReader, Tag, write_parts
from cubemt.documents.catalogues.xliff_plurals import Form, Plurals
from cubemt.documents.catalogues.xml import (
    SAFE,
    XML_LANG,
    XML_SPACE,
    Element,
    check_root,
    inherited,
    name_of,
    naming_faults,
    plain_text,
)
from cubemt.documents.units import LARGEST_DOCUMENT, Document, Source, Unit
from cubemt.errors import InputError
from cubemt.text.codes import Code, Parts
from cubemt.text.files import reading

_UNTRANSLATED = ("new", "needs-translation", "initial")
_REVIEWED = ("final", "signed-off", "reviewed")
_SUGGESTED = ("mt-suggestion", "leveraged-mt", "fuzzy-match")
_SUB_STATE = "cubemt:needs-review"


@dataclass(frozen=True, slots=True)
class _Segment:
    """Version 1's trans-unit or one of its marked segments, or version 2's segment or ignorable."""

    holder: Element  # which has the <source> and the <target>
    source: Element
    target: Element | None

    @property
    def is_version_1(self) -> bool:
        return name_of(self.holder) == "trans-unit"

    @property
    def state(self) -> str:
        if not self.is_version_1:
            return self.holder.get("state", "")
        return "" if self.target is None else inherited(self.target, "state") or ""

    @property
    def is_empty(self) -> bool:
        """Whether it has no translation. Tools often fill a new target with the source's codes."""
        if self.target is None:
            return True
        text = plain_text(self.target).strip()
        return not text and (bool(plain_text(self.source).strip()) or not len(self.target))

    @property
    def is_copy(self) -> bool:
        return self.is_empty or plain_text(self.target).split() == plain_text(self.source).split()

    @property
    def is_draft(self) -> bool:
        if self.state in _REVIEWED or self.holder.get("approved") == "yes":
            return False
        return (
            self.state in _UNTRANSLATED
            or self.state.startswith("needs-")
            or self.holder.get("approved") == "no"
            or (self.target is not None and inherited(self.target, "state-qualifier") in _SUGGESTED)
        )


def _load(source: Source, limit: int) -> Element:
    with reading(source.path) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{source.path}: over {limit >> 20} MB")
    with naming_faults(source):
        root = etree.fromstring(content, etree.XMLParser(**SAFE, strip_cdata=False))
    check_root(source, root, "xliff")
    return root


def _sibling_tag(element: Element, name: str) -> str:
    return element.tag.removesuffix(name_of(element)) + name


def _marked(element: Element | None) -> dict[str, Element]:
    """Version 1's segments inside a <seg-source> or a <target>."""
    marks = [] if element is None else element.iter(_sibling_tag(element, "mrk"))
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _segments(source: Source, unit: Element) -> Iterator[_Segment]:
    tag = partial(_sibling_tag, unit)
    is_version_1 = name_of(unit) == "trans-unit"
    for holder in [unit] if is_version_1 else unit.iterchildren(tag("segment"), tag("ignorable")):
        original = holder.find(tag("source"))
        if original is None:
            problem = f"<{name_of(holder)}> has no <source>"
            raise InputError(f"{source.path}, line {holder.sourceline}: {problem}")
        target = holder.find(tag("target"))
        marks = _marked(holder.find(tag("seg-source")))
        translated = _marked(target)
        whole = _Segment(holder, original, target)
        if marks and (translated or whole.is_copy):
            yield from (_Segment(holder, mark, translated.get(mid)) for mid, mark in marks.items())
        else:
            yield whole


@dataclass(frozen=True)
class _File:
    """A <file>, whose languages version 2 gives on the root."""

    element: Element

    def language(self, version_1: str, version_2: str) -> str | None:
        return self.element.get(version_1) or inherited(self.element, version_2)

    @property
    def source_language(self) -> str | None:
        return self.language("source-language", "srcLang")

    @property
    def target_language(self) -> str | None:
        return self.language("target-language", "trgLang")

    def units(self) -> Iterator[Element]:
        return self.element.iter(*(_sibling_tag(self.element, n) for n in ("trans-unit", "unit")))

    def segments(self, source: Source) -> Iterator[_Segment]:
        return (segment for unit in self.units() for segment in _segments(source, unit))


def _files(root: Element) -> list[_File]:
    return [_File(element) for element in root.iterchildren(_sibling_tag(root, "file"))]


def _sub_flows(parts: Parts) -> Iterator[Element]:
    """The texts inside the parts' codes, such as an image's description. The codes are given
    copies of their elements, since the source must not change."""
    for part in parts:
        if isinstance(part, Code) and len(part.content) == 1 and isinstance(part.content[0], Tag):
            tag = part.content[0]
            if tag.part == "whole" and tag.element.find("{*}sub") is not None:
                part.content[0] = Tag(copy.deepcopy(tag.element), "whole")
                yield from part.content[0].element.iterfind("{*}sub")


class _Translation:
    def __init__(self, source: Source, root: Element) -> None:
        self.source = source
        self.root = root
        texts = map(plain_text, root.iter(_sibling_tag(root, "source")))
        self.messages = Messages(source, texts)
        self.units: list[Unit] = []
        self.kept = 0
        self.drafts: list[int] = []
        self._marks: tuple[Element, dict[str, Element]] = (None, {})

    def add_file(self, file: _File, template: bool) -> None:
        first = len(self.units)
        holders = (segment.holder for segment in file.segments(self.source))
        plurals = Plurals(holders, self.source.languages[1])
        self.messages.warnings += plurals.warnings()
        for unit in file.units():
            reader = InlineReader(unit)
            target_reader = InlineReader(unit) if template else None
            for segment in _segments(self.source, unit):
                parts = reader.parts(segment.source)
                if target_reader and not segment.is_copy:  # the source may be just a key
                    parts = target_reader.parts(segment.target)
                if name_of(segment.holder) != "ignorable":
                    self._add(segment, parts, template, plurals.forms.get(segment.holder))
        language = self.source.languages[0]
        declared = file.source_language
        was_read = len(self.units) > first and not (template and file.target_language)
        if was_read and language and declared and not reads_as(declared, language):
            warning = f"the source is declared to be in {declared}, and was read as {language}"
            self.messages.warnings.append((file.element.sourceline, warning))

    def _add(self, segment: _Segment, parts: Parts, template: bool, form: Form | None) -> None:
        marked_no = inherited(segment.source, "translate") == "no"
        if not parts or (marked_no and not plain(parts).strip()):
            return
        line = segment.source.sourceline
        is_fresh = segment.state in _UNTRANSLATED and segment.is_copy
        write = partial(self._write, segment)
        if not (template or segment.is_empty or is_fresh):
            self.kept += 1
            if segment.is_draft:
                self.drafts.append(line)
        elif form:
            plural = form.plural_for(parts) if segment.is_copy else parts
            self.units += self.messages.plural_units(line, parts, plural, [(form.numbers, write)])
        else:
            self._add_units(line, parts, write)

    def _add_units(self, line: int, parts: Parts, write: Write) -> None:
        for sub in _sub_flows(parts):  # first, so that their codes are whole when they are copied
            own = InlineReader(sub).parts(sub)
            self._add_units(line, own, partial(write_parts, sub, unique_ids=False))
        self.units += self.messages.units(line, parts, write)

    def _write(self, segment: _Segment, parts: Parts) -> None:
        target = _target_of(segment.holder)
        self._set_state(segment, target)
        if target.get(XML_LANG) and self.source.languages[1]:
            target.set(XML_LANG, self.source.languages[1])
        if name_of(segment.source) == "mrk":
            target = self._mark_for(segment.source, target)
        write_parts(target, parts, unique_ids=not segment.is_version_1)

    def _mark_for(self, original: Element, target: Element) -> Element:
        """The target's counterpart of a marked segment. If that is missing, the target is laid out
        again as the source is, around the translations that it has."""
        if self._marks[0] is not target:
            self._marks = (target, _marked(target))
        existing = self._marks[1]
        if original.get("mid") not in existing:
            layout = copy.deepcopy(next(original.iterancestors("{*}seg-source")))
            for mid, mark in _marked(layout).items():
                mark.text = None
                del mark[:]
                if mid in existing:
                    existing[mid].tail = mark.tail
                    mark.getparent().replace(mark, existing[mid])
            target.text = layout.text
            target[:] = layout[:]
            self._marks = (target, _marked(target))
        return self._marks[1][original.get("mid")]

    def _set_state(self, segment: _Segment, target: Element) -> None:
        holder = segment.holder
        if not segment.is_version_1:
            holder.attrib.pop("subState", None)
            holder.set("state", "initial" if self.source.review_mark else "translated")
            if self.source.review_mark:
                holder.set("subState", _SUB_STATE)
        elif self.source.review_mark:
            target.set("state", "needs-review-translation")
            target.set("state-qualifier", "mt-suggestion")
            if holder.get("approved"):
                holder.set("approved", "no")
        elif target.get("state") in _UNTRANSLATED:
            target.set("state", "translated")

    def render(self) -> bytes:
        tree = self.root.getroottree()
        return etree.tostring(tree, encoding="UTF-8", xml_declaration=True) + b"\n"


def _target_of(holder: Element) -> Element:
    """Find the <target>, or add one, indented as the <source> is."""
    tag = partial(_sibling_tag, holder)
    target = holder.find(tag("target"))
    if target is None:
        *_, last = holder.iterchildren(tag("source"), tag("seg-source"))
        target = holder.makeelement(tag("target"))
        if space := last.get(XML_SPACE):
            target.set(XML_SPACE, space)
        before = last.getprevious()
        target.tail = last.tail
        last.tail = holder.text if before is None else before.tail
        holder.insert(holder.index(last) + 1, target)
    return target


def read_xliff(source: Source) -> Document:
    root = _load(source, LARGEST_CATALOGUE)
    translation = _Translation(source, root)
    target = source.languages[1]
    renamed = []
    for file in _files(root):
        only_copies = all(segment.is_copy for segment in file.segments(source))
        template = is_template(source, file.target_language, only_copies)
        translation.add_file(file, template)
        if template or not file.target_language:
            renamed.append(file.element)
    for element in renamed if target else []:
        if root.get("version", "").startswith("2") or root.get("srcLang"):
            root.set("trgLang", target)
        else:
            element.set("target-language", target)
    warnings = [*translation.messages.warnings, *unreviewed_warning(translation.drafts)]
    return Document(translation.units, translation.render, translation.kept, warnings)


def xliff_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """A segment without a reviewed translation gives an empty side."""
    for file in _files(_load(source, LARGEST_DOCUMENT)):
        backwards = is_backwards(source, file.source_language, file.target_language)
        for segment in file.segments(source):
            holder = segment.holder
            if name_of(holder) != "ignorable" and inherited(holder, "translate") != "no":
                usable = not (segment.is_empty or segment.is_draft)
                original = plain_text(segment.source)
                translated = plain_text(segment.target) if usable else ""
                yield (translated, original) if backwards else (original, translated)
