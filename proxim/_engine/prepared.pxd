cimport cython
from cpython.pythread cimport PyThread_type_lock

from proxim._engine.parallel cimport Worker
from proxim._engine.sources.source cimport EncodedDataset, Source
from proxim._engine.support.memory cimport Arena
from proxim._kernels.interface cimport Kernels, MeasureParams

cdef struct PreparedRows:  # rows bound to one measure, with their packed form and index
    const MeasureParams* params
    const Kernels* kernels
    Source original
    Source packed  # the output of `ensure_packed_source`
    Source indexed  # the output of `ensure_indexed_source`
    bint is_packed, is_indexed
    Arena arena  # the owner of the packed rows and the index
    PyThread_type_lock lock  # the mutex that guards the two build flags, held during a build


@cython.final
cdef class PreparedDataset:
    cdef PreparedRows rows
    cdef EncodedDataset dataset


cdef int init_prepared_rows(PreparedRows*, const MeasureParams*, const Kernels*, const Source*) noexcept nogil
cdef void release_prepared_rows(PreparedRows*) noexcept nogil
cdef int ensure_packed_source(PreparedRows*, bint limits_memory, Worker*) noexcept nogil
cdef int ensure_indexed_source(PreparedRows*, Worker*) noexcept nogil
cdef bint is_index_general(const PreparedRows*) noexcept nogil
