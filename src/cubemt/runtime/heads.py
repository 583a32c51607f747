"""Choosing a cheaper LM head for a search, where the model has one."""

import threading

from cubemt.backends.cpu.heads.low_rank import LowRankHead
from cubemt.backends.cpu.heads.shortlisted import ShortlistedHead
from cubemt.backends.cpu.modules.lm_head import Int8LMHead
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.forking import delays_fork
from cubemt.runtime.calibration import low_rank_factors
from cubemt.runtime.runtime import Runtime
from cubemt.search.options import Head, SearchOptions
from cubemt.text.tokenizer import Frame

_WIDEST_LOW_RANK_BEAM = 8
_LOW_RANK_WIDTH_MULTIPLE = 128
_SMALLEST_LOW_RANK_VOCABULARY = 16_000


class CheaperHeads:
    """A stored shortlist, or a low-rank head fitted when its language pair is first used."""

    def __init__(self, runtime: Runtime, checkpoint: Checkpoint) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._low_rank: dict[tuple[int, ...], LowRankHead | None] = {}  # by the pair's prompt
        full: object = runtime.model.lm_head
        self._full = full if isinstance(full, Int8LMHead) else None
        self._shortlisted = None
        if self._full and checkpoint.shortlist:
            self._shortlisted = ShortlistedHead(self._full, checkpoint.shortlist)
        config = checkpoint.config
        self._suits_low_rank = (
            checkpoint.family is not None
            and checkpoint.family.suits_low_rank_head
            and config.shared_embeddings
            and config.width % _LOW_RANK_WIDTH_MULTIPLE == 0
            and config.target_vocab_size >= _SMALLEST_LOW_RANK_VOCABULARY
        )

    def choose(self, frame: Frame, options: SearchOptions) -> Head | None:
        if self._shortlisted:
            return self._shortlisted
        narrow = options.strategy.expansion == "exact" and options.beam <= _WIDEST_LOW_RANK_BEAM
        return self.low_rank(frame) if narrow else None

    def low_rank(self, frame: Frame) -> LowRankHead | None:
        if not (self._full and self._suits_low_rank):
            return None
        with delays_fork, self._lock:
            if frame.before not in self._low_rank:
                factors = low_rank_factors(self._runtime, self._full, frame)
                self._low_rank[frame.before] = LowRankHead(self._full, factors) if factors else None
            return self._low_rank[frame.before]
