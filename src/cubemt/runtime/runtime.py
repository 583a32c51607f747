"""A model loaded for inference, at one precision on one device."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar, get_args

import torch
from torch import nn

from cubemt.backends.cpu.modules.leaves import Engine
from cubemt.backends.cuda.graphs import Replayer
from cubemt.checkpoints.checkpoint import Checkpoint
from cubemt.errors import InputError, first_line
from cubemt.models import Seq2Seq
from cubemt.runtime.forking import delays_fork
from cubemt.runtime.threads import torch_threads
from cubemt.search.cache import BatchCache
from cubemt.search.loop import Search
from cubemt.search.options import SearchOptions
from cubemt.text.tokenizer import Tokenizer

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


def _gpu_converter(device: torch.device) -> Callable[[nn.Module], nn.Module] | None:
    """Triton comes with PyTorch on Linux, and needs a C compiler to run."""
    try:
        from cubemt.backends.cuda import modules

        modules.check(device)
    except Exception as error:  # a missing module, compiler or header
        warnings.warn(f"the GPU is slower without Triton: {first_line(error)}", stacklevel=4)
        return None
    return modules.convert


def _load_on_cpu(checkpoint: Checkpoint, engine: Engine | None, dtype: torch.dtype) -> Seq2Seq:
    """Load on a new thread. OpenMP keeps a team for each thread that has run a parallel operator,
    and after a fork that thread would wait for its team for ever."""
    abandoned = threading.Event()

    def convert(module: nn.Module) -> nn.Module:
        if abandoned.is_set():
            raise CancelledError
        return engine.convert(module) if engine else module

    @delays_fork
    def load() -> Seq2Seq:
        model = checkpoint.load(convert)
        return model if engine else model.to(dtype)

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(load).result()
        finally:
            abandoned.set()  # so that Ctrl-C does not wait for the whole model


@dataclass(frozen=True)
class Runtime:
    model: Seq2Seq
    tokenizer: Tokenizer
    threads: int
    engine: Engine | None = None  # for int8
    replays: bool = False  # whether decoder steps become CUDA graphs
    _spare_pools: list[BatchCache] = field(default_factory=list)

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
        dtype = getattr(torch, precision)
        if place.type == "cpu":
            engine = Engine() if precision == "int8" else None
            model = _load_on_cpu(checkpoint, engine, dtype)
            return cls(model, checkpoint.tokenizer, threads, engine)
        if precision == "int8":
            raise InputError("int8 runs on the CPU; use bfloat16 or float32 on a GPU")
        convert = _gpu_converter(place)
        model = checkpoint.load(convert).to(place, dtype)
        for module in model.modules():
            if isinstance(module, nn.GRU):
                module.float()  # PyTorch does not pack bfloat16 weights for cuDNN
        return cls(model, checkpoint.tokenizer, threads, replays=convert is not None)

    @property
    def on_gpu(self) -> bool:
        return self.model.device.type == "cuda"

    @property
    def workers(self) -> int:
        """Int8 runs a batch on each core. Float operators spread one batch over the cores."""
        return self.threads if self.engine else 1

    @contextmanager
    def working(self) -> Iterator[None]:
        """Make this thread one of the workers."""
        with (
            torch_threads(1 if self.on_gpu else self.threads // self.workers),
            torch.inference_mode(),
            torch.cuda.device(self.model.device if self.on_gpu else -1),
        ):
            yield

    def new_search(self, options: SearchOptions) -> Search[Any]:
        try:
            pool = self._spare_pools.pop()
        except IndexError:
            pool = BatchCache(self.model, Replayer(self.model) if self.replays else None)
        return Search(self.model, self.tokenizer.bos_id, self.tokenizer.eos_id, options, pool)

    def recycle(self, search: Search[Any]) -> None:
        """Keep the memory and graphs of a search that is done, unless it grew unusually large."""
        if search.pool.states.size <= 4 * search.budget and len(self._spare_pools) < self.workers:
            self._spare_pools.append(search.pool)

    def map(self, function: Callable[[Item], Result], batches: Iterable[Item]) -> Iterator[Result]:
        """Run the model over batches on all the workers, in order and reading little ahead."""

        def infer(batch: Item) -> Result:
            with delays_fork, self.working():
                return function(batch)

        running: deque[Future[Result]] = deque()
        with ThreadPoolExecutor(self.workers) as pool:
            for batch in batches:
                running.append(pool.submit(infer, batch))
                if len(running) > 2 * self.workers:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
