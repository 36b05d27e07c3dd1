"""Proximity from points to sets whose members span multiple chunks."""

from collections.abc import Callable
from typing import Any

import dask.array as da

from proxim._data.columns import Array
from proxim._data.groups import NOISE
from proxim._sets.rules import POINT_RULES, PointRuleName, RuleFamily, get_rule
from proxim._utils.scheduler import Scheduler
from proxim._utils.validation import Integer, reject_foreign_keywords
from proxim.dask._aggregates import aggregate_sets
from proxim.dask._alignment import align_rows_with_labels
from proxim.dask._chunks import (
    Chunk,
    get_result_dtype,
    map_chunks,
)
from proxim.dask._completeness import find_max_missing_count
from proxim.dask._groups import read_sets
from proxim.dask._medoids import compare_to_members, find_medoids
from proxim.dask._pairs import build_nearest_graph, read_operands
from proxim.dask._shapes import (
    compare_to_centroids,
    compare_to_shapes,
    compute_centroids,
    fit_shapes,
)
from proxim.measures._base import Measure
from proxim.measures._registry import MeasureLike, as_measure

_ITERATIVE_RULES = ("median_center", "hypersphere")


@reject_foreign_keywords
def point_to_set(
    X: Any,
    C: Any,
    measure: MeasureLike = "euclidean",
    *,
    how: PointRuleName,
    labels: Any = None,
    workers: Integer = 1,
) -> da.Array:
    """Return `proxim.point_to_set` as a Dask array of shape (rows,), or (rows, sets) with labels.

    Parameters
    ----------
    how
        "min", "max", "average", "centroid", "medoid", "hyperplane" or "mahalanobis". The
        iterative rules "median_center" and "hypersphere" raise ValueError.
    labels
        One label per row of C. They determine the result's shape, so a Dask collection of labels is
        computed eagerly. The other parameters are those of `pairwise`.

    Examples
    --------
    >>> import dask.array as da, proxim.dask
    >>> C = da.from_array(np.array([[1], [3], [8]]), chunks=1)
    >>> proxim.dask.point_to_set([[0]], C, how="average", labels=list("aab")).compute().tolist()
    [[2.0, 8.0]]
    """
    rule = get_rule(how, POINT_RULES)
    if how in _ITERATIVE_RULES:
        raise ValueError(
            f"how={how!r} searches by repeated passes over the set, so it is not distributed; "
            "use 'medoid' or 'centroid', or proxim.point_to_set on a set that fits in memory"
        )
    if C is None:
        raise TypeError("C must hold rows of values, not be None")
    measure = as_measure(measure)
    C, labels = align_rows_with_labels(C, labels, "C")
    x, members, fitted_measure = read_operands(measure, X, C, workers, "XC")
    sets = read_sets(members, labels)
    is_one_set = len(sets.names) == 1 and (labels is None or NOISE not in sets.codes)
    is_search = rule.uses_nearest_member(measure.kind)
    if is_search and is_one_set:
        values: Any = build_nearest_graph(x, members, fitted_measure, 1, measure, workers).values
    elif rule.family is RuleFamily.AGGREGATE:
        max_missing = (
            find_max_missing_count(members, measure, fitted_measure) if is_search else None
        )
        values = aggregate_sets(x, sets, fitted_measure, how, max_missing, workers)
    else:
        function: Callable[..., Array]
        if rule.family is RuleFamily.MEMBER:
            function, representatives = (
                compare_to_members,
                find_medoids(sets, measure, fitted_measure, workers),
            )
        elif rule.family is RuleFamily.CENTROID:
            function, representatives = (
                compare_to_centroids,
                compute_centroids(sets, measure, fitted_measure),
            )
        else:
            function, representatives = (
                compare_to_shapes,
                fit_shapes(sets, measure, fitted_measure, how),
            )
        dtype = get_result_dtype(x, members)
        arguments = function, representatives, fitted_measure, workers, dtype.str
        values = map_chunks(
            _compare_to_representatives, x, *arguments, column_count=len(sets.names), dtype=dtype
        )
    return values[:, 0] if labels is None else values


def _compare_to_representatives(
    x: Chunk, function: Any, representatives: Any, measure: Measure, workers: Integer, dtype: str
) -> Array:
    with Scheduler(workers) as scheduler:
        return function(x, representatives, measure, scheduler).astype(dtype, copy=False)
