from proxim._engine.support.memory cimport Matrix
from proxim._engine.types cimport Problem, Reduction

cdef struct MatrixReduction:
    Reduction reduction
    Matrix out  # It has one row unless the layout is RECTANGLE.
    Py_ssize_t row_start, column_start  # the pair whose value is out[0, 0]

cdef MatrixReduction make_matrix_reduction(const Problem*, Matrix out) noexcept nogil
