"""Reading lines of text, and replacing files whole or not at all."""

import codecs
import gzip
import io
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count, zip_longest
from pathlib import Path
from typing import TextIO

from cubemt.errors import InputError

LONGEST_LINE = 1_000_000  # characters
_DESCRIPTOR = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)")

# Decoders work a block ahead, so an exception could not name the line. This mark can.
_UNDECODABLE = "\udfff"
codecs.register_error("cubemt.mark", lambda error: (_UNDECODABLE, error.end))


def undecodable(name: str, line: int, encoding: str) -> InputError:
    advice = "name the file's encoding with --encoding"
    return InputError(f"{name}, line {line}: not valid {encoding}; {advice}")


def unknown_encoding(encoding: str) -> InputError:
    return InputError(f"--encoding: {encoding!r} is not a known text encoding")


def read_lines(path: Path | None, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the lines of a file, a .gz file or (for None) stdin. Only LF and CRLF end a line."""
    name = "stdin" if path is None else str(path)
    opener = gzip.open if name.lower().endswith(".gz") else open
    try:
        with (
            open(0, "rb", closefd=False) if path is None else opener(path, "rb") as binary,
            io.TextIOWrapper(binary, encoding, "cubemt.mark", newline="\n") as stream,
        ):
            for number in count(1):
                line = stream.readline(LONGEST_LINE + 3)
                if not (line := line.removeprefix("\ufeff") if number == 1 else line):
                    return
                if _UNDECODABLE in line:
                    raise undecodable(name, number, encoding)
                line = line.removesuffix("\r\n").removesuffix("\n")
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{name}, line {number}: over {LONGEST_LINE:,} characters")
                yield line
    except LookupError:
        raise unknown_encoding(encoding) from None
    except (EOFError, UnicodeError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: {error}") from None


def in_parallel(sides: Mapping[str, Iterable[str]]) -> Iterator[tuple[str, ...]]:
    """Zip named texts line by line. If their lengths differ, the error gives every count."""
    counts = dict.fromkeys(sides, 0)
    for lines in zip_longest(*sides.values()):
        for name, line in zip(counts, lines, strict=True):
            counts[name] += line is not None
        if None not in lines:
            yield lines
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {lines}" for name, lines in counts.items())
        raise InputError(f"line counts differ: {listed}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.partial")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
    """Open a file, a .gz file or (for None) stdout for UTF-8 text. A file appears when whole."""
    # Pipes, devices and open descriptors cannot be replaced.
    if path is None or _DESCRIPTOR.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        with open(
            path or 1, "a" if path else "w", 1, "utf-8", newline="", closefd=path is not None
        ) as stream:
            yield stream
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        replacing(path) as temporary,
        opener(temporary, "wt", encoding="utf-8", newline="") as stream,
    ):
        yield stream
