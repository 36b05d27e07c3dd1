# The candidate list of each query, and its refinement, which computes the candidates' exact values.
#
# A list keeps the rows whose lower bound is within the query's `max_score`. That limit falls with the k-th smallest
# upper bound. Where this leaves a long list, the best candidates are refined early, which gives an exact threshold.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint32_t

from proxim._engine.indexes.brute_force.scan cimport load_chunk, process_candidates
from proxim._engine.indexes.scalar_quantizer.error_bounds cimport (
    ScoreInterval, add_score_tolerance, get_score_threshold,
)
from proxim._engine.indexes.scalar_quantizer.train cimport QuantizedIndex
from proxim._engine.support.top_k_buffer cimport TopKBuffer, get_kth_neighbor, push_neighbors, sort_top_k_row
from proxim._engine.types cimport Range, Task, Workspace, get_length, select_tile_rows
from proxim._kernels.interface cimport FilterCoefficients, Neighbor, QuantizedRows
from proxim._kernels.views cimport view_int64s

cdef enum:
    MIN_TWO_PASS_SURPLUS = 12  # candidates beyond 2 * neighbor_count above which refinement takes two passes

cdef struct ScoredCandidate:
    float lower, upper  # the bounds on the candidate's score
    int64_t row

cdef struct CandidateList:  # the state of one query
    ScoredCandidate* candidates
    Py_ssize_t candidate_count, refined_count
    Py_ssize_t max_candidate_count  # the length at which the list is shortened
    float max_score, kth_upper_bound
    float filter_score  # the `max_score` to which `coefficients` correspond
    FilterCoefficients coefficients
    bint is_deferred  # The query has too many candidates, and is left to brute force.

cdef struct QueryBlock:  # the state of consecutive queries, which one thread owns at a time
    Range rows
    void* reduction_state  # the `state` of a Task of these rows
    QuantizedRows codes
    uint32_t* corrections  # NULL unless the codes are narrow
    CandidateList* candidate_lists
    TopKBuffer upper_bounds  # the neighbor_count smallest upper bounds of each query
    Py_ssize_t candidate_capacity, deferred_count

cdef struct Refiner:  # the resources with which one thread refines candidates
    Workspace* workspace
    const QuantizedIndex* index
    int64_t* candidate_rows  # the argument of process_candidates
    Py_ssize_t neighbor_count
    Py_ssize_t max_refined_count  # A query that needs more exact values is faster by brute force.

cdef extern from * nogil:
    ScoredCandidate[::1] view_candidates "VIEW_1D"(const ScoredCandidate*, Py_ssize_t) noexcept


cdef inline Task* select_block(const Refiner* refiner, const QueryBlock* block) noexcept nogil:
    """Point the task of `refiner` to the rows and the partial result of `block`, and return it."""
    cdef Task* task = refiner.workspace.task
    task.problem.rows, task.state = block.rows, block.reduction_state
    return task


cdef inline float get_exact_max_score(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query) noexcept nogil:
    """Return the score of the reduction's threshold for `query`."""
    select_block(refiner, block)
    return get_score_threshold(refiner.workspace, refiner.index, &block.codes, query)


cdef inline bint can_miss_ties(const Refiner* refiner) noexcept nogil:
    """Return whether a row beyond the tolerance for ties can have the value of the k-th neighbor.

    `tie_tolerance` covers neither conversions, nor the distant rows among nearly parallel ones.
    """
    return refiner.workspace.params.conversion_count or refiner.index.are_rows_nearly_parallel


cdef inline bint needs_best_candidates_first(const Refiner* refiner, const QueryBlock* block) noexcept nogil:
    """Return whether the reduction must receive the final k best candidates before any other.

    For a large k, its threshold is that of its first k candidates, until it has as many again. The test for missed ties
    would then fail.
    """
    return can_miss_ties(refiner) and refiner.neighbor_count > 1 and not block.upper_bounds.is_sorted


cdef inline void apply_kth_upper_bound(const Refiner* refiner, const QueryBlock* block,
                                       Py_ssize_t query) noexcept nogil:
    """Lower the `max_score` of `query` to its k-th smallest upper bound, plus the tolerance for ties."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    candidate_list.kth_upper_bound = <float>get_kth_neighbor(&block.upper_bounds, query).value
    cdef float max_score = add_score_tolerance(refiner.workspace, refiner.index, &block.codes, query,
                                               candidate_list.kth_upper_bound)
    if max_score < candidate_list.max_score:
        candidate_list.max_score = max_score


cdef inline void prune_candidates(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query) noexcept nogil:
    """Remove the candidates of `query` whose lower bound exceeds its `max_score`."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    cdef ScoredCandidate[::1] candidates = view_candidates(candidate_list.candidates, candidate_list.candidate_count)
    cdef Py_ssize_t remaining_count = 0, i
    if refiner.neighbor_count:
        sort_top_k_row(&block.upper_bounds, query)
        apply_kth_upper_bound(refiner, block, query)
    for i in range(candidates.shape[0]):
        candidates[remaining_count] = candidates[i]
        remaining_count += not candidates[i].lower > candidate_list.max_score
    candidate_list.candidate_count = remaining_count


cdef inline void refine_candidates(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query,
                                   bint refines_all) noexcept nogil:
    """Move candidates of `query` to the reduction: all, or else those with the k smallest upper bounds."""
    cdef Workspace* workspace = refiner.workspace
    cdef CandidateList* candidate_list = block.candidate_lists + query
    cdef ScoredCandidate[::1] candidates = view_candidates(candidate_list.candidates, candidate_list.candidate_count)
    cdef int64_t[::1] candidate_rows = view_int64s(refiner.candidate_rows, candidates.shape[0])
    cdef Py_ssize_t row = block.rows.start + query, selected_count = 0, i
    for i in range(candidates.shape[0]):
        if refines_all or candidates[i].upper <= candidate_list.kth_upper_bound:
            candidate_rows[selected_count] = candidates[i].row
            selected_count += 1
        else:
            candidates[i - selected_count] = candidates[i]
    candidate_list.candidate_count -= selected_count
    candidate_list.refined_count += selected_count
    if not selected_count or workspace.tile.status:
        return
    cdef const Task* task = select_block(refiner, block)
    if not 0 <= row - workspace.x_chunk.start < workspace.x_chunk.row_count:
        workspace.x_chunk = load_chunk(workspace, task.problem.x, &workspace.x_buffer, row, 1)
    select_tile_rows(workspace, row - workspace.x_chunk.start, 1)
    process_candidates(workspace, refiner.candidate_rows, selected_count)


cdef inline void refine_and_prune(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query,
                                  bint refines_all) noexcept nogil:
    """Call `refine_candidates`, and prune the other candidates by the resulting threshold."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    refine_candidates(refiner, block, query, refines_all)
    candidate_list.max_score = min(candidate_list.max_score, get_exact_max_score(refiner, block, query))
    prune_candidates(refiner, block, query)


cdef inline void shorten_candidate_list(const Refiner* refiner, QueryBlock* block, Py_ssize_t query) noexcept nogil:
    """Free at least a quarter of the capacity of the list of `query`, or defer that query."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    prune_candidates(refiner, block, query)
    if (refiner.neighbor_count and 2 * candidate_list.candidate_count > candidate_list.max_candidate_count
            and not needs_best_candidates_first(refiner, block)):
        refine_and_prune(refiner, block, query, False)
    if 4 * candidate_list.candidate_count > 3 * block.candidate_capacity:
        # A radius search has the full capacity, so it is deferred before the reduction has received any candidate.
        if candidate_list.refined_count + candidate_list.candidate_count > refiner.max_refined_count:
            candidate_list.is_deferred = True
            block.deferred_count += 1
            return
        refine_and_prune(refiner, block, query, True)
    candidate_list.max_candidate_count = min(
        max(candidate_list.max_candidate_count, 2 * candidate_list.candidate_count), block.candidate_capacity)


cdef inline void add_candidate(const Refiner* refiner, QueryBlock* block, Py_ssize_t query, int64_t row,
                               ScoreInterval score) noexcept nogil:
    """Append the reference `row` to the list of `query`, unless `score` excludes it."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    if score.lower > candidate_list.max_score or candidate_list.is_deferred:
        return
    cdef ScoredCandidate[::1] candidates = view_candidates(candidate_list.candidates, block.candidate_capacity)
    cdef Neighbor upper_bound = Neighbor(score.upper, row)
    candidates[candidate_list.candidate_count] = ScoredCandidate(score.lower, score.upper, row)
    candidate_list.candidate_count += 1
    if score.upper < candidate_list.kth_upper_bound:
        push_neighbors(&block.upper_bounds, query, &upper_bound, 1)
        apply_kth_upper_bound(refiner, block, query)
    if candidate_list.candidate_count == candidate_list.max_candidate_count:
        shorten_candidate_list(refiner, block, query)


cdef inline void init_candidate_list(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query) noexcept nogil:
    """Initialize the list of `query`, whose `candidates` are allocated. Its codes must be computed."""
    cdef CandidateList* candidate_list = block.candidate_lists + query
    candidate_list.candidate_count = candidate_list.refined_count = 0
    candidate_list.max_candidate_count = min(8 * refiner.neighbor_count + 128, block.candidate_capacity)
    candidate_list.max_score = get_exact_max_score(refiner, block, query)
    candidate_list.kth_upper_bound = INFINITY if refiner.neighbor_count else -INFINITY
    candidate_list.filter_score = NAN
    candidate_list.is_deferred = False


cdef inline void defer_all_queries(QueryBlock* block) noexcept nogil:
    cdef Py_ssize_t query
    block.deferred_count = get_length(block.rows)
    for query in range(block.deferred_count):
        block.candidate_lists[query].is_deferred = True


cdef inline bint finish_query(const Refiner* refiner, const QueryBlock* block, Py_ssize_t query) noexcept nogil:
    """Refine the remaining candidates of `query`, and return whether its result is complete."""
    cdef const CandidateList* candidate_list = block.candidate_lists + query
    if candidate_list.is_deferred:
        return False
    prune_candidates(refiner, block, query)
    cdef bint is_long = candidate_list.candidate_count > 2 * refiner.neighbor_count + MIN_TWO_PASS_SURPLUS
    if refiner.neighbor_count and (is_long or needs_best_candidates_first(refiner, block)):
        refine_and_prune(refiner, block, query, False)
    refine_candidates(refiner, block, query, True)
    return not (can_miss_ties(refiner) and get_exact_max_score(refiner, block, query) > candidate_list.max_score)
