"""Picking under constraints: phrases that must appear, and words and repeats that must not.

Hypotheses compete within banks of equal progress, as in dynamic beam allocation (Post and
Vilar, 2018), so that one which has paid for a phrase is not pruned by one which has not.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import NamedTuple

Tokens = tuple[int, ...]
CANDIDATES = 8  # of each hypothesis's best words
_OPEN_PLACES = 4  # for the best cells of any bank; each bank also keeps its own best
_MARGIN = 5.0  # nats behind its bank's best at which a cell is dropped
_END_MARGIN = 2.0  # nats behind a hypothesis's best allowed word at which it may still end


class Progress(NamedTuple):
    unmet: tuple[int, ...]  # indices of phrases
    partial: Tokens = ()  # the last tokens, which begin one of them


Cell = tuple[float, int, int, Progress]  # its score, row and word, and the progress after it


@dataclass(frozen=True)
class Constraints:
    phrases: Sequence[Sequence[Tokens]] = ()  # each must appear, in one of its spellings
    reserved: Collection[int] = ()  # words that may appear only inside those phrases
    ordered: Sequence[int] = ()  # phrases that must appear in this order
    no_repeat: int = 0  # no run of this many tokens may appear twice, outside those phrases
    shortest: int = 0  # tokens before the end

    @property
    def start(self) -> Progress:
        return Progress(tuple(range(len(self.phrases))))

    def _continuations(
        self, unmet: Sequence[int], partial: Tokens
    ) -> Iterator[tuple[int, int, bool]]:
        """Yield each phrase that `partial` begins, its next word, and whether that ends it."""
        size = len(partial)
        waiting = [index for index in self.ordered if index in unmet][1:]
        for index in (index for index in unmet if index not in waiting):
            for spelling in self.phrases[index]:
                if len(spelling) > size and spelling[:size] == partial:
                    yield index, spelling[size], len(spelling) == size + 1

    def moves(self, progress: Progress) -> dict[int, Progress]:
        """The words that make progress, each with the progress that it makes."""
        moves: dict[int, Progress] = {}
        for partial in {progress.partial: None} | ({} if self.committed(progress) else {(): None}):
            steps = sorted(
                self._continuations(progress.unmet, partial), key=lambda step: not step[2]
            )
            for index, word, ends in steps:
                unmet = tuple(other for other in progress.unmet if other != index)
                moves.setdefault(
                    word, Progress(unmet) if ends else Progress(progress.unmet, (*partial, word))
                )
        return moves

    def committed(self, progress: Progress) -> bool:
        """Whether giving up a phrase now would leave a reserved word outside one."""
        return any(word in self.reserved for word in progress.partial)

    def allows(self, word: int, progress: Progress, history: list[int], end: int) -> bool:
        """Whether a word that makes no progress may come next, unless `committed`."""
        if word in self.reserved:
            return False
        if word == end:
            return not progress.unmet and len(history) >= self.shortest
        if not (size := self.no_repeat) or word not in history:
            return True
        run = [*history[len(history) - size + 1 :], word]
        return all(history[at : at + size] != run for at in range(len(history) - size + 1))


class Guide:
    """Picks for one sentence, and follows each live hypothesis's progress."""

    def __init__(self, constraints: Constraints, end: int) -> None:
        self.constraints, self.end = constraints, end
        self.progress, self.moves = [constraints.start], cache(constraints.moves)

    def wanted(self) -> list[list[int]]:
        """For each hypothesis, the words that it needs scored."""
        return [[*self.moves(progress)] for progress in self.progress]

    def _free_words(
        self, row: int, words: list[int], word_scores: list[float], history: list[int]
    ) -> Iterator[tuple[float, int]]:
        """Yield the scores and words of a hypothesis's best words that make no progress."""
        progress, found, best = self.progress[row], 0, None
        moves = self.moves(progress)
        for word, score in zip(words[:CANDIDATES], word_scores, strict=False):
            if word in moves or (found == _OPEN_PLACES and word != self.end):
                continue
            if self.constraints.allows(word, progress, history, self.end):
                best, found = score if best is None else best, found + (word != self.end)
                if word != self.end or score > best - _END_MARGIN:
                    yield score, word

    def pick(
        self,
        floor: float,  # below which a hypothesis already ranks under a finished one
        scores: list[float],
        words: list[list[int]],
        word_scores: list[list[float]],  # of the best words, the end, and the wanted words
        histories: list[list[int]],
    ) -> list[Cell]:
        """Keep the best few cells, and the best of each bank. Return them best first."""
        cells: list[Cell] = []
        for row, (progress, total) in enumerate(zip(self.progress, scores, strict=True)):
            asked = zip(
                self.moves(progress).items(), word_scores[row][len(words[row]) + 1 :], strict=False
            )
            cells += [(total + score, row, word, made) for (word, made), score in asked]
            if not self.constraints.committed(progress):
                same = Progress(progress.unmet)
                free = self._free_words(row, words[row], word_scores[row], histories[row])
                cells += [(total + score, row, word, same) for score, word in free]
        kept: list[Cell] = []
        best: dict[tuple[int, int], float] = {}
        for cell in sorted(cells, key=itemgetter(0), reverse=True):
            score, _, word, (unmet, partial) = cell
            if not score > floor:
                break
            bank = (len(unmet), -1 if word == self.end else len(partial))
            if bank not in best or (len(kept) < _OPEN_PLACES and score > best[bank] - _MARGIN):
                kept.append(cell)
                best.setdefault(bank, score)
        self.progress = [made for _, _, word, made in kept if word != self.end]
        return kept
