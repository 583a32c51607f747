"""The LM head over the whole vocabulary."""

import numpy as np
import torch
from torch import Tensor

from cubemt.backends.cpu.modules.base import Int8Module, Workspace, empty_floats, to_array
from cubemt.backends.cpu.ops import quantise, topk
from cubemt.backends.cpu.ops.candidates import score_tokens
from cubemt.backends.cpu.ops.gemm import Quantised
from cubemt.backends.cpu.ops.matrix import Matrix
from cubemt.backends.cpu.ops.topk import TopK
from cubemt.backends.cpu.simd.compiler import PORTABLE
from cubemt.models.layout import Indices
from cubemt.models.lm_head import LMHead


class Int8LMHead(Int8Module):
    reads_source = False

    def __init__(self, original: LMHead, workspace: Workspace) -> None:
        super().__init__(original, workspace)
        self.workspace = workspace
        self.matrix = Matrix(
            original.weight,
            original.offsets(),
            workspace.arena.take,
            scale=original.scale,
            balance=1.0,
            multiple=topk.BLOCK,
            padding=-np.inf,
        )
        self.prologue = quantise.scaling_by(self.matrix.input_gains)

    def quantise(self, hidden: Tensor) -> Quantised:
        return quantise.quantise_rows(to_array(hidden), self.prologue)

    def update_topk(
        self, best: TopK, inputs: Quantised, matrix: Matrix, asked: Indices, normalise: bool
    ) -> None:
        """Let `best` take in the logits of this head's matrix, or of a selection from it."""
        if PORTABLE:
            logits = matrix.portable_gemm(inputs).numpy()
            topk.update_topk(best, logits, 0, matrix.padded_outputs, asked, normalise)
        else:
            topk.gemm_topk(best, inputs, matrix.packed, asked, normalise, self.workspace.queue)

    def topk(
        self, hidden: Tensor, k: int, asked: Indices, normalise: bool
    ) -> tuple[Tensor, Tensor]:
        best = topk.new_topk(len(asked), k, asked.shape[1])
        self.update_topk(best, self.quantise(hidden), self.matrix, asked, normalise)
        if normalise:
            topk.normalise_scores(best)
        return torch.from_numpy(best.token_ids), torch.from_numpy(best.scores)

    def score(self, hidden: Tensor, asked: Indices, normalise: bool) -> Tensor:
        if normalise:
            return self.topk(hidden, 0, asked, normalise)[1]
        logits = empty_floats(asked.shape)
        score_tokens(self.quantise(hidden), self.matrix.row_major, asked, logits)
        return torch.from_numpy(logits)
