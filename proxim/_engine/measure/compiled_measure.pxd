cimport cython

from proxim._engine.cpu cimport F32_KERNELS, F64_KERNELS
from proxim._kernels.interface cimport Kernels, MeasureParams

cdef enum:
    MAX_F32_FEATURES = 4096  # 32 blocks of 128 features; more roundings could exceed the documented error bound
    MAX_TILE_FEATURES = 131072  # with more features, padding the rows to whole SIMD groups takes too much memory

cdef struct ForeignFunction:  # a user's compiled function
    void* function
    void* data


@cython.final
cdef class CompiledMeasure:
    cdef MeasureParams params
    cdef ForeignFunction foreign
    cdef list retained_arrays  # the arrays to which `params` holds pointers
    cdef readonly bint allows_f32
    cdef readonly object kernel_spec
    cdef object __weakref__

    cdef const void* retain_array(self, array) except? NULL
    cdef bind_callback(self, function)


cdef double convert_callback_result(result) except? -1


cdef inline bint accepts_feature_count(const MeasureParams* params, Py_ssize_t feature_count) noexcept nogil:
    return feature_count >= max(params.min_shared, 1) and params.feature_count in (0, feature_count)


cdef inline void set_feature_count(MeasureParams* params, Py_ssize_t feature_count) noexcept nogil:
    """Set the fields that depend on `feature_count` in `params`, a copy of a compiled measure's parameters."""
    params.feature_count = feature_count
    if params.symbol_bits:
        params.packed_feature_count = (feature_count * params.symbol_bits + 63) // 64
    elif not params.feature_indices:
        params.packed_feature_count = feature_count
    if not params.by_precision[1].weights:
        params.by_precision[1].total_weight = feature_count if params.symbol_bits else params.packed_feature_count
        params.by_precision[0].total_weight = params.by_precision[1].total_weight
    if params.packed_feature_count > MAX_TILE_FEATURES:
        params.is_per_pair = True


cdef inline const Kernels* choose_kernels(const MeasureParams* params, bint allows_f32) noexcept nogil:
    if params.has_f32_result and allows_f32 and params.packed_feature_count <= MAX_F32_FEATURES:
        return F32_KERNELS
    return F64_KERNELS
