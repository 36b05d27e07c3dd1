"""Each feature's count, extremes, mean and sum of squared deviations, by Chan's parallel algorithm."""

from libc.math cimport fabs, isnan
from libc.stdint cimport int64_t
from libc.string cimport memset

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.parallel cimport record_progress
from proxim._engine.reductions.aggregate cimport view_offsets
from proxim._engine.sources.source cimport ROW_ALIGNMENT, estimate_packing_work, get_packed_size, get_scratch_size
from proxim._engine.sources.sparse cimport SparseRows, can_skip_zeros, load_sparse_rows
from proxim._engine.support.memory cimport Arena, allocate_bytes, release_arena
from proxim._kernels.interface cimport FAILED, NO_MEMORY, NO_TRANSFORM, SPARSE, PackedBlock
from proxim._kernels.views cimport view_doubles, view_int64s, view_moments

cdef enum:
    TARGET_BLOCK_VALUES = 32768
    MAX_BLOCK_ROWS = 10 * ROW_ALIGNMENT
    MERGE_COST_IN_ROWS = 8  # the time to merge a block's moments, in packed rows
    MERGE_WORK = 256  # the time to merge one moment, in terms


cdef inline Moment[::1] view_segment_moments(const MomentsJob* job, Py_ssize_t segment) noexcept nogil:
    return view_moments(job.moments + segment * job.params.packed_feature_count, job.params.packed_feature_count)


cdef int accumulate_dense_moments(const MomentsJob* job, Arena* arena, Worker* worker) noexcept nogil:
    cdef const MeasureParams* params = job.params
    cdef Py_ssize_t feature_count = params.packed_feature_count, segment, k
    # The block size affects the rounding, so it depends only on the feature count.
    cdef Py_ssize_t block_size = min(max(TARGET_BLOCK_VALUES // feature_count // ROW_ALIGNMENT, 1) * ROW_ALIGNMENT,
                                     <Py_ssize_t>MAX_BLOCK_ROWS)
    cdef Py_ssize_t packed_size = get_packed_size(params, F64_KERNELS, min(block_size, job.rows.row_count))
    cdef PackedBlock block = PackedBlock(job.rows, 0, 0, <char*>allocate_bytes(arena, packed_size), NULL, 0)
    cdef void* scratch = allocate_bytes(arena, get_scratch_size(params, F64_KERNELS))
    cdef Moment[::1] block_moments = view_moments(<Moment*>allocate_bytes(arena, feature_count * sizeof(Moment)),
                                                  feature_count)
    if arena.has_failed:
        return NO_MEMORY
    cdef const int64_t[::1] offsets = view_offsets(job.segments)
    cdef Moment[::1] moments
    cdef int status
    for segment in range(job.segments.segment_count):
        moments = view_segment_moments(job, segment)
        block.start = offsets[segment]
        while block.start < offsets[segment + 1]:
            block.row_count = min(block_size, offsets[segment + 1] - block.start)
            status = F64_KERNELS.pack_rows(params, &block, scratch, True) & FAILED
            if status:
                return status
            F64_KERNELS.compute_moments(&block, feature_count, &block_moments[0])
            for k in range(feature_count):
                merge_moment(&moments[k], block_moments[k])
            status = record_progress(worker, (block.row_count + MERGE_COST_IN_ROWS) * estimate_packing_work(params), 0)
            if status:
                return status
            block.start += block.row_count
    return 0


cdef inline Moment make_constant_moment(double value, double repeat_count) noexcept nogil:
    cdef double unit = choose_unit(fabs(value))
    return Moment(repeat_count, value, value, unit, value / unit, 0, 0)


cdef inline void add_stored_entries(const SparseRows* rows, Moment[::1] moments,
                                    int64_t[::1] stored_counts) noexcept nogil:
    cdef Py_ssize_t entry_count = rows.indptr[rows.row_count], n
    cdef const int64_t[::1] features = view_int64s(rows.features, entry_count)
    cdef const double[::1] values = view_doubles(rows.values, entry_count)
    for n in range(entry_count):
        stored_counts[features[n]] += 1
        if not isnan(values[n]):
            merge_moment(&moments[features[n]], make_constant_moment(values[n], 1))


cdef int accumulate_sparse_moments(const MomentsJob* job, Arena* arena, Worker* worker) noexcept nogil:
    """Merge each stored entry separately, and then all implicit zeros of a feature at once."""
    cdef Py_ssize_t feature_count = job.params.packed_feature_count, segment, start, row_count, k
    cdef int64_t[::1] stored_counts = view_int64s(<int64_t*>allocate_bytes(arena, feature_count * sizeof(int64_t)),
                                                  feature_count)
    if arena.has_failed:
        return NO_MEMORY
    cdef const int64_t[::1] offsets = view_offsets(job.segments)
    cdef Arena chunk_arena = Arena(NULL, False)
    cdef SparseRows chunk
    cdef Moment[::1] moments
    cdef int status
    for segment in range(job.segments.segment_count):
        moments = view_segment_moments(job, segment)
        memset(&stored_counts[0], 0, feature_count * sizeof(int64_t))
        start = offsets[segment]
        while start < offsets[segment + 1]:
            row_count = min(<Py_ssize_t>ROW_ALIGNMENT, offsets[segment + 1] - start)
            status = load_sparse_rows(job.params, job.rows, start, row_count, &chunk, &chunk_arena, worker)
            if not status:
                add_stored_entries(&chunk, moments, stored_counts)
            release_arena(&chunk_arena)
            if status:
                return status
            start += row_count
        row_count = offsets[segment + 1] - offsets[segment]
        for k in range(feature_count):
            merge_moment(&moments[k], make_constant_moment(0, row_count - stored_counts[k]))
        status = record_progress(worker, MERGE_WORK * feature_count, 0)
        if status:
            return status
    return 0


cdef int accumulate_moments(void* arguments, Worker* worker) noexcept nogil:
    """Run the MomentsJob in `arguments` on the untransformed rows, and return a status."""
    cdef MomentsJob job = (<MomentsJob*>arguments)[0]
    cdef bint is_sparse = job.rows.storage == SPARSE and can_skip_zeros(job.params)
    cdef MeasureParams params = job.params[0]
    params.row_transform = NO_TRANSFORM
    params.row_term = 0
    params.whitening = NULL
    params.is_per_pair = False
    job.params = &params
    cdef Arena arena = Arena(NULL, False)
    cdef int status
    if is_sparse:
        status = accumulate_sparse_moments(&job, &arena, worker)
    else:
        status = accumulate_dense_moments(&job, &arena, worker)
    release_arena(&arena)
    return status
