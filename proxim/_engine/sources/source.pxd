cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from proxim._engine.measure.compiled_measure cimport CompiledMeasure
from proxim._engine.parallel cimport Worker
from proxim._engine.support.memory cimport ALIGNMENT, Arena, round_up, view_bytes
from proxim._kernels.interface cimport (
    BY_TRANSFORM, PACKED_BITS, Kernels, MeasureParams, PackedBlock, RawRows, Tile, get_item_size, is_conditional,
)

cdef enum:
    ROW_ALIGNMENT = 48  # Ranges of packed rows start at multiples of this, which every panel and tile size divides.
    # The work of packing, in terms:
    PACKING_WORK_PER_ROW = 64
    PACKING_WORK_PER_FEATURE = 8
    TRANSFORM_WORK_PER_FEATURE = 64  # the additional work of a row transform: logarithms, sines or a sort

cdef struct RowSplit

cdef struct Source:  # the rows on one side of a problem
    RawRows rows
    # A source of precomputed values or Python objects fills `tile.values` with this hook. The kernels read no rows.
    void (*evaluate)(const Source* x, const Source* y, Tile* tile) noexcept nogil
    const void* context  # the data of `evaluate`
    # All rows in packed form, or NULL if each task packs them a chunk at a time.
    char* values
    char* norms
    uint8_t* flags  # the flags of a PackedBlock, for each group of ROW_ALIGNMENT rows
    # The following fields are set only in the sources of a prepared dataset.
    const void* sparse_rows  # the SparseRows that the sparse kernels read, or NULL
    const void* index_data  # the output of the index's `build`
    int index_id  # the index's position in the registry, or -1
    int rejected_indexes  # the set of pruning indexes that rejected these rows, which no job builds
    const RowSplit* split  # NULL unless the index covers only the complete rows

cdef struct RowSplit:  # the rows of a source without and with missing values; see incomplete_rows.pyx
    Source complete, incomplete


@cython.final
cdef class EncodedDataset:
    cdef MeasureParams params
    cdef const Kernels* kernels
    cdef Source source
    cdef Arena arena  # the allocations that are released with this object
    cdef object context_owner  # the owner of `source.context`
    cdef object derived_data_owner  # the owner of the packed rows and the index of `source`
    cdef readonly CompiledMeasure compiled_measure
    cdef readonly object array, row_indices
    cdef readonly dict cache  # for results that are derived from a prepared dataset; otherwise None
    cdef readonly bint is_bits, is_f32

    cdef EncodedDataset bind_measure(self, CompiledMeasure compiled_measure, Py_ssize_t feature_count, bint is_f32)
    cpdef EncodedDataset with_measure(self, CompiledMeasure compiled_measure, bint is_f32)


cdef int get_storage(cnp.ndarray array) noexcept
cdef Source select_rows(const Source*, const int64_t* selection, Py_ssize_t row_count, Arena*) noexcept nogil
cdef int pack_source(const MeasureParams*, const Kernels*, Source*, Arena*, Worker*, int thread_count) noexcept nogil
cdef int check_source(const MeasureParams*, const Kernels*, const Source*, Worker*, int thread_count) noexcept nogil
cdef int read_rows(const MeasureParams*, const RawRows*, double* out, Worker*) noexcept nogil


cdef inline Source make_source(RawRows rows) noexcept nogil:
    return Source(rows, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -1, 0, NULL)


cdef inline int64_t get_output_index(const RawRows* rows, Py_ssize_t i) noexcept nogil:
    """Return the index that row `i` has in the results."""
    return rows.output_indices[i] if rows.output_indices else i


cdef inline PackedBlock slice_block(const MeasureParams* params, const Kernels* kernels, const PackedBlock* block,
                                    Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
    """Return `row_count` rows of `block`, from the offset `start` in that block."""
    cdef Py_ssize_t lane = start & (kernels.lane_count - 1)
    cdef Py_ssize_t offset = 0 if params.is_per_pair else (start - lane) * params.packed_feature_count + lane
    return PackedBlock(block.rows, block.start + start, row_count, block.values + offset * kernels.item_size,
                       block.norms + start * kernels.item_size, block.flags)


cdef inline uint8_t[::1] view_group_flags(const Source* source) noexcept nogil:
    return view_bytes(source.flags, source.rows.row_count // ROW_ALIGNMENT + 1)


cdef inline PackedBlock get_packed_block(const MeasureParams* params, const Kernels* kernels, const Source* source,
                                         Py_ssize_t start, Py_ssize_t row_count) noexcept nogil:
    """Return `row_count` rows of the packed `source` from row `start`, with the union of their groups' flags."""
    cdef PackedBlock block = PackedBlock(&source.rows, 0, source.rows.row_count, source.values, source.norms, 0)
    cdef uint8_t[::1] group_flags = view_group_flags(source)
    cdef Py_ssize_t group
    for group in range(start // ROW_ALIGNMENT, (start + row_count - 1) // ROW_ALIGNMENT + 1):
        block.flags |= group_flags[group]
    return slice_block(params, kernels, &block, start, row_count)


cdef inline double get_input_size(const MeasureParams* params, const Source* source) noexcept nogil:
    """Return the number of bytes that the dense rows of `source` take in the caller's array."""
    cdef double value_count = <double>source.rows.row_count * params.feature_count
    return value_count / 8 if source.rows.storage == PACKED_BITS else value_count * get_item_size(source.rows.storage)


cdef inline Py_ssize_t get_packed_size(const MeasureParams* params, const Kernels* kernels,
                                       Py_ssize_t row_count) noexcept nogil:
    """Return the number of bytes that `row_count` packed rows take."""
    if params.is_per_pair:
        return 0
    cdef Py_ssize_t padded_row_count = round_up(row_count, max(kernels.lane_count, kernels.tile_rows))
    return round_up(padded_row_count * params.packed_feature_count * kernels.item_size, ALIGNMENT)


cdef inline Py_ssize_t get_scratch_size(const MeasureParams* params, const Kernels* kernels) noexcept nogil:
    """Return the number of bytes of scratch memory that `kernels.pack_rows` needs."""
    if params.is_per_pair:
        return round_up(params.packed_feature_count * kernels.item_size, ALIGNMENT)
    return get_packed_size(params, kernels, 1)


cdef inline int64_t estimate_packing_work(const MeasureParams* params) noexcept nogil:
    """Return the approximate number of terms that take as long as packing one row."""
    cdef int64_t work_per_feature = PACKING_WORK_PER_FEATURE
    if params.whitening:
        work_per_feature += params.packed_feature_count
    if params.fallback == BY_TRANSFORM:
        work_per_feature += TRANSFORM_WORK_PER_FEATURE
    if is_conditional(params.missing_policy):
        work_per_feature += params.packed_feature_count * params.packed_feature_count
    return PACKING_WORK_PER_ROW + params.packed_feature_count * work_per_feature
