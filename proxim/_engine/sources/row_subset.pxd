# Execution of a problem on selected rows of x.

from libc.stdint cimport int64_t

from proxim._engine.executor cimport execute_problem
from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport Source, select_rows
from proxim._engine.support.memory cimport Arena, release_arena
from proxim._engine.types cimport RECTANGLE, Problem, Reduction, make_problem
from proxim._kernels.interface cimport NO_MEMORY


cdef inline int execute_row_subset(const Problem* problem, const int64_t* row_indices, Py_ssize_t row_count,
                                   Reduction* reduction, Worker* worker) noexcept nogil:
    """Execute `reduction` for the rows of x at `row_indices` against all of y, and return a status.

    The rows keep their output indices.
    """
    if not row_count:
        return 0
    cdef Arena arena = Arena(NULL, False)
    cdef Source subset = select_rows(problem.x, row_indices, row_count, &arena)
    cdef Problem subproblem = make_problem(problem.params, problem.kernels, &subset, problem.y, RECTANGLE)
    cdef int status = NO_MEMORY if arena.has_failed else execute_problem(&subproblem, reduction, worker)
    release_arena(&arena)
    return status
