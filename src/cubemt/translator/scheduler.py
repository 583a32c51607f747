"""Running many callers' sentences through shared batches, one batch to a core."""

import threading
from collections import deque
from collections.abc import Generator, Hashable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cubemt.search.loop import Search
from cubemt.search.options import Hypothesis, Request, SearchOptions, Statistics
from cubemt.translator.runtime import Runtime

Result = TypeVar("Result")
# A task yields the searches that it needs, is sent each one's hypotheses, and returns its result.
Task = Generator[tuple[SearchOptions, Request], list[Hypothesis], Result]

# The encoder is cheaper for a few sentences at once than for one. So a batch lets arrivals gather
# until there are this many, for up to this many steps per sentence that it has running.
_GATHERED, _PATIENCE = 4, 0.75
_MOST_HELPERS = 7  # more cannot share one small product


@dataclass(eq=False)
class _Job:
    task: Task[Any]
    caller: Hashable
    future: Future[Any] = field(default_factory=Future)
    options: SearchOptions = field(init=False)
    request: Request = field(init=False)

    def resume(self, hypotheses: list[Hypothesis] | None) -> bool:
        """Run the task as far as its next search, and tell whether there is one."""
        try:
            self.options, self.request = self.task.send(hypotheses)  # type: ignore[arg-type]
        except StopIteration as stop:
            with suppress(InvalidStateError):  # cancelled meanwhile
                self.future.set_result(stop.value)
        except Exception as error:
            self.fail(error)
        return not self.future.done()

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


def _jobs(search: Search[_Job], arrivals: list[_Job]) -> Iterator[_Job]:
    yield from arrivals
    yield from (job for job, _ in search.sentences.values())


class Scheduler:
    """Workers start when there is work and end when there is none. Callers take turns, so a
    long job does not hold up a short one."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.statistics = Statistics()
        self._changed = threading.Condition()
        self._waiting: dict[Hashable, deque[_Job]] = {}  # by caller, whose turn is next first
        self._workers = self._busy = self._helping = 0

    def submit(self, tasks: Iterable[Task[Result]], caller: Hashable) -> list[Future[Result]]:
        """Queue tasks. Cancelling a future drops its task unless it is already in a batch."""
        jobs = [_Job(task, caller) for task in tasks]
        waiting = [job for job in jobs if job.resume(None)]
        # A long sentence that started last would finish alone, in a nearly empty batch.
        self._enqueue(sorted(waiting, key=lambda job: -len(job.request.source)), urgent=False)
        return [job.future for job in jobs]

    def _enqueue(self, jobs: list[_Job], *, urgent: bool) -> None:
        if not jobs:
            return
        with self._changed:
            for job in jobs:
                queue = self._waiting.setdefault(job.caller, deque())
                (queue.appendleft if urgent else queue.append)(job)
            useful = min(self.runtime.workers, self._busy + self._backlog() + _MOST_HELPERS)
            while self._workers < useful:
                # Never a daemon, though its caller may be: exiting mid-compilation would crash.
                threading.Thread(target=self._work, name="cubemt", daemon=False).start()
                self._workers += 1
            self._wake()

    def _backlog(self) -> int:
        return sum(map(len, self._waiting.values()))

    def _wake(self) -> None:
        self._changed.notify_all()
        if self.runtime.engine:
            self.runtime.engine.recall()

    def _take(self, searches: dict[SearchOptions, Search[_Job]]) -> dict[SearchOptions, list[_Job]]:
        """Take a fair share of the waiting jobs, as far as the worker's batches have room."""
        share = max(-(-self._backlog() // self.runtime.workers), _GATHERED * bool(searches))
        taken: dict[SearchOptions, list[_Job]] = {}
        room: dict[SearchOptions, int] = {}
        while share and self._waiting:
            caller, queue = next(iter(self._waiting.items()))
            job = queue[0]
            if not job.future.cancelled():
                if job.options not in searches:
                    if searches and not all(other.wants_more for other in searches.values()):
                        break
                    searches[job.options] = self.runtime.new_search(job.options)
                search = searches[job.options]
                if not search.wants_more or room.setdefault(job.options, search.room) < 0:
                    break
                room[job.options] -= search.size_of(job.request)
                taken.setdefault(job.options, []).append(job)
                share -= 1
            queue.popleft()
            del self._waiting[caller]
            if queue:
                self._waiting[caller] = queue
        return taken

    def _work(self) -> None:
        with self.runtime.working():
            while self._await_work():
                self._translate()

    def _await_work(self) -> bool:
        """Help the busy workers until jobs are waiting. False means that all are idle."""
        engine = self.runtime.engine
        while True:
            with self._changed:
                if self._waiting:
                    self._busy += 1
                    return True
                if not self._busy:
                    self._workers -= 1
                    return False
                if engine is None or not engine.shares_work or self._helping == _MOST_HELPERS:
                    self._changed.wait()
                    continue
                self._helping += 1
                recalls = engine.recalls()
            engine.assist(recalls)
            with self._changed:
                self._helping -= 1

    def _translate(self) -> None:
        """Step this worker's batches, one for each kind of search, until they are empty."""
        searches: dict[SearchOptions, Search[_Job]] = {}
        waited = 0
        while True:
            with self._changed:
                running = sum(len(search.sentences) for search in searches.values())
                gathering = self._backlog() < _GATHERED and waited < running * _PATIENCE
                taken = {} if gathering else self._take(searches)
                waited = 0 if taken else waited + 1
                if not searches:
                    self._busy -= 1
                    self._wake()
                    return
            for options, search in [*searches.items()]:
                if not self._step(search, taken.get(options, [])):
                    del searches[options]

    def _step(self, search: Search[_Job], arrivals: list[_Job]) -> bool:
        """Take one step, and tell whether the batch has anything left to do."""
        if all(job.future.cancelled() for job in _jobs(search, arrivals)):
            return False
        try:
            if arrivals:
                search.admit([(job, job.request) for job in arrivals])
            done = search.step()
        except Exception as error:
            for job in _jobs(search, arrivals):
                job.fail(error)
            return False
        if done:
            with self._changed:
                self.statistics.add(search.statistics)
            search.statistics = Statistics()
            self._enqueue([job for job, hypotheses in done if job.resume(hypotheses)], urgent=True)
        if not search.sentences:
            self.runtime.recycle(search)
        return bool(search.sentences)
