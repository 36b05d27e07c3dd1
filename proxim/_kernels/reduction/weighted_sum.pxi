# The product of a tile's values with weight vectors, as a register-blocked matrix multiplication. It is float64 only.
#
# SIMD lanes run over the tile's columns. Each sum has its own accumulator, so its bits do not depend on the blocking.

cdef enum:
    SUM_BLOCK_ROWS = 4
    SUM_BLOCK_VECTORS = 3


cdef inline const real[:, ::1] view_sum_values(const WeightedSums* product) noexcept nogil:
    return view_real_matrix(<const real*>product.values, product.row_count, product.column_count, product.value_stride)


cdef inline void add_weighted_vector(int row_count, int vector_count, const real[:, ::1] values,
                                     const real[:, ::1] weights, Py_ssize_t j, Py_ssize_t length,
                                     vector* totals) noexcept nogil:
    """Add the products of `length` columns from `j` to `totals`, which is indexed as [row][SUM_BLOCK_VECTORS]."""
    cdef vector weight_vectors[SUM_BLOCK_VECTORS]
    cdef vector value
    cdef int i, k, n
    for k in range(vector_count):
        weight_vectors[k] = load_prefix(&weights[k, j], length)
    for i in range(row_count):
        value = load_prefix(&values[i, j], length)
        for k in range(vector_count):
            n = i * SUM_BLOCK_VECTORS + k
            totals[n] = multiply_add(value, weight_vectors[k], totals[n])


cdef inline void add_weighted_block(int row_count, int vector_count, const WeightedSums* product, Py_ssize_t row,
                                    Py_ssize_t first_vector) noexcept nogil:
    """Add the products of `row_count` rows from `row` with `vector_count` weight vectors from `first_vector`."""
    cdef Py_ssize_t column_count = product.column_count, offset = first_vector * product.sum_stride + row, j = 0
    cdef const real[:, ::1] values = view_real_matrix(<const real*>product.values + row * product.value_stride,
                                                      row_count, column_count, product.value_stride)
    cdef const real[:, ::1] weights = view_real_matrix(
        <const real*>product.weights + first_vector * product.weight_stride, vector_count, column_count,
        product.weight_stride)
    cdef real[:, ::1] sums = view_real_matrix(<real*>product.sums + offset, vector_count, row_count, product.sum_stride)
    cdef vector totals[SUM_BLOCK_ROWS * SUM_BLOCK_VECTORS]
    cdef int i, k
    for i in range(SUM_BLOCK_ROWS * SUM_BLOCK_VECTORS):
        totals[i] = broadcast_constant(0)
    while j + <int>LANES <= column_count:
        add_weighted_vector(row_count, vector_count, values, weights, j, LANES, totals)
        j += LANES
    if j < column_count:
        add_weighted_vector(row_count, vector_count, values, weights, j, column_count - j, totals)
    for k in range(vector_count):
        for i in range(row_count):
            sums[k, i] += get_first_lane(horizontal_sum(totals[i * SUM_BLOCK_VECTORS + k]))


cdef inline void add_weighted_row_block(int row_count, const WeightedSums* product, Py_ssize_t row) noexcept nogil:
    """Add the products of `row_count` rows from `row` with all weight vectors."""
    cdef Py_ssize_t k = 0
    while k + SUM_BLOCK_VECTORS <= product.vector_count:
        add_weighted_block(row_count, SUM_BLOCK_VECTORS, product, row, k)
        k += SUM_BLOCK_VECTORS
    while k < product.vector_count:
        add_weighted_block(row_count, 1, product, row, k)
        k += 1


cdef void add_weighted_rows(const WeightedSums* product) noexcept nogil:
    """Add the sum over j of values[i, j] * weights[k, j] to sums[k, i]."""
    cdef Py_ssize_t row = 0
    while row + SUM_BLOCK_ROWS <= product.row_count:
        add_weighted_row_block(SUM_BLOCK_ROWS, product, row)
        row += SUM_BLOCK_ROWS
    while row < product.row_count:
        add_weighted_row_block(1, product, row)
        row += 1


cdef inline void add_weighted_column_block(int row_count, const WeightedSums* product, Py_ssize_t row) noexcept nogil:
    """Add the contributions of `row_count` rows from `row` to the sums of all columns, which are padded to vectors."""
    cdef Py_ssize_t column_count = product.column_count, j, k
    cdef const real[:, ::1] values = view_sum_values(product)
    cdef const real[:, ::1] weights = view_real_matrix(<const real*>product.weights, product.vector_count,
                                                       product.row_count, product.weight_stride)
    cdef real[:, ::1] sums = view_real_matrix(<real*>product.sums, product.vector_count, column_count,
                                              product.sum_stride)
    cdef vector row_weights[SUM_BLOCK_ROWS]
    cdef vector total
    cdef int i
    for k in range(weights.shape[0]):
        for i in range(row_count):
            row_weights[i] = broadcast(weights[k, row + i])
        j = 0
        while j < column_count:
            total = load(&sums[k, j])
            for i in range(row_count):
                total = multiply_add(load_prefix(&values[row + i, j], column_count - j), row_weights[i], total)
            store(&sums[k, j], total)
            j += LANES


cdef void add_weighted_columns(const WeightedSums* product) noexcept nogil:
    """Add the sum over i of values[i, j] * weights[k, i] to sums[k, j]."""
    cdef Py_ssize_t row = 0
    while row + SUM_BLOCK_ROWS <= product.row_count:
        add_weighted_column_block(SUM_BLOCK_ROWS, product, row)
        row += SUM_BLOCK_ROWS
    while row < product.row_count:
        add_weighted_column_block(1, product, row)
        row += 1
