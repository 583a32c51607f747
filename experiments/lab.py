"""Training runs and measurements, each done once and then read back from the work folder."""

import hashlib
import json
import multiprocessing
import sys
import tomllib
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import cubemt
from cubemt.checkpoints.folder import read_json, write_json
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.runtime.runtime import choose_threads
from cubemt.training.run.folder import RunFolder
from experiments.corpora import Corpus

Settings = Mapping[str, Any]  # a recipe, keyed "section.key"
Outcome = dict[str, Any]


def read_recipe(path: Path) -> Settings:
    sections = tomllib.loads(path.read_text("utf-8-sig"))
    return {
        f"{name}.{key}": value for name, keys in sections.items() for key, value in keys.items()
    }


@dataclass(frozen=True)
class Run:
    corpus: Corpus
    settings: Settings
    init: "Run | str | None" = None

    def changed(self, changes: Settings) -> "Run":
        return replace(self, settings={**self.settings, **changes})

    def seeded(self, seed: int) -> "Run":
        return self.changed({"run.seed": seed})

    @property
    def name(self) -> str:
        """The same for two runs only if they are the same run."""
        init = self.init.name if isinstance(self.init, Run) else self.init
        facts = (self.corpus.parts, {"run.seed": 1, **self.settings}, init)
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        return f"{self.corpus.source}-{self.corpus.target}-{digest[:10]}"


def remembered(path: Path, measure: Callable[[], Outcome]) -> Outcome:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, measure())
    return read_json(path)


def _in_sections(settings: Settings) -> dict[str, dict[str, Any]]:
    sections: dict[str, dict[str, Any]] = {}
    for place, value in settings.items():
        section, key = place.split(".")
        sections.setdefault(section, {})[key] = value
    return sections


def _train_and_translate(run: Run, models: Path, threads: int) -> Outcome:
    corpus = run.corpus
    device = "cuda" if torch.cuda.is_available() else "cpu"
    result = cubemt.train(
        models / run.name,
        source=corpus.source,
        target=corpus.target,
        source_file=corpus.files("train", corpus.source),
        target_file=corpus.files("train", corpus.target),
        dev_source_file=corpus.files("dev", corpus.source),
        dev_target_file=corpus.files("dev", corpus.target),
        init=models / run.init.name if isinstance(run.init, Run) else run.init,
        config=_in_sections(run.settings),
        device=device,
        threads=threads,
        quiet=True,
    )
    # Score every token, but let a self-normalised model skip its normaliser.
    checkpoint = replace(open_checkpoint(result.folder), shortlist=None)
    translator = cubemt.Translator(checkpoint, device=device, threads=threads)
    full_softmax = not checkpoint.self_normalised
    sources = corpus.sources("test")
    found = translator.submit(sources, search="beam", raw=True, full_softmax=full_softmax).result()
    print(f"{run.name}: {result.bleu:.2f} BLEU on dev, {result.seconds:.0f} s", file=sys.stderr)
    folder = RunFolder(result.folder)
    encode = translator.runtime.tokenizer.source.encode
    return {
        "settings": run.settings,
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
        "model": read_json(result.folder / "cubemt.json")["model"],
        **folder.record()["result"],
        "log": folder.read_log(),
        "source_lengths": [len(encode(source)) for source in sources],
        "outputs": [translation.text for translation in found],
    }


def outcome_path(run: Run, work: Path) -> Path:
    return work / "outcomes" / f"{run.name}.json"


def read_outcome(run: Run, work: Path) -> Outcome:
    return read_json(outcome_path(run, work))


def _finish(run: Run, work: Path, threads: int) -> Outcome:
    return remembered(
        outcome_path(run, work), lambda: _train_and_translate(run, work / "models", threads)
    )


def train_all(runs: Iterable[Run], work: Path, jobs: int) -> None:
    """Train `jobs` runs at a time, earliest first, each once the one it continues is done."""
    waiting = {run.name: run for run in runs if not outcome_path(run, work).exists()}
    running: set[Future[Outcome]] = set()
    threads = choose_threads(None, jobs)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        while waiting or running:
            ready = [
                run
                for run in waiting.values()
                if not isinstance(run.init, Run) or outcome_path(run.init, work).exists()
            ]
            for run in ready[: jobs - len(running)]:
                running.add(pool.submit(_finish, waiting.pop(run.name), work, threads))
            done, running = wait(running, return_when=FIRST_COMPLETED)
            for future in done:
                future.result()
