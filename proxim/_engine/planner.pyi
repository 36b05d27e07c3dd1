from collections.abc import Callable, Collection
from typing import NamedTuple

OPTION_NAMES: tuple[str, ...]

class PlanDescription(NamedTuple):
    index_name: str
    is_pruning: bool
    variants: tuple[str, ...]
    options: tuple[str, ...]
    thread_count: int
    task_row_count: int
    task_column_count: int
    x_chunk_size: int
    y_chunk_size: int
    estimated_cost: float

class PlanOverride:
    def __init__(
        self,
        *,
        indexes: Collection[str] | None = None,
        variants: Collection[str] = (),
        options: Collection[str] | None = None,
        on_plan: Callable[[PlanDescription], object] | None = None,
    ) -> None: ...
