"""The model's log-probability of given translations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from cubemt.errors import InputError
from cubemt.models import Seq2Seq
from cubemt.models.layout import Indices, on_device, pack
from cubemt.text.tokenizer import Frame
from cubemt.translator.passages import check_text
from cubemt.translator.runtime import Runtime

Pair = tuple[Sequence[int] | Indices, Sequence[int] | Indices]
_BATCH_TOKENS = 768
_ROWS_AT_ONCE = 192
_GPU_FACTOR = 32  # on both


@dataclass(frozen=True)
class Score:
    log_probability: float  # natural, under the full softmax
    tokens: int  # with the end token; 0 for a pair of blank lines
    unknown: int = 0  # tokens on either side that the model reads as <unk>

    @property
    def mean(self) -> float:
        return self.log_probability / max(self.tokens, 1)


def token_scores(
    model: Seq2Seq, start: int, pairs: Sequence[Pair], *, logits: bool = False
) -> list[np.ndarray]:
    """Return every target token's log-probability, end to end, and if asked also its logit."""
    source_ids, source = pack([source for source, _ in pairs])
    wanted, target = pack([target for _, target in pairs])
    inputs = target.shifted(wanted, start)
    memories = model.encode(on_device(source_ids, model.device), source)
    hidden = model.decode(on_device(inputs, model.device), target, memories, source)
    size = _ROWS_AT_ONCE * (1 if hidden.is_cpu else _GPU_FACTOR)
    chunks = [slice(at, at + size) for at in range(0, len(wanted), size)]
    scores = (
        torch.cat(
            [model.output.score(hidden[rows], wanted[rows, None], normalise) for rows in chunks]
        )
        for normalise in (True, False)[: 1 + logits]
    )
    return [column[:, 0].cpu().double().numpy() for column in scores]


def _batches(
    runtime: Runtime, frame: Frame, pairs: Iterable[tuple[str, ...]]
) -> Iterator[list[Pair | None]]:
    tokenizer, limit = runtime.tokenizer, runtime.model.config.max_length
    batch: list[Pair | None] = []
    size, full = 0, _BATCH_TOKENS * (_GPU_FACTOR if runtime.on_gpu else 1)
    for number, (source, target) in enumerate(pairs, 1):
        check_text(source)
        check_text(target)
        source_ids = frame.around(tokenizer.source.encode(source))
        target_ids = [*frame.forced, *tokenizer.target.encode(target), tokenizer.end]
        if (longer := max(len(source_ids), len(target_ids))) > limit:
            raise InputError(
                f"line {number}: {longer} tokens, and the model scores at most {limit}"
            )
        batch.append((source_ids, target_ids) if source.strip() or target.strip() else None)
        if (size := size + longer) >= full:
            yield batch
            batch, size = [], 0
    yield batch


def score_pairs(
    runtime: Runtime, frame: Frame, pairs: Iterable[tuple[str, ...]]
) -> Iterator[Score]:
    tokenizer = runtime.tokenizer

    def score(batch: list[Pair | None]) -> list[Score]:
        real = [pair for pair in batch if pair]
        scores = token_scores(runtime.model, tokenizer.start, real)[0] if real else np.zeros(0)
        results, end = [], 0
        for source, target in (pair or ([], []) for pair in batch):
            start, end = end + len(frame.forced), end + len(target)
            unknown = [*source].count(tokenizer.source.unknown) + [*target].count(
                tokenizer.target.unknown
            )
            results.append(Score(float(scores[start:end].sum()), len(target), unknown))
        return results

    return chain.from_iterable(runtime.map(score, _batches(runtime, frame, pairs)))
