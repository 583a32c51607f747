"""A small generated task: numbers' names, from one made-up language to another."""

import random
import tomllib

from cubemt import Translator

WORDS = dict(
    zip(
        ["one", "two", "three", "four", "five", "six", "seven", "eight"],
        ["un", "du", "tri", "kvar", "kvin", "ses", "sep", "ok"],
        strict=True,
    )
)
SMALL = """
[model]
width = 48
dropout = 0.05
[optimiser]
batch_tokens = 512
learning_rate = 0.012
[data]
held_out = 40
"""


def made_up(count, seed):
    chooser = random.Random(seed)
    sentences = [chooser.sample([*WORDS], chooser.randint(2, 6)) for _ in range(count)]
    return [" ".join(words) for words in sentences], [
        " ".join(map(WORDS.get, words)) for words in sentences
    ]


def write_task(folder):
    """Return the keywords that train on it."""
    for name, lines in zip(("en", "eo"), made_up(2000, 0), strict=True):
        (folder / name).write_text("\n".join(lines) + "\n")
    (folder / "small.toml").write_text(SMALL)
    files = {
        "source_file": folder / "en",
        "target_file": folder / "eo",
        "config": folder / "small.toml",
    }
    return {"source": "en", "target": "eo", "device": "cpu", **files}


def with_recipe(task, **sections):
    """The task, with some of its recipe's keys changed."""
    recipe = tomllib.loads(SMALL)
    for name, keys in sections.items():
        recipe[name] = recipe.get(name, {}) | keys
    return task | {"config": recipe}


def accuracy(model, **options):
    sources, references = made_up(60, 1)
    return sum(map(str.__eq__, Translator(model).translate(sources, **options), references)) / 60
