from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def sum_rows_and_columns(
    x: EncodedDataset,
    scheduler: Scheduler,
    rows: range,
    group_offsets: Array,
    states: Array,
    row_groups: Array,
    column_sums: Array,
    scale: float,
    weights: Array | None,
) -> None: ...
