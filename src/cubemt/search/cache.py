"""The KV caches of a running batch.

Each sentence has a slot, and one copy of its cross-attention keys and values. Each decoder row
writes a new node of the self-attention cache, which points at the node that it continues. So
reordering the beam moves no keys or values. A recurrent layer's state is kept in the same way.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.base import Backend
from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.models import Seq2Seq
from cubemt.models.layout import AttentionLayout, Indices, Packing, Step, on_device, pack
from cubemt.models.relation import sequence_means
from cubemt.search.allocator import RowTensors, enlarged

_ROWS_TRACED_TOGETHER = 16  # so that they wait for memory together


class Decoded(NamedTuple):
    hidden: Tensor  # [rows, width]
    nodes: Indices  # [rows]: that they wrote
    attention: Tensor | None  # [first layer | later layers, rows, source], if asked for


@kernel
def run_starts(values: Indices) -> Indices:
    """Return where each run of equal values begins, and then where the last one ends."""
    starts = np.empty(len(values) + 1, np.int64)
    count = 0
    for at in range(len(values) + 1):
        if at == 0 or at == len(values) or values[at] != values[at - 1]:
            starts[count] = at
            count += 1
    return starts[:count]


@kernel
def _ancestry(parents: Indices, nodes: Indices, positions: Indices) -> Indices:
    """Return each node's ancestors and then the node, which also fills the rest of its row."""
    latest = 0
    for position in positions:
        latest = max(latest, position)
    paths = np.empty((len(nodes), latest + 1), np.int64)
    for first in range(0, len(nodes), _ROWS_TRACED_TOGETHER):
        rows = range(first, min(first + _ROWS_TRACED_TOGETHER, len(nodes)))
        for row in rows:
            paths[row, -1] = nodes[row]
        for position in range(paths.shape[1] - 1, 0, -1):
            for row in rows:
                node = paths[row, position]
                paths[row, position - 1] = parents[node] if position <= positions[row] else node
    return paths


@kernel
def _with_sources(
    token_ids: Indices, slots: Indices, source_rows: Indices, lengths: Indices, source_ids: Indices
) -> Indices:
    given = token_ids.shape[1]
    longest = 0
    for slot in slots:
        longest = max(longest, lengths[slot])
    joined = np.empty((len(slots), given + longest), np.int64)
    for row, slot in enumerate(slots):
        for at in range(given):
            joined[row, at] = token_ids[row, at]
        for at in range(longest):
            joined[row, given + at] = source_ids[source_rows[slot, min(at, lengths[slot] - 1)]]
    return joined


class BatchCache:
    def __init__(self, model: Seq2Seq, backend: Backend) -> None:
        self.model = model
        self.backend = backend
        self.step_function = backend.step_function(model)
        # Without this, one node holds a hypothesis's whole state, and states have a mean.
        self.keeps_history = any(layer.reads_history for layer in model.stateful_layers())
        self.cross_cache = RowTensors(backend.min_cache_rows)  # a row for each source token
        self.self_cache = RowTensors(backend.min_cache_rows)  # a row for each node
        self.source_rows = np.zeros((0, 0), np.int64)  # [slots, longest source]
        self.source_lengths = np.zeros(0, np.int64)  # [slots]
        self.source_ids = np.zeros(0, np.int64)  # [rows of the cross cache]
        self.parents = np.zeros(0, np.int64)  # [nodes]

    def encode(self, slots: Indices, sources: Sequence[Sequence[int]]) -> None:
        """Run the encoder on a source for each slot, and keep what the decoder reads of it."""
        token_ids, packing = pack(sources)
        encoded = self.model.encode(on_device(token_ids, self.backend.device), packing)
        rows = self.cross_cache.allocate_in(
            slots[packing.owners],
            lambda size: [tensor.new_empty(size, *tensor.shape[1:]) for tensor in encoded],
        )
        for cache, values in zip(self.cross_cache.tensors, encoded, strict=True):
            self.backend.write_rows(cache, rows, values)
        self._note_source_rows(slots, rows[packing.table])
        self.source_lengths = enlarged(self.source_lengths, [slots.max() + 1])
        self.source_lengths[slots] = packing.lengths
        self.source_ids = enlarged(self.source_ids, [self.cross_cache.size])
        self.source_ids[rows] = token_ids

    def _note_source_rows(self, slots: Indices, rows: Indices) -> None:
        """A slot is padded with its own rows: a masked NaN from another would still spread."""
        old_width = self.source_rows.shape[1]
        self.source_rows = enlarged(self.source_rows, [slots.max() + 1, rows.shape[1]])
        self.source_rows[:, old_width:] = self.source_rows[:, :1]
        self.source_rows[slots] = rows[:, :1]
        self.source_rows[slots, : rows.shape[1]] = rows

    def release(self, slots: Indices) -> None:
        self.cross_cache.release(slots)
        self.self_cache.release(slots)

    def with_sources(self, slots: Indices, token_ids: Indices) -> Indices:
        """Follow each row of ids by its slot's source, padded with the source's last token."""
        return _with_sources(
            token_ids, slots, self.source_rows, self.source_lengths, self.source_ids
        )

    def _new_nodes(self, slots: Indices, parents: Indices) -> Indices:
        like = self.cross_cache.tensors[0]
        nodes = self.self_cache.allocate_in(
            slots, lambda size: self.model.new_self_cache(size, like)
        )
        if len(self.parents) < self.self_cache.size:
            self.parents = enlarged(self.parents, [self.self_cache.size])
        self.parents[nodes] = parents
        return nodes

    def average(self, slots: Indices, nodes: Indices, groups: Packing) -> Indices:
        """Make one node from the mean state of each group of consecutive nodes."""
        means = self._new_nodes(slots, self.parents[nodes[groups.starts[:-1]]])
        for states in self.self_cache.tensors:
            members = states.index_select(0, on_device(nodes, self.backend.device))
            self.backend.write_rows(states, means, sequence_means(members, groups))
        return means

    def decode(
        self, slots: Indices, token_ids: Indices, parents: Indices, positions: Indices, align: bool
    ) -> Decoded:
        """Run one decoder step. A sentence's rows must be adjacent."""
        nodes = self._new_nodes(slots, parents)
        history = None
        if self.keeps_history:
            paths = _ancestry(self.parents, nodes, positions)
            history = AttentionLayout(paths, positions + 1, np.arange(len(nodes) + 1), positions)

        starts = run_starts(slots)
        sentences = slots[starts[:-1]]
        lengths = self.source_lengths[sentences]
        keys = self.source_rows[sentences, : lengths.max()]
        first_cross = cross = AttentionLayout(keys, lengths, starts, positions)
        attention = None
        if align:
            attention = torch.zeros(2, len(nodes), keys.shape[1], device=self.backend.device)
            first_cross = replace(cross, attention=attention[0])
            cross = replace(cross, attention=attention[1])

        origins = self.source_rows[slots, 0]
        step = Step(token_ids, cross, first_cross, history, origins, parents, nodes)
        hidden = self.step_function(step, self.cross_cache.tensors, self.self_cache.tensors)
        return Decoded(hidden, nodes, attention)
