from proxim._data.sparse import CsrRows
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.sources.source import EncodedDataset

def encode_sparse(
    compiled_measure: CompiledMeasure, rows: CsrRows, is_f32: bool = False
) -> EncodedDataset: ...
