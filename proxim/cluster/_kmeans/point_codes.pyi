from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

def can_quantize() -> bool: ...

class PointCodes:
    def __init__(
        self, points: EncodedDataset, origin: Array, are_centers: bool, scheduler: Scheduler
    ) -> None: ...
