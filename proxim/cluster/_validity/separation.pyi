from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def compute_separations(
    x: EncodedDataset, scheduler: Scheduler, row_groups: Array, core_distances: Array, offset: float
) -> tuple[Array, Array]: ...
