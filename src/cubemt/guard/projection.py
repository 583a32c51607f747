"""Finding the stretch of a translation that matches a stretch of its source."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import regex

from cubemt.guard.results import Link
from cubemt.text.edits import Edit, Edited
from cubemt.text.scripts import SPACED_LETTER
from cubemt.text.sentences import trimmed
from cubemt.text.vocabulary import Span

_UNIT = regex.compile(rf"{SPACED_LETTER}+(?:['’.,]{SPACED_LETTER}+)*|(?=\S)\X", regex.V1)
_WORD = regex.compile(r"\w")
_TIE_BREAK = 1e-5  # for each character between a word and where it was expected


@dataclass
class Wrapper:
    """Some of the source, with the codes around it. A code that is None is in another segment."""

    start: int
    end: int
    before: str | None = None
    after: str | None = None
    children: list["Wrapper"] = field(default_factory=list)
    link: bool = False
    source: str = ""
    whole: bool = False  # whether it wraps all the source

    @property
    def complete(self) -> bool:
        return self.before is not None and self.after is not None

    @cached_property
    def units(self) -> frozenset[str]:
        return frozenset(_UNIT.findall(self.source))

    def move(self, edited: Edited) -> None:
        if self.start == self.end:
            self.start = self.end = edited.forwards(self.start, self.start + 1)[0]
        else:
            self.start, self.end = trimmed(edited.text, *edited.forwards(self.start, self.end))
        self.source = edited.text[self.start : self.end]
        self.whole = self.source == edited.text.strip()
        for child in self.children:
            child.move(edited)


class Projection:
    def __init__(self, output: str, links: Sequence[Link], stand_ins: Collection[str]) -> None:
        self.output = output
        self.links = links
        self.stand_ins = stand_ins
        self.emptied = 0  # how many pairs have words in the source, and found none here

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
        if not _WORD.match(unit[0]):
            return 0.1 if vote > 0 and unit[0] in wrapper.source else -0.1
        if unit[0] not in wrapper.units:
            return vote
        # A word that was copied, and is written once, says more than attention does.
        copies = sum(other[0] == unit[0] for other in self.units)
        is_name = len(unit[0]) > 1 and not unit[0].islower()
        return vote + (1.2 if copies == 1 and is_name else 0.5)

    def _best_run(self, wrapper: Wrapper, free: Sequence[int]) -> range:
        """The run of free units that matches a wrapper best; empty if there is none."""
        if wrapper.whole or not free:
            return range(free[0], free[-1] + 1) if free else range(0)
        from_start = wrapper.before is None and wrapper.after is not None
        to_end = wrapper.after is None and wrapper.before is not None
        needs_word = wrapper.complete and bool(_WORD.search(wrapper.source))
        if wrapper.complete:  # it may not take in a placeholder, which could hide another pair
            foreign = {*self.stand_ins} - wrapper.units
            free = [index for index in free if self.units[index][0] not in foreign]
        expected = self.after(wrapper.start)
        best = range(0)
        best_sum = -1e9
        first = 0
        running = -1.0
        has_word = False
        for place, index in enumerate(free):
            if place == 0 or free[place - 1] != index - 1 or (running <= 0 and not from_start):
                first = index
                running = 0.0
                has_word = False
            unit = self.units[index]
            running += self._affinity(wrapper, unit) - _TIE_BREAK * abs(unit.start() - expected)
            has_word = has_word or bool(_WORD.match(unit[0]))
            allowed = (has_word or not needs_word) and (not to_end or index == free[-1])
            if allowed and running > best_sum:
                best = range(first, index + 1)
                best_sum = running
        # Emphasis may be a word off, but a link on other words would mislead.
        return range(0) if needs_word and wrapper.link and best_sum < 0 else best

    def span(self, wrapper: Wrapper) -> Span:
        run = self._best_run(wrapper, range(len(self.units)))
        return (self.units[run[0]].start(), self.units[run[-1]].end()) if run else (0, 0)

    def after(self, position: int) -> int:
        """The end of the word that translates the last one before a place in the source."""
        earlier = [link for link in self.links if link.source_end <= position]
        if not earlier:
            return 0
        end = max(earlier, key=lambda link: (link.source_end, link.target_end)).target_end
        return next((unit.end() for unit in self.units if unit.end() >= end), len(self.output))

    def tags(self, wrappers: Sequence[Wrapper]) -> list[Edit]:
        """Place every code, in the order of writing. Pairs nest as they did, and never cross."""
        if not wrappers:
            return []
        return self._place(wrappers, range(len(self.units)), 0, len(self.output))

    def _place(self, wrappers: Sequence[Wrapper], room: range, start: int, end: int) -> list[Edit]:
        free = [*room]
        placed = []
        # Pairs that continue in other segments choose first, since they must keep to the edges.
        for wrapper in sorted(wrappers, key=lambda wrapper: wrapper.complete):
            run = self._best_run(wrapper, free) if wrapper.source else range(0)
            free = [index for index in free if index not in run]
            if run:
                first, last = self.units[run[0]].start(), self.units[run[-1]].end()
            elif wrapper.complete:
                first = last = min(max(self.after(wrapper.start), start), end)
                if _WORD.search(wrapper.source):
                    self.emptied += 1
            else:
                first = last = start if wrapper.before is None else end
            first = start if wrapper.before is None else first
            last = end if wrapper.after is None else last
            inner = self._place(wrapper.children, run, first, last)
            order = (wrapper.before is not None, wrapper.after is None, first, last)
            group = [
                (first, first, wrapper.before or ""),
                *inner,
                (last, last, wrapper.after or ""),
            ]
            placed.append((order, group))
        edits = []
        floor = start
        for _, group in sorted(placed, key=lambda entry: entry[0]):
            for at, _, tag in group:
                floor = max(floor, at)
                edits.append((floor, floor, tag))
        return edits
