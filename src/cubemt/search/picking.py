"""Choosing a step's survivors among the candidates: each live hypothesis with each next token."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.models.layout import Indices
from cubemt.search.options import SearchOptions

Scores = NDArray[np.float64]
# A sentence's rule for one step, unless it is the id of a token to force.
ANY_TOKEN = -1
NOT_EOS = -2
CONSTRAINED = -3


class Grid(NamedTuple):
    """One step's candidates. Hypotheses that shared a decoder row share their next tokens."""

    starts: Indices  # [sentences + 1]: each sentence's hypotheses, best first
    scores: Scores  # [hypotheses]
    rows: Indices  # [hypotheses]: each one's decoder row
    token_ids: Indices  # [rows, k]: best first
    token_scores: NDArray[np.float32]  # [rows, k + asked tokens], the first of which is EOS


class Picks(NamedTuple):
    """The chosen candidates, sentence by sentence and best first."""

    hypotheses: Indices  # that they extend
    token_ids: Indices
    scores: Scores
    merged: int = 0  # candidates that were merged into better ones

    def take(self, chosen: Indices | slice) -> "Picks":
        return Picks(
            self.hypotheses[chosen], self.token_ids[chosen], self.scores[chosen], self.merged
        )


class _Policy(NamedTuple):
    eos_id: int
    refills: bool  # whether a hypothesis that ends is replaced
    merges: bool  # whether candidates that end in the same token become one
    margin: float


@kernel
def _pick(
    grid: Grid, policy: _Policy, rules: Indices, room: Indices, picks: Picks
) -> tuple[int, int]:
    """Fill in `picks`. Return their number, and that of the candidates merged into them."""
    count = merged = 0
    k = grid.token_ids.shape[1]
    used = np.zeros(len(grid.scores), np.int64)  # of each hypothesis's candidates
    for sentence, rule in enumerate(rules):
        hypotheses = range(grid.starts[sentence], grid.starts[sentence + 1])
        if rule == CONSTRAINED:
            continue
        if rule >= 0:  # a forced token costs nothing, unless it ends the sentence
            for hypothesis in hypotheses:
                cost = grid.token_scores[grid.rows[hypothesis], k] if rule == policy.eos_id else 0.0
                picks.hypotheses[count] = hypothesis
                picks.token_ids[count] = rule
                picks.scores[count] = grid.scores[hypothesis] + cost
                count += 1
            continue

        first = count
        taken = rank = 0
        while taken < room[sentence]:
            # Each hypothesis's candidates are sorted, so the best one left is at some front.
            best = -1
            best_score = -np.inf
            for hypothesis in hypotheses:
                if used[hypothesis] < k:
                    cost = grid.token_scores[grid.rows[hypothesis], used[hypothesis]]
                    if grid.scores[hypothesis] + cost > best_score:
                        best = hypothesis
                        best_score = grid.scores[hypothesis] + cost
            if best < 0 or (count > first and best_score < picks.scores[first] - policy.margin):
                break
            token_id = grid.token_ids[grid.rows[best], used[best]]
            used[best] += 1
            ends = token_id == policy.eos_id
            if ends and (rule == NOT_EOS or rank >= room[sentence]):
                continue
            rank += 1
            if not (ends and policy.refills):
                taken += 1
            if policy.merges and token_id in picks.token_ids[first:count]:
                merged += 1
                continue
            picks.hypotheses[count] = best
            picks.token_ids[count] = token_id
            picks.scores[count] = best_score
            count += 1
    return count, merged


def pick(
    grid: Grid, options: SearchOptions, eos_id: int, rules: Indices, finished: Indices
) -> Picks:
    """Take each sentence's best candidates, given its rule and how many hypotheses it has finished.

    This is the order in which cube pruning's heap pops them. Standard beam search replaces a
    hypothesis that ends; `cube` merges candidates that share a token and drops those past its
    margin.
    """
    prunes = options.strategy.prunes
    policy = _Policy(
        eos_id,
        refills=not (prunes or options.beam_shrinks),
        merges=prunes,
        margin=float(options.margin) if prunes else np.inf,
    )
    room = options.beam - finished if options.beam_shrinks else np.full(len(rules), options.beam)
    most = 2 * options.beam * len(rules)
    picks = Picks(np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most))
    count, merged = _pick(grid, policy, rules, room, picks)
    return Picks(picks.hypotheses[:count], picks.token_ids[:count], picks.scores[:count], merged)
