# The interface between the engine and the kernels: enums, structs, and the table of kernel functions.
#
# The engine reads a Kernels table from the module that was compiled for this CPU and precision. Structs and table
# entries carry addresses and sizes; each kernel wraps them in typed memoryviews once (see views.pxd).

from libc.math cimport INFINITY, frexp, ldexp, sqrt
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint8_t

ctypedef uint8_t TermCode  # a Term; see distance/terms.pxi

cpdef enum Postprocess:  # how a pair's totals become its value; see distance/postprocess.pxi
    SUM
    MAX_TERM
    SQUARE_ROOT
    ROOT
    MEAN
    ROOT_MEAN
    RATIO
    LOG_RANGE
    GOWER
    COSINE
    ANGLE
    TANIMOTO
    RELATIVE_NORM
    JENSEN_SHANNON
    TRANSFORMED_NORM
    TRANSFORMED_SUM
    HALF_CHORD
    ARC
    RELATIVE_ENTROPY
    OVERLAP
    COUNT_RATIO
    BIT_RATIO
    COUNT_COSINE
    YULE

cpdef enum RowTransform:  # applied to each row as it is packed; see packing/transform.pxi
    NO_TRANSFORM
    CENTER
    UNIT_LENGTH
    UNIT_SUM
    WHITEN
    SQRT_PROBABILITIES  # the transforms from here on are float64 only, and each has its own fallback
    CUMULATIVE_PROBABILITIES
    LOG_PROBABILITIES
    LOG_RATIOS  # MeasureParams.constants holds the pseudocount
    RANKS
    ON_SPHERE
    WRAP  # MeasureParams.constants holds half of each feature's period

cpdef enum Fallback:  # how a pair that a guard rejects is recomputed; see fallback/scalar.pxi
    NO_FALLBACK
    BY_DIFFERENCE
    BY_DIRECTION
    BY_JOINT_SCALE
    BY_ROW_SCALE
    BY_FEATURE_SCALE
    BY_RANGE
    BY_LOG_RATIO
    BY_RELATIVE_DIFFERENCE
    BY_TRANSFORM

cpdef enum Trait:  # properties that a measure declares; the engine relies on no others
    SYMMETRIC = 1
    ALWAYS_DEFINED = 2  # the value is defined for all rows without missing values
    MONOTONIC_IN_DIFFERENCES = 4  # no row in a bounding box is nearer than the box's nearest point
    EUCLIDEAN = 8  # the distance between the transformed and scaled rows
    SQUARED_EUCLIDEAN = 16
    RANKS_BY_ANGLE = 32  # the cosine of the transformed rows, or 1 minus that cosine
    UNDEFINED_AT_ZERO = 64  # the value is undefined for a row that is all zero after its transform
    EXACT_AT_ZERO = 128  # a total of 0 is exact, not the result of underflow
    PAIR_USES_TILE = 256  # a single pair is computed as a tile, and is bit-identical to a matrix entry
    NEEDS_GIL = 512
    SIMILARITY = 1024  # larger values are nearer
    # The next two traits describe the value before its conversions, so an order-preserving conversion keeps them.
    RANKS_BY_DISTANCE = 2048  # a function of a Euclidean distance; see _engine/indexes/distance_bounds.pxd
    RANKS_BY_DIFFERENCES = 4096  # the value increases with each feature's absolute difference
    INNER_PRODUCT = 8192  # the weighted sum of the products, without conversions
    # On complete rows, the value before its conversions is a metric, or its upper bound minus a metric.
    RANKS_BY_METRIC = 16384

cpdef enum Domain:
    REAL
    NON_NEGATIVE
    UNIT_INTERVAL
    BINARY

cpdef enum MissingPolicy:
    RAISE
    SKIP
    IMPUTE
    CONDITION_ON_PRECISION
    CONDITION_ON_COVARIANCE

cpdef enum Conversion:
    RECIPROCAL  # a / (b + value) - c
    COMPLEMENT  # a - value
    EXPONENTIAL  # exp(-value / a)

cdef enum Storage:
    FLOAT64
    FLOAT32
    FLOAT16
    INT64
    INT32
    INT16
    INT8
    UINT64
    UINT32
    UINT16
    UINT8
    BOOLEAN  # any nonzero byte is true
    PACKED_BITS
    SPARSE  # RawRows.data points to a CsrMatrix

cdef enum ByteLayout:
    NATIVE
    UNALIGNED
    SWAPPED  # in non-native byte order

cdef enum:  # bit flags: the result of scanning a block's values, and the status of a job
    HAS_MISSING = 1
    MAY_OVERFLOW = 2  # magnitudes at which a term may overflow or underflow
    BAD_VALUE = 4
    NO_MEMORY = 8
    RAISED = 16
    UNPACKED = 32  # the block's buffer is allocated but not filled; see distance/unpacked.pxi
    NOT_PRUNED = 64  # the caller requested the job only if an index could prune it
    FAILED = BAD_VALUE | NO_MEMORY | RAISED

cdef enum:
    MAX_TERMS = 4
    MASKED_NORM_PLANE_COUNT = 4  # the norms and means of both rows over their non-missing features
    FEATURE_BLOCK_SIZE = 128  # the number of features summed sequentially, which bounds the float32 rounding error
    WHITENING_ROWS = 8
    PACKET_LOG_CAPACITY = 2048  # the maximum number of candidate rows of one query packet
    MAX_COUNTING_SORT_SIZE = 512  # the maximum neighbor count for which rank sort is the fastest sort
    FANOUT_BITS = 4
    FANOUT = 16  # the number of children per node of the k-d tree
    MAX_PROJECTED_FEATURES = 256

cdef enum:  # indices into MeasureParams.constants for ON_SPHERE
    RADIUS
    QUARTER_TURN  # 90 degrees in the unit of the angles, truncated so that its multiples are exact
    QUARTER_TURN_LOW  # the truncation error of QUARTER_TURN
    TO_RADIANS
    POLE  # the maximum valid latitude

ctypedef int (*Callback)(const void* context, const double* x, const double* y, Py_ssize_t feature_count,
                         double* value) noexcept nogil

cdef struct ConversionStep:
    Conversion kind
    double a, b, c

cdef struct PrecisionParams:  # the parameters that exist once for float32 and once for float64
    const void* weights  # a NULL `weights` or `scales` means all ones
    const void* scales
    double total_weight
    double min_total  # totals below this may have lost terms to underflow
    double min_magnitude, max_magnitude  # magnitudes between these cannot underflow or overflow

cdef struct MeasureParams:  # a configured measure; it is copied per call, which is fast up to 256 bytes
    Py_ssize_t feature_count  # the number of features in an input row
    Py_ssize_t packed_feature_count  # the number of features, or words of packed symbols, in a packed row
    const int64_t* feature_indices  # the features with a positive weight, or NULL for all
    uint8_t symbol_bits  # 0 for numbers; 1, 8 or 16 for symbols packed into words
    uint8_t term_count, conversion_count
    uint8_t is_complement  # selects 1 - value, which turns a similarity into its distance or the reverse
    uint8_t is_swapped  # x and y are exchanged, which affects asymmetric terms and callbacks
    uint8_t is_per_pair  # each pair is computed separately, without the microkernel
    uint8_t needs_scan  # the terms do not propagate NaN or infinity, so the rows must be scanned
    uint8_t has_f32_result  # values are rounded to float32 before they are compared
    TermCode terms[MAX_TERMS]
    TermCode row_term  # summed once per row, with the row as both operands, to give its norm
    uint8_t is_int8  # if set, `context` points to the original MeasureParams; see packing/int8.pxi
    Postprocess postprocess
    RowTransform row_transform
    Fallback fallback
    Domain domain
    MissingPolicy missing_policy
    int traits
    int term_cost  # the cost per feature, relative to one subtraction
    int min_shared
    double p, min_value, max_value
    PrecisionParams by_precision[2]
    const double* ratio  # four numerator and four denominator coefficients of the binary counts, and the value of 0/0
    const double* whitening
    const double* origin
    const double* constants  # the constants of `row_transform`
    const double* imputation  # the means, then any standard deviations and their correlation or its inverse
    const ConversionStep* conversions
    Callback callback
    const void* context

cdef struct CsrMatrix:  # sparse rows, each with its columns in ascending order
    const int64_t* indptr
    const int64_t* indices
    const double* values
    double implicit_value  # the value of the entries that are not stored: 0, unless the values are symbol codes

cdef struct RawRows:  # the caller's data, with strides in bytes
    const char* data
    Py_ssize_t row_count, row_stride, column_stride
    Storage storage
    ByteLayout byte_layout
    const int64_t* row_indices  # row i is read from row row_indices[i] of `data`, or from row i if this is NULL
    const int64_t* output_indices  # each row's index in the results if the engine has reordered the rows, or NULL

cdef struct PackedBlock:  # rows packed as [group of LANES rows][feature][LANES]
    const RawRows* rows
    Py_ssize_t start, row_count
    char* values
    char* norms  # one norm per row, computed from `row_term`
    int flags

cdef struct Neighbor:
    double value
    int64_t index

cdef struct TreeLevel:  # the nodes of one k-d tree level, with the corners as [group of FANOUT][feature][FANOUT]
    double* lower_corners
    double* upper_corners
    int64_t* min_indices  # the minimum row index in each node, which breaks ties
    Py_ssize_t box_count

cdef struct QueryPacket:  # one query per SIMD lane; see index/packet_query.pxi. Its arrays hold whole vectors.
    const TreeLevel* levels
    const double* points  # the tree's rows in leaf order; the last leaf is padded with NaN
    const double* scales  # `scales` and `half_periods` are NULL if the measure has none
    const double* half_periods
    Py_ssize_t level_count, feature_count, leaf_size, neighbor_count, log_count, visited_leaf_count
    # The first query's leaf and its offset in that leaf. `query_leaf` is -1 if the queries are not rows of the tree.
    Py_ssize_t query_leaf, leaf_offset
    bint skips_self, skips_earlier, takes_roots
    double tie_tolerance  # the margin by which a limit exceeds the k-th smallest squared distance
    double* queries  # [feature][lane]
    double* limits  # the maximum squared distance per lane; negative in a lane without a query
    double* best_totals  # the `neighbor_count` smallest squared distances so far
    double* totals  # the candidate log: squared distances, with their row indices in `rows`
    int64_t* rows
    double* result_totals  # squared distances grouped by lane, with their row indices in `result_rows`
    int64_t* result_rows
    int64_t* result_stops
    # In a counting search, the rows within a lane's inner limit are added to its count instead of the log.
    double* inner_limits  # NULL in any other search
    int64_t* counts
    const int64_t* cumulative_weights  # of the tree's rows, padded to a whole leaf; NULL if every row counts once
    Py_ssize_t row_count

cdef struct QuantizedRows:  # rows quantized to 8 bits; see index/scalar_quantizer.pxi
    uint32_t* words
    float* step
    float* squared_norm
    float* error
    float* extra
    float* shift  # each point's inner product with the center; set for queries only

cdef struct Quantizer:  # a row's point is (row - center) * factors, in the kernels' precision
    const void* center
    const void* factors
    double max_squared_norm  # the filter never rejects a pair with a point whose squared norm exceeds this
    const void* axes  # projected_feature_count - 1 principal axes, packed like rows and padded with zeros
    Py_ssize_t projected_feature_count

cdef struct FilterCoefficients:  # one query's test of quantized rows; see index/scalar_quantizer.pxi
    float product_factor, offset, error_factor, extra_factor, limit

cpdef enum Aggregation:
    AVERAGE
    MINIMUM
    MAXIMUM
    COUNT_LESS_EQUAL
    COUNT_GREATER_EQUAL

cdef struct AggregateState:
    double result
    double defined_count  # the number or weight of the defined pairs; for an extreme, only its sign is meaningful
    double excess  # the part of a sum that could overflow `result`, in units of get_excess_unit()

cdef struct Moment:  # statistics of one feature's non-missing values
    double value_count, minimum, maximum
    double unit  # a power of two that scales the next three fields; 1 if squares cannot overflow or underflow
    double mean, mean_error  # their sum is the mean in double-double precision
    double sum_of_squares  # the sum of the squared deviations from the mean

cdef struct WeightedSums:  # the product of a tile's values with several weight vectors; see reduction/weighted_sum.pxi
    const double* values  # [row][value_stride]
    const double* weights  # [vector][weight_stride]
    double* sums  # [vector][sum_stride]
    Py_ssize_t row_count, column_count, vector_count, value_stride, weight_stride, sum_stride

cdef struct Kernels

cdef struct Tile:  # up to TILE_ROWS rows of X against a block of Y
    const MeasureParams* params
    const Kernels* f64_kernels
    PackedBlock x, y
    bint is_paired  # row i of x is compared only with row i of y, and the totals form one row
    void* totals  # [term][row][stride]
    double* values  # [row][stride]
    Py_ssize_t stride
    char* destination  # the final location of the values, to be prefetched, or NULL
    Py_ssize_t destination_stride, destination_size  # the bytes per row and per value of `destination`
    void* scratch  # the packing buffer, used if the blocks are UNPACKED
    int status

cdef struct Kernels:
    int item_size, lane_count, tile_rows, panel_rows
    bint has_int8  # whether there are 8-bit integer instructions, which the scalar quantizer needs too
    TermCode quantized_product_term
    int (*pack_rows)(const MeasureParams*, PackedBlock*, void* scratch, bint should_scan) noexcept nogil
    bint (*can_sum_unpacked)(const MeasureParams*, const RawRows* x, const RawRows* y, bint is_paired) noexcept nogil
    void (*accumulate_terms)(Tile*) noexcept nogil
    void (*compute_tile)(Tile*, void* out, Py_ssize_t stride) noexcept nogil
    void (*compute_tile_values)(Tile*) noexcept nogil
    bint (*postprocess_totals)(const Tile*, void* out, Py_ssize_t stride) noexcept nogil  # true if any value is NaN
    void (*transpose_matrix)(const void* source, Py_ssize_t source_stride, void* target, Py_ssize_t target_stride,
                             Py_ssize_t row_count, Py_ssize_t column_count) noexcept nogil
    bint (*is_monotonic_in_total)(const Tile*) noexcept nogil
    int (*select_totals)(Tile*, int row, double threshold, int neighbor_count, Neighbor*) noexcept nogil
    void (*aggregate_totals)(const Tile*, Py_ssize_t start, Py_ssize_t column_count, Aggregation how, AggregateState*,
                             Py_ssize_t state_stride) noexcept nogil
    void (*compute_box_bounds)(Tile*, const PackedBlock* upper_corners, bint is_upper_bound, void* scratch,
                               void* totals) noexcept nogil
    Neighbor (*pop_nearest_box)(const MeasureParams*, void* totals) noexcept nogil
    void (*quantize_rows)(const MeasureParams*, const PackedBlock*, const Quantizer*, bint is_query,
                          const QuantizedRows*, const QuantizedRows* projections, Py_ssize_t start,
                          void* scratch) noexcept nogil
    # float32 only
    int (*filter_quantized_rows)(const float* products, const FilterCoefficients*, const QuantizedRows* y, Py_ssize_t j,
                                 int column_count, int* columns) noexcept nogil
    void (*add_quantized_columns)(const uint8_t** columns, const uint16_t* factors, Py_ssize_t row_count,
                                  uint16_t* sums) noexcept nogil
    Py_ssize_t (*collect_above_threshold)(uint16_t* sums, Py_ssize_t row_count, int threshold,
                                          uint32_t* candidates) noexcept nogil
    void (*rank_indices)(const int64_t*, int index_count, uint32_t* ranks) noexcept nogil
    # float64 only
    void (*add_column)(double weight, double x, const double* column, Py_ssize_t row_count, double* sums) noexcept nogil
    const void* (*load_row)(const MeasureParams*, const RawRows*, Py_ssize_t, void*, int*) noexcept nogil
    bint (*make_int8_params)(const MeasureParams*, const RawRows* x, const RawRows* y,
                             MeasureParams* int8_params) noexcept nogil
    double (*compute_pair)(const MeasureParams*, const RawRows*, Py_ssize_t, const RawRows*, Py_ssize_t,
                           bint needs_fallback, int* status) noexcept nogil
    bint (*search_packet)(QueryPacket*) noexcept nogil
    void (*apply_conversions)(const MeasureParams*, double*, Py_ssize_t value_count) noexcept nogil
    void (*store_values)(const double*, Py_ssize_t value_count, char* out, Py_ssize_t stride,
                         int item_size) noexcept nogil
    int (*select_values)(const double*, int value_count, double sign, double threshold, int neighbor_count,
                         Neighbor*) noexcept nogil
    void (*insert_neighbors)(double* top_k, int capacity, const Neighbor*, int neighbor_count) noexcept nogil
    void (*select_top_k_batch)(const double*, Py_ssize_t stride, int column_count, double sign, int k,
                               double* top_k) noexcept nogil
    void (*aggregate_rows)(const double*, Py_ssize_t stride, int row_count, Py_ssize_t column_count, Aggregation how,
                           double parameter, const double* weights, AggregateState*,
                           Py_ssize_t state_stride) noexcept nogil
    void (*add_weighted_rows)(const WeightedSums*) noexcept nogil
    void (*add_weighted_columns)(const WeightedSums*) noexcept nogil
    void (*aggregate_columns)(const double*, Py_ssize_t stride, int row_count, Py_ssize_t column_count, Aggregation how,
                              double* extremes) noexcept nogil
    void (*compute_moments)(const PackedBlock*, Py_ssize_t feature_count, Moment* moments) noexcept nogil


cdef inline int64_t get_original_index(const RawRows* rows, Py_ssize_t i) noexcept nogil:
    return rows.row_indices[i] if rows.row_indices else i


cdef inline int64_t get_range_weight(const int64_t* cumulative_weights, int64_t start, int64_t stop) noexcept nogil:
    """Return the weight of the rows from `start` to `stop`, or their number if `cumulative_weights` is NULL."""
    return cumulative_weights[stop] - cumulative_weights[start] if cumulative_weights else stop - start


cdef inline int64_t binary_search(const int64_t* items, int64_t start, int64_t stop, int64_t key) noexcept nogil:
    """Return the index of `key` in the sorted items[start:stop], or -1."""
    cdef int64_t middle
    while start < stop:
        middle = (start + stop) // 2
        if items[middle] == key:
            return middle
        if items[middle] < key:
            start = middle + 1
        else:
            stop = middle
    return -1


cdef inline Py_ssize_t get_item_size(Storage storage) noexcept nogil:
    """Return the bytes per element of `storage`, or 0 for PACKED_BITS."""
    if storage in (FLOAT64, INT64, UINT64):
        return 8
    if storage in (FLOAT32, INT32, UINT32):
        return 4
    return 2 if storage in (FLOAT16, INT16, UINT16) else storage != PACKED_BITS


cdef inline bint are_int8_rows(Py_ssize_t feature_count, const RawRows* x, const RawRows* y) noexcept nogil:
    """Return whether `x` and `y` have one 8-bit integer type, and `feature_count` justifies packing as bytes."""
    return feature_count >= 16 and x.storage == y.storage and x.storage in (INT8, UINT8)


cdef inline bint is_imputing(MissingPolicy policy) noexcept nogil:
    return policy == IMPUTE or is_conditional(policy)


cdef inline bint is_conditional(MissingPolicy policy) noexcept nogil:
    return policy == CONDITION_ON_PRECISION or policy == CONDITION_ON_COVARIANCE


cdef inline int count_total_planes(const MeasureParams* params) noexcept nogil:
    """Return the number of totals per pair. Skipping missing values adds one for the non-missing weight."""
    if params.missing_policy != SKIP:
        return max(<int>params.term_count, 1)
    return params.term_count + 1 + (MASKED_NORM_PLANE_COUNT if params.row_term else 0)


cdef inline bint is_total(Postprocess postprocess) noexcept nogil:
    return postprocess == SUM or postprocess == MAX_TERM


cdef inline bint is_total_or_square_root(Postprocess postprocess) noexcept nogil:
    return is_total(postprocess) or postprocess == SQUARE_ROOT


cdef inline bint increases_with_total(Postprocess postprocess) noexcept nogil:
    return is_total_or_square_root(postprocess) or postprocess == ROOT or postprocess == MEAN


cdef inline double get_aggregate_identity(Aggregation how) noexcept nogil:
    return INFINITY if how == MINIMUM else -INFINITY if how == MAXIMUM else 0


cdef inline bint is_safe_to_add(double total) noexcept nogil:
    """Return whether 2**63 sums of the magnitude of `total` can be added without overflow."""
    return -2.0 ** 900 < total < 2.0 ** 900


cdef inline double get_excess_unit() noexcept nogil:
    """Return a divisor large enough that the sum of any 2**63 finite values, each divided by it, is finite."""
    return 2.0 ** 100


cdef inline void merge_aggregate(Aggregation how, AggregateState* total, AggregateState part) noexcept nogil:
    if how == MINIMUM:
        total.result = min(total.result, part.result)
    elif how == MAXIMUM:
        total.result = max(total.result, part.result)
    else:
        total.result += part.result
        total.excess += part.excess
    total.defined_count += part.defined_count


cdef inline double choose_unit(double max_magnitude) noexcept nogil:
    """Return the power of two by which to divide values up to `max_magnitude` before squaring them.

    Between 2**-300 and 2**300 it is 1, since any sum of squared differences is then a normal number.
    """
    cdef int exponent = 0
    if not 0 < max_magnitude < INFINITY or 2.0 ** -300 <= max_magnitude < 2.0 ** 301:
        return 1
    frexp(max_magnitude, &exponent)
    return ldexp(1, exponent - 1)


cdef inline double get_quantization_error_bound(Py_ssize_t feature_count) noexcept nogil:
    """Return 4 times the worst relative error of a float32 sum of `feature_count` terms and 64 more operations."""
    return (feature_count + 64) * 2.0 ** -22


cdef inline double get_projection_error_bound(Py_ssize_t feature_count,
                                              Py_ssize_t projected_feature_count) noexcept nogil:
    """Return the relative error bound of the inner product of two projected points.

    Each projected feature is a float32 sum over `feature_count` features.
    """
    return get_quantization_error_bound(feature_count) * sqrt(projected_feature_count)


cdef inline Py_ssize_t get_code_word_count(Py_ssize_t feature_count) noexcept nogil:
    """Return the 32-bit words per quantized row, rounded up to even because some targets read two at a time."""
    return (feature_count + 7) // 8 * 2
