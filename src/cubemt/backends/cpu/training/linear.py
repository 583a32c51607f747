"""An int8 stand-in for `functional.linear` that autograd can differentiate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cubemt.backends.cpu.ops.matrix import Matrix, aligned
from cubemt.backends.cpu.simd.gemm_tiles import PANEL, ZERO_POINT
from cubemt.backends.cpu.simd.vec import LANES, Floats
from cubemt.backends.cpu.training.gemm import (
    DITHER,
    NO_DITHER,
    multiply_columns,
    multiply_rows,
    pack_columns,
)
from cubemt.models.layers import Linear
from cubemt.models.lm_head import LMHead

_ROWS_PER_GRADIENT = 256  # fewer are gathered first, as a recurrent layer's steps are
_DEEPEST = 1 << 15  # rows whose products an int32 can sum


def _floats(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


class _Packed:
    """A [depth, width] matrix as the right or (with the zero point) left side of a product."""

    def __init__(
        self, matrix: Tensor, dither: Floats = NO_DITHER, seed: int = 0, zero_point: int = 0
    ) -> None:
        depth, self.outputs = matrix.shape
        panels, depth = -(-self.outputs // PANEL), depth + -depth % LANES
        self.weights = aligned(panels * depth * PANEL).reshape(panels, depth // 4, PANEL, 4)
        self.columns = np.zeros((panels, 3, PANEL), np.float32)
        self.totals = np.empty(panels * PANEL, np.float32)
        pack_columns(
            _floats(matrix), dither, seed, zero_point, self.weights, self.columns, self.totals
        )


def _multiply(
    x: Tensor, matrix: _Packed | Matrix, dither: Floats = NO_DITHER, seed: int = 0
) -> Tensor:
    out = torch.empty(len(x), len(matrix.columns) * PANEL)
    multiply_rows(_floats(x), dither, seed, matrix.weights.ravel(), matrix.columns, out.numpy())
    return out if matrix.outputs == out.shape[1] else out[:, : matrix.outputs].contiguous()


def int8_matmul(left: Tensor, right: Tensor) -> Tensor:
    """[1, m, k] @ [1, k, n], to about 1%, without a gradient."""
    packed = _Packed(right[0])
    if left.is_contiguous():
        return _multiply(left[0], packed)[None]
    other = _Packed(left[0].T, zero_point=ZERO_POINT)
    out = torch.empty(other.outputs, len(packed.totals))
    multiply_columns(
        other.weights, other.columns, packed.weights, packed.columns, False, out.numpy()
    )
    return out[None, :, : packed.outputs]


@dataclass
class _Pass:
    """One thread's forward and backward pass."""

    seed: int
    gradients: dict["Int8Product", tuple["_WeightGradient", Tensor]] = field(default_factory=dict)

    def next_seed(self) -> int:
        self.seed = (self.seed * 48271 + 1) % (2**31 - 1)
        return self.seed


_PASS: ContextVar[_Pass] = ContextVar("int8_pass")


@contextmanager
def int8_pass(seed: int) -> Iterator[None]:
    """Enclose one forward pass and its backward pass. `seed` decides the random rounding."""
    token = _PASS.set(_Pass(seed % 2**31))
    try:
        yield
    finally:
        _PASS.reset(token)


class _WeightGradient:
    """Sums a layer's weight and bias gradients over all its uses in one pass."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Tensor, Tensor]] = []
        self.sums: tuple[Tensor, Tensor] | None = None

    def add(self, x: Tensor, gradient: Tensor) -> None:
        self.waiting.append((x, gradient))
        if sum(len(x) for x, _ in self.waiting) >= _ROWS_PER_GRADIENT:
            self.flush()

    def flush(self) -> None:
        if not self.waiting:
            return
        xs, gradients = (
            parts[0] if len(parts) == 1 else torch.cat(parts)
            for parts in zip(*self.waiting, strict=True)
        )
        self.waiting = []
        for x, gradient in zip(xs.split(_DEEPEST), gradients.split(_DEEPEST), strict=True):
            left, right = _Packed(gradient, DITHER, _PASS.get().next_seed(), ZERO_POINT), _Packed(x)
            add = self.sums is not None
            weight, bias = self.sums = self.sums or (
                torch.empty(left.outputs, len(right.totals)),
                torch.zeros(left.outputs),
            )
            multiply_columns(
                left.weights, left.columns, right.weights, right.columns, add, weight.numpy()
            )
            bias += torch.from_numpy(left.totals[: left.outputs])


class _Weights(torch.autograd.Function):
    """A token that every use of a layer depends on, so its backward runs after all of theirs."""

    @staticmethod
    def forward(
        context: Any, weight: Tensor, bias: Tensor | None, summed: _WeightGradient
    ) -> Tensor:
        context.summed, context.inputs = summed, weight.shape[1]
        return torch.zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor, Tensor | None, None]:
        context.summed.flush()
        (weight, bias), context.summed.sums = context.summed.sums, None
        return (
            weight[:, : context.inputs].contiguous(),
            bias if context.needs_input_grad[1] else None,
            None,
        )


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, token: Tensor, layer: "Int8Product", summed: _WeightGradient
    ) -> Tensor:
        context.save_for_backward(x)
        context.layer, context.summed = layer, summed
        return _multiply(x, layer.forwards)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        gradient = gradient.contiguous()
        context.summed.add(context.saved_tensors[0], gradient)
        return (
            _multiply(gradient, context.layer.backwards, DITHER, _PASS.get().next_seed()),
            None,
            None,
            None,
        )


class Int8Product:
    """One layer's product. `refresh` it whenever the layer's weights have changed."""

    def __init__(self, layer: Linear | LMHead) -> None:
        self.layer = layer

    def refresh(self) -> None:
        layer = self.layer
        bias = layer.offsets() if isinstance(layer, LMHead) else layer.bias
        self.forwards, self.backwards = Matrix(layer.weight, bias), _Packed(layer.weight)

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return _multiply(x, self.forwards)
        gradients = _PASS.get().gradients
        if self not in gradients:
            summed = _WeightGradient()
            gradients[self] = summed, _Weights.apply(weight, self.layer.bias, summed)
        summed, token = gradients[self]
        return _Use.apply(x, token, self, summed)


def use_int8_products(model: nn.Module) -> list[Int8Product]:
    """Swap every layer's product for an int8 one, and return those, largest first."""
    layers = [module for module in model.modules() if isinstance(module, Linear | LMHead)]
    products = [
        Int8Product(layer) for layer in sorted(layers, key=lambda layer: -layer.weight.numel())
    ]
    for product in products:
        product.layer.multiply = product
    return products
