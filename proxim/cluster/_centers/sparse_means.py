"""Cluster means as CSR rows. In total they never have more entries than their members."""

import numpy as np

from proxim._data.columns import Array
from proxim._data.sparse import CsrRows
from proxim._engine.measure.compiled_measure import CompiledMeasure
from proxim._engine.sources.sparse import encode_sparse


class SparseMeans:
    """One mean per slot, initially the rows themselves.

    A merged mean is appended to a pool of CSR rows. `encoded` selects each slot's row of the pool.
    """

    def __init__(self, compiled_measure: CompiledMeasure, rows: CsrRows) -> None:
        row_count, entry_count = len(rows), len(rows.values)
        indices, values = (np.pad(array, (0, entry_count)) for array in (rows.indices, rows.values))
        indptr = np.pad(rows.indptr, (0, row_count), "edge")
        self._pool = CsrRows(indptr, indices, values, rows.feature_count, values.dtype)
        # For each entry, the number of members in which its feature is missing.
        self._missing_counts = np.isnan(values).astype(np.int64)
        self._member_counts = np.repeat([1, 0], row_count)  # 0 for an unused pool row
        self._pool_row_count = row_count
        self._scale = 2.0 ** -row_count.bit_length()  # scales the weights, so that no sum overflows
        self.encoded = encode_sparse(compiled_measure, self._pool).take(np.arange(row_count))
        assert self.encoded.row_indices is not None
        self._pool_rows = self.encoded.row_indices

    def move_mean(self, source_slot: int, slot: int) -> None:
        """Make `slot` refer to the mean of `source_slot`."""
        self._pool_rows[slot] = self._pool_rows[source_slot]

    def merge_means(self, slot: int, other_slot: int) -> None:
        """Replace the mean of `slot` with the weighted mean of `slot` and `other_slot`."""
        pool, pair = self._pool, self._pool_rows[[slot, other_slot]]
        spans = [slice(*pool.indptr[row : row + 2]) for row in pair]
        features = np.union1d(*(pool.indices[span] for span in spans))
        means, missing_counts = np.zeros((2, len(features))), np.zeros((2, len(features)), np.int64)
        for side, span in enumerate(spans):
            positions = features.searchsorted(pool.indices[span])
            means[side, positions] = pool.values[span]
            missing_counts[side, positions] = self._missing_counts[span]
        slot_mean, other_mean = means
        slot_weight, other_weight = (self._member_counts[pair, None] - missing_counts) * self._scale
        with np.errstate(all="ignore"):
            merged_mean = np.where(
                (other_weight == 0) | (slot_mean == other_mean),
                slot_mean,
                (slot_weight * slot_mean + other_weight * other_mean)
                / (slot_weight + other_weight),
            )
        member_count = self._member_counts[pair].sum()
        self._member_counts[pair] = 0
        self._pool_rows[slot] = self._append_row(
            features,
            np.where(slot_weight == 0, other_mean, merged_mean),
            missing_counts.sum(axis=0),
            member_count,
        )

    def reset_member_counts(self, slot: int) -> None:
        """Give the mean of `slot` the weight of a single row."""
        row = self._pool_rows[slot]
        span = slice(*self._pool.indptr[row : row + 2])
        self._missing_counts[span] = np.isnan(self._pool.values[span])
        self._member_counts[row] = 1

    def _append_row(
        self, features: Array, values: Array, missing_counts: Array, member_count: int
    ) -> int:
        """Append a mean to the pool, and return its row index."""
        pool, row = self._pool, self._pool_row_count
        if pool.indptr[row] + len(features) > len(pool.values):
            self._compact_pool()
        span = slice(pool.indptr[row], pool.indptr[row] + len(features))
        pool.indices[span], pool.values[span] = features, values
        self._missing_counts[span] = missing_counts
        pool.indptr[row + 1] = span.stop
        self._member_counts[row] = member_count
        self._pool_row_count = row + 1
        return row

    def _compact_pool(self) -> None:
        """Remove the entries of the unused pool rows. Row indices do not change."""
        indptr = self._pool.indptr[: self._pool_row_count + 1]
        is_used = self._member_counts[: self._pool_row_count] > 0
        kept_entries = np.flatnonzero(np.repeat(is_used, np.diff(indptr)))
        indptr[1:] = np.cumsum(np.diff(indptr) * is_used)
        for array in (self._pool.indices, self._pool.values, self._missing_counts):
            array[: len(kept_entries)] = array[kept_entries]
