"""A cheaper output layer: a low-rank pass finds the likely words, which then get exact logits.

The normaliser is summed over those words alone. A row's result depends on nothing but the row.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from torch import Tensor

from cubemt.kernels import rows, simd
from cubemt.kernels.heads import INTEGERS, int16_products
from cubemt.kernels.leaves import Engine, Int8Linear, Int8Output
from cubemt.kernels.product import Bytes
from cubemt.kernels.simd import I32, I64, LANES, Emitter, Floats, Typed, call, load, store
from cubemt.kernels.target import kernel, routine
from cubemt.kernels.tiles import ZERO_POINT, keep_alive
from cubemt.kernels.words import insert
from cubemt.models.layers import Linear
from cubemt.models.layout import Indices

_GROUPS = 1024  # of words, by id modulo this
_GROUPS_KEPT = 352  # so at least this many words are scored, and usually a third more
_ROWS_AT_ONCE = 24
_AHEAD = 8  # words


@intrinsic
def _dot(_: Any, x: Any, weights: Any, depth: Any) -> Typed:
    """The sum of int16 × int8 over a multiple of 32 places."""

    def emit(code: Emitter, x: Any, weights: Any, depth: Any) -> Any:
        builder = code.builder
        sums = cgutils.alloca_once_value(builder, INTEGERS(None))
        with cgutils.for_range(builder, builder.ashr(depth, I64(5))) as loop:
            places = code.address(x, loop.index, 64), code.address(weights, loop.index, 32)
            builder.store(builder.add(builder.load(sums), int16_products(code, *places, 32)), sums)
        return call(builder, "llvm.vector.reduce.add.v16i32", I32, builder.load(sums))

    return Emitter.intrinsic(emit, 3, types.int32)


@routine
def _threshold(maxima: Floats) -> float:
    """A value that about _GROUPS_KEPT of the groups' maxima exceed, and never fewer."""
    low, high = simd.splat(np.inf), simd.splat(-np.inf)
    for at in range(0, _GROUPS, LANES):
        low, high = (
            0.0 - simd.maximum(0.0 - low, 0.0 - load(maxima, at)),
            simd.maximum(high, load(maxima, at)),
        )
    below, above = -simd.largest(0.0 - low) - np.float32(1), simd.largest(high)
    for _ in range(12):
        middle, counts = (below + above) / np.float32(2), simd.splat(0.0)
        for at in range(0, _GROUPS, LANES):
            counts = counts + simd.above(load(maxima, at), middle)
        below, above = (middle, above) if simd.total(counts) >= _GROUPS_KEPT else (below, middle)
    return below


@kernel
def _refine(
    rough: Floats,  # [rows, padded words]
    quantised: Bytes,
    scales: Floats,
    weights: Bytes,  # [words, depth]
    columns: Floats,  # [words, scale | bias]
    asked: Indices,
    normalise: bool,
    words: Indices,
    scores: Floats,
) -> None:
    size, depth, count = rough.shape[1], weights.shape[1], words.shape[1]
    maxima, x = np.empty(_GROUPS, np.float32), np.empty(depth, np.int16)
    likely, logits = np.empty(size, np.int64), np.empty(size + LANES, np.float32)
    for row in range(len(rough)):
        maxima[:] = -1e4
        for at in range(0, size, LANES):
            store(
                maxima,
                at % _GROUPS,
                simd.maximum(load(maxima, at % _GROUPS), load(rough, row * size + at)),
            )
        threshold = _threshold(maxima)
        for index in range(asked.shape[1]):
            rough[row, asked[row, index]] = np.inf
        kept = 0
        for start in range(0, size, 4 * LANES):
            found = 0
            for at in range(0, 4 * LANES, LANES):
                found |= simd.lanes_above(load(rough, row * size + start + at), threshold) << at
            while found:
                likely[kept] = start + trailing_zeros(found)
                kept, found = kept + 1, found & (found - 1)

        for at in range(depth):
            x[at] = np.int8(quantised[row, at] ^ ZERO_POINT)
        top = np.float32(-np.inf)
        for index in range(kept):
            coming = likely[min(index + _AHEAD, kept - 1)]
            simd.prefetch(columns.ctypes.data + 8 * coming)
            for at in range(0, depth, 64):
                simd.prefetch(weights.ctypes.data + coming * depth + at)
            word = likely[index]
            summed = np.float32(_dot(x.ctypes.data, weights.ctypes.data + word * depth, depth))
            rough[row, word] = logits[index] = logit = (
                summed * scales[row] * columns[word, 0] + columns[word, 1]
            )
            top = max(top, logit)
            insert(words, scores, row, word, logit)
        for index in range(asked.shape[1]):
            scores[row, count + index] = rough[row, asked[row, index]]
        if normalise:
            sums = simd.splat(0.0)
            for at in range(0, kept, LANES):
                sums = sums + simd.first_lanes(simd.exp(load(logits, at) - top), kept - at, 0.0)
            log_mass = np.float32(math.log(simd.total(sums)))
            for index in range(scores.shape[1]):
                scores[row, index] = scores[row, index] - top - log_mass
    keep_alive(x)


def fit(output: Int8Output, hidden: Tensor) -> dict[str, Tensor]:
    """Find the factors, a quarter as wide as the layer, with the least squared error in the
    logits for inputs distributed like `hidden`."""
    stored, columns = map(torch.from_numpy, output.matrix.by_output)
    inputs = hidden * torch.from_numpy(output.matrix.input_gains)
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
    padding = (0, output.matrix.padded_outputs - len(stored))
    return {
        "narrow.weight": into.T.contiguous(),
        "narrow.bias": -mean @ into,
        "widen.weight": torch.nn.functional.pad(expanded[:, :-1], (0, 0, *padding)),
        "widen.bias": torch.nn.functional.pad(
            expanded[:, -1] + columns[:, 1], padding, value=-torch.inf
        ),
    }


class Screen:
    """Answers `Output.best`. The asked words are always among those scored."""

    reads_source = True  # words copied from the source are what the low rank misses most

    def __init__(self, output: Int8Output, factors: dict[str, Tensor], engine: Engine) -> None:
        self.prologue, self.by_output = output.prologue, output.matrix.by_output

        def layer(name: str) -> Int8Linear:
            linear = Linear(1, 1)
            linear.weight.data, linear.bias.data = (
                factors[f"{name}.weight"],
                factors[f"{name}.bias"],
            )  # type: ignore[union-attr]
            return Int8Linear(linear, engine)

        self.narrow, self.widen = layer("narrow"), layer("widen")
        self.narrow.prologue = self.prologue

    def best(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        quantised, scales = rows.quantise_rows(hidden.numpy(), *self.prologue)
        narrow = self.narrow(hidden)
        words = np.zeros((len(asked), count), np.int64)
        scores = np.full((len(asked), count + asked.shape[1]), -np.inf, np.float32)
        size = -(-len(asked) // -(-len(asked) // _ROWS_AT_ONCE))
        for part in (slice(at, at + size) for at in range(0, len(asked), size)):
            rough = self.widen(narrow[part]).numpy()
            _refine(
                rough,
                quantised[part],
                scales[part],
                *self.by_output,
                asked[part],
                normalise,
                words[part],
                scores[part],
            )
        return torch.from_numpy(words), torch.from_numpy(scores)
