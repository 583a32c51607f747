"""Every sentence's hypotheses: which are alive, which have finished, and what they say.

A hypothesis is an entry in a table of backpointers: its last token, and the entry before it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.models.layout import Indices
from cubemt.search.allocator import RowAllocator, enlarged
from cubemt.search.options import Request, SearchOptions
from cubemt.search.picking import ANY_TOKEN, CONSTRAINED, NOT_EOS, Picks, Scores

Records = np.ndarray
_SENTENCE = np.dtype(
    [
        ("limit", np.int64),  # this and the next four are its request's
        ("forced", np.int64),
        ("wanted", np.int64),
        ("exact", np.bool_),
        ("constrained", np.bool_),
        ("position", np.int64),  # the tokens in each live hypothesis
        ("finished", np.int64),  # hypotheses
        ("alive", np.int64),
    ],
    align=True,
)
_BACKPOINTER = np.dtype(
    [
        ("previous", np.int64),  # or -1
        ("token_id", np.int64),
        ("node", np.int64),  # of the decoder row that chose the token
        ("length", np.int64),
        ("log_probability", np.float64),
    ],
    align=True,
)


class Live(NamedTuple):
    """The live hypotheses: a sentence's are adjacent, best first."""

    slots: Indices
    entries: Indices  # of the backpointers, or -1 before the first token
    token_ids: Indices  # the last token, which `nodes` has not yet read
    nodes: Indices
    scores: Scores  # log-probabilities


class Ranking(NamedTuple):
    """Each sentence's finished hypotheses, best first: [slots, beam]."""

    entries: Indices
    scores: Scores  # with the length penalty; -inf in an empty place


class Finished(NamedTuple):
    slot: int
    token_ids: list[int]
    nodes: Indices  # that chose them
    log_probability: float
    score: float


class _Stopping(NamedTuple):
    eos_id: int
    length_penalty: float
    shrinks: bool
    early: bool


@kernel
def _rules(sentences: Records, forced_ids: Indices, slots: Indices, eos_id: int) -> Indices:
    rules = np.empty(len(slots), np.int64)
    for index, slot in enumerate(slots):
        sentence = sentences[slot]
        if sentence.position < sentence.forced:
            rules[index] = forced_ids[slot, sentence.position]
        elif sentence.constrained:
            rules[index] = CONSTRAINED
        elif sentence.exact:
            rules[index] = NOT_EOS if sentence.position + 1 < sentence.limit else eos_id
        else:
            rules[index] = ANY_TOKEN
    return rules


@routine
def _finish(sentences: Records, ranking: Ranking, slot: int, entry: int, score: float) -> None:
    if score > -np.inf:
        insert_sorted(ranking.entries, ranking.scores, slot, entry, score)
        sentences[slot].finished = min(sentences[slot].finished + 1, ranking.entries.shape[1])


@kernel
def _settle(
    new: Live,
    previous: Indices,
    backpointers: Records,
    sentences: Records,
    ranking: Ranking,
    stopping: _Stopping,
) -> NDArray[np.bool_]:
    """Record the new hypotheses, finish those that end or reach their limit, and return which
    stay alive."""
    alive = np.empty(len(previous), np.bool_)
    beam = ranking.entries.shape[1]
    first = 0
    while first < len(previous):
        slot = new.slots[first]
        sentence = sentences[slot]
        penalty = float(sentence.position) ** stopping.length_penalty
        best_unfinished = -np.inf
        last = first
        while last < len(previous) and new.slots[last] == slot:
            entry = backpointers[new.entries[last]]
            entry.previous = previous[last]
            entry.token_id = new.token_ids[last]
            entry.node = new.nodes[last]
            entry.length = sentence.position
            entry.log_probability = new.scores[last]
            if entry.token_id == stopping.eos_id:
                _finish(sentences, ranking, slot, new.entries[last], new.scores[last] / penalty)
            else:
                best_unfinished = max(best_unfinished, new.scores[last] / penalty)
            last += 1

        at_limit = sentence.position >= sentence.limit
        only_as_last_resort = stopping.shrinks or sentence.constrained
        if at_limit and not (sentence.finished and only_as_last_resort):
            for at in range(first, last):
                if new.token_ids[at] != stopping.eos_id:
                    _finish(sentences, ranking, slot, new.entries[at], new.scores[at] / penalty)
        goes_on = sentence.constrained or sentence.finished < beam  # constraints prune on their own
        if not (goes_on or stopping.early):
            goes_on = best_unfinished > ranking.scores[slot, beam - 1]
        for at in range(first, last):
            alive[at] = goes_on and not at_limit and new.token_ids[at] != stopping.eos_id
            if alive[at]:
                sentence.alive += 1
        first = last
    return alive


@kernel
def _backtrack(backpointers: Records, entries: Indices, longest: int) -> tuple[Indices, Indices]:
    token_ids = np.zeros((len(entries), longest), np.int64)
    nodes = np.zeros((len(entries), longest), np.int64)
    for index, last in enumerate(entries):
        at = last
        while at >= 0:
            entry = backpointers[at]
            token_ids[index, entry.length - 1] = entry.token_id
            nodes[index, entry.length - 1] = entry.node
            at = entry.previous
    return token_ids, nodes


class Beams:
    def __init__(self, bos_id: int, eos_id: int, options: SearchOptions) -> None:
        self._bos_id = bos_id
        self._stopping = _Stopping(
            eos_id, float(options.length_penalty), options.beam_shrinks, options.stops_early
        )
        self.sentences = np.zeros(0, _SENTENCE)  # by slot
        self._forced_ids = np.zeros((0, 0), np.int64)  # [slots, most forced tokens]
        self._ranking = Ranking(np.zeros((0, options.beam), np.int64), np.zeros((0, options.beam)))
        self._allocator = RowAllocator()
        self._backpointers = np.zeros(0, _BACKPOINTER)
        none = np.zeros(0, np.int64)
        self.live = Live(none, none, none, none, np.zeros(0))

    def admit(self, slots: Indices, requests: Sequence[Request]) -> None:
        size = slots.max() + 1
        self.sentences = enlarged(self.sentences, [size])
        self.sentences[slots] = [
            (own.limit, len(own.forced), own.wanted, own.exact, bool(own.constraints), 0, 0, 0)
            for own in requests
        ]
        self._ranking = Ranking(*(enlarged(part, [size]) for part in self._ranking))
        self._ranking.scores[slots] = -np.inf
        forced = self.sentences["forced"][slots]
        self._forced_ids = enlarged(self._forced_ids, [size, forced.max()])
        for index in forced.nonzero()[0].tolist():
            self._forced_ids[slots[index], : forced[index]] = requests[index].forced
        none = np.full(len(slots), -1)
        new = Live(slots, none, np.full(len(slots), self._bos_id), none, np.zeros(len(slots)))
        self.live = Live._make(map(np.concatenate, zip(self.live, new, strict=True)))

    def release(self, slots: Indices) -> None:
        self._allocator.release(slots)

    def rules(self, slots: Indices) -> Indices:
        """What each sentence may pick next; see `picking`."""
        return _rules(self.sentences, self._forced_ids, slots, self._stopping.eos_id)

    def extend(self, slots: Indices, picks: Picks, nodes: Indices) -> Indices:
        """Replace the hypotheses of `slots` by the picks, given the node that each live one led
        to. Return the slots that have none left alive."""
        owners = self.live.slots[picks.hypotheses]
        entries = self._allocator.allocate(owners)
        if len(self._backpointers) < self._allocator.size:
            self._backpointers = enlarged(self._backpointers, [self._allocator.size])
        self.sentences["position"][slots] += 1
        self.sentences["alive"][slots] = 0
        new = Live(owners, entries, picks.token_ids, nodes[picks.hypotheses], picks.scores)
        previous = self.live.entries[picks.hypotheses]
        alive = _settle(
            new, previous, self._backpointers, self.sentences, self._ranking, self._stopping
        )
        self.live = Live._make([column[alive] for column in new])
        return slots[self.sentences["alive"][slots] == 0]

    def prefixes(self, slot: int, hypotheses: slice) -> Indices:
        """The tokens of some of a sentence's live hypotheses, after the forced ones."""
        sentence = self.sentences[slot]
        entries = self.live.entries[hypotheses]
        token_ids, _ = _backtrack(self._backpointers, entries, sentence["position"])
        return token_ids[:, sentence["forced"] :]

    def score_to_beat(self, slot: int) -> float:
        """The log-probability under which the next token ranks below a finished hypothesis."""
        length = int(self.sentences[slot]["position"]) + 1
        return float(self._ranking.scores[slot, 0]) * length**self._stopping.length_penalty

    def finished(self, slots: Indices) -> Iterator[Finished]:
        """Yield the wanted hypotheses of some slots, each slot's best first."""
        sentences = self.sentences[slots]
        counts = np.minimum(sentences["finished"], sentences["wanted"])
        wanted = np.arange(self._ranking.entries.shape[1]) < counts[:, None]
        entries = self._ranking.entries[slots][wanted]
        scores = self._ranking.scores[slots][wanted].tolist()
        lengths = self._backpointers["length"][entries].tolist()
        log_probabilities = self._backpointers["log_probability"][entries].tolist()
        token_ids, nodes = _backtrack(self._backpointers, entries, max(lengths, default=0))
        for at, slot in enumerate(slots.repeat(counts).tolist()):
            own = slice(lengths[at])
            yield Finished(
                slot, token_ids[at, own].tolist(), nodes[at, own], log_probabilities[at], scores[at]
            )
