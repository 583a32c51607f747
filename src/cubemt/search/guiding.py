"""Letting sentences under constraints share a batch with the others."""

import numpy as np

from cubemt.models.layout import Indices
from cubemt.search.beams import Beams
from cubemt.search.constraints import Constraints, Guide
from cubemt.search.picking import CONSTRAINED, Grid, Picks

Guided = dict[int, slice]  # by slot: the live hypotheses that are under constraints at this step


class Guides:
    """These need a decoder row for each hypothesis."""

    def __init__(self, beams: Beams, eos_id: int) -> None:
        self._beams = beams
        self._eos_id = eos_id
        self._guides: dict[int, Guide] = {}  # by slot

    def admit(self, slot: int, constraints: Constraints | None) -> None:
        if constraints:
            self._guides[slot] = Guide(constraints, self._eos_id)

    def release(self, slot: int) -> None:
        self._guides.pop(slot, None)

    def schedule(self, slots: Indices, starts: Indices, rules: Indices) -> Guided:
        if not self._guides:
            return {}
        constrained = (rules == CONSTRAINED).nonzero()[0]
        return {int(slots[at]): slice(starts[at], starts[at + 1]) for at in constrained}

    def asked(self, guided: Guided, rows: int) -> Indices:
        """The tokens to score whatever their rank: EOS, and then any that constraints want."""
        wanted = [
            (row, token_ids)
            for slot, hypotheses in guided.items()
            for row, token_ids in enumerate(self._guides[slot].wanted(), hypotheses.start)
        ]
        most = max((len(token_ids) for _, token_ids in wanted), default=0)
        asked = np.full((rows, 1 + most), self._eos_id)
        for row, token_ids in wanted:
            asked[row, 1 : 1 + len(token_ids)] = token_ids
        return asked

    def add_picks(self, picks: Picks, grid: Grid, guided: Guided) -> Picks:
        chosen = []
        for slot, own in guided.items():
            candidates = self._guides[slot].pick(
                self._beams.score_to_beat(slot),
                grid.scores[own].tolist(),
                grid.token_ids[own].tolist(),
                grid.token_scores[own].tolist(),
                self._beams.prefixes(slot, own).tolist(),
            )
            chosen += [(own.start + row, token_id, score) for score, row, token_id, _ in candidates]
        if not chosen:
            return picks
        hypotheses, token_ids, scores = zip(*chosen, strict=True)
        return Picks(
            np.append(picks.hypotheses, hypotheses),
            np.append(picks.token_ids, token_ids),
            np.append(picks.scores, scores),
            picks.merged,
        )
