from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def build_reachability_tree(
    x: EncodedDataset, scheduler: Scheduler, core_distances: Array, offset: float
) -> tuple[Array, Array]: ...
