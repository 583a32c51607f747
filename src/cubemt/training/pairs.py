"""Reading sentence pairs from the files that users have."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubemt.documents.formats import format_of, read_pairs
from cubemt.documents.units import Source
from cubemt.errors import InputError
from cubemt.text.files import in_parallel, read_lines

Pair = tuple[str, str]


@dataclass(frozen=True)
class Parallel:
    """Source files and their target files or, with no target files, files of pairs."""

    sources: Sequence[Path]
    targets: Sequence[Path]
    languages: Pair
    encoding: str

    def __post_init__(self) -> None:
        if self.targets and len(self.targets) != len(self.sources):
            raise InputError(
                f"there are {len(self.sources)} source files and {len(self.targets)} target files"
            )
        for path in (*self.sources, *self.targets):
            if not path.is_file():
                reason = (
                    "training reads it twice, so it must be a file"
                    if path.exists()
                    else "no such file"
                )
                raise InputError(f"{path}: {reason}")

    def fingerprint(self) -> str:
        """Identify the files by their content, wherever they lie."""
        whole = hashlib.sha256()
        for path in (*self.sources, *self.targets):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()

    def read(self, skipped: Counter[str]) -> Iterator[Pair]:
        """Yield the pairs with text on both sides, with white space evened out."""
        for source, target in self._raw(skipped):
            source, target = " ".join(source.split()), " ".join(target.split())
            if source and target:
                yield source, target
            else:
                skipped["empty"] += 1

    def _raw(self, skipped: Counter[str]) -> Iterator[Sequence[str]]:
        for index, source in enumerate(self.sources):
            if not self.targets:
                bilingual = Source(source, self.languages, self.encoding)
                yield from (
                    self._table(source, skipped)
                    if format_of(source) == "text"
                    else read_pairs(bilingual)
                )
                continue
            target = self.targets[index]
            names = (str(source), f"{target}{' again' * (source == target)}")
            lines = (read_lines(path, self.encoding) for path in (source, target))
            yield from in_parallel(dict(zip(names, lines, strict=True)))

    def _table(self, path: Path, skipped: Counter[str]) -> Iterator[Sequence[str]]:
        """Yield the first two columns. A row with a stray tab would be misread, so rows must
        have as many columns as most of the first thousand do."""
        widths = Counter(
            line.count("\t") + 1
            for line, _ in zip(read_lines(path, self.encoding), range(1000), strict=False)
            if line.strip()
        )
        width = max(widths, key=widths.__getitem__, default=2)
        if width < 2:
            raise InputError(f"{path} is not tab-separated; name its translations with --target")
        for line in read_lines(path, self.encoding):
            cells = line.split("\t")
            if len(cells) == width:
                yield _unquoted(cells[0]), _unquoted(cells[1])
            else:
                skipped["malformed" if line.strip() else "empty"] += 1


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting of a cell that holds quotation marks."""
    inner = cell[1:-1]
    quoted = cell == f'"{inner}"' and '""' in inner and '"' not in inner.replace('""', "")
    return inner.replace('""', '"') if quoted else cell
