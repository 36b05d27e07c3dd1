from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

class Grid: ...

def build_grid(
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    weights: Array | None,
    max_cell_count: float,
) -> Grid | None: ...
