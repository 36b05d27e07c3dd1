"""`Index`: a reference set that is prepared once for many searches, and that can change."""

import os
import threading
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.precomputed import CondensedDataset
from proxim._neighbors.counts import search_counts
from proxim._neighbors.search import Nearest, Within, search_nearest, search_within
from proxim._neighbors.segments.merging import collect_live_indices
from proxim._neighbors.segments.search import SnapshotSearch
from proxim._neighbors.segments.segment import Segment
from proxim._neighbors.segments.snapshot import Snapshot
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_pickle_path
from proxim._utils.validation import Integer, check_bool, reject_foreign_keywords
from proxim.measures._base import Measure
from proxim.measures._binding import align_to_measure, read_rows
from proxim.measures._conversions import is_precomputed
from proxim.measures._fitting import fit_missing_statistics
from proxim.measures._registry import MeasureLike, as_measure

if TYPE_CHECKING:
    from proxim._neighbors.index_file.snapshots import IndexFile

_MAX_EAGER_FILE_SIZE = 4_000_000  # bytes; `load` verifies a file up to this size, in about 2 ms


@register_pickle_path("proxim.Index")
class Index:
    """A reference set, copied and prepared once for many searches.

    It returns the results of `nearest` and `within`, can be pickled, and is thread-safe: a search
    sees the rows before or after a concurrent `add` or `remove`. Any unfitted statistics of the
    measure are fitted to Y, and never change.

    Examples
    --------
    >>> index = px.Index([[0, 0], [3, 4], [6, 8]], "manhattan")
    >>> index.nearest([[3, 3]], k=1).indices.tolist()
    [[1]]
    >>> index.add([[3, 2]]).tolist()
    [3]
    >>> index.remove([1])
    >>> index.nearest([[3, 3]], k=2).indices.tolist()
    [[3, 0]]
    """

    @reject_foreign_keywords
    def __init__(
        self,
        Y: Any,
        measure: MeasureLike = "euclidean",
        *,
        workers: Integer | None = None,
        progress: Progress = None,
    ) -> None:
        measure = as_measure(measure)
        if isinstance(dataset := read_rows(measure, Y, "Y"), CondensedDataset):
            raise TypeError("an Index takes no condensed matrix; use nearest or within")
        measure = fit_missing_statistics(measure, dataset)
        segment = Segment(align_to_measure(measure, dataset).copy())
        self._set_contents(Snapshot(measure, [segment], len(dataset)))
        with Scheduler(workers, progress) as scheduler:
            scheduler.set_total(len(dataset))
            segment.bind_queries(measure, None, scheduler)

    def _set_contents(self, contents: "Snapshot | IndexFile") -> None:
        self._contents = contents  # replaced atomically, under the lock
        self._locks: dict[int, threading.Lock] = {}

    def _get_lock(self) -> threading.Lock:
        """Return the lock of the writers. A forked child gets a new one, which no thread holds."""
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _get_snapshot(self) -> Snapshot:
        """Return the current snapshot. The first call after `load` reads it from the file."""
        if not isinstance(contents := self._contents, Snapshot):
            with self._get_lock():
                if not isinstance(contents := self._contents, Snapshot):
                    contents = self._contents = contents.read_snapshot()
        return contents

    @property
    def measure(self) -> Measure:
        """The measure, with any statistics that were fitted to Y."""
        return self._contents.measure

    @property
    def indices(self) -> NDArray[np.int64]:
        """The indices of the rows, in ascending order. `len` gives their number."""
        return collect_live_indices(self._get_snapshot().segments)

    @property
    def next_index(self) -> int:
        """The index of the next row that is added, which is `len` until a row is removed.

        It stands for len(Y) in the searches: it is the length of `mask` and `sample_weight`, and
        the index of an absent neighbour.
        """
        return self._get_snapshot().next_index

    def __len__(self) -> int:
        return self._get_snapshot().live_count

    def __repr__(self) -> str:
        return f"<Index of {len(self)} rows under {self.measure!r}>"

    # Searches

    @property
    def _dataset(self) -> Dataset:
        """The live rows, for proxim.sklearn."""
        return self._get_snapshot().merge_live_rows().dataset

    def _bind_queries(self, X: Any, scheduler: Scheduler) -> Problem:
        """Return the problem of the queries `X`, for an Index that has never changed."""
        return _bind_contiguous(self._get_snapshot(), X, scheduler)

    def nearest(
        self,
        X: Any = None,
        k: Integer = 1,
        *,
        threshold: Any = None,
        mask: Any = None,
        workers: Integer | None = None,
        progress: Progress = None,
    ) -> Nearest:
        """Search as `proxim.nearest` does. Without X, the indexed rows are the queries."""
        snapshot = self._get_snapshot()
        with Scheduler(workers, progress) as scheduler:
            if not snapshot.is_contiguous:
                return SnapshotSearch(snapshot, X, mask, scheduler).find_nearest(k, threshold)
            problem = _bind_contiguous(snapshot, X, scheduler)
            return search_nearest(problem, scheduler, X is None, k, threshold, mask)

    def within(
        self,
        X: Any = None,
        *,
        threshold: Any,
        mask: Any = None,
        workers: Integer | None = None,
        progress: Progress = None,
    ) -> Within:
        """Search as `proxim.within` does. Without X, the indexed rows are the queries."""
        snapshot = self._get_snapshot()
        with Scheduler(workers, progress) as scheduler:
            if not snapshot.is_contiguous:
                return SnapshotSearch(snapshot, X, mask, scheduler).find_within(threshold)
            problem = _bind_contiguous(snapshot, X, scheduler)
            return search_within(problem, scheduler, X is None, threshold, mask)

    def count_within(
        self,
        X: Any = None,
        *,
        threshold: Any,
        sample_weight: Any = None,
        mask: Any = None,
        workers: Integer | None = None,
        progress: Progress = None,
    ) -> Array:
        """Count as `proxim.count_within` does. Without X, the indexed rows are the queries."""
        snapshot = self._get_snapshot()
        with Scheduler(workers, progress) as scheduler:
            if not snapshot.is_contiguous:
                search = SnapshotSearch(snapshot, X, mask, scheduler)
                return search.count_within(threshold, sample_weight)
            problem = _bind_contiguous(snapshot, X, scheduler)
            return search_counts(problem, scheduler, X is None, threshold, sample_weight, mask)

    # Changes

    def add(
        self, rows: Any, *, workers: Integer | None = None, progress: Progress = None
    ) -> NDArray[np.int64]:
        """Append a copy of `rows`, and return their indices, which continue from `next_index`.

        `rows` may be in any form that queries may. If an error is raised, nothing is added.
        """
        self._require_changeable("add", "build a new Index of the larger matrix")
        with self._get_lock():
            old_snapshot = self._get_snapshot()
            with Scheduler(workers, progress) as scheduler:
                snapshot = old_snapshot.add_rows(rows, scheduler)
            self._contents = snapshot
        return np.arange(old_snapshot.next_index, snapshot.next_index, dtype=np.int64)

    def remove(
        self, indices: Any, *, workers: Integer | None = None, progress: Progress = None
    ) -> None:
        """Remove the rows at `indices`, one integer or a sequence. Other rows keep their indices.

        Pass the `indices` of a search result, not the pandas labels that `to_frame` shows.
        An index that is not in the Index raises a ValueError, and nothing is removed.
        """
        self._require_changeable("remove", "exclude rows from a search with mask=")
        with self._get_lock():
            with Scheduler(workers, progress) as scheduler:
                snapshot = self._get_snapshot().remove_rows(indices, scheduler)
            self._contents = snapshot

    def _require_changeable(self, method: str, remedy: str) -> None:
        # This also reads a loaded file, which takes the lock, before the caller does.
        if is_precomputed(self._get_snapshot().measure):
            raise TypeError(
                f"{method} would change the columns of the precomputed matrix; {remedy}"
            )

    # Files and pickles

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows and the measure to a file that holds no code, and opens on any machine.

        The file at `path` is replaced atomically, so an interrupted save leaves the old one whole.
        The function of a `Custom` measure is not stored; pass it to `load`.
        """
        from proxim._neighbors.index_file.snapshots import save_snapshot

        save_snapshot(self._get_snapshot(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, mmap: bool = True, function: Any = None) -> Self:
        """Open a file of `save`. The first search prepares the rows, as the constructor does.

        A truncated or damaged file raises a ValueError. If a mapped file is larger than 4 MB, the
        checksum of its rows is verified when they are first used.

        Parameters
        ----------
        mmap
            Whether to map the file into memory instead of reading it. A mapped file may be
            replaced, as by `save`, but must not be overwritten in place.
        function
            The function of the measure, if that is `Custom`.
        """
        from proxim._neighbors.index_file.snapshots import IndexFile

        file = IndexFile(path, check_bool(mmap, "mmap"), function)
        index = cls.__new__(cls)
        index._set_contents(
            file if mmap and file.size > _MAX_EAGER_FILE_SIZE else file.read_snapshot()
        )
        return index

    def __getstate__(self) -> dict[str, Any]:
        return self._get_snapshot().to_state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot = Snapshot.from_state(state)
        snapshot.segments[0].bind_queries(snapshot.measure, None, Scheduler())
        self._set_contents(snapshot)


def _bind_contiguous(snapshot: Snapshot, X: Any, scheduler: Scheduler) -> Problem:
    """Return the problem of the queries `X`, or of the rows themselves, against the one segment."""
    measure, segment = snapshot.measure, snapshot.segments[0]
    queries = None if X is None else read_rows(measure, X, "X", segment.dataset)
    return segment.bind_queries(measure, queries, scheduler)
