"""The search loop: admit sentences, advance their hypotheses, pick, and retire."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from cubemt.errors import ModelError
from cubemt.models import Seq2Seq
from cubemt.models.layout import Indices, Packing
from cubemt.search.alignment import align
from cubemt.search.allocator import enlarged
from cubemt.search.beams import FINISHED, POSITION, Beams
from cubemt.search.cache import BatchCache, runs
from cubemt.search.constraints import CANDIDATES, Guide
from cubemt.search.options import Hypothesis, Request, SearchOptions, Statistics
from cubemt.search.picking import CONSTRAINED, Grid, Picks, group_by_word, pick

Ticket = TypeVar("Ticket")

# A batch's size, in source tokens × expected rows × model width. Past this, a CPU gains nothing.
_CPU_BUDGET = 4_000_000
_GPU_SHARE = 1 / 6  # of its memory; stores double as they grow
_SENTENCE_OVERHEAD = 16  # tokens
_ENCODER_PARTS = 24  # of the budget: the encoder takes one at a time, to stay in the cache
_ENOUGH_TO_ENCODE = 384  # tokens
_ROW_GROWTH = {"beam": 1.0, "ncp": 0.9, "acp": 0.75, "cube": 0.4}  # rows ≈ beam^this


def _budget(model: Seq2Seq) -> int:
    """How many source tokens × expected rows a batch may have."""
    if model.device.type == "cpu":
        return _CPU_BUDGET // model.config.width
    states = sum(state.nbytes for state in model.new_states(1, model.source_embedding.weight))
    scratch = model.config.target_vocab_size // 8 + 8 * model.config.width  # bytes for each
    memory = torch.cuda.get_device_properties(model.device).total_memory
    return int(memory * _GPU_SHARE) // (states + scratch)


class Search(Generic[Ticket]):
    """A running batch. Call `admit` while there is room, and `step` while it is not empty."""

    def __init__(
        self,
        model: Seq2Seq,
        start: int,
        end: int,
        options: SearchOptions,
        pool: BatchCache | None = None,
    ) -> None:
        self.model, self.end, self.options = model, end, options
        self.head = options.head or model.lm_head
        self.pool, self.beams = pool or BatchCache(model), Beams(start, end, options)
        self.sentences: dict[int, tuple[Ticket, Request]] = {}  # by slot
        self.guides: dict[int, Guide] = {}  # by slot, for sentences under constraints
        self.attention = np.zeros((0, 2, 0), np.float32)  # by node, while any sentence aligns
        self.aligning = 0  # sentences
        self.statistics = Statistics()
        self.budget = _budget(model)
        self.capacity = self.room = int(self.budget / options.beam ** _ROW_GROWTH[options.method])
        # A GPU or a recurrent encoder pays for each call, and so takes many sentences at once.
        self.gathers = model.recurrent or model.device.type != "cpu"

    @staticmethod
    def size_of(request: Request) -> int:
        """How much of `room` a request takes."""
        return len(request.source) + _SENTENCE_OVERHEAD

    @property
    def wants_more(self) -> bool:
        """Whether there is room for enough sentences to make encoding them efficient."""
        return self.room >= min(
            self.capacity // 4, self.capacity if self.gathers else _ENOUGH_TO_ENCODE
        )

    def admit(self, arrivals: Sequence[tuple[Ticket, Request]]) -> None:
        candidates = range(len(self.sentences) + len(arrivals))
        free = (slot for slot in candidates if slot not in self.sentences)
        slots = np.fromiter(free, np.int64, len(arrivals))
        requests = [request for _, request in arrivals]
        sources = [request.source for request in requests]
        share = self.budget // (4 if self.model.recurrent else _ENCODER_PARTS)
        parts = np.cumsum([*map(len, sources)]) // max(share, 1)
        for first, last in pairwise(runs(parts)):
            self.pool.admit(slots[first:last], sources[first:last])
        self.beams.admit(slots, requests)
        for slot, (ticket, request) in zip(slots.tolist(), arrivals, strict=True):
            self.sentences[slot] = ticket, request
            if request.constraints:
                self.guides[slot] = Guide(request.constraints, self.end)
            self.room -= self.size_of(request)
            self.aligning += request.align

    def step(self) -> list[tuple[Ticket, list[Hypothesis]]]:
        """Extend every hypothesis by a word. Return the sentences that are done, with their
        hypotheses, best first. One has none if its scores are not finite, or if nothing meets its
        constraints."""
        beams, live, options = self.beams, self.beams.live, self.options
        starts = runs(live.slots)
        slots = live.slots[starts[:-1]]
        leaders = groups = np.arange(len(live.slots))
        if options.method in ("ncp", "acp"):
            leaders, groups = group_by_word(live.slots, live.words)
        parents = self._representatives(leaders, groups)
        hidden, nodes, attention = self._advance(leaders, parents)
        rules = beams.rules(slots)
        constrained = (rules == CONSTRAINED).nonzero()[0] if self.guides else ()
        guided = {slots[at]: range(*starts[at : at + 2]) for at in constrained}
        columns = min(
            max(options.beam + 1, CANDIDATES * bool(guided)), self.model.config.target_vocab_size
        )
        best = self.head.topk(hidden, columns, self._asked(leaders, guided), options.normalise)
        words, word_scores, attention = _to_host(*best, attention)
        self._note_attention(nodes, attention)

        grid = Grid(starts, live.scores, groups, words.numpy(), word_scores.numpy())
        picks = pick(grid, options, self.end, rules, beams.table[slots, FINISHED])
        if guided:
            picks = self._with_guided(picks, grid, guided)
        nodes = nodes[groups]
        if options.method == "ncp":
            picks = self._rescore(picks, parents[groups] != live.nodes, nodes)
        self.statistics.hypotheses += len(groups) + picks.merged
        self.statistics.groups += len(leaders)
        done = beams.extend(slots, picks, nodes)
        return self._retire(done) if len(done) else []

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
        if self.head.reads_source:
            return self.pool.with_sources(self.beams.live.slots[leaders], asked)
        return asked

    def _with_guided(self, picks: Picks, grid: Grid, guided: dict[int, range]) -> Picks:
        beams, cells = self.beams, []
        for slot, own in guided.items():
            position, part = int(beams.table[slot, POSITION]), slice(own.start, own.stop)
            forced = len(self.sentences[slot][1].forced)
            histories = beams.spell(beams.live.cells[part], position)[0, :, forced:]
            arrays = (grid.scores[part], grid.words[part], grid.word_scores[part], histories)
            floor = beams.best_finished(slot) * (position + 1) ** self.options.length_penalty
            chosen = self.guides[slot].pick(floor, *(array.tolist() for array in arrays))
            cells += [(own[row], word, score) for score, row, word, _ in chosen]
        if not cells:
            return picks
        rows, words, scores = zip(*cells, strict=True)
        return Picks(
            np.append(picks.rows, rows),
            np.append(picks.words, words),
            np.append(picks.scores, scores),
            picks.merged,
        )

    def _representatives(self, leaders: Indices, groups: Indices) -> Indices:
        """Return the node that holds each group's state."""
        live = self.beams.live
        parents = live.nodes[leaders]
        if self.options.method == "ncp" and self.model.recurrent and len(leaders) < len(groups):
            sizes = np.bincount(groups)
            members = np.argsort(groups, kind="stable")
            members = members[sizes[groups[members]] > 1]
            several = sizes > 1
            owners = live.slots[leaders[several]]
            parents[several] = self.pool.average(
                owners, live.nodes[members], Packing(sizes[several])
            )
        return parents

    def _advance(self, rows: Indices, parents: Indices) -> tuple[Tensor, Indices, Tensor | None]:
        """Run the decoder on some hypotheses' last words: hidden rows, nodes and attention."""
        live, table = self.beams.live, self.beams.table
        slots = live.slots[rows]
        self.statistics.rows += len(rows)
        return self.pool.advance(
            slots, live.words[rows], parents, table[slots, POSITION], self.aligning > 0
        )

    def _note_attention(self, nodes: Indices, attention: Tensor | None) -> None:
        if attention is not None:
            shape = (len(self.pool.parents), 2, attention.shape[2])
            self.attention = enlarged(self.attention, shape)
            self.attention[nodes, :, : shape[2]] = attention.numpy().swapaxes(0, 1)

    def _rescore(self, picks: Picks, borrowed: Indices, nodes: Indices) -> Picks:
        """NCP: give the picks that used another state their own next state and exact score."""
        live = self.beams.live
        cells = borrowed[picks.rows].nonzero()[0]
        if not len(cells):
            return picks
        cells = cells[np.argsort(picks.rows[cells], kind="stable")]
        rows, counts = np.unique(picks.rows[cells], return_counts=True)
        by_row = Packing(counts)
        hidden, nodes[rows], attention = self._advance(rows, live.nodes[rows])
        asked = picks.words[cells][by_row.table]
        exact, attention = _to_host(
            self.model.lm_head.score(hidden, asked, self.options.normalise), attention
        )
        self._note_attention(nodes[rows], attention)
        picks.scores[cells] = live.scores[picks.rows[cells]] + exact.numpy().ravel()[by_row.cells]
        return picks.take(np.lexsort((-picks.scores, live.slots[picks.rows])))

    def _retire(self, slots: Indices) -> list[tuple[Ticket, list[Hypothesis]]]:
        found: dict[int, list[Hypothesis]] = {slot: [] for slot in slots.tolist()}
        for slot, words, nodes, total, score in self.beams.finished(slots):
            if not math.isfinite(total):
                continue
            request, complete, focus = self.sentences[slot][1], words[-1] == self.end, []
            tokens = words[len(request.forced) : len(words) - complete]
            if request.align and tokens:
                start, end = request.content or (0, len(request.source))
                attention = self.attention[nodes[len(request.forced) :], :, start:end]
                focus = [start + at for at in align(attention, len(tokens))]
            found[slot].append(Hypothesis(tokens, total, len(words), score, complete, focus))
        self.pool.release(slots)
        self.beams.cells.release(slots)

        done = []
        for slot, hypotheses in found.items():
            ticket, request = self.sentences.pop(slot)
            self.guides.pop(slot, None)
            self.room += self.size_of(request)
            self.aligning -= request.align
            self.statistics.tokens += hypotheses[0].length if hypotheses else 0
            done.append((ticket, hypotheses))
        self.statistics.sentences += len(done)
        return done


def _to_host(first: Tensor, *others: Tensor | None) -> list[Any]:
    """Fetch a step's results with a single wait for the device."""
    if first.is_cpu:
        return [first, *others]
    copies = [
        part if part is None else part.to("cpu", non_blocking=True) for part in (first, *others)
    ]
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
    if any(not (results[index] or own.constraints) for index, own in enumerate(requests)):
        raise ModelError("the model's scores are not finite")
    return [results[index] for index in range(len(requests))]
