"""The search loop, over a batch that sentences join and leave."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch

from cubemt.backends.choosing import float_backend
from cubemt.errors import ModelError
from cubemt.models import Seq2Seq
from cubemt.models.layout import Indices
from cubemt.search.beams import Beams, Finished
from cubemt.search.cache import BatchCache, run_starts
from cubemt.search.constraints import CANDIDATES
from cubemt.search.decoder import Decoder
from cubemt.search.expansion import EXPANSIONS, Rows
from cubemt.search.guiding import Guided, Guides
from cubemt.search.options import Hypothesis, Request, SearchOptions, Statistics
from cubemt.search.picking import Grid, pick

Ticket = TypeVar("Ticket")  # by which a caller knows its sentence

_SENTENCE_OVERHEAD = 16  # tokens
# The encoder takes one such part of the batch's budget at a time, to stay in the CPU's cache.
_ENCODER_PARTS = 24
_SEQUENTIAL_ENCODER_PARTS = 4
_ENOUGH_TO_ENCODE = 384  # tokens


class _Plan(NamedTuple):
    slots: Indices  # [sentences]
    starts: Indices  # [sentences + 1]: each one's live hypotheses
    rules: Indices  # [sentences]
    rows: Rows
    guided: Guided


class Search(Generic[Ticket]):
    """A running batch. Call `admit` while there is room, and `step` while it is not empty."""

    def __init__(
        self,
        model: Seq2Seq,
        bos_id: int,
        eos_id: int,
        options: SearchOptions,
        cache: BatchCache | None = None,
    ) -> None:
        self.model = model
        self.eos_id = eos_id
        self.options = options
        self.head = options.head or model.lm_head
        self.cache = cache or BatchCache(model, float_backend(model.device))
        self.beams = Beams(bos_id, eos_id, options)
        self.decoder = Decoder(self.cache, self.beams)
        self.expansion = EXPANSIONS[options.strategy.expansion](self.decoder, options.normalise)
        self.guides = Guides(self.beams, eos_id)
        self.sentences: dict[int, tuple[Ticket, Request]] = {}  # by slot
        self.statistics = Statistics()
        self.budget = self.cache.backend.batch_budget(model)
        self.room = int(self.budget / options.beam**options.strategy.row_growth)  # source tokens
        self._enough_room = self.room // 4
        if not (model.encodes_sequentially or self.cache.backend.prefers_full_batches):
            self._enough_room = min(self._enough_room, _ENOUGH_TO_ENCODE)

    @staticmethod
    def size_of(request: Request) -> int:
        """How much of `room` a request takes."""
        return len(request.source) + _SENTENCE_OVERHEAD

    @property
    def wants_more(self) -> bool:
        """Whether there is room for enough sentences to make encoding them efficient."""
        return self.room >= self._enough_room

    def admit(self, arrivals: Sequence[tuple[Ticket, Request]]) -> None:
        candidates = range(len(self.sentences) + len(arrivals))
        free = (slot for slot in candidates if slot not in self.sentences)
        slots = np.fromiter(free, np.int64, len(arrivals))
        requests = [request for _, request in arrivals]
        self._encode(slots, [request.source for request in requests])
        self.beams.admit(slots, requests)
        for slot, (ticket, request) in zip(slots.tolist(), arrivals, strict=True):
            self.sentences[slot] = (ticket, request)
            self.guides.admit(slot, request.constraints)
            self.room -= self.size_of(request)
            if request.align:
                self.decoder.aligning += 1

    def _encode(self, slots: Indices, sources: Sequence[Sequence[int]]) -> None:
        parts = _SEQUENTIAL_ENCODER_PARTS if self.model.encodes_sequentially else _ENCODER_PARTS
        part_of = np.cumsum([*map(len, sources)]) // max(self.budget // parts, 1)
        for first, last in pairwise(run_starts(part_of)):
            self.cache.encode(slots[first:last], sources[first:last])

    def step(self) -> list[tuple[Ticket, list[Hypothesis]]]:
        """Extend every hypothesis by a token. Return the sentences that are done, with their
        hypotheses, best first. One has none if its scores are not finite, or if nothing meets its
        constraints."""
        plan = self._schedule()
        grid, nodes = self._run(plan)
        done = self._record(plan, grid, nodes)
        return self._retire(done) if len(done) else []

    def _schedule(self) -> _Plan:
        """Decide which rows the decoder computes, and what each sentence may pick."""
        live_slots = self.beams.live.slots
        starts = run_starts(live_slots)
        slots = live_slots[starts[:-1]]
        rules = self.beams.rules(slots)
        guided = self.guides.schedule(slots, starts, rules)
        return _Plan(slots, starts, rules, self.expansion.schedule(), guided)

    def _run(self, plan: _Plan) -> tuple[Grid, Indices]:
        """Run the decoder and the LM head. Return the candidates, and each hypothesis's node."""
        live = self.beams.live
        rows = plan.rows
        decoded = self.decoder.run(rows.leaders, rows.parents)
        asked = self.guides.asked(plan.guided, len(rows.leaders))
        if self.head.reads_source:
            asked = self.cache.with_sources(live.slots[rows.leaders], asked)
        k = max(self.options.beam + 1, CANDIDATES if plan.guided else 0)
        k = min(k, self.model.config.target_vocab_size)
        best = self.head.topk(decoded.hidden, k, asked, self.options.normalise)
        token_ids, token_scores = self.decoder.fetch(decoded, *best)
        grid = Grid(plan.starts, live.scores, rows.of_hypothesis, token_ids, token_scores)
        return grid, decoded.nodes[rows.of_hypothesis]

    def _record(self, plan: _Plan, grid: Grid, nodes: Indices) -> Indices:
        """Pick the next hypotheses. Return the slots of the sentences that are done."""
        finished = self.beams.sentences["finished"][plan.slots]
        picks = pick(grid, self.options, self.eos_id, plan.rules, finished)
        if plan.guided:
            picks = self.guides.add_picks(picks, grid, plan.guided)
        picks = self.expansion.revise(picks, plan.rows, nodes)
        self.statistics.hypotheses += len(nodes) + picks.merged
        self.statistics.groups += len(plan.rows.leaders)
        self.statistics.rows += self.decoder.rows
        self.decoder.rows = 0
        return self.beams.extend(plan.slots, picks, nodes)

    def _hypothesis(self, finished: Finished, request: Request) -> Hypothesis:
        complete = finished.token_ids[-1] == self.eos_id
        token_ids = finished.token_ids[len(request.forced) : -1 if complete else None]
        alignment = []
        if request.align and token_ids:
            alignment = self.decoder.alignment(finished, request, len(token_ids))
        length = len(finished.token_ids)
        return Hypothesis(
            token_ids, finished.log_probability, length, finished.score, complete, alignment
        )

    def _retire(self, slots: Indices) -> list[tuple[Ticket, list[Hypothesis]]]:
        found: dict[int, list[Hypothesis]] = {slot: [] for slot in slots.tolist()}
        for finished in self.beams.finished(slots):
            if math.isfinite(finished.log_probability):
                _, request = self.sentences[finished.slot]
                found[finished.slot].append(self._hypothesis(finished, request))
        self.cache.release(slots)
        self.beams.release(slots)

        done = []
        for slot, hypotheses in found.items():
            ticket, request = self.sentences.pop(slot)
            self.guides.release(slot)
            self.room += self.size_of(request)
            if request.align:
                self.decoder.aligning -= 1
            self.statistics.tokens += hypotheses[0].length if hypotheses else 0
            done.append((ticket, hypotheses))
        self.statistics.sentences += len(done)
        return done


def search_all(search: Search[int], requests: Sequence[Request]) -> list[list[Hypothesis]]:
    """Run requests through a search on the calling thread."""
    waiting = deque(enumerate(requests))
    results: dict[int, list[Hypothesis]] = {}
    with torch.no_grad():
        while len(results) < len(requests):
            if waiting and search.wants_more:
                arrivals = []
                room = search.room
                while waiting and room >= 0:
                    arrivals.append(waiting.popleft())
                    room -= search.size_of(arrivals[-1][1])
                search.admit(arrivals)
            results.update(search.step())
    if any(not (results[index] or own.constraints) for index, own in enumerate(requests)):
        raise ModelError("the model's scores are not finite")
    return [results[index] for index in range(len(requests))]
