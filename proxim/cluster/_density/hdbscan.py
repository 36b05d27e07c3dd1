"""HDBSCAN (Campello et al.): single linkage under mutual reachability, then excess of mass."""

from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from proxim._data.columns import Array
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_bool, check_integer, reject_foreign_keywords
from proxim.cluster._density.density_tree import DensityTree, SelectionMethod, SelectionOptions
from proxim.cluster._nearly_empty import read_subset
from proxim.cluster._validation import get_self_similarity
from proxim.measures._registry import MeasureLike


class _Options(TypedDict, total=False):
    min_cluster_size: Integer
    min_samples: Integer | None
    max_cluster_size: Integer | None
    cluster_selection_method: SelectionMethod
    cluster_selection_epsilon: float
    allow_single_cluster: bool
    workers: Integer | None
    progress: Progress


@overload
def hdbscan(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    return_probabilities: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def hdbscan(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    return_probabilities: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@reject_foreign_keywords
def hdbscan(
    X: Any,
    measure: MeasureLike | None = None,
    *,
    min_cluster_size: Integer = 5,
    min_samples: Integer | None = None,
    max_cluster_size: Integer | None = None,
    cluster_selection_method: SelectionMethod = "eom",
    cluster_selection_epsilon: float = 0.0,
    allow_single_cluster: bool = False,
    return_probabilities: bool = False,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Array | tuple[Array, Array]:
    """Return HDBSCAN's labels, with -1 for noise. It is exact, and memory is linear in the rows.

    Of the clusters that DBSCAN's core rows form at any threshold, it keeps the most stable.

    Parameters
    ----------
    measure
        A dissimilarity, or a similarity, which is converted to its upper bound minus its value.
    min_cluster_size
        The minimum number of rows in a cluster.
    min_samples
        As for `dbscan`; a larger value gives smoother densities and more noise. The default is
        `min_cluster_size`.
    max_cluster_size
        Under "eom", a cluster with more rows is replaced by its descendants.
    cluster_selection_method
        "eom" (excess of mass) selects the most stable clusters, and "leaf" the smallest ones.
    cluster_selection_epsilon
        Clusters that split at a smaller distance than this stay merged.
    allow_single_cluster
        Whether the whole of X may be one cluster. Its members are then the rows that remain at
        `cluster_selection_epsilon` or, if that is 0, until the cluster ends.
    return_probabilities
        Whether to return the labels together with each row's strength of membership: the density
        at which the row leaves its cluster over that at which the cluster ends, at most 1, and 0
        for noise.

    Examples
    --------
    >>> px.cluster.hdbscan([[0], [1], [2], [50], [20], [22], [24]], min_cluster_size=3).tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """
    options = SelectionOptions.from_parameters(
        min_cluster_size,
        max_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        allow_single_cluster,
    )
    check_bool(return_probabilities, "return_probabilities")
    parameter_name = "min_cluster_size" if min_samples is None else "min_samples"
    min_samples = check_integer(
        min_cluster_size if min_samples is None else min_samples, parameter_name, 1
    )
    with Scheduler(workers, progress) as scheduler:
        subset = read_subset(X, measure, scheduler, "hdbscan")
        if not len(subset.problem.x):
            get_self_similarity(subset.problem, "hdbscan")  # validates the measure
            labels = np.empty(0, np.int64)
            return (labels, np.empty(0)) if return_probabilities else labels
        subset.require_rows(min_samples, parameter_name)
        result = DensityTree.build(subset, scheduler, min_samples).select_clusters(
            scheduler, options
        )
    return (
        (result.labels, result.compute_probabilities()) if return_probabilities else result.labels
    )
