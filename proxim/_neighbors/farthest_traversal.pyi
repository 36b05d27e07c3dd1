from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler

class FarthestTraversal:
    selected_count: int
    def __init__(
        self, dataset: EncodedDataset, indices: Array, radii: Array, selected_count: int
    ) -> None: ...
    @property
    def undefined_pair(self) -> tuple[int, int] | None: ...
    def extend_selection(
        self, scheduler: Scheduler, minima: Array, labels: Array, threshold: float
    ) -> None: ...
