"""Which reader serves which file, and translating a whole document."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cubemt.documents.filling import fill, segments_of
from cubemt.documents.units import LARGEST_DOCUMENT, Source
from cubemt.errors import InputError
from cubemt.text.files import writing

if TYPE_CHECKING:
    from cubemt.translator.translator import Options, Translator

# Each reader's module and name. They load on use, since their parsers are an extra.
_DOCUMENTS = {
    "html": "html.read_html",
    "md": "markdown.read_markdown",
    "po": "po.read_po",
    "srt": "subtitles.read_srt",
    "xliff": "xliff.read_xliff",
}
_CORPORA = {"po": "po.po_pairs", "tmx": "tmx.tmx_pairs", "xliff": "xliff.xliff_pairs"}
_OTHER_EXTENSIONS = {"htm": "html", "xhtml": "html", "markdown": "md", "pot": "po", "xlf": "xliff"}


def format_of(path: Path) -> str:
    """A file's format by its extension: "text" unless it is one with a reader."""
    extension = path.suffix.lower().removeprefix(".")
    name = _OTHER_EXTENSIONS.get(extension, extension)
    return name if name in _DOCUMENTS or name in _CORPORA else "text"


def _reader(readers: dict[str, str], name: str, path: Path) -> Callable[[Source], Any]:
    if name not in readers:
        raise InputError(f"{path}: this needs one of the formats {', '.join(readers)}, not {name}")
    module, function = readers[name].split(".")
    try:
        return getattr(import_module(f"cubemt.documents.{module}"), function)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{path}: {error.name} is not installed; install cubemt's `documents` extra"
        ) from None


def read_pairs(source: Source) -> Iterator[tuple[str, str]]:
    """Yield the translations in a TMX, PO or XLIFF file, without their inline codes."""
    return _reader(_CORPORA, format_of(source.path), source.path)(source)


@dataclass(frozen=True)
class DocumentReport:
    translated: int  # units
    kept: int  # translations that the document already had
    warnings: list[tuple[int, str]]  # each with its line


def translate_document(
    translator: "Translator",
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    review_mark: bool = True,
    **options: "Unpack[Options]",
) -> DocumentReport:
    """Translate an SRT, PO, XLIFF, HTML or Markdown file to `output` or, for None, to stdout.
    Nothing is written unless all of it is."""
    path = Path(path)
    if options.get("raw"):
        raise InputError("raw translation would not keep a document's markup; use --format text")
    if path.stat().st_size > LARGEST_DOCUMENT:
        raise InputError(f"{path}: over {LARGEST_DOCUMENT >> 20} MB")
    frame = translator.frame(options.get("source"), options.get("target"))
    read = _reader(_DOCUMENTS, format or format_of(path), path)
    with writing(None if output is None else Path(output)) as out:
        document = read(Source(path, frame.languages, encoding, review_mark))
        warnings = fill(document, translator.stream(segments_of(document), **options))
        out.buffer.write(document.render())
    return DocumentReport(len(document.units), document.kept, warnings)
