"""Training runs and measurements, each done once and then read back from the work folder."""

import hashlib
import json
import multiprocessing
import sys
import threading
import tomllib
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

import cubemt
from cubemt.checkpoints.folder import read_json
from cubemt.checkpoints.native import write_json
from cubemt.training.folder import RunFolder
from cubemt.translator.runtime import choose_threads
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


def _train_and_translate(run: Run, models: Path, threads: int) -> Outcome:
    corpus, config = run.corpus, {}
    for place, value in run.settings.items():
        section, key = place.split(".")
        config.setdefault(section, {})[key] = value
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
        config=config,
        device=device,
        threads=threads,
        quiet=True,
    )
    translator = cubemt.Translator(result.folder, device=device, threads=threads)
    sources, folder = corpus.sources("test"), RunFolder(result.folder)
    found = translator.submit(sources, search="beam", raw=True, full_softmax=True).result()
    print(f"{run.name}: {result.bleu:.2f} BLEU on dev, {result.seconds:.0f} s", file=sys.stderr)
    return {
        "settings": run.settings,
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
        "model": read_json(result.folder / "cubemt.json")["model"],
        **folder.record()["result"],
        "log": folder.read_log(),
        "source_lengths": [len(translator.runtime.tokenizer.source.encode(s)) for s in sources],
        "outputs": [translation.text for translation in found],
    }


def _finish(run: Run, path: Path, models: Path, threads: int) -> Outcome:
    return remembered(path, lambda: _train_and_translate(run, models, threads))


class Lab:
    """Trains up to `jobs` runs at a time. Any thread may start runs and wait for them."""

    def __init__(self, work: Path, jobs: int) -> None:
        self.work, self.models, self.threads = work, work / "models", choose_threads(None, jobs)
        self.pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
        self._started: dict[str, Future[Outcome]] = {}
        self._lock = threading.Lock()

    def start(self, *runs: Run) -> None:
        """Queue runs, once those that they continue from have finished."""
        for run in runs:
            if isinstance(run.init, Run):
                self.outcome(run.init)
            path = self.work / "outcomes" / f"{run.name}.json"
            with self._lock:
                if run.name in self._started:
                    continue
                if path.exists():
                    self._started[run.name] = future = Future()
                    future.set_result(read_json(path))
                else:
                    arguments = (run, path, self.models, self.threads)
                    self._started[run.name] = self.pool.submit(_finish, *arguments)

    def outcome(self, run: Run) -> Outcome:
        self.start(run)
        return self._started[run.name].result()

    def dev_bleu(self, run: Run) -> float:
        return self.outcome(run)["kept"]["bleu"]

    def best(self, runs: list[Run]) -> Run:
        """Choose by the development set."""
        self.start(*runs)
        return max(runs, key=self.dev_bleu)
