from libc.stdint cimport int16_t, int64_t

from proxim._engine.indexes.brute_force.dominant_entries cimport DominantSplit
from proxim._engine.sources.source cimport Source
from proxim._engine.sources.sparse cimport (
    PRODUCTS, RowSummaries, SparseRow, SparseRows, get_sparse_term, slice_row_summaries,
)
from proxim._engine.types cimport Range, Task, Workspace
from proxim._kernels.interface cimport CENTER, COSINE, MeasureParams

cdef struct SparseWorkspace:  # the state of one task on sparse rows
    Workspace workspace
    const MeasureParams* params
    # These replace the problem's sources and parameters for the reduction: they use `evaluate` and have no features.
    MeasureParams tile_params
    Source x, y
    SparseRows queries  # the current chunk of queries
    const SparseRows* reference
    bint is_decomposable

    # The current query, and a chained hash table from a feature to its entry. Links are entry indices plus 1, or 0.
    Py_ssize_t query_row
    SparseRow query
    int* bucket_heads
    int* entry_links

    double* totals  # one row per term, with a stride of get_term_stride
    bint has_intersection_sums  # whether `totals` already holds the intersection sums for workspace.y_chunk
    const int64_t* candidate_rows  # the reference rows of the current tile, or NULL for those of workspace.y_chunk
    const int16_t* exclusion_marks  # NULL, or negative for each reference row that the reduction has received already
    RowSummaries gathered_summaries  # the summaries of the current tile's reference rows
    void* search_state  # owned by the SparseChunkSearch

    # For rejected pairs of rows with dominant entries; see dominant_entries.pxd.
    DominantSplit* chunk_splits  # the splits of the reference rows in `split_rows`, or NULL before their first use
    Range split_rows
    bint expects_dominant_entries  # whether the previous query had many such pairs
    bint has_remainder_sums  # whether the second row of `totals` holds the sums without the query's dominant features

# Passes the pairs of `queries` to the reduction, and reports a failure in workspace.tile.status.
ctypedef void (*SparseChunkSearch)(SparseWorkspace*) noexcept nogil
# Sets `totals` to the intersection sums of `query` with the rows of workspace.y_chunk.
ctypedef void (*IntersectionAccumulator)(SparseWorkspace*, void* context) noexcept nogil

cdef int traverse_sparse_rows(Task*, const SparseRows* reference, SparseChunkSearch) noexcept nogil
cdef void scan_sparse_rows(SparseWorkspace*) noexcept nogil
cdef void scan_reference_chunks(SparseWorkspace*, Range query_rows, IntersectionAccumulator,
                                void* context) noexcept nogil
cdef void set_query(SparseWorkspace*, Py_ssize_t query_row) noexcept nogil
cdef void process_sparse_candidates(SparseWorkspace*, const int64_t* candidate_rows,
                                    Py_ssize_t candidate_count) noexcept nogil


cdef inline Py_ssize_t get_term_stride(const SparseWorkspace* sparse) noexcept nogil:
    """Return the distance between two terms in `sparse.totals`, which the kernels read as the first row of a tile."""
    return sparse.workspace.tile.stride * sparse.workspace.kernels.tile_rows


cdef inline bint needs_only_norms(const SparseWorkspace* sparse) noexcept nogil:
    """Return whether the values of the current query depend on no summary of a reference row but its norm."""
    cdef const MeasureParams* params = sparse.params
    return (get_sparse_term(params, 0) == PRODUCTS and params.term_count == 1 and params.row_transform != CENTER
            and (params.postprocess == COSINE or params.symbol_bits)
            and slice_row_summaries(&sparse.queries, sparse.query_row).error_bound[0] <= 1)


cdef inline Range get_query_rows(const SparseWorkspace* sparse) noexcept nogil:
    """Return the rows of the current chunk of queries."""
    return Range(sparse.queries.start, sparse.queries.start + sparse.queries.row_count)
