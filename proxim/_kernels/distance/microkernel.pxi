# The microkernel: the register-blocked loop over features, as in a BLAS matrix multiplication.
#
# Each SIMD lane holds one pair, and features are summed in order, in blocks of FEATURE_BLOCK_SIZE. A pair's result is
# therefore bit-identical wherever it is computed. Packed rows are indexed as [group, feature, lane], and totals as
# [row of x, row of y].

cdef enum Loop:
    ALL_PAIRS
    MASKED_PAIRS  # all pairs, skipping the features that are missing in either row
    PAIRED_ROWS

cdef enum Operands:  # the term's two inputs; all but X_AND_Y compute norms and means over the non-missing features
    X_AND_Y
    X_AND_X
    Y_AND_Y
    X_AND_ONE
    ONE_AND_Y

cdef enum Epilogue:  # work on the previous panel's totals, interleaved with the current panel's loop over features
    NO_EPILOGUE
    PREFETCH_TARGET  # prefetches the memory that the postprocess will write
    STORE_TOTALS
    STORE_SQUARE_ROOTS

cdef struct LoopArguments:  # addresses and sizes, which each loop wraps in views once
    const MeasureParams* params
    const real* x
    const real* y
    Py_ssize_t x_row_count, y_row_count, totals_stride
    real* totals
    bint has_missing
    Epilogue epilogue
    char* target
    Py_ssize_t target_stride, target_item_size  # in bytes
    # The number of leading columns whose totals are computed (on entry), or stored by the epilogue (on exit).
    Py_ssize_t covered_column_count

cdef struct MicrokernelShape:  # compile-time constants, so that C unrolls the loops and keeps the totals in registers
    TermInfo term
    Loop loop
    Operands operands
    int row_count, vector_count  # the number of rows of x, and of vectors of y

cdef struct Accumulators:
    vector totals[TILE_ROWS][TILE_VECTORS]
    int_vector counts[TILE_ROWS][TILE_VECTORS]  # replaces `totals` for an integer term
    mask unmasked_lanes  # all lanes if the rows have no missing values, otherwise none

cdef real ONES[FEATURE_BLOCK_SIZE * LANES]
for _index in range(FEATURE_BLOCK_SIZE * <int>LANES):
    ONES[_index] = 1


cdef inline const real[::1] view_factors(const void* factors, Py_ssize_t start, Py_ssize_t length) noexcept nogil:
    """Return factors[start:start + length], or ones if `factors` is NULL. `length` is at most that of ONES."""
    return view_reals(<const real*>factors + start if factors else &ONES[0], length)


cdef inline real[:, ::1] view_loop_totals(const LoopArguments* arguments, Py_ssize_t row_count) noexcept nogil:
    """Return the totals, including the padding that the last panel writes after the last column."""
    return view_real_matrix(arguments.totals, row_count, arguments.y_row_count + <int>TILE_VECTORS * <int>LANES - 1,
                            arguments.totals_stride)


cdef inline real[:, ::1] view_loop_target(const LoopArguments* arguments) noexcept nogil:
    return view_real_rows(arguments.target, arguments.x_row_count, arguments.y_row_count, arguments.target_stride)


cdef inline void store_totals(Epilogue epilogue, const real[:, ::1] totals, real[:, ::1] target, Py_ssize_t i,
                              Py_ssize_t start, Py_ssize_t column_count) noexcept nogil:
    """Copy `column_count` totals of row `i`, or their square roots, to `target`, beginning at column `start`."""
    cdef Py_ssize_t j = 0
    cdef vector value
    while j < column_count:
        value = load(&totals[i, start + j])
        if epilogue == STORE_SQUARE_ROOTS:
            value = vector_sqrt(value)
        store_prefix(&target[i, start + j], value, column_count - j)
        j += LANES


cdef inline void prefetch_target(const LoopArguments* arguments, Py_ssize_t i, Py_ssize_t j,
                                 int vector_count) noexcept nogil:
    """Prefetch the target from (i, j) on. This computes raw addresses, since they may be past the end of the row."""
    cdef int vector_index
    if arguments.epilogue:
        for vector_index in range(vector_count):
            prefetch(arguments.target + i * arguments.target_stride + (j + vector_index * <int>LANES)
                     * arguments.target_item_size)


cdef inline void run_epilogue(const LoopArguments* arguments, const real[:, ::1] totals, real[:, ::1] target,
                              Py_ssize_t i, Py_ssize_t j, int vector_count) noexcept nogil:
    """Run the epilogue on row `i` of the panel at column `j`.

    The latency of its square roots and cache misses overlaps with the multiply-adds of the next panel.
    """
    if arguments.epilogue == PREFETCH_TARGET:
        prefetch_target(arguments, i, j, vector_count)
        return
    prefetch_target(arguments, i, j + 2 * vector_count * <int>LANES, vector_count)
    if arguments.epilogue == STORE_SQUARE_ROOTS:
        store_totals(STORE_SQUARE_ROOTS, totals, target, i, j, vector_count * <int>LANES)
    else:
        store_totals(STORE_TOTALS, totals, target, i, j, vector_count * <int>LANES)


cdef inline vector get_left_operand(Operands operands, vector x, vector y) noexcept nogil:
    return y if operands == Y_AND_Y else broadcast_constant(1) if operands == ONE_AND_Y else x


cdef inline vector get_right_operand(Operands operands, vector x, vector y) noexcept nogil:
    return x if operands == X_AND_X else broadcast_constant(1) if operands == X_AND_ONE else y


cdef inline vector update_total(MicrokernelShape shape, vector total, vector x, vector y, FeatureParams feature,
                                mask unmasked_lanes) noexcept nogil:
    """Return `total` with one feature added, except in the lanes where the loop skips a missing value."""
    cdef vector zero = broadcast_constant(0), updated
    if shape.loop == MASKED_PAIRS and shape.term.code in (SQUARED_DIFF, WEIGHTED_SQUARED_DIFF, SCALED_SQUARED_DIFF,
                                                          ABSOLUTE_DIFF):
        # A difference of 0 leaves the total unchanged, and is cheaper than a blend of two totals.
        return add_inline_term(shape.term.code, total, select_lanes(ordered(x - y, x - y), x - y, zero), zero, feature)
    if shape.row_count == 1 and shape.term.flags & LONG_FORMULA:
        updated = add_long_term(shape.term.code, total, x, y, feature)
    else:
        updated = add_inline_term(shape.term.code, total, get_left_operand(shape.operands, x, y),
                                  get_right_operand(shape.operands, x, y), feature)
    if shape.loop == ALL_PAIRS or shape.term.code == WEIGHT or not supports_missing(shape.term):
        return updated
    return select_lanes(ordered(x, y) if shape.loop == MASKED_PAIRS else ordered(x, y) | unmasked_lanes, updated, total)


cdef inline void accumulate_feature(MicrokernelShape shape, Accumulators* accumulators, Panel x, Panel y,
                                    Py_ssize_t byte_offset, FeatureParams feature) noexcept nogil:
    """Add the feature at `byte_offset` in each group to every pair, as an outer product of x and y."""
    cdef Py_ssize_t k = get_feature_index(byte_offset), reload_offset = byte_offset
    cdef vector x_value, y_value
    cdef int i, j, x_group, x_lane
    for i in range(shape.row_count):
        x_group, x_lane = i // <int>LANES, i % <int>LANES
        # With 16 registers, a temporary needs the register of the third y vector, so each row reloads that vector.
        if REGISTER_COUNT == 16 and (shape.term.code == SQUARED_DIFF
                                     or (shape.term.code == BYTE_PRODUCT and WIDENS_BYTES)):
            reload_offset = make_opaque(reload_offset)
        for j in range(shape.vector_count):
            if shape.loop == PAIRED_ROWS:
                x_value = load(&x[j, k, 0])
            elif shape.term.flags & INTEGER_FORMULA:
                x_value = broadcast_bits(&x[x_group, k, x_lane])
            else:
                x_value = broadcast(x[x_group, k, x_lane])
            y_value = load(&y[j, get_feature_index(reload_offset) if j == 2 else k, 0])
            if shape.term.code == CODE_PRODUCT:
                accumulators.counts[i][j] = add_code_products(
                    accumulators.counts[i][j],
                    as_int_vector(y_value), as_int_vector(broadcast_code(&x[x_group, k, x_lane])),
                    as_int_vector(load(&y[j, k + <int>CODE_STEP - 1, 0])),
                    as_int_vector(broadcast_code(&x[x_group, k + <int>CODE_STEP - 1, x_lane])))
            elif shape.term.flags & INTEGER_FORMULA:
                accumulators.counts[i][j] = add_integer_term(shape.term.code, accumulators.counts[i][j],
                                                             as_int_vector(x_value), as_int_vector(y_value))
            else:
                accumulators.totals[i][j] = update_total(shape, accumulators.totals[i][j], x_value, y_value, feature,
                                                         accumulators.unmasked_lanes)


cdef inline void clear_accumulators(MicrokernelShape shape, Accumulators* accumulators) noexcept nogil:
    cdef int i, j
    for i in range(shape.row_count):
        for j in range(shape.vector_count):
            accumulators.totals[i][j] = broadcast_constant(0)
            accumulators.counts[i][j] = as_int_vector(broadcast_constant(0))


cdef inline void store_accumulators(MicrokernelShape shape, const Accumulators* accumulators, Panel x, Panel y,
                                    real[:, ::1] totals, Py_ssize_t row, Py_ssize_t column, real product_factor,
                                    bint is_first_block) noexcept nogil:
    """Store one block's totals from (row, column) on, combined with those of the earlier blocks."""
    cdef Py_ssize_t feature_count = y.shape[1]
    cdef vector total, addend
    cdef int i, j
    for i in range(shape.row_count):
        for j in range(shape.vector_count):
            if shape.term.flags & INTEGER_FORMULA:
                total = convert_integer_total(shape.term, accumulators.counts[i][j])
            else:
                total = accumulators.totals[i][j]
            if shape.term.code == BYTE_PRODUCT:  # each row ends with its constants as x and as y; see packing/int8.pxi
                if not is_first_block:
                    addend = load(&totals[row + i, column + j * <int>LANES])
                elif shape.loop == PAIRED_ROWS:
                    addend = load(&y[j, feature_count - 1, 0]) + load(&x[j, feature_count - 2, 0])
                else:
                    addend = (load(&y[j, feature_count - 1, 0])
                              + broadcast(x[i // <int>LANES, feature_count - 2, i % <int>LANES]))
                total = multiply_add(total, broadcast(product_factor), addend)
            elif not is_first_block:
                total = combine_totals(shape.term, load(&totals[row + i, column + j * <int>LANES]), total)
            store(&totals[row + i, column + j * <int>LANES], total)


cdef inline int get_unroll_factor(MicrokernelShape shape) noexcept nogil:
    """Return the number of features per iteration of the innermost loop."""
    if shape.row_count == 1:  # the divider is the bottleneck, so every third feature uses a reciprocal instead
        return 3 if IS_F64 and HAS_ESTIMATE and shape.term.flags & DIVIDES else 1
    # The exit of a loop of 128 iterations is mispredicted, and short iterations do not hide that cost.
    return 2 if REGISTER_COUNT == 16 and shape.vector_count == 3 and shape.loop == ALL_PAIRS else 1


cdef inline void locate_panel(const real[:, :, ::1] rows, Py_ssize_t group, Py_ssize_t lane, int group_count,
                              char** addresses) noexcept nogil:
    """Store the addresses of `group_count` groups from `group` on. Out-of-range groups alias the first group."""
    cdef int n
    for n in range(group_count):
        addresses[n] = make_opaque_address(&rows[group + n if group + n < rows.shape[0] else group, 0, lane])


cdef inline void run_microkernel(MicrokernelShape shape, const LoopArguments* arguments, const real[:, :, ::1] x,
                                 const real[:, :, ::1] y, real[:, ::1] totals, real[:, ::1] target, Py_ssize_t row,
                                 Py_ssize_t group, Py_ssize_t epilogue_row_count) noexcept nogil:
    """Compute the totals of the rows of `x` from `row` on with the panel of `y` that starts at `group`.

    The epilogue runs on `epilogue_row_count` rows of the previous panel.
    """
    cdef const MeasureParams* params = arguments.params
    cdef const PrecisionParams* factors = &params.by_precision[<int>IS_F64]
    cdef Py_ssize_t feature_count = y.shape[1] - (<int>CORRECTION_WORD_COUNT if shape.term.code == BYTE_PRODUCT else 0)
    cdef Py_ssize_t epilogue_interval = max(1, min(feature_count, 4 * <int>TILE_ROWS) // <int>TILE_ROWS)  # in features
    cdef Py_ssize_t column = group * <int>LANES, previous_column = column - shape.vector_count * <int>LANES
    cdef Py_ssize_t start = 0, stop, k, epilogue_row = 0
    # The loop counter is the feature's byte offset in a group, so that one register indexes all groups of x and y.
    cdef Py_ssize_t byte_offset, pause_offset, vector_size = sizeof(vector)
    cdef Py_ssize_t byte_step = vector_size * (<int>CODE_STEP if shape.term.code == CODE_PRODUCT else 1)
    cdef real product_factor = get_product_factor(params) if shape.term.code == BYTE_PRODUCT else 1
    cdef const real[::1] weights = view_reals(NULL, 0), scales = view_reals(NULL, 0)
    cdef Accumulators accumulators
    cdef FeatureParams feature
    cdef char* x_addresses[TILE_ROWS]
    cdef char* y_addresses[TILE_VECTORS]
    cdef int x_group_count = (shape.vector_count if shape.loop == PAIRED_ROWS
                              else (shape.row_count + <int>LANES - 1) // <int>LANES)
    cdef Panel x_panel = view_panel(x_addresses, x_group_count, x.shape[1])
    cdef Panel y_panel = view_panel(y_addresses, shape.vector_count, y.shape[1])
    cdef int phase
    locate_panel(y, group, 0, shape.vector_count, y_addresses)
    if shape.loop == PAIRED_ROWS:
        locate_panel(x, group, 0, x_group_count, x_addresses)
    else:
        locate_panel(x, <size_t>row // <int>LANES, <size_t>row % <int>LANES, x_group_count, x_addresses)
    accumulators.unmasked_lanes = mask_first_lanes(0 if arguments.has_missing else <int>LANES)
    feature.p, feature.constants, feature.is_swapped = params.p, params.constants, params.is_swapped
    while start < feature_count:
        # One block of features is summed in registers, and then added to the earlier blocks.
        stop = min(feature_count, start + get_block_size(shape.term))
        weights = view_factors(factors.weights, start, stop - start)
        scales = view_factors(<const void*>params.constants if shape.term.flags & PERIODIC else factors.scales, start,
                              stop - start)
        k, byte_offset = 0, start * vector_size
        clear_accumulators(shape, &accumulators)
        while True:
            pause_offset = stop * vector_size
            if epilogue_row < epilogue_row_count:
                run_epilogue(arguments, totals, target, epilogue_row, previous_column, shape.vector_count)
                epilogue_row += 1
                pause_offset = min(pause_offset, byte_offset + epilogue_interval * vector_size)
            while True:
                for phase in range(get_unroll_factor(shape)):
                    feature.weight, feature.scale = broadcast(weights[k]), broadcast(scales[k])
                    feature.uses_reciprocal = phase == 2
                    accumulate_feature(shape, &accumulators, x_panel, y_panel, byte_offset, feature)
                    k, byte_offset = k + 1, make_opaque(byte_offset + byte_step)
                    if very_unlikely(byte_offset == pause_offset):
                        break
                if very_unlikely(byte_offset == pause_offset):
                    break
            if byte_offset == stop * vector_size:
                break
        if start:  # `is_first_block` is a constant in each call, so that the stores do not branch
            store_accumulators(shape, &accumulators, x_panel, y_panel, totals, row, column, product_factor, False)
        else:
            store_accumulators(shape, &accumulators, x_panel, y_panel, totals, row, column, product_factor, True)
        start = stop
    while epilogue_row < epilogue_row_count:  # there were too few features to interleave all rows
        run_epilogue(arguments, totals, target, epilogue_row, previous_column, shape.vector_count)
        epilogue_row += 1


cdef inline void run_all_pairs_loop(TermInfo term, Loop loop, Operands operands,
                                    LoopArguments* arguments) noexcept nogil:
    """Compute the totals of up to TILE_ROWS rows of x with all rows of y, and set `covered_column_count`."""
    cdef LoopArguments local = arguments[0]  # a copy, which the stores cannot alias
    cdef bint uses_full_tile = not term.flags & LONG_FORMULA and 3 * local.x_row_count > TILE_ROWS
    cdef Py_ssize_t row_count = <int>TILE_ROWS if uses_full_tile else local.x_row_count
    cdef const real[:, :, ::1] x = view_packed_rows(local.x, row_count, local.params.packed_feature_count)
    cdef const real[:, :, ::1] y = view_packed_rows(local.y, local.y_row_count, local.params.packed_feature_count)
    cdef real[:, ::1] totals = view_loop_totals(&local, row_count), target = view_loop_target(&local)
    cdef Py_ssize_t group = <size_t>local.covered_column_count // <int>LANES, covered_group_count = 0, i
    cdef int vector_count
    if uses_full_tile:
        vector_count = get_vector_count(term)
        while group + (1 if loop == MASKED_PAIRS else vector_count) <= y.shape[0]:
            run_microkernel(MicrokernelShape(term, loop, operands, TILE_ROWS, vector_count), &local, x, y, totals,
                            target, 0, group, local.x_row_count if group and local.epilogue else 0)
            covered_group_count = group
            group += vector_count
        while loop == ALL_PAIRS and group < y.shape[0]:
            run_microkernel(MicrokernelShape(term, loop, operands, TILE_ROWS, 1), &local, x, y, totals, target, 0,
                            group, 0)
            group += 1
    else:
        vector_count = get_row_vector_count(term)
        while group < y.shape[0]:
            for i in range(local.x_row_count):
                prefetch_target(&local, i, group * <int>LANES, vector_count)
                run_microkernel(MicrokernelShape(term, loop, operands, 1, vector_count), &local, x, y, totals, target,
                                i, group, 0)
            group += vector_count
    arguments.covered_column_count = covered_group_count * <int>LANES


cdef inline void run_paired_loop(TermInfo term, Operands operands, const LoopArguments* arguments) noexcept nogil:
    """Compute the total of each row of x with the row of y that has the same index."""
    cdef Py_ssize_t feature_count = arguments.params.packed_feature_count, group = 0
    cdef const real[:, :, ::1] x = view_packed_rows(arguments.x, arguments.y_row_count, feature_count)
    cdef const real[:, :, ::1] y = view_packed_rows(arguments.y, arguments.y_row_count, feature_count)
    cdef real[:, ::1] totals = view_loop_totals(arguments, 1)
    cdef int vector_count = get_row_vector_count(term)
    while group < y.shape[0]:
        run_microkernel(MicrokernelShape(term, PAIRED_ROWS, operands, 1, vector_count), arguments, x, y, totals, totals,
                        0, group, 0)
        group += vector_count
