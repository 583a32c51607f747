"""A first pass over a corpus, in bounded memory: its size, a sample, and pairs to hold out."""

import hashlib
import heapq
import io
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sentencepiece import SentencePieceTrainer

from cubemt.errors import InputError
from cubemt.training.data.cleaning import Cleaned, list_skipped
from cubemt.training.data.pairs import Pair, Parallel

_SAMPLE_PAIRS = 150_000
_LONGEST_SAMPLED = 1000  # characters
_COVERAGE = 0.9999  # of the sample's characters; rarer ones are spelt in bytes


@dataclass(frozen=True)
class Survey:
    pairs: int
    size: int  # in UTF-8 bytes, of both sides
    sample: list[Pair]
    held_out: dict[str, str]  # by source; no pair with one of these sources is trained on


def survey(corpus: Parallel | Cleaned, hold_out: int | None) -> Survey:
    """Hold out the pairs whose sources hash lowest: `hold_out` of them or, for None, a twentieth
    of the corpus up to 1,000. Neither they nor the sample depend on the run's seed."""
    pairs = size = 0
    sample: list[Pair] = []
    lowest: list[tuple[int, str]] = []  # a heap, by negated hash
    candidates: dict[str, str] = {}
    chooser, most = random.Random(0), 1000 if hold_out is None else hold_out
    skipped: Counter[str] = Counter()
    for source, target in corpus.read(skipped):
        pairs += 1
        size += len(encoded := source.encode()) + len(target.encode())
        clipped = (source[:_LONGEST_SAMPLED], target[:_LONGEST_SAMPLED])
        if len(sample) < _SAMPLE_PAIRS:
            sample.append(clipped)
        elif (place := chooser.randrange(pairs)) < _SAMPLE_PAIRS:
            sample[place] = clipped
        if most and source not in candidates and clipped == (source, target):
            candidates[source] = target
            heapq.heappush(
                lowest, (-int.from_bytes(hashlib.blake2s(encoded, digest_size=8).digest()), source)
            )
            if len(lowest) > most:
                del candidates[heapq.heappop(lowest)[1]]
    if hold_out is None:
        distinct = pairs if len(lowest) == most else len(lowest)  # known only if there are few
        hold_out = max(1, min(most, pairs // 20, distinct // 2))
    held_out = {source: candidates[source] for _, source in heapq.nlargest(hold_out, lowest)}
    sample = [pair for pair in sample if pair[0] not in held_out]
    if not sample:
        raise InputError(
            f"the corpus has {pairs} usable pairs, which is too few to train on; "
            f"{list_skipped(skipped)}"
        )
    return Survey(pairs, size, sample, held_out)


def train_vocabulary(sample: list[Pair], size: int, path: Path) -> None:
    """Train one SentencePiece vocabulary for both languages. It changes no character, and
    spells unseen ones in bytes. It grows past `size` if the characters alone need that."""
    lines = [side for pair in sample for side in pair]
    characters = Counter("".join(lines))
    uncovered, needed = characters.total() * (1 - _COVERAGE) / 2, len(characters)
    for count in sorted(characters.values()):
        if (uncovered := uncovered - count) < 0:
            break
        needed -= 1
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type="bpe",
        vocab_size=max(size, (260 + needed * 3 // 2 + 63) // 64 * 64) - 1,  # less the start token
        hard_vocab_limit=False,
        character_coverage=_COVERAGE if len(characters) > 500 else 1.0,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        eos_id=0,
        unk_id=1,
        bos_id=-1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
