from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def sum_neighborhood_weights(
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    weights: Array | None,
    min_weight: int,
    rows: Array | None = None,
) -> Array: ...
def link_core_rows(
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    is_core: Array,
    roots: Array,
    rows: Array | None = None,
) -> None: ...
def attach_border_rows(
    x: EncodedDataset,
    scheduler: Scheduler,
    threshold: float,
    is_core: Array,
    roots: Array,
    rows: Array,
) -> None: ...
