"""An output layer over a shortlist. Without a normaliser, it changes no listed word's score."""

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.modules.leaves import Int8LMHead
from cubemt.backends.cpu.ops.candidates import ByOutput, Quantised, enlist, exact_logits
from cubemt.backends.cpu.ops.sorting import insert_sorted
from cubemt.backends.cpu.ops.topk import new_tally
from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.backends.cpu.simd.vec import Floats
from cubemt.models.layout import Indices
from cubemt.models.shortlist import Shortlist


@kernel
def _add_translations(
    inputs: Quantised,
    matrix: ByOutput,
    frequent: Indices,
    starts: Indices,
    translations: Indices,
    asked: Indices,
    words: Indices,  # the best of the frequent words, as places in `frequent`
    scores: Floats,
) -> None:
    size, count = len(matrix[0]), words.shape[1]
    x, logits = np.zeros(matrix[0].shape[1], np.int16), np.empty(size, np.float32)
    listed, places = np.empty(size, np.int64), np.zeros(size, np.int32)
    is_frequent = np.zeros(size, np.bool_)
    for word in frequent:
        is_frequent[word] = True
    length = 0
    for row in range(len(asked)):
        same = row > 0  # a sentence's rows are adjacent, and mostly ask the same
        for index in range(asked.shape[1] * same):
            same &= asked[row, index] == asked[row - 1, index]
        if not same:
            for word in listed[:length]:
                places[word] = 0
            length = 0
            for word in asked[row]:
                length = enlist(word, listed, length, places)
            for index in range(length):
                for at in range(starts[listed[index]], starts[listed[index] + 1]):
                    length = enlist(translations[at], listed, length, places)

        exact_logits(inputs, row, matrix, listed[:length], x, logits)
        for index in range(count):  # a place that no word took has -inf
            words[row, index] = frequent[min(words[row, index], len(frequent) - 1)]
        for index in range(length):
            if logits[index] > scores[row, count - 1] and not is_frequent[listed[index]]:
                insert_sorted(words, scores, row, listed[index], logits[index])
        for index in range(asked.shape[1]):
            scores[row, count + index] = logits[places[asked[row, index]] - 1]


class ShortlistedHead:
    """Answers `LMHead.topk` from the frequent words, the asked ones and their translations."""

    reads_source = True

    def __init__(self, head: Int8LMHead, shortlist: Shortlist) -> None:
        self.head, self.shortlist = head, shortlist
        self.frequent = head.matrix.select(shortlist.frequent)

    def topk(
        self, hidden: Tensor, count: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        if normalise:
            return self.head.topk(hidden, count, asked, normalise)
        head, lists = self.head, self.shortlist
        inputs = head.quantise(hidden)
        words, scores, _ = tally = new_tally(len(asked), count, asked.shape[1])
        head.scan(self.frequent, inputs, np.empty((len(asked), 0), np.int64), False, tally)
        _add_translations(
            *(inputs, head.matrix.by_output, lists.frequent, lists.starts, lists.translations),
            *(asked, words, scores),
        )
        return torch.from_numpy(words), torch.from_numpy(scores)
