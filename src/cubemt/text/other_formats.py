"""Refusing, by name, a file that would be misread as plain lines or as a table."""

import re
from pathlib import Path

from cubemt.errors import InputError
from cubemt.text.files import read_start

# None of these is the code of a language in CLDR, since corpora have such extensions as `.ts`.
_EXTENSIONS = {
    *("xls", "xlsx", "xlsm", "xlsb", "ods", "numbers", "doc", "docx", "odt", "rtf", "pdf"),
    *("parquet", "arrow", "feather", "sqlite", "db", "json", "jsonl", "ndjson", "yaml", "yml"),
    *("tbx", "tmx", "xlf", "xliff", "sdltb", "sdltm", "sdlxliff", "po", "pot"),
    *("xml", "sgm", "sgml", "html", "htm", "srt", "vtt"),
    *("zip", "tar", "tgz", "bz2", "xz", "zst", "7z"),
}
_SIGNATURES = {
    "ZIP or Office": rb"PK\x03\x04",
    "Office": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "PDF": rb"%PDF-",
    "gzip": rb"\x1f\x8b",
    "XML": rb"(\xef\xbb\xbf)?\s*<(\?xml|tmx|martif|tbx|xliff|refset|srcset|tstset)\b",
    "JSON": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"\n]*"\s*:',
}


def refuse_other_formats(path: Path, wanted: str) -> None:
    """Go by the extension, and then by how the file starts. `wanted` says what would do."""
    unpacked = Path(path.name.lower().removesuffix(".gz"))
    extension = unpacked.suffix.removeprefix(".")
    if extension in _EXTENSIONS:
        name = extension.upper()
    else:
        start = read_start(path) if path.is_file() else b""  # a pipe can be read only once
        name = next((name for name, mark in _SIGNATURES.items() if re.match(mark, start)), "")
    if name:
        raise InputError(f"{path}: {name} files are not read here; give {wanted}")
