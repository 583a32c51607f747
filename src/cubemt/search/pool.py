"""The decoding state of a changing set of sentences.

Each sentence has a slot and one copy of its source memories. Each decoder row writes a new
node, which points at the node it continues, so choosing among hypotheses moves no state.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cubemt.kernels.target import kernel
from cubemt.models import Seq2Seq
from cubemt.models.layout import Indices, Packing, Reach, Step, on_device, pack
from cubemt.models.relation import sequence_means

FREE = -1


def enlarged(array: NDArray[Any], shape: Sequence[int], fill: int = 0) -> NDArray[Any]:
    """Return an array at least this large that begins with `array`."""
    missing = [max(0, wanted - has) for wanted, has in zip(shape, array.shape, strict=True)]
    if not any(missing):
        return array
    return np.pad(array, [(0, count) for count in missing], constant_values=fill)


def runs(values: Indices) -> Indices:
    """Return where each run of equal values begins, and then where the last one ends."""
    changes = np.ones(len(values) + 1, np.bool_)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    return changes.nonzero()[0]


@kernel
def _trace(parents: Indices, nodes: Indices, positions: Indices, paths: Indices) -> None:
    """Write each node's ancestors and then the node, which also fills the rest of its row."""
    for row in range(len(nodes)):
        node = nodes[row]
        for position in range(paths.shape[1] - 1, -1, -1):
            paths[row, position] = node
            if position <= positions[row]:
                node = parents[node]


class Store:
    """Tensors whose rows are lent to slots, lowest first. They grow as needed."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []
        self.owners = np.empty(0, np.int64)

    def take(self, owners: Indices, allocate: Callable[[int], list[Tensor]]) -> Indices:
        free = (self.owners == FREE).nonzero()[0]
        if len(free) < len(owners):
            size = max(256, 2 * (len(self.owners) + len(owners)))
            old, self.tensors = self.tensors, allocate(size)
            while old:
                self.tensors[len(old) - 1][: len(self.owners)] = old[-1]
                old.pop()
            self.owners = enlarged(self.owners, [size], FREE)
            free = (self.owners == FREE).nonzero()[0]
        rows = free[: len(owners)]
        self.owners[rows] = owners
        return rows

    def release(self, slot: int) -> None:
        self.owners[self.owners == slot] = FREE


class Pool:
    def __init__(self, model: Seq2Seq) -> None:
        self.model, self.device = model, model.device
        self.memories, self.states = Store(), Store()
        self.source_rows = np.zeros((0, 0), np.int64)  # [slots, longest source]
        self.source_lengths = np.zeros(0, np.int64)
        self.tokens = np.zeros(0, np.int64)  # [memory rows]
        self.parents = np.zeros(0, np.int64)  # [nodes]

    def admit(self, slots: Indices, sources: Sequence[Sequence[int]]) -> None:
        tokens, packing = pack(sources)
        encoded = self.model.encode(on_device(tokens, self.device), packing)
        rows = self.memories.take(
            slots[packing.owners],
            lambda size: [memory.new_empty(size, *memory.shape[1:]) for memory in encoded],
        )
        for stored, memory in zip(self.memories.tensors, encoded, strict=True):
            if stored.is_cpu and not stored.is_floating_point():
                stored.numpy()[rows] = memory.numpy()  # whole rows at a time, unlike PyTorch
            else:
                stored.index_copy_(0, on_device(rows, self.device), memory)
        self.source_rows = enlarged(self.source_rows, [slots.max() + 1, packing.longest])
        self.source_lengths = enlarged(self.source_lengths, [slots.max() + 1])
        self.source_rows[slots, : packing.longest] = rows[packing.table]
        self.source_lengths[slots] = packing.lengths
        self.tokens = enlarged(self.tokens, self.memories.owners.shape)
        self.tokens[rows] = tokens

    def release(self, slot: int) -> None:
        self.memories.release(slot)
        self.states.release(slot)

    def _keys(self, slots: Indices) -> Indices:
        """[slots, longest source]: each source's memory rows, padded with its first."""
        lengths = self.source_lengths[slots]
        keys = self.source_rows[slots, : lengths.max()]
        return np.where(np.arange(keys.shape[1]) < lengths[:, None], keys, keys[:, :1])

    def source_tokens(self, slots: Indices) -> Indices:
        return self.tokens[self._keys(slots)]

    def _new_nodes(self, slots: Indices, parents: Indices) -> Indices:
        like = self.memories.tensors[0]
        nodes = self.states.take(slots, lambda size: self.model.new_states(size, like))
        self.parents = enlarged(self.parents, self.states.owners.shape)
        self.parents[nodes] = parents
        return nodes

    def average(self, slots: Indices, nodes: Indices, groups: Packing) -> Indices:
        """Make one node from the mean state of each group of consecutive nodes."""
        means = self._new_nodes(slots, self.parents[nodes[groups.starts[:-1]]])
        for states in self.states.tensors:
            members = states.index_select(0, on_device(nodes, self.device))
            states.index_copy_(0, on_device(means, self.device), sequence_means(members, groups))
        return means

    def advance(
        self, slots: Indices, words: Indices, parents: Indices, positions: Indices, align: bool
    ) -> tuple[Tensor, Indices, Tensor | None]:
        """Feed each row its word; a sentence's rows must be adjacent. Return the hidden rows,
        their new nodes and, if `align`, their attention: [first layer | later, rows, source]."""
        nodes = self._new_nodes(slots, parents)
        paths = np.empty((len(nodes), positions.max() + 1), np.int64)
        _trace(self.parents, nodes, positions, paths)
        history = Reach(paths, positions + 1, np.arange(len(nodes) + 1), positions)

        starts = runs(slots)
        sentences = slots[starts[:-1]]
        keys, lengths = self._keys(sentences), self.source_lengths[sentences]
        attention = torch.zeros(2, len(nodes), keys.shape[1], device=self.device) if align else None
        first = source = Reach(keys, lengths, starts, positions)
        if attention is not None:
            first, source = (replace(source, attention=part) for part in attention)

        step = Step(source, first, history, parents, nodes)
        tokens = on_device(words, self.device)
        hidden = self.model.step(tokens, step, self.memories.tensors, self.states.tensors)
        return hidden, nodes, attention
