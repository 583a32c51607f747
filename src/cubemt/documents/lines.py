"""Plain text, which streams: one line out for each line in."""

import json
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from functools import partial
from itertools import accumulate
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Unpack

from cubemt.documents.journal import resumable
from cubemt.guard.results import Alternative, Link, Translation
from cubemt.guard.segment import Segment
from cubemt.text.files import read_lines, writing
from cubemt.text.wrapped import Unwrapper, group_lines

if TYPE_CHECKING:
    from cubemt.translator.options import Options
    from cubemt.translator.translator import Translator

_PATIENCE = 0.1  # seconds for which a pipe's line, stopped in mid-sentence, waits for the next
# JSON allows these in a string, but some readers end a line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def _group_arriving(lines: Iterator[str]) -> Iterator[list[str]]:
    """Group lines from a pipe or a terminal, whose writer may be waiting for an answer."""
    unwrapper = Unwrapper()
    arrived: SimpleQueue[str | BaseException | None] = SimpleQueue()

    def fetch() -> None:
        try:
            arrived.put(next(lines, None))
        except BaseException as error:
            arrived.put(error)

    while True:
        if unwrapper.waiting:
            threading.Thread(target=fetch, name="cubemt-reader", daemon=True).start()
        else:
            fetch()
        try:
            line = arrived.get(timeout=_PATIENCE)
        except Empty:
            yield from unwrapper.finish()
            line = arrived.get()
        if not isinstance(line, str):
            yield from unwrapper.finish()
            if line is None:
                return
            raise line
        yield from unwrapper.add(line)


def _sources(path: Path | None, encoding: str, unwrap: bool) -> Iterable[str | Segment]:
    lines = read_lines(path, encoding)
    if not unwrap:
        return lines
    groups = (
        group_lines(lines) if (path or Path("/dev/stdin")).is_file() else _group_arriving(lines)
    )
    return (group[0] if len(group) == 1 else Segment.of_lines(group) for group in groups)


def _by_line(source: str, translation: Translation) -> Iterator[Translation]:
    """Divide the translation of several lines. The first has the warnings and the token count."""
    sources = source.split("\n")
    texts = translation.text.split("\n")
    source_starts = [0, *accumulate(len(line) + 1 for line in sources)]
    target_starts = [0, *accumulate(len(line) + 1 for line in texts)]
    for index, text in enumerate(texts):
        left, right = source_starts[index], target_starts[index]
        moved = (
            Link(a - left, b - left, c - right, d - right) for a, b, c, d in translation.alignment
        )
        yield Translation(
            text,
            translation.score,
            [Alternative(o.text.split("\n")[index], o.score) for o in translation.alternatives],
            [
                link
                for link in moved
                if min(link) >= 0
                and link.source_end <= len(sources[index])
                and link.target_end <= len(text)
            ],
            translation.warnings if index == 0 else [],
            translation.tokens if index == 0 else 0,
        )


def _as_json(number: int, translation: Translation) -> str:
    record = json.dumps({"line": number, **asdict(translation)}, ensure_ascii=False)
    return record.translate(_LINE_BREAKS)


def translate_lines(
    translator: "Translator",
    path: Path | None,
    output: Path | None,
    encoding: str,
    *,
    unwrap: bool = True,
    as_json: bool = False,
    **options: "Unpack[Options]",
) -> Generator[list[str], None, None]:
    """Translate a file or stdin to a file or stdout, yielding each line's warnings as it is
    written. The output appears once this is exhausted."""
    wrapped: deque[str] = deque()  # the sources of several lines that are being translated

    def sources() -> Iterator[str | Segment]:
        for source in _sources(path, encoding, unwrap and not options.get("raw")):
            if isinstance(source, Segment):
                wrapped.append(source.text)
            yield source

    signature = f"{translator.signature(**options)} {as_json}"
    stream = partial(translator.stream, align=as_json, **options)
    number = 0
    with (
        resumable(output, signature, stream) as translate,
        writing(output) as out,
        closing(translate(sources())) as translations,
    ):
        for whole in translations:
            for line in _by_line(wrapped.popleft(), whole) if "\n" in whole.text else [whole]:
                number += 1
                out.write(f"{_as_json(number, line) if as_json else line.text}\n")
                yield line.warnings
