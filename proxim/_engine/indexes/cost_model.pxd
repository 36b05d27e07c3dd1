# The cost of computing pairs with the tile kernels, on which every index bases its estimate.
#
# Costs are approximate nanoseconds on one thread, calibrated on an AMD Zen 5 with benchmarks/run.py. A .pxd file
# can define only integer constants, so fractional costs are given in picoseconds.

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.indexes.interface cimport PlanRequest
from proxim._engine.sources.source cimport estimate_packing_work, get_input_size, get_packed_size
from proxim._engine.types cimport MIRRORED, PAIRED, UPPER_TRIANGLE, Problem, get_length
from proxim._kernels.interface cimport FLOAT16, NEEDS_GIL, SPARSE, MeasureParams

cdef enum:
    PAIR_PICOSECONDS_PER_BYTE = 60  # to postprocess and store one value, per byte of its precision
    TERM_PICOSECONDS_PER_BYTE = 18  # one vector subtraction, per byte of its precision
    PACKING_PICOSECONDS_PER_TERM = 25  # per unit of `estimate_packing_work`
    SCALAR_PAIR_NANOSECONDS = 10  # to call a measure that has no tile kernel
    PYTHON_PAIR_NANOSECONDS = 500  # to call a Python function
    SCALAR_FEATURE_PICOSECONDS = 500
    COLUMN_SELECTION_PICOSECONDS = 500  # the per-pair overhead of a mirrored top-k search
    NEIGHBOR_MERGE_NANOSECONDS = 600  # per row, neighbor and thread of a mirrored top-k search
    LEAF_SIZE = 64  # the typical number of rows in a leaf of a tree
    PER_PAIR_LEAF_SIZE = 16  # the same where a row costs as much as a node
    MIN_THREAD_NANOSECONDS = 200_000  # Less work does not amortize the start of a thread.
    MAX_USEFUL_THREAD_COUNT = 1_000_000
    MAX_TEMPORARY_BYTES = 1_000_000_000  # the limit on data that is derived from y for a single job
    MAX_CHEAP_COPY_BYTES = 32 * 1024 * 1024  # A derived copy of y up to this size is always acceptable.


cdef inline double convert_picoseconds(double picoseconds) noexcept nogil:
    """Return `picoseconds` in nanoseconds."""
    return picoseconds / 1000


cdef inline double count_pairs(const Problem* problem) noexcept nogil:
    if problem.layout == PAIRED:
        return get_length(problem.rows)
    cdef double pair_count = <double>get_length(problem.rows) * get_length(problem.columns)
    return pair_count / 2 if problem.layout == UPPER_TRIANGLE else pair_count


cdef inline double estimate_pair_cost(const Problem* problem) noexcept nogil:
    """Return the nanoseconds per pair of packed rows."""
    cdef double feature_count = problem.params.packed_feature_count
    if problem.params.traits & NEEDS_GIL:
        return PYTHON_PAIR_NANOSECONDS
    if problem.params.is_per_pair:
        return <int>SCALAR_PAIR_NANOSECONDS + feature_count * convert_picoseconds(SCALAR_FEATURE_PICOSECONDS)
    cdef double vector_term_count = feature_count * problem.params.term_cost / F64_KERNELS.lane_count
    return problem.kernels.item_size * (convert_picoseconds(PAIR_PICOSECONDS_PER_BYTE)
                                        + convert_picoseconds(TERM_PICOSECONDS_PER_BYTE) * vector_term_count)


cdef inline double estimate_packing_cost(const MeasureParams* params) noexcept nogil:
    """Return the nanoseconds to pack one row."""
    return convert_picoseconds(PACKING_PICOSECONDS_PER_TERM) * estimate_packing_work(params)


cdef inline double estimate_scan_cost(const Problem* problem) noexcept nogil:
    """Return the nanoseconds to pack the unpacked rows of `problem` and compute all of its pairs."""
    cdef Py_ssize_t unpacked_row_count = 0 if problem.x.values else get_length(problem.rows)
    if not problem.y.values:
        unpacked_row_count += get_length(problem.columns)
    return (count_pairs(problem) * estimate_pair_cost(problem) + unpacked_row_count
            * estimate_packing_cost(problem.params))


cdef inline int count_useful_threads(double cost) noexcept nogil:
    """Return the number of threads whose startup `cost` nanoseconds of work amortizes, at least 1."""
    if cost < 2 * <int>MIN_THREAD_NANOSECONDS:
        return 1
    return <int>min(cost / <int>MIN_THREAD_NANOSECONDS, <double>MAX_USEFUL_THREAD_COUNT)


cdef inline bint should_mirror_top_k(const PlanRequest* request, double pair_cost, int thread_count) noexcept nogil:
    """Return whether a top-k search of a set against itself is faster on one triangle.

    The search must then select neighbors for the columns too, which the `thread_count` threads merge under a lock.
    """
    if request.are_options_forced:
        return True
    cdef double saving_per_pair = pair_cost - convert_picoseconds(COLUMN_SELECTION_PICOSECONDS)
    cdef double merge_cost = <double>NEIGHBOR_MERGE_NANOSECONDS * request.reduction.neighbor_count * thread_count
    return saving_per_pair * get_length(request.problem.columns) > merge_cost


cdef inline double estimate_brute_force_cost(const PlanRequest* request) noexcept nogil:
    """Return the nanoseconds of a scan of dense rows. Unlike an index, it can mirror a top-k search."""
    cdef double cost = estimate_scan_cost(request.problem), pair_cost = estimate_pair_cost(request.problem)
    if not (request.options & MIRRORED and request.reduction.neighbor_count):
        return cost
    if not should_mirror_top_k(request, pair_cost, 1):
        return cost
    return cost * min(1.0, (1 + convert_picoseconds(COLUMN_SELECTION_PICOSECONDS) / pair_cost) / 2)


cdef inline bint is_packed_copy_affordable(const Problem* problem) noexcept nogil:
    """Return whether the packed rows of y take at most about twice the input's bytes, or are small in absolute size."""
    cdef Py_ssize_t byte_count = get_packed_size(problem.params, problem.kernels, problem.y.rows.row_count)
    if byte_count <= MAX_CHEAP_COPY_BYTES:
        return True
    if problem.y.rows.storage == SPARSE:
        return False
    # Packing doubles the size of float16 rows, which the caller chose in order to save memory.
    return byte_count <= (1 if problem.y.rows.storage == FLOAT16 else 2) * get_input_size(problem.params, problem.y)


cdef inline bint includes_build_cost(const PlanRequest* request) noexcept nogil:
    """Return whether a tree's cost includes its construction, which a persistent one must repay within one job."""
    return request.is_persistent or not request.is_built


cdef inline Py_ssize_t get_leaf_size(const MeasureParams* params) noexcept nogil:
    return PER_PAIR_LEAF_SIZE if params.is_per_pair else LEAF_SIZE


cdef inline double get_neighborhood_size(const PlanRequest* request) noexcept nogil:
    """Return the number of rows that a query must visit in a tree. Before it is measured, return the best case."""
    return max(request.neighborhood_size, get_leaf_size(request.problem.params) + request.reduction.neighbor_count)
