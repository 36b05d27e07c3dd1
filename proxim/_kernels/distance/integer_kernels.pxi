# The table of the kernels that depend on a target's integer instructions.
#
# A target such as avx2_vnni adds only integer instructions to its base target. Its module contains only this table,
# which replaces that of the base module at import. Other code must therefore read these entries from the table.

cdef struct IntegerKernels:
    int code_step, max_code, code_offset  # CODE_STEP, MAX_CODE and CODE_OFFSET of simd/vector.h
    void (*sum_all_pairs)(Term, LoopArguments*) noexcept nogil
    void (*count_non_missing_features)(const LoopArguments*) noexcept nogil
    # float64 only
    void (*sum_paired_rows)(Term, LoopArguments*) noexcept nogil
    double (*sum_single_pair)(Term, const MeasureParams*, const real* x, const real* y) noexcept nogil
    Py_ssize_t (*count_sparse_shared_bits)(const LoopArguments*) noexcept nogil
    bint (*make_int8_params)(const MeasureParams*, const RawRows*, const RawRows*, MeasureParams*) noexcept nogil
    void (*pack_int8_rows)(const MeasureParams*, const PackedBlock*) noexcept nogil

cdef IntegerKernels integer_kernels


cdef void sum_all_integer_pairs(Term term, LoopArguments* arguments) noexcept nogil:
    dispatch_integer_term(term, AllPairsLoop(arguments))


cdef void sum_paired_integer_rows(Term term, LoopArguments* arguments) noexcept nogil:
    dispatch_integer_term(term, PairedRowsLoop(arguments))


cdef double sum_single_integer_pair(Term term, const MeasureParams* params, const real* x,
                                    const real* y) noexcept nogil:
    cdef real total = NAN
    dispatch_integer_term(term, SinglePairLoop(params, x, y, &total))
    return total


cdef void fill_integer_kernels() noexcept:
    integer_kernels.code_step = CODE_STEP
    integer_kernels.max_code = MAX_CODE
    integer_kernels.code_offset = CODE_OFFSET
    integer_kernels.sum_all_pairs = sum_all_integer_pairs
    integer_kernels.count_non_missing_features = count_non_missing_features
    if IS_F64:
        integer_kernels.sum_paired_rows = sum_paired_integer_rows
        integer_kernels.sum_single_pair = sum_single_integer_pair
        integer_kernels.count_sparse_shared_bits = count_sparse_shared_bits
        integer_kernels.make_int8_params = make_int8_params
        integer_kernels.pack_int8_rows = pack_int8_rows
