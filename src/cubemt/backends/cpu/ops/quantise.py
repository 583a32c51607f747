"""Quantising activations, and the prologue fused into that: a norm or an activation function."""

import math

import numpy as np

from cubemt.backends.cpu.ops.gemm import Quantised
from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import ZERO_POINT
from cubemt.backends.cpu.simd.vec import (
    LANES,
    NO_FLOATS,
    Floats,
    Vector,
    fma,
    load,
    load_some,
    padded,
    store,
)
from cubemt.models.layers import LEAKY_SLOPE

# The kinds of prologue: what is done to a row on its way into a gemm.
IDENTITY, GAINS, LAYER_NORM, RMS_NORM = range(4)
RELU, LEAKY_RELU, SILU, GELU, GELU_TANH, GATED_GELU_TANH = range(4, 10)
ACTIVATIONS = {
    None: IDENTITY,
    "relu": RELU,
    "leaky_relu": LEAKY_RELU,
    "silu": SILU,
    "gelu": GELU,
    "gelu_tanh": GELU_TANH,
    "gated_gelu_tanh": GATED_GELU_TANH,
}
# A kind, `gains_and_shifts` if it has any, and a norm's epsilon. Numba takes much longer to
# dispatch on a named tuple, and every layer would pay for that.
Prologue = tuple[int, Floats, float]
NO_PROLOGUE: Prologue = (IDENTITY, NO_FLOATS, 0.0)
_TANH_GELU_RATE = 2 * math.sqrt(2 / math.pi)


def gains_and_shifts(gains: Floats, shifts: Floats | float = 0.0) -> Floats:
    """Lay out a prologue's parameters, padded to whole vectors."""
    table = np.zeros((2, len(gains) + -len(gains) % LANES), np.float32)
    table[0, : len(gains)] = gains
    table[1, : len(gains)] = shifts
    return table


def scaling_by(gains: Floats) -> Prologue:
    return GAINS, gains_and_shifts(gains), 0.0


@routine
def _gelu(x: Vector) -> Vector:
    """x Φ(x), by Abramowitz and Stegun's formula 26.2.17 for the normal tail."""
    size = vec.absolute(x)
    t = 1.0 / fma(size, 0.2316419, 1.0)
    series = fma(fma(fma(t, 1.330274429, -1.821255978), t, 1.781477937), t, -0.356563782)
    tail = fma(series, t, 0.319381530) * t * vec.exp(x * x * -0.5) * 0.3989422804014327
    return vec.maximum(x, 0.0) - size * tail


@routine
def _smooth_activation(kind: int, x: Vector) -> Vector:
    if kind == GELU:
        return _gelu(x)
    gate = x if kind == SILU else fma(x * x * 0.044715, x, x) * _TANH_GELU_RATE
    return x * vec.sigmoid(gate)


@routine
def _normalise(x: Floats, row: int, prologue: Prologue, out: Floats) -> None:
    kind, affine, epsilon = prologue
    width = x.shape[1]
    start = row * width
    mean = np.float32(0)
    sums = vec.splat(0.0)
    if kind == LAYER_NORM:
        for at in range(0, width, LANES):
            sums = sums + load_some(x, start + at, width - at)
        mean = vec.total(sums) / np.float32(width)
        sums = vec.splat(0.0)
    for at in range(0, width, LANES):
        centred = vec.first_lanes(load_some(x, start + at, width - at) - mean, width - at, 0.0)
        sums = fma(centred, centred, sums)
        store(out, at, centred)
    factor = 1.0 if kind == GAINS else 1 / math.sqrt(vec.total(sums) / width + epsilon)
    for at in range(0, width, LANES):
        gains = load(affine, at)
        shifts = load(affine, affine.shape[1] + at)
        store(out, at, fma(load(out, at) * factor, gains, shifts))


@routine
def _activate(x: Floats, row: int, kind: int, width: int, out: Floats) -> None:
    start = row * x.shape[1]
    if kind <= LEAKY_RELU:
        slope = 0.0 if kind == RELU else LEAKY_SLOPE if kind == LEAKY_RELU else 1.0
        for at in range(0, width, LANES):
            value = load_some(x, start + at, width - at)
            store(out, at, vec.maximum(value, value * slope))
        return
    for at in range(0, width, LANES):
        value = _smooth_activation(kind, load_some(x, start + at, width - at))
        if kind == GATED_GELU_TANH:
            value = value * load_some(x, start + width + at, width - at)
        store(out, at, value)


@routine
def absmax(values: Floats, start: int, count: int) -> float:
    """The largest magnitude among some floats, or a tiny number if all are zero.

    A NaN among them is returned, so that the row's scale carries what int8 values cannot.
    """
    even = odd = vec.splat(1e-30)
    for at in range(0, count, LANES):  # two chains hide the latency
        magnitudes = vec.absolute(load_some(values, start + at, count - at))
        even, odd = odd, vec.larger_magnitude(even, magnitudes)
    return vec.largest_magnitude(vec.larger_magnitude(even, odd))


@kernel
def quantise_rows(x: Floats, prologue: Prologue) -> Quantised:
    """Apply a prologue and quantise: int8 rows, padded to whole vectors, and their scales."""
    kind = prologue[0]
    width = x.shape[1] // 2 if kind == GATED_GELU_TANH else x.shape[1]
    depth = padded(width)
    quantised = np.empty((len(x), depth), np.int8)
    scales = np.empty(len(x), np.float32)
    prepared = np.empty(depth, np.float32)
    for row in range(len(x)):
        if GAINS <= kind <= RMS_NORM:
            _normalise(x, row, prologue, prepared)
        else:
            _activate(x, row, kind, width, prepared)
        scales[row] = absmax(prepared, 0, depth) / 127
        factor = 1 / scales[row]
        for at in range(0, depth, LANES):
            rounded = vec.rounded(load(prepared, at) * factor)
            store(quantised, row * depth + at, rounded + ZERO_POINT)
    return quantised, scales


@kernel
def normalise_rows(x: Floats, prologue: Prologue, out: Floats) -> None:
    width = x.shape[1]
    prepared = np.empty(padded(width), np.float32)
    for row in range(len(x)):
        _normalise(x, row, prologue, prepared)
        for at in range(0, width, LANES):
            vec.store_some(out, row * width + at, width - at, load(prepared, at))
