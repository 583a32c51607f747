"""Finding the stretch of a translation that matches a stretch of its source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import regex

from cubemt.text.edits import Edit, Edited
from cubemt.text.protected import SPACED_LETTER
from cubemt.text.sentences import trimmed
from cubemt.text.vocabulary import Span
from cubemt.translator.results import Link

_UNIT = regex.compile(rf"{SPACED_LETTER}+(?:[-'’.,]{SPACED_LETTER}+)*|\S", regex.V1)


@dataclass
class Wrapper:
    """Some of the source, with the tags around it. A missing tag is in another segment."""

    start: int
    end: int
    before: str = ""
    after: str = ""
    children: list["Wrapper"] = field(default_factory=list)
    source: str = ""
    whole: bool = False  # whether it wraps all the source

    def move(self, edited: Edited) -> None:
        self.start, self.end = trimmed(edited.text, *edited.forwards(self.start, self.end))
        self.source = edited.text[self.start : self.end]
        self.whole = self.source == edited.text.strip()
        for child in self.children:
            child.move(edited)


class Projection:
    def __init__(self, output: str, links: Sequence[Link]) -> None:
        self.output, self.links = output, links

    @cached_property
    def units(self) -> list[regex.Match[str]]:
        return [*_UNIT.finditer(self.output)]

    def _affinity(self, wrapper: Wrapper, unit: regex.Match[str]) -> float:
        """About -1 to 1: how much of a word aligns inside a wrapper. Punctuation counts little."""
        start, end = unit.span()
        vote = 0.1 + sum(
            (min(end, link.target_end) - max(start, link.target_start))
            / (end - start)
            * (1 if link.source_start < wrapper.end and link.source_end > wrapper.start else -1)
            for link in self.links
            if link.target_start < end and link.target_end > start
        )
        if unit[0][0].isalnum():
            return vote + 0.5 * (unit[0] in wrapper.source.split())
        return 0.1 if vote > 0 and unit[0] in wrapper.source else -0.1

    def _best_run(self, wrapper: Wrapper, free: Sequence[int]) -> range:
        """The run of free units that matches a wrapper best; empty if there is none."""
        if wrapper.whole or not free:
            return range(free[0], free[-1] + 1) if free else range(0)
        best, best_sum, first, running = range(0), -1e9, 0, -1.0
        opened, closed = (
            bool(wrapper.after and not wrapper.before),
            bool(wrapper.before and not wrapper.after),
        )
        for place, index in enumerate(free):
            if place == 0 or free[place - 1] != index - 1 or (running <= 0 and not opened):
                first, running = index, 0.0
            running += self._affinity(wrapper, self.units[index])
            if running > best_sum and (not closed or index == free[-1]):
                best, best_sum = range(first, index + 1), running
        return best

    def span(self, wrapper: Wrapper) -> Span:
        run = self._best_run(wrapper, range(len(self.units)))
        return (self.units[run[0]].start(), self.units[run[-1]].end()) if run else (0, 0)

    def tags(self, wrappers: Sequence[Wrapper]) -> list[Edit]:
        """Place every tag, in the order of writing. Pairs nest as they did, and never cross."""
        if not wrappers:
            return []
        return self._place(wrappers, range(len(self.units)), 0, len(self.output))

    def _place(self, wrappers: Sequence[Wrapper], room: range, start: int, end: int) -> list[Edit]:
        free, placed = [*room], []
        # Tags that continue in other segments choose first, since they must keep to the edges.
        for wrapper in sorted(wrappers, key=lambda wrapper: bool(wrapper.before and wrapper.after)):
            run = self._best_run(wrapper, free) if wrapper.source else range(0)
            free = [index for index in free if index not in run]
            if run:
                first, last = self.units[run[0]].start(), self.units[run[-1]].end()
            else:  # it wraps nothing, so it keeps to the nearer edge
                first = last = (
                    start if not wrapper.before or (wrapper.after and not wrapper.start) else end
                )
            first, last = first if wrapper.before else start, last if wrapper.after else end
            inner = self._place(wrapper.children, run, first, last)
            order = (bool(wrapper.before), not wrapper.after, first, last)
            placed.append(
                (order, [(first, first, wrapper.before), *inner, (last, last, wrapper.after)])
            )
        edits, floor = [], start
        for _, group in sorted(placed, key=lambda entry: entry[0]):
            for at, _, tag in group:
                edits.append((floor := max(floor, at), floor, tag))
        return edits
