"""Element-wise kernels for the recurrent model."""

from cubemt.kernels import simd
from cubemt.kernels.simd import LANES, Floats, fma, load_some, store_some
from cubemt.kernels.target import kernel


@kernel
def gru_gates(inputs: Floats, recurrent: Floats, state: Floats, out: Floats) -> None:
    width = state.shape[1]
    for row in range(len(state)):
        for at in range(0, width, LANES):
            left, first = width - at, 3 * row * width + at
            second, third = first + width, first + 2 * width
            reset = simd.sigmoid(load_some(inputs, first, left) + load_some(recurrent, first, left))
            update = load_some(inputs, second, left) + load_some(recurrent, second, left)
            new = fma(reset, load_some(recurrent, third, left), load_some(inputs, third, left))
            new = simd.tanh(new)
            change = load_some(state, row * width + at, left) - new
            store_some(out, row * width + at, left, fma(simd.sigmoid(update), change, new))


@kernel
def tanh(x: Floats, out: Floats) -> None:
    for at in range(0, x.size, LANES):
        store_some(out, at, x.size - at, simd.tanh(load_some(x, at, x.size - at)))
