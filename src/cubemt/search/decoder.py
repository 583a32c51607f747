"""Running the decoder for some live hypotheses, and keeping what alignment needs."""

import numpy as np
from torch import Tensor

from cubemt.models.layout import Indices
from cubemt.search.alignment import align
from cubemt.search.allocator import enlarged
from cubemt.search.beams import Beams, Finished
from cubemt.search.cache import BatchCache, Decoded
from cubemt.search.options import Request


class Decoder:
    def __init__(self, cache: BatchCache, beams: Beams) -> None:
        self.cache = cache
        self.beams = beams
        self.aligning = 0  # sentences that want their attention kept
        self.rows = 0  # computed since this was last reset
        self._attention = np.zeros((0, 2, 0), np.float32)  # [nodes, first | later layers, source]

    def run(self, hypotheses: Indices, parents: Indices) -> Decoded:
        """Feed each hypothesis's last token to the state at its parent node."""
        live = self.beams.live
        slots = live.slots[hypotheses]
        positions = self.beams.sentences["position"][slots]
        self.rows += len(hypotheses)
        token_ids = live.token_ids[hypotheses]
        return self.cache.decode(slots, token_ids, parents, positions, self.aligning > 0)

    def fetch(self, decoded: Decoded, *results: Tensor) -> list[np.ndarray]:
        """Bring what was computed from a run to the host, and its attention with it."""
        to_host = self.cache.backend.to_host
        if decoded.attention is None:
            return [result.numpy() for result in to_host(*results)]
        attention, *arrays = (tensor.numpy() for tensor in to_host(decoded.attention, *results))
        width = attention.shape[2]
        self._attention = enlarged(self._attention, (len(self.cache.parents), 2, width))
        self._attention[decoded.nodes, :, :width] = attention.swapaxes(0, 1)
        return arrays

    def alignment(self, finished: Finished, request: Request, tokens: int) -> list[int]:
        """The source position of each of a hypothesis's tokens, after the forced ones."""
        start, end = request.content or (0, len(request.source))
        attention = self._attention[finished.nodes[len(request.forced) :], :, start:end]
        return [start + at for at in align(attention, tokens)]
