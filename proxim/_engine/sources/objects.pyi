from typing import Any

from proxim._data.columns import Array
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.sources.source import EncodedDataset

def encode_objects(
    compiled_measure: CompiledMeasure, is_f32: bool, item_indices: Array, objects: list[Any]
) -> EncodedDataset: ...
