"""Filling in a recipe's open settings from the size of the corpus and of the budget.

Nothing here reads a clock: minutes become tokens at a fixed nominal speed.
"""

from dataclasses import replace
from typing import Any

from cubemt.errors import InputError
from cubemt.models.config import ModelConfig, RelationConfig, RNNSearchConfig, TransformerConfig
from cubemt.training.recipe import Recipe, Section

BYTES_PER_TOKEN = 10  # of both sides, for one target token

# Target tokens a minute, for a model of width 256 and for a pretrained one.
_NOMINAL_SPEED = {"cpu": (300_000, 35_000), "cuda": (5_000_000, 1_500_000)}


def _default(section: Section, **values: Any) -> None:
    for name, value in values.items():
        if getattr(section, name) is None:
            setattr(section, name, value)


def vocabulary_size(recipe: Recipe, tokens: int) -> int:
    sizes = ((50_000, 2048), (200_000, 4096), (2_000_000, 6144), (20_000_000, 16_000))
    return recipe.data.vocabulary or next((size for most, size in sizes if tokens < most), 32_000)


def size_run(
    recipe: Recipe, tokens: int, device: str, init: ModelConfig | None, foreign: bool
) -> None:
    """Settle everything but the precision, given the corpus's target tokens. `foreign` says that
    `init` was not trained by cubemt."""
    run, optimiser, model = recipe.run, recipe.optimiser, recipe.model
    epochs = 3 if init else min(40, max(4, 2e9 / tokens))
    budget = run.minutes * _NOMINAL_SPEED[device][foreign] if run.minutes else epochs * tokens
    usual_batch = (
        1024 if foreign or tokens < 100_000 or budget < 1e6 else 2560 if tokens < 2e7 else 8192
    )
    _default(optimiser, batch_tokens=usual_batch * (4 if device == "cuda" and tokens > 2e6 else 1))
    batch = min(optimiser.batch_tokens or 0, tokens)
    if not run.minutes:
        _default(run, steps=max(1 if init else 400, round(budget / batch)))
        budget = (run.steps or 0) * batch
    steps, epochs = budget / batch, budget / tokens

    if init is None:
        small, large = tokens < 100_000 or budget < 600_000, tokens > 1e7 and budget > 3e8
        width, layers = (128, 2) if small else (512, 6) if large else (256, 3)
        _default(model, architecture="transformer", width=width)
        if model.architecture == "transformer":
            width = model.width or width
            heads = next(count for count in range(max(2, width // 64), 0, -1) if width % count == 0)
            _default(model, encoder_layers=layers, decoder_layers=layers, heads=heads)
            _default(model, feed_forward=4 * width, activation="relu", pre_norm=False)
        else:
            _default(model, residual=True)
    dropout = (
        0.0 if epochs < 2 else 0.1 if epochs < 6 or tokens > 1e7 else 0.2 if epochs < 20 else 0.3
    )
    _default(model, dropout=0.1 if foreign else dropout)
    width = init.width if init else model.width or 0
    _default(recipe.relation, channels=max(16, width // 2), width=max(16, width // 4))

    _default(optimiser, kind="adam" if foreign else "muon")
    rate = (0.005 if optimiser.kind == "muon" else 0.002) * (256 / width) ** 0.5
    rate *= min(1, (3000 / steps) ** 0.5)
    if foreign:  # T5's weights are several times as large as other models'
        rate = 6e-4 if getattr(init, "positions", None) == "relative" else 5e-5
    elif init:
        rate /= 5
    _default(optimiser, learning_rate=rate, warmup_steps=min(4000, round(steps / 12)))
    _default(optimiser, weight_decay=0.0 if foreign else 0.1)
    _default(run, validations=validations(steps))


def validations(steps: float) -> int:
    return int(min(max(steps // 150, 1), 8) + steps // 5000)


def _relation(recipe: Recipe) -> RelationConfig:
    given = recipe.relation.model_dump(exclude_none=True)
    given["windows"] = tuple(given["windows"])
    return RelationConfig(**given)


def new_config(recipe: Recipe, words: int) -> ModelConfig:
    """The network for a sized recipe. The last of the `words` is the start token."""
    model = recipe.model.model_dump()
    shared = {
        "source_vocab_size": words,
        "target_vocab_size": words,
        "banned_ids": (words - 1,),
        "zero_id": words - 1,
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
