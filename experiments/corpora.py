"""The parallel text that the experiments read."""

import tomllib
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from sacrebleu.metrics import BLEU

from cubemt.evaluation import bleu_tokenizer
from cubemt.text.files import read_lines


@dataclass(frozen=True)
class Corpus:
    folder: Path
    source: str
    target: str
    parts: dict[str, list[str]]  # train, dev and test

    def files(self, part: str, language: str) -> list[Path]:
        return [self.folder / f"{name}.{language}" for name in self.parts[part]]

    def sources(self, part: str) -> list[str]:
        return self._lines(part, self.source)

    def references(self, part: str) -> list[str]:
        return self._lines(part, self.target)

    def bleu(self, outputs: list[str], references: list[str]) -> float:
        metric = BLEU(tokenize=bleu_tokenizer(self.target, references), force=True)
        return metric.corpus_score(outputs, [references]).score

    def _lines(self, part: str, language: str) -> list[str]:
        return [line for path in self.files(part, language) for line in read_lines(path)]


def read_corpora(path: Path, folder: Path) -> dict[str, Corpus]:
    entries = tomllib.loads(path.read_text("utf-8-sig"))
    corpora = {
        name: Corpus(folder, entry.pop("from"), entry.pop("to"), entry)
        for name, entry in entries.items()
    }
    for corpus in corpora.values():  # a missing file should not come to light hours later
        for part, language in product(corpus.parts, (corpus.source, corpus.target)):
            for file in corpus.files(part, language):
                file.stat()
    return corpora
