"""Which models are trained and compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cubemt.checkpoints.native import config_from
from cubemt.models import build_model
from cubemt.models.config import ModelConfig, RelationConfig, RNNSearchConfig
from experiments.corpora import Corpus
from experiments.lab import Outcome, Run, Settings, read_recipe

SEEDS = (1, 2, 3)
RECIPES = Path(__file__).parent / "recipes"
ALL_THREE = Path(__file__).parents[1] / "recipes" / "all-three-methods.toml"
T5 = "google-t5/t5-small"
_BRANCH_STEPS = 300  # at a fifth of the learning rate
_RELATIONS: Settings = {"relation.layers": 2}
_SELF_NORM: Settings = {"loss.self_norm": 0.5}

Comparison = dict[str, list[Run]]  # each variant's seeds; the first variant is the baseline


def size_of(config: ModelConfig) -> int:
    return sum(weight.numel() for weight in build_model(config).parameters())


def parameters(outcome: Outcome) -> int:
    return size_of(config_from(outcome["model"]))


def _compared(variants: dict[str, Run]) -> Comparison:
    return {label: [*map(run.seeded, SEEDS)] for label, run in variants.items()}


def _widened(base: Run) -> Run:
    """Spend the relation layers' parameters on width instead."""
    vocab_size = base.settings["data.vocabulary"]
    width = base.settings["model.width"]
    config = RNNSearchConfig(
        source_vocab_size=vocab_size, target_vocab_size=vocab_size, width=width
    )
    relation = RelationConfig(layers=2, channels=width // 2, width=width // 4)
    wanted = size_of(replace(config, relation=relation))
    wider = min(
        range(width, 2 * width, 8),
        key=lambda tried: abs(size_of(replace(config, width=tried)) - wanted),
    )
    return base.changed({"model.width": wider})


def _branch(base: Run) -> Run:
    settings = {**base.settings, "run.steps": _BRANCH_STEPS}
    settings["optimiser.learning_rate"] /= 5
    del settings["data.vocabulary"]
    return Run(base.corpus, settings, base)


def _oracles(plain: Run) -> Comparison:
    variants = {"Plain": plain}
    for kind in ("word", "sentence"):
        oracle = plain.changed({"oracle.kind": kind})
        variants[f"{kind.title()} oracle"] = oracle.changed({"oracle.noise": 0})
        variants[f"{kind.title()} oracle, noise"] = oracle.changed({"oracle.noise": 1})
    return _compared(variants)


def _other_oracles(base: Run) -> dict[str, Run]:
    plain = _branch(base)
    word = plain.changed({"oracle.kind": "word", "oracle.noise": 1})
    return {
        "Plain": plain,
        "Word oracle, noise 1, down to 0.75": word,
        "Noise 0.5": word.changed({"oracle.noise": 0.5}),
        "Down to 0.5": word.changed({"oracle.final_gold": 0.5}),
    }


@dataclass(frozen=True)
class Plan:
    bases: dict[str, Run]  # by architecture, as are the next three
    self_normalised: dict[str, Run]
    oracles: dict[str, Comparison]
    tried: dict[str, dict[str, Run]]  # with one seed, and judged on the development set alone
    relations: Comparison
    longer: Run  # the RNNsearch baseline, with twice the updates
    together: dict[str, Run]  # a smaller RNNsearch
    fine_tuned: dict[str, Run]

    def runs(self) -> Iterator[Run]:
        yield from (*self.bases.values(), *self.self_normalised.values(), self.longer)
        for comparison in (self.relations, *self.oracles.values()):
            yield from (run for seeds in reversed(comparison.values()) for run in seeds)
        for runs in (*self.tried.values(), self.together, self.fine_tuned):
            yield from runs.values()


def make_plan(corpora: dict[str, Corpus]) -> Plan:
    bases = {
        name: Run(corpora[name], read_recipe(RECIPES / f"{name}.toml"))
        for name in ("rnnsearch", "transformer")
    }
    rnn = bases["rnnsearch"]
    related = {
        "Baseline": rnn,
        "Widened": _widened(rnn),
        "Relation layers": rnn.changed(_RELATIONS),
    }
    small = Run(rnn.corpus, read_recipe(RECIPES / "rnnsearch-small.toml"))
    t5 = Run(corpora["transformer"], read_recipe(RECIPES / "t5-small.toml"), T5)
    return Plan(
        bases=bases,
        self_normalised={name: base.changed(_SELF_NORM) for name, base in bases.items()},
        oracles={name: _oracles(_branch(base)) for name, base in bases.items()},
        tried={name: _other_oracles(base) for name, base in bases.items()},
        relations=_compared(related),
        longer=rnn.changed({"run.steps": 2 * rnn.settings["run.steps"]}),
        together={
            "All three methods": small.changed(read_recipe(ALL_THREE)),
            "Self-normalisation alone": small.changed(_SELF_NORM),
            "None": small,
            "None, learning rate 0.014": small.changed({"optimiser.learning_rate": 0.014}),
        },
        fine_tuned={
            "Plain": t5,
            "`--self-norm 0.05`": t5.changed({"loss.self_norm": 0.05}),
            "`--oracle word`": t5.changed({"oracle.kind": "word"}),
        },
    )
