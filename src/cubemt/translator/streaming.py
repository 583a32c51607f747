"""Reading ahead of a consumer, within bounds, without ever making it wait for more input."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable

from cubemt.translator.passages import Passage
from cubemt.translator.results import Translation

_CHARACTERS_PER_SEGMENT = 500  # so that text with nothing to translate also counts


def _weight(passage: Passage) -> int:
    return 1 + len(passage.spans) + len(passage.text) // _CHARACTERS_PER_SEGMENT


def stream(
    texts: Iterable[str], submit: Callable[[str], Passage], ahead: int
) -> Generator[Translation, None, None]:
    """Yield translations in order, while a thread keeps about `ahead` segments submitted."""
    changed = threading.Condition()
    pending: deque[Passage | BaseException | None] = deque()  # None ends it
    load, closed = 0, False

    def feed() -> None:
        nonlocal load
        last: BaseException | None = None
        try:
            for text in texts:
                with changed:
                    if load >= ahead:  # refill in bursts, to leave the interpreter to the workers
                        changed.wait_for(lambda: closed or load <= ahead * 3 // 4)  # noqa: B023
                    if closed:
                        return
                    pending.append(passage := submit(text))
                    load += _weight(passage)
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
                passage = pending[0]
            if isinstance(passage, BaseException):
                raise passage
            if passage is None:
                return
            yield passage.result()
            with changed:
                pending.popleft()
                load -= _weight(passage)
                changed.notify()
    finally:
        with changed:
            closed = True
            changed.notify()
            for passage in pending:
                if isinstance(passage, Passage):
                    passage.cancel()
