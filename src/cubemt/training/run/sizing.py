"""Filling in a recipe's open settings from the size of the corpus and of the budget.

Nothing here reads a clock: minutes become tokens at a fixed nominal speed.
"""

from dataclasses import replace
from typing import Any

from cubemt.backends.training import TrainingBackend
from cubemt.checkpoints.families.base import Family
from cubemt.errors import InputError
from cubemt.models.config import ModelConfig, RelationConfig, RNNSearchConfig, TransformerConfig
from cubemt.training.recipe import Model, Recipe, Section

BYTES_PER_TOKEN = 10  # of both sides, for one target token


def _default(section: Section, **values: Any) -> None:
    for name, value in values.items():
        if getattr(section, name) is None:
            setattr(section, name, value)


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
    _default(model, architecture="transformer", width=width)
    if model.architecture == "transformer":
        width = model.width or width
        heads = next(count for count in range(max(2, width // 64), 0, -1) if width % count == 0)
        _default(model, encoder_layers=layers, decoder_layers=layers, heads=heads)
        _default(model, feed_forward=4 * width, activation="relu", pre_norm=False)
    else:
        _default(model, residual=True)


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
    _default(optimiser, batch_tokens=_batch_tokens(tokens, budget, backend, pretrained))
    batch = min(optimiser.batch_tokens or 0, tokens)
    if not run.minutes:
        _default(run, steps=max(1 if init else 400, round(budget / batch)))
        budget = (run.steps or 0) * batch
    steps = budget / batch
    _default(run, validations=validations(steps))

    if init is None:
        _size_model(recipe.model, tokens, budget)
    width = init.width if init else recipe.model.width or 0
    _default(recipe.relation, channels=max(16, width // 2), width=max(16, width // 4))

    _default(optimiser, warmup_steps=min(4000, round(steps / 12)))
    if family is not None:
        _default(recipe.model, dropout=0.1)
        _default(optimiser, kind="adam", learning_rate=family.fine_tuning_rate, weight_decay=0.0)
    else:
        _default(recipe.model, dropout=_dropout(tokens, budget / tokens))
        _default(optimiser, kind="muon", weight_decay=0.1)
        rate = _learning_rate(optimiser.kind, width, steps)
        _default(optimiser, learning_rate=rate / 5 if init else rate)


def settle_precision(recipe: Recipe, backend: TrainingBackend, pretrained: bool) -> None:
    if backend.has_int8 and not pretrained:
        _default(recipe.run, precision="int8")
    else:
        _default(recipe.run, precision="bfloat16" if backend.has_fast_bfloat16() else "float32")


def validations(steps: float) -> int:
    return int(min(max(steps // 150, 1), 8) + steps // 5000)


def _relation(recipe: Recipe) -> RelationConfig:
    given = recipe.relation.model_dump(exclude_none=True)
    given["windows"] = tuple(given["windows"])
    return RelationConfig(**given)


def new_config(recipe: Recipe, vocab_size: int) -> ModelConfig:
    """The network for a sized recipe. The vocabulary's last token is the start token."""
    model = recipe.model.model_dump()
    shared = {
        "source_vocab_size": vocab_size,
        "target_vocab_size": vocab_size,
        "banned_ids": (vocab_size - 1,),
        "zero_id": vocab_size - 1,
        "output_bias": True,
        "max_length": max(512, recipe.data.max_length + 8),
        "relation": _relation(recipe),
        "width": model.pop("width"),
        "dropout": model.pop("dropout"),
    }
    residual = model.pop("residual")
    if model.pop("architecture") == "rnnsearch":
        if unused := [name for name, value in model.items() if value is not None]:
            raise InputError(f"model.{unused[0]} does not apply to rnnsearch")
        return RNNSearchConfig(**shared, residual=residual)
    if residual is not None:
        raise InputError("model.residual applies only to rnnsearch")
    if shared["width"] % model["heads"]:
        raise InputError("model.width must be a multiple of model.heads")
    size = model.pop("feed_forward")
    sizes = {
        "encoder_feed_forward": size,
        "decoder_feed_forward": size,
        "head_size": shared["width"] // model["heads"],
    }
    return TransformerConfig(**shared, **model, **sizes)


def check_init(recipe: Recipe, init: ModelConfig) -> None:
    """Refuse settings that a model to continue from has already fixed."""
    given = {
        f"model.{name}": value
        for name, value in recipe.model.model_dump(exclude={"dropout"}).items()
    }
    given["data.vocabulary"] = recipe.data.vocabulary
    for place, value in given.items():
        name = place.partition(".")[2].replace("feed_forward", "encoder_feed_forward")
        if value not in (None, getattr(init, name, None)):
            raise InputError(f"{place} cannot be changed when continuing from a model with --init")
    if init.relation.layers and recipe.relation.layers not in (None, init.relation.layers):
        raise InputError(f"the --init model already has {init.relation.layers} relation layers")


def continued_config(recipe: Recipe, init: ModelConfig) -> ModelConfig:
    relation = init.relation if init.relation.layers else _relation(recipe)
    shift = init.output_shift or (recipe.loss.self_norm > 0 and not init.output_bias)
    return replace(init, relation=relation, dropout=recipe.model.dropout or 0.0, output_shift=shift)
