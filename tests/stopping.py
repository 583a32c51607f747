"""Stopping a training run, and comparing it with an unbroken one."""

import os
import signal

import pytest
from safetensors.torch import load_file

import cubemt
from cubemt.errors import TrainingInterrupted
from cubemt.training.optim.learner import Learner


def stop_after_a_step(folder, task):
    update = Learner.update

    def update_and_stop(learner, rate):
        update(learner, rate)
        os.kill(os.getpid(), signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(TrainingInterrupted):
        patch.setattr(Learner, "update", update_and_stop)
        cubemt.train(folder, **task)
    return folder


def same_weights(one, other):
    one, other = (load_file(run / "checkpoint.safetensors") for run in (one, other))
    return one.keys() == other.keys() and all(one[name].equal(other[name]) for name in one)
