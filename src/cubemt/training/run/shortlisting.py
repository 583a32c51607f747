"""Drawing a shortlist from a corpus, no longer than the trained model needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cubemt.backends.cpu.simd.compiler import kernel
from cubemt.checkpoints import native
from cubemt.models.layout import Indices, Packing, pack, starts_of
from cubemt.models.shortlist import Shortlist
from cubemt.runtime.runtime import Runtime
from cubemt.search.loop import search_all
from cubemt.search.options import Request, SearchOptions
from cubemt.training.data.corpus import Corpus, Example
from cubemt.training.run.folder import RunFolder

# How many frequent words, and how many translations of each word; shortest first.
_SIZES = ((512, 12), (768, 16), (1024, 16), (1536, 24), (2048, 32), (4096, 48), (8192, 64))
_MOST_MISSED = 0.015  # of the tokens written for the development set; BLEU falls past about 2%
_LARGEST_SHARE = 0.4  # of the vocabulary; a longer list saves too little
_SAMPLE_TOKENS = 8_000_000  # of both sides
_PAIRS_PER_WORD = 4000  # enough to tell its translations


@kernel
def _best_partners(
    pairs: Indices,  # those whose sources have each word,
    pair_starts: Indices,  # word by word
    targets: Indices,  # each pair's distinct target words,
    target_starts: Indices,  # pair by pair
    weights: NDArray[np.float64],  # of each target word; 0 rules it out
    partners: Indices,  # [words, most], filled with -1
) -> None:
    """Rank the target words by the pairs that they share with each source word, times weight."""
    shared, met = np.zeros(len(weights)), np.empty(len(weights), np.int64)
    merits = np.empty(partners.shape[1])
    for word in range(len(partners)):
        count = 0
        for pair in pairs[pair_starts[word] : pair_starts[word + 1]][:_PAIRS_PER_WORD]:
            for target in targets[target_starts[pair] : target_starts[pair + 1]]:
                if not shared[target]:
                    met[count], count = target, count + 1
                shared[target] += 1
        merits[:] = 0
        for target in met[:count]:
            merit, at = shared[target] * weights[target], len(merits) - 1
            shared[target] = 0
            if at >= 0 and merit > merits[at]:
                while at and merit > merits[at - 1]:
                    merits[at], partners[word, at] = merits[at - 1], partners[word, at - 1]
                    at -= 1
                merits[at], partners[word, at] = merit, target


@dataclass(frozen=True)
class Cooccurrence:
    """Which words each pair of a corpus has."""

    by_source_word: tuple[Indices, Indices]
    targets_by_pair: tuple[Indices, Indices]
    target_counts: Indices  # of pairs

    @classmethod
    def of(cls, examples: Sequence[Example], words: int) -> "Cooccurrence":
        def distinct(tokens: Indices, packing: Packing) -> tuple[Indices, Indices]:
            return np.divmod(np.unique(packing.owners * words + tokens), words)

        (pairs, sources), (owners, targets) = (
            distinct(*pack(side)) for side in zip(*examples, strict=True)
        )
        source_counts, target_counts = (
            np.bincount(own, minlength=words) for own in (sources, targets)
        )
        return cls(
            (pairs[np.argsort(sources, kind="stable")], starts_of(source_counts)),
            (targets, starts_of(np.bincount(owners))),
            target_counts,
        )

    def shortlist(self, frequent: int, translations: int) -> Shortlist:
        """A word's translations are those with the highest cosine over the pairs."""
        common = np.sort(np.argsort(-self.target_counts, kind="stable")[:frequent])
        weights = np.maximum(self.target_counts, 1) ** -0.5
        weights[common] = 0
        partners = np.full((len(weights), translations), -1)
        _best_partners(*self.by_source_word, *self.targets_by_pair, weights, partners)
        return Shortlist(common, starts_of((partners >= 0).sum(1)), partners[partners >= 0])


def fit_shortlist(
    runtime: Runtime, corpus: Sequence[Example], development: Sequence[Example]
) -> tuple[Shortlist, dict[str, float]] | None:
    """Return the shortest list that has nearly all that the model writes for the development
    set, with its mean size and the share that it misses; or None if that would be too long."""
    config, sources = runtime.model.config, [[*source] for source, _ in development]
    words = config.target_vocab_size
    requests = [Request(source, min(2 * len(source) + 8, config.max_length)) for source in sources]
    with runtime.working():
        found = search_all(runtime.new_search(SearchOptions(beam=1)), requests)
    outputs = [hypotheses[0].token_ids for hypotheses in found]
    cooccurrence = Cooccurrence.of(corpus, words)
    for frequent, translations in _SIZES:
        shortlist = cooccurrence.shortlist(frequent, translations)
        missed = listed = 0
        for source, output in zip(sources, outputs, strict=True):
            allowed = shortlist.token_ids_for(source)
            missed += sum(token not in allowed for token in output)
            listed += len(allowed)
        share, size = missed / max(sum(map(len, outputs)), 1), listed / len(sources)
        if size > _LARGEST_SHARE * words:
            break
        if share <= _MOST_MISSED:
            return shortlist, {"mean_size": size, "missed": share}
    return None


def _knows_only_its_corpus(folder: RunFolder) -> bool:
    """A list from a fine-tuning corpus would hide words that the model learnt elsewhere."""
    command = folder.record()["command"]
    if not command["init"]:
        return True
    earlier = RunFolder(Path(command["init"]))
    return (
        (earlier.path / native.DESCRIPTION).exists()
        and earlier.is_run()
        and earlier.record()["command"]["training data"] == command["training data"]
        and earlier.path != folder.path.resolve()
        and _knows_only_its_corpus(earlier)
    )


def store_shortlist(
    folder: RunFolder, corpus: Corpus, development: Sequence[Example], threads: int
) -> dict[str, float] | None:
    """Give a run's kept model a shortlist, if it can use one. Return what was measured."""
    path = folder.path / native.SHORTLIST
    if path.exists():
        folder.own(path).unlink()
    checkpoint = native.read_native(folder.path)
    if not (checkpoint.self_normalised and _knows_only_its_corpus(folder)):
        return None
    runtime = Runtime.load(checkpoint, "int8", "cpu", threads)
    if fitted := fit_shortlist(runtime, corpus.sample(_SAMPLE_TOKENS), development):
        folder.own(path)
        native.write_shortlist(folder.path, *fitted)
    return fitted[1] if fitted else None
