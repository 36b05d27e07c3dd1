"""The compiled forms of a measure for callers that run without Python: the C API and Numba."""

from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim.measures._base import Measure
from proxim.measures._conversions import Converted


def get_nogil_measures(measure: Measure) -> tuple[CompiledMeasure, CompiledMeasure]:
    """Return `measure` compiled for rows of numbers, and for rows of packed bits.

    Raise if it needs Python to fit, align, encode or evaluate.
    """
    if isinstance(measure, Converted):
        numbers, bits = get_nogil_measures(measure.measure)
        return measure._convert_compiled_measure(numbers), measure._convert_compiled_measure(bits)
    name, compiled_measure = type(measure).__name__, measure._compiled
    if unfitted := measure._get_unfitted_statistics():
        raise ValueError(
            f"{name} needs its {unfitted[0]} from data before compiled code can call it; "
            f"use {name}.fit(X)"
        )
    if by_name := measure._unresolved_parameters:
        raise ValueError(
            f"{by_name[0]} are given by name, but compiled code passes rows without names; "
            "give them in order, or give columns="
        )
    if compiled_measure is None:
        raise ValueError(
            f"{measure!r} needs Python to turn symbols or records into numbers, so compiled code "
            "cannot call it; encode the rows as numbers and configure the measure for those"
        )
    if callable(compiled_measure.kernel_spec.function):
        raise TypeError(
            "measure is a Python callable, which cannot run without the GIL; give Custom a "
            "compiled function, such as a Numba cfunc"
        )
    return compiled_measure, measure._compiled_for_bits or compiled_measure
