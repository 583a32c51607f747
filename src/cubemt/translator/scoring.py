"""The model's log-probability of given translations."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from cubemt.errors import InputError
from cubemt.models import Seq2Seq
from cubemt.models.layout import on_device, pack
from cubemt.text.tokenizer import Frame
from cubemt.translator.passages import check_text
from cubemt.translator.runtime import Runtime
from cubemt.translator.threads import torch_threads

Pair = tuple[Sequence[int], Sequence[int]]
_BATCH_TOKENS = 768


@dataclass(frozen=True)
class Score:
    log_probability: float  # natural, under the full softmax
    tokens: int  # with the end token; 0 for a pair of blank lines
    unknown: int = 0  # tokens on either side that the model reads as <unk>

    @property
    def mean(self) -> float:
        return self.log_probability / max(self.tokens, 1)


def token_scores(model: Seq2Seq, start: int, pairs: Sequence[Pair]) -> list[np.ndarray]:
    """Return the log-probability of every target token, pair by pair."""
    source_ids, source = pack([source for source, _ in pairs])
    inputs, target = pack([[start, *target[:-1]] for _, target in pairs])
    wanted, _ = pack([target for _, target in pairs])
    memories = model.encode(on_device(source_ids, model.device), source)
    hidden = model.decode(on_device(inputs, model.device), target, memories, source)
    scores = [
        model.output.score(hidden[at : at + 192], wanted[at : at + 192, None], True)
        for at in range(0, len(hidden), 192)
    ]
    return np.split(torch.cat(scores).cpu().numpy().ravel().astype(np.float64), target.starts[1:-1])


def _batches(
    runtime: Runtime, frame: Frame, pairs: Iterable[tuple[str, ...]]
) -> Iterator[list[Pair | None]]:
    tokenizer, limit = runtime.tokenizer, runtime.model.config.max_length
    batch: list[Pair | None] = []
    size = 0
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
        if (size := size + longer) >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    yield batch


def score_pairs(
    runtime: Runtime, frame: Frame, pairs: Iterable[tuple[str, ...]]
) -> Iterator[Score]:
    tokenizer = runtime.tokenizer

    def score(batch: list[Pair | None]) -> list[Score]:
        real = [pair for pair in batch if pair]
        with torch_threads(runtime.threads // runtime.workers), torch.inference_mode():
            scores = iter(token_scores(runtime.model, tokenizer.start, real) if real else ())
        return [
            Score(
                float(next(scores)[len(frame.forced) :].sum()),
                len(pair[1]),
                pair[0].count(tokenizer.source.unknown) + pair[1].count(tokenizer.target.unknown),
            )
            if pair
            else Score(0.0, 0)
            for pair in batch
        ]

    running: deque[Future[list[Score]]] = deque()
    with ThreadPoolExecutor(runtime.workers) as pool:
        for batch in _batches(runtime, frame, pairs):
            running.append(pool.submit(score, batch))
            if len(running) > 2 * runtime.workers:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()
