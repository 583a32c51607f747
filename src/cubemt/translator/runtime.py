"""A model loaded for inference, at one precision on one device."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

import torch

from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.errors import InputError
from cubemt.kernels.leaves import Engine
from cubemt.models import Seq2Seq
from cubemt.text.tokenizer import Tokenizer
from cubemt.translator.threads import torch_threads

Item = TypeVar("Item")
Result = TypeVar("Result")
Precision = Literal["int8", "float32", "bfloat16"]
MOST_THREADS = 1024


def choose_threads(threads: int | None, processes: int = 1) -> int:
    """Check a thread count, or share the usable cores among some processes."""
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return max(1, (cores or 1) // processes)
    if not 1 <= threads <= MOST_THREADS:
        raise InputError(f"threads must be from 1 to {MOST_THREADS}, not {threads}")
    return threads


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
        threads = choose_threads(threads)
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

    def map(self, function: Callable[[Item], Result], batches: Iterable[Item]) -> Iterator[Result]:
        """Run the model over batches on all the workers, in order and reading little ahead."""

        def infer(batch: Item) -> Result:
            with torch_threads(self.threads // self.workers), torch.inference_mode():
                return function(batch)

        running: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(self.workers) as pool:
            for batch in batches:
                running.append(pool.submit(infer, batch))
                if len(running) > 2 * self.workers:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
