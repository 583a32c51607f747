"""From text files to a run that is ready to start: vocabulary, corpus and sized recipe."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch

from cubemt.checkpoints import native
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.folder import read_json
from cubemt.errors import InputError
from cubemt.kernels.target import PORTABLE
from cubemt.text.languages import short_code
from cubemt.training import sizing
from cubemt.training.corpus import DEVELOPMENT, encode_pairs, write_corpus
from cubemt.training.folder import DATA, RunFolder
from cubemt.training.learner import fast_bfloat16
from cubemt.training.pairs import Pair, Parallel
from cubemt.training.recipe import Recipe
from cubemt.training.survey import survey, train_vocabulary

_SPECIAL_TOKENS = 16  # room for a prompt and language tags


def _add_prompt(stage: Path, init: Checkpoint, languages: Pair) -> None:
    """Give a T5 model a prompt for a pair that it has not been taught."""
    source, target = map(short_code, languages)
    if init.tokenizer.prompts and (source, target) not in init.tokenizer.prompts:
        settings = read_json(path := stage / native.PRETRAINED / "config.json")
        prompt = {"prefix": f"translate {source} to {target}: "}
        settings["task_specific_params"][f"translation_{source}_to_{target}"] = prompt
        native.write_json(path, settings)


def _settle_precision(recipe: Recipe, device: torch.device, foreign: bool) -> None:
    has_int8 = device.type == "cpu" and not PORTABLE
    if recipe.run.precision == "int8" and not has_int8:
        raise InputError("int8 training needs a CPU with AVX2; use bfloat16 or float32")
    floats = "bfloat16" if fast_bfloat16(device) else "float32"
    recipe.run.precision = recipe.run.precision or ("int8" if has_int8 and not foreign else floats)  # type: ignore[assignment]


def prepare(
    folder: RunFolder,
    recipe: Recipe,
    corpus: Parallel,
    development: Parallel | None,
    init: Checkpoint | None,
    device: torch.device,
    say: Callable[[str], None],
) -> None:
    with folder.staging() as stage:
        recipe, languages = recipe.model_copy(deep=True), corpus.languages
        if init:
            sizing.check_init(recipe, init.config)
            recipe.data.max_length = min(
                recipe.data.max_length, init.config.max_length - _SPECIAL_TOKENS
            )
        held_out = [*development.read(Counter())] if development else []
        found = survey(corpus, 0 if development else recipe.data.held_out)
        if init:
            native.copy_tokenizer(init.folder, stage)
            _add_prompt(stage, init, languages)
        else:
            size = sizing.vocabulary_size(recipe, found.size // sizing.BYTES_PER_TOKEN)
            train_vocabulary(found.sample, size, stage / native.VOCABULARY)
        tokenizer = native.read_tokenizer(stage, *languages)

        (stage / DATA).mkdir()
        usable = [
            *encode_pairs(
                held_out or found.held_out.items(),
                tokenizer,
                languages,
                recipe.data,
                Counter(),
                teach=False,
            )
        ]
        if not usable or (development and not held_out):
            raise InputError("the development set has no usable pair")
        pairs, examples = zip(*usable, strict=True)
        native.write_json(stage / DATA / DEVELOPMENT, {"pairs": pairs, "examples": examples})

        skipped: Counter[str] = Counter()
        training = (pair for pair in corpus.read(skipped) if pair[0] not in found.held_out)
        encoded = encode_pairs(training, tokenizer, languages, recipe.data, skipped, teach=True)
        count, tokens = write_corpus((example for _, example in encoded), stage / DATA)
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in sorted(skipped.items()))
        say(
            f"{count:,} training pairs, {len(pairs):,} for development; skipped {reasons or 'none'}"
        )

        foreign = (stage / native.PRETRAINED).exists()
        sizing.size_run(recipe, tokens, device.type, init.config if init else None, foreign)
        _settle_precision(recipe, device, foreign)
        config = (
            sizing.continued_config(recipe, init.config)
            if init
            else sizing.new_config(recipe, tokenizer.start + 1)
        )
        native.write_description(
            stage, config, *languages, stops_early=init.stops_early if init else False
        )
        folder.adopt(stage)
    counts = {
        "pairs": count,
        "target_tokens": tokens,
        "development_pairs": len(pairs),
        "skipped": skipped,
    }
    folder.add_to_record(recipe=recipe.model_dump(), corpus=counts)
