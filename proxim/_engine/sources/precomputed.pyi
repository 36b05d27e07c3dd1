from proxim._data.columns import Array
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.sources.source import EncodedDataset

def encode_precomputed(
    compiled_measure: CompiledMeasure,
    is_f32: bool,
    item_indices: Array,
    matrix: Array,
    condensed_row_count: int,
    is_query: bool,
    reads_upper: bool,
) -> EncodedDataset: ...
