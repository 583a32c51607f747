"""Running many callers' sentences through shared batches, one batch to a core."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar
from weakref import WeakSet

from cubemt.runtime.forking import delays_fork, in_forked_child, require_process
from cubemt.runtime.runtime import Runtime
from cubemt.search.loop import Search
from cubemt.search.options import Hypothesis, Request, SearchOptions, Statistics

Result = TypeVar("Result")
Whole = TypeVar("Whole")
# A task yields the searches that it needs, is sent each one's hypotheses, and returns its result.
Task = Generator[tuple[SearchOptions, Request], list[Hypothesis], Result]

# The encoder is cheaper for a few sentences at once than for one. So a batch lets arrivals gather
# until there are this many, for up to this many steps per sentence that it has running.
_GATHERED, _PATIENCE = 4, 0.75
_MOST_HELPERS = 7  # more cannot share one small product


def _announce_cancellation(future: Future[Any]) -> None:
    """`wait` and `as_completed` learn of a cancellation only from this call."""
    if future.cancelled():
        future.set_running_or_notify_cancel()


class _Order(Future[Any]):
    """The future of some tasks together. Once it is done, those left are dropped."""

    def __init__(self, size: int, combine: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self.results: list[Any] = [None] * size
        self.combine, self.delivered = combine, count(1)
        self.pid = os.getpid()
        self.add_done_callback(_announce_cancellation)

    def result(self, timeout: float | None = None) -> Any:
        if not self.done():
            require_process(self.pid)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self.done():
            require_process(self.pid)
        return super().exception(timeout)

    def deliver(self, index: int, result: Any) -> None:
        self.results[index] = result
        if next(self.delivered) == len(self.results):
            self.close()

    def close(self) -> None:
        whole = self.combine(self.results)
        with suppress(InvalidStateError):  # cancelled meanwhile
            self.set_result(whole)

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.set_exception(error)


@dataclass(eq=False, slots=True)
class _Request:
    task: Task[Any]
    caller: Hashable
    order: _Order
    index: int
    options: SearchOptions = field(init=False)
    request: Request = field(init=False)

    def resume(self, hypotheses: list[Hypothesis] | None) -> bool:
        """Run the task as far as its next search, and tell whether there is one."""
        try:
            try:
                with delays_fork:
                    self.options, self.request = self.task.send(hypotheses)  # type: ignore[arg-type]
                return True
            except StopIteration as stop:
                self.order.deliver(self.index, stop.value)
        except Exception as error:
            self.order.fail(error)
        return False


def _jobs(search: Search[_Request], arrivals: list[_Request]) -> Iterator[_Request]:
    yield from arrivals
    yield from (job for job, _ in search.sentences.values())


class Scheduler:
    """Workers start when there is work and end when there is none. Callers take turns, so a
    long job does not hold up a short one."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.statistics = Statistics()
        self._reset()
        _schedulers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._unfinished: set[_Order] = set()
        self._waiting: dict[Hashable, deque[_Request]] = {}  # by caller, whose turn is next first
        self._workers: set[threading.Thread] = set()
        self._busy: set[threading.Thread] = set()
        self._helping: set[threading.Thread] = set()

    def submit(
        self,
        tasks: Sequence[Task[Result]],
        caller: Hashable,
        combine: Callable[[list[Result]], Whole],
    ) -> Future[Whole]:
        """Queue tasks. Cancelling the future drops those that are not already in a batch."""
        order = _Order(len(tasks), combine)
        if not tasks:
            order.close()
        jobs = (_Request(task, caller, order, index) for index, task in enumerate(tasks))
        waiting = [job for job in jobs if job.resume(None)]
        # A long sentence that started last would finish alone, in a nearly empty batch.
        waiting.sort(key=lambda job: -len(job.request.source))
        self._unfinished.add(order)
        order.add_done_callback(self._unfinished.discard)
        try:
            self._enqueue(waiting, urgent=False)
        except BaseException:
            order.cancel()
            raise
        return order

    def _enqueue(self, jobs: list[_Request], *, urgent: bool) -> None:
        if not jobs:
            return
        with self._changed:
            for job in jobs:
                queue = self._waiting.setdefault(job.caller, deque())
                (queue.appendleft if urgent else queue.append)(job)
            self._start_workers()
            self._wake()

    def _start_workers(self) -> None:
        useful = min(self.runtime.workers, len(self._busy) + self._backlog() + _MOST_HELPERS)
        while len(self._workers) < useful:
            # Never a daemon, though its caller may be: exiting mid-compilation would crash.
            worker = threading.Thread(target=self._work, name="cubemt", daemon=False)
            try:
                worker.start()
            except RuntimeError:  # the system allows no more threads
                if not self._workers:
                    raise
                return
            self._workers.add(worker)

    def _backlog(self) -> int:
        return sum(map(len, self._waiting.values()))

    def _wake(self) -> None:
        self._changed.notify_all()
        if self.runtime.engine:
            self.runtime.engine.recall()

    def _take(
        self, searches: dict[SearchOptions, Search[_Request]]
    ) -> dict[Search[_Request], list[_Request]]:
        """Take a fair share of the waiting jobs, as far as the worker's batches have room."""
        share = max(-(-self._backlog() // self.runtime.workers), _GATHERED * bool(searches))
        taken: dict[Search[_Request], list[_Request]] = {}
        room: dict[Search[_Request], int] = {}
        while share and self._waiting:
            caller, queue = next(iter(self._waiting.items()))
            job = queue[0]
            if not job.order.done():
                if (search := searches.get(job.options)) is None:
                    if not all(other.wants_more for other in searches.values()):
                        break
                    search = searches[job.options] = self.runtime.new_search(job.options)
                if not search.wants_more or room.setdefault(search, search.room) < 0:
                    break
                room[search] -= search.size_of(job.request)
                taken.setdefault(search, []).append(job)
                share -= 1
            queue.popleft()
            del self._waiting[caller]
            if queue:
                self._waiting[caller] = queue
        return taken

    def _work(self) -> None:
        try:
            with self.runtime.working():
                while self._await_work():
                    self._translate()
        except BaseException as error:
            self._abandon(error)

    def _abandon(self, error: BaseException) -> None:
        """End a worker that broke down. Any order may have had a job with it, so all fail."""
        with self._changed:
            for threads in (self._workers, self._busy, self._helping):
                threads.discard(threading.current_thread())
            orders = self._unfinished.copy()
            self._waiting.clear()
            self._wake()
        for order in orders:
            order.fail(error)

    def _await_work(self) -> bool:
        """Help the busy workers until jobs are waiting. False means that all are idle."""
        engine = self.runtime.engine
        worker = threading.current_thread()
        while True:
            with self._changed:
                if self._waiting:
                    self._busy.add(worker)
                    return True
                if not self._busy:
                    self._workers.discard(worker)
                    return False
                if engine is None or not engine.shares_work or len(self._helping) == _MOST_HELPERS:
                    self._changed.wait()
                    continue
                self._helping.add(worker)
                recalls = engine.recalls()
            engine.assist(recalls)
            with self._changed:
                self._helping.discard(worker)

    def _translate(self) -> None:
        """Step this worker's batches, one for each kind of search, until they are empty."""
        searches: dict[SearchOptions, Search[_Request]] = {}
        waited = 0
        while True:
            with self._changed:
                running = sum(len(search.sentences) for search in searches.values())
                gathering = self._backlog() < _GATHERED and waited < running * _PATIENCE
                taken = {} if gathering else self._take(searches)
                waited = 0 if taken else waited + 1
                if not searches:
                    self._busy.discard(threading.current_thread())
                    self._wake()
                    return
            for options, search in [*searches.items()]:
                if not self._step(search, taken.get(search, [])):
                    del searches[options]

    def _step(self, search: Search[_Request], arrivals: list[_Request]) -> bool:
        """Take one step, and tell whether the batch has anything left to do."""
        if all(job.order.done() for job in _jobs(search, arrivals)):
            return False
        try:
            with delays_fork:
                if arrivals:
                    search.admit([(job, job.request) for job in arrivals])
                done = search.step()
        except Exception as error:
            for job in _jobs(search, arrivals):
                job.order.fail(error)
            return False
        if done:
            with self._changed:
                self.statistics.add(search.statistics)
            search.statistics = Statistics()
            self._enqueue([job for job, hypotheses in done if job.resume(hypotheses)], urgent=True)
        if not search.sentences:
            self.runtime.recycle(search)
        return bool(search.sentences)


def _forget_the_parents_work() -> None:
    for scheduler in _schedulers:
        scheduler._reset()
        if scheduler.runtime.engine:
            scheduler.runtime.engine.forget_helpers()


_schedulers: WeakSet[Scheduler] = WeakSet()
in_forked_child(_forget_the_parents_work)
