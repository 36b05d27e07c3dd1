from collections.abc import Callable
from typing import Any

from proxim._engine.measure.compiled_measure import CompiledMeasure

class MeasureOwner:
    def __init__(
        self, for_numbers: CompiledMeasure, for_bits: CompiledMeasure, excludes_nearly_empty: bool
    ) -> None: ...
    @property
    def address(self) -> int: ...

def register_measure_factory(factory: Callable[[Any], MeasureOwner]) -> None: ...
