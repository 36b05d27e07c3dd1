"""Fork-join parallelism, progress reports and interrupts for code that runs without the GIL, through a Scheduler.

Such code returns a status. With the status RAISED, an exception stays set on its thread until `check_status`.
"""

cimport cython
from cpython.pythread cimport PyThread_allocate_lock, PyThread_free_lock

from proxim._kernels.interface cimport BAD_VALUE, NO_MEMORY, RAISED


cdef extern from "<time.h>" nogil:
    cdef struct timespec:
        long tv_sec, tv_nsec
    enum: TIME_UTC
    int timespec_get(timespec*, int)

cdef enum:
    MAX_THREAD_COUNT = 1 << 16
    MIN_LONG_STEP_WORK = 1 << 27  # the number of terms that take about REPORT_INTERVAL_SECONDS

cdef double REPORT_INTERVAL_SECONDS = 0.02

# Called through these types, a function that raises leaves its exception set and returns -1.
ctypedef int (*SchedulerCall)(Worker*) noexcept nogil
ctypedef int (*ThreadedRun)(Worker*, TaskFunction, void*, Py_ssize_t, int) noexcept nogil


class BadValueError(ValueError):
    """A kernel read a missing value, an infinity or a value outside the domain. The Python caller locates it."""


cdef PyObject* get_plan_override(PyObject* scheduler) noexcept nogil:
    """Return a borrowed reference to `scheduler.plan_override`, or NULL if that is None."""
    with gil:
        override = (<object>scheduler).plan_override
        return NULL if override is None else <PyObject*>override


cdef int check_status(int status) except -1:
    """Raise the exception that corresponds to `status`, if any."""
    if status & RAISED:
        return -1
    if status & NO_MEMORY:
        raise MemoryError("proxim could not allocate its workspace")
    if status & BAD_VALUE:
        raise BadValueError
    return 0


cdef int report_progress(Worker* worker) except -1:
    """Pass `worker.pair_count` to the scheduler, which raises if the call must stop."""
    cdef int64_t pair_count = worker.pair_count
    worker.pair_count = 0
    (<object>worker.scheduler).record_progress(pair_count)
    return 0


cdef int report_progress_with_gil(Worker* worker) except -1 with gil:
    return report_progress(worker)


cdef int poll_interrupt(Worker* worker) noexcept nogil:
    """Report progress, and thereby run signal handlers, if `worker.deadline` has passed. Return a status."""
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    cdef double seconds = now.tv_sec + now.tv_nsec * 1e-9, remaining_seconds = worker.deadline - seconds
    # The first poll only starts the clock, unless it comes after one long step.
    cdef bint is_first_poll = worker.deadline == 0 and worker.work < MIN_LONG_STEP_WORK
    worker.work = 0
    if 0 < remaining_seconds <= REPORT_INTERVAL_SECONDS:  # A larger value means that the clock was set back.
        return 0
    worker.deadline = seconds + REPORT_INTERVAL_SECONDS
    if is_first_poll:
        return 0
    return RAISED if (<SchedulerCall>report_progress_with_gil)(worker) < 0 else 0


cdef int get_max_thread_count(Worker* worker) except -1 with gil:
    return min((<object>worker.scheduler).get_max_thread_count(), <int>MAX_THREAD_COUNT)


cdef int get_thread_count(Worker* worker, Py_ssize_t useful_thread_count) noexcept nogil:
    """Return `useful_thread_count` capped at the scheduler's thread limit, or -1 with an exception set.

    Inside a parallel task it returns 1, so threads are never nested.
    """
    if useful_thread_count < 2 or not worker.scheduler or worker.lock:
        return 1
    return min(useful_thread_count, (<SchedulerCall>get_max_thread_count)(worker))


@cython.final
cdef class TaskRunner:
    """The callable that the scheduler's threads call with the index of a task."""

    cdef Worker worker
    cdef TaskFunction function
    cdef void* context
    cdef int running_count  # `worker.lock` guards this field and the next.
    cdef bint is_closed

    def __dealloc__(self):
        if self.worker.lock:
            PyThread_free_lock(self.worker.lock)

    cdef bint enter_task(self) noexcept nogil:
        """Count a task as running and return True, unless the runner is closed."""
        acquire_lock(&self.worker)
        cdef bint is_open = not self.is_closed
        self.running_count += is_open
        release_lock(&self.worker)
        return is_open

    cdef void exit_task(self) noexcept nogil:
        acquire_lock(&self.worker)
        self.running_count -= 1
        release_lock(&self.worker)

    cdef void close_and_join_tasks(self) noexcept nogil:
        """Prevent further tasks from starting, and spin until the running ones have ended."""
        cdef int running_count = 1
        while running_count:
            acquire_lock(&self.worker)
            self.is_closed = True
            running_count = self.running_count
            release_lock(&self.worker)

    def __call__(self, Py_ssize_t task_index):
        cdef Worker worker = self.worker
        cdef int status = 0
        with nogil:
            if self.enter_task():
                status = self.function(self.context, task_index, &worker)
                self.exit_task()
        check_status(status)
        report_progress(&worker)


cdef int run_tasks_on_threads(Worker* worker, TaskFunction function, void* context, Py_ssize_t task_count,
                              int thread_count) except -1 with gil:
    cdef TaskRunner runner = TaskRunner()
    runner.worker = Worker(worker.scheduler, worker.plan_override, PyThread_allocate_lock(), 0, 0, 0)
    runner.function = function
    runner.context = context
    if not runner.worker.lock:
        check_status(NO_MEMORY)
    try:
        (<object>worker.scheduler).map(runner, range(task_count), thread_count)
    finally:
        # A second Ctrl-C can end the scheduler's wait while its threads still use `context`.
        with nogil:
            runner.close_and_join_tasks()
    return 0


cdef int run_tasks(Worker* worker, TaskFunction function, void* context, Py_ssize_t task_count,
                   int thread_count) noexcept nogil:
    """Call `function` for each task index below `task_count`, on up to `thread_count` threads. Return a status."""
    if thread_count > 1 and task_count > 1:
        return RAISED if (<ThreadedRun>run_tasks_on_threads)(worker, function, context, task_count,
                                                             thread_count) < 0 else 0
    cdef Py_ssize_t task_index
    cdef int status
    for task_index in range(task_count):
        status = function(context, task_index, worker)
        if status:
            return status
    return 0
