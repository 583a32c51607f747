"""Filling in a recipe's open settings from the size of the corpus and of the budget.

Nothing here reads a clock: minutes become tokens at a fixed nominal speed.
"""

from cubemt.backends.training import TrainingBackend
from cubemt.checkpoints.families.base import Family
from cubemt.models.config import ModelConfig
from cubemt.training.recipe import Model, Recipe
from cubemt.training.run.architectures import architecture_of

BYTES_PER_TOKEN = 10  # of both sides, for one target token


def vocabulary_size(recipe: Recipe, tokens: int) -> int:
    sizes = ((50_000, 2048), (200_000, 4096), (2_000_000, 6144), (20_000_000, 16_000))
    return recipe.data.vocabulary or next((size for most, size in sizes if tokens < most), 32_000)


def _batch_tokens(tokens: int, budget: float, backend: TrainingBackend, pretrained: bool) -> int:
    if pretrained or tokens < 100_000 or budget < 1e6:
        usual = 1024
    elif tokens < 2e7:
        usual = 2560
    else:
        usual = 8192
    return usual * backend.batch_scale if tokens > 2e6 else usual


def _size_model(model: Model, tokens: int, budget: float) -> None:
    if tokens < 100_000 or budget < 600_000:
        width, layers = 128, 2
    elif tokens > 1e7 and budget > 3e8:
        width, layers = 512, 6
    else:
        width, layers = 256, 3
    model.default(architecture="transformer", width=width)
    architecture_of(model).fill_in(model, layers)


def _dropout(tokens: int, epochs: float) -> float:
    if epochs < 2:
        return 0.0
    if epochs < 6 or tokens > 1e7:
        return 0.1
    return 0.2 if epochs < 20 else 0.3


def _learning_rate(kind: str | None, width: int, steps: float) -> float:
    """For training from scratch."""
    rate = (0.005 if kind == "muon" else 0.002) * (256 / width) ** 0.5
    return rate * min(1, (3000 / steps) ** 0.5)


def size_run(
    recipe: Recipe,
    tokens: int,
    backend: TrainingBackend,
    init: ModelConfig | None = None,
    family: Family | None = None,
) -> None:
    """Settle everything but the precision, given the corpus's target tokens. `init` is the model
    to continue from, and `family` is its family if it was pretrained elsewhere."""
    run = recipe.run
    optimiser = recipe.optimiser
    pretrained = family is not None
    if run.minutes:
        budget = run.minutes * (backend.pretrained_speed if pretrained else backend.scratch_speed)
    else:
        epochs = 3 if init else min(40, max(4, 2e9 / tokens))
        budget = epochs * tokens
    optimiser.default(batch_tokens=_batch_tokens(tokens, budget, backend, pretrained))
    batch = min(optimiser.batch_tokens or 0, tokens)
    if not run.minutes:
        run.default(steps=max(1 if init else 400, round(budget / batch)))
        budget = (run.steps or 0) * batch
    steps = budget / batch
    run.default(validations=validations(steps))

    if init is None:
        _size_model(recipe.model, tokens, budget)
    width = init.width if init else recipe.model.width or 0
    recipe.relation.default(channels=max(16, width // 2), width=max(16, width // 4))

    optimiser.default(warmup_steps=min(4000, round(steps / 12)))
    if family is not None:
        recipe.model.default(dropout=0.1)
        optimiser.default(kind="adam", learning_rate=family.fine_tuning_rate, weight_decay=0.0)
    else:
        recipe.model.default(dropout=_dropout(tokens, budget / tokens))
        optimiser.default(kind="muon", weight_decay=0.1)
        rate = _learning_rate(optimiser.kind, width, steps)
        optimiser.default(learning_rate=rate / 5 if init else rate)


def settle_precision(recipe: Recipe, backend: TrainingBackend, pretrained: bool) -> None:
    if backend.has_int8 and not pretrained:
        recipe.run.default(precision="int8")
    else:
        recipe.run.default(precision="bfloat16" if backend.has_fast_bfloat16() else "float32")


def validations(steps: float) -> int:
    return int(min(max(steps // 150, 1), 8) + steps // 5000)
