"""A source whose values are looked up in a precomputed matrix, which is square, rectangular or condensed."""

cimport cython
from libc.stdint cimport int64_t

from proxim._engine.measure.compiled_measure cimport CompiledMeasure
from proxim._engine.sources.external_values cimport convert_tile_values, get_item_index, view_tile_values
from proxim._engine.sources.source cimport EncodedDataset, Source
from proxim._engine.support.memory cimport Matrix, get_condensed_index, get_entry, wrap_matrix
from proxim._kernels.interface cimport Tile

cdef struct PrecomputedMatrix:
    Matrix values  # a condensed matrix is stored as one row
    int64_t condensed_row_count  # the number of items of a condensed matrix, or else 0
    bint is_query  # the rows are queries, and the columns are the items of another source
    bint reads_upper  # only the upper triangle is read, because the lower one differs from it by rounding


@cython.final
cdef class PrecomputedMatrixOwner:
    """Keep a PrecomputedMatrix and its array alive."""

    cdef PrecomputedMatrix matrix
    cdef object array


cdef inline double get_pair_value(const PrecomputedMatrix* matrix, int64_t i, int64_t j) noexcept nogil:
    if matrix.condensed_row_count:
        if i == j:
            return 0
        return get_entry(&matrix.values, 0, get_condensed_index(matrix.condensed_row_count, min(i, j), max(i, j)))
    return get_entry(&matrix.values, j, i) if matrix.reads_upper and j < i else get_entry(&matrix.values, i, j)


cdef void evaluate_precomputed_tile(const Source* x, const Source* y, Tile* tile) noexcept nogil:
    """Fill `tile.values`. This is the `Source.evaluate` of a precomputed matrix."""
    cdef const PrecomputedMatrix* x_matrix = <const PrecomputedMatrix*>x.context
    cdef const PrecomputedMatrix* y_matrix = <const PrecomputedMatrix*>y.context
    # The queries' matrix holds the values, even if the plan has exchanged x and y.
    cdef bint is_swapped = y_matrix.is_query or (tile.params.is_swapped and not x_matrix.is_query)
    cdef PrecomputedMatrix matrix = y_matrix[0] if is_swapped else x_matrix[0]
    cdef double[:, ::1] values = view_tile_values(tile)
    cdef Py_ssize_t i, j
    cdef int64_t x_item, y_item
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x_item, y_item = get_item_index(&tile.x, j if tile.is_paired else i), get_item_index(&tile.y, j)
            if is_swapped:
                values[i, j] = get_pair_value(&matrix, y_item, x_item)
            else:
                values[i, j] = get_pair_value(&matrix, x_item, y_item)
    convert_tile_values(tile)


def encode_precomputed(CompiledMeasure compiled_measure, bint is_f32, item_indices, matrix, int64_t condensed_row_count,
                       bint is_query, bint reads_upper):
    """Return a dataset of the items of `matrix` at `item_indices`.

    `item_indices` is a contiguous column of int64, and `matrix` has native float32 or float64 values. PrecomputedMatrix
    describes the other parameters.
    """
    cdef EncodedDataset dataset = EncodedDataset(compiled_measure, item_indices, 1, is_f32)
    cdef PrecomputedMatrixOwner owner = PrecomputedMatrixOwner()
    owner.array = matrix
    owner.matrix = PrecomputedMatrix(wrap_matrix(matrix), condensed_row_count, is_query, reads_upper)
    dataset.context_owner = owner
    dataset.source.evaluate, dataset.source.context = evaluate_precomputed_tile, &owner.matrix
    return dataset
