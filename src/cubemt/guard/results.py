"""What a translation holds, and how the translations of a text's parts are joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cubemt.text.vocabulary import Span


class Link(NamedTuple):
    """Characters of the source, and the characters of the translation that came from them."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int


@dataclass(frozen=True)
class Alternative:
    text: str
    score: float


@dataclass(frozen=True)
class Translation:
    text: str
    score: float = 0.0  # log-probability / length^length_penalty; 0 if nothing was translated
    alternatives: list[Alternative] = field(default_factory=list)  # the runners-up, best first
    alignment: list[Link] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tokens: int = 0  # that the model produced


def gaps_around(spans: Sequence[Span], size: int) -> list[Span]:
    edges = [0, *(edge for span in spans for edge in span), size]
    return [*zip(edges[::2], edges[1::2], strict=True)]


def join(parts: Sequence[tuple[Span, Translation]], gaps: Sequence[str]) -> Translation:
    """Join the translations of a text's parts, with the gaps before, between and after them.

    The score is the parts' mean, by tokens. Alternative n takes each part's nth, where it has one.
    """
    if len(parts) == 1 and not any(gaps):
        return parts[0][1]
    tokens = sum(part.tokens for _, part in parts)

    def variant(rank: int) -> Alternative:
        texts = [gaps[0]]
        score = 0.0
        for (_, part), gap in zip(parts, gaps[1:], strict=True):
            chosen = part.alternatives[rank] if 0 <= rank < len(part.alternatives) else part
            texts += (chosen.text, gap)
            score += chosen.score * (part.tokens / max(tokens, 1))
        return Alternative("".join(texts), score)

    alignment = []
    offset = len(gaps[0])
    for ((start, _), part), gap in zip(parts, gaps[1:], strict=True):
        alignment += [
            Link(a + start, b + start, c + offset, d + offset) for a, b, c, d in part.alignment
        ]
        offset += len(part.text) + len(gap)
    best = variant(-1)
    depth = max((len(part.alternatives) for _, part in parts), default=0)
    warnings = dict.fromkeys(warning for _, part in parts for warning in part.warnings)
    return Translation(
        best.text, best.score, [*map(variant, range(depth))], alignment, [*warnings], tokens
    )
