from enum import IntEnum

from proxim._data.columns import Array

class AssignmentRule(IntEnum):
    NEAREST_MEMBER = ...
    FARTHEST_MEMBER = ...
    MEAN = ...
    MEDOID = ...
    MEDIAN_CENTER = ...

def assign_chunk_to_leaders(
    values: Array,
    candidates: Array,
    cluster_count: int,
    start: int,
    threshold: float,
    max_clusters: int,
    labels: Array,
    best_values: Array,
) -> tuple[Array, tuple[int, int] | None]: ...

class SequentialClusterer:
    def __init__(
        self,
        labels: Array,
        rule: AssignmentRule,
        threshold: float,
        max_clusters: int,
        sum_scale: float,
        is_f32: bool,
        median_heaps: Array | None,
        missing_counts: Array,
    ) -> None: ...
    def add_rows(self, chunk: Array, start: int) -> None: ...
