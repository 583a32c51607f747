"""Pairing the things of two lists by what they have in common, in linear time."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")
Keys = Callable[[T], Iterable[Hashable]]


def only(fits: Callable[[T], object], keys: Keys[T]) -> Keys[T]:
    """Keys for only the things that fit."""
    return lambda thing: keys(thing) if fits(thing) else ()


class Pairing(Generic[T]):
    """`wanted` and `written` hold what is still unpaired, of a source and of its translation."""

    def __init__(self, wanted: list[T], written: list[T]) -> None:
        self.wanted = wanted
        self.written = written

    def pair(self, keys: Keys[T], written_keys: Keys[T] | None = None) -> list[tuple[T, T]]:
        """Pair things that share a key, in their order."""
        if not (self.wanted and self.written):
            return []
        places: dict[Hashable, deque[int]] = defaultdict(deque)
        for place, thing in enumerate(self.written):
            for key in (written_keys or keys)(thing):
                places[key].append(place)
        pairs = []
        unpaired = []
        taken: set[int] = set()
        for thing in self.wanted:
            queues = [places[key] for key in keys(thing)]
            for queue in queues:
                while queue and queue[0] in taken:
                    queue.popleft()
            if firsts := [queue[0] for queue in queues if queue]:
                taken.add(min(firsts))
                pairs.append((thing, self.written[min(firsts)]))
            else:
                unpaired.append(thing)
        self.wanted = unpaired
        self.written = [thing for place, thing in enumerate(self.written) if place not in taken]
        return pairs
