"""Runs tasks on standard-library threads, with progress reports and prompt handling of Ctrl-C.

Threads are created per call, so there is no thread pool that a fork could invalidate.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np

from proxim._utils.progress import Progress, ProgressReporter
from proxim._utils.system_resources import get_default_workers
from proxim._utils.thread_pools import get_unbound_cpus
from proxim._utils.validation import Integer, check_integer

if TYPE_CHECKING:
    from proxim._engine.planner import PlanOverride

Task = TypeVar("Task")
Result = TypeVar("Result")

_INTEGER_TYPES = (int, np.integer)
_PROGRESS_INTERVAL = 0.05  # seconds between reports, while the calling thread waits
_START_TIMEOUT = 1  # seconds for a thread whose start was interrupted to get an ident
_EXIT_POLL_INTERVAL = 0.001  # seconds


class _CancelledError(Exception):
    """Cancels a thread's task because another thread has raised an exception."""


def check_workers(workers: Integer) -> int | None:
    """Return the maximum thread count, or None for -1, which selects the default."""
    if isinstance(workers, _INTEGER_TYPES) and workers is not False and workers < 1:
        if workers == -1:
            return None
        raise ValueError(f"workers must be at least 1, or -1 for all cores, not {workers}")
    return check_integer(workers, "workers", 1)


class Scheduler:
    """The threads and the progress report of one public call."""

    __slots__ = ("_errors", "_reporter", "plan_override", "workers")

    def __init__(
        self,
        workers: Integer | None = None,
        progress: Progress = None,
        plan_override: "PlanOverride | None" = None,
    ) -> None:
        self.plan_override = plan_override
        self.workers = None if workers is None else check_workers(workers)
        self._reporter = (
            None if progress is None or progress is False else ProgressReporter(progress)
        )
        self._errors: list[BaseException] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: object, traceback: object) -> None:
        if self._reporter:
            self._reporter.close(error_type is None)

    def set_total(self, pair_count: int) -> None:
        """Set the total `pair_count` of the whole call, unless a caller has already set it."""
        if self._reporter:
            self._reporter.total = self._reporter.total or pair_count

    def get_max_thread_count(self) -> int:
        return self.workers or get_default_workers()

    def record_progress(self, pair_count: int) -> None:
        """Report `pair_count` finished pairs, or cancel the task if another thread has failed."""
        if self._errors:
            raise _CancelledError
        if self._reporter:
            self._reporter.add_pairs(pair_count)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], thread_count: int
    ) -> list[Result]:
        """Return `function(task)` for each of `tasks`, in order. The caller also runs tasks."""
        if thread_count < 2 or len(tasks) < 2:
            return [function(task) for task in tasks]
        queue = deque(enumerate(tasks))
        results: dict[int, Result] = {}

        def run_tasks() -> None:
            try:
                while not self._errors and (item := _pop_task(queue)):
                    results[item[0]] = function(item[1])
            except BaseException as error:
                self._errors.append(error)

        def run_worker_thread() -> None:
            if cpus:
                with contextlib.suppress(OSError):  # failure affects only performance
                    os.sched_setaffinity(0, cpus)
            run_tasks()

        threads, cpus = [], get_unbound_cpus()
        try:
            for _ in range(min(thread_count, len(tasks)) - 1):
                thread = threading.Thread(target=run_worker_thread, name="proxim", daemon=True)
                threads.append(thread)
                try:
                    thread.start()
                except RuntimeError:  # Thread limit reached; running threads drain the queue.
                    break
            run_tasks()
            for thread in threads:
                while thread.is_alive():
                    thread.join(_PROGRESS_INTERVAL)
                    self.record_progress(0)
        except BaseException as error:
            self._errors.append(error)
            _wait_for_threads(threads)
        if self._errors:
            raise self._errors[0]
        return [results[index] for index in range(len(tasks))]


def _wait_for_threads(threads: list[threading.Thread]) -> None:
    """Wait for `threads` after Ctrl-C interrupted `start` or `join`, which makes `join` unreliable.

    A thread that was interrupted before its launch never gets an ident, hence the timeout.
    """
    deadline = time.monotonic() + _START_TIMEOUT
    for thread in threads:
        while thread in threading.enumerate() and (thread.ident or time.monotonic() < deadline):
            time.sleep(_EXIT_POLL_INTERVAL)


def _pop_task(queue: deque[Task]) -> Task | None:
    try:
        return queue.popleft()
    except IndexError:
        return None
