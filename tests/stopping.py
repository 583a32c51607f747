"""Stopping a training run, and comparing it with an unbroken one."""

import os
import signal

import pytest
from safetensors.torch import load_file

import cubemt
from cubemt.errors import TrainingInterrupted
from cubemt.training.optim.learner import Learner


def before_each_step(patch, action):
    """Call `action(learner, batch, step)` from then on."""
    compute = Learner.compute_gradients

    def computing(learner, batch, step, gold):
        action(learner, batch, step)
        return compute(learner, batch, step, gold)

    patch.setattr(Learner, "compute_gradients", computing)


def before_step(patch, wanted, action):
    before_each_step(patch, lambda learner, _, step: step == wanted and action(learner))


def stop_after_a_step(folder, task, step=None, signal_number=signal.SIGTERM):
    """Send a signal during the next step, or during that which follows `step` finished ones."""

    def send(learner, batch, reached):
        if step in (None, reached):
            os.kill(os.getpid(), signal_number)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(TrainingInterrupted):
        before_each_step(patch, send)
        cubemt.train(folder, **task)
    return folder


def same_weights(one, other, file="checkpoint.safetensors"):
    one, other = (load_file(run / file) for run in (one, other))
    return one.keys() == other.keys() and all(one[name].equal(other[name]) for name in one)
