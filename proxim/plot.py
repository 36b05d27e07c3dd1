"""Plots of measures and clusters. Each draws on `ax`, or on a new figure, and returns the axes.

They need matplotlib, and `dendrogram` needs SciPy: `pip install matplotlib scipy`.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._data.groups import Groups
from proxim._data.readers.dispatch import read_row
from proxim._data.storages import make_dataset
from proxim._data.symbols import read_labels
from proxim._data.value_checks import get_finite_array
from proxim._pairwise.problem import Problem
from proxim._pairwise.sums import multiply_pairwise
from proxim._utils.scheduler import Progress, Scheduler
from proxim._utils.validation import Integer, check_finite, check_integer
from proxim.cluster import Discovery, Sweep
from proxim.cluster._validation import bind_default_measure
from proxim.measures._base import Measure
from proxim.measures._conversions import Converted, get_base_measure
from proxim.measures._geodesic import GreatCircle
from proxim.measures._registry import MeasureLike, as_measure
from proxim.stats._distances import bind_distances, check_distances
from proxim.stats._pcoa import compute_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["contours", "dendrogram", "embedding", "evidence", "matrix", "sweep"]

_GRID_SIZE = 201
_MAX_LABELED_CLUSTERS = 30
_MAX_LEAVES = 500  # SciPy draws a dendrogram recursively.
_COLOR_COUNT = 10  # in matplotlib's default cycle
_MARKERS = "os^"  # They distinguish groups of the same color.
_MIN_EXTRA_COUNTS = 6  # cluster counts plotted beyond the chosen one
_DOMAIN_LIMITS = {"non-negative": (0, np.inf), "positive": (1e-9, np.inf), "fuzzy": (0, 1)}


def _get_axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _get_measure_name(measure: Measure) -> str:
    return measure.kind if isinstance(measure, Converted) else type(measure).__name__


def _get_domain_limits(measure: Measure, point: Dataset) -> tuple[Any, Any]:
    """Return the minimum and the maximum feature values in the domain of `measure`."""
    if not isinstance(inner := get_base_measure(measure), GreatCircle):
        return _DOMAIN_LIMITS.get(measure.domain, (-np.inf, np.inf))
    pole = 90 if inner.angles == "degrees" else np.pi / 2
    high = pole * np.array([4, 1] if inner._align_columns(point).is_longitude_first else [1, 4])
    return -high, high


def _format_cluster_count(count: int) -> str:
    return "1 cluster" if count == 1 else f"{count} clusters"


def evidence(result: Discovery, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the evidence for each additional cluster in `result`, from `cluster.discover`.

    A cluster count is well supported if its bars are far above 1 and the next bar is far below 1.

    Examples
    --------
    >>> result = px.cluster.discover([[0], [1], [2], [50], [51], [53]])
    >>> px.plot.evidence(result).get_title()
    '2 clusters, or else 1'
    """
    if not isinstance(result, Discovery):
        raise TypeError(f"result must come from cluster.discover, not be a {type(result).__name__}")
    from matplotlib import ticker

    ax, cluster_count = _get_axes(ax), result.n_clusters
    max_count = max(
        cluster_count + max(_MIN_EXTRA_COUNTS, cluster_count // 4), *result.alternatives[:3], 0
    )
    shown = result.evidence[: max_count - 1]
    counts = np.arange(len(shown)) + 2
    ax.bar(
        counts, shown - 1, bottom=1, color=np.where(counts <= cluster_count, "C0", "0.7").tolist()
    )
    ax.axhline(1, color="black", linewidth=0.8)
    title = _format_cluster_count(cluster_count)
    if result.alternatives:
        title += ", or else " + ", ".join(map(str, result.alternatives[:3]))
    ax.set(title=title, xlabel="clusters", ylabel="evidence for the last boundary", yscale="log")
    low, high = shown.min(initial=0.7) / 1.1, shown.max(initial=1.5) * 1.1
    ax.set(xlim=(1.3, max_count + 0.7), ylim=(low, high))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(12, steps=[1, 2, 5, 10], integer=True))
    if high < 100 * low:
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(ticker.NullLocator())
    return ax


def sweep(result: Sweep, *, ax: "Axes | None" = None) -> "Axes":
    """Plot the number of clusters against the threshold, and mark the chosen threshold.

    Examples
    --------
    >>> result = px.cluster.sweep([[0], [1], [2], [50], [51], [53]])
    >>> px.plot.sweep(result).get_ylabel()
    'clusters'
    """
    if not isinstance(result, Sweep):
        raise TypeError(f"result must come from cluster.sweep, not be a {type(result).__name__}")
    from matplotlib import ticker

    ax, origin = _get_axes(ax), result.origin
    is_similarity = result.thresholds[0] < origin
    ax.plot(np.abs(result.thresholds - origin), result.counts, marker=".", drawstyle="steps-mid")
    if result.n_clusters > 1:
        ax.axvspan(*np.abs(np.array(result.plateau) - origin), color="C1", alpha=0.2, linewidth=0)
    count = result.counts[result.thresholds == result.threshold][0]
    label = f"closest to the {_format_cluster_count(result.n_clusters)} found"
    ax.plot(abs(result.threshold - origin), count, "o", color="C1", label=label)
    name = f"threshold - {origin:g}" if origin else "threshold"
    ax.set(xlabel=f"{origin:g} - threshold" if is_similarity else name, ylabel="clusters")
    ax.set(xscale="linear" if result.thresholds[0] == origin else "log", yscale="log")
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high < 1e4 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(ticker.NullFormatter())
    ax.legend()
    return ax


def matrix(
    X: Any,
    labels: Any = None,
    measure: MeasureLike | None = None,
    *,
    max_rows: Integer = 1000,
    ax: "Axes | None" = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> "Axes":
    """Plot the proximity matrix with rows sorted by label, so that clusters are dark blocks.

    Undefined and infinite values are grey. Noise rows are excluded.

    Parameters
    ----------
    max_rows
        The maximum number of rows plotted. A larger X is subsampled at even intervals.

    Examples
    --------
    >>> ax = px.plot.matrix([[0], [9], [1]], ["a", "b", "a"])
    >>> ax.images[0].get_array()[0].tolist()
    [0.0, 1.0, 9.0]
    """
    from matplotlib import colormaps

    check_integer(max_rows, "max_rows", 1)
    with Scheduler(workers, progress) as scheduler:
        problem = bind_default_measure(X, measure)
        groups = Groups.from_labels(problem.reference, labels)
        count = len(groups.order)
        problem.check_values(scheduler)
        shown = groups.order[np.linspace(0, count - 1, min(count, max_rows)).round().astype(int)]
        scheduler.set_total(len(shown) ** 2)
        values = problem.select_pairs(shown, shown).compute_matrix(scheduler)
    ax = _get_axes(ax)
    dark_if_close = "viridis" if problem.measure.kind == "dissimilarity" else "viridis_r"
    colors = colormaps[dark_if_close].with_extremes(bad="0.75")
    image = ax.imshow(values, cmap=colors, extent=(0, count, count, 0), interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=_get_measure_name(problem.measure))
    if labels is not None and len(groups.labels) <= _MAX_LABELED_CLUSTERS:
        middles, names = groups.offsets[:-1] + groups.sizes / 2, list(map(str, groups.labels))
        ax.set_xticks(middles, names)
        ax.set_yticks(middles, names)
        for edge in groups.offsets[1:-1]:
            ax.axhline(edge, color="white", linewidth=1)
            ax.axvline(edge, color="white", linewidth=1)
    return ax


def _compute_embedding(
    problem: Problem, scheduler: Scheduler, max_rows: int
) -> tuple[Array, Array]:
    """Return two coordinates per row, and the proportion that each axis explains."""
    row_count = len(problem.x)
    if row_count < 2:
        raise ValueError(f"X needs at least 2 rows to be embedded, but has {row_count}")
    if row_count <= max_rows:
        axes = compute_axes(problem, scheduler, 2)
        return axes.coordinates, axes.proportion_explained
    scheduler.set_total((row_count + max_rows) * max_rows)
    landmarks = np.linspace(0, row_count - 1, max_rows).round().astype(np.int64)
    axes = compute_axes(problem.select_pairs(landmarks, landmarks), scheduler, 2)
    to_landmarks = problem.select_pairs(None, landmarks)
    points = multiply_pairwise(to_landmarks, scheduler, axes.weights, is_squared=True)
    for row in np.flatnonzero(~np.isfinite(points).all(axis=1))[:1]:
        distances = problem.select_pairs([row]).compute_matrix(scheduler)
        check_distances(problem, distances, int(row), 0, "embedding")
    points = points - axes.offsets
    points[landmarks] = axes.coordinates
    return points, axes.proportion_explained


def embedding(
    X: Any,
    labels: Any = None,
    measure: MeasureLike | None = None,
    *,
    max_rows: Integer = 4000,
    ax: "Axes | None" = None,
    workers: Integer | None = None,
    progress: Progress = None,
) -> "Axes":
    """Plot the rows on their first two principal coordinates, colored by label; see `stats.pcoa`.

    Noise rows are grey.

    Parameters
    ----------
    max_rows
        The maximum number of rows that determine the axes. A larger X is subsampled at even
        intervals, and its other rows are projected.

    Examples
    --------
    >>> px.plot.embedding([[0, 0], [0, 1], [3, 0], [3, 1]], ["a", "a", "b", "b"]).get_xlabel()
    'axis 1 (90%)'
    """
    max_rows = check_integer(max_rows, "max_rows", 3)
    with Scheduler(workers, progress) as scheduler:
        problem = bind_distances(X, measure, scheduler, "embedding")
        groups = Groups.from_labels(problem.reference, labels)
        points, proportions = _compute_embedding(problem, scheduler, max_rows)
    ax, area = _get_axes(ax), float(np.clip(10_000 / len(points), 2, 30))
    style: dict[str, Any] = {"s": area, "linewidths": 0}
    artists, names = [], list(map(str, groups.labels))
    if groups.has_noise:
        artists.append(
            ax.scatter(*np.delete(points, groups.order, axis=0).T, color="0.75", **style)
        )
        names.insert(0, "noise")
    # Beyond this count the styles repeat, and groups of one style share an artist.
    style_count = _COLOR_COUNT * len(_MARKERS)
    style_indices = np.arange(len(groups.labels)).repeat(groups.sizes) % style_count
    for index in range(min(len(groups.labels), style_count)):
        x, y = points[groups.order[style_indices == index]].T
        marker, color = _MARKERS[index // _COLOR_COUNT], f"C{index % _COLOR_COUNT}"
        artists.append(ax.scatter(x, y, color=color, marker=marker, **style))
    if labels is not None and len(groups.labels) <= style_count:
        ax.legend(
            artists, names, loc="upper left", bbox_to_anchor=(1, 1), markerscale=(30 / area) ** 0.5,
            ncols=1 + len(names) // 17,
        )  # fmt: skip
    ax.set(xlabel=f"axis 1 ({proportions[0]:.0%})", ylabel=f"axis 2 ({proportions[1]:.0%})")
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def dendrogram(
    linkage: Any,
    labels: Any = None,
    *,
    threshold: float | None = None,
    max_leaves: Integer = 50,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the hierarchy `linkage`, a result of `cluster.linkage`.

    Parameters
    ----------
    labels
        One name per row, for the leaves. By default, the row indices.
    threshold
        A height to mark. Each cluster that is complete at that height gets a color.
    max_leaves
        At most 500. Of a larger hierarchy only the top is drawn, and a leaf of several rows shows
        their number in parentheses.

    Examples
    --------
    >>> ax = px.plot.dendrogram(px.cluster.linkage([[0], [5], [1]], how="single"), list("abc"))
    >>> [text.get_text() for text in ax.get_xticklabels()]
    ['b', 'a', 'c']
    """
    from scipy.cluster import hierarchy

    if (max_leaves := check_integer(max_leaves, "max_leaves", 2)) > _MAX_LEAVES:
        raise ValueError(f"max_leaves must be at most {_MAX_LEAVES}, not {max_leaves}")
    merges = np.asarray(linkage)
    if merges.dtype.kind not in "iuf" or merges.shape[1:] != (4,) or not len(merges):
        raise ValueError(
            "linkage must be the result of cluster.linkage for at least 2 rows, which has 4 "
            f"columns of numbers, but it has the shape {merges.shape} and the dtype {merges.dtype}"
        )
    if not np.isfinite(merges := merges.astype(np.float64)).all():
        raise ValueError("linkage has a height that is not finite; cluster under another measure")
    hierarchy.is_valid_linkage(merges, throw=True, name="linkage")
    names = None
    if labels is not None:
        levels, codes = read_labels(labels, len(merges) + 1)
        names = [str(levels[code]) for code in codes]
    height = None if threshold is None else check_finite(threshold, "threshold")
    ax = _get_axes(ax)
    hierarchy.dendrogram(
        merges, max_leaves, "lastp", 0 if height is None else np.nextafter(height, np.inf),
        labels=names, leaf_rotation=90, above_threshold_color="0.3", ax=ax,
    )  # fmt: skip
    if height is not None:
        ax.axhline(height, color="0.3", linestyle="--", linewidth=0.8)
    ax.set_ylabel("height")
    return ax


def contours(
    point: Any,
    measure: MeasureLike = "euclidean",
    *,
    radius: float = 1,
    levels: Any = 8,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot the contour lines of `measure(x, point)`, for a `point` with two features.

    Parameters
    ----------
    measure
        A measure of real values. One that needs statistics must be fitted.
    radius
        The half-width of the plotted region around `point`, clipped to the measure's domain.
    levels
        The approximate number of contour lines, or a sequence of their values.

    Examples
    --------
    >>> px.plot.contours([0, 0], "manhattan", radius=2).get_title()
    'Manhattan'
    """
    measure, center = as_measure(measure), read_row(point, "point")
    check_finite(radius, "radius", positive=True)
    if center.feature_count != 2:
        raise ValueError(f"point must have 2 features to be drawn, not {center.feature_count}")
    if measure.domain in ("binary", "symbols"):
        raise ValueError(f"{measure!r} compares discrete values, so it has no contours")
    coordinates = get_finite_array(center, missing_advice="a point to plot needs both coordinates")[
        0
    ]
    Problem.from_two_sets(measure, center, center).check_values(Scheduler())
    low, high = _get_domain_limits(measure, center)
    xs, ys = np.linspace(
        np.maximum(coordinates - radius, low), np.minimum(coordinates + radius, high), _GRID_SIZE
    ).T
    grid = make_dataset(
        "the grid", np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2), center.names
    )
    values = (
        Problem.from_two_sets(measure, grid, center)
        .compute_matrix(Scheduler())
        .reshape(_GRID_SIZE, _GRID_SIZE)
    )
    ax = _get_axes(ax)
    lines = ax.contour(
        xs, ys, np.ma.masked_invalid(values), levels=levels, colors="C0", linewidths=1
    )
    ax.clabel(lines, fontsize="x-small")
    ax.plot(*coordinates, "k+")
    ax.set(aspect="equal", title=_get_measure_name(measure))
    if center.names:
        ax.set(xlabel=str(center.names[0]), ylabel=str(center.names[1]))
    return ax
