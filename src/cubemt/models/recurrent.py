"""Recurrent leaves."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from cubemt.models.layers import Linear
from cubemt.models.layout import Packing, on_device, select_rows


class GRUGates(nn.Module):
    """The element-wise part of a GRU step, in the form and gate order of `nn.GRU`."""

    def forward(self, inputs: Tensor, recurrent: Tensor, state: Tensor) -> Tensor:
        """[rows, 3 × width] twice, [rows, width] -> the next state"""
        sizes = [2 * state.shape[1], state.shape[1]]
        input_gates, input_new = inputs.split(sizes, 1)
        state_gates, state_new = recurrent.split(sizes, 1)
        reset, update = (input_gates + state_gates).sigmoid().chunk(2, 1)
        new = torch.addcmul(input_new, reset, state_new).tanh()
        return torch.addcmul(new, update, state - new)


class GRUCell(nn.Module):
    """A GRU step. Callers apply `inputs` themselves, to many steps at once where they can."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.inputs = Linear(inputs, 3 * width)
        self.recurrent = Linear(width, 3 * width)
        self.gates = GRUGates()

    def forward(self, projected: Tensor, state: Tensor) -> Tensor:
        return self.gates(projected, self.recurrent(state), state)


class BidirectionalGRU(nn.Module):
    """[tokens, width] -> [tokens, left-to-right half | right-to-left half]"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        padded = select_rows(x, on_device(packing.table, x.device))
        lengths = torch.from_numpy(packing.lengths)
        packed = pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.gru(packed)[0], batch_first=True)
        return select_rows(states.flatten(0, 1), on_device(packing.cells, x.device))
