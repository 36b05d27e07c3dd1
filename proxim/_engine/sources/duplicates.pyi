from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def find_representatives(
    dataset: EncodedDataset, scheduler: Scheduler, max_copy_count: int
) -> Array: ...
def estimate_copy_count(dataset: EncodedDataset, scheduler: Scheduler) -> float: ...
