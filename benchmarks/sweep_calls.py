"""Statements that call each public function, and their equivalents on a peer's matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import silhouette_samples

import proxim as px


class Call(NamedTuple):
    """Statements over the names that sweep.py provides. M and P are a peer's cdist and pdist.

    X has n rows and Y m. Z is the longer of the two, with z rows, and W has the shape of Z.
    """

    proxim_statement: str
    peer_statement: str | None
    pair_count: str = "n * m"


def reduce_by_label(rows: Any, labels: Any, reduce: Callable) -> Any:
    return np.array([reduce(rows[labels == label]) for label in np.unique(labels)])


def compute_mean(rows: Any) -> Any:
    return np.asarray(rows).mean(axis=0, keepdims=True)


def find_medoid(M: Callable, rows: Any) -> Any:
    rows = np.asarray(rows)
    return rows[M(rows, rows).sum(axis=1).argmin()][None]


def find_median_center(M: Callable, rows: Any) -> Any:
    rows, middle = np.asarray(rows), (len(rows) - 1) // 2
    return rows[np.partition(M(rows, rows), middle)[:, middle].argmin()][None]


def select_top_k(D: Any, k: int) -> Any:
    indices = np.argpartition(D, k - 1)[:, :k]
    return np.take_along_axis(indices, np.take_along_axis(D, indices, 1).argsort(), 1)


NAMESPACE = {
    "px": px, "np": np, "reduce_by_label": reduce_by_label, "mean": compute_mean,
    "medoid": find_medoid, "select_top_k": select_top_k, "median_center": find_median_center,
    "linkage": linkage, "silhouettes": silhouette_samples,
    "components": connected_components, "column_max": partial(np.max, axis=0),
}  # fmt: skip


def _format_statement(function: str, data: str, options: str = "") -> str:
    return f"px.{function}({data}, measure, {options}{', ' * bool(options)}workers=1)"


def _make_point_to_set_call(
    how: str, peer_statement: str | None, pair_count: str = "n * m"
) -> Call:
    return Call(
        _format_statement("point_to_set", "X, Y", f"how={how!r}"), peer_statement, pair_count
    )


def _make_set_to_set_call(how: str, peer_statement: str, pair_count: str = "n * m") -> Call:
    return Call(_format_statement("set_to_set", "X, Y", f"how={how!r}"), peer_statement, pair_count)


def _make_self_join_call(
    function: str, options: str, peer_statement: str | None, pair_count: str = "z * z"
) -> Call:
    data = "Z, z_labels" if function in ("between_sets", "cluster.silhouette") else "Z"
    return Call(_format_statement(function, data, options), peer_statement, pair_count)


CALLS = {
    "one pair": Call("measure(x, y)", "M(x[None], y[None])", "1"),
    "pairwise": Call(_format_statement("pairwise", "X, Y"), "M(X, Y)"),
    "condensed": _make_self_join_call("pairwise", "condensed=True", "P(Z)", "z * z / 2"),
    "paired": Call(_format_statement("paired", "Z, W"), "paired(Z, W)", "z"),
    "nearest": Call(_format_statement("nearest", "X, Y"), "M(X, Y).argmin(axis=1)"),
    "nearest, k = 4": Call(_format_statement("nearest", "X, Y", "k=4"), "select_top_k(M(X, Y), 4)"),
    "nearest, half": Call(
        _format_statement("nearest", "X, Y", "k=m // 2"), "select_top_k(M(X, Y), m // 2)"
    ),
    "within, 2%": Call(
        _format_statement("within", "X, Y", "threshold=near"), "np.nonzero(M(X, Y) <= low)"
    ),
    "within, half": Call(
        _format_statement("within", "X, Y", "threshold=middle"),
        "D = M(X, Y); pairs = np.nonzero(D <= middle); D[pairs]",
    ),
    "Index.nearest": Call("index.nearest(X, workers=1)", "M(X, Y).argmin(axis=1)"),
    "Index.within": Call(
        "index.within(X, threshold=near, workers=1)", "np.nonzero(M(X, Y) <= low)"
    ),
    "point_to_set, min": _make_point_to_set_call("min", "M(X, Y).min(axis=1)"),
    "point_to_set, max": _make_point_to_set_call("max", "M(X, Y).max(axis=1)"),
    "point_to_set, average": _make_point_to_set_call("average", "M(X, Y).mean(axis=1)"),
    "point_to_set, centroid": _make_point_to_set_call("centroid", "M(X, mean(Y))", "n + m"),
    "point_to_set, medoid": _make_point_to_set_call("medoid", "M(X, medoid(M, Y))", "n + m * m"),
    "point_to_set, labels": Call(
        _format_statement("point_to_set", "X, Y", "how='average', labels=y_labels"),
        "reduce_by_label(M(X, Y).T, y_labels, mean)",
    ),
    "set_to_set, min": _make_set_to_set_call("min", "M(X, Y).min()"),
    "set_to_set, average": _make_set_to_set_call("average", "M(X, Y).mean()"),
    "set_to_set, ward": _make_set_to_set_call(
        "ward", "M(mean(X), mean(Y)) * (2 * n * m / (n + m))**0.5", "n + m"
    ),
    "set_to_set, hausdorff": _make_set_to_set_call(
        "hausdorff", "D = M(X, Y); max(D.min(0).max(), D.min(1).max())"
    ),
    "set_to_set, chamfer": _make_set_to_set_call(
        "chamfer", "D = M(X, Y); D.min(0).mean() + D.min(1).mean()"
    ),
    "between_sets, max": _make_self_join_call(
        "between_sets",
        "how='max'",
        "reduce_by_label(reduce_by_label(M(Z, Z), z_labels, column_max).T, z_labels, column_max)",
    ),
    "between_sets, centroid": _make_self_join_call(
        "between_sets",
        "how='centroid'",
        "C = reduce_by_label(np.asarray(Z), z_labels, mean)[:, 0]; M(C, C)",
        "z",
    ),
    "center, centroid": _make_self_join_call("center", "how='centroid'", "mean(Z)", "z"),
    "center, medoid": _make_self_join_call("center", "how='medoid'", "medoid(M, Z)"),
    "center, median": _make_self_join_call("center", "how='median_center'", "median_center(M, Z)"),
    "linkage": _make_self_join_call("cluster.linkage", "how='average'", "linkage(P(Z), 'average')"),
    "connected": _make_self_join_call(
        "cluster.connected", "threshold=near", "components(M(Z, Z) <= low)"
    ),
    "sequential": _make_self_join_call("cluster.sequential", "threshold=middle", None),
    "silhouette": _make_self_join_call(
        "cluster.silhouette",
        "",
        "D = M(Z, Z); np.fill_diagonal(D, 0); silhouettes(D, z_labels, metric='precomputed')",
    ),
    "check_axioms": Call("px.check_axioms(measure, Z, workers=1)", None, "z * z"),
}
