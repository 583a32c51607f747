"""A model loaded for inference, at one precision on one device."""

import os
from dataclasses import dataclass
from typing import Literal, get_args

import torch

from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.errors import InputError
from cubemt.kernels.leaves import Engine
from cubemt.models import Seq2Seq
from cubemt.text.tokenizer import Tokenizer

Precision = Literal["int8", "float32", "bfloat16"]
MOST_THREADS = 1024


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def choose_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name} is not available to PyTorch")
    return torch.device(name)


@dataclass(frozen=True)
class Runtime:
    model: Seq2Seq
    tokenizer: Tokenizer
    threads: int
    engine: Engine | None = None  # for int8

    @classmethod
    def load(
        cls, checkpoint: Checkpoint, precision: Precision | None, device: str, threads: int | None
    ) -> "Runtime":
        place = choose_device(device)
        precision = precision or ("int8" if place.type == "cpu" else "bfloat16")
        if precision not in get_args(Precision):
            raise InputError(
                f"precision must be one of {', '.join(get_args(Precision))}, not {precision!r}"
            )
        if threads is not None and not 1 <= threads <= MOST_THREADS:
            raise InputError(f"threads must be from 1 to {MOST_THREADS}, not {threads}")
        threads = threads or available_cores()
        if precision != "int8":
            model = checkpoint.load().to(place, getattr(torch, precision))
            return cls(model, checkpoint.tokenizer, threads)
        if place.type != "cpu":
            raise InputError("int8 runs on the CPU; use bfloat16 or float32 on a GPU")
        engine = Engine()
        return cls(checkpoint.load(engine.convert), checkpoint.tokenizer, threads, engine)

    @property
    def workers(self) -> int:
        """Int8 runs a batch on each core. Float operators spread one batch over the cores."""
        return self.threads if self.engine else 1
