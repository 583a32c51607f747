"""Relation network layers, which model every pair of source words."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from cubemt.models.config import RelationConfig
from cubemt.models.layers import ACTIVATIONS, Linear, Norm
from cubemt.models.layout import Indices, Packing, on_device, select_rows

PAIRS_AT_ONCE = 1 << 13  # a chunk that stays in the cache
PAIRS_KEPT = 1 << 17  # past this, training recomputes the pairs instead of storing them

_leaky = ACTIVATIONS["leaky_relu"]


def sequence_means(x: Tensor, packing: Packing) -> Tensor:
    """[tokens, n] -> [sequences, n], each summed in token order."""
    sums = x.new_zeros(len(packing.lengths), x.shape[1], dtype=torch.float32)
    sums = sums.index_add(0, on_device(packing.owners, x.device), x.float())
    return (sums / on_device(packing.lengths, x.device)[:, None]).to(x.dtype)


def windows(x: Tensor, packing: Packing, size: int) -> Tensor:
    """[tokens, n] -> [tokens, size × n]: each token's neighbours, zero past its sentence."""
    shifts = np.arange(size) - size // 2
    positions = packing.positions[:, None] + shifts
    inside = (positions >= 0) & (positions < packing.lengths[packing.owners, None])
    rows = np.where(inside, np.arange(len(x))[:, None] + shifts, len(x))
    padded = torch.cat([x, x.new_zeros(1, x.shape[1])])
    return select_rows(padded, on_device(rows, x.device)).flatten(1)


class RelationLayer(nn.Module):
    """Convolution, graph propagation over all pairs, and an MLP back to the input's width."""

    chunk_scale = 1  # on both limits above, which a backend may raise

    def __init__(self, width: int, config: RelationConfig) -> None:
        super().__init__()
        self.windows = config.windows
        inner = config.width
        channels = config.channels
        self.convolutions = nn.ModuleList(Linear(size * width, channels) for size in self.windows)
        self.norms = nn.ModuleList(Norm(channels) for _ in self.windows)
        # g's first layer, W [c_i; c_j], is A c_i + B c_j: this computes both terms per word.
        self.split = Linear(len(self.windows) * channels, 2 * inner, activation="leaky_relu")
        self.pairwise = nn.Sequential(
            *(Linear(inner, inner, activation="leaky_relu") for _ in range(3))
        )
        self.mlp = nn.Sequential(
            Linear(inner, inner), Linear(inner, width, activation="leaky_relu")
        )

    def reset_parameters(self) -> None:
        *inner, last = (self.split, *self.pairwise, *self.mlp)
        for layer in inner:
            nn.init.kaiming_uniform_(layer.get_parameter("weight"))
        nn.init.zeros_(last.get_parameter("weight"))  # the layer starts by adding nothing

    def _propagate(self, own: Tensor, other: Tensor, tokens: Indices, packing: Packing) -> Tensor:
        """Average g over all the partners of some tokens: [tokens, inner]."""
        sentences = packing.owners[tokens]
        pairs = Packing(packing.lengths[sentences])
        left = on_device(tokens[pairs.owners], own.device)
        right = on_device(packing.starts[sentences][pairs.owners] + pairs.positions, own.device)
        related = self.pairwise(select_rows(own, left) + select_rows(other, right))
        return sequence_means(_leaky(related), pairs)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        stages = zip(self.windows, self.convolutions, self.norms, strict=True)
        local = [norm(convolve(windows(x, packing, size))) for size, convolve, norm in stages]
        own, other = (half.contiguous() for half in self.split(torch.cat(local, 1)).chunk(2, 1))
        pairs_so_far = np.cumsum(packing.lengths[packing.owners])
        cuts = np.flatnonzero(np.diff(pairs_so_far // (self.chunk_scale * PAIRS_AT_ONCE))) + 1
        recompute = torch.is_grad_enabled() and pairs_so_far[-1] > self.chunk_scale * PAIRS_KEPT
        means = [
            checkpoint(self._propagate, own, other, tokens, packing, use_reentrant=False)
            if recompute
            else self._propagate(own, other, tokens, packing)
            for tokens in np.split(np.arange(len(x)), cuts)
        ]
        return _leaky(self.mlp(torch.cat(means)))


class RelationStack(nn.Module):
    """Relation layers joined by residual and dense connections. It starts as the identity."""

    def __init__(self, width: int, config: RelationConfig) -> None:
        super().__init__()
        depths = range(config.layers)
        self.layers = nn.ModuleList(RelationLayer(width, config) for _ in depths)
        self.dense = nn.ModuleList(Linear((depth + 2) * width, width) for depth in depths)

    def reset_parameters(self) -> None:
        for dense in self.dense:  # pass on the newest input alone
            weight = nn.init.zeros_(dense.get_parameter("weight"))
            nn.init.eye_(weight[:, -len(weight) :])

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        earlier = [x]
        for layer, dense in zip(self.layers, self.dense, strict=True):
            earlier.append(x + layer(x, packing))
            x = dense(torch.cat(earlier, 1))
        return x
