from libc.stdint cimport uint8_t

from proxim._engine.sources.source cimport Source
from proxim._engine.types cimport Task

cdef int scan_incomplete_rows(Task*, const Source* incomplete_rows, const uint8_t* is_deferred) noexcept nogil
