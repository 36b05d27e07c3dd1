# Accumulation of a tile's totals: selects the loop for each term, and fills one plane of totals per term.

cdef enum:
    MAX_SHORT_ROW_FEATURES = 8  # the maximum feature count for `sum_short_row`, which avoids the microkernel's setup


cdef void sum_all_pairs(Term term, LoopArguments* arguments) noexcept nogil:
    if is_integer_term(term):
        integer_kernels.sum_all_pairs(term, arguments)
    else:
        dispatch_term(term, AllPairsLoop(arguments))


cdef void sum_masked_pairs(Term term, LoopArguments* arguments) noexcept nogil:
    dispatch_term(term, MaskedPairsLoop(arguments))


cdef void sum_paired_rows(Term term, LoopArguments* arguments) noexcept nogil:
    if is_integer_term(term):
        integer_kernels.sum_paired_rows(term, arguments)
    else:
        dispatch_term(term, PairedRowsLoop(arguments))


cdef inline void sum_row_terms(TermCode term, const MeasureParams* params, const real* packed_rows,
                               Py_ssize_t row_count, bint skips_missing, real* totals) noexcept nogil:
    """Store the total of each packed row with itself. `totals` must be padded to a whole number of panels."""
    cdef LoopArguments arguments = LoopArguments(params, packed_rows, packed_rows, 1, row_count, 0, totals,
                                                 skips_missing, NO_EPILOGUE, NULL, 0, 0, 0)
    sum_paired_rows(<Term>term, &arguments)


cdef inline real[:, :, ::1] view_tile_totals(const Tile* tile) noexcept nogil:
    """Return the tile's totals, indexed as [plane, row of x, row of y]."""
    return view_real_planes(<real*>tile.totals, count_total_planes(tile.params), TILE_ROWS, tile.y.row_count,
                            <int>TILE_ROWS * tile.stride, tile.stride)


cdef inline Py_ssize_t get_result_row_count(const Tile* tile) noexcept nogil:
    return 1 if tile.is_paired else tile.x.row_count


cdef inline bint should_mask_missing(const Tile* tile) noexcept nogil:
    """Return whether the loops skip missing values. Otherwise NaN propagates, and the fallback recomputes the pair."""
    return ((tile.x.flags | tile.y.flags) & HAS_MISSING and tile.params.row_transform in (NO_TRANSFORM, CENTER, WRAP)
            and tile.params.terms[0] != MAX_SIGNED_DIFF)


cdef inline bint is_x_group_aligned(const Tile* tile) noexcept nogil:
    """Return whether the tile's first row of x is in the first lane of its group."""
    return <size_t>tile.x.values % sizeof(vector) == 0


cdef inline void sum_next_plane(TermInfo term, Operands operands, LoopArguments* arguments,
                                bint is_paired) noexcept nogil:
    arguments.totals += <int>TILE_ROWS * arguments.totals_stride
    arguments.covered_column_count = 0
    if is_paired:
        run_paired_loop(term, operands, arguments)
    else:
        run_all_pairs_loop(term, MASKED_PAIRS, operands, arguments)


cdef inline void sum_norm_planes(TermInfo term, LoopArguments* arguments, bint is_paired) noexcept nogil:
    sum_next_plane(term, X_AND_X, arguments, is_paired)
    sum_next_plane(term, Y_AND_Y, arguments, is_paired)
    if arguments.params.row_transform == CENTER:
        sum_next_plane(term, X_AND_ONE, arguments, is_paired)
        sum_next_plane(term, ONE_AND_Y, arguments, is_paired)


cdef void sum_masked_norms(LoopArguments* arguments, bint is_paired) noexcept nogil:
    """Fill the planes for the norms and means of both rows, over the features that are non-missing in both."""
    if arguments.params.row_term == PRODUCT:
        sum_norm_planes(get_term_info(PRODUCT), arguments, is_paired)
    else:
        sum_norm_planes(get_term_info(WEIGHTED_PRODUCT), arguments, is_paired)


cdef int sum_cross_entropy(LoopArguments* arguments) noexcept nogil:
    """Compute CROSS_ENTROPY as a PRODUCT, by exponentiating the rows of x once per tile. Return a status."""
    cdef Py_ssize_t feature_count = arguments.params.packed_feature_count, group, k
    cdef real* buffer = <real*>calloc(max(1, <int>TILE_ROWS // <int>LANES) * feature_count, sizeof(vector))
    cdef const real* original_x = arguments.x
    cdef const real[:, :, ::1] logarithms = view_packed_rows(original_x, arguments.x_row_count, feature_count)
    cdef real[:, :, ::1] probabilities = view_packed_rows(buffer, TILE_ROWS, feature_count)
    if not buffer:
        return NO_MEMORY
    for group in range(logarithms.shape[0]):
        for k in range(feature_count):
            store(&probabilities[group, k, 0], vector_exp2(load(&logarithms[group, k, 0])))
    arguments.x = buffer
    sum_all_pairs(PRODUCT, arguments)
    arguments.x = original_x
    free(buffer)
    return 0


cdef inline void store_remaining_totals(const LoopArguments* arguments, Py_ssize_t row_count) noexcept nogil:
    """Store the totals of the columns that the interleaved epilogue has not covered."""
    cdef const real[:, ::1] totals = view_loop_totals(arguments, row_count)
    cdef real[:, ::1] target = view_loop_target(arguments)
    cdef Py_ssize_t start = arguments.covered_column_count, i
    for i in range(row_count):
        store_totals(arguments.epilogue, totals, target, i, start, target.shape[1] - start)


cdef void accumulate_with_epilogue(Tile* tile, Epilogue epilogue, void* target, Py_ssize_t target_stride,
                                   Py_ssize_t target_item_size) noexcept nogil:
    """Fill one plane of totals per term and, if missing values are skipped, one with the non-missing weight."""
    cdef const MeasureParams* params = tile.params
    cdef LoopArguments arguments = LoopArguments(
        params, <const real*>tile.x.values, <const real*>tile.y.values, tile.x.row_count, tile.y.row_count, tile.stride,
        <real*>tile.totals, should_mask_missing(tile), epilogue, <char*>target, target_stride, target_item_size, 0)
    cdef bint stores_results = epilogue == STORE_TOTALS or epilogue == STORE_SQUARE_ROOTS
    cdef Term term
    cdef int plane
    for plane in range(params.term_count + arguments.has_missing):
        term = <Term>params.terms[plane] if plane < params.term_count else WEIGHT
        arguments.totals = <real*>tile.totals + plane * <int>TILE_ROWS * tile.stride
        arguments.covered_column_count = 0
        if tile.is_paired:
            sum_paired_rows(term, &arguments)
        elif term == WEIGHT and not params.by_precision[<int>IS_F64].weights and 3 * tile.x.row_count > TILE_ROWS:
            integer_kernels.count_non_missing_features(&arguments)
        elif arguments.has_missing:
            sum_masked_pairs(term, &arguments)
        elif IS_F64 and term == CROSS_ENTROPY and is_x_group_aligned(tile) and not params.is_swapped:
            tile.status |= sum_cross_entropy(&arguments)
        else:
            if IS_F64 and term == SHARED_BITS and not stores_results:
                arguments.covered_column_count = integer_kernels.count_sparse_shared_bits(&arguments)
            sum_all_pairs(term, &arguments)
    if arguments.has_missing and params.row_term != NO_TERM:
        sum_masked_norms(&arguments, tile.is_paired)
    if stores_results:
        store_remaining_totals(&arguments, get_result_row_count(tile))


cdef inline void sum_short_row(Term term, const Tile* tile) noexcept nogil:
    """Compute the unweighted totals of the tile's only row of x, without blocking."""
    cdef Py_ssize_t feature_count = tile.params.packed_feature_count, group, k
    cdef const real[:, :, ::1] x = view_packed_rows(<const real*>tile.x.values, 1, feature_count)
    cdef const real[:, :, ::1] y = view_packed_rows(<const real*>tile.y.values, tile.y.row_count, feature_count)
    cdef real[::1] totals = view_reals(<real*>tile.totals, tile.y.row_count)
    cdef FeatureParams feature
    cdef vector total
    feature.weight = broadcast_constant(1)
    for group in range(y.shape[0]):
        total = broadcast_constant(0)
        for k in range(feature_count):
            total = add_inline_term(term, total, broadcast(x[0, k, 0]), load(&y[group, k, 0]), feature)
        store(&totals[group * <int>LANES], total)


cdef void accumulate_terms(Tile* tile) noexcept nogil:
    """Fill the tile's totals. A k-d tree query passes one short row at a time, which has a fast path."""
    cdef const MeasureParams* params = tile.params
    cdef bint is_short_row = (tile.x.row_count == 1 and params.packed_feature_count <= MAX_SHORT_ROW_FEATURES
                              and params.term_count == 1 and not tile.is_paired
                              and not params.by_precision[<int>IS_F64].weights and not should_mask_missing(tile))
    if is_short_row and params.terms[0] == SQUARED_DIFF:
        sum_short_row(SQUARED_DIFF, tile)
    elif is_short_row and params.terms[0] == ABSOLUTE_DIFF:
        sum_short_row(ABSOLUTE_DIFF, tile)
    else:
        accumulate_with_epilogue(tile, NO_EPILOGUE, NULL, 0, 0)
