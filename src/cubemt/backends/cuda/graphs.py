"""Replaying the decoder's step as a CUDA graph, since a small one takes longer to launch than
to run. A graph has fixed shapes and addresses, so a step is padded and copied into its inputs."""

import numpy as np
import torch
from torch import Tensor

from cubemt.models import Seq2Seq
from cubemt.models.layout import AttentionLayout, Indices, Mirrored, Step

_HEIGHTS = (16, 64, 256, 1024)  # rows; a larger step hides its own launches
_NARROWEST = 128  # keys
_VECTORS = 7


class _Graph:
    def __init__(self, height: int, width: int, recurrent: bool, device: torch.device) -> None:
        sizes = [height] * _VECTORS + [height * width] * (1 if recurrent else 2)
        self.on_host = torch.zeros(sum(sizes), dtype=torch.int64, pin_memory=True)
        self.on_device = torch.empty_like(self.on_host, device=device)
        parts = zip(self.on_host.split(sizes), self.on_device.split(sizes), strict=True)
        mirrors = [
            Mirrored.of(*(part.view(height, width) if at >= _VECTORS else part for part in pair))
            for at, pair in enumerate(parts)
        ]
        self.inputs = [np.asarray(mirror) for mirror in mirrors]
        words, origins, parents, nodes, positions, lengths, depths, keys, *paths = mirrors
        starts = np.arange(height + 1)  # each row is a group of its own
        source = AttentionLayout(keys, lengths, starts, positions)
        history = AttentionLayout(paths[0], depths, starts, positions) if paths else None
        self.step = Step(words, source, source, history, origins, parents, nodes)
        self.graph = torch.cuda.CUDAGraph()
        self.hidden: Tensor | None = None

    def fill(self, step: Step) -> None:
        """Send a step to the device. Spare rows repeat its last, and write the same node."""
        rows = np.minimum(np.arange(len(self.inputs[0])), len(step.nodes) - 1)
        source = step.source
        groups, positions = (
            source.query_starts.searchsorted(rows, "right") - 1,
            source.query_positions,
        )
        values: list[Indices] = [
            *(part[rows] for part in (step.words, step.origins, step.parents, step.nodes)),
            *(positions[rows], source.key_counts[groups], positions[rows] + 1, source.keys[groups]),
            *([step.history.keys[rows]] if step.history else []),
        ]
        for target, value in zip(self.inputs, values, strict=True):
            target[..., : value.shape[-1]] = value
        self.on_device.copy_(self.on_host, non_blocking=True)


class Replayer:
    """`model.step` for one pool. Its caller must wait for a step's result before the next."""

    def __init__(self, model: Seq2Seq) -> None:
        self.model, self.stream = model, torch.cuda.Stream(model.device)
        self.graphs: dict[tuple[int, int], _Graph] = {}
        self.addresses: list[int] = []

    def __call__(self, step: Step, cross_cache: list[Tensor], states: list[Tensor]) -> Tensor:
        rows = len(step.nodes)
        if rows > _HEIGHTS[-1] or step.source.attention is not None:
            return self.model.step(step, cross_cache, states)
        if (addresses := [part.data_ptr() for part in (*cross_cache, *states)]) != self.addresses:
            self.graphs, self.addresses = {}, addresses
        keys = max(layout.keys.shape[1] for layout in (step.source, step.history) if layout)
        height = next(height for height in _HEIGHTS if rows <= height)
        shape = height, max(_NARROWEST, 1 << (keys - 1).bit_length())
        graph = self.graphs.get(shape) or _Graph(*shape, self.model.recurrent, self.model.device)
        graph.fill(step)
        if graph.hidden is None:
            graph.hidden = self._capture(graph, cross_cache, states)
            self.graphs[shape] = graph
        graph.graph.replay()
        return graph.hidden[:rows]

    def _capture(self, graph: _Graph, cross_cache: list[Tensor], states: list[Tensor]) -> Tensor:
        shared = next((other.graph.pool() for other in self.graphs.values()), None)
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.model.step(graph.step, cross_cache, states)  # compiles, and makes workspaces
            graph.graph.capture_begin(shared, capture_error_mode="thread_local")
            try:
                hidden = self.model.step(graph.step, cross_cache, states)
            finally:
                graph.graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)
        return hidden
