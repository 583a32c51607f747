"""Reading ahead of a consumer, within bounds, without ever making it wait for more input."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future

from cubemt.forking import require_process
from cubemt.guard.results import Translation
from cubemt.translator.planning import Passage

_CHARACTERS_PER_SEGMENT = 500  # so that text with nothing to translate also counts
Pending = Future[list[Translation]]  # of one passage


def _weight(passage: Passage) -> int:
    return 1 + len(passage.spans) + len(passage.source.text) // _CHARACTERS_PER_SEGMENT


def stream(
    passages: Iterable[Passage], submit: Callable[[Passage], Pending], ahead: int
) -> Generator[Translation, None, None]:
    """Yield translations in order, while a thread keeps about `ahead` segments submitted."""
    changed = threading.Condition()
    pending: deque[tuple[Pending, int] | BaseException | None] = deque()  # None ends it
    load = 0
    closed = False
    pid = os.getpid()

    def feed() -> None:
        nonlocal load
        last: BaseException | None = None
        try:
            for passage in passages:
                with changed:
                    if load >= ahead:  # refill in bursts, to leave the interpreter to the workers
                        changed.wait_for(lambda: closed or load <= ahead * 3 // 4)  # noqa: B023
                    if closed:
                        return
                    pending.append((submit(passage), weight := _weight(passage)))
                    load += weight
                    changed.notify()
        except BaseException as error:
            last = error
        with changed:
            pending.append(last)
            changed.notify()

    threading.Thread(target=feed, name="cubemt-reader", daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: pending)
                first = pending[0]
            if isinstance(first, BaseException):
                raise first
            if first is None:
                return
            yield from first[0].result()
            require_process(pid)
            with changed:
                pending.popleft()
                load -= first[1]
                changed.notify()
    finally:
        if pid == os.getpid():  # in a forked child, the lock may be held for ever
            with changed:
                closed = True
                changed.notify()
                for entry in pending:
                    if isinstance(entry, tuple):
                        entry[0].cancel()
