"""Centroids, and proximities to them without catastrophic cancellation at large offsets."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from proxim._core import compute_matrix, compute_moments
from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._data.packed_bits import PackedBits
from proxim._data.sparse import CsrRows
from proxim._data.storages import make_dataset
from proxim._engine.sources.source import EncodedDataset
from proxim._engine.types import PairLayout
from proxim._kernels.interface import Domain
from proxim._pairwise.problem import Problem
from proxim._sets import group_means
from proxim._statistics import Moments
from proxim._utils.allocation import require_memory
from proxim._utils.scheduler import Scheduler
from proxim.measures._base import Measure
from proxim.measures._minkowski import Euclidean

_EUCLIDEAN = Euclidean()
_ERROR_MARGIN = 2.0**42  # a distance this many times a centroid's error is accurate to 1e-12
_MAX_OFFSET = 1e290  # Above it, the difference from a distant query could overflow.
_OFFSET_SAMPLE_SIZE = 4  # the number of rows per group from which an offset is detected
_VALUES_PER_BLOCK = 1 << 20
_BYTES_PER_MEAN_VALUE = 32  # a mean, its rounding error, and a copy of each


def require_means(measure: Measure, how: str, instead: str = "'medoid' or 'average'") -> None:
    if not measure._has_means:
        raise ValueError(
            f"how={how!r} needs mean vectors, which have no meaning for {measure!r}; use {instead}"
        )


def encode_as_float64(measure: Measure, encoded: EncodedDataset) -> EncodedDataset:
    assert measure._compiled is not None
    return encoded.with_measure(measure._compiled, False)


def insert_ignored_features(measure: Measure, weighted_values: Array, feature_count: int) -> Array:
    """Return `weighted_values` with a column of zeros for each zero-weight feature."""
    assert measure._compiled is not None
    if (columns := measure._compiled.kernel_spec.feature_indices) is None:
        return weighted_values
    values = np.zeros((len(weighted_values), feature_count))
    values[:, columns] = weighted_values
    return values


def read_float_rows(measure: Measure, encoded: EncodedDataset, scheduler: Scheduler) -> Array:
    """Return validated rows as float64, imputed according to the missing= policy."""
    require_memory(
        8 * len(encoded) * encoded.feature_count, "a dense copy of the rows", "use fewer rows"
    )
    return insert_ignored_features(
        measure,
        encode_as_float64(measure, encoded).read_feature_matrix(scheduler),
        encoded.feature_count,
    )


def read_sparse_rows(measure: Measure, encoded: EncodedDataset) -> CsrRows | None:
    """Return validated rows as `read_float_rows` does, or None unless they can stay sparse.

    The features of weight zero keep their entries.
    """
    rows = encoded.array
    if not isinstance(rows, CsrRows) or measure.missing == "conditional":
        return None
    rows = (rows if encoded.row_indices is None else rows[encoded.row_indices]).as_float64()
    if measure.missing != "mean":
        return rows
    is_imputed = np.isnan(rows.values) & ~np.isin(rows.indices, list(measure._ignored_columns))
    values = np.where(is_imputed, measure.mean[rows.indices], rows.values)
    return replace(rows, values=values).filter_entries(values != 0)


def drop_empty_columns(rows: CsrRows) -> tuple[CsrRows, Array]:
    """Return `rows` without the columns that have no entry, and the indices of the others."""
    used_columns, indices = np.unique(rows.indices, return_inverse=True)
    return replace(rows, indices=indices, feature_count=len(used_columns)), used_columns


def scale_weights(weights: Array | None) -> Array | None:
    """Return `weights` times the power of two that puts their maximum between 1 and 2."""
    return None if weights is None else np.ldexp(weights, 1 - np.frexp(weights.max())[1])


def compute_group_moments(problem: Problem, scheduler: Scheduler, groups: Groups | None) -> Moments:
    """Return the moments of each group of y's rows. Without `groups`, y is one group."""
    rows, edges = encode_as_float64(problem.measure, problem.y), np.array([0, len(problem.y)])
    if groups is not None:
        rows, edges = rows.take(groups.order), groups.offsets
    return Moments(
        problem.run_reduction(lambda *_: compute_moments(rows, edges, scheduler), scheduler)
    )


@np.errstate(over="ignore")
def find_offset_features(moments: Moments) -> Array:
    """Return a mask of the features whose range is small relative to their magnitude.

    Rounding their mean loses significant digits, but subtracting two of their values is exact.
    """
    magnitudes = np.abs(moments.minimum)
    return (32 * moments.ranges < magnitudes) & (magnitudes < _MAX_OFFSET)


def is_offset_invariant(measure: Measure) -> bool:
    return measure._is_translation_invariant and measure.missing in ("raise", "skip")


def remove_offset(problem: Problem, scheduler: Scheduler) -> Array:
    """Return y's rows as float64, with large offsets removed if the measure is shift-invariant."""
    values = read_float_rows(problem.measure, problem.y, scheduler)
    if len(values) and is_offset_invariant(problem.measure):
        moments = Moments.from_values(values)
        values -= np.where(find_offset_features(moments), moments.minimum, 0)
    return values


def remove_sparse_offset(problem: Problem) -> CsrRows:
    """Apply `remove_offset` to validated sparse rows. A column with an offset has no zeros."""
    measure = problem.measure
    rows = read_sparse_rows(measure, problem.y)
    assert rows is not None
    rows = rows.clear_columns(measure._ignored_columns)
    if not len(rows.values) or not is_offset_invariant(measure):
        return rows
    compact_rows = drop_empty_columns(rows)[0]  # feature_count may be in the millions
    moments = Moments.from_values(compact_rows)
    offsets = np.where(find_offset_features(moments), moments.minimum, 0)
    return replace(rows, values=rows.values - offsets[compact_rows.indices])


def compute_sparse_means(
    rows: CsrRows, groups: Groups, weights: Array | None, scheduler: Scheduler
) -> tuple[CsrRows, CsrRows]:
    """Return the mean of each group of `rows`, and its rounding error, in linear memory."""
    is_wide = rows.feature_count > len(rows.values)
    compact_rows, used_columns = drop_empty_columns(rows) if is_wide else (rows, None)
    indptr, indices, means, errors = group_means.compute_sparse_means(
        compact_rows, groups.order, groups.offsets, scale_weights(weights), scheduler
    )
    indices = indices if used_columns is None else used_columns[indices]
    mean_rows = CsrRows(indptr, indices, means, rows.feature_count, means.dtype)
    error_rows = replace(mean_rows, values=errors)
    return mean_rows.filter_entries(means != 0), error_rows.filter_entries(np.abs(errors) > 0)


def compute_means(
    problem: Problem, scheduler: Scheduler, groups: Groups, weights: Array | None = None
) -> tuple[Array, Array] | tuple[CsrRows, CsrRows]:
    """Return the mean of each group of y's rows, and its rounding error.

    `weights` has one element per row of y, and a positive one in each group. The means of sparse
    rows are sparse. In dense means, the features of weight zero are 0.
    """
    measure, feature_count = problem.measure, problem.y.feature_count
    sparse_rows = read_sparse_rows(measure, problem.y)
    if sparse_rows is not None or problem.y.compiled_measure.kernel_spec.domain != Domain.REAL:
        members = problem.restrict_to_reference().select_pairs(groups.order, groups.order)
        members.check_values(scheduler)
    if sparse_rows is not None:
        return compute_sparse_means(sparse_rows, groups, weights, scheduler)
    require_memory(
        _BYTES_PER_MEAN_VALUE * len(groups.labels) * feature_count,
        f"a mean for each of {len(groups.labels):,} sets",
        "use fewer sets or columns",
    )
    rows = encode_as_float64(measure, problem.y)
    arguments = rows, groups.order, groups.offsets, scale_weights(weights), scheduler
    means, errors = problem.run_reduction(
        lambda *_: group_means.compute_dense_means(*arguments), scheduler
    )
    return (
        insert_ignored_features(measure, means, feature_count),
        insert_ignored_features(measure, errors, feature_count),
    )


def bind_numbers(rows: Array | CsrRows | PackedBits) -> Problem:
    """Return a problem for `compute_means` of all columns of the complete `rows`."""
    dataset = make_dataset("X", rows)
    return Problem.from_datasets(_EUCLIDEAN, dataset, dataset)


def compute_overall_mean(
    rows: Array, weights: Array | None, scheduler: Scheduler
) -> tuple[Array, Array]:
    """Return the mean of the complete `rows`, and its rounding error."""
    problem = bind_numbers(rows)
    means, errors = compute_means(
        problem, scheduler, select_weighted_members(problem, None, weights), weights
    )
    assert isinstance(means, np.ndarray) and isinstance(errors, np.ndarray)
    return means[0], errors[0]


def select_weighted_members(
    problem: Problem, groups: Groups | None, weights: Array | None
) -> Groups:
    """Return `groups`, or all of y as one group, without the rows whose weight is 0."""
    row_count = len(problem.y)
    groups = groups or Groups([None], np.arange(row_count), np.array([0, row_count]))
    if weights is None or (is_kept := weights[groups.order] > 0).all():
        return groups
    offsets = np.append(0, is_kept.cumsum())[groups.offsets]
    for group in np.flatnonzero(np.diff(offsets) == 0)[:1]:
        raise ValueError(
            f"sample_weight is 0 for every row of {groups.describe_group(group, problem.reference)}"
            ", so that set is empty; remove those rows, or give one a positive weight"
        )
    return groups._replace(order=groups.order[is_kept], offsets=offsets, has_noise=True)


@np.errstate(over="ignore")
def compute_ward_factors(x_sizes: Any, y_sizes: Any) -> Array:
    """Return sqrt(2 x y / (x + y)) for the sizes or total weights of sets, without overflow."""
    exponents = np.frexp(np.maximum(x_sizes, y_sizes))[1]
    x, y = (np.ldexp(np.asarray(sizes, float), -exponents) for sizes in (x_sizes, y_sizes))
    return np.sqrt(np.ldexp(2 * x * y / (x + y), exponents))


class Centroids(NamedTuple):
    means: Array | CsrRows
    mean_errors: Array | CsrRows | None  # the rounding errors of the means, or None if negligible

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        scheduler: Scheduler,
        groups: Groups | None,
        how: str,
        weights: Array | None = None,
    ) -> Self:
        """Compute the centroid of each group of y's rows. `how` names the rule in errors."""
        measure = problem.measure
        if how == "ward" and measure.kind != "dissimilarity":
            raise ValueError("how='ward' has no meaning for a similarity; see to_dissimilarity")
        require_means(measure, how)
        groups = select_weighted_members(problem, groups, weights)
        means, errors = compute_means(problem, scheduler, groups, weights)
        if not is_offset_invariant(measure):
            return cls(means, None)
        if isinstance(errors, CsrRows):
            return cls(means, errors if len(errors.values) else None)
        assert isinstance(means, np.ndarray)
        errors *= _may_have_offset(problem, scheduler, groups, means)
        return cls(means, errors if errors.any() else None)

    @classmethod
    def from_moments(cls, measure: Measure, moments: Moments, feature_count: int) -> Self:
        means = insert_ignored_features(measure, moments.mean, feature_count)
        if (
            not is_offset_invariant(measure)
            or not (mean_errors := moments.mean_correction * find_offset_features(moments)).any()
        ):
            return cls(means, None)
        return cls(means, insert_ignored_features(measure, mean_errors, feature_count))

    def take(self, rows: Any) -> Self:
        errors = self.mean_errors
        return type(self)(self.means[rows], None if errors is None else errors[rows])


@np.errstate(over="ignore")
def _may_have_offset(problem: Problem, scheduler: Scheduler, groups: Groups, means: Array) -> Array:
    """Return a mask of `means` that includes `find_offset_features` of each group, by sampling."""
    magnitudes = np.abs(means)
    has_offset = magnitudes < _MAX_OFFSET
    for position in range(_OFFSET_SAMPLE_SIZE):
        members = groups.order[groups.offsets[:-1] + groups.sizes * position // _OFFSET_SAMPLE_SIZE]
        rows = read_float_rows(problem.measure, problem.y.take(members), scheduler)
        has_offset &= ~(30 * np.abs(rows - means) > magnitudes)  # A missing value proves nothing.
        if not has_offset.any():
            break
    return has_offset


def evaluate_differences(
    problem: Problem, scheduler: Scheduler, differences: Array | CsrRows
) -> Array:
    """Return the values of pairs with these `differences`, under a shift-invariant measure."""
    out = np.empty((1, len(differences)))
    origins: Array | CsrRows
    if isinstance(differences, CsrRows):
        origins = differences.filter_entries(np.zeros(len(differences.values), bool))
    else:
        origins = np.broadcast_to(np.zeros(problem.y.feature_count), differences.shape)
    pairs = problem.with_points(differences, origins)
    pairs.run_reduction(compute_matrix, scheduler, out, PairLayout.PAIRED)
    return out[0]


def _compute_error_limits(problem: Problem, scheduler: Scheduler, centroids: Centroids) -> Array:
    """Return the signed value below which each centroid's rounding error is significant."""
    errors = centroids.mean_errors
    if errors is None:
        return np.full(len(centroids.means), -np.inf)
    if isinstance(errors, CsrRows):
        errors = replace(errors, values=_ERROR_MARGIN * errors.values)
    else:
        errors = _ERROR_MARGIN * errors
    return problem.measure._sign * evaluate_differences(problem, scheduler, errors)


def compute_centroid_proximities(
    problem: Problem,
    scheduler: Scheduler,
    centroids: Centroids,
    x_centroids: Centroids | None = None,
) -> Array:
    """Return the matrix from x's rows, or from `x_centroids`, to `centroids`.

    A pair whose distance is less than _ERROR_MARGIN times a centroid's rounding error is recomputed
    from its compensated difference.
    """
    values = problem.with_points(x_centroids and x_centroids.means, centroids.means).compute_matrix(
        scheduler
    )
    if centroids.mean_errors is None and (x_centroids is None or x_centroids.mean_errors is None):
        return values
    limits = _compute_error_limits(problem, scheduler, centroids)
    if x_centroids is not None:
        limits = np.maximum(limits, _compute_error_limits(problem, scheduler, x_centroids)[:, None])
    is_near = problem.measure._sign * values < limits
    if x_centroids is centroids:
        np.fill_diagonal(is_near, False)
    pair_indices, means = np.flatnonzero(is_near), centroids.means
    x_points, row_length = x_centroids.means if x_centroids else problem.x.array, means.shape[1]
    if isinstance(means, CsrRows) and isinstance(x_points, CsrRows):
        row_length = int(np.diff(means.indptr).max())
    block_size = _VALUES_PER_BLOCK // (row_length + 1) + 1
    for start in range(0, len(pair_indices), block_size):
        rows, columns = np.divmod(pair_indices[start : start + block_size], values.shape[1])
        x_block = x_centroids.take(rows) if x_centroids else _read_points(problem, scheduler, rows)
        differences, is_finite = _subtract_centroids(x_block, centroids.take(columns), scheduler)
        values[rows[is_finite], columns[is_finite]] = evaluate_differences(
            problem, scheduler, differences[is_finite]
        )
    return values


def _read_points(problem: Problem, scheduler: Scheduler, rows: Array) -> Centroids:
    """Return the `rows` of x as centroids that have no error."""
    encoded = problem.x.take(rows)
    sparse_rows = read_sparse_rows(problem.measure, encoded)
    return Centroids(sparse_rows or read_float_rows(problem.measure, encoded, scheduler), None)


@np.errstate(over="ignore")
def _subtract_centroids(
    x: Centroids, y: Centroids, scheduler: Scheduler
) -> tuple[Array | CsrRows, Array]:
    """Return the compensated differences of paired centroids, and a mask of the finite ones."""
    if not (isinstance(x.means, CsrRows) and isinstance(y.means, CsrRows)):
        x_means, x_errors, y_means, y_errors = (
            0 if part is None else part.to_dense() if isinstance(part, CsrRows) else part
            for part in (*x, *y)
        )
        differences = np.add(x_means - y_means, x_errors - y_errors)
        return differences, np.isinf(differences).sum(axis=1) == 0
    # A difference is the mean of its signed terms, times their number.
    terms = [
        replace(part, values=sign * part.values)
        for sign, side in ((1, x), (-1, y))
        for part in side
        if isinstance(part, CsrRows)
    ]
    groups = Groups.from_codes(np.tile(np.arange(len(x.means)), len(terms)))
    means = compute_sparse_means(CsrRows.vstack(terms), groups, None, scheduler)[0]
    sums = replace(means, values=len(terms) * means.values)
    return sums, np.diff(sums.filter_entries(np.isinf(sums.values)).indptr) == 0
