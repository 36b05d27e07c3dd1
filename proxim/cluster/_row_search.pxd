# The common reduction of the clustering searches. `state` is an extension type, so hooks can index its memoryviews.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from proxim._engine.indexes.brute_force.scan cimport make_search_reduction
from proxim._engine.sources.source cimport get_output_index
from proxim._engine.types cimport PARALLEL_ON_X, Problem, Reduction, Task
from proxim._kernels.interface cimport Neighbor

ctypedef Neighbor (*RowThresholdHook)(const Task*, Py_ssize_t row) noexcept nogil
ctypedef int (*RowCandidatesHook)(Task*, Py_ssize_t row, const Neighbor*, int candidate_count) noexcept nogil

cdef struct RowSearch:
    Reduction reduction
    PyObject* state  # a borrowed reference


cdef inline RowSearch make_row_search(const Problem* problem, PyObject* state, RowThresholdHook get_threshold,
                                      RowCandidatesHook add_candidates, bint excludes_self) noexcept nogil:
    """Return a threshold search that assigns each query row to one thread, so that per-row state needs no lock."""
    cdef RowSearch search = RowSearch(make_search_reduction(problem, get_threshold, add_candidates, excludes_self),
                                      state)
    search.reduction.options = PARALLEL_ON_X
    return search


cdef inline PyObject* get_search_state(const Task* task) noexcept nogil:
    return (<const RowSearch*>task.reduction).state


cdef inline int64_t get_query_index(const Task* task, Py_ssize_t row) noexcept nogil:
    """Return the dataset index of `row`, a position among the queries, which an index may have reordered."""
    return get_output_index(&task.problem.x.rows, row)
