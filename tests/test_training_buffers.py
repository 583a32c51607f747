"""State that is no parameter: a layer's running statistics, and the shift of the logits."""

import pytest
import torch
from counting import write_task
from families import SENTENCES, write_copying_task
from safetensors.torch import load_file
from stopping import same_weights, stop_after_a_step
from torch import nn
from toys import config_of

import cubemt
from cubemt import Translator
from cubemt.checkpoints.opening import open_checkpoint
from cubemt.models.lm_head import LMHead
from cubemt.models.relation import RelationStack
from cubemt.training.optim.losses import token_losses
from cubemt.training.run.folder import RunFolder

pytestmark = pytest.mark.usefixtures("blank_plots")


def add_batch_norm(monkeypatch):
    build, forward = RelationStack.__init__, RelationStack.forward

    def building(stack, width, config):
        build(stack, width, config)
        stack.statistics = nn.BatchNorm1d(width, affine=False)

    monkeypatch.setattr(RelationStack, "__init__", building)
    monkeypatch.setattr(
        RelationStack, "forward", lambda stack, *given: stack.statistics(forward(stack, *given))
    )


def test_buffers_are_saved_resumed_and_loaded(tmp_path, monkeypatch):
    add_batch_norm(monkeypatch)
    task = write_task(tmp_path) | {"steps": 3, "threads": 2}
    whole = cubemt.train(tmp_path / "whole", **task).folder
    broken = cubemt.train(stop_after_a_step(tmp_path / "broken", task), **task).folder
    assert same_weights(whole, broken)
    loaded = open_checkpoint(whole).load().relations.statistics
    trained = load_file(whole / "checkpoint.safetensors")[
        "buffer/relations.statistics.running_mean"
    ]
    assert loaded.num_batches_tracked == 3 and loaded.running_mean.equal(trained) and trained.any()
    more = cubemt.train(tmp_path / "more", **task, init=whole).folder
    counted = load_file(more / "checkpoint.safetensors")
    assert counted["buffer/relations.statistics.num_batches_tracked"] == 6


def test_a_folder_without_a_buffer_still_opens(tiny, monkeypatch):
    add_batch_norm(monkeypatch)
    model = open_checkpoint(tiny("t5-gated")).load()
    assert model.relations.statistics.running_var.eq(1).all()


def test_a_shift_changes_no_loss_but_that_of_log_z():
    config = config_of("t5-like", output_bias=False, output_shift=True)
    torch.manual_seed(0)
    head = LMHead(config, nn.Parameter(torch.randn(21, 32)))
    hidden, wanted = torch.randn(9, 32), torch.arange(9)
    before = token_losses(head, hidden, wanted, 0.1, 0)
    head.shift.fill_(-3)
    torch.testing.assert_close(token_losses(head, hidden, wanted, 0.1, 0), before)


@pytest.mark.parametrize("family", ["t5-gated", "m2m100"])
def test_a_model_without_an_output_bias_is_centred_too(tiny, tmp_path, capsys, family):
    options = write_copying_task(tmp_path)
    config = {"data": {"clean": False}, "optimiser": {"learning_rate": 1e-3}}
    run = tmp_path / "run"
    result = cubemt.train(run, **options, init=tiny(family), self_norm=0.01, steps=2, config=config)
    assert result.mean_abs_log_z < RunFolder(run).read_log()[0]["mean_abs_log_z"] / 4
    assert ("not self-normalised" in capsys.readouterr().err) != open_checkpoint(
        run
    ).self_normalised
    cubemt.export(run, tmp_path / "exported")
    own, exported = (
        Translator(folder, source="en", target="de", precision="float32").score(
            SENTENCES, SENTENCES
        )
        for folder in (run, tmp_path / "exported")
    )
    assert [score.mean for score in exported] == pytest.approx([score.mean for score in own], 1e-5)
