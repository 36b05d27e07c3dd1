from proxim._data.columns import Array
from proxim._engine.sources.source import EncodedDataset
from proxim._utils.scheduler import Scheduler
from proxim.cluster._centers.sparse_means import SparseMeans

def can_use_sparse_kernels(rows: EncodedDataset) -> bool: ...

class Centroids:
    undefined_pair: tuple[int, int] | None
    def __init__(self, means: EncodedDataset | SparseMeans, scheduler: Scheduler) -> None: ...

class SequentialCentroids(Centroids):
    def assign_labels(
        self, labels: Array, threshold: float, max_clusters: int, is_f32: bool
    ) -> None: ...

class MergingCentroids(Centroids):
    def __init__(
        self,
        means: EncodedDataset | SparseMeans,
        scheduler: Scheduler,
        lower_bounds: Array,
        nearest_slots: Array,
    ) -> None: ...
    def merge_all_clusters(self, pairs: Array, heights: Array, uses_midpoints: bool) -> None: ...
