"""Small jobs for every function and data source, for tests of process-level behavior."""

import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from plans import Algorithm, inject_override, make_override
from scipy.sparse import csr_array

import proxim as px

PARALLEL = Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y | Algorithm.PREPACKED


class Source(NamedTuple):
    rows: Any
    measure: Any
    algorithm: Algorithm = PARALLEL  # forced in every job that supports this algorithm


def make_sources(row_count: int) -> dict[str, Source]:
    rng = np.random.default_rng(0)
    low_dimensional, high_dimensional = rng.random((row_count, 3)), rng.random((row_count, 70))
    is_nonzero = rng.random((row_count, 300)) < 0.03
    is_nonzero[:, 0] = True
    incomplete = np.where(
        high_dimensional[:, :4] < [0, 0.2, 0.2, 0.2], np.nan, high_dimensional[:, :4]
    )
    imputing_measure = px.Euclidean(missing="conditional", mean=[0] * 4, covariance=np.eye(4) + 1)
    absolute_difference = px.Custom(lambda a, b: abs(a - b), symmetric=True, objects=True)
    return {
        "kd_tree": Source(low_dimensional, "manhattan", Algorithm.KD_TREE),
        "packet_query": Source(
            low_dimensional, "euclidean", Algorithm.KD_TREE | Algorithm.PACKET_QUERY
        ),
        "great_circle": Source(low_dimensional[:, :2] * 80, px.GreatCircle(), Algorithm.KD_TREE),
        "scalar_quantizer": Source(
            high_dimensional.astype("f4"), "cosine", Algorithm.SCALAR_QUANTIZER
        ),
        "uint8": Source(
            (high_dimensional * 255).astype("u1"), "euclidean", Algorithm.SCALAR_QUANTIZER
        ),
        "float16": Source(high_dimensional.astype("f2"), "euclidean", Algorithm.SCALAR_QUANTIZER),
        "huge": Source(low_dimensional * 1e200, "euclidean"),
        "ranks": Source(high_dimensional[:, :9], "spearman"),
        "distributions": Source(high_dimensional[:, :9], "wasserstein"),
        "incomplete": Source(incomplete, imputing_measure),
        "mixed": Source(
            {"size": low_dimensional[:, 0], "kind": rng.choice(list("abc"), row_count)}, "gower"
        ),
        "sparse": Source(
            csr_array(is_nonzero * rng.random(is_nonzero.shape)), "cosine", Algorithm.INVERTED_INDEX
        ),
        "sparse_merge": Source(csr_array(is_nonzero * rng.random(is_nonzero.shape)), "chebyshev"),
        "bits": Source(px.Bits.pack(is_nonzero), "jaccard", Algorithm.BIT_SLICED_INDEX),
        "matrix": Source(px.pairwise(low_dimensional), "precomputed"),
        "condensed": Source(px.pairwise(low_dimensional, condensed=True), "precomputed"),
        "objects": Source(low_dimensional[:, 0].tolist(), absolute_difference),
    }


def make_python_jobs(X, measure, threshold, labels, workers) -> dict[str, Callable[[], Any]]:
    return {
        "pairwise": lambda: px.pairwise(X, None, measure, workers=workers),
        "nearest": lambda: tuple(px.nearest(X, None, measure, k=3, workers=workers)),
        "within": lambda: px.within(X, None, measure, threshold=threshold, workers=workers).indices,
        "between_sets": lambda: px.between_sets(X, labels, measure, how="average", workers=workers),
        "medoid": lambda: px.center(X, measure, how="medoid", workers=workers).index,
        "dbscan": lambda: px.cluster.dbscan(X, measure, threshold=threshold, workers=workers),
        "hdbscan": lambda: px.cluster.hdbscan(X, measure, workers=workers),
        "single": lambda: px.cluster.linkage(X, measure, how="single", workers=workers),
        "average": lambda: px.cluster.linkage(X, measure, how="average", workers=workers),
        "kmedoids": lambda: tuple(px.cluster.kmedoids(X, measure, n_clusters=3, workers=workers)),
        "Index": lambda: tuple(px.Index(X, measure, workers=workers).nearest(X, workers=workers)),
    }


def make_derived_jobs(X, measure, threshold, labels, workers) -> dict[str, Callable[[], Any]]:
    """Return the jobs of the counts, sums, selections and statistics, which have own workspaces."""
    options = {"measure": measure, "workers": workers}
    return {
        "count_within": lambda: px.count_within(X, threshold=threshold, **options),
        "sum_pairwise": lambda: px.sum_pairwise(X, sample_weight=labels, **options),
        "select_farthest": lambda: px.select_farthest(X, n_samples=4, **options).indices,
        "butina": lambda: px.cluster.butina(X, threshold=threshold, **options),
        "kmeans": lambda: px.cluster.kmeans(X, n_clusters=3, max_iter=3, **options).labels,
        "score_labels": lambda: px.cluster.score_labels(X, labels, **options).dunn,
        "permanova": lambda: px.stats.permanova(X, labels, n_permutations=9, **options).statistic,
    }


def run_c_api_jobs(Rows, X, measure, threshold) -> Any:
    rows = Rows(X, measure)
    subset = rows.take([5, 1, 2])
    return (
        (
            rows.nearest(None, 3),
            subset.within(rows, threshold),
            rows.block(subset),
            rows.pair(0, 1),
        ),
        (rows.point_to_set(subset, "min"), rows.set_to_set(subset, "average"), rows.medoid()),
        subset.search_with_limits(
            rows, 2, np.array([threshold]), np.ones(len(rows), "u1"), np.ones(len(rows))
        ),
        subset.sum_pairwise(rows, np.ones((2, len(rows)))),
    )


def generate_workloads(
    row_count: int, workers: int, Rows=None
) -> Iterator[tuple[str, Callable[[], bytes]]]:
    """Yield (name, job) pairs; each job returns its pickled result.

    `Rows` is the class from rows_probe.pyx; passing it adds the C API's jobs.
    """
    sources = make_sources(row_count)
    sources["metric_tree"] = sources["kd_tree"]._replace(algorithm=Algorithm.METRIC_TREE)
    labels = np.arange(row_count) % 3
    for source_name, (X, measure, algorithm) in sources.items():
        override = make_override(algorithm | PARALLEL)
        with inject_override(lambda override=override: override):
            threshold = float(np.median(px.nearest(X, None, measure, k=3).values))
            jobs = make_python_jobs(X, measure, threshold, labels, workers)
            if source_name in ("kd_tree", "metric_tree", "scalar_quantizer", "mixed", "sparse"):
                jobs |= make_derived_jobs(X, measure, threshold, labels, workers)
            if source_name == "condensed":
                del jobs["Index"]
            if Rows:
                jobs["C"] = functools.partial(run_c_api_jobs, Rows, X, measure, threshold)
            for name, job in jobs.items():
                yield f"{source_name}/{name}", lambda job=job: pickle.dumps(job())
