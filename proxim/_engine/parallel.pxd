from cpython.object cimport PyObject
from cpython.pythread cimport WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock, PyThread_type_lock
from libc.stdint cimport int64_t

cdef extern from "Python.h" nogil:
    bint holds_gil "PyGILState_Check"() noexcept

cdef enum:
    WORK_PER_POLL = 1 << 19  # the number of terms computed between two readings of the clock

cdef struct Worker:  # the context of one thread of a call. Its Python references are borrowed.
    PyObject* scheduler  # If it is NULL, as in the C API, the call starts no threads and polls for no interrupts.
    PyObject* plan_override  # a planner.PlanOverride, or NULL
    PyThread_type_lock lock  # the mutex of the job's threads, or NULL in single-threaded execution
    double deadline  # the time of the next progress report, in seconds; 0 before the first poll
    int64_t work  # the number of terms computed since the last poll
    int64_t pair_count  # the number of pairs completed since the last progress report

ctypedef int (*TaskFunction)(void* context, Py_ssize_t task_index, Worker*) noexcept nogil

cdef PyObject* get_plan_override(PyObject* scheduler) noexcept nogil
cdef int check_status(int status) except -1
cdef int poll_interrupt(Worker*) noexcept nogil
cdef int report_progress(Worker*) except -1
cdef int get_thread_count(Worker*, Py_ssize_t useful_thread_count) noexcept nogil
cdef int run_tasks(Worker*, TaskFunction, void* context, Py_ssize_t task_count, int thread_count) noexcept nogil


cdef inline Worker make_worker(PyObject* scheduler) noexcept nogil:
    """Return the context of the calling thread, with the plan override of `scheduler`, which may be NULL."""
    cdef Worker worker = Worker(scheduler, NULL, NULL, 0, 0, 0)
    if scheduler:
        worker.plan_override = get_plan_override(scheduler)
    return worker


cdef inline bint can_call_python(const Worker* worker) noexcept nogil:
    """Return whether the call may run Python code. A C API call may do so only if its thread holds the GIL."""
    return worker.scheduler != NULL or holds_gil()


cdef inline int record_progress(Worker* worker, int64_t work, int64_t pair_count) noexcept nogil:
    """Add `work` terms and `pair_count` pairs to the worker's counters, poll if that is due, and return a status."""
    worker.work += work
    worker.pair_count += pair_count
    return poll_interrupt(worker) if worker.work >= WORK_PER_POLL and worker.scheduler else 0


cdef inline void acquire_lock(const Worker* worker) noexcept nogil:
    if worker.lock:
        PyThread_acquire_lock(worker.lock, WAIT_LOCK)


cdef inline void release_lock(const Worker* worker) noexcept nogil:
    if worker.lock:
        PyThread_release_lock(worker.lock)
