"""What each device does for training, as far as a CPU can check it."""

import pytest
import torch
from test_training_methods import BATCH, gradients, objective_of
from toys import KINDS, fresh_model

from cubemt import InputError
from cubemt.backends.choosing import choose_training_device, training_backend
from cubemt.backends.cpu.training.backend import CPUTraining, Int8Training
from cubemt.backends.cuda.backend import FusedGRUGates
from cubemt.backends.cuda.training import CUDATraining
from cubemt.training.optim.cluster import Cluster
from cubemt.training.optim.learner import Learner
from cubemt.training.recipe import load_recipe

CUDA = torch.device("cuda")


@pytest.mark.parametrize("backend", [CPUTraining, Int8Training, CUDATraining])
@pytest.mark.parametrize("kind", KINDS)
def test_a_backends_modules_keep_every_parameter_and_stored_name(backend, kind):
    model = fresh_model(kind, dropout=0.1, output_shift=True)
    before = model.state_dict(keep_vars=True)
    backend(model.device).prepare(model)
    after = model.state_dict(keep_vars=True)
    assert [*after] == [*before] and all(after[name] is before[name] for name in before)


def test_a_gpu_gets_fused_gates_larger_chunks_and_stacked_matrices():
    backend = training_backend(CUDA)
    model = fresh_model("rnnsearch+relations")
    backend.prepare(model)
    assert any(isinstance(module, FusedGRUGates) for module in model.modules())
    assert [layer.chunk_scale for layer in model.relations.layers] == [64, 64]
    matrices = [torch.zeros(shape) for shape in ((4, 2), (2, 4), (4, 2))]
    stacks = [torch.stack(group).shape for group in backend.group_matrices(matrices)]
    assert stacks == [(2, 4, 2), (1, 2, 4)]
    with pytest.raises(InputError, match="needs a CPU"):
        training_backend(CUDA, "int8")


def test_each_process_takes_the_gpu_of_its_rank(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    asked = [(None, None), (None, 1), ("cuda", 0), ("cuda:0", 1), ("cpu", 1)]
    chosen = [str(choose_training_device(name, rank)) for name, rank in asked]
    assert chosen == ["cuda", "cuda:1", "cuda:0", "cuda:0", "cpu"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("pairs", "tokens_at_once"), [(40, 8192), (40, 60), (2, 1)])
def test_lanes_and_micro_batches_sum_to_the_whole_batchs_gradient(threads, pairs, tokens_at_once):
    batch = BATCH[:pairs]
    loss, summed = gradients(objective_of("transformer"), batch=batch)
    recipe = load_recipe({"optimiser": {"batch_tokens": 1024, "tokens_at_once": tokens_at_once}})
    learner = Learner(objective_of("transformer"), recipe, Cluster("cpu"), threads)
    found = learner.compute_gradients(batch, 0, 1.0)
    learner.lanes.close()
    assert learner.lanes.count == threads and found.loss == pytest.approx(loss, rel=1e-5)
    mean = torch.cat([weight.grad.flatten() for weight in learner.parameters.values()])
    torch.testing.assert_close(mean, summed / sum(len(target) for _, target in batch))
