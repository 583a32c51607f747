"""Which hypotheses get a decoder row: all of them, or one of each group, as in cube pruning
(Zhang et al., 2018)."""

from typing import NamedTuple

import numpy as np

from cubemt.models.layout import Indices, Packing
from cubemt.search.decoder import Decoder
from cubemt.search.picking import Picks


class Rows(NamedTuple):
    """The decoder rows of one step."""

    leaders: Indices  # [rows]: the hypothesis whose last token each reads
    parents: Indices  # [rows]: the node whose state each continues
    of_hypothesis: Indices  # [hypotheses]: each one's row


def group_by_token(slots: Indices, token_ids: Indices) -> tuple[Indices, Indices]:
    """Group each sentence's hypotheses by last token: each group's best, and each one's group."""
    _, leaders, groups = np.unique(slots << 32 | token_ids, return_index=True, return_inverse=True)
    return leaders, groups


class Expansion:
    """Every hypothesis has a row of its own, so every score is exact."""

    def __init__(self, decoder: Decoder, normalise: bool) -> None:
        self.decoder = decoder
        self.normalise = normalise

    def schedule(self) -> Rows:
        live = self.decoder.beams.live
        each = np.arange(len(live.slots))
        return Rows(each, live.nodes, each)

    def revise(self, picks: Picks, rows: Rows, nodes: Indices) -> Picks:
        """Correct the picks, and in place the node that each hypothesis led to."""
        return picks


class AcceleratedCubePruning(Expansion):
    """ACP: hypotheses that end in the same token all go on from the best one's state."""

    def schedule(self) -> Rows:
        live = self.decoder.beams.live
        leaders, groups = group_by_token(live.slots, live.token_ids)
        return Rows(leaders, live.nodes[leaders], groups)


class NaiveCubePruning(AcceleratedCubePruning):
    """NCP: a group goes on from its mean state, where states have one. Each pick is then scored
    again from its own state."""

    def schedule(self) -> Rows:
        rows = super().schedule()
        cache = self.decoder.cache
        live = self.decoder.beams.live
        groups = rows.of_hypothesis
        if cache.keeps_history or len(rows.leaders) == len(groups):
            return rows
        sizes = np.bincount(groups)
        shared = sizes > 1
        members = np.argsort(groups, kind="stable")
        members = members[shared[groups[members]]]
        slots = live.slots[rows.leaders[shared]]
        rows.parents[shared] = cache.average(slots, live.nodes[members], Packing(sizes[shared]))
        return rows

    def revise(self, picks: Picks, rows: Rows, nodes: Indices) -> Picks:
        decoder = self.decoder
        live = self.decoder.beams.live
        borrowed = rows.parents[rows.of_hypothesis] != live.nodes
        inexact = borrowed[picks.hypotheses].nonzero()[0]
        if not len(inexact):
            return picks
        inexact = inexact[np.argsort(picks.hypotheses[inexact], kind="stable")]
        hypotheses, counts = np.unique(picks.hypotheses[inexact], return_counts=True)
        by_hypothesis = Packing(counts)

        decoded = decoder.run(hypotheses, live.nodes[hypotheses])
        nodes[hypotheses] = decoded.nodes
        asked = picks.token_ids[inexact][by_hypothesis.table]
        scores = decoder.cache.model.lm_head.score(decoded.hidden, asked, self.normalise)
        (exact,) = decoder.fetch(decoded, scores)
        prefixes = live.scores[picks.hypotheses[inexact]]
        picks.scores[inexact] = prefixes + exact.ravel()[by_hypothesis.cells]
        return picks.take(np.lexsort((-picks.scores, live.slots[picks.hypotheses])))


EXPANSIONS: dict[str, type[Expansion]] = {
    "exact": Expansion,
    "accelerated": AcceleratedCubePruning,
    "naive": NaiveCubePruning,
}
