"""Int8 stand-ins for the models' leaves. Each keeps the interface of the leaf it replaces."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cubemt.backends.cpu.ops import attention, gemm, quantise, recurrent, topk
from cubemt.backends.cpu.ops.candidates import Quantised, score_words
from cubemt.backends.cpu.ops.matrix import NO_FLOATS, Arena, Matrix, aligned
from cubemt.backends.cpu.simd.attention_tiles import HeadShape
from cubemt.backends.cpu.simd.compiler import PORTABLE
from cubemt.backends.cpu.simd.vec import Floats
from cubemt.models.attention import AdditiveAttention, Attention
from cubemt.models.layers import Embedding, Linear, Norm
from cubemt.models.layout import AttentionLayout, Indices, Packing
from cubemt.models.lm_head import LMHead
from cubemt.models.positions import RelativeBias
from cubemt.models.recurrent import BidirectionalGRU, GRUGates
from cubemt.models.replacing import Replacements
from cubemt.models.rnnsearch import Tanh


class Engine:
    """Converts one model's leaves, and lets idle threads help with their products."""

    shares_work = not PORTABLE

    def __init__(self) -> None:
        self.arena = Arena()
        self.board = np.zeros(gemm.BOARD_SIZE, np.int64)

    def replacements(self) -> Replacements:
        return {kind: partial(int8, engine=self) for kind, int8 in _STAND_INS.items()}

    def recalls(self) -> int:
        return int(self.board[gemm.RECALLS])

    def assist(self, recalls: int) -> None:
        """Help other threads until `recall` has been called more than `recalls` times."""
        gemm.assist(self.board, recalls)

    def recall(self) -> None:
        self.board[gemm.RECALLS] += 1

    def forget_helpers(self) -> None:
        """For a forked child, which has none of its parent's threads."""
        self.board.fill(0)


class Leaf(nn.Module):
    def __init__(self, original: nn.Module, engine: Engine) -> None:
        super().__init__()

    def __call__(self, *arguments: object) -> Tensor:
        """Skip the machinery for hooks, which costs as much as a small kernel."""
        return self.forward(*arguments)


def _array(tensor: Tensor | None) -> NDArray[Any]:
    if tensor is None:
        return NO_FLOATS
    array = tensor.__dict__.get("array")
    return tensor.contiguous().numpy() if array is None else array


def _tensor(array: NDArray[Any]) -> Tensor:
    """Wrap a kernel's result, and keep the array at hand for the next kernel."""
    tensor = torch.from_numpy(array)
    tensor.__dict__["array"] = array
    return tensor


def _empty(height: int, width: int) -> Floats:
    return np.empty((height, width), np.float32)


class Int8Embedding(Leaf):
    """The table stays in float32. NumPy reads a few rows of it much sooner than PyTorch does."""

    def __init__(self, embedding: Embedding, engine: Engine) -> None:
        super().__init__(embedding, engine)
        self.weight, self.scale = embedding.weight, np.float32(embedding.scale)
        self.table = embedding.weight.detach().numpy()

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.table.take(tokens.numpy(), 0)
        embedded *= self.scale
        return _tensor(embedded)


class Int8RelativeBias(Leaf):
    def __init__(self, original: RelativeBias, engine: Engine) -> None:
        super().__init__(original, engine)
        self.table = _tensor(original().numpy())

    def forward(self) -> Tensor:
        return self.table


class Int8Norm(Leaf):
    def __init__(self, norm: Norm, engine: Engine) -> None:
        super().__init__(norm, engine)
        shifts = 0.0 if norm.bias is None else norm.bias.detach().numpy()
        gains_shifts = quantise.gains_and_shifts(norm.weight.detach().numpy(), shifts)
        kind = quantise.RMS_NORM if norm.bias is None else quantise.LAYER_NORM
        self.prologue = (kind, gains_shifts, float(norm.epsilon))

    def forward(self, x: Tensor) -> Tensor:
        out = _empty(*x.shape)
        quantise.normalise_rows(_array(x), *self.prologue, out)
        return _tensor(out)


class Int8Linear(Leaf):
    def __init__(self, linear: Linear, engine: Engine) -> None:
        super().__init__(linear, engine)
        relu = linear.activation == "relu"
        balance = 0.0 if linear.norm is None else 0.5  # a norm applies the gains for nothing
        self.matrix = Matrix(
            linear.weight, linear.bias, engine.arena.take, balance=balance, sparse=relu
        )
        self.board = engine.board
        self.prologue = (quantise.PROLOGUES[linear.activation], NO_FLOATS, 0.0)
        norm: object = linear.norm
        if isinstance(norm, Int8Norm):
            kind, gains_shifts, epsilon = norm.prologue
            gains = quantise.gains_and_shifts(self.matrix.input_gains)[0]
            self.prologue = (kind, gains_shifts * gains, epsilon)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        matrix = self.matrix
        if PORTABLE:
            y = matrix.portable_product(*quantise.quantise_rows(_array(x), *self.prologue))
        else:
            inputs = _array(x)
            out = _empty(len(inputs), matrix.padded_outputs)
            whole = matrix.outputs == matrix.padded_outputs
            weights = (matrix.weights, matrix.sparse_weights, matrix.columns)
            added = _array(residual if whole else None)
            gemm.linear(inputs, *self.prologue, *weights, added, out, self.board)
            y = _tensor(out)
            if whole:
                return y
        y = y[:, : matrix.outputs]
        return y if residual is None else residual + y


class Int8Attention(Leaf):
    def __init__(self, original: Attention, engine: Engine) -> None:
        super().__init__(original, engine)
        self.shape = HeadShape(original.heads, original.head_size)
        self.scale = float(original.scale)
        self.store, self.attend = attention.kernels_for(self.shape)

    def new_kv_cache(self, count: int, like: Tensor) -> Tensor:
        return _tensor(aligned(count * self.shape.row_bytes).reshape(count, -1))

    def to_kv_cache(self, projected: Tensor) -> Tensor:
        kv_cache = self.new_kv_cache(len(projected), projected)
        self.store(_array(projected), _array(kv_cache), np.arange(len(kv_cache)))
        return kv_cache

    def attend_self(
        self,
        projected: Tensor,
        layout: AttentionLayout,
        bias: Tensor | None,
        kv_cache: Tensor | None = None,
        nodes: Indices | None = None,
    ) -> Tensor:
        if kv_cache is None:
            kv_cache = self.to_kv_cache(projected)
        else:
            self.store(_array(projected), _array(kv_cache), nodes)
        return self.forward(projected, kv_cache, layout, bias)

    def forward(
        self, queries: Tensor, kv_cache: Tensor, layout: AttentionLayout, bias: Tensor | None = None
    ) -> Tensor:
        out = _empty(len(layout.query_positions), self.shape.heads * self.shape.size)
        self.attend(
            *(_array(queries), self.scale, _array(kv_cache)),
            *(layout.keys, layout.key_counts, layout.query_starts, layout.query_positions),
            *(layout.causal, _array(bias), _array(layout.attention), out),
        )
        return _tensor(out)


class Int8LMHead(Leaf):
    reads_source = False

    def __init__(self, output: LMHead, engine: Engine) -> None:
        super().__init__(output, engine)
        self.matrix = Matrix(
            *(output.weight, output.offsets(), engine.arena.take),
            scale=output.scale,
            balance=1.0,
            multiple=topk.BLOCK,
            padding=-np.inf,
        )
        self.prologue = (quantise.GAINS, quantise.gains_and_shifts(self.matrix.input_gains), 0.0)
        self.engine, self.board = engine, engine.board

    def quantise(self, hidden: Tensor) -> Quantised:
        return quantise.quantise_rows(_array(hidden), *self.prologue)

    def scan(
        self, matrix: Matrix, inputs: Quantised, asked: Indices, normalise: bool, tally: topk.Tally
    ) -> None:
        """Add all the words of this layer's matrix, or of a selection from it, to a tally."""
        if PORTABLE:
            logits = matrix.portable_product(*inputs).numpy()
            topk.scan(logits, 0, matrix.padded_outputs, asked, normalise, tally)
        else:
            weights = (matrix.weights, matrix.columns)
            topk.scan_vocabulary(*inputs, *weights, asked, normalise, tally, self.board)

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        best_words, scores, masses = tally = topk.new_tally(len(asked), count, asked.shape[1])
        self.scan(self.matrix, self.quantise(hidden), asked, normalise, tally)
        if normalise:
            topk.subtract_normaliser(scores, masses)
        return torch.from_numpy(best_words), torch.from_numpy(scores)

    def score(self, hidden: Tensor, asked: Indices, normalise: bool) -> Tensor:
        if normalise:
            return self.topk(hidden, 0, asked, normalise)[1]
        scores = _empty(*asked.shape)
        score_words(self.quantise(hidden), self.matrix.by_output, asked, scores)
        return torch.from_numpy(scores)


class Int8AdditiveAttention(Leaf):
    def __init__(self, original: AdditiveAttention, engine: Engine) -> None:
        super().__init__(original, engine)
        self.vector = original.weight.detach().numpy()

    def to_kv_cache(self, keys: Tensor, values: Tensor) -> Tensor:
        kv_cache = np.hstack([_array(keys), _array(values)])
        recurrent.double_exp(kv_cache, len(self.vector))
        return torch.from_numpy(kv_cache)

    def open(self, kv_cache: Tensor, layout: AttentionLayout) -> tuple[Tensor, ...]:
        return (kv_cache,)

    def forward(
        self, queries: Tensor, opened: tuple[Tensor, ...], layout: AttentionLayout
    ) -> Tensor:
        out = _empty(*queries.shape)
        recurrent.attend_additively(
            *(_array(queries), self.vector, _array(opened[0])),
            *(layout.keys, layout.key_counts, layout.query_starts, _array(layout.attention), out),
        )
        return _tensor(out)


class Int8GRUGates(Leaf):
    def forward(self, inputs: Tensor, previous: Tensor, state: Tensor) -> Tensor:
        out = _empty(*state.shape)
        recurrent.gru_gates(_array(inputs), _array(previous), _array(state), out)
        return _tensor(out)


class Int8Tanh(Leaf):
    def forward(self, x: Tensor) -> Tensor:
        out = _empty(*x.shape)
        recurrent.tanh(_array(x), out)
        return _tensor(out)


class Int8BidirectionalGRU(Leaf):
    def __init__(self, original: BidirectionalGRU, engine: Engine) -> None:
        super().__init__(original, engine)
        self.half_width = original.gru.hidden_size
        self.gates = Int8GRUGates(original, engine)

        def convert(name: str) -> Int8Linear:
            weight = getattr(original.gru, f"weight_{name}")
            linear = Linear(weight.shape[1], len(weight))
            linear.weight, linear.bias = weight, getattr(original.gru, f"bias_{name}")
            return Int8Linear(linear, engine)

        self.directions = [
            (convert(f"ih_l0{end}"), convert(f"hh_l0{end}")) for end in ("", "_reverse")
        ]

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        longest_first = np.argsort(-packing.lengths, kind="stable")
        lengths, starts = packing.lengths[longest_first], packing.starts[longest_first]
        out = np.empty((len(x), 2, self.half_width), np.float32)
        for backwards, (read, recur) in enumerate(self.directions):
            projected = _array(read(x))
            state = torch.zeros(len(lengths), self.half_width)
            for step in range(packing.longest):
                live = np.count_nonzero(lengths > step)
                tokens = starts[:live] + (lengths[:live] - 1 - step if backwards else step)
                state = state[:live]
                state = self.gates(torch.from_numpy(projected[tokens]), recur(state), state)
                out[tokens, backwards] = state.numpy()
        return torch.from_numpy(out).flatten(1)


_STAND_INS: dict[type[nn.Module], type[Leaf]] = {
    Embedding: Int8Embedding,
    RelativeBias: Int8RelativeBias,
    Norm: Int8Norm,
    Linear: Int8Linear,
    Attention: Int8Attention,
    LMHead: Int8LMHead,
    AdditiveAttention: Int8AdditiveAttention,
    GRUGates: Int8GRUGates,
    Tanh: Int8Tanh,
    BidirectionalGRU: Int8BidirectionalGRU,
}
