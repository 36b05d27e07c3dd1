from typing import Any

from proxim._data.columns import Array
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._utils.scheduler import Scheduler

ROW_ALIGNMENT: int

class EncodedDataset:
    compiled_measure: CompiledMeasure
    array: Array
    row_indices: Array | None
    cache: dict[Any, Any] | None
    is_bits: bool
    is_f32: bool
    feature_count: int
    is_per_pair: bool
    def __init__(
        self,
        compiled_measure: CompiledMeasure,
        array: Array,
        feature_count: int,
        is_f32: bool = False,
        is_bits: bool = False,
    ) -> None: ...
    def __len__(self) -> int: ...
    def with_measure(self, compiled_measure: CompiledMeasure, is_f32: bool) -> EncodedDataset: ...
    def take(self, rows: Any) -> EncodedDataset: ...
    def read_feature_matrix(self, scheduler: Scheduler) -> Array: ...
