"""Benchmarks of the estimators in proxim.sklearn, each fitted and then applied.

The peers are scikit-learn and, where it is installed, scikit-learn-intelex.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from data import insert_missing_values, load_shifted_digits, load_table, make_rows
from harness import Job
from numpy.typing import NDArray

import proxim.sklearn

PEER_PACKAGES = {"scikit-learn": "sklearn", "scikit-learn-intelex": "sklearnex"}


def make_job(
    name: str, target: float, class_path: str, apply: Callable[[Any], Any], **parameters: Any
) -> Job:
    """Return the job that calls `apply` on a new estimator of `class_path` from each package."""
    module_name, class_name = class_path.split(".")
    modules = {
        peer: importlib.import_module(f"{package}.{module_name}")
        for peer, package in PEER_PACKAGES.items()
        if importlib.util.find_spec(package)
        and importlib.util.find_spec(f"{package}.{module_name}")
    }

    def run_estimator(module: Any) -> Any:
        return apply(getattr(module, class_name)(**parameters))

    peers = {peer: partial(run_estimator, module) for peer, module in modules.items()}
    proxim_call = partial(run_estimator, proxim.sklearn)
    # The k-d tree of scikit-learn-intelex misses a few neighbors.
    return Job(f"{class_name}, {name}", target, proxim_call, peers, ("scikit-learn-intelex",))


def load_data_sets() -> Iterator[tuple[str, NDArray, float]]:
    """Yield a name, rows without ties, and a radius for DBSCAN."""
    rng = np.random.default_rng(0)
    diamonds = load_table("diamonds", 50_000).select_dtypes("number").to_numpy()
    diamonds = diamonds / diamonds.std(axis=0) + rng.normal(0, 1e-3, diamonds.shape)
    digits = load_shifted_digits()[:15_000] + rng.normal(0, 0.1, (15_000, 64))
    yield "clustered", make_rows(100_000, 3, kind="clustered"), 0.3
    yield "diamonds", diamonds, 0.25
    yield "digits", digits, 20
    yield "clustered", make_rows(10_000, 384, kind="clustered"), 26


def make_neighbor_jobs(name: str, X: NDArray, radius: float, threads: int) -> Iterator[Job]:
    name = f"{name}, {len(X):,} x {X.shape[1]}"
    train, test = np.split(X, [len(X) * 3 // 4])
    labels = np.random.default_rng(0).integers(10, size=len(train))
    for class_path, apply, parameters in [
        ("neighbors.NearestNeighbors", lambda model: model.fit(train).kneighbors(test)[0], {}),
        (
            "neighbors.KNeighborsClassifier",
            lambda model: model.fit(train, labels).predict(test),
            {},
        ),
        ("neighbors.LocalOutlierFactor", lambda model: model.fit(X).negative_outlier_factor_, {}),
        ("cluster.DBSCAN", lambda model: model.fit_predict(X) >= 0, {"eps": radius}),
    ]:
        yield make_job(name, 2, class_path, apply, n_jobs=threads, **parameters)


def make_estimator_jobs(threads: int) -> Iterator[Job]:
    X = insert_missing_values(make_rows(10_000, 20, kind="normal"))
    name = "10,000 x 20, a tenth missing"
    yield make_job(name, 10, "impute.KNNImputer", lambda model: model.fit_transform(X))
    for data_set in load_data_sets():
        yield from make_neighbor_jobs(*data_set, threads)
