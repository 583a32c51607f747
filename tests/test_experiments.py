import re
import statistics
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import sacrebleu
import torch
from conftest import COUNTER
from counting import made_up

from cubemt.backends.choosing import training_backend
from cubemt.training.recipe import load_recipe
from cubemt.training.run.architectures import new_config
from cubemt.training.run.sizing import size_run
from experiments import __main__ as runner
from experiments import lab, plots, searches, studies, tables
from experiments.corpora import Corpus, read_corpora


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, parts = tmp_path_factory.mktemp("corpus"), {"train": 600, "dev": 12, "test": 20}
    for seed, (part, count) in enumerate(parts.items()):
        for language, lines in zip(("en", "eo"), made_up(count, seed), strict=True):
            (folder / f"{part}.{language}").write_text("\n".join(lines) + "\n")
    return Corpus(folder, "en", "eo", {part: [part] for part in parts})


def test_comparisons_are_fair(corpus):
    plan = studies.make_plan(dict.fromkeys(("rnnsearch", "transformer"), corpus))
    for name, comparison in plan.oracles.items():
        runs = [run for seeds in comparison.values() for run in seeds]
        assert len({run.name for run in runs}) == 15
        assert {run.init.name for run in runs} == {plan.bases[name].name}
        assert len({run.settings["run.steps"] for run in runs}) == 1

    def size(run):
        recipe = load_recipe(None, run.settings)
        size_run(recipe, 600_000, training_backend(torch.device("cpu")))
        return studies.size_of(new_config(recipe, recipe.data.vocabulary))

    base, wide, related = (size(seeds[0]) for seeds in plan.relations.values())
    assert wide == pytest.approx(related, rel=0.02) and related > 1.1 * base


def test_a_missing_file_is_found_before_any_training(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_corpora(Path(runner.__file__).with_name("corpora.toml"), tmp_path)


def no_pool(*_):
    """In place of a pool, whose processes take seconds to start."""

    def submit(function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future

    return nullcontext(SimpleNamespace(submit=submit))


@pytest.mark.parametrize(
    "pool", [no_pool, pytest.param(lab.ProcessPoolExecutor, marks=pytest.mark.slow)]
)
def test_runs_become_tables_and_plots_and_are_never_repeated(corpus, tmp_path, monkeypatch, pool):
    monkeypatch.setattr(lab, "ProcessPoolExecutor", pool)
    base = lab.Run(corpus, {"run.steps": 2}, str(COUNTER))
    plain = lab.Run(corpus, {"run.steps": 2}, base)
    variants = {"Plain": plain, "Oracle": plain.changed({"oracle.kind": "word"})}
    comparison = {label: [run.seeded(1), run.seeded(2)] for label, run in variants.items()}
    runs = [*comparison["Plain"], *comparison["Oracle"], base]
    lab.train_all(runs, tmp_path, jobs=1)

    references = [corpus.references("test")]
    scores = [
        sacrebleu.corpus_bleu(lab.read_outcome(run, tmp_path)["outputs"], references).score
        for run in comparison["Oracle"]
    ]
    assert min(scores) > 5
    spread = f"| {statistics.mean(scores):.2f} ± {statistics.stdev(scores):.2f} |"
    for table in (tables.compared, tables.by_length):  # every line is in the first band of length
        last_row = table(comparison, tmp_path).splitlines()[-1]
        assert last_row.startswith("| Oracle |") and spread in last_row
    plots.plot_oracles({"transformer": comparison}, tmp_path, tmp_path / "oracles.svg")
    assert ">Oracle<" in (tmp_path / "oracles.svg").read_text()

    subject = searches.Subject(tmp_path / "models" / base.name, corpus, tmp_path / "searches")
    grid = subject.grid()
    assert len({grid[method, 1]["bleu"] for method in searches.METHODS}) == 1
    assert grid["acp", 30]["rows"] < grid["beam", 30]["rows"]

    monkeypatch.setattr(lab, "_finish", None)
    lab.train_all(runs, tmp_path, jobs=1)
    assert replace(subject, model="gone").grid() == grid


def test_filling_the_page_replaces_its_tables_alone():
    page = (Path(runner.__file__).parents[1] / "docs" / "experiments.md").read_text()
    names = [name for name in re.findall(r"<!-- (\S+) -->", page) if name != "end"]
    filled = runner.fill(page, {name: rf"\1 {name}" for name in names})
    assert all(f"<!-- {name} -->\n\n\\1 {name}\n\n<!-- end -->" in filled for name in names)
    assert re.findall(r"^#.*", filled, re.M) == re.findall(r"^#.*", page, re.M)
