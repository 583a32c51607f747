"""Reading text, and replacing files whole or not at all."""

import codecs
import gzip
import io
import os
import re
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import TextIO

import webencodings

from cubemt.errors import InputError

LONGEST_LINE = 1_000_000  # characters
LARGEST_TEXT = 100 * 2**20  # bytes, of a file that is read whole
_LONE_CR = re.compile(r"\r(?![\r\n])")
_DESCRIPTOR = re.compile(r"/dev/(?:stdout|stderr|fd/\d+)")

# Decoders work a block ahead, so an exception could not name the line. This mark can.
_UNDECODABLE = "\udfff"
codecs.register_error("cubemt.mark", lambda error: (_UNDECODABLE, error.end))


def undecodable(name: str, line: int, encoding: str, option: str = "--encoding") -> InputError:
    advice = f"name the file's encoding with {option}"
    return InputError(f"{name}, line {line}: not valid {encoding}; {advice}")


def unknown_encoding(encoding: str, option: str = "--encoding") -> InputError:
    return InputError(f"{option}: {encoding!r} is not a known text encoding")


@contextmanager
def reading(path: Path | None) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open the bytes of a file, a .gz file or (for None) stdin."""
    try:
        if path and path.suffix.lower() == ".gz":
            with gzip.open(path) as packed:
                yield packed
        else:
            with open(path or 0, "rb", closefd=path is not None) as plain:
                yield plain
    except (EOFError, UnicodeError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path or 'stdin'}: {error}") from None


def _encoding_of(name: str, start: bytes, encoding: str, option: str) -> str:
    """The encoding that a BOM at the `start` of a file names, or else `encoding`."""
    try:
        "".encode(encoding)  # unlike a lookup, this refuses codecs such as base64
    except (LookupError, ValueError):
        raise unknown_encoding(encoding, option) from None
    codec = codecs.lookup(encoding)
    if codec.name.startswith("utf-32"):  # its BOM begins with UTF-16's
        return encoding
    text, found = webencodings.decode(start[:4], webencodings.Encoding(encoding, codec), "ignore")
    if "\0" in text:  # a wider encoding can pass for this one, with NULs between its letters
        raise undecodable(name, 1, found.name, option)
    return found.name


def read_start(path: Path) -> bytes:
    """The first bytes of a file or of a .gz file's content, by which to tell its format."""
    with reading(path) as binary:
        return binary.read(256)


def read_text(path: Path, encoding: str = "utf-8", limit: int = LARGEST_TEXT) -> str:
    """Decode a file or a .gz file by its BOM, or else by `encoding`. Line ends stay, and so does
    the BOM, as U+FEFF. The file may unpack to `limit` bytes."""
    with reading(path) as binary:
        content = binary.read(limit + 1)
        if len(content) > limit:
            raise InputError(f"{path}: over {limit / 2**20:g} MB")
        encoding = _encoding_of(str(path), content, encoding, "--encoding")
        try:
            return content.decode(encoding)
        except UnicodeDecodeError as error:
            before = content[: error.start].decode(encoding, "replace")
            raise undecodable(str(path), len(re.split(r"\r\n?|\n", before)), encoding) from None


def read_lines(
    path: Path | None, encoding: str = "utf-8", option: str = "--encoding"
) -> Iterator[str]:
    """Yield the lines of a file, a .gz file or (for None) stdin, decoded by its BOM or else by
    `encoding`, which the user names with `option`."""
    name = str(path or "stdin")
    with reading(path) as binary:
        encoding = _encoding_of(name, binary.peek(4), encoding, option)
        with io.TextIOWrapper(binary, encoding, "cubemt.mark", newline="\n") as stream:
            for number, line in enumerate(_lines(stream, may_wait=path is not None), 1):
                if _UNDECODABLE in line:
                    raise undecodable(name, number, encoding, option)
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{name}, line {number}: over {LONGEST_LINE:,} characters")
                yield line


def _lines(stream: TextIO, may_wait: bool) -> Iterator[str]:
    """LF and CRLF end a line. So does CR in a text that starts with more of them than of LFs;
    elsewhere it is a stray, and must not shift the lines. Only `may_wait` allows reading past
    the first LF before a line is given. An over-long line is cut short, and is the last."""
    start = stream.readline(LONGEST_LINE + 3).removeprefix("\ufeff")
    if may_wait and _LONE_CR.search(start):
        start += stream.read(LONGEST_LINE)
    undecided = not may_wait and start.endswith("\n")
    by_cr = not undecided and len(_LONE_CR.findall(start)) > start.count("\n")
    rest = ""
    for piece in chain([start], iter(partial(stream.readline, LONGEST_LINE), "")):
        text = (rest + piece).replace("\r\n", "\n")
        if by_cr:  # a last CR may yet turn out to be half of a CRLF
            text = text[:-1].replace("\r", "\n") + text[-1:]
        *lines, rest = text.split("\n")
        yield from lines
        if len(rest) > LONGEST_LINE + 1:
            break
    if rest:
        yield rest.removesuffix("\r")


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"expected text, not {type(text).__name__}")
    if len(text) > LONGEST_LINE:
        raise InputError(f"a text has over {LONGEST_LINE:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"a text has half a surrogate pair at character {error.start}") from None


def in_parallel(sides: Mapping[str, Iterable[str]]) -> Iterator[tuple[str, ...]]:
    """Zip named texts line by line. If their lengths differ, the error gives every count."""
    counts = dict.fromkeys(sides, 0)
    for lines in zip_longest(*sides.values()):
        for name, line in zip(counts, lines, strict=True):
            if line is not None:
                counts[name] += 1
        if None not in lines:
            yield lines
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {lines}" for name, lines in counts.items())
        raise InputError(f"line counts differ: {listed}")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Blame the user's path for a fault with a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    target = path.resolve()
    temporary = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.partial")
    with _naming(path):
        temporary.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def is_replaceable(path: Path) -> bool:
    """Pipes, devices and open descriptors are not."""
    return not _DESCRIPTOR.fullmatch(str(path)) and (path.is_file() or not path.exists())


@contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
    """Open a file, a .gz file or (for None) stdout for UTF-8 text. A file appears when whole.
    Until then it has no name, so that not even a kill leaves anything behind."""
    if path is None or not is_replaceable(path):
        with open(
            path or 1, "a" if path else "w", 1, "utf-8", newline="", closefd=path is not None
        ) as stream:
            yield stream
        return
    with ExitStack() as stack:
        with _naming(path):
            spool = stack.enter_context(tempfile.TemporaryFile(dir=path.resolve().parent))
        yield stack.enter_context(io.TextIOWrapper(spool, "utf-8", newline="", write_through=True))
        spool.seek(0)
        with replacing(path) as temporary:
            packed = path.suffix.lower() == ".gz"
            with gzip.open(temporary, "wb") if packed else temporary.open("wb") as file:
                shutil.copyfileobj(spool, file)
