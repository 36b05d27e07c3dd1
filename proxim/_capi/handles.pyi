from collections.abc import Callable, Sequence
from typing import Any

from proxim._engine.sources.source import EncodedDataset
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler

class DatasetOwner:
    def __init__(self, problem: Problem, dataset_id: int, max_pair_count: float) -> None: ...
    def prepare_rows(self, scheduler: Scheduler) -> None: ...
    def set_buffer_encodings(self, datasets: Sequence[EncodedDataset | None]) -> None: ...

def register_dataset_factories(
    create_owner: Callable[[Any, Any], DatasetOwner],
    bind_datasets: Callable[[Problem, Problem], Problem | None],
) -> None: ...
