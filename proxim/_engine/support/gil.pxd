# The transition from a function that Python calls to a function that runs without the GIL.

from cpython.object cimport PyObject

from proxim._engine.parallel cimport Worker, check_status, make_worker, report_progress

ctypedef int (*WorkerFunction)(void* arguments, Worker*) noexcept nogil


cdef inline int call_with_worker(WorkerFunction function, void* arguments, scheduler, bint releases_gil) except -1:
    """Call `function` with a worker for `scheduler`, raise if its status is an error, and report its progress.

    Pass False as `releases_gil` if `function` takes less time than releasing and reacquiring the GIL.
    """
    cdef Worker worker = make_worker(<PyObject*>scheduler)
    cdef int status
    if releases_gil:
        with nogil:
            status = function(arguments, &worker)
    else:
        status = function(arguments, &worker)
    check_status(status)
    if worker.pair_count:
        report_progress(&worker)
    return 0
