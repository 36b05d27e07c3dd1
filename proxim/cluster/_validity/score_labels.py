"""`score_labels`: five internal validity indices of one clustering."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from proxim._data.groups import Noise
from proxim._neighbors.completeness import count_features
from proxim._pairwise.problem import Problem
from proxim._sets.centers import count_intra_group_pairs
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.serialization import register_result_format
from proxim._utils.validation import Integer, check_integer, reject_foreign_keywords
from proxim.cluster._validation import get_self_similarity, make_self_problem
from proxim.cluster._validity.center_scores import compute_center_scores
from proxim.cluster._validity.pair_scores import compute_dunn_and_dbcv
from proxim.cluster._validity.silhouette import compute_silhouettes, read_clusters
from proxim.measures._registry import MeasureLike


@register_result_format(
    "proxim.cluster.Scores",
    silhouette="silhouette",
    dunn="dunn",
    davies_bouldin="davies_bouldin",
    calinski_harabasz="calinski_harabasz",
    dbcv="dbcv",
    center="center",
)
class Scores(NamedTuple):
    """The result of `score_labels`. Higher is better, except for `davies_bouldin`.

    Attributes
    ----------
    silhouette
        The mean of `silhouette`, from -1 to 1.
    dunn
        The smallest distance between two clusters, over the largest distance within one.
    davies_bouldin
        The mean over the clusters of the largest (s + t) / d, where s and t are the mean distances
        to the center in this cluster and in another, and d is the distance between their centers.
    calinski_harabasz
        The ratio of the mean squares between and within the clusters, from distances to centers.
    dbcv
        Density-based clustering validation, from -1 to 1. It suits clusters of any shape. Noise
        rows and singleton clusters score 0, so they move it towards 0.
    center
        The kind of center of `davies_bouldin` and `calinski_harabasz`: "centroid", or "medoid" if
        the measure has no mean vectors or is undefined for one of them.
    """

    silhouette: float
    dunn: float
    davies_bouldin: float
    calinski_harabasz: float
    dbcv: float
    center: str


@reject_foreign_keywords
def score_labels(
    X: Any,
    labels: Any,
    measure: MeasureLike | None = None,
    *,
    noise: Hashable = Noise.AUTO,
    n_features: Integer | None = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> Scores:
    """Return five scores of how well `labels` separate the rows of X, without storing a matrix.

    A similarity is converted as in `silhouette`. Clusters of identical rows can make a score
    infinite, and a ratio 0 / 0 gets the score's worst value.

    Parameters
    ----------
    labels, noise
        As for `silhouette`. At least one cluster must have two rows. Only `dbcv` counts noise.
    n_features
        The dimension in the density estimate of `dbcv`. By default it is the number of features
        with a positive weight. A matrix or a list of objects has none, and then the limit for many
        features applies, in which a row's core distance is that to its nearest different row.

    Examples
    --------
    >>> scores = px.cluster.score_labels([[0], [2], [10], [12]], [0, 0, 1, 1])
    >>> scores.dunn, scores.davies_bouldin, round(scores.calinski_harabasz), scores.center
    (4.0, 0.2, 50, 'centroid')
    """
    with Scheduler(workers, progress) as scheduler:
        problem = make_self_problem(X, measure, scheduler, "score_labels")
        offset = get_self_similarity(problem, "score_labels")
        dimension = _choose_dimension(problem, n_features)
        groups = read_clusters(problem, labels, noise)
        if groups.sizes.max() < 2:
            raise ValueError(
                "labels put every row in a cluster of its own, for which the scores are undefined; "
                "use fewer clusters"
            )
        square_count = 1.5 if problem.measure._has_means else 2.5
        scheduler.set_total(
            int(square_count * len(groups.order) ** 2)
            + 2 * count_intra_group_pairs(problem, groups)
        )
        silhouettes = compute_silhouettes(problem, scheduler, groups, offset)
        dunn, dbcv = compute_dunn_and_dbcv(problem, scheduler, groups, offset, dimension)
        davies_bouldin, calinski_harabasz, center = compute_center_scores(
            problem, scheduler, groups, offset
        )
    return Scores(float(silhouettes.mean()), dunn, davies_bouldin, calinski_harabasz, dbcv, center)


def _choose_dimension(problem: Problem, n_features: Integer | None) -> float:
    if n_features is not None:
        return check_integer(n_features, "n_features", 1)
    return count_features(problem) if problem.measure._input_type == "features" else math.inf
