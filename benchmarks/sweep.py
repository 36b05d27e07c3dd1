"""Finds slow cases by timing every measure through every function on irregular inputs.

python benchmarks/sweep.py [--measures REGEX] [--calls REGEX] [--forms ...] [--shapes 6x9x4 ...]

Cells with a peer are ranked by their ratio to it, and the others by time per feature pair.
"""

import argparse
import contextlib
import itertools
import re
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from data import insert_missing_values, make_row_sets, make_rows
from harness import assert_results_close
from scipy.spatial import distance
from sklearn import metrics
from sweep_calls import CALLS, NAMESPACE
from threadpoolctl import threadpool_limits

import proxim as px


def make_columnar_frame(values: np.ndarray) -> pd.DataFrame:
    """Return `values` as a frame with one named array per column, as read_csv does."""
    return pd.DataFrame({f"x{k}": column.copy() for k, column in enumerate(values.T)}, copy=False)


SHAPES = ["6x9x4", "47x71x13", "353x433x21", "23011x7x11", "17x23x3001", "1x19013x35"]
FORMS: dict[str, Callable] = {
    "float64": np.asarray, "float32": np.float32, "Fortran": np.asfortranarray,
    "frame": pd.DataFrame, "CSV frame": make_columnar_frame, "list": np.ndarray.tolist,
    "weights": np.asarray, "gaps": insert_missing_values,
}  # fmt: skip
SCIPY_NAMES = {
    "manhattan": "cityblock", "sq_euclidean": "sqeuclidean", "standardized_euclidean": "seuclidean",
    "bray_curtis": "braycurtis", "jensen_shannon": "jensenshannon", "russell_rao": "russellrao",
    "rogers_tanimoto": "rogerstanimoto", "sokal_sneath": "sokalsneath",
} | {name: name for name in (
    "euclidean", "minkowski", "chebyshev", "mahalanobis", "cosine", "correlation", "canberra",
    "hamming", "jaccard", "dice", "yule",
)}  # fmt: skip
PAIRED_PEERS = {
    "euclidean": lambda X, Y: np.sqrt(np.einsum("ij,ij->i", *[np.subtract(X, Y)] * 2)),
    "manhattan": lambda X, Y: np.abs(np.subtract(X, Y)).sum(axis=1),
    "chebyshev": lambda X, Y: np.abs(np.subtract(X, Y)).max(axis=1),
    "hamming": lambda X, Y: np.not_equal(X, Y).mean(axis=1),
    "inner_product": partial(np.einsum, "ij,ij->i"),
    "cosine": metrics.pairwise.paired_cosine_distances,
}
MAX_PAIRS = 1_000_000
MAX_LIST_VALUES = 10_000  # on longer lists, both sides only time NumPy's conversion


def measure_min_seconds(statement: str, namespace: dict[str, Any]) -> float:
    """Return the minimum seconds of `statement` in five batches of 0.1 ms, or fewer slow calls."""
    timer = timeit.Timer(statement, globals=namespace)
    if (single_call_seconds := timer.timeit(1)) > 0.03:
        return single_call_seconds
    single_call_seconds = min(single_call_seconds, timer.timeit(1))
    call_count = 1 + int(1e-4 / single_call_seconds)
    return (
        single_call_seconds
        if single_call_seconds > 3e-3
        else min(timer.repeat(5, call_count)) / call_count
    )


def make_inputs(
    info: px.MeasureInfo, n: int, m: int, feature_count: int, form: str
) -> dict[str, Any]:
    arrays = [*make_row_sets(n, m, feature_count), make_rows(max(n, m), feature_count)]
    if info.domain == "binary":
        arrays = [values < 0.4 for values in arrays]
    elif info.domain == "symbols":
        arrays = [(5 * values).astype(int) for values in arrays]
    options: dict[str, Any] = {"p": 3} if info.name == "minkowski" else {}
    if form == "weights":
        options["weights"] = np.linspace(0.5, 2, feature_count)
    elif form == "gaps":
        options["missing"] = "mean" if info.name == "mahalanobis" else "skip"
    X, Y, W = map(FORMS[form], arrays)
    measure = info.measure.fit(np.vstack([X, Y]), **options)
    D = px.pairwise(X, Y, measure)
    low, middle, high = np.nanquantile(D, [0.02, 0.5, 0.98], method="lower").tolist()
    return NAMESPACE | {
        "X": X, "Y": Y, "Z": X if n > m else Y, "W": W, "n": n, "m": m, "z": max(n, m), "D": D,
        "x": np.asarray(X)[0], "y": np.asarray(Y)[0], "measure": measure, "low": low,
        "middle": middle, "near": low if measure.kind == "dissimilarity" else high,
        "y_labels": np.arange(m) % 3, "z_labels": np.arange(max(n, m)) % 3,
        "index": px.Index(Y, measure),
    }  # fmt: skip


def generate_peers(name: str, measure: px.Measure, form: str) -> Iterator[dict[str, Callable]]:
    """Yield each peer's cdist as M and, if available, its pdist as P and its paired function."""
    if form == "gaps":
        if name == "euclidean":
            yield {"M": metrics.pairwise.nan_euclidean_distances}
        return
    options = {} if measure.weights is None else {"w": measure.weights}
    paired = {"paired": PAIRED_PEERS[name]} if name in PAIRED_PEERS and not options else {}
    if name == "inner_product" and not options:
        yield paired | {"M": lambda X, Y: np.asarray(X) @ np.asarray(Y).T}
    if name in ("euclidean", "cosine") and not options:
        yield paired | {"M": partial(metrics.pairwise_distances, metric=name)}
    if name == "minkowski":
        options["p"] = 3
    elif name == "mahalanobis":
        options["VI"] = np.linalg.pinv(measure.covariance)
    elif name == "standardized_euclidean":
        options = {"V": measure.deviations**2 / options.get("w", 1)}
    if name in SCIPY_NAMES:
        options["metric"] = SCIPY_NAMES[name]
        yield paired | {
            "M": partial(distance.cdist, **options),
            "P": partial(distance.pdist, **options),
        }


def select_peers(name: str, form: str, namespace: dict[str, Any]) -> list[dict[str, Any]]:
    """Check the peers' matrices, and return the peers within a factor of 5 of the fastest."""
    peers = [namespace | peer for peer in generate_peers(name, namespace["measure"], form)]
    times = [measure_min_seconds("M(X, Y)", peer) for peer in peers]
    # SciPy treats Chebyshev's weights as a mask.
    for peer in peers if (name, form) != ("chebyshev", "weights") else ():
        peer_matrix = peer["M"](namespace["X"], namespace["Y"])
        assert_results_close(*(D[np.isfinite(peer_matrix)] for D in (namespace["D"], peer_matrix)))
    return [peer for peer, seconds in zip(peers, times, strict=True) if seconds < 5 * min(times)]


def time_fastest_peer(statement: str | None, peers: list[dict[str, Any]]) -> float:
    times = []
    for peer in peers if statement else ():
        with contextlib.suppress(NameError, ValueError):  # unsupported function or data
            times.append(measure_min_seconds(statement, peer))
    return min(times, default=np.nan)


def time_cells(info: px.MeasureInfo, shape: str, form: str, calls: list[str]) -> Iterator[dict]:
    n, m, feature_count = map(int, shape.split("x"))
    if form == "list" and (n + m) * feature_count > MAX_LIST_VALUES:
        return
    if feature_count > 500 and (
        info.name == "mahalanobis" or form == "CSV frame"
    ):  # too slow to set up
        return
    try:
        namespace = make_inputs(info, n, m, feature_count, form)
    except TypeError:  # the measure has no weights parameter
        return
    peers = select_peers(info.name, form, namespace)
    for name in calls:
        call = CALLS[name]
        if (pair_count := eval(call.pair_count, namespace)) > MAX_PAIRS:
            continue
        try:
            seconds = measure_min_seconds(call.proxim_statement, namespace)
        except ValueError:  # unsupported call, such as the centroid of symbols
            continue
        peer_seconds = time_fastest_peer(call.peer_statement, peers)
        yield {
            "measure": info.name, "call": name, "shape": shape, "form": form, "µs": seconds * 1e6,
            "ratio": peer_seconds / seconds,
            "ns per feature pair": seconds * 1e9 / pair_count / feature_count,
        }  # fmt: skip


def print_report(cells: pd.DataFrame, shown_count: int) -> None:
    compared = cells.dropna().assign(behind=lambda cells: cells.ratio < 0.9)
    print(
        f"{len(cells)} cells, {len(compared)} with a peer, {compared.behind.sum()} over 10% behind"
    )
    for key in ("shape", "form", "call"):
        summary = compared.groupby(key, sort=False).agg(
            cells=("ratio", "size"),
            median=("ratio", "median"),
            worst=("ratio", "min"),
            behind=("behind", "sum"),
        )
        print(summary.round(2).to_string(), end="\n\n")
    print(compared.nsmallest(shown_count, "ratio").round(2).to_string(index=False), end="\n\n")
    for _, without_peer in cells[cells.ratio.isna()].groupby("shape", sort=False):
        print(
            without_peer.nlargest(shown_count // 5, "ns per feature pair")
            .round(2)
            .to_string(index=False)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measures", default="")
    parser.add_argument("--calls", default="")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, help="rows x rows x features")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--show", type=int, default=25, help="number of slowest cells to print")
    parser.add_argument("--save", help="a CSV file for all cells")
    options = parser.parse_args()
    threadpool_limits(1)
    warnings.simplefilter("ignore")  # peers divide 0 by 0

    measures = [info for info in px.list_measures() if re.search(options.measures, info.name)]
    calls = [name for name in CALLS if re.search(options.calls, name)]
    inputs = itertools.product(measures, options.shapes, options.forms)
    cells = pd.DataFrame([cell for arguments in inputs for cell in time_cells(*arguments, calls)])
    print_report(cells, options.show)
    if options.save:
        cells.to_csv(options.save, index=False)


if __name__ == "__main__":
    main()
