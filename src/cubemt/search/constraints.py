"""Picking under constraints: phrases that must appear, and tokens and repeats that must not.

Hypotheses compete within banks of equal progress, as in dynamic beam allocation (Post and
Vilar, 2018), so that one which has paid for a phrase is not pruned by one which has not.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import NamedTuple

Tokens = tuple[int, ...]
CANDIDATES = 8  # of each hypothesis's best tokens
_OPEN_PLACES = 4  # for the best candidates of any bank; each bank also keeps its own best
_MARGIN = 5.0  # nats behind its bank's best at which a candidate is dropped
_END_MARGIN = 2.0  # nats behind a hypothesis's best allowed token at which it may still end


class Progress(NamedTuple):
    unmet: tuple[int, ...]  # indices of phrases
    partial: Tokens = ()  # the last tokens, which begin one of them


Candidate = tuple[float, int, int, Progress]  # its score, row and token, and the progress after it


@dataclass(frozen=True)
class Constraints:
    phrases: Sequence[Sequence[Tokens]] = ()  # each must appear, in one of its spellings
    reserved: Collection[int] = ()  # tokens that may appear only inside those phrases
    ordered: Sequence[int] = ()  # phrases that must appear in this order
    no_repeat: int = 0  # no run of this many tokens may appear twice, outside those phrases
    shortest: int = 0  # tokens before the end

    @property
    def start(self) -> Progress:
        return Progress(tuple(range(len(self.phrases))))

    def _continuations(
        self, unmet: Sequence[int], partial: Tokens
    ) -> Iterator[tuple[int, int, bool]]:
        """Yield each phrase that `partial` begins, its next token, and whether that ends it."""
        size = len(partial)
        waiting = [index for index in self.ordered if index in unmet][1:]
        for index in (index for index in unmet if index not in waiting):
            for spelling in self.phrases[index]:
                if len(spelling) > size and spelling[:size] == partial:
                    yield index, spelling[size], len(spelling) == size + 1

    def moves(self, progress: Progress) -> dict[int, Progress]:
        """The tokens that make progress, each with the progress that it makes."""
        moves: dict[int, Progress] = {}
        partials = [progress.partial]
        if progress.partial and not self.committed(progress):
            partials.append(())  # it may give up this phrase, and begin another
        for partial in partials:
            steps = sorted(
                self._continuations(progress.unmet, partial), key=lambda step: not step[2]
            )
            for index, token, ends in steps:
                unmet = tuple(other for other in progress.unmet if other != index)
                moves.setdefault(
                    token, Progress(unmet) if ends else Progress(progress.unmet, (*partial, token))
                )
        return moves

    def committed(self, progress: Progress) -> bool:
        """Whether giving up a phrase now would leave a reserved token outside one."""
        return any(token in self.reserved for token in progress.partial)

    def allows(self, token: int, progress: Progress, history: list[int], eos_id: int) -> bool:
        """Whether a token that makes no progress may come next, unless `committed`."""
        if token in self.reserved:
            return False
        if token == eos_id:
            return not progress.unmet and len(history) >= self.shortest
        if not (size := self.no_repeat) or token not in history:
            return True
        run = [*history[len(history) - size + 1 :], token]
        return all(history[at : at + size] != run for at in range(len(history) - size + 1))


class Guide:
    """Picks for one sentence, and follows each live hypothesis's progress."""

    def __init__(self, constraints: Constraints, eos_id: int) -> None:
        self.constraints = constraints
        self.eos_id = eos_id
        self.progress = [constraints.start]
        self.moves = cache(constraints.moves)

    def wanted(self) -> list[list[int]]:
        """For each hypothesis, the tokens that it needs scored."""
        return [[*self.moves(progress)] for progress in self.progress]

    def _free_tokens(
        self, row: int, tokens: list[int], token_scores: list[float], history: list[int]
    ) -> Iterator[tuple[float, int]]:
        """Yield the scores and tokens of a hypothesis's best tokens that make no progress."""
        progress = self.progress[row]
        moves = self.moves(progress)
        found = 0
        best = None
        for token, score in zip(tokens[:CANDIDATES], token_scores, strict=False):
            ends = token == self.eos_id
            if token in moves or (found == _OPEN_PLACES and not ends):
                continue
            if not self.constraints.allows(token, progress, history, self.eos_id):
                continue
            best = score if best is None else best
            if not ends:
                found += 1
                yield score, token
            elif score > best - _END_MARGIN:
                yield score, token

    def pick(
        self,
        floor: float,  # below which a hypothesis already ranks under a finished one
        scores: list[float],
        tokens: list[list[int]],
        token_scores: list[list[float]],  # of the best tokens, the end, and the wanted tokens
        histories: list[list[int]],
    ) -> list[Candidate]:
        """Keep the best few candidates, and the best of each bank. Return them best first."""
        candidates: list[Candidate] = []
        for row, (progress, total) in enumerate(zip(self.progress, scores, strict=True)):
            asked = zip(
                self.moves(progress).items(),
                token_scores[row][len(tokens[row]) + 1 :],
                strict=False,
            )
            candidates += [(total + score, row, token, made) for (token, made), score in asked]
            if not self.constraints.committed(progress):
                same = Progress(progress.unmet)
                free = self._free_tokens(row, tokens[row], token_scores[row], histories[row])
                candidates += [(total + score, row, token, same) for score, token in free]
        kept: list[Candidate] = []
        best: dict[tuple[int, int], float] = {}
        for candidate in sorted(candidates, key=itemgetter(0), reverse=True):
            score, _, token, (unmet, partial) = candidate
            if not score > floor:
                break
            bank = (len(unmet), -1 if token == self.eos_id else len(partial))
            if bank not in best or (len(kept) < _OPEN_PLACES and score > best[bank] - _MARGIN):
                kept.append(candidate)
                best.setdefault(bank, score)
        self.progress = [made for _, _, token, made in kept if token != self.eos_id]
        return kept
