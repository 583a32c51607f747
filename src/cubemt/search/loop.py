"""The search loop: admit sentences, advance their hypotheses, pick, and retire."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from cubemt.errors import ModelError
from cubemt.models import Seq2Seq
from cubemt.models.layout import Indices, Packing
from cubemt.search.alignment import align
from cubemt.search.constraints import CANDIDATES, Guide
from cubemt.search.options import Hypothesis, Request, SearchOptions, Statistics
from cubemt.search.picking import (
    ANY_WORD,
    CONSTRAINED,
    NOT_THE_END,
    Grid,
    Picks,
    Scores,
    group_by_word,
    pick,
    shrinks,
)
from cubemt.search.pool import Pool, enlarged, runs

Ticket = TypeVar("Ticket")

# A batch's size, in source tokens × expected rows × model width. Past this, a CPU gains nothing.
_CPU_BUDGET = 4_000_000
_GPU_BUDGET = 32 * _CPU_BUDGET
_SENTENCE_OVERHEAD = 16  # tokens
_ENCODER_PARTS = 24  # of the budget: the encoder takes one at a time, to stay in the cache

# Columns of the table of slots.
_POSITION, _LIMIT, _FORCED, _EXACT, _FINISHED, _ALIGN = range(6)


@dataclass
class _Sentence(Generic[Ticket]):
    ticket: Ticket
    request: Request
    finished: list[Hypothesis] = field(default_factory=list)  # best first


@dataclass(frozen=True)
class _Live:
    """The live hypotheses: a sentence's are adjacent, best first."""

    slots: Indices
    words: Indices  # the last word, which `nodes` has not yet read
    nodes: Indices
    scores: Scores
    history: Indices  # [hypotheses, words | the nodes that chose them, steps]

    def take(self, rows: Indices) -> "_Live":
        return _Live(*(array[rows] for array in vars(self).values()))


class Search(Generic[Ticket]):
    """A running batch. Call `admit` while there is room, and `step` while it is not empty."""

    def __init__(self, model: Seq2Seq, start: int, end: int, options: SearchOptions) -> None:
        self.model, self.start, self.end, self.options = model, start, end, options
        self.scorer = options.scorer or model.output
        self.guides: dict[int, Guide] = {}  # by slot, for sentences under constraints
        self.statistics = Statistics()
        self.pool = Pool(model)
        self.sentences: dict[int, _Sentence[Ticket]] = {}
        self.attention = np.zeros((0, 2, 0), np.float32)  # by node, while any sentence aligns
        self.table = np.zeros((0, 6), np.int64)
        none = np.zeros(0, np.int64)
        self.live = _Live(none, none, none, np.zeros(0), np.zeros((0, 2, 0), np.int64))
        budget = _CPU_BUDGET if model.device.type == "cpu" else _GPU_BUDGET
        self.budget = budget // model.config.width
        rows = options.beam**0.4 if options.method == "cube" else options.beam
        self.capacity = self.room = int(self.budget / rows)

    @staticmethod
    def size_of(request: Request) -> int:
        """How much of `room` a request takes."""
        return len(request.source) + _SENTENCE_OVERHEAD

    @property
    def wants_more(self) -> bool:
        """Whether there is room for enough sentences to make encoding them efficient."""
        return self.room >= min(self.capacity // 4, 384)

    def admit(self, arrivals: Sequence[tuple[Ticket, Request]]) -> None:
        free = (
            slot
            for slot in range(len(self.sentences) + len(arrivals))
            if slot not in self.sentences
        )
        slots = np.fromiter(free, np.int64, len(arrivals))
        sources = [request.source for _, request in arrivals]
        parts = np.cumsum([*map(len, sources)]) * _ENCODER_PARTS // self.budget
        for first, last in pairwise(runs(parts)):
            self.pool.admit(slots[first:last], sources[first:last])
        self.table = enlarged(self.table, [slots.max() + 1, 0])
        for slot, (ticket, request) in zip(slots.tolist(), arrivals, strict=True):
            self.sentences[slot] = _Sentence(ticket, request)
            self.table[slot] = (
                0,
                request.limit,
                len(request.forced),
                request.exact,
                0,
                request.align,
            )
            if request.constraints:
                self.guides[slot] = Guide(request.constraints, self.end)
            self.room -= self.size_of(request)
        count = len(slots)
        history = np.zeros((count, *self.live.history.shape[1:]), np.int64)
        new = (slots, np.full(count, self.start), np.full(count, -1), np.zeros(count), history)
        self.live = _Live(*map(np.concatenate, zip(vars(self.live).values(), new, strict=True)))

    def step(self) -> list[tuple[Ticket, list[Hypothesis]]]:
        """Extend every hypothesis by a word. Return the sentences that are done, with their
        hypotheses, best first."""
        live, options = self.live, self.options
        starts = runs(live.slots)
        slots = live.slots[starts[:-1]]
        leaders = groups = np.arange(len(live.slots))
        if options.method in ("ncp", "acp"):
            leaders, groups = group_by_word(live.slots, live.words)
        parents, borrowed = self._representatives(leaders, groups)
        hidden, nodes, attention = self._advance(leaders, parents)
        rules = self._rules(slots)
        guided = {
            slots[at]: range(*starts[at : at + 2]) for at in (rules == CONSTRAINED).nonzero()[0]
        }
        columns = min(
            max(options.beam + 1, CANDIDATES * bool(guided)), self.model.config.target_vocabulary
        )
        best = self.scorer.best(hidden, columns, self._asked(leaders, guided), options.normalise)
        words, word_scores, attention = _to_host(*best, attention)
        self._note_attention(nodes, attention)

        grid = Grid(starts, live.scores, groups, words.numpy(), word_scores.numpy())
        picks = pick(grid, options, self.end, rules, self.table[slots, _FINISHED])
        if guided:
            picks = self._with_guided(picks, grid, guided)
        nodes = nodes[groups]
        if options.method == "ncp":
            picks = self._rescore(picks, borrowed, nodes)
        self.statistics.hypotheses += len(groups) + picks.merged
        self.statistics.groups += len(leaders)

        chosen = live.slots[picks.rows]
        positions = self.table[chosen, _POSITION]
        history = live.history[picks.rows]
        if (needed := self.table[slots, _POSITION].max() + 1) > history.shape[2]:
            history = enlarged(history, [0, 0, needed + 15])
        history[np.arange(len(chosen)), 0, positions] = picks.words
        history[np.arange(len(chosen)), 1, positions] = nodes[picks.rows]
        self.table[slots, _POSITION] += 1
        self.live = _Live(chosen, picks.words, nodes[picks.rows], picks.scores, history)
        return self._retire(slots)

    def _asked(self, leaders: Indices, guided: dict[int, range]) -> Indices:
        """The words to score whatever their rank: the end, and those that constraints want."""
        wanted = [
            (row, words)
            for slot, rows in guided.items()
            for row, words in zip(rows, self.guides[slot].wanted(), strict=True)
        ]
        asked = np.full(
            (len(leaders), 1 + max((len(words) for _, words in wanted), default=0)), self.end
        )
        for row, words in wanted:
            asked[row, 1 : 1 + len(words)] = words
        if self.scorer.reads_source:
            return np.hstack([asked, self.pool.source_tokens(self.live.slots[leaders])])
        return asked

    def _with_guided(self, picks: Picks, grid: Grid, guided: dict[int, range]) -> Picks:
        rows, words, scores = picks.rows.tolist(), picks.words.tolist(), picks.scores.tolist()
        for slot, own in guided.items():
            sentence, position = self.sentences[slot], int(self.table[slot, _POSITION])
            best = sentence.finished[0].score if sentence.finished else -np.inf
            part = slice(own.start, own.stop)
            histories = self.live.history[part, 0, len(sentence.request.forced) : position]
            arrays = (grid.scores[part], grid.words[part], grid.word_scores[part], histories)
            floor = best * (position + 1) ** self.options.length_penalty
            for cell in self.guides[slot].pick(floor, *(array.tolist() for array in arrays)):
                rows.append(own[cell.row])
                words.append(cell.word)
                scores.append(cell.score)
        return Picks(
            np.array(rows, np.int64), np.array(words, np.int64), np.array(scores), picks.merged
        )

    def _representatives(self, leaders: Indices, groups: Indices) -> tuple[Indices, Indices]:
        """Return each group's state, and for each hypothesis whether that is not its own."""
        live = self.live
        parents = live.nodes[leaders]
        if (
            self.options.method == "ncp"
            and self.model.averages_states
            and len(leaders) < len(groups)
        ):
            sizes = np.bincount(groups)
            members = np.argsort(groups, kind="stable")
            members = members[sizes[groups[members]] > 1]
            several = sizes > 1
            owners = live.slots[leaders[several]]
            parents[several] = self.pool.average(
                owners, live.nodes[members], Packing(sizes[several])
            )
        return parents, parents[groups] != live.nodes

    def _advance(self, rows: Indices, parents: Indices) -> tuple[Tensor, Indices, Tensor | None]:
        """Run the decoder on some hypotheses' last words: hidden rows, nodes and attention."""
        slots = self.live.slots[rows]
        self.statistics.rows += len(rows)
        return self.pool.advance(
            slots,
            self.live.words[rows],
            parents,
            self.table[slots, _POSITION],
            self.table[slots, _ALIGN].any(),
        )

    def _note_attention(self, nodes: Indices, attention: Tensor | None) -> None:
        if attention is not None:
            shape = (len(self.pool.parents), 2, attention.shape[2])
            self.attention = enlarged(self.attention, shape)
            self.attention[nodes, :, : shape[2]] = attention.cpu().numpy().swapaxes(0, 1)

    def _rules(self, slots: Indices) -> Indices:
        position, limit, forced, exact = self.table[slots, :_FINISHED].T
        rules = np.where(exact, np.where(position + 1 < limit, NOT_THE_END, self.end), ANY_WORD)
        if self.guides:
            rules[np.isin(slots, [*self.guides])] = CONSTRAINED
        for index in (position < forced).nonzero()[0]:
            rules[index] = self.sentences[slots[index]].request.forced[position[index]]
        return rules

    def _rescore(self, picks: Picks, borrowed: Indices, nodes: Indices) -> Picks:
        """NCP: give the picks that used another state their own next state and exact score."""
        live = self.live
        cells = borrowed[picks.rows].nonzero()[0]
        if not len(cells):
            return picks
        cells = cells[np.argsort(picks.rows[cells], kind="stable")]
        rows, counts = np.unique(picks.rows[cells], return_counts=True)
        by_row = Packing(counts)
        hidden, nodes[rows], attention = self._advance(rows, live.nodes[rows])
        self._note_attention(nodes[rows], attention)
        exact = self.model.output.score(
            hidden, picks.words[cells][by_row.table], self.options.normalise
        )
        picks.scores[cells] = (
            live.scores[picks.rows[cells]] + exact.cpu().numpy().ravel()[by_row.cells]
        )
        return picks.take(np.lexsort((-picks.scores, live.slots[picks.rows])))

    def _finish(self, row: int) -> None:
        live, options = self.live, self.options
        slot = live.slots[row]
        sentence, length = self.sentences[slot], int(self.table[slot, _POSITION])
        complete = bool(live.words[row] == self.end)
        last_resort = shrinks(options) or slot in self.guides
        if not complete and last_resort and any(h.complete for h in sentence.finished):
            return
        request, focus = sentence.request, []
        words, nodes = live.history[row, :, len(request.forced) : length]
        tokens = words[: len(words) - complete].tolist()
        if request.align and tokens:
            start, end = request.content or (0, len(request.source))
            focus = [start + at for at in align(self.attention[nodes, :, start:end], len(tokens))]
        total = float(live.scores[row])
        score = total / length**options.length_penalty
        sentence.finished.append(Hypothesis(tokens, total, length, score, complete, focus))
        sentence.finished.sort(key=lambda hypothesis: -hypothesis.score)
        del sentence.finished[options.beam :]
        self.table[slot, _FINISHED] = len(sentence.finished)

    def _retire(self, slots: Indices) -> list[tuple[Ticket, list[Hypothesis]]]:
        live, options, table = self.live, self.options, self.table
        ended = live.words == self.end
        at_limit = table[live.slots, _POSITION] >= table[live.slots, _LIMIT]
        for row in (*ended.nonzero()[0], *(at_limit & ~ended).nonzero()[0]):
            self._finish(row)
        going = ~(ended | at_limit)
        full = going & (table[live.slots, _FINISHED] >= options.beam)
        if full.any():
            hopeful = {*self.guides}  # they prune for themselves
            for row in full.nonzero()[0] if not options.stops_early else ():
                slot = live.slots[row]
                score = live.scores[row] / float(table[slot, _POSITION]) ** options.length_penalty
                if score > self.sentences[slot].finished[-1].score:
                    hopeful.add(slot)
            going &= ~full | np.isin(live.slots, [*hopeful])
        if not going.all():
            self.live = live.take(going.nonzero()[0])
        return [self._release(slot) for slot in {*slots.tolist()} - {*self.live.slots.tolist()}]

    def _release(self, slot: int) -> tuple[Ticket, list[Hypothesis]]:
        sentence = self.sentences.pop(slot)
        if not (self.guides.pop(slot, None) or sentence.finished):
            raise ModelError("the model's scores are not finite")
        self.pool.release(slot)
        self.room += self.size_of(sentence.request)
        self.statistics.sentences += 1
        self.statistics.tokens += sum(best.length for best in sentence.finished[:1])
        return sentence.ticket, sentence.finished


def _to_host(*tensors: Tensor | None) -> list[Any]:
    """Fetch a step's results with a single wait for the device."""
    if (first := tensors[0]) is None or first.is_cpu:
        return [*tensors]
    copies = [None if part is None else part.to("cpu", non_blocking=True) for part in tensors]
    torch.cuda.current_stream(first.device).synchronize()
    return copies


def search_all(search: Search[int], requests: Sequence[Request]) -> list[list[Hypothesis]]:
    """Run requests through a search on the calling thread."""
    waiting = deque(enumerate(requests))
    results: dict[int, list[Hypothesis]] = {}
    with torch.no_grad():
        while len(results) < len(requests):
            if waiting and search.wants_more:
                arrivals, room = [], search.room
                while waiting and room >= 0:
                    arrivals.append(waiting.popleft())
                    room -= search.size_of(arrivals[-1][1])
                search.admit(arrivals)
            results.update(search.step())
    return [results[index] for index in range(len(requests))]
