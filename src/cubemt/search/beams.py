"""Every sentence's hypotheses: which are alive, which have finished, and what they say.

A hypothesis is a cell of the trail, which holds its last word and points at the cell before.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.models.layout import Indices
from cubemt.search.allocator import RowAllocator, enlarged
from cubemt.search.options import Request, SearchOptions
from cubemt.search.picking import ANY_WORD, CONSTRAINED, NOT_THE_END, Picks, Scores, shrinks

# Columns of the table of slots, of the trail, and of the trail's scores.
POSITION, LIMIT, FORCED, EXACT, GUIDED, _WANTED, FINISHED, _ALIVE = range(8)
_EARLIER, _WORD, _NODE, _LENGTH = range(4)
_TOTAL, _RANKED = range(2)


@dataclass(frozen=True)
class Live:
    """The live hypotheses: a sentence's are adjacent, best first."""

    slots: Indices
    cells: Indices  # or -1 before the first word
    words: Indices  # the last word, which `nodes` has not yet read
    nodes: Indices
    scores: Scores


@kernel
def _rules(table: Indices, forced: Indices, slots: Indices, end: int, rules: Indices) -> None:
    for index in range(len(slots)):
        slot = slots[index]
        position = table[slot, POSITION]
        if position < table[slot, FORCED]:
            rules[index] = forced[slot, position]
        elif table[slot, GUIDED]:
            rules[index] = CONSTRAINED
        elif table[slot, EXACT]:
            rules[index] = NOT_THE_END if position + 1 < table[slot, LIMIT] else end
        else:
            rules[index] = ANY_WORD


@routine
def _finish(endings: Indices, count: int, cell: int, scores: Scores) -> int:
    """Put a cell in a sentence's ranked list, if it belongs there. Return the list's length."""
    at = count
    while at and scores[cell, _RANKED] > scores[endings[at - 1], _RANKED]:
        if at < len(endings):
            endings[at] = endings[at - 1]
        at -= 1
    if at < len(endings):
        endings[at] = cell
    return min(count + 1, len(endings))


@kernel
def _settle(
    slots: Indices,  # this and the next five describe each new cell
    cells: Indices,
    earlier: Indices,
    words: Indices,
    nodes: Indices,
    totals: Scores,
    trail: Indices,
    scores: Scores,
    table: Indices,
    endings: Indices,
    end: int,
    length_penalty: float,
    shrinking: bool,
    stops_early: bool,
    going: NDArray[np.bool_],
) -> None:
    """Write the new cells, finish those that end or layout their limit, and mark the rest."""
    first = 0
    while first < len(cells):
        slot, last = slots[first], first
        length, count, guided = table[slot, POSITION], table[slot, FINISHED], table[slot, GUIDED]
        divisor, best_going = float(length) ** length_penalty, -np.inf
        while last < len(cells) and slots[last] == slot:
            cell = cells[last]
            trail[cell, _EARLIER], trail[cell, _WORD] = earlier[last], words[last]
            trail[cell, _NODE], trail[cell, _LENGTH] = nodes[last], length
            scores[cell, _TOTAL], scores[cell, _RANKED] = totals[last], totals[last] / divisor
            if words[last] == end:
                count = _finish(endings[slot], count, cell, scores)
            else:
                best_going = max(best_going, scores[cell, _RANKED])
            last += 1
        at_limit = length >= table[slot, LIMIT]
        if at_limit and not (count and (shrinking or guided)):  # these cut one off as a last resort
            for row in range(first, last):
                if words[row] != end:
                    count = _finish(endings[slot], count, cells[row], scores)
        hopeful = guided or count < endings.shape[1]  # a guide prunes for itself
        if not (hopeful or stops_early):
            hopeful = best_going > scores[endings[slot, count - 1], _RANKED]
        for row in range(first, last):
            going[row] = hopeful and not at_limit and words[row] != end
            table[slot, _ALIVE] += going[row]
        table[slot, FINISHED], first = count, last


@kernel
def _spell(trail: Indices, cells: Indices, spelt: Indices) -> None:
    """Write each cell's words and the nodes that chose them: [words | nodes, cells, length]."""
    for index in range(len(cells)):
        cell = cells[index]
        while cell >= 0:
            position = trail[cell, _LENGTH] - 1
            spelt[0, index, position] = trail[cell, _WORD]
            spelt[1, index, position] = trail[cell, _NODE]
            cell = trail[cell, _EARLIER]


class Beams:
    def __init__(self, start: int, end: int, options: SearchOptions) -> None:
        self.start, self.end, self.options = start, end, options
        self.table = np.zeros((0, _ALIVE + 1), np.int64)
        self.forced = np.zeros((0, 0), np.int64)  # [slots, most forced tokens]
        self.endings = np.zeros((0, options.beam), np.int64)  # each slot's finished cells, ranked
        self.cells = RowAllocator()
        self.trail, self.scores = np.zeros((0, _LENGTH + 1), np.int64), np.zeros((0, 2))
        none = np.zeros(0, np.int64)
        self.live = Live(none, none, none, none, np.zeros(0))

    def admit(self, slots: Indices, requests: Sequence[Request]) -> None:
        size, count = slots.max() + 1, len(slots)
        self.table, self.endings = (enlarged(part, [size]) for part in (self.table, self.endings))
        self.table[slots] = 0
        self.table[slots, LIMIT : _WANTED + 1] = [
            (own.limit, len(own.forced), own.exact, bool(own.constraints), own.wanted)
            for own in requests
        ]
        self.forced = enlarged(self.forced, [size, self.table[slots, FORCED].max()])
        for index in self.table[slots, FORCED].nonzero()[0]:
            self.forced[slots[index], : len(requests[index].forced)] = requests[index].forced
        nothing = np.full(count, -1)
        new = (slots, nothing, np.full(count, self.start), nothing, np.zeros(count))
        self.live = Live(*map(np.concatenate, zip(vars(self.live).values(), new, strict=True)))

    def rules(self, slots: Indices) -> Indices:
        """What each sentence may pick next; see `picking`."""
        rules = np.empty(len(slots), np.int64)
        _rules(self.table, self.forced, slots, self.end, rules)
        return rules

    def extend(self, slots: Indices, picks: Picks, nodes: Indices) -> Indices:
        """Replace the hypotheses of `slots` by the picks, given the node that each live one led
        to. Return the slots that have none left alive."""
        live, options = self.live, self.options
        owners, nodes = live.slots[picks.rows], nodes[picks.rows]
        cells, going = self.cells.take(owners), np.empty(len(owners), np.bool_)
        if len(self.trail) < self.cells.size:
            self.trail, self.scores = (
                enlarged(part, [self.cells.size]) for part in (self.trail, self.scores)
            )
        self.table[slots, POSITION] += 1
        self.table[slots, _ALIVE] = 0
        _settle(
            *(owners, cells, live.cells[picks.rows], picks.words, nodes, picks.scores),
            *(self.trail, self.scores, self.table, self.endings, self.end),
            *(float(options.length_penalty), shrinks(options), options.stops_early, going),
        )
        self.live = Live(
            owners[going], cells[going], picks.words[going], nodes[going], picks.scores[going]
        )
        return slots[self.table[slots, _ALIVE] == 0]

    def spell(self, cells: Indices, longest: int) -> Indices:
        """[words | the nodes that chose them, cells, longest]"""
        spelt = np.zeros((2, len(cells), longest), np.int64)
        _spell(self.trail, cells, spelt)
        return spelt

    def best_finished(self, slot: int) -> float:
        if not self.table[slot, FINISHED]:
            return -np.inf
        return float(self.scores[self.endings[slot, 0], _RANKED])

    def finished(self, slots: Indices) -> Iterator[tuple[int, list[int], Indices, float, float]]:
        """Yield the finished hypotheses of some slots, each slot's best first: the slot, the
        words, the nodes that chose them, the log-probability and the score to rank by."""
        counts = np.minimum(self.table[slots, FINISHED], self.table[slots, _WANTED])
        cells = self.endings[slots][np.arange(self.options.beam) < counts[:, None]]
        lengths = self.trail[cells, _LENGTH]
        words, nodes = self.spell(cells, lengths.max(initial=0))
        facts = (slots.repeat(counts).tolist(), lengths.tolist(), self.scores[cells].tolist())
        for slot, length, (total, score), own, path in zip(*facts, words, nodes, strict=True):
            yield slot, own[:length].tolist(), path[:length], total, score
