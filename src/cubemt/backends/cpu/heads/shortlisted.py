"""An LM head over a shortlist. Without a normaliser, it changes no listed token's score."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cubemt.backends.cpu.modules.lm_head import Int8LMHead
from cubemt.backends.cpu.ops.candidates import (
    Candidates,
    add_candidate,
    clear_candidates,
    exact_logits,
    gather_logits,
    new_candidates,
)
from cubemt.backends.cpu.ops.gemm import Quantised
from cubemt.backends.cpu.ops.matrix import RowMajor
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.ops.topk import TopK, new_topk
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.models.layout import Indices
from cubemt.models.shortlist import Shortlist


class _Tables(NamedTuple):
    """A `Shortlist` as kernels read it."""

    frequent: Indices
    is_frequent: NDArray[np.bool_]  # [vocab_size]
    starts: Indices
    translations: Indices


@routine
def _repeats_previous(asked: Indices, row: int) -> bool:
    """A sentence's rows are adjacent, and mostly ask for the same tokens."""
    if row == 0:
        return False
    for index in range(asked.shape[1]):  # noqa: SIM110 (Numba has no `all` of a generator)
        if asked[row, index] != asked[row - 1, index]:
            return False
    return True


@routine
def _list_candidates(candidates: Candidates, tables: _Tables, asked: Indices) -> int:
    """Fill an empty set with one row's asked tokens and their translations. Return its size."""
    size = 0
    for token_id in asked:
        size = add_candidate(candidates, size, token_id)
    for token_id in candidates.token_ids[:size]:
        for at in range(tables.starts[token_id], tables.starts[token_id + 1]):
            size = add_candidate(candidates, size, tables.translations[at])
    return size


@kernel
def _add_translations(
    best: TopK,  # of the frequent tokens, which it holds as indices into `tables.frequent`
    inputs: Quantised,
    matrix: RowMajor,
    tables: _Tables,
    asked: Indices,
) -> None:
    token_ids, scores = best.token_ids, best.scores
    k = token_ids.shape[1]
    vocab_size, depth = matrix.weights.shape
    candidates = new_candidates(vocab_size, vocab_size)
    scratch = np.zeros(depth, np.int16)
    size = 0
    for row in range(len(asked)):
        if not _repeats_previous(asked, row):
            clear_candidates(candidates, size)
            size = _list_candidates(candidates, tables, asked[row])
        exact_logits(inputs, row, matrix, candidates.token_ids[:size], scratch, candidates.logits)
        for rank in range(k):  # a rank that no token took has a score of -inf
            index = min(token_ids[row, rank], len(tables.frequent) - 1)
            token_ids[row, rank] = tables.frequent[index]
        for index in range(size):
            token_id = candidates.token_ids[index]
            logit = candidates.logits[index]
            if logit > scores[row, k - 1] and not tables.is_frequent[token_id]:
                insert_sorted(token_ids, scores, row, token_id, logit)
        gather_logits(candidates, asked[row], scores[row, k:])


class ShortlistedHead:
    """Answers `LMHead.topk` from the frequent tokens, the asked ones and their translations."""

    reads_source = True

    def __init__(self, head: Int8LMHead, shortlist: Shortlist) -> None:
        self.head = head
        self.shortlist = shortlist
        self._frequent = head.matrix.select(shortlist.frequent)
        is_frequent = np.zeros(head.matrix.outputs, np.bool_)
        is_frequent[shortlist.frequent] = True
        self._tables = _Tables(
            shortlist.frequent, is_frequent, shortlist.starts, shortlist.translations
        )

    def topk(
        self, hidden: Tensor, k: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        if normalise:
            return self.head.topk(hidden, k, asked, normalise)
        inputs = self.head.quantise(hidden)
        best = new_topk(len(asked), k, asked.shape[1])
        none_asked = np.empty((len(asked), 0), np.int64)
        self.head.update_topk(best, inputs, self._frequent, none_asked, normalise=False)
        _add_translations(best, inputs, self.head.matrix.row_major, self._tables, asked)
        return torch.from_numpy(best.token_ids), torch.from_numpy(best.scores)
