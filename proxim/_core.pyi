from collections.abc import Callable

from proxim._data.columns import Array
from proxim._engine.executor import PlannedJob
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.types import PairLayout
from proxim._kernels.interface import Aggregation
from proxim._utils.scheduler import Scheduler

C_API: object

class ExtremeSearch(PlannedJob):
    def __init__(
        self,
        x: EncodedDataset,
        y: EncodedDataset,
        scheduler: Scheduler,
        aggregation: Aggregation,
        states: Array,
    ) -> None: ...

def compute_matrix(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    out: Array,
    layout: PairLayout = ...,
    rows: range | None = None,
    columns: range | None = None,
) -> None: ...
def compute_top_k(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    values: Array,
    indices: Array,
    excludes_self: bool,
    threshold: float | Array | None = None,
    mask: Array | None = None,
) -> None: ...
def merge_top_k(
    values: Array,
    indices: Array,
    other_values: Array,
    other_indices: Array,
    sign: float,
    sentinel_index: int,
) -> None: ...
def compute_radius_neighbors(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    threshold: float | Array,
    excludes_self: bool,
    max_pair_count: float,
    allocate_vector: Callable[..., Array],
    mask: Array | None = None,
) -> tuple[Array, Array, Array]: ...
def compute_counts(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    threshold: float | Array,
    excludes_self: bool,
    weights: Array | None = None,
    mask: Array | None = None,
) -> Array: ...
def compute_weighted_sums(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    weights: Array,
    sums: Array,
    is_squared: bool = False,
) -> None: ...
def sort_by_value(values: Array, indices: Array, indptr: Array, scheduler: Scheduler) -> None: ...
def make_aggregate_states(
    row_count: int, segment_count: int, aggregation: Aggregation
) -> Array: ...
def compute_aggregates(
    x: EncodedDataset,
    y: EncodedDataset,
    scheduler: Scheduler,
    aggregation: Aggregation,
    states: Array,
    offsets: Array | None,
    threshold: float,
    excludes_self: bool,
    column_extremes: Array | None,
    weights: Array | None = None,
) -> None: ...
def merge_aggregates(aggregation: Aggregation, totals: Array, states: Array) -> None: ...
def aggregate_row_segments(
    inner: Aggregation,
    states: Array,
    row_start: int,
    offsets: Array | None,
    outer: Aggregation,
    totals: Array,
) -> None: ...
def finalize_aggregates(aggregation: Aggregation, states: Array) -> Array: ...
def compute_scaled_sums(states: Array, scale: float) -> Array: ...
def aggregate_values(aggregation: Aggregation, values: Array) -> float: ...
def should_transpose_sets(row_count: int, column_count: int) -> bool: ...
def compute_moments(dataset: EncodedDataset, offsets: Array, scheduler: Scheduler) -> Array: ...
def merge_moments(totals: Array, moments: Array) -> None: ...
def pop_error_cause() -> str | None: ...
