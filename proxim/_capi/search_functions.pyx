"""The C functions that search a proxim_rows. proxim.h documents them, and rows_functions.pyx has the conventions.

If `reference` is NULL, the queries are searched, and each query excludes itself.
"""

from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from proxim._capi.arguments cimport reject_argument
from proxim._capi.calls cimport execute_call, round_to_result_type, wrap_doubles
from proxim._capi.handles cimport (
    RowSelection, RowsCall, RowsHandle, bind_selections, exclude_nearly_empty_rows, get_row_count, get_row_index,
    make_dataset_worker, select_all_rows,
)
from proxim._capi.header cimport PROXIM_NO_MEMORY, PROXIM_OK, proxim_neighbors, proxim_rows, to_public_status
from proxim._capi.table cimport api_table
from proxim._engine.parallel cimport Worker, make_worker
from proxim._engine.reductions.count cimport CountJob, count_neighbors
from proxim._engine.reductions.radius cimport (
    RadiusReduction, collect_neighbors, get_pair_count, make_radius_reduction, set_result_buffers,
)
from proxim._engine.reductions.top_k cimport TopKReduction, make_top_k_reduction
from proxim._engine.sources.duplicates cimport drop_surplus_copies
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._engine.types cimport SearchLimits, get_length, make_search_limits, set_search_limits
from proxim._kernels.views cimport view_bytes, view_doubles

cdef struct Search:  # the bound arguments of one call. The caller releases `arena`.
    RowsCall call
    SearchLimits limits
    Arena arena

cdef struct NeighborsOwner:
    proxim_neighbors neighbors  # neighbors_free relies on this being the first field.
    Arena arena


cdef int bind_thresholds(Search* search, const double* thresholds, Py_ssize_t threshold_count) noexcept nogil:
    """Set the thresholds of `search.limits`, rounded to the type of the results."""
    if threshold_count != 1 and threshold_count != get_length(search.call.problem.rows):
        return reject_argument("`threshold_count` is neither 1 nor the number of queries; pass one of those")
    if threshold_count and not thresholds:
        return reject_argument("`thresholds` is NULL; pass a buffer of threshold_count doubles")
    cdef double* buffer = &search.limits.threshold
    if threshold_count != 1:
        buffer = <double*>allocate_bytes(&search.arena, threshold_count * sizeof(double))
        search.limits.row_thresholds = buffer
    if not buffer:
        return PROXIM_NO_MEMORY
    cdef const double[::1] values = view_doubles(thresholds, threshold_count)
    cdef double[::1] rounded_values = view_doubles(buffer, threshold_count)
    cdef Py_ssize_t i
    for i in range(threshold_count):
        if isnan(values[i]):
            return reject_argument("`threshold` is NaN; pass a number")
        rounded_values[i] = round_to_result_type(&search.call, values[i])
    return PROXIM_OK


cdef int bind_mask(Search* search, RowSelection candidates, const uint8_t* mask) noexcept nogil:
    """Limit `search` to those `candidates` that are not nearly empty, and nonzero in `mask` unless it is NULL."""
    cdef Py_ssize_t row_count = candidates.row_count, row, i
    cdef int status = exclude_nearly_empty_rows(&candidates, &search.arena)
    if status or (not mask and not candidates.indices):
        return status
    cdef uint8_t* buffer = <uint8_t*>allocate_bytes(&search.arena, row_count)
    if not buffer:
        return PROXIM_NO_MEMORY
    cdef const uint8_t[::1] flags = view_bytes(mask, row_count)
    cdef uint8_t[::1] is_allowed = view_bytes(buffer, row_count)
    memset(buffer, False, row_count)
    for i in range(candidates.row_count):
        row = get_row_index(candidates, i)
        is_allowed[row] = not mask or flags[row] != 0
    search.limits.mask = buffer
    return PROXIM_OK


cdef int bind_search(Search* search, const proxim_rows* queries, const proxim_rows* reference,
                     const uint8_t* mask) noexcept nogil:
    """Initialize `search`, without a threshold."""
    cdef RowSelection candidates = select_all_rows(<const RowsHandle*>(reference if reference else queries))
    search.arena, search.limits = Arena(NULL, False), make_search_limits(NAN)
    cdef int status = bind_selections(&search.call, select_all_rows(<const RowsHandle*>queries), candidates, True,
                                      &search.arena)
    if status:
        return status
    return bind_mask(search, candidates, mask)


# Nearest neighbors

cdef api int rows_nearest_masked(const proxim_rows* queries, const proxim_rows* reference, Py_ssize_t k,
                                 const double* thresholds, Py_ssize_t threshold_count, const uint8_t* mask,
                                 double* values, int64_t* indices) noexcept nogil:
    cdef Py_ssize_t query_count = get_row_count(<const RowsHandle*>queries)
    if k < 1:
        return reject_argument("`k` is below 1; pass a positive k")
    if k > (get_row_count(<const RowsHandle*>reference) if reference else query_count - 1):
        return reject_argument("`k` is above the number of candidates for each row; lower k")
    if query_count and not (values and indices):
        return reject_argument("`values` or `indices` is NULL; pass buffers of k entries per query")
    cdef Search search
    cdef TopKReduction top_k
    cdef Worker worker = make_worker(NULL)
    cdef int status = bind_search(&search, queries, reference, mask)
    if not status and threshold_count:
        status = bind_thresholds(&search, thresholds, threshold_count)
    if not status:
        top_k = make_top_k_reduction(&search.call.problem, wrap_doubles(values, query_count, k, k), indices,
                                     not reference)
        set_search_limits(&top_k.reduction, search.limits)
        status = to_public_status(drop_surplus_copies(&search.call.problem, &top_k.reduction, &search.arena, &worker))
    if not status:
        status = execute_call(&search.call, &top_k.reduction)
    release_arena(&search.arena)
    return status


cdef api int rows_nearest(const proxim_rows* queries, const proxim_rows* reference, Py_ssize_t k, double* values,
                          int64_t* indices) noexcept nogil:
    return rows_nearest_masked(queries, reference, k, NULL, 0, NULL, values, indices)


# Radius search

cdef int run_radius(const RowsCall* call, RadiusReduction* radius, NeighborsOwner* owner) noexcept nogil:
    """Execute `radius`, and then allocate and fill the indices and values of `owner.neighbors`."""
    cdef int status = execute_call(call, &radius.reduction)
    if status:
        return status
    owner.neighbors.indices = <int64_t*>allocate_bytes(&owner.arena, get_pair_count(radius) * sizeof(int64_t))
    owner.neighbors.values = <double*>allocate_bytes(&owner.arena, get_pair_count(radius) * sizeof(double))
    if owner.arena.has_failed:
        return PROXIM_NO_MEMORY
    set_result_buffers(radius, owner.neighbors.indices, owner.neighbors.values, sizeof(double))
    cdef Worker worker = make_dataset_worker(call.dataset)
    return to_public_status(collect_neighbors(radius, &worker))


cdef int find_radius_neighbors(const Search* search, bint excludes_self, NeighborsOwner* owner) noexcept nogil:
    cdef Py_ssize_t query_count = get_length(search.call.problem.rows)
    cdef int64_t* indptr = <int64_t*>allocate_bytes(&owner.arena, (query_count + 1) * sizeof(int64_t))
    if not indptr:
        return PROXIM_NO_MEMORY
    memset(indptr, 0, (query_count + 1) * sizeof(int64_t))
    owner.neighbors = proxim_neighbors(&api_table, query_count, indptr, NULL, NULL)
    cdef RadiusReduction radius = make_radius_reduction(&search.call.problem, search.limits, excludes_self,
                                                        search.call.dataset.max_pair_count, indptr)
    cdef int status = run_radius(&search.call, &radius, owner)
    release_arena(&radius.arena)
    return status


cdef api int rows_within_masked(const proxim_rows* queries, const proxim_rows* reference, const double* thresholds,
                                Py_ssize_t threshold_count, const uint8_t* mask,
                                proxim_neighbors** result) noexcept nogil:
    if not result:
        return reject_argument("`found` is NULL; pass the address of a pointer")
    cdef NeighborsOwner* owner = <NeighborsOwner*>calloc(1, sizeof(NeighborsOwner))
    if not owner:
        return PROXIM_NO_MEMORY
    cdef Search search
    cdef int status = bind_search(&search, queries, reference, mask)
    if not status:
        status = bind_thresholds(&search, thresholds, threshold_count)
    if not status:
        status = find_radius_neighbors(&search, not reference, owner)
    release_arena(&search.arena)
    if status:
        neighbors_free(&owner.neighbors)
    else:
        result[0] = &owner.neighbors
    return status


cdef api int rows_within(const proxim_rows* queries, const proxim_rows* reference, double threshold,
                         proxim_neighbors** result) noexcept nogil:
    return rows_within_masked(queries, reference, &threshold, 1, NULL, result)


cdef api void neighbors_free(proxim_neighbors* neighbors) noexcept nogil:
    release_arena(&(<NeighborsOwner*>neighbors).arena)
    free(neighbors)


# Counts

cdef int check_count_weights(const double[::1] weights) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(weights.shape[0]):
        total += weights[i] if weights[i] >= 0 else NAN
    if not total < INFINITY:
        return reject_argument("a weight is negative or NaN, or their sum is infinite; pass non-negative numbers")
    return PROXIM_OK


cdef api int rows_count_within(const proxim_rows* queries, const proxim_rows* reference, const double* thresholds,
                               Py_ssize_t threshold_count, const double* weights, const uint8_t* mask,
                               double* counts) noexcept nogil:
    if get_row_count(<const RowsHandle*>queries) and not counts:
        return reject_argument("`counts` is NULL; pass a buffer of one double per query")
    cdef Search search
    cdef CountJob job
    cdef Worker worker
    cdef int status = bind_search(&search, queries, reference, mask)
    if not status:
        status = bind_thresholds(&search, thresholds, threshold_count)
    if not status and weights:
        status = check_count_weights(view_doubles(weights, get_length(search.call.problem.columns)))
    if not status:
        job = CountJob(&search.call.problem, search.limits, weights, not reference, counts)
        worker = make_dataset_worker(search.call.dataset)
        status = to_public_status(count_neighbors(&job, &worker))
    release_arena(&search.arena)
    return status
