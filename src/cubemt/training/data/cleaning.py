"""Leaving out the pairs that would mislead a model, or flatter its development scores."""

import hashlib
import sqlite3
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cubemt.text.languages import short_code
from cubemt.training.data.pairs import Pair, Parallel

IN_DEVELOPMENT = "in the development set"
_CACHE_KIB = 64 << 10


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@contextmanager
def _noting_repeats(scratch: Path) -> Iterator[Callable[[Pair], bool]]:
    """Yield a test of whether it has met a pair before. The hashes spill over onto the disk."""

    def is_repeat(pair: Pair) -> bool:
        digest = hashlib.blake2s("\n".join(pair).encode(), digest_size=12).digest()
        return not database.execute("INSERT OR IGNORE INTO met VALUES (?)", (digest,)).rowcount

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        address = f"{Path(folder, 'pairs').resolve().as_uri()}?nolock=1"  # NFS may have no locks
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                database.executescript(
                    f"PRAGMA cache_size = -{_CACHE_KIB};"
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                    "CREATE TABLE met (digest BLOB PRIMARY KEY) WITHOUT ROWID;"
                )
                yield is_repeat
        except sqlite3.OperationalError as error:  # such as a full disk
            raise OSError(f"{scratch.parent}: {error}") from None


class Cleaned:
    """A corpus without development sources, untranslated copies and duplicates."""

    def __init__(self, corpus: Parallel, development: Iterable[Pair], scratch: Path) -> None:
        self.corpus = corpus
        self.scratch = scratch
        self.development_sources = {_folded(source) for source, _ in development}
        source, target = map(short_code, corpus.languages)
        self.same_language = source == target  # as from en-US to en-GB, where most text stays

    def _is_copy(self, source: str, target: str) -> bool:
        return source == target and not self.same_language and any(map(str.isalpha, source))

    def read(self, skipped: Counter[str]) -> Iterator[Pair]:
        with _noting_repeats(self.scratch) as is_repeat:
            for pair in self.corpus.read(skipped):
                if self.development_sources and _folded(pair[0]) in self.development_sources:
                    skipped[IN_DEVELOPMENT] += 1
                elif self._is_copy(*pair):
                    skipped["untranslated"] += 1
                elif is_repeat(pair):
                    skipped["duplicate"] += 1
                else:
                    yield pair


def list_skipped(skipped: Counter[str]) -> str:
    counts = (f"{number:,} {reason}" for reason, number in sorted(skipped.items()))
    return f"skipped {', '.join(counts) or 'none'}"
