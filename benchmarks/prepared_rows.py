"""Benchmarks of prepared rows in Cython and Numba against the Python API, on one thread."""

import importlib
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pyximport
from data import make_mixed_frame, make_rows
from harness import Job

import proxim as px
from proxim.numba import Rows

EXAMPLES = Path(__file__).parents[1] / "examples" / "downstream"


@numba.njit
def assign_labels_in_numba(prepared, centers):
    return prepared.nearest(1, prepared.like(centers))[1][:, 0]


def assign_labels_in_python(X: Any, centers: Any, measure: px.Measure) -> Any:
    return px.nearest(X, centers, measure, workers=1).indices[:, 0]


def make_assignment_jobs(c_api_calls: Any, feature_count: int, name: str) -> Iterator[Job]:
    X = make_rows(100_000, feature_count)
    centers, measure = X[:100] + 0.01, px.fit(name, X)
    peers = {"px.nearest": partial(assign_labels_in_python, X, centers, measure)}
    title = f"100,000 x {feature_count} to 100 centers, {name.title()}"
    yield Job(
        f"C API, {title}",
        0.8,
        partial(c_api_calls.Assigner(X, measure).assign_labels, centers),
        peers,
    )
    yield Job(
        f"Numba, {title}", 0.8, partial(assign_labels_in_numba, Rows(X, measure), centers), peers
    )
    yield Job(
        f"Numba, {title}, with a new handle",
        None,
        lambda: assign_labels_in_numba(Rows(X, measure), centers),
        peers,
    )


def make_dbscan_jobs(packages: dict[str, Any], X: Any, measure: str) -> Iterator[Job]:
    threshold = float(np.median(px.nearest(X, measure=measure, k=5).values[:, -1]))

    def run_python_dbscan() -> Any:
        neighbors = px.within(X, measure=measure, threshold=threshold, workers=1)
        return packages["Numba"].expand_clusters(neighbors.indptr, neighbors.indices, 5)

    for name, package in packages.items():
        title = f"{name}, DBSCAN, {len(X):,} x {X.shape[1]}, {measure.title()}"
        proxim_call = partial(package.dbscan, X, measure, threshold=threshold)
        yield Job(title, 0.8, proxim_call, {"px.within": run_python_dbscan})


def make_prepared_rows_jobs(threads: int) -> Iterator[Job]:
    sys.path += [str(EXAMPLES), str(EXAMPLES / "cython_package")]
    with tempfile.TemporaryDirectory() as directory:
        setup_arguments = {"include_dirs": [px.get_include(), str(Path(px.__file__).parent.parent)]}
        pyximport.install(build_dir=directory, setup_args=setup_arguments)
        c_api_calls, cython_package, numba_package = map(
            importlib.import_module, ["c_api_calls", "anyclusters", "numba_clusters"]
        )
    for feature_count, name in [(3, "euclidean"), (32, "euclidean"), (32, "mahalanobis")]:
        yield from make_assignment_jobs(c_api_calls, feature_count, name)
    packages = {"C API": cython_package, "Numba": numba_package}
    yield from make_dbscan_jobs(packages, make_rows(100_000, 3), "euclidean")
    yield from make_dbscan_jobs(packages, make_rows(10_000, 64, "f4", "clustered"), "cosine")
    yield from make_dbscan_jobs(packages, make_mixed_frame(5000), "gower")
