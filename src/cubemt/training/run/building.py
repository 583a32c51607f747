"""From a prepared folder to a loop that is ready to run."""

import torch

from cubemt.checkpoints import native
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.checkpoints.folder import read_json
from cubemt.models import Seq2Seq, build_model
from cubemt.models.base import initialise
from cubemt.training.data.corpus import DEVELOPMENT, Corpus
from cubemt.training.optim.cluster import Cluster
from cubemt.training.optim.learner import Learner
from cubemt.training.optim.objective import Objective
from cubemt.training.run.folder import RunFolder
from cubemt.training.run.loop import Loop
from cubemt.training.run.report import Report
from cubemt.training.run.validation import Validator


def _starting_model(described: Checkpoint, init: Checkpoint | None, seed: int) -> Seq2Seq:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = build_model(described.config)
        initialise(model.relations if init else model)
    if init:
        init.fill_buffers(model)
        for name, weight in model.named_parameters():
            if init.config.relation.layers or not name.startswith("relations."):
                weight.data = init.read(name, weight.shape)
    return model


def build_loop(
    folder: RunFolder,
    init: Checkpoint | None,
    cluster: Cluster,
    threads: int,
    report: Report,
    started: float,
) -> Loop:
    recipe = folder.recipe()
    described = native.read_description(folder.path)
    model = _starting_model(described, init, recipe.run.seed).to(cluster.device)
    forced = len(described.tokenizer.frame(None, None).forced)
    objective = Objective(model, described.tokenizer, forced, recipe)
    learner = Learner(objective, recipe, cluster, threads)
    size = sum(weight.numel() for weight in model.parameters())
    report.say(
        f"{described.config.architecture}, {size:,} parameters, "
        f"{recipe.run.precision} on {cluster.device.type}"
    )
    held_out = read_json(folder.data / DEVELOPMENT)
    self_norm = recipe.loss.self_norm > 0
    validate = Validator(
        described, held_out["pairs"], held_out["examples"], cluster.device, threads, self_norm
    )
    corpus = Corpus(folder.data, recipe.optimiser.batch_tokens or 0, folder.order_seed())
    return Loop(learner, corpus, validate, folder, report, started)
