"""Feature statistics that stay accurate for large offsets, extreme magnitudes and NaN."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from proxim._core import compute_moments, merge_moments
from proxim._data.columns import Array
from proxim._data.row_blocks import RowBlocks, weight_rows
from proxim._data.sparse import CsrRows, require_column_memory
from proxim._engine.measure.kernel_spec import KernelSpec, Term
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.sources.sparse import encode_sparse
from proxim._kernels.interface import MissingPolicy, Postprocess
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Scheduler
from proxim._weighted_moments import compute_weighted_moments

RANK_TOLERANCE = 1e-12  # relative to the largest eigenvalue of a correlation matrix
_DEFINITENESS_TOLERANCE = 1e-6  # for negative eigenvalues, on the same scale
_SYMMETRY_TOLERANCE = 1e-5  # for correlations; above the rounding error of float32 input
_SUFFICIENT_ROWS_PER_FEATURE = 10  # complete rows required for a complete-case covariance
_BYTES_PER_COVARIANCE_ENTRY = 80  # a measure holds several copies, one of them as Python floats
_WEIGHTED_BLOCK_SIZE = 1 << 16  # values per call of compute_weighted_moments

_PASS_THROUGH_MEASURE = KernelSpec(
    (Term.ABSOLUTE_DIFF,), Postprocess.SUM, missing_policy=MissingPolicy.SKIP
).compile()
_COUNT, _MINIMUM, _MAXIMUM, _UNIT, _MEAN, _MEAN_CORRECTION, _SQUARED_DEVIATIONS = (
    (..., field) for field in range(7)
)


class Moments(NamedTuple):
    """Each feature's statistics over its non-missing values, for one or more sets of rows.

    A feature's unit is a power of two near its largest magnitude, or 1 if squaring stays in range.
    """

    fields: Array  # of shape ([sets,] features, fields of a Moment); see _kernels/interface.pxd

    @classmethod
    def from_values(cls, values: Array | CsrRows, weights: Array | None = None) -> Self:
        """Compute the moments of the columns of `values`, which must have no infinities.

        `weights` are positive results of `to_copy_counts`, one per row.
        """
        if weights is not None and len(weights):
            feature_count = values.shape[1]
            require_column_memory(feature_count)
            parts = (
                cls(compute_weighted_moments(*entries, feature_count))
                for entries in _iterate_weighted_entries(values, weights)
            )
            return functools.reduce(lambda total, part: cls.from_parts([total, part]), parts)
        if isinstance(values, CsrRows):
            require_column_memory(values.feature_count)
            encoded = encode_sparse(_PASS_THROUGH_MEASURE, values)
        else:
            encoded = EncodedDataset(_PASS_THROUGH_MEASURE, values, values.shape[1])
        return cls(compute_moments(encoded, np.array([0, len(values)]), Scheduler())[0])

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Merge `parts`, the moments of disjoint sets of rows."""
        merged_fields = parts[0].fields.copy()
        shape = (-1, *merged_fields.shape[-2:])
        for part in parts[1:]:
            merge_moments(
                merged_fields.reshape(shape),
                np.require(part.fields, None, ["C", "A"]).reshape(shape),
            )
        return cls(merged_fields)

    def _mask_empty_features(self, values: Array) -> Array:
        return values if self.counts.all() else np.where(self.counts, values, np.nan)

    @property
    def counts(self) -> Array:
        return self.fields[_COUNT]

    @property
    def units(self) -> Array:
        return np.where(self.counts, self.fields[_UNIT], 1)

    @property
    def minimum(self) -> Array:
        return self._mask_empty_features(self.fields[_MINIMUM])

    @property
    def maximum(self) -> Array:
        return self._mask_empty_features(self.fields[_MAXIMUM])

    @property
    @np.errstate(over="ignore")
    def ranges(self) -> Array:
        return self._mask_empty_features(self.fields[_MAXIMUM] - self.fields[_MINIMUM])

    @property
    def mean(self) -> Array:
        return self._mask_empty_features(self.fields[_MEAN] * self.fields[_UNIT])

    @property
    def mean_correction(self) -> Array:
        """The rounding error of `mean`; their sum is the mean in double-double precision."""
        return self.fields[_MEAN_CORRECTION] * self.fields[_UNIT]

    @property
    @np.errstate(over="ignore")
    def deviations(self) -> Array:
        """The standard deviations with ddof 1, or 0 for a feature with fewer than two values."""
        return (
            np.sqrt(self.fields[_SQUARED_DEVIATIONS] / np.maximum(self.counts - 1, 1))
            * self.fields[_UNIT]
        )

    def compute_residuals(self, values: Array) -> Array:
        """Return (`values` - mean) / units, with 0 for missing values and in constant features."""
        residuals = values / self.units
        residuals -= self.fields[_MEAN]
        residuals -= self.fields[_MEAN_CORRECTION]
        residuals[residuals != residuals] = 0
        return residuals


def _iterate_weighted_entries(
    values: Array | CsrRows, weights: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield blocks of entries of `values` as vectors of values, features and weights."""
    row_count, feature_count = values.shape
    features = np.arange(feature_count, dtype=np.int64)
    if not isinstance(values, CsrRows):
        step = _WEIGHTED_BLOCK_SIZE // feature_count + 1
        for start in range(0, row_count, step):
            block = np.require(values[start : start + step], np.float64, ["C", "A"])
            block_weights = weights[start : start + step].repeat(feature_count)
            yield block.ravel(), np.tile(features, len(block)), block_weights
        return
    entry_weights = weights.repeat(np.diff(values.indptr))
    step = max(_WEIGHTED_BLOCK_SIZE, feature_count)
    for start in range(0, len(entry_weights), step):
        entries = slice(start, start + step)
        yield values.values[entries], values.indices[entries], entry_weights[entries]
    # The implicit zeros of a feature are one entry. Each weighs at least 1, despite cancellation.
    zero_counts = row_count - np.bincount(values.indices, minlength=feature_count)
    zero_weights = weights.sum() - np.bincount(values.indices, entry_weights, feature_count)
    zero_weights = np.maximum(zero_weights, zero_counts) * (zero_counts > 0)
    yield np.zeros(feature_count), features, zero_weights


class WeightedRows(NamedTuple):
    """Rows of numbers, and the positive number of copies of each, or None for one copy."""

    values: Array | CsrRows
    weights: Array | None = None

    @classmethod
    def from_copy_counts(cls, values: Array | CsrRows, copy_counts: Array | None) -> Self:
        """Return the rows of `values` whose result of `to_copy_counts` is positive."""
        rows = cls(values, copy_counts)
        return rows if copy_counts is None else rows.select_rows(copy_counts > 0)

    def select_rows(self, is_selected: Array) -> Self:
        if is_selected.all():
            return self
        weights = None if self.weights is None else self.weights[is_selected]
        return type(self)(self.values[is_selected], weights)

    def select_complete_rows(self) -> Self:
        if isinstance(self.values, CsrRows):
            return self.select_rows(~self.values.find_incomplete_rows())
        return self.select_rows(np.asarray(~np.isnan(self.values).any(axis=1)))

    def compute_moment_pair(self) -> tuple[Moments, Moments]:
        """Return the moments of all rows, and those of the complete rows."""
        moments = Moments.from_values(*self)
        if self.weights is None and moments.counts.min() == len(self.values):
            return moments, moments
        complete_rows = self.select_complete_rows()
        return moments, moments if complete_rows is self else Moments.from_values(*complete_rows)

    def count_copies(self) -> int:
        return len(self.values) if self.weights is None else round(self.weights.sum())


def require_two_rows(row_count: int, statistic_name: str) -> None:
    """Raise a ValueError if `row_count` is less than 2."""
    if row_count < 2:
        raise ValueError(
            f"fitting {statistic_name} needs at least 2 rows, but the reference has {row_count} "
            "sample; fit the measure to the whole table first, with px.fit(measure, X)"
        )


def require_covariance_memory(feature_count: int) -> None:
    """Raise a ResultTooLargeError if a covariance of `feature_count` features exceeds memory."""
    require_memory(
        _BYTES_PER_COVARIANCE_ENTRY * feature_count**2,
        f"a covariance of {feature_count} features",
        "use fewer features",
    )


class Centering(NamedTuple):
    """The moments about which a covariance is computed, and whether it uses only complete rows.

    Complete rows are used if there are enough. Otherwise correlations use the mean-imputed rows,
    which shrinks them but keeps the matrix positive semi-definite.
    """

    moments: Moments
    uses_complete_rows: bool

    @classmethod
    def from_moments(cls, all_moments: Moments, complete_moments: Moments, row_count: int) -> Self:
        """Select the complete rows or all rows, given the moments of both."""
        feature_count, complete_count = len(all_moments.counts), complete_moments.counts[0]
        require_covariance_memory(feature_count)
        sufficient_count = min(_SUFFICIENT_ROWS_PER_FEATURE * feature_count, row_count / 2)
        if complete_count >= max(feature_count + 1, sufficient_count):
            return cls(complete_moments, complete_count < row_count)
        return cls(all_moments, False)

    def compute_scatter(self, rows: WeightedRows) -> Array:
        """Return the scatter matrix of `rows`. It is additive over disjoint sets of rows."""
        values, weights = rows.select_complete_rows() if self.uses_complete_rows else rows
        blocks = RowBlocks(values, self.moments.compute_residuals).iterate_with_weights(weights)
        residuals = (weight_rows(*block) for block in blocks)
        return functools.reduce(np.add, (block.T.dot(block) for block in residuals))

    def make_gaussian(self, scatter: Array) -> dict[str, Any]:
        """Return the mean, the covariance of values / units, and the units unless all are 1."""
        degrees_of_freedom, units = np.maximum(self.moments.counts - 1, 1), self.moments.units
        return {
            "mean": self.moments.mean,
            "covariance": scatter / np.sqrt(np.outer(degrees_of_freedom, degrees_of_freedom)),
            "units": None if (units == 1).all() else units,
        }


def fit_gaussian(rows: WeightedRows) -> dict[str, Any]:
    """Return `Centering.make_gaussian` for `rows`."""
    centering = Centering.from_moments(*rows.compute_moment_pair(), rows.count_copies())
    return centering.make_gaussian(centering.compute_scatter(rows))


class Spectrum(NamedTuple):
    """The eigendecomposition of a matrix factored as outer(scales, scales) * correlation."""

    scales: Array
    correlation: Array
    values: Array  # the significant eigenvalues; their eigenvectors are the rows of `vectors`
    vectors: Array

    @property
    def is_definite(self) -> bool:
        return len(self.values) == len(self.scales)

    def compute_inverse_scales(self) -> Array:
        return np.divide(1, self.scales, out=np.zeros(len(self.scales)), where=self.scales > 0)


def compute_spectrum(matrix: Array, name: str, tolerance: float = RANK_TOLERANCE) -> Spectrum:
    """Decompose the positive semi-definite `matrix`, dropping eigenvalues below `tolerance`."""
    indefinite_error = ValueError(f"{name} must be positive semi-definite, but it is indefinite")
    diagonal = np.diag(matrix)
    if (diagonal < 0).any() or matrix[diagonal == 0].any():
        raise indefinite_error
    scales = np.sqrt(diagonal)
    divisors = np.where(scales > 0, scales, 1)
    correlation = matrix / divisors / divisors[:, None]
    if np.abs(correlation - correlation.T).max() > _SYMMETRY_TOLERANCE:
        raise ValueError(f"{name} must be symmetric")
    correlation = (correlation + correlation.T) / 2
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_DEFINITENESS_TOLERANCE * values[-1]:
        raise indefinite_error
    is_significant = values > tolerance * values[-1]
    return Spectrum(scales, correlation, values[is_significant], vectors.T[is_significant])
