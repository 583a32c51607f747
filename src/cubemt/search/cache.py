"""The decoding state of a changing set of sentences.

Each sentence has a slot and one copy of its source cross_cache. Each decoder row writes a new
node, which points at the node it continues, so choosing among hypotheses moves no state.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.models import Seq2Seq
from cubemt.models.layout import AttentionLayout, Indices, Packing, Step, on_device, pack
from cubemt.models.relation import sequence_means
from cubemt.search.allocator import RowTensors, enlarged

Stepper = Callable[[Step, list[Tensor], list[Tensor]], Tensor]  # as `Seq2Seq.step`

# The stores' first size. On a GPU, growing means capturing the step's graphs again.
_LEAST_ROWS = {"cpu": 256, "cuda": 8192}


@kernel
def runs(values: Indices) -> Indices:
    """Return where each run of equal values begins, and then where the last one ends."""
    starts, count = np.empty(len(values) + 1, np.int64), 0
    for at in range(len(values) + 1):
        if at == 0 or at == len(values) or values[at] != values[at - 1]:
            starts[count], count = at, count + 1
    return starts[:count]


@kernel
def _trace(parents: Indices, nodes: Indices, positions: Indices) -> Indices:
    """Return each node's ancestors and then the node, which also fills the rest of its row."""
    latest = 0
    for position in positions:
        latest = max(latest, position)
    paths = np.empty((len(nodes), latest + 1), np.int64)
    for first in range(0, len(nodes), 16):  # several rows at once wait for memory together
        rows = range(first, min(first + 16, len(nodes)))
        for row in rows:
            paths[row, -1] = nodes[row]
        for position in range(paths.shape[1] - 1, 0, -1):
            for row in rows:
                node = paths[row, position]
                paths[row, position - 1] = parents[node] if position <= positions[row] else node
    return paths


@kernel
def _with_sources(
    words: Indices, slots: Indices, source_rows: Indices, lengths: Indices, tokens: Indices
) -> Indices:
    given, longest = words.shape[1], 0
    for slot in slots:
        longest = max(longest, lengths[slot])
    joined = np.empty((len(slots), given + longest), np.int64)
    for row, slot in enumerate(slots):
        for at in range(given):
            joined[row, at] = words[row, at]
        for at in range(longest):
            joined[row, given + at] = tokens[source_rows[slot, min(at, lengths[slot] - 1)]]
    return joined


class BatchCache:
    def __init__(self, model: Seq2Seq, stepper: Stepper | None = None) -> None:
        self.model, self.device, self.stepper = model, model.device, stepper or model.step
        self.cross_cache, self.states = (
            RowTensors(_LEAST_ROWS[self.device.type]) for _ in range(2)
        )
        self.source_rows = np.zeros((0, 0), np.int64)  # [slots, longest source]
        self.source_lengths = np.zeros(0, np.int64)
        self.tokens = np.zeros(0, np.int64)  # [memory rows]
        self.parents = np.zeros(0, np.int64)  # [nodes]

    def admit(self, slots: Indices, sources: Sequence[Sequence[int]]) -> None:
        tokens, packing = pack(sources)
        encoded = self.model.encode(on_device(tokens, self.device), packing)
        rows = self.cross_cache.take_rows(
            slots[packing.owners],
            lambda size: [memory.new_empty(size, *memory.shape[1:]) for memory in encoded],
        )
        places = on_device(rows, self.device)
        for stored, memory in zip(self.cross_cache.tensors, encoded, strict=True):
            if stored.is_cpu and not stored.is_floating_point():
                stored.numpy()[rows] = memory.numpy()  # whole rows at a time, unlike PyTorch
            else:
                stored.index_copy_(0, places, memory)
        # A slot is padded with its own rows: a masked NaN from another would still spread.
        width = self.source_rows.shape[1]
        self.source_rows = enlarged(self.source_rows, [slots.max() + 1, packing.longest])
        self.source_rows[:, width:] = self.source_rows[:, :1]
        self.source_rows[slots] = rows[packing.table[:, :1]]
        self.source_lengths = enlarged(self.source_lengths, [slots.max() + 1])
        self.source_rows[slots, : packing.longest] = rows[packing.table]
        self.source_lengths[slots] = packing.lengths
        self.tokens = enlarged(self.tokens, [self.cross_cache.size])
        self.tokens[rows] = tokens

    def release(self, slots: Indices) -> None:
        self.cross_cache.release(slots)
        self.states.release(slots)

    def with_sources(self, slots: Indices, words: Indices) -> Indices:
        """Follow each row of `words` by its slot's source, padded with the source's last token."""
        return _with_sources(words, slots, self.source_rows, self.source_lengths, self.tokens)

    def _new_nodes(self, slots: Indices, parents: Indices) -> Indices:
        like = self.cross_cache.tensors[0]
        nodes = self.states.take_rows(slots, lambda size: self.model.new_states(size, like))
        if len(self.parents) < self.states.size:
            self.parents = enlarged(self.parents, [self.states.size])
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
        nodes, history = self._new_nodes(slots, parents), None
        if not self.model.recurrent:
            paths = _trace(self.parents, nodes, positions)
            history = AttentionLayout(paths, positions + 1, np.arange(len(nodes) + 1), positions)

        starts = runs(slots)
        sentences = slots[starts[:-1]]
        lengths = self.source_lengths[sentences]
        keys = self.source_rows[sentences, : lengths.max()]
        attention = torch.zeros(2, len(nodes), keys.shape[1], device=self.device) if align else None
        first = source = AttentionLayout(keys, lengths, starts, positions)
        if attention is not None:
            first, source = (replace(source, attention=part) for part in attention)

        step = Step(words, source, first, history, self.source_rows[slots, 0], parents, nodes)
        return self.stepper(step, self.cross_cache.tensors, self.states.tensors), nodes, attention
