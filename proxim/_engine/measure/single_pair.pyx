"""The evaluation of a measure on one pair of rows.

Acquiring a memoryview takes longer than computing a short pair, so this module reads arrays through NumPy's C API, and
measures are called through the vectorcall protocol.
"""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport NAN

from proxim._engine.cpu cimport F64_KERNELS
from proxim._engine.executor cimport execute_problem
from proxim._engine.measure.compiled_measure cimport CompiledMeasure, accepts_feature_count, set_feature_count
from proxim._engine.support.memory cimport Matrix
from proxim._engine.reductions.matrix cimport MatrixReduction, make_matrix_reduction
from proxim._engine.sources.source cimport EncodedDataset, Source, get_storage, make_source
from proxim._engine.types cimport PAIRED, Problem, make_problem
from proxim._engine.parallel cimport Worker, check_status, make_worker
from proxim._kernels.interface cimport FLOAT64, NATIVE, NEEDS_GIL, PAIR_USES_TILE, SPARSE, Storage

cnp.import_array()

cdef enum:
    MIN_NOGIL_FEATURES = 4096  # From this feature count on, a pair takes longer than releasing the GIL.

cdef extern from "Python.h":
    ctypedef object (*vectorcallfunc)(object, PyObject**, size_t, PyObject*)
    ctypedef struct CallableType "PyTypeObject":
        unsigned long tp_flags
        Py_ssize_t tp_vectorcall_offset
    unsigned long Py_TPFLAGS_HAVE_VECTORCALL
    Py_ssize_t PyVectorcall_NARGS(size_t)


cdef int compute_pair_as_tile(const MeasureParams* params, Source x, Source y, double* value) noexcept nogil:
    """Compute the pair as a matrix of one entry, store it in `value`, and return a status."""
    cdef Problem problem = make_problem(params, F64_KERNELS, &x, &y, PAIRED)
    cdef Matrix out = Matrix(<char*>value, 1, 1, 0, sizeof(double), sizeof(double))
    cdef MatrixReduction matrix = make_matrix_reduction(&problem, out)
    cdef Worker worker = make_worker(NULL)
    return execute_problem(&problem, &matrix.reduction, &worker)


cdef inline double evaluate_pair(const MeasureParams* original_params, const RawRows* x, const RawRows* y,
                                 Py_ssize_t feature_count, int* status) noexcept nogil:
    cdef MeasureParams params = original_params[0]
    cdef double value = NAN
    set_feature_count(&params, feature_count)
    if params.traits & PAIR_USES_TILE:
        status[0] = compute_pair_as_tile(&params, make_source(x[0]), make_source(y[0]), &value)
        return value
    value = F64_KERNELS.compute_pair(&params, x, 0, y, 0, False, status)
    if params.conversion_count:
        F64_KERNELS.apply_conversions(&params, &value, 1)
    return value


cdef double compute_single_pair(const MeasureParams* params, const RawRows* x, const RawRows* y,
                                Py_ssize_t feature_count, int* status) noexcept nogil:
    """Return the value of the first rows of `x` and `y`. `params` must accept `feature_count`."""
    return evaluate_pair(params, x, y, feature_count, status)


cdef inline double evaluate_pair_from_python(const MeasureParams* params, const RawRows* x, const RawRows* y,
                                             Py_ssize_t feature_count, int* status) noexcept:
    if feature_count < MIN_NOGIL_FEATURES:
        return evaluate_pair(params, x, y, feature_count, status)
    with nogil:
        return compute_single_pair(params, x, y, feature_count, status)


cdef inline bint read_vector(object vector, RawRows* rows, Py_ssize_t* feature_count) noexcept:
    """Set `rows` and `feature_count`, and return True, if the kernels can read `vector` without a conversion."""
    if (not cnp.PyArray_CheckExact(vector) or cnp.PyArray_NDIM(<cnp.ndarray>vector) != 1
            or not cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>vector)):
        return False
    cdef int storage = FLOAT64
    if cnp.PyArray_TYPE(<cnp.ndarray>vector) != cnp.NPY_FLOAT64:
        storage = get_storage(<cnp.ndarray>vector)
    rows[0] = RawRows(<const char*>cnp.PyArray_DATA(<cnp.ndarray>vector), 1, 0,
                      cnp.PyArray_STRIDE(<cnp.ndarray>vector, 0), <Storage>storage, NATIVE, NULL, NULL)
    feature_count[0] = cnp.PyArray_DIM(<cnp.ndarray>vector, 0)
    return storage >= 0


cdef class CallableMeasure:
    """The base class of Measure. `_compiled` is the measure for unencoded rows of numbers, or None if there is none."""

    cdef vectorcallfunc vectorcall
    cdef readonly CompiledMeasure _compiled

    def __cinit__(self):
        self.vectorcall = <vectorcallfunc>handle_vectorcall

    def _set_compiled_measure(self, CompiledMeasure compiled_measure):
        self._compiled = compiled_measure

    def __call__(self, x, y):
        return self.compute_pair(x, y)

    def _try_compute_pair(self, x, y):
        """Return the value of `x` and `y` if `_compiled` can read them directly, and otherwise None."""
        return self.try_compute_arrays(x, y)

    cdef inline object try_compute_arrays(self, x, y):
        cdef RawRows x_row, y_row
        cdef Py_ssize_t x_length = 0, y_length = 0
        cdef double value
        cdef int status = 0
        if (self._compiled is not None and read_vector(x, &x_row, &x_length) and read_vector(y, &y_row, &y_length)
                and x_length == y_length and accepts_feature_count(&self._compiled.params, x_length)
                and not self._compiled.params.traits & NEEDS_GIL):
            value = evaluate_pair_from_python(&self._compiled.params, &x_row, &y_row, x_length, &status)
            if not status:
                return value
        return None

    cdef inline object compute_pair(self, x, y):
        value = self.try_compute_arrays(x, y)
        # The Python implementation converts all other inputs, and reports invalid values.
        return self._compute_pair(x, y) if value is None else value


cdef object handle_vectorcall(object measure, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    """Implement the vectorcall protocol for `measure`."""
    cdef Py_ssize_t n, positional_count = PyVectorcall_NARGS(flagged_count)
    if positional_count == 2 and not keywords:
        return (<CallableMeasure>measure).compute_pair(<object>arguments[0], <object>arguments[1])
    names = <object>keywords if keywords else ()
    values = [<object>arguments[n] for n in range(positional_count + len(names))]
    return CallableMeasure.__call__(measure, *values[:positional_count], **dict(zip(names, values[positional_count:])))


def enable_vectorcall(cls):
    """Enable vectorcall for `cls`, if it is a subclass that inherits CallableMeasure.__call__."""
    cdef CallableMeasure sample = CallableMeasure()
    if issubclass(cls, CallableMeasure) and cls.__call__ is CallableMeasure.__call__:
        (<CallableType*>cls).tp_vectorcall_offset = <char*>&sample.vectorcall - <char*><PyObject*>sample
        (<CallableType*>cls).tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL


def compute_pair_value(EncodedDataset x not None, EncodedDataset y not None):
    """Return the value of the first rows of `x` and `y`, in float64."""
    cdef int status = 0
    cdef MeasureParams params = x.params
    cdef double value = NAN
    params.has_f32_result = False
    if x.source.evaluate or SPARSE in (x.source.rows.storage, y.source.rows.storage):
        status = compute_pair_as_tile(&params, x.source, y.source, &value)
    else:
        value = evaluate_pair_from_python(&params, &x.source.rows, &y.source.rows, params.feature_count, &status)
    check_status(status)
    return value
