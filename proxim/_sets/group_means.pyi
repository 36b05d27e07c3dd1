from proxim._data.columns import Array
from proxim._data.sparse import CsrRows
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def compute_dense_means(
    dataset: EncodedDataset,
    order: Array,
    offsets: Array,
    weights: Array | None,
    scheduler: Scheduler,
) -> tuple[Array, Array]: ...
def compute_sparse_means(
    rows: CsrRows, order: Array, offsets: Array, weights: Array | None, scheduler: Scheduler
) -> tuple[Array, Array, Array, Array]: ...

class RunningMeans:
    def __init__(
        self, dataset: EncodedDataset, weights: Array | None, group_count: int
    ) -> None: ...
    def update_means(self, new_groups: Array, scheduler: Scheduler) -> Array: ...
