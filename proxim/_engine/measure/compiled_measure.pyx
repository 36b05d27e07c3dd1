"""Converts a KernelSpec to MeasureParams, the struct that the kernels read without the GIL."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t

from proxim._kernels.interface cimport FEATURE_BLOCK_SIZE, WHITENING_ROWS, Callback, ConversionStep, PrecisionParams

import numpy as np

cnp.import_array()

ctypedef double (*PairFunction)(const double*, const double*, Py_ssize_t) noexcept nogil
ctypedef double (*PairFunctionWithData)(const double*, const double*, Py_ssize_t, void*) noexcept nogil

cdef object CONVERSION_STEP_DTYPE = np.dtype("i4,f8,f8,f8", align=True)


cdef int call_compiled_function(const void* context, const double* x, const double* y, Py_ssize_t feature_count,
                                double* value) noexcept nogil:
    value[0] = (<PairFunction>(<const ForeignFunction*>context).function)(x, y, feature_count)
    return 0


cdef int call_compiled_function_with_data(const void* context, const double* x, const double* y,
                                          Py_ssize_t feature_count, double* value) noexcept nogil:
    cdef const ForeignFunction* foreign = <const ForeignFunction*>context
    value[0] = (<PairFunctionWithData>foreign.function)(x, y, feature_count, foreign.data)
    return 0


cdef object copy_row(const double* row, cnp.npy_intp feature_count):
    return cnp.PyArray_Copy(cnp.PyArray_SimpleNewFromData(1, &feature_count, cnp.NPY_FLOAT64, <void*>row))


cdef int call_python_function(const void* context, const double* x, const double* y, Py_ssize_t feature_count,
                              double* value) except -1 with gil:
    value[0] = convert_callback_result((<object>context)(copy_row(x, feature_count), copy_row(y, feature_count)))
    return 0


cdef double convert_callback_result(result) except? -1:
    try:
        return result
    except TypeError:
        raise TypeError(f"the measure's function must return one number, not {result!r:.60}") from None


cdef double sum_weights(const cython.floating[::1] weights) noexcept:
    """Sum `weights` in the microkernel's order, so that a pair without missing values accumulates the same total."""
    cdef cython.floating total = 0, block_total = 0
    cdef Py_ssize_t k
    for k in range(weights.shape[0]):
        block_total += weights[k]
        if k % FEATURE_BLOCK_SIZE == FEATURE_BLOCK_SIZE - 1:
            total += block_total
            block_total = 0
    return total + block_total


cdef object to_contiguous_array(values, dtype):
    return None if values is None else np.ascontiguousarray(values, dtype)


cdef int copy_scalar_fields(spec, MeasureParams* params) except -1:
    cdef Py_ssize_t n
    params.term_count = len(spec.terms)
    for n in range(params.term_count):
        params.terms[n] = spec.terms[n]
    params.row_term = spec.row_term
    params.postprocess = spec.postprocess
    params.fallback = spec.fallback
    params.row_transform = spec.row_transform
    params.domain = spec.domain
    params.missing_policy = spec.missing_policy
    params.traits = spec.traits
    params.symbol_bits = spec.symbol_bits
    params.min_shared = spec.min_shared
    params.p = spec.p
    params.min_value, params.max_value = spec.bounds
    params.is_complement = spec.complement
    params.is_swapped = spec.swapped
    params.feature_count = spec.feature_count or 0
    params.packed_feature_count = params.feature_count if spec.feature_indices is None else len(spec.feature_indices)
    return 0


cdef int set_precision_params(CompiledMeasure measure, bint is_f64, guards) except -1:
    """Fill `measure.params.by_precision[is_f64]`. `guards` is (min_total, min_magnitude, max_magnitude)."""
    cdef PrecisionParams* params = &measure.params.by_precision[is_f64]
    dtype = float if is_f64 else np.float32
    weights = to_contiguous_array(measure.kernel_spec.weights, dtype)
    params.weights = measure.retain_array(weights)
    params.scales = measure.retain_array(to_contiguous_array(measure.kernel_spec.scales, dtype))
    params.min_total, params.min_magnitude, params.max_magnitude = guards
    if weights is not None:
        params.total_weight = sum_weights[double](weights) if is_f64 else sum_weights[float](weights)
    return 0


cdef int set_array_fields(CompiledMeasure measure) except -1:
    """Set the pointers in `measure.params` that do not depend on the precision."""
    cdef MeasureParams* params = &measure.params
    spec = measure.kernel_spec
    params.feature_indices = <const int64_t*>measure.retain_array(to_contiguous_array(spec.feature_indices, np.int64))
    params.ratio = <const double*>measure.retain_array(to_contiguous_array(spec.ratio, float))
    params.origin = <const double*>measure.retain_array(to_contiguous_array(spec.origin, float))
    params.constants = <const double*>measure.retain_array(to_contiguous_array(spec.constants, float))
    params.imputation = <const double*>measure.retain_array(to_contiguous_array(spec.imputation, float))
    if spec.whitening is not None:
        # Rows of zeros replace the directions of the null space, and pad the last group of WHITENING_ROWS rows.
        padded = np.zeros((params.packed_feature_count + WHITENING_ROWS, params.packed_feature_count))
        padded[:len(spec.whitening)] = spec.whitening
        params.whitening = <const double*>measure.retain_array(padded)
    if spec.conversions:
        conversions = np.array([*spec.conversions], CONVERSION_STEP_DTYPE)
        params.conversions = <const ConversionStep*>measure.retain_array(conversions)
        params.conversion_count = len(spec.conversions)
    return 0


@cython.final
cdef class CompiledMeasure:
    """The owner of a MeasureParams struct and of its arrays. Create one with KernelSpec.compile."""

    def __init__(self, kernel_spec, int term_cost, bint needs_scan, f64_guards, f32_guards):
        self.kernel_spec = kernel_spec
        self.retained_arrays = []
        self.allows_f32 = f32_guards is not None
        self.params.term_cost = term_cost
        self.params.needs_scan = needs_scan
        copy_scalar_fields(kernel_spec, &self.params)
        set_array_fields(self)
        set_precision_params(self, True, f64_guards)
        if self.allows_f32:
            set_precision_params(self, False, f32_guards)
        if kernel_spec.function is not None:
            self.bind_callback(kernel_spec.function)

    cdef const void* retain_array(self, array) except? NULL:
        """Keep a reference to `array`, and return the address of its data, or NULL if it is None."""
        if array is None:
            return NULL
        self.retained_arrays.append(array)
        return cnp.PyArray_DATA(array)

    cdef bind_callback(self, function):
        """Compute each pair with `function`: a Python callable, or (function address, user data address or None)."""
        self.params.is_per_pair = True
        if callable(function):
            self.params.callback = <Callback>call_python_function
            self.params.context = <void*>function
            return
        function_address, data_address = function
        self.foreign = ForeignFunction(<void*><size_t>function_address, <void*><size_t>(data_address or 0))
        self.params.callback = call_compiled_function if data_address is None else call_compiled_function_with_data
        self.params.context = &self.foreign
