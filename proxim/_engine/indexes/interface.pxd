# The interface that every index implements.
#
# An index decides which pairs of rows are computed. It only proposes candidates: their values come from the
# measure's kernels, so the choice of index never changes a result. Functions that return an int return a status.
#
# For one job, the planner calls `supports` and `estimate_cost` on every registered index. If the cheapest prunes, the
# planner calls its `build` (unless y is a prepared dataset that has this index) and `run_trial`, and may go on to
# another; see index_selection.pyx. The final choice gets `configure`, `start_job`, and `search` once per task.

from libc.stdint cimport uint8_t

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport RowSplit, Source
from proxim._engine.support.memory cimport Arena
from proxim._engine.types cimport ExecutionPlan, Problem, Reduction, Task
from proxim._kernels.interface cimport MeasureParams

cdef struct PlanRequest:  # the planner's input to `supports`, `estimate_cost`, `configure` and `build`
    const Problem* problem  # The index covers the rows of y. The rows of x are the queries.
    const Reduction* reduction
    int options  # the ExecutionOption flags that give a correct result, and that the caller allows
    # The index is for a prepared dataset, and serves many jobs. `problem` is then a search for the few nearest
    # neighbors of each row of y.
    bint is_persistent
    bint is_built  # The cost excludes `build`: y has this index already, or `is_persistent` is true.
    bint is_index_forced  # A PlanOverride forces this index, so it must not reject data on cost alone.
    int forced_variants  # the variants to use where they apply, if `is_index_forced`
    bint are_options_forced  # A PlanOverride forces every option in `options`, and the smallest tasks.
    double neighborhood_size  # 0 until it is measured; read it with `get_neighborhood_size`
    int measured_index_id  # the best index that the planner has built so far, or -1
    double measured_cost  # the cost of its search

cdef struct SplitProblem:  # see incomplete_rows.pyx
    const Source* original_y
    const RowSplit* x  # NULL if every row is complete, here and for `y`
    const RowSplit* y

cdef struct IndexType

cdef struct Job:  # one execution of a problem, shared by all of its tasks
    Problem problem  # the normalized problem, which may point to `int8_params`, `x` and `y` below
    SplitProblem split  # the incomplete rows that `problem` omits
    Reduction* reduction
    PlanRequest request
    ExecutionPlan plan
    const IndexType* index
    const void* index_data  # the output of `build`
    void* index_state  # optional per-job state, set by `start_job`
    # An index may defer queries to a brute-force pass that follows its search. It then allocates one flag per row
    # of x in `start_job`, and updates the count under the worker's lock.
    uint8_t* is_deferred
    Py_ssize_t deferred_count
    Arena arena  # the job's allocations, released when it ends
    MeasureParams int8_params
    Source x, y  # storage for reordered or packed versions of the sources

cdef struct IndexType:
    const char* name
    int traits  # IndexTrait flags
    int options  # the ExecutionOption flags that `search` supports
    const char* variant_names  # the names of bits 0, 1, ... of `plan.variants`, separated by spaces

    # Return whether the index gives exact results for `request`. The planner has checked what the traits imply:
    # under IS_PRUNING, the reduction has a threshold, and the problem is a RECTANGLE of all rows. They have no
    # missing values to skip, and the tile kernels compute them unless the index has SUPPORTS_PER_PAIR.
    bint (*supports)(const PlanRequest* request) noexcept nogil

    # Return the estimated nanoseconds on one thread, including `build` unless `request.is_built`. Return INFINITY
    # outside the range in which the index is known to be profitable.
    double (*estimate_cost)(const PlanRequest* request) noexcept nogil

    # Set the variants, chunk sizes and task sizes of `plan`, and clear its unprofitable options. NULL selects
    # `configure_default_tasks`; partition.pxd defines that function and its helpers.
    #   plan: input and output; `options`, `thread_count` and `estimated_cost` are set on entry
    void (*configure)(const PlanRequest* request, ExecutionPlan* plan) noexcept nogil

    # Build the data structure over `request.problem.y`. Under IS_PRUNING, return NOT_PRUNED to reject the data;
    # the planner then chooses another index. It may be NULL. A pruning index checks every value of y here, by reading
    # or packing it, because `search` may never load a row with an invalid value.
    #   data: output, the structure, which is read-only from then on and may serve concurrent jobs
    #   arena: owns the structure's memory
    #   thread_count: the maximum to pass to `run_tasks`
    int (*build)(const PlanRequest* request, const void** data, Arena* arena, Worker* worker,
                 int thread_count) noexcept nogil

    # Search for the sample of queries in `task`, and set `cost` to the nanoseconds that the counted work would take.
    # It is NULL if `estimate_cost` is reliable for any data that `build` accepts.
    int (*run_trial)(const PlanRequest* request, const void* data, Task* task, double* cost) noexcept nogil

    # Do the work that precedes all tasks and depends on the queries. It may replace `job.problem.x` by a permutation
    # that has `output_indices`. It may be NULL.
    int (*start_job)(Job* job, Worker* worker) noexcept nogil

    # Pass to `task.reduction.process_tile` every pair of `task.problem` that can precede its row's threshold, once.
    # Threads call it concurrently, so it changes `job` only under the lock of `task.worker`.
    #   task: input and output; temporary memory comes from `task.arena`
    int (*search)(Job* job, Task* task) noexcept nogil
