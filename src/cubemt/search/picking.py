"""Choosing a step's survivors among the cells of (live hypothesis) × (next word)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.backends.cpu.simd.vec import Floats
from cubemt.models.layout import Indices
from cubemt.search.options import SearchOptions

Scores = NDArray[np.float64]
# A sentence's rule for one step, unless it is the word to force.
ANY_WORD, NOT_THE_END, CONSTRAINED = -1, -2, -3


@dataclass(frozen=True)
class Grid:
    """One step's cells. Hypotheses in a group share their next words and those words' scores."""

    starts: Indices  # [sentences + 1]: each sentence's hypotheses, best first
    scores: Scores  # [hypotheses]
    groups: Indices  # [hypotheses]
    words: Indices  # [groups, columns]: best first
    word_scores: Floats  # [groups, columns + asked words], the first of which is the end token


@dataclass(frozen=True)
class Picks:
    """Chosen cells, sentence by sentence and best first."""

    rows: Indices
    words: Indices
    scores: Scores
    merged: int = 0  # cells that `cube` merged into better ones

    def take(self, chosen: Indices | NDArray[np.bool_]) -> "Picks":
        return Picks(self.rows[chosen], self.words[chosen], self.scores[chosen], self.merged)


@kernel
def _pick(
    starts: Indices,
    scores: Scores,
    groups: Indices,
    words: Indices,
    word_scores: Floats,
    rules: Indices,
    room: Indices,
    end: int,
    refill: bool,
    merge: bool,
    margin: float,
    columns: Indices,
    picked: Indices,
    picked_scores: Scores,
) -> tuple[int, int]:
    count = merged = 0
    width = words.shape[1]
    for sentence in range(len(rules)):
        rows, first, rule = range(starts[sentence], starts[sentence + 1]), count, rules[sentence]
        if rule == CONSTRAINED:
            continue
        if rule >= 0:
            for row in rows:
                picked[0, count], picked[1, count] = row, rule
                picked_scores[count] = scores[row] + (
                    word_scores[groups[row], width] if rule == end else 0.0
                )
                count += 1
            continue
        # Each row's cells are sorted, so the best cell left is at the front of some row.
        taken = rank = 0
        while taken < room[sentence]:
            best, best_score = -1, -np.inf
            for row in rows:
                if columns[row] < width:
                    score = scores[row] + word_scores[groups[row], columns[row]]
                    if score > best_score:
                        best, best_score = row, score
            if best < 0 or (count > first and best_score < picked_scores[first] - margin):
                break
            word = words[groups[best], columns[best]]
            columns[best] += 1
            if word == end and (rule == NOT_THE_END or rank >= room[sentence]):
                continue
            rank += 1
            taken += not (refill and word == end)
            twin = False
            for earlier in range(first, count if merge else first):
                twin |= picked[1, earlier] == word
            if twin:
                merged += 1
            else:
                picked[0, count], picked[1, count], picked_scores[count] = best, word, best_score
                count += 1
    return count, merged


def shrinks(options: SearchOptions) -> bool:
    return options.shrinks or options.method in ("ncp", "acp")


def pick(grid: Grid, options: SearchOptions, end: int, rules: Indices, finished: Indices) -> Picks:
    """Take each sentence's best cells, given its rule and how many hypotheses it has finished.

    This is the order in which the paper's heap pops them. Standard beam search replaces a
    hypothesis that ends; `cube` merges cells that share a word and drops those past its margin.
    """
    cube = options.method == "cube"
    room = options.beam - finished * shrinks(options)
    picked = np.empty((2, 2 * options.beam * len(rules)), np.int64)
    scores = np.empty(picked.shape[1])
    count, merged = _pick(
        *(grid.starts, grid.scores, grid.groups, grid.words, grid.word_scores, rules, room, end),
        *(not cube and not shrinks(options), cube, float(options.margin) if cube else np.inf),
        *(np.zeros(len(grid.scores), np.int64), picked, scores),
    )
    return Picks(picked[0, :count], picked[1, :count], scores[:count], merged)


def group_by_word(slots: Indices, words: Indices) -> tuple[Indices, Indices]:
    """Group each sentence's hypotheses by last word: each group's leader, each row's group."""
    _, leaders, groups = np.unique(slots << 32 | words, return_index=True, return_inverse=True)
    return leaders, groups
