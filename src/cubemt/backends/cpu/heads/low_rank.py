"""A cheaper LM head: a low-rank pass finds the likely tokens, which then get exact logits.

The normaliser is summed over those tokens alone. A row's result depends on nothing but the row.

Tokens form groups of 32, by id modulo the number of groups, so that frequent tokens seldom share
one. The low-rank pass keeps only each group's two best logits, its leaders.
"""

import math

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor
from torch.nn import functional

from cubemt.backends.cpu.modules.base import to_array
from cubemt.backends.cpu.modules.layers import Int8Linear
from cubemt.backends.cpu.modules.lm_head import Int8LMHead
from cubemt.backends.cpu.ops.candidates import (
    Candidates,
    add_candidate,
    clear_candidates,
    exact_logits,
    gather_logits,
    new_candidates,
)
from cubemt.backends.cpu.ops.gemm import Packed, Quantised
from cubemt.backends.cpu.ops.logits import compute_slices, new_slice
from cubemt.backends.cpu.ops.matrix import Matrix, RowMajor
from cubemt.backends.cpu.ops.quantise import NO_PROLOGUE, quantise_rows
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.ops.topk import TopK, new_topk
from cubemt.backends.cpu.ops.work_queue import WorkQueue
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import PORTABLE, kernel, routine
from cubemt.backends.cpu.simd.vec import LANES, Floats, load, store
from cubemt.models.layout import Indices

_GROUP = 32  # tokens
_BLOCK = _GROUP * LANES  # the low-rank pass has a group in each lane of a block
_CANDIDATES = 288  # about so many leaders get exact logits
_BANNED = -1e6  # the low-rank logit of a banned token


@kernel
def _update_leaders(leaders: Floats, logits: Floats, first: int, size: int) -> None:
    """Write the leaders of `size` columns from `first` on, each tagged with its index in its
    group. `leaders` is [rows, blocks × (best | second) × lanes]."""
    for row in range(len(logits)):
        for block in range(0, size, _BLOCK):
            start = row * logits.shape[1] + block
            best = second = vec.splat(-np.inf)
            for member in range(_GROUP):
                value = vec.tagged(load(logits, start + member * LANES), member)
                second = vec.maximum(second, vec.minimum(best, value))
                best = vec.maximum(best, value)
            at = row * leaders.shape[1] + (first + block) // _BLOCK * 2 * LANES
            store(leaders, at, best)
            store(leaders, at + LANES, second)


@kernel
def _gemm_leaders(leaders: Floats, inputs: Quantised, matrix: Packed, queue: WorkQueue) -> None:
    logits = new_slice(len(leaders), matrix, _BLOCK)
    for first, size in compute_slices(inputs, matrix, logits, queue):
        _update_leaders(leaders, logits, first, size)


@routine
def _threshold(leaders: Floats) -> float:
    """Bisect for a value that about _CANDIDATES of one row's leaders exceed."""
    highest = vec.splat(-np.inf)
    for at in range(0, len(leaders), LANES):
        highest = vec.maximum(highest, load(leaders, at))
    high = vec.largest(highest)
    low = high - np.float32(64)
    for _ in range(10):
        middle = (low + high) / np.float32(2)
        counts = vec.splat(0.0)
        for at in range(0, len(leaders), 2 * LANES):
            best = vec.above(load(leaders, at), middle)
            second = vec.above(load(leaders, at + LANES), middle)
            counts = counts + (best + second)
        if vec.total(counts) >= _CANDIDATES:
            low = middle
        else:
            high = middle
    return low


@routine
def _list_candidates(
    candidates: Candidates, leaders: Floats, vocab_size: int, asked: Indices
) -> int:
    """Fill an empty set with one row's highest leaders and its asked tokens. Return its size."""
    groups = len(leaders) // 2
    threshold = _threshold(leaders)
    size = 0
    for at in range(0, len(leaders), LANES):
        mask = vec.lanes_above(load(leaders, at), threshold)
        while mask:
            lane = trailing_zeros(mask)
            group = at // (2 * LANES) * LANES + lane
            token_id = vec.tag_of(leaders[at + lane]) * groups + group
            if token_id < vocab_size:
                size = add_candidate(candidates, size, token_id)
            mask &= mask - 1
    for token_id in asked:
        size = add_candidate(candidates, size, token_id)
    return size


@kernel
def _rescore(
    best: TopK,
    leaders: Floats,
    inputs: Quantised,
    matrix: RowMajor,
    asked: Indices,
    normalise: bool,
) -> None:
    """Find each row's top-k among the exact logits of its candidates."""
    token_ids, scores = best.token_ids, best.scores
    k = token_ids.shape[1]
    vocab_size, depth = matrix.weights.shape
    candidates = new_candidates(leaders.shape[1] + asked.shape[1], vocab_size)
    logits = candidates.logits
    scratch = np.zeros(depth, np.int16)
    for row in range(len(leaders)):
        size = _list_candidates(candidates, leaders[row], vocab_size, asked[row])
        exact_logits(inputs, row, matrix, candidates.token_ids[:size], scratch, logits)
        for index in range(size):
            if logits[index] > scores[row, k - 1]:
                insert_sorted(token_ids, scores, row, candidates.token_ids[index], logits[index])
        row_max = scores[row, 0]
        gather_logits(candidates, asked[row], scores[row, k:])
        clear_candidates(candidates, size)
        if normalise:
            sums = vec.splat(0.0)
            for at in range(0, size, LANES):
                sums = sums + vec.first_lanes(vec.exp(load(logits, at) - row_max), size - at, 0.0)
            log_sum = np.float32(math.log(vec.total(sums)))
            for index in range(scores.shape[1]):
                scores[row, index] = scores[row, index] - row_max - log_sum


def fit(head: Int8LMHead, hidden: Tensor) -> dict[str, Tensor]:
    """Find the factors, of a quarter of the head's rank, with the least squared error in the
    logits for inputs distributed like `hidden`."""
    weights = torch.from_numpy(head.matrix.row_major.weights)
    scales, biases = torch.from_numpy(head.matrix.row_major.scales_and_biases).unbind(1)
    inputs = hidden * torch.from_numpy(head.matrix.input_gains)
    mean = inputs.mean(0)
    covariance = torch.cov(inputs.T.double())
    root = torch.linalg.cholesky(covariance + torch.diag(0.05 * covariance.diag() + 1e-12))

    # The principal directions of the logits, from a sample of the tokens.
    sample = (weights[::4] * scales[::4, None]).double()
    sample -= sample.mean(0)  # what all tokens share changes no ranking
    eigenvalues, eigenvectors = torch.linalg.eigh(root.T @ (sample.T @ sample) @ root)
    rank = len(mean) // 4
    directions = eigenvectors[:, -rank:]
    sizes = eigenvalues[-rank:].clamp(min=1e-12) ** 0.25
    narrow = (torch.linalg.solve_triangular(root.T, directions, upper=True) * sizes).float()

    # [vocab_size, rank + 1], whose last column is the bias.
    restore = torch.cat([(root @ directions / sizes).float(), mean[:, None]], 1)
    widen = torch.cat([part.float() @ restore for part in weights.split(4096)]) * scales[:, None]
    widen -= widen.mean(0)
    widen[:, -1] += biases
    widen = functional.pad(widen, (0, 0, 0, -len(weights) % _BLOCK))
    widen[len(weights) :, -1] = _BANNED
    grouped = widen.unflatten(0, (_GROUP, -1, LANES)).transpose(0, 1).flatten(0, 2)
    return {
        "narrow.weight": narrow.T.contiguous(),
        "narrow.bias": -mean @ narrow,
        "widen.weight": grouped[:, :-1].contiguous(),
        "widen.bias": grouped[:, -1].clamp(min=_BANNED),
    }


class LowRankHead:
    """Answers `LMHead.topk`. The asked tokens are always among the candidates."""

    reads_source = True  # tokens copied from the source are what the low rank misses most

    def __init__(self, head: Int8LMHead, factors: dict[str, Tensor]) -> None:
        workspace = head.workspace
        self.head = head
        self._row_major = head.matrix.row_major
        self._narrow = Int8Linear.from_weights(
            factors["narrow.weight"], factors["narrow.bias"], workspace
        )
        self._narrow.prologue = head.prologue
        self._widen = Matrix(factors["widen.weight"], factors["widen.bias"], workspace.arena.take)

    def _leaders(self, hidden: Tensor) -> Floats:
        widen = self._widen
        inputs = quantise_rows(to_array(self._narrow(hidden)), NO_PROLOGUE)
        leaders = np.empty((hidden.shape[0], 2 * widen.outputs // _GROUP), np.float32)
        if PORTABLE:
            _update_leaders(leaders, widen.portable_gemm(inputs).numpy(), 0, widen.outputs)
        else:
            _gemm_leaders(leaders, inputs, widen.packed, self.head.workspace.queue)
        return leaders

    def topk(
        self, hidden: Tensor, k: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        best = new_topk(len(asked), k, asked.shape[1])
        inputs = self.head.quantise(hidden)
        _rescore(best, self._leaders(hidden), inputs, self._row_major, asked, normalise)
        return torch.from_numpy(best.token_ids), torch.from_numpy(best.scores)
