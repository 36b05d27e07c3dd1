from libc.math cimport INFINITY

from proxim._engine.parallel cimport Worker
from proxim._engine.reductions.aggregate cimport Segments
from proxim._kernels.interface cimport MeasureParams, Moment, RawRows, choose_unit

cdef struct MomentsJob:
    const MeasureParams* params
    const RawRows* rows
    Segments segments
    Moment* moments  # the output, indexed by [segment][feature] and initially zero

cdef int accumulate_moments(void* job, Worker*) noexcept nogil


cdef inline void merge_moment(Moment* total, Moment partial) noexcept nogil:
    """Merge `partial` into `total` by Chan's update. The mean is kept in double-double precision."""
    if not partial.value_count:
        return
    cdef Moment previous = total[0] if total.value_count else Moment(0, INFINITY, -INFINITY, partial.unit, partial.mean,
                                                                     0, 0)
    total.value_count = previous.value_count + partial.value_count
    total.minimum = min(previous.minimum, partial.minimum)
    total.maximum = max(previous.maximum, partial.maximum)
    total.unit = choose_unit(max(-total.minimum, total.maximum))
    # The unit decreases only if all values so far were 0, so a scale above 1 is never needed.
    cdef double previous_scale = min(previous.unit / total.unit, 1.0)
    cdef double partial_scale = min(partial.unit / total.unit, 1.0)
    cdef double previous_mean = previous.mean * previous_scale, previous_error = previous.mean_error * previous_scale
    cdef double difference = ((partial.mean * partial_scale - previous_mean)
                              + (partial.mean_error * partial_scale - previous_error))
    cdef double fraction = partial.value_count / total.value_count
    total.sum_of_squares = (previous.sum_of_squares * previous_scale * previous_scale + partial.sum_of_squares
                            * partial_scale * partial_scale + difference * difference
                            * (previous.value_count * fraction))
    # Knuth's TwoSum of previous_mean and shift.
    cdef double shift = previous_error + difference * fraction
    total.mean = previous_mean + shift
    cdef double rounded_shift = total.mean - previous_mean
    total.mean_error = (previous_mean - (total.mean - rounded_shift)) + (shift - rounded_shift)
