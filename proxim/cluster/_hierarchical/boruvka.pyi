from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def compute_neighbor_lists(
    x: EncodedDataset, scheduler: Scheduler, k: int, are_required: bool
) -> tuple[Array, Array] | None: ...

class Boruvka:
    def __init__(
        self,
        x: EncodedDataset,
        scheduler: Scheduler,
        list_values: Array,
        list_indices: Array,
        core_distances: Array | None,
    ) -> None: ...
    def compute_edges(self) -> Array | None: ...
