"""Embeddings, norms and linear layers."""

import numpy as np
from torch import Tensor, nn

from cubemt.backends.cpu.modules.base import (
    Int8Module,
    Workspace,
    empty_floats,
    to_array,
    to_tensor,
)
from cubemt.backends.cpu.ops import quantise
from cubemt.backends.cpu.ops.linear import linear
from cubemt.backends.cpu.ops.matrix import Matrix
from cubemt.backends.cpu.simd.compiler import PORTABLE
from cubemt.backends.cpu.simd.vec import NO_FLOATS
from cubemt.models.layers import Embedding, Linear, Norm


class Int8Embedding(Int8Module):
    """The table stays in float32. NumPy reads a few rows of it much sooner than PyTorch does."""

    def __init__(self, original: Embedding, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.weight = original.weight
        self.table = original.weight.detach().numpy()
        self.scale = np.float32(original.scale)

    def forward(self, token_ids: Tensor) -> Tensor:
        embedded = self.table.take(token_ids.numpy(), 0)
        embedded *= self.scale
        return to_tensor(embedded)


class Int8Norm(Int8Module):
    def __init__(self, original: Norm, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        kind = quantise.RMS_NORM if original.bias is None else quantise.LAYER_NORM
        shifts = 0.0 if original.bias is None else original.bias.detach().numpy()
        affine = quantise.gains_and_shifts(original.weight.detach().numpy(), shifts)
        self.prologue = (kind, affine, float(original.epsilon))

    def forward(self, x: Tensor) -> Tensor:
        inputs = to_array(x)
        out = empty_floats(inputs.shape)
        quantise.normalise_rows(inputs, self.prologue, out)
        return to_tensor(out)


class Int8Linear(Int8Module):
    """One kernel applies the norm or activation, quantises, multiplies and adds the residual."""

    def __init__(self, original: Linear, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.queue = workspace.queue
        norm: object = original.norm  # already replaced
        self.matrix = Matrix(
            original.weight,
            original.bias,
            workspace.arena.take,
            balance=0.0 if norm is None else 0.5,  # a norm applies the input gains at no cost
            sparse=original.activation == "relu",
        )
        if isinstance(norm, Int8Norm):
            kind, affine, epsilon = norm.prologue
            gains = quantise.gains_and_shifts(self.matrix.input_gains)[0]
            self.prologue = (kind, affine * gains, epsilon)
        else:
            self.prologue = (quantise.ACTIVATIONS[original.activation], NO_FLOATS, 0.0)

    @classmethod
    def from_weights(cls, weight: Tensor, bias: Tensor, workspace: Workspace) -> "Int8Linear":
        original = Linear(weight.shape[1], len(weight))
        original.weight = nn.Parameter(weight)
        original.bias = nn.Parameter(bias)
        return cls(original, workspace)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        matrix = self.matrix
        if PORTABLE:
            padded = matrix.portable_gemm(quantise.quantise_rows(to_array(x), self.prologue))
        elif matrix.outputs == matrix.padded_outputs:
            return self._gemm(x, residual)
        else:
            padded = self._gemm(x, None)
        y = padded[:, : matrix.outputs]
        return y if residual is None else residual + y

    def _gemm(self, x: Tensor, residual: Tensor | None) -> Tensor:
        """[rows, padded outputs]"""
        matrix = self.matrix
        inputs = to_array(x)
        out = empty_floats((len(inputs), matrix.padded_outputs))
        linear(
            inputs,
            self.prologue,
            matrix.packed,
            matrix.sparse_weights,
            to_array(residual),
            out,
            self.queue,
        )
        return to_tensor(out)
