"""Row-wise kernels: norms, activations and quantisation."""

import math

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.simd import vec
from cubemt.backends.cpu.simd.compiler import kernel, routine
from cubemt.backends.cpu.simd.gemm_tiles import ZERO_POINT
from cubemt.backends.cpu.simd.vec import LANES, Floats, Vector, fma, load, load_some, padded, store
from cubemt.models.layers import LEAKY_SLOPE

# What is done to a row on its way into a product.
NOTHING, GAINS, LAYER_NORM, RMS_NORM = range(4)
RELU, LEAKY_RELU, SILU, GELU, GELU_TANH, GATED_GELU_TANH = range(4, 10)
PROLOGUES = {
    None: NOTHING,
    "relu": RELU,
    "leaky_relu": LEAKY_RELU,
    "silu": SILU,
    "gelu": GELU,
    "gelu_tanh": GELU_TANH,
    "gated_gelu_tanh": GATED_GELU_TANH,
}
_TANH_GELU_RATE = 2 * math.sqrt(2 / math.pi)


def gains_and_shifts(gains: Floats, shifts: Floats | float = 0.0) -> Floats:
    """Lay out a prologue's parameters, padded to whole vectors."""
    table = np.zeros((2, len(gains) + -len(gains) % LANES), np.float32)
    table[0, : len(gains)], table[1, : len(gains)] = gains, shifts
    return table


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
def _normalise(x: Floats, row: int, kind: int, norm: Floats, epsilon: float, out: Floats) -> None:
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
        store(out, at, fma(load(out, at) * factor, load(norm, at), load(norm, norm.shape[1] + at)))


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
def peak(values: Floats, start: int, count: int) -> float:
    """The largest magnitude among some floats, or a tiny number if all are zero.

    A NaN among them is kept. As a scale it marks the row, whose integers cannot.
    """
    even, odd = vec.splat(1e-30), vec.splat(1e-30)
    for at in range(0, count, LANES):  # two chains hide the latency
        even, odd = (
            odd,
            vec.larger_size(even, vec.absolute(load_some(values, start + at, count - at))),
        )
    return vec.largest_size(vec.larger_size(even, odd))


@kernel
def quantise_rows(
    x: Floats,
    kind: int,
    norm: Floats,  # [gains | shifts, padded width]
    epsilon: float,
) -> tuple[NDArray[np.int8], Floats]:
    """Apply a prologue and quantise: int8 rows, padded to whole vectors, and their scales."""
    width = x.shape[1] // 2 if kind == GATED_GELU_TANH else x.shape[1]
    depth = padded(width)
    quantised = np.empty((len(x), depth), np.int8)
    scales = np.empty(len(x), np.float32)
    prepared = np.empty(depth, np.float32)
    for row in range(len(x)):
        if GAINS <= kind <= RMS_NORM:
            _normalise(x, row, kind, norm, epsilon, prepared)
        else:
            _activate(x, row, kind, width, prepared)
        scales[row] = peak(prepared, 0, depth) / 127
        factor = 1 / scales[row]
        for at in range(0, depth, LANES):
            whole = vec.rounded(load(prepared, at) * factor)
            store(quantised, row * depth + at, whole + ZERO_POINT)
    return quantised, scales


@kernel
def normalise_rows(x: Floats, kind: int, norm: Floats, epsilon: float, out: Floats) -> None:
    width = x.shape[1]
    prepared = np.empty(padded(width), np.float32)
    for row in range(len(x)):
        _normalise(x, row, kind, norm, epsilon, prepared)
        for at in range(0, width, LANES):
            vec.store_some(out, row * width + at, width - at, load(prepared, at))
