"""Replaying the decoder's step as a CUDA graph, since a small one takes longer to launch than
to run. A graph has fixed shapes and addresses, so a step is padded and copied into its inputs."""

import math

import numpy as np
import torch
from torch import Tensor

from cubemt.models import Seq2Seq
from cubemt.models.layout import AttentionLayout, Indices, Mirrored, Step

_HEIGHTS = (16, 64, 256, 1024)  # rows; a larger step hides its own launches
_NARROWEST = 128  # keys


def _padded_inputs(step: Step, height: int) -> dict[str, Indices]:
    """A step's arrays with `height` rows. Spare rows repeat the last, and write the same node."""
    rows = np.minimum(np.arange(height), len(step.nodes) - 1)
    groups = step.cross.query_starts.searchsorted(rows, "right") - 1
    positions = step.cross.query_positions[rows]
    inputs = {
        "token_ids": step.token_ids[rows],
        "origins": step.origins[rows],
        "parents": step.parents[rows],
        "nodes": step.nodes[rows],
        "positions": positions,
        "source_lengths": step.cross.key_counts[groups],
        "source_rows": step.cross.keys[groups],
    }
    if step.history:
        inputs["history_lengths"] = positions + 1
        inputs["history_rows"] = step.history.keys[rows]
    return inputs


class StaticStep:
    """A step whose arrays lie at fixed addresses, in one buffer on the host and one on a device."""

    def __init__(self, like: Step, height: int, width: int, device: torch.device) -> None:
        self.height = height
        shapes = {
            name: (height, width)[: array.ndim]
            for name, array in _padded_inputs(like, height).items()
        }
        sizes = [math.prod(shape) for shape in shapes.values()]
        pinned = torch.cuda.is_available()
        self._on_host = torch.zeros(sum(sizes), dtype=torch.int64, pin_memory=pinned)
        self._on_device = torch.empty_like(self._on_host, device=device)
        parts = zip(shapes, self._on_host.split(sizes), self._on_device.split(sizes), strict=True)
        self._arrays = {
            name: Mirrored.of(on_host.view(shapes[name]), on_device.view(shapes[name]))
            for name, on_host, on_device in parts
        }
        self.step = self._as_step(self._arrays)

    def _as_step(self, arrays: dict[str, Mirrored]) -> Step:
        starts = np.arange(self.height + 1)  # each row is a group of its own

        def layout(name: str) -> AttentionLayout:
            keys, counts = arrays[f"{name}_rows"], arrays[f"{name}_lengths"]
            return AttentionLayout(keys, counts, starts, arrays["positions"])

        cross = layout("source")
        return Step(
            token_ids=arrays["token_ids"],
            cross=cross,
            first_cross=cross,
            history=layout("history") if "history_rows" in arrays else None,
            origins=arrays["origins"],
            parents=arrays["parents"],
            nodes=arrays["nodes"],
        )

    def fill(self, step: Step) -> None:
        for name, values in _padded_inputs(step, self.height).items():
            np.asarray(self._arrays[name])[..., : values.shape[-1]] = values
        self._on_device.copy_(self._on_host, non_blocking=True)


class _Graph:
    def __init__(self, inputs: StaticStep, graph: torch.cuda.CUDAGraph, hidden: Tensor) -> None:
        self.inputs = inputs
        self.graph = graph
        self.hidden = hidden


class GraphedStep:
    """`model.step` for one batch. Its caller must wait for a step's result before the next."""

    def __init__(self, model: Seq2Seq) -> None:
        self.model = model
        self.stream = torch.cuda.Stream(model.device)
        self.graphs: dict[tuple[int, int], _Graph] = {}
        self.addresses: list[int] = []

    def __call__(self, step: Step, cross_cache: list[Tensor], self_cache: list[Tensor]) -> Tensor:
        rows = len(step.nodes)
        if rows > _HEIGHTS[-1] or step.cross.attention is not None:
            return self.model.step(step, cross_cache, self_cache)
        addresses = [tensor.data_ptr() for tensor in (*cross_cache, *self_cache)]
        if addresses != self.addresses:
            self.graphs = {}
            self.addresses = addresses
        keys = max(layout.keys.shape[1] for layout in (step.cross, step.history) if layout)
        height = next(height for height in _HEIGHTS if rows <= height)
        width = max(_NARROWEST, 1 << (keys - 1).bit_length())
        if graph := self.graphs.get((height, width)):
            graph.inputs.fill(step)
        else:
            inputs = StaticStep(step, height, width, self.model.device)
            inputs.fill(step)
            graph = self.graphs[height, width] = self._capture(inputs, cross_cache, self_cache)
        graph.graph.replay()
        return graph.hidden[:rows]

    def _capture(
        self, inputs: StaticStep, cross_cache: list[Tensor], self_cache: list[Tensor]
    ) -> _Graph:
        graph = torch.cuda.CUDAGraph()
        shared = next((other.graph.pool() for other in self.graphs.values()), None)
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            self.model.step(inputs.step, cross_cache, self_cache)  # compiles, and makes workspaces
            graph.capture_begin(shared, capture_error_mode="thread_local")
            try:
                hidden = self.model.step(inputs.step, cross_cache, self_cache)
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)
        return _Graph(inputs, graph, hidden)
