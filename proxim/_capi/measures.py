"""Creates a proxim_measure from a Python measure."""

from proxim._capi.measure_functions import MeasureOwner, register_measure_factory
from proxim.measures._nogil import get_nogil_measures
from proxim.measures._registry import MeasureLike, as_measure


def create_measure_owner(measure: MeasureLike) -> MeasureOwner:
    measure = as_measure(measure)
    return MeasureOwner(*get_nogil_measures(measure), measure._excludes_nearly_empty)


register_measure_factory(create_measure_owner)
