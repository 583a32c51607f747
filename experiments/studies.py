"""Which models are trained. Every choice among settings is made on the development set."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from cubemt.checkpoints.checkpoint import SELF_NORMALISED_WITHIN
from cubemt.checkpoints.native import config_from
from cubemt.models import build_model
from cubemt.models.config import ModelConfig
from experiments.corpora import Corpus
from experiments.lab import Lab, Outcome, Run, Settings, read_recipe

SEEDS = (1, 2, 3)
BRANCH_SHARE = 1 / 4  # of the first run's updates, at a fifth of its learning rate
_RELATION_SHAPES: list[Settings] = [
    {"relation.layers": 1},
    {"relation.layers": 2},
    {"relation.layers": 2, "relation.windows": [1, 3], "relation.width": 256},
]
_ORACLE_SCHEDULES: list[Settings] = [
    {"oracle.final_gold": gold, "oracle.noise": noise}
    for gold, noise in ((0.9, 1.0), (0.75, 1.0), (0.5, 1.0), (0.75, 0.5))
]
_ALPHAS = (0.05, 0.5)


@dataclass
class Study:
    """One architecture's runs. A comparison has a run for each seed of each of its variants,
    and its first variant is the baseline."""

    base: Run
    tried: dict[str, list[Run]] = field(default_factory=dict)  # one seed each, by topic
    comparisons: dict[str, dict[str, list[Run]]] = field(default_factory=dict)
    self_normalised: Run | None = None

    def choose(self, lab: Lab, topic: str, runs: list[Run]) -> Run:
        self.tried[topic] = runs
        return lab.best(runs)

    def compare(self, lab: Lab, topic: str, variants: dict[str, Run]) -> None:
        seeded = {label: [*map(run.seeded, SEEDS)] for label, run in variants.items()}
        self.comparisons[topic] = seeded
        lab.start(*(run for runs in reversed(seeded.values()) for run in runs))  # slowest first

    def runs(self) -> list[Run]:
        variants = (own for comparison in self.comparisons.values() for own in comparison.values())
        return [run for runs in (*self.tried.values(), *variants) for run in runs]


def _size(config: ModelConfig) -> int:
    return sum(weight.numel() for weight in build_model(config).parameters())


def parameters(outcome: Outcome) -> int:
    return _size(config_from(outcome["model"]))


def _tune(lab: Lab, first: Run) -> Study:
    rate, dropout = first.settings["optimiser.learning_rate"], first.settings["model.dropout"]
    changes: list[Settings] = [
        {},
        {"optimiser.learning_rate": 2 * rate},
        {"optimiser.learning_rate": rate / 2},
        {"model.dropout": round(dropout + 0.1, 2)},
    ]
    study = Study(first)
    study.base = study.choose(lab, "baseline", [*map(first.changed, changes)])
    return study


def _self_normalise(lab: Lab, study: Study) -> Run:
    runs = study.tried["self-normalisation"] = [
        study.base.changed({"loss.self_norm": alpha}) for alpha in _ALPHAS
    ]
    lab.start(*runs)
    close = [
        run for run in runs if lab.outcome(run)["kept"]["mean_abs_log_z"] <= SELF_NORMALISED_WITHIN
    ]
    study.self_normalised = lab.best(close or runs[-1:])
    return study.self_normalised


def _oracles(lab: Lab, study: Study) -> Run:
    """Compare the oracles, and return the word oracle's best branch."""
    settings = {**study.base.settings}
    del settings["data.vocabulary"]
    settings["run.steps"] = round(settings["run.steps"] * BRANCH_SHARE)
    settings["optimiser.learning_rate"] /= 5
    plain = Run(study.base.corpus, settings, study.base)
    word = plain.changed({"oracle.kind": "word"})
    noisy = study.choose(lab, "oracle", [*map(word.changed, _ORACLE_SCHEDULES)])
    quiet, sentence = {"oracle.noise": 0.0}, {"oracle.kind": "sentence"}
    variants = {
        "Plain training": plain,
        "Word oracle": noisy.changed(quiet),
        "Word oracle, noise": noisy,
        "Sentence oracle": noisy.changed({**sentence, **quiet}),
        "Sentence oracle, noise": noisy.changed(sentence),
    }
    study.compare(lab, "oracles", variants)
    return noisy


def _relations(lab: Lab, study: Study) -> Run:
    """Compare relation layers with as many parameters spent on width, and return their run."""
    base = study.base
    related = study.choose(lab, "relation layers", [*map(base.changed, _RELATION_SHAPES)])
    config, wanted = config_from(lab.outcome(base)["model"]), parameters(lab.outcome(related))
    width = min(
        range(config.width, 2 * config.width, 8),
        key=lambda width: abs(_size(replace(config, width=width)) - wanted),
    )
    wide = base.changed({"model.width": width})
    study.compare(lab, "relations", {"Baseline": base, "Widened": wide, "Relation layers": related})
    return related


def _study(lab: Lab, first: Run) -> Study:
    recurrent = first.settings["model.architecture"] == "rnnsearch"
    bare = first.changed({"model.residual": False})
    no_residual = [bare, bare.changed({"relation.layers": 2})] if recurrent else []
    lab.start(*no_residual)
    study = _tune(lab, first)
    base = study.base
    with ThreadPoolExecutor() as threads:
        oracle, normalised, related = (
            threads.submit(part, lab, study) if recurrent or part is not _relations else None
            for part in (_oracles, _self_normalise, _relations)
        )
        study.tried["oracle from the start"] = [base.changed({"oracle.kind": "word"})]
        study.tried["twice the updates"] = [
            base.changed({"run.steps": 2 * base.settings["run.steps"]})
        ]
        study.tried["no residual"] = no_residual
        lab.start(*study.tried["twice the updates"], *study.tried["oracle from the start"])
        chosen = [part.result().settings for part in (oracle, normalised, related) if part]
    if recurrent:
        methods = {
            place: value
            for settings in chosen
            for place, value in settings.items()
            if place.startswith(("oracle.", "loss.", "relation."))
        }
        study.compare(lab, "all", {"Baseline": base, "All three methods": base.changed(methods)})
    return study


def train_from_scratch(lab: Lab, corpora: dict[str, Corpus], recipes: Path) -> dict[str, Study]:
    names = ("rnnsearch", "transformer")
    with ThreadPoolExecutor() as threads:
        firsts = (Run(corpora[name], read_recipe(recipes / f"{name}.toml")) for name in names)
        studies = dict(zip(names, threads.map(lambda run: _study(lab, run), firsts), strict=True))
    for study in studies.values():
        for run in study.runs():
            lab.outcome(run)
    return studies


def fine_tune(lab: Lab, corpus: Corpus, recipes: Path, model: str) -> dict[str, Run]:
    plain = Run(corpus, read_recipe(recipes / "t5-small.toml"), model)
    runs = {
        "Plain": plain,
        "`--self-norm 0.05`": plain.changed({"loss.self_norm": 0.05}),
        "`--oracle word`": plain.changed({"oracle.kind": "word"}),
    }
    lab.best([*runs.values()])
    return runs
