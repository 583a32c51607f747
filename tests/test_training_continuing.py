"""Extending a run, and starting a new one from its model."""

import shutil

import pytest
import torch
from counting import made_up, write_task
from stopping import before_each_step, same_weights, stop_after_a_step
from toys import config_of

import cubemt
from cubemt import InputError
from cubemt.backends.choosing import training_backend
from cubemt.checkpoints.families.marian import Marian
from cubemt.training.optim.learner import Learner
from cubemt.training.recipe import load_recipe
from cubemt.training.run import sizing
from cubemt.training.run.folder import RunFolder

pytestmark = pytest.mark.usefixtures("blank_plots")
STEPS = 60


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task")) | {"self_norm": 0.2, "threads": 1}


def noting_batches(patch):
    batches = []
    before_each_step(
        patch, lambda _, batch, step: batches.append([tuple(source) for source, _ in batch])
    )
    return batches


@pytest.fixture(scope="module")
def first(task, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        batches = noting_batches(patch)
        return cubemt.train(tmp_path_factory.mktemp("first"), **task, steps=STEPS), batches


@pytest.fixture
def run(first, tmp_path):
    return RunFolder(shutil.copytree(first[0].folder, tmp_path / "run"))


def test_a_larger_budget_extends_a_run_with_its_own_settings(task, first, run, monkeypatch):
    recipe, log = run.recipe(), run.read_log()
    batches = noting_batches(monkeypatch)
    result = cubemt.train(run.path, **task, steps=STEPS + 40)
    assert (result.steps, len(batches)) == (STEPS + 40, 40)
    assert not any(batch in first[1] for batch in batches)
    recipe.run.steps += 40
    assert run.recipe() == recipe and run.read_log()[: len(log)] == log
    assert result.bleu > first[0].bleu
    assert cubemt.train(run.path, **task, steps=STEPS + 40) == result and len(batches) == 40


def test_an_extension_resumes_bit_identical(task, run, tmp_path):
    longer = task | {"steps": STEPS + 4}
    broken = stop_after_a_step(shutil.copytree(run.path, tmp_path / "broken"), longer)
    cubemt.train(broken, **longer)
    cubemt.train(run.path, **longer)
    assert same_weights(broken, run.path)


def test_an_extension_keeps_the_earlier_weights_unless_it_beats_them(task, first, run, monkeypatch):
    monkeypatch.setattr(Learner, "update", lambda own, _: own.model.lm_head.weight.data.neg_())
    before = run.weights.read_bytes()
    assert cubemt.train(run.path, **task, steps=STEPS + 1).bleu == first[0].bleu
    assert run.weights.read_bytes() == before


def test_an_unfinished_run_is_extended_in_either_unit(task, tmp_path):
    run = RunFolder(stop_after_a_step(tmp_path, task | {"steps": 2}))
    stop_after_a_step(run.path, task | {"minutes": 600})
    with pytest.raises(InputError, match="a run of 2 steps"):
        cubemt.train(run.path, **task, steps=2)
    assert cubemt.train(run.path, **task, steps=3).steps == 3


def test_an_extension_that_cannot_be_made_changes_nothing(task, run):
    record = run.record()
    run.data.mkdir()
    (run.data / "tokens.bin").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        cubemt.train(run.path, **task, steps=STEPS + 1)
    run.checkpoint.unlink()
    with pytest.raises(InputError, match="is missing"):
        cubemt.train(run.path, **task, steps=STEPS + 1)
    assert run.record() == record and (run.data / "tokens.bin").read_text() == "mine"


def test_init_takes_a_runs_settings_and_other_batches(task, first, tmp_path, monkeypatch):
    batches = noting_batches(monkeypatch)
    bare = task | {"config": None, "self_norm": None, "init": first[0].folder, "steps": 3}
    cubemt.train(tmp_path / "more", **bare)
    old, new = RunFolder(first[0].folder).recipe(), RunFolder(tmp_path / "more").recipe()
    assert (new.loss, new.data.held_out, new.model.dropout) == (old.loss, 40, old.model.dropout)
    assert new.optimiser.batch_tokens == old.optimiser.batch_tokens
    assert not any(batch in first[1] for batch in batches)
    cubemt.train(tmp_path / "plain", **bare | {"self_norm": 0.0, "steps": 1})
    assert RunFolder(tmp_path / "plain").recipe().loss.self_norm == 0


def test_the_starting_model_is_kept_if_bad_data_makes_it_worse(task, first, tmp_path, capsys):
    sources, targets = made_up(200, 5)
    texts = {"source": sources, "target": targets[::-1]}
    texts["dev_source"], texts["dev_target"] = made_up(20, 6)
    for name, lines in texts.items():
        (tmp_path / name).write_text("\n".join(lines))
    options = task | {f"{name}_file": tmp_path / name for name in texts}
    tuned = cubemt.train(tmp_path / "run", **options, init=first[0].folder, steps=12).folder
    assert "kept the starting model" in capsys.readouterr().err
    assert same_weights(first[0].folder, tuned, "model.safetensors")


@pytest.mark.parametrize("tokens", [300, 10_000, 5_000_000])
@pytest.mark.parametrize("family", [None, Marian()])
def test_fine_tuning_takes_three_epochs(tokens, family):
    recipe = load_recipe(None)
    sizing.size_run(
        recipe, tokens, training_backend(torch.device("cpu")), config_of("transformer"), family
    )
    batch = min(recipe.optimiser.batch_tokens, tokens)
    assert recipe.run.steps * batch / tokens == pytest.approx(3, abs=0.1)
