"""The recurrent model's gates and encoder."""

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.modules.base import (
    Int8Module,
    Workspace,
    empty_floats,
    to_array,
    to_tensor,
)
from cubemt.backends.cpu.modules.layers import Int8Linear
from cubemt.backends.cpu.ops import recurrent
from cubemt.models.layout import Packing
from cubemt.models.recurrent import BidirectionalGRU


class Int8GRUGates(Int8Module):
    def forward(self, inputs: Tensor, previous: Tensor, state: Tensor) -> Tensor:
        out = empty_floats(state.shape)
        recurrent.gru_gates(to_array(inputs), to_array(previous), to_array(state), out)
        return to_tensor(out)


class Int8Tanh(Int8Module):
    def forward(self, x: Tensor) -> Tensor:
        out = empty_floats(x.shape)
        recurrent.tanh(to_array(x), out)
        return to_tensor(out)


class Int8BidirectionalGRU(Int8Module):
    def __init__(self, original: BidirectionalGRU, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.hidden_size = original.gru.hidden_size
        self.gates = Int8GRUGates(original, workspace)

        def projection(name: str) -> Int8Linear:
            weight = getattr(original.gru, f"weight_{name}")
            bias = getattr(original.gru, f"bias_{name}")
            return Int8Linear.from_weights(weight, bias, workspace)

        self.directions = [
            (projection(f"ih_l0{suffix}"), projection(f"hh_l0{suffix}"))
            for suffix in ("", "_reverse")
        ]

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        longest_first = np.argsort(-packing.lengths, kind="stable")
        lengths = packing.lengths[longest_first]
        starts = packing.starts[longest_first]
        out = empty_floats((len(x), 2, self.hidden_size))
        for direction, (input_proj, state_proj) in enumerate(self.directions):
            projected = to_array(input_proj(x))
            state = torch.zeros(len(lengths), self.hidden_size)
            for step in range(packing.longest):
                live = np.count_nonzero(lengths > step)
                positions = step if direction == 0 else lengths[:live] - 1 - step
                rows = starts[:live] + positions
                state = state[:live]
                state = self.gates(torch.from_numpy(projected[rows]), state_proj(state), state)
                out[rows, direction] = state.numpy()
        return torch.from_numpy(out).flatten(1)
