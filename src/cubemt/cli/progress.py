"""What commands show on stderr."""

import sys
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import TypeVar

from cubemt.text.files import read_lines

Item = TypeVar("Item")


def say(message: str) -> None:
    print(f"cubemt: {message}", file=sys.stderr)


def with_progress(
    items: Iterable[Item], source: Path | None, encoding: str, output: Path | None
) -> Generator[Item, None, None]:
    """Yield one item for each line of `source`, under a bar if a terminal is free to show one."""
    typing = source is None and sys.stdin.isatty()
    if typing or not sys.stderr.isatty() or (output is None and sys.stdout.isatty()):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    total = sum(1 for _ in read_lines(source, encoding)) if source and source.is_file() else None
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console = Console(stderr=True)
    with Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False) as bar:
        task = bar.add_task("Lines", total=total)
        for item in items:
            yield item
            bar.advance(task)
