"""Training of an 8-bit scalar quantizer on a sample, and quantization of the reference rows.

The quantizer subtracts each feature's interquartile mean, and scales the rows so that a typical one has a largest
coordinate of 1. The kernels in _kernels/index/scalar_quantizer.pxi do the rounding.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS, F64_KERNELS
from proxim._engine.indexes.distance_bounds cimport (
    get_allowed_error, get_max_recomputed_cosine, get_squared_tie_tolerance,
)
from proxim._engine.indexes.scalar_quantizer.codes cimport allocate_codes
from proxim._engine.parallel cimport check_status, record_progress, run_tasks
from proxim._engine.sources.source cimport (
    ROW_ALIGNMENT, Source, estimate_packing_work, get_input_size, get_packed_size, get_scratch_size, pack_source,
    select_rows,
)
from proxim._engine.support.memory cimport (
    Matrix, allocate_bytes, ceil_div, get_entry, release_arena, round_up, set_entry,
)
from proxim._engine.support.selection cimport sort_neighbors
from proxim._kernels.interface cimport (
    COSINE, FAILED, INNER_PRODUCT, MAX_PROJECTED_FEATURES, NOT_PRUNED, NO_MEMORY, NO_TRANSFORM, MeasureParams, Neighbor,
    PackedBlock, get_code_word_count, get_quantization_error_bound,
)
from proxim._kernels.views cimport view_double_matrix, view_doubles, view_floats, view_neighbors

import numpy as np

from proxim._engine.cpu import f32, f64
from proxim._engine.indexes.scalar_quantizer.principal_axes import compute_principal_axes

cdef enum:
    TRAINING_SAMPLE_SIZE = 96  # the number of rows sampled to fit the quantizer
    PCA_SAMPLE_SIZE = 2048  # the number of rows sampled to compute the principal axes

cdef struct PointSample:
    double* points  # the sampled coordinates, in row-major order
    Py_ssize_t point_count, feature_count

cdef struct QuantizationJob:
    const Problem* problem
    const Quantizer* quantizer
    const QuantizedRows* codes  # the output for the full codes, or NULL
    const QuantizedRows* projected_codes  # the output for the PCA-projected codes, or NULL
    bint is_narrow  # It requires that `projected_codes` is NULL.
    Py_ssize_t rows_per_task


cdef const CodeKernels* load_code_kernels(module) except? NULL:
    capsule = module.get_code_kernels()
    return NULL if capsule is None else <const CodeKernels*>PyCapsule_GetPointer(capsule, "proxim.code_kernels")


cdef const CodeKernels* F32_CODE_KERNELS = load_code_kernels(f32)
cdef const CodeKernels* F64_CODE_KERNELS = load_code_kernels(f64)


cdef const CodeKernels* get_code_kernels(const Kernels* kernels) noexcept nogil:
    """Return the CodeKernels for the precision of `kernels`, or NULL if the SIMD target has none."""
    return F64_CODE_KERNELS if kernels == F64_KERNELS else F32_CODE_KERNELS


cdef inline Matrix wrap_vector(const Kernels* kernels, const void* data, Py_ssize_t length) noexcept nogil:
    """Return `length` numbers in the precision of `kernels` as a matrix of one row."""
    return Matrix(<char*>data, 1, length, 0, kernels.item_size, kernels.item_size)


cdef inline Py_ssize_t get_packed_offset(const Problem* problem, Py_ssize_t row, Py_ssize_t feature) noexcept nogil:
    """Return the index of `feature` of `row` in a packed block."""
    cdef Py_ssize_t lane_count = problem.kernels.lane_count
    return (row // lane_count * problem.params.packed_feature_count + feature) * lane_count + row % lane_count


cdef inline double[:, ::1] view_sample(const PointSample* sample) noexcept nogil:
    return view_double_matrix(sample.points, sample.point_count, sample.feature_count, sample.feature_count)


cdef int sample_points(const Problem* problem, Py_ssize_t sample_size, PointSample* sample, Arena* arena,
                       Worker* worker) noexcept nogil:
    """Set `sample` to the finite points among `sample_size` evenly spaced rows of `problem.y`, and return a status."""
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count, i, k
    cdef int64_t row_indices[PCA_SAMPLE_SIZE]
    for i in range(sample_size):
        row_indices[i] = i * (problem.y.rows.row_count - 1) // (sample_size - 1)
    cdef Source rows = select_rows(problem.y, row_indices, sample_size, arena)
    sample[0] = PointSample(<double*>allocate_bytes(arena, sample_size * feature_count * sizeof(double)), 0,
                            feature_count)
    if arena.has_failed:
        return NO_MEMORY
    cdef int status = pack_source(problem.params, problem.kernels, &rows, arena, worker, 1)
    if status:
        return status
    cdef Matrix values = wrap_vector(problem.kernels, rows.values, sample_size * feature_count)
    cdef Matrix inverse_norms = wrap_vector(problem.kernels, rows.norms, sample_size)
    cdef double[:, ::1] points = view_double_matrix(sample.points, sample_size, feature_count, feature_count)
    cdef double inverse_norm
    cdef bint is_finite
    for i in range(sample_size):
        inverse_norm = get_entry(&inverse_norms, 0, i) if problem.params.postprocess == COSINE else 1
        is_finite = True
        for k in range(feature_count):
            points[sample.point_count, k] = inverse_norm * get_entry(&values, 0, get_packed_offset(problem, i, k))
            is_finite &= fabs(points[sample.point_count, k]) < INFINITY
        sample.point_count += is_finite
    return 0


cdef inline double compute_interquartile_mean(const double[:, ::1] points, Py_ssize_t feature) noexcept nogil:
    cdef Py_ssize_t point_count = points.shape[0], start = point_count // 4, stop = point_count * 3 // 4 + 1, i
    cdef Neighbor buffer[TRAINING_SAMPLE_SIZE]
    cdef Neighbor[::1] sorted_values = view_neighbors(buffer, point_count)
    cdef double mean = 0
    for i in range(point_count):
        sorted_values[i] = Neighbor(points[i, feature], i)
    sort_neighbors(buffer, point_count)
    for i in range(start, stop):
        mean += sorted_values[i].value / (stop - start)
    return mean


cdef inline double estimate_unresolved_fraction(const double[:, ::1] points,
                                                const Neighbor[::1] max_magnitudes) noexcept nogil:
    """Return the fraction of sampled pairs of `points` that are within four times their quantization error.

    `max_magnitudes` has each point's index and largest coordinate. The quantization step is that coordinate divided by
    127, and rounding to it has a root mean square error of step / sqrt(12) per feature.
    """
    cdef Py_ssize_t point_count = points.shape[0], unresolved_count = 0, offset, row, i, k
    cdef Py_ssize_t[3] pair_offsets = [1, 7, 29]
    cdef double squared_distance, difference
    for offset in pair_offsets:
        for i in range(point_count):
            row, squared_distance = max_magnitudes[i].index, 0
            for k in range(points.shape[1]):
                difference = points[row, k] - points[(row + offset) % point_count, k]
                squared_distance += difference * difference
            unresolved_count += (sqrt(squared_distance) <= 4 * max_magnitudes[i].value / 127
                                 * sqrt(points.shape[1] / 12.0))
    return unresolved_count / (3.0 * point_count)


cdef inline double get_feature_scale(const MeasureParams* params, Py_ssize_t feature) noexcept nogil:
    """Return the factor by which the measure multiplies a difference in `feature`."""
    cdef const double* scales = <const double*>params.by_precision[1].scales
    cdef const double* weights = <const double*>params.by_precision[1].weights
    if scales:
        return scales[feature]
    return sqrt(weights[feature]) if weights else 1


cdef int fit_quantizer(const Problem* problem, const PointSample* sample, QuantizedIndex* index,
                       double* unresolved_fraction) noexcept nogil:
    """Fit the quantizer of `index` to `sample`, which is centered and scaled in place. Return 0 or NOT_PRUNED."""
    if not sample.point_count:
        return NOT_PRUNED
    cdef const MeasureParams* params = problem.params
    cdef Py_ssize_t feature_count = params.packed_feature_count, i, k
    cdef double[:, ::1] points = view_sample(sample)
    cdef Matrix center = wrap_vector(problem.kernels, index.quantizer.center, feature_count)
    cdef Matrix factors = wrap_vector(problem.kernels, index.quantizer.factors, feature_count)
    cdef Neighbor buffer[TRAINING_SAMPLE_SIZE]
    cdef Neighbor[::1] max_magnitudes = view_neighbors(buffer, sample.point_count)
    cdef double max_center = 0, max_scale = 0, squared_center_norm = 0, feature_center, feature_scale
    for i in range(sample.point_count):
        max_magnitudes[i] = Neighbor(0, i)
    for k in range(feature_count):
        set_entry(&center, 0, k, compute_interquartile_mean(points, k))
        feature_center = get_entry(&center, 0, k)  # rounded to the kernels' precision
        feature_scale = get_feature_scale(params, k)
        max_center, max_scale = max(max_center, fabs(feature_center)), max(max_scale, feature_scale)
        squared_center_norm += (feature_center * feature_scale) ** 2
        for i in range(sample.point_count):
            points[i, k] = (points[i, k] - feature_center) * feature_scale
            max_magnitudes[i].value = max(max_magnitudes[i].value, fabs(points[i, k]))
    sort_neighbors(buffer, sample.point_count)

    cdef double spread = max_magnitudes[sample.point_count // 2].value
    cdef double max_spread = 1e12 if params.has_f32_result else 1e100
    # Outside this range, squared distances underflow or overflow the result type, so that values lose digits and tie.
    if not 1 / max_spread < spread < max_spread:
        return NOT_PRUNED
    # Whitened rows this far from their origin have a larger error than add_score_tolerance covers.
    if params.whitening and max_center > 1e6 * spread:
        return NOT_PRUNED
    unresolved_fraction[0] = estimate_unresolved_fraction(points, max_magnitudes)
    index.scale = 1 / spread
    index.error_bound = 0 if params.row_transform == NO_TRANSFORM else 1e-12 * max_scale
    index.tie_tolerance = get_squared_tie_tolerance(params, index.error_bound) / spread / spread
    index.are_rows_nearly_parallel = spread * spread * feature_count < get_max_recomputed_cosine(params)
    if index.are_rows_nearly_parallel:
        index.tie_tolerance = (get_allowed_error(params) / spread) ** 2
    index.has_f32_result = params.has_f32_result
    # Neither a float32 score nor a value may overflow.
    index.quantizer.max_squared_norm = min(1e30, (1e36 if params.has_f32_result else 1e300) / spread / spread)
    if params.traits & INNER_PRODUCT:
        if not squared_center_norm / spread / spread < index.quantizer.max_squared_norm:
            return NOT_PRUNED
        # A query's product with the center is rounded three times: in its `shift`, and in each of two tied values.
        index.error_bound = 6 * get_quantization_error_bound(feature_count) * sqrt(squared_center_norm) / spread
        index.tie_tolerance = (1e-40 if params.has_f32_result else 1e-300) / spread / spread  # covers underflow
    for k in range(feature_count):
        set_entry(&factors, 0, k, index.scale * get_feature_scale(params, k))
    return 0


cdef int train_quantizer(const Problem* problem, QuantizedIndex* index, Arena* arena, Worker* worker,
                         double* unresolved_fraction) noexcept nogil:
    """Train `index.quantizer` on a sample of `problem.y`. Return a status, or NOT_PRUNED if no quantizer fits.

    `unresolved_fraction` receives the result of `estimate_unresolved_fraction`.
    """
    cdef Py_ssize_t row_size = problem.params.packed_feature_count * sizeof(double)
    index.quantizer = Quantizer(allocate_bytes(arena, row_size), allocate_bytes(arena, row_size), 0, NULL, 0)
    if arena.has_failed:
        return NO_MEMORY
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef PointSample sample
    cdef int status = sample_points(problem, TRAINING_SAMPLE_SIZE, &sample, &scratch_arena, worker)
    if not status:
        status = fit_quantizer(problem, &sample, index, unresolved_fraction)
    release_arena(&scratch_arena)
    return status


cdef int widen_quantizer(const Problem* problem, QuantizedIndex* index, Arena* arena) noexcept nogil:
    """Set `index.f64_quantizer` from the complete `index.quantizer`, and return a status."""
    cdef const Quantizer* quantizer = &index.quantizer
    index.f64_quantizer = quantizer[0]
    if problem.kernels == F64_KERNELS:
        return 0
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count, axis_count = quantizer.projected_feature_count
    cdef Py_ssize_t axis_length = round_up(axis_count, ROW_ALIGNMENT) * feature_count, i, k
    cdef double* center = <double*>allocate_bytes(arena, 2 * feature_count * sizeof(double))
    cdef double* axes = <double*>allocate_bytes(arena, axis_length * sizeof(double))
    if arena.has_failed:
        return NO_MEMORY
    cdef double[:, ::1] vectors = view_double_matrix(center, 2, feature_count, feature_count)
    cdef double[::1] f64_axes = view_doubles(axes, axis_length)
    cdef const float[::1] f32_axes = view_floats(<const float*>quantizer.axes, axis_length)
    cdef Problem f64_problem = problem[0]
    f64_problem.kernels = F64_KERNELS
    memset(axes, 0, axis_length * sizeof(double))
    for k in range(feature_count):
        vectors[0, k], vectors[1, k] = (<const float*>quantizer.center)[k], (<const float*>quantizer.factors)[k]
        for i in range(axis_count):
            f64_axes[get_packed_offset(&f64_problem, i, k)] = f32_axes[get_packed_offset(problem, i, k)]
    index.f64_quantizer = Quantizer(center, center + feature_count, quantizer.max_squared_norm, axes, axis_count)
    return 0


cdef int quantize_row_range(const QuantizationJob* job, Py_ssize_t start, Py_ssize_t stop, Arena* scratch_arena,
                            Worker* worker) noexcept nogil:
    """Pack and quantize the reference rows from `start` to `stop`, and return a status."""
    cdef const MeasureParams* params = job.problem.params
    cdef const Kernels* kernels = job.problem.kernels
    cdef Py_ssize_t batch_size = max(kernels.lane_count, kernels.tile_rows)
    cdef int64_t projection_work = job.quantizer.projected_feature_count * params.packed_feature_count
    cdef int64_t row_work = 3 * estimate_packing_work(params) + projection_work
    cdef void* scratch = allocate_bytes(scratch_arena, get_scratch_size(params, kernels))
    cdef PackedBlock block = PackedBlock(&job.problem.y.rows, start, 0, NULL, NULL, 0)
    block.values = <char*>allocate_bytes(scratch_arena, get_packed_size(params, kernels, batch_size))
    block.norms = <char*>allocate_bytes(scratch_arena, 2 * ROW_ALIGNMENT * sizeof(double))
    if scratch_arena.has_failed:
        return NO_MEMORY
    cdef int status
    while block.start < stop:
        block.row_count = min(batch_size, stop - block.start)
        status = kernels.pack_rows(params, &block, scratch, True) & FAILED
        if status:
            return status
        if job.is_narrow:
            get_code_kernels(kernels).quantize_narrow_rows(params, &block, job.quantizer, False, job.codes, block.start,
                                                           scratch)
        else:
            kernels.quantize_rows(params, &block, job.quantizer, False, job.codes, job.projected_codes, block.start,
                                  scratch)
        status = record_progress(worker, batch_size * row_work, 0)
        if status:
            return status
        block.start += batch_size
    return 0


cdef int run_quantization_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const QuantizationJob* job = <const QuantizationJob*>context
    cdef Py_ssize_t start = task_index * job.rows_per_task
    cdef Py_ssize_t stop = min(start + job.rows_per_task, job.problem.y.rows.row_count)
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef int status = quantize_row_range(job, start, stop, &scratch_arena, worker)
    release_arena(&scratch_arena)
    return status


cdef int run_quantization_tasks(const Problem* problem, const QuantizedIndex* index, bint is_projected, Worker* worker,
                                int thread_count) noexcept nogil:
    """Quantize `problem.y` into the projected codes of `index` or into its full codes, and return a status."""
    cdef Py_ssize_t row_count = problem.y.rows.row_count
    cdef Py_ssize_t rows_per_task = round_up(row_count // (2 * thread_count) + 1, ROW_ALIGNMENT)
    cdef QuantizationJob job = QuantizationJob(problem, &index.quantizer, &index.codes, NULL, index.is_narrow,
                                               rows_per_task)
    if is_projected:
        job.codes, job.projected_codes, job.is_narrow = NULL, &index.projected_codes, False
    return run_tasks(worker, run_quantization_task, &job, ceil_div(row_count, rows_per_task), thread_count)


cdef int quantize_reference(const Problem* problem, QuantizedIndex* index, Arena* arena, Worker* worker,
                            int thread_count) noexcept nogil:
    """Set `index.codes` to the quantized rows of `problem.y`, and return a status."""
    index.codes = allocate_codes(arena, problem.y.rows.row_count, problem.params.packed_feature_count)
    if arena.has_failed:
        return NO_MEMORY
    return run_quantization_tasks(problem, index, False, worker, thread_count)


cdef object sample_scaled_points(const Problem* problem, const Quantizer* quantizer, Worker* worker):
    """Return an array of up to PCA_SAMPLE_SIZE rows of `problem.y`, centered and scaled by `quantizer`."""
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count, i, k
    cdef Matrix center = wrap_vector(problem.kernels, quantizer.center, feature_count)
    cdef Matrix factors = wrap_vector(problem.kernels, quantizer.factors, feature_count)
    cdef double[:, ::1] scaled_points = np.empty((PCA_SAMPLE_SIZE, feature_count))
    cdef const double[:, ::1] points
    cdef Arena scratch_arena = Arena(NULL, False)
    cdef PointSample sample
    cdef int status
    with nogil:
        status = sample_points(problem, PCA_SAMPLE_SIZE, &sample, &scratch_arena, worker)
        points = view_sample(&sample)
        for i in range(sample.point_count):
            for k in range(feature_count):
                scaled_points[i, k] = (points[i, k] - get_entry(&center, 0, k)) * get_entry(&factors, 0, k)
        release_arena(&scratch_arena)
    check_status(status)
    return np.asarray(scaled_points)[:sample.point_count]


cdef int copy_codes_by_row(const Problem* problem, QuantizedIndex* index, Arena* arena, Worker* worker) noexcept nogil:
    """Set `index.row_major_words`, unless all codes would then be larger than the input. Return a status."""
    cdef Py_ssize_t row_count = problem.y.rows.row_count, lane_count = F32_KERNELS.lane_count, start = 0
    cdef Py_ssize_t word_count = get_code_word_count(problem.params.packed_feature_count)
    cdef double byte_count = <double>row_count * word_count * sizeof(uint32_t)
    cdef int status = 0
    index.row_major_words = NULL
    if 2.5 * byte_count > get_input_size(problem.params, problem.y):
        return 0
    index.row_major_words = <uint32_t*>allocate_bytes(arena, <Py_ssize_t>byte_count)
    if arena.has_failed:
        return NO_MEMORY
    while start < row_count and not status:
        F32_KERNELS.transpose_matrix(index.codes.words + start * word_count, lane_count,
                                     index.row_major_words + start * word_count, word_count, word_count,
                                     min(lane_count, row_count - start))
        status = record_progress(worker, lane_count * estimate_packing_work(problem.params), 0)
        start += lane_count
    return status


cdef int build_pca_filter(const Problem* problem, QuantizedIndex* index, Arena* arena, Worker* worker,
                          int thread_count) except -1:
    """Add projected codes to the trained `index`, if a few principal axes explain most of the variance."""
    cdef Py_ssize_t feature_count = problem.params.packed_feature_count, i, k
    principal_axes = compute_principal_axes(sample_scaled_points(problem, &index.quantizer, worker),
                                            min(feature_count // 2, <int>MAX_PROJECTED_FEATURES))
    if principal_axes is None:
        return 0
    cdef const double[:, :] axes = principal_axes
    cdef Py_ssize_t projected_count = axes.shape[0] + 1  # the last projected feature is the norm of the residual
    index.quantizer.axes = allocate_bytes(arena, get_packed_size(problem.params, problem.kernels, projected_count))
    index.projected_codes = allocate_codes(arena, problem.y.rows.row_count, projected_count)
    if arena.has_failed:
        return check_status(NO_MEMORY)
    cdef Matrix packed_axes = wrap_vector(problem.kernels, index.quantizer.axes, projected_count * feature_count)
    cdef int status
    index.quantizer.projected_feature_count = projected_count
    with nogil:
        for i in range(projected_count):
            for k in range(feature_count):
                set_entry(&packed_axes, 0, get_packed_offset(problem, i, k), axes[i, k] if i < axes.shape[0] else 0)
        status = run_quantization_tasks(problem, index, True, worker, thread_count)
        if not status:
            status = copy_codes_by_row(problem, index, arena, worker)
    return check_status(status)
