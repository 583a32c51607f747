"""A cheaper output layer: a low-rank pass finds the likely words, which then get exact logits.

The normaliser is summed over those words alone. A row's result depends on nothing but the row.

Words form groups of 32, by id modulo the number of groups, so that frequent words seldom share
one. The first pass keeps only each group's best two, and never stores its logits.
"""

import math

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor, nn
from torch.nn import functional

from cubemt.backends.cpu.modules.leaves import Int8Linear, Int8LMHead
from cubemt.backends.cpu.ops import quantise
from cubemt.backends.cpu.ops.candidates import ByOutput, Quantised, enlist, exact_logits
from cubemt.backends.cpu.ops.gemm import Bytes
from cubemt.backends.cpu.ops.matrix import NO_FLOATS, Matrix
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.ops.topk import compute_slice, new_tally, slicing
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import PORTABLE, kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import PANEL, keep_alive
from cubemt.backends.cpu.simd.vec import LANES, Floats, load, store
from cubemt.models.layers import Linear
from cubemt.models.layout import Indices

_GROUP = 32  # words
_BLOCK = _GROUP * LANES  # the first pass has a group in each lane of a block
_WORDS_KEPT = 288
_NEVER = -1e6  # the first pass's logit for a banned word


@kernel
def _note_leaders(logits: Floats, first: int, size: int, leaders: Floats) -> None:
    """Write the best two logits of each group from column `first` on, tagged with their places.
    `leaders` is [rows, blocks × (best | second) × lanes]."""
    for row in range(len(logits)):
        for block in range(0, size, _BLOCK):
            best = second = vec.splat(-np.inf)
            for place in range(_GROUP):
                value = vec.tagged(
                    load(logits, row * logits.shape[1] + block + place * LANES), place
                )
                best, second = (
                    vec.maximum(best, value),
                    vec.maximum(second, vec.minimum(best, value)),
                )
            at = row * leaders.shape[1] + (first + block) // _BLOCK * 2 * LANES
            store(leaders, at, best)
            store(leaders, at + LANES, second)


@kernel
def _first_pass(
    quantised: Bytes,
    scales: Floats,
    weights: Bytes,
    columns: Floats,
    leaders: Floats,
    board: Indices,
) -> None:
    job, logits = slicing(quantised, scales, weights, columns, _BLOCK)
    for first in range(0, len(columns) * PANEL, logits.shape[1] - LANES):
        _note_leaders(logits, first, compute_slice(job, first, weights, columns, board), leaders)
    keep_alive((quantised, scales))


@routine
def _threshold(leaders: Floats) -> float:
    """A value that about _WORDS_KEPT of a row's leaders exceed."""
    highest = vec.splat(-np.inf)
    for at in range(0, len(leaders), LANES):
        highest = vec.maximum(highest, load(leaders, at))
    above = vec.largest(highest)
    below = above - np.float32(64)
    for _ in range(10):
        middle, counts = (below + above) / np.float32(2), vec.splat(0.0)
        for at in range(0, len(leaders), 2 * LANES):
            counts = counts + (
                vec.above(load(leaders, at), middle) + vec.above(load(leaders, at + LANES), middle)
            )
        below, above = (middle, above) if vec.total(counts) >= _WORDS_KEPT else (below, middle)
    return below


@kernel
def _refine(
    leaders: Floats,
    inputs: Quantised,
    matrix: ByOutput,
    asked: Indices,
    normalise: bool,
    words: Indices,
    scores: Floats,
) -> None:
    size, count, groups = leaders.shape[1], words.shape[1], leaders.shape[1] // 2
    x, bits = np.zeros(matrix[0].shape[1], np.int16), leaders.view(np.int32)
    likely = np.empty(size + asked.shape[1], np.int64)
    logits = np.empty(len(likely) + LANES, np.float32)
    listed = np.zeros(groups * _GROUP, np.int32)
    for row in range(len(leaders)):
        threshold, kept = _threshold(leaders[row]), 0
        for at in range(0, size, LANES):
            found = vec.lanes_above(load(leaders, row * size + at), threshold)
            while found:
                lane = trailing_zeros(found)
                group = at // (2 * LANES) * LANES + lane
                word = (bits[row, at + lane] & (_GROUP - 1)) * groups + group
                if word < len(matrix[0]):
                    kept = enlist(word, likely, kept, listed)
                found &= found - 1
        for word in asked[row]:
            kept = enlist(word, likely, kept, listed)

        exact_logits(inputs, row, matrix, likely[:kept], x, logits)
        for index in range(kept):
            if logits[index] > scores[row, count - 1]:
                insert_sorted(words, scores, row, likely[index], logits[index])
        top = scores[row, 0]
        for index in range(asked.shape[1]):
            scores[row, count + index] = logits[listed[asked[row, index]] - 1]
        for index in range(kept):
            listed[likely[index]] = 0
        if normalise:
            sums = vec.splat(0.0)
            for at in range(0, kept, LANES):
                sums = sums + vec.first_lanes(vec.exp(load(logits, at) - top), kept - at, 0.0)
            log_mass = np.float32(math.log(vec.total(sums)))
            for index in range(scores.shape[1]):
                scores[row, index] = scores[row, index] - top - log_mass


def fit(head: Int8LMHead, hidden: Tensor) -> dict[str, Tensor]:
    """Find the factors, a quarter as wide as the layer, with the least squared error in the
    logits for inputs distributed like `hidden`."""
    stored, columns = map(torch.from_numpy, head.matrix.by_output)
    inputs = hidden * torch.from_numpy(head.matrix.input_gains)
    mean, covariance = inputs.mean(0), torch.cov(inputs.T.double())
    root = torch.linalg.cholesky(covariance + torch.diag(0.05 * covariance.diag() + 1e-12))
    sample = (stored[::4] * columns[::4, :1]).double()
    sample -= sample.mean(0)  # what all words share changes no ranking
    energies, directions = torch.linalg.eigh(root.T @ (sample.T @ sample) @ root)
    rank = len(mean) // 4
    sizes, directions = energies[-rank:].clamp(min=1e-12) ** 0.25, directions[:, -rank:]
    into = (torch.linalg.solve_triangular(root.T, directions, upper=True) * sizes).float()
    out_of = torch.cat([(root @ directions / sizes).float(), mean[:, None]], 1)
    expanded = torch.cat([part.float() @ out_of for part in stored.split(4096)]) * columns[:, :1]
    expanded -= expanded.mean(0)
    expanded[:, -1] += columns[:, 1]
    expanded = functional.pad(expanded, (0, 0, 0, -len(stored) % _BLOCK))
    expanded[len(stored) :, -1] = _NEVER
    grouped = expanded.unflatten(0, (_GROUP, -1, LANES)).transpose(0, 1).flatten(0, 2)
    return {
        "narrow.weight": into.T.contiguous(),
        "narrow.bias": -mean @ into,
        "widen.weight": grouped[:, :-1].contiguous(),
        "widen.bias": grouped[:, -1].clamp(min=_NEVER),
    }


class LowRankHead:
    """Answers `LMHead.topk`. The asked words are always among those scored."""

    reads_source = True  # words copied from the source are what the low rank misses most

    def __init__(self, head: Int8LMHead, factors: dict[str, Tensor]) -> None:
        self.head, self.by_output = head, head.matrix.by_output
        engine, self.board = head.engine, head.board
        linear = Linear(1, 1)
        linear.weight, linear.bias = (
            nn.Parameter(factors[f"narrow.{kind}"]) for kind in ("weight", "bias")
        )
        self.narrow = Int8Linear(linear, engine)
        self.narrow.prologue = head.prologue
        self.widen = Matrix(factors["widen.weight"], factors["widen.bias"], engine.arena.take)

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        narrow, widen = (
            quantise.quantise_rows(self.narrow(hidden).numpy(), quantise.NOTHING, NO_FLOATS, 0.0),
            self.widen,
        )
        leaders = np.empty((len(asked), 2 * widen.outputs // _GROUP), np.float32)
        if PORTABLE:
            _note_leaders(widen.portable_product(*narrow).numpy(), 0, widen.outputs, leaders)
        else:
            _first_pass(*narrow, widen.weights, widen.columns, leaders, self.board)
        words, scores, _ = new_tally(len(asked), count, asked.shape[1])
        inputs = self.head.quantise(hidden)
        _refine(leaders, inputs, self.by_output, asked, normalise, words, scores)
        return torch.from_numpy(words), torch.from_numpy(scores)
