"""RNNsearch: a bidirectional GRU encoder, and a decoder with attention between two GRUs."""

import numpy as np
import torch
from torch import Tensor, nn

from cubemt.models.attention import AdditiveAttention
from cubemt.models.base import Feedback, Seq2Seq
from cubemt.models.config import RNNSearchConfig
from cubemt.models.layers import Linear, dropout
from cubemt.models.layout import AttentionLayout, Packing, Step, on_device, select_rows
from cubemt.models.recurrent import BidirectionalGRU, GRUCell
from cubemt.models.relation import sequence_means


class Tanh(nn.Tanh):
    """A leaf, because PyTorch's own rounds a value according to its place in the batch."""


class RNNSearch(Seq2Seq):
    recurrent = True

    def __init__(self, config: RNNSearchConfig) -> None:
        width = config.width
        super().__init__(config, embedding_scale=width**0.5, output_scale=1.0)
        self.encoder = BidirectionalGRU(width)
        self.residual = config.residual
        self.keys = Linear(width, width)
        self.first_state = Linear(width, width)
        self.tanh = Tanh()
        self.read_word = GRUCell(width, width)
        self.query = Linear(width, width, bias=False)
        self.attention = AdditiveAttention(width)
        self.read_context = GRUCell(width, width)
        self.readout = Linear(3 * width, 2 * width)

    def _drop(self, x: Tensor) -> Tensor:
        return dropout(x, self.config.dropout) if self.training else x

    def encode(self, tokens: Tensor, source: Packing) -> list[Tensor]:
        embedded = self._drop(self.source_embedding(tokens))
        encoded = self.encoder(embedded, source)
        encoded = self.relations(encoded + embedded if self.residual else encoded, source)
        first = self.tanh(self.first_state(sequence_means(encoded, source)))
        return [
            self.attention.to_kv_cache(self.keys(encoded), encoded),
            select_rows(first, on_device(source.owners, first.device)),
        ]

    def _advance(
        self, word: Tensor, state: Tensor, opened: tuple[Tensor, ...], layout: AttentionLayout
    ) -> tuple[Tensor, Tensor]:
        """Read a projected word, attend, and return the next state and the context."""
        state = self.read_word(word, state)
        context = self.attention(self.query(state), opened, layout)
        return self.read_context(self.read_context.inputs(context), state), context

    def _read_out(self, state: Tensor, embedded: Tensor, context: Tensor) -> Tensor:
        joined = torch.cat([state, embedded.to(state.dtype), context.to(state.dtype)], 1)
        return self._drop(torch.maximum(*self.readout(joined).chunk(2, 1)))  # maxout

    def decode(
        self,
        tokens: Tensor,
        target: Packing,
        cross_cache: list[Tensor],
        source: Packing,
        feedback: Feedback | None = None,
    ) -> Tensor:
        # Every sentence runs for the longest's steps, and the surplus is dropped at the end.
        device, sentences = tokens.device, len(target.lengths)
        layout = AttentionLayout.between(Packing([1] * sentences), source)
        opened = self.attention.open(cross_cache[0], layout)
        state = select_rows(cross_cache[1], on_device(source.starts[:-1], device))
        words = tokens[on_device(target.table.T, device)]  # [steps, sentences]
        cells = on_device(target.positions * sentences + target.owners, device)
        states: list[Tensor] = []
        contexts: list[Tensor] = []
        if feedback is None:
            embedded = self._drop(self.target_embedding(words.flatten()))
            for word in self.read_word.inputs(embedded).split(sentences):
                state, context = self._advance(word, state, opened, layout)
                states.append(state)
                contexts.append(context)
        else:  # each input may depend on the step before, which is already mixed
            inputs: list[Tensor] = []
            replaced = feedback.replaced[target.table] & (
                np.arange(target.longest) < target.lengths[:, None]
            )
            for position, slot in enumerate(self.target_embedding.slots(words)):
                with torch.no_grad():
                    if len(live := np.flatnonzero(replaced[:, position])):
                        rows = on_device(live, device)
                        hidden = self._read_out(state[rows], inputs[-1][rows], contexts[-1][rows])
                        words[position, rows] = feedback.choose(hidden)
                    chosen = self.target_embedding(words[position])
                inputs.append(self._drop(chosen + slot))
                state, context = self._advance(
                    self.read_word.inputs(inputs[-1]), state, opened, layout
                )
                states.append(state)
                contexts.append(context)
            embedded = torch.cat(inputs)
        parts = (torch.cat(states), embedded, torch.cat(contexts))
        return self._read_out(*(select_rows(part, cells) for part in parts))

    def new_states(self, nodes: int, like: Tensor) -> list[Tensor]:
        return [like.new_empty(nodes, self.config.width)]

    def step(self, step: Step, cross_cache: list[Tensor], states: list[Tensor]) -> Tensor:
        words, origins, parents, nodes = (
            on_device(array, states[0].device)
            for array in (step.words, step.origins, step.parents, step.nodes)
        )
        state = torch.where(
            parents[:, None] < 0,
            cross_cache[1].index_select(0, origins),
            states[0].index_select(0, parents.clamp(min=0)),
        )
        embedded = self.target_embedding(words)
        opened = self.attention.open(cross_cache[0], step.source)
        state, context = self._advance(self.read_word.inputs(embedded), state, opened, step.source)
        states[0].index_copy_(0, nodes, state)
        return self._read_out(state, embedded, context)
