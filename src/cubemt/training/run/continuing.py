"""Going on from earlier work: the same run with a larger budget, or a new run from its model."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cubemt.checkpoints import native
from cubemt.errors import InputError
from cubemt.training.recipe import Recipe
from cubemt.training.run import sizing
from cubemt.training.run.folder import RunFolder

_BUDGET = ("steps", "minutes")
_OF_THE_MODEL = ("loss.label_smoothing", "loss.self_norm")
_OF_THE_CORPUS = (
    "data.max_length",
    "data.max_ratio",
    "data.held_out",
    "data.clean",
    "model.dropout",
    "optimiser.kind",
    "optimiser.weight_decay",
    "optimiser.clip",
    "optimiser.batch_tokens",
    "optimiser.tokens_at_once",
)


def _differences(
    stored: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
) -> Iterator[str]:
    for key in sorted(stored.keys() | given.keys()):
        old = stored.get(key)
        new = given.get(key)
        if isinstance(old, Mapping | None) and isinstance(new, Mapping | None):
            yield from _differences(old or {}, new or {}, f"{prefix}{key}.")
        elif old != new:
            yield f"{prefix}{key}".removeprefix("recipe.")


def check_or_extend(folder: RunFolder, command: Mapping[str, Any]) -> None:
    """Accept the command that a run has, or that command with a larger budget."""
    record = folder.record()
    changed = [*_differences(record["command"], command)]
    if not changed:
        return
    run = command["recipe"].get("run", {})
    unit = next((unit for unit in _BUDGET if unit in run), None)
    if unit is None or set(changed) - {f"run.{unit}" for unit in _BUDGET}:
        raise InputError(
            f"{folder.path} holds a run with different {', '.join(changed)}; "
            f"choose another -o, with --init {folder.path} to continue from it"
        )
    if run[unit] != record["recipe"]["run"][unit]:  # else it names the budget that was sized
        _extend(folder, command, unit, run[unit])


def _extend(folder: RunFolder, command: Mapping[str, Any], unit: str, budget: float) -> None:
    record = folder.record()
    result = record.pop("result", None)
    if result and not folder.checkpoint.exists():
        raise InputError(
            f"{folder.checkpoint} is missing, so the run cannot be extended; "
            f"choose another -o, with --init {folder.path}"
        )
    counters = {"step": 0, "seconds": 0.0, "log_size": 0}
    if folder.checkpoint.exists():
        counters = native.read_facts(folder.checkpoint)["counters"]
    spent = {"steps": counters["step"], "minutes": (result or counters)["seconds"] / 60}
    least = max(record["recipe"]["run"][unit] or 0, spent[unit])
    if budget <= least:
        raise InputError(
            f"{folder.path} holds a run of {round(least, 2)} {unit}; "
            f"extend it with a larger --{unit}, or choose another -o"
        )
    record["command"] = command
    run = record["recipe"]["run"]
    run |= dict.fromkeys(_BUDGET) | {unit: budget}
    if "validations" not in command["recipe"]["run"] and spent[unit]:
        steps = spent["steps"] * budget / spent[unit]
        run["validations"] = max(run["validations"], sizing.validations(steps))
    if record.get("extended", {}).get("step") != counters["step"]:
        record["extended"] = {"step": counters["step"], "stale": 0, "lowest_loss": None}
    if result:  # the last validations came after the last checkpoint
        record["extended"] |= {
            "best": result["kept"],
            "seconds": result["seconds"],
            "log_size": folder.log_size(),
        }
    folder.reopen(record)


def inherit(recipe: Recipe, folder: RunFolder, init: Path) -> tuple[Recipe, int]:
    """Fill in a recipe from the run that made the model `init`, if a run did. Also return the
    seed of the batches' order, which must differ from that run's."""
    earlier = RunFolder(init)
    if not earlier.is_run() or "recipe" not in earlier.record():
        return recipe, recipe.run.seed
    corpora = {run.record()["command"]["training data"] for run in (folder, earlier)}
    places = _OF_THE_MODEL + _OF_THE_CORPUS if len(corpora) == 1 else _OF_THE_MODEL
    settings = recipe.model_dump(exclude_unset=True)
    theirs = earlier.recipe().model_dump()
    for place in places:
        section, key = place.split(".")
        settings.setdefault(section, {}).setdefault(key, theirs[section][key])
    return Recipe.model_validate(settings), earlier.order_seed() + recipe.run.seed + 1
