from typing import Any

from proxim._data.columns import Array
from proxim._utils.scheduler import Scheduler

class StoredGraph:
    def __init__(
        self, indptr: Array, indices: Array, is_near: Array, scheduler: Scheduler
    ) -> None: ...
    def find_seeds(self, is_core: Array) -> Array: ...

def label_stored_graph(
    graph: Any, scheduler: Scheduler, threshold: float, min_samples: float, weights: Array | None
) -> tuple[Array, Array]: ...
