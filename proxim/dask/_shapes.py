"""Centroids and shapes of sets, from mergeable moments and a tall-skinny QR decomposition."""

import numpy as np
from dask.delayed import Delayed

from proxim._data.columns import Array
from proxim._data.groups import Groups
from proxim._data.row_blocks import RowBlocks, reduce_by_qr
from proxim._data.storages import SparseDataset, make_dataset
from proxim._data.value_checks import get_finite_rows
from proxim._pairwise.problem import Problem
from proxim._sets import centroids as local_centroids
from proxim._sets.centroids import Centroids, compute_group_moments, require_means
from proxim._sets.shapes import SHAPES, Shape, require_euclidean
from proxim._statistics import Moments
from proxim._utils.scheduler import Scheduler
from proxim.dask._chunks import Chunk
from proxim.dask._graph import delayed, reduce_tree
from proxim.dask._groups import LabeledSets, group_members
from proxim.dask._means import PartialMeans, finalize_sparse_centroids, merge_means, summarize_means
from proxim.measures._base import Measure


def _compute_set_moments(sets: LabeledSets, measure: Delayed) -> Delayed:
    parts = sets.rows.make_chunk_tasks(
        _summarize_moments, measure, len(sets.names), codes=sets.codes
    )
    return reduce_tree(Moments.from_parts, parts)


def _summarize_moments(chunk: Chunk, measure: Measure, set_count: int, codes: Array) -> Moments:
    groups = Groups.from_codes(codes)
    chunk_fields = compute_group_moments(
        Problem.from_datasets(measure, chunk, chunk), Scheduler(1), groups
    ).fields
    fields = np.zeros((set_count, *chunk_fields.shape[1:]))
    fields[groups.labels] = chunk_fields
    return Moments(fields)


def _summarize_sparse_sets(chunk: Chunk, measure: Measure, codes: Array) -> PartialMeans:
    return summarize_means(Problem.from_datasets(measure, chunk, chunk), codes, None)


def compute_centroids(sets: LabeledSets, measure: Measure, fitted_measure: Delayed) -> Delayed:
    require_means(measure, "centroid")
    if isinstance(sets.rows.schema, SparseDataset) and measure.missing != "conditional":
        parts = sets.rows.make_chunk_tasks(_summarize_sparse_sets, fitted_measure, codes=sets.codes)
        return delayed(finalize_sparse_centroids)(reduce_tree(merge_means, parts), fitted_measure)
    feature_count = sets.rows.schema.feature_count
    return delayed(Centroids.from_moments)(
        fitted_measure, _compute_set_moments(sets, fitted_measure), feature_count
    )


def compare_to_centroids(
    x: Chunk, centroids: Centroids, measure: Measure, scheduler: Scheduler
) -> Array:
    problem = Problem.from_datasets(measure, x, make_dataset("C", centroids.means))
    return local_centroids.compute_centroid_proximities(problem, scheduler, centroids)


def fit_shapes(sets: LabeledSets, measure: Measure, fitted_measure: Delayed, how: str) -> Delayed:
    require_euclidean(measure, how)
    moments = _compute_set_moments(sets, fitted_measure)
    r_factors = reduce_tree(
        _merge_r_factors,
        sets.rows.make_chunk_tasks(_summarize_r_factors, moments, codes=sets.codes),
    )
    return delayed(_finalize_shapes)(moments, r_factors, how, sets.names)


def _compute_r_factor(rows: Array) -> Array:
    """Return R of the QR decomposition. `R.T @ R` equals `rows.T @ rows`.

    Unlike that Gram matrix, R does not square the condition number of `rows`.
    """
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _summarize_r_factors(chunk: Chunk, moments: Moments, codes: Array) -> dict[int, Array]:
    values = get_finite_rows(chunk, allows_missing=False)
    r_factors = {}
    for group, rows in group_members(codes).items():
        residuals = RowBlocks(
            values[rows], Moments(moments.fields[group]).compute_residuals, chunk.feature_count
        )
        r_factors[group] = _compute_r_factor(reduce_by_qr(residuals))
    return r_factors


def _merge_r_factors(parts: list[dict[int, Array]]) -> dict[int, Array]:
    groups = sorted({group for part in parts for group in part})
    return {
        g: _compute_r_factor(np.vstack([part[g] for part in parts if g in part])) for g in groups
    }


def _finalize_shapes(
    moments: Moments, r_factors: dict[int, Array], how: str, names: list[str]
) -> list[tuple[Moments, Shape]]:
    """Fit each shape, centered at its set's mean, to synthetic rows with the set's covariance."""
    shapes = []
    for group, name in enumerate(names):
        set_moments = Moments(moments.fields[group])
        row_count = int(set_moments.counts[0])
        r_factor = (
            r_factors[group]
            * np.sqrt((len(r_factors[group]) - 0.5) / max(row_count - 1, 1))
            * set_moments.units
        )
        try:
            shapes.append((set_moments, SHAPES[how].fit(np.vstack([r_factor, -r_factor]))))
        except ValueError:
            raise ValueError(
                f"{name} is degenerate: its {row_count} rows span too few dimensions "
                f"for how={how!r}"
            ) from None
    return shapes


def compare_to_shapes(
    x: Chunk, shapes: list[tuple[Moments, Shape]], measure: Measure, scheduler: Scheduler
) -> Array:
    def compute_distances(block: Array) -> Array:
        centered = (
            (shape, block - moments.mean - moments.mean_correction) for moments, shape in shapes
        )
        return np.column_stack(
            [s.distance(rows, workers=scheduler.workers) for s, rows in centered]
        )

    return RowBlocks(get_finite_rows(x, allows_missing=False), compute_distances).to_array()
