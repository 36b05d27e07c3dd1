"""Checks that SciPy sparse rows give the same results as dense rows."""

import itertools
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from oracles import Expected, assert_same, select_nearest, select_within
from plans import Algorithm
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype
from sparse_samples import (
    BRUTE_FORCE,
    INVERTED_INDEX_PLAN,
    SPARSE_BIT_COUNT,
    SPARSE_FEATURE_COUNT,
    make_term_counts,
)

import proxim as px
import proxim.dask
from proxim._data import sparse
from proxim.measures._registry import as_measure
from proxim.sklearn import KMedoids, NeighborsTransformer

pytestmark = pytest.mark.kernels


def supports_sparse_rows(case):
    names = ("mahalanobis", "haversine", "aitchison", "periodic")
    return case.info.domain != "mixed" and not any(name in case.info.name for name in names)


SPARSE_CASES = list(filter(supports_sparse_rows, CASES))
SPARSE_REGISTRY = list(filter(supports_sparse_rows, REGISTRY))


def make_sparse_rows(
    case, rng, row_count, feature_count=SPARSE_FEATURE_COUNT, dtype="f8", nonzeros_per_row=6
):
    """Return rows with Zipf-distributed features, an empty row and (near-)duplicates."""
    probabilities = 1 / np.arange(1, feature_count + 1)
    rows = case.make_rows(rng, row_count, feature_count, dtype)
    rows *= rng.random(rows.shape) < probabilities * nonzeros_per_row / probabilities.sum()
    rows[0], rows[2:4] = 0, rows[1]
    if case.info.domain not in ("binary", "symbols"):
        rows[3] *= 1 - (1e-9 if dtype == "f8" else 1e-4)
    return rows


@parametrize_cases(SPARSE_CASES)
@parametrize_dtype
def test_sparse_values_match_oracle_for_every_plan(case, dtype, rng, plans):
    rows = make_sparse_rows(case, rng, 60, dtype=dtype)
    X = sp.csr_array(rows)
    measure = case.fit(X)
    plans.force_algorithms(BRUTE_FORCE)
    matrix = px.pairwise(X, None, measure)
    Expected(measure, rows[:5], rows[:12]).check_values(matrix[:5, :12])
    if "symmetry" in measure.axioms:
        assert_same(matrix, matrix.T)
    if "self" in measure.axioms and measure.kind == "dissimilarity":
        assert not np.nan_to_num([matrix[1, 2], *matrix.diagonal()]).any()
    threshold = np.sort(matrix[np.isfinite(matrix)] * measure._sign)[150] * measure._sign
    for algorithms in (BRUTE_FORCE, Algorithm.MIRRORED, INVERTED_INDEX_PLAN):
        plans.force_algorithms(algorithms)
        assert_same(px.pairwise(X, None, measure, workers=2), matrix)
        assert_same(px.paired(X, X[::-1], measure), matrix[:, ::-1].diagonal())
        assert_same(
            px.nearest(X, None, measure, k=3), select_nearest(matrix, measure, 3, skip_self=True)
        )
        assert_same(
            px.within(X, X, measure, threshold=threshold), select_within(matrix, measure, threshold)
        )
        if "symmetry" in measure.axioms:
            assert_same(
                px.pairwise(X, None, measure, condensed=True), matrix[np.triu_indices(60, 1)]
            )


@parametrize_cases(SPARSE_REGISTRY)
def test_weights_and_missing_values(case, rng):
    complete = make_sparse_rows(case, rng, 12)
    incomplete = np.where(rng.random(complete.shape) < 0.02, np.nan, complete)
    weights = rng.integers(0, 4, SPARSE_FEATURE_COUNT) / 2 if case.supports_weights else None
    policies = [policy for policy in case.missing_policies if policy != "conditional"]
    for missing, rows in [("raise", complete), *((policy, incomplete) for policy in policies)]:
        for case_weights in (weights, weights if weights is None else weights + 1, None):
            measure = case.fit(rows, weights=case_weights, missing=missing)
            X = sp.csr_array(rows)
            Expected(measure, rows[:4], rows[:7]).check_values(
                px.pairwise(X, None, measure)[:4, :7]
            )


@parametrize_cases(SPARSE_REGISTRY)
@pytest.mark.parametrize("feature_count", [9, 1100, SPARSE_BIT_COUNT])
def test_sparse_rows_match_dense_rows(case, feature_count, rng):
    rows = make_sparse_rows(case, rng, 10, feature_count)
    measure, X = case.fit(rows), sp.csc_array(rows)
    dense = px.pairwise(rows, None, measure)
    for actual in (
        px.pairwise(X, rows, measure),
        px.pairwise(rows, X, measure),
        px.pairwise(X, X, measure),
    ):
        np.testing.assert_allclose(actual, dense, 1e-11, 1e-11)
    assert measure(X[[4]], rows[5]) == pytest.approx(dense[4, 5], nan_ok=True)


@pytest.mark.parametrize("feature_count", [333, SPARSE_BIT_COUNT])
def test_hdbscan_with_sparse_indexes_matches_dense_result(feature_count, rng, plans):
    rows = make_term_counts(rng, 600, feature_count, 20) > 0
    expected = px.cluster.hdbscan(rows, "jaccard")
    plans.force_algorithms(INVERTED_INDEX_PLAN | Algorithm.BIT_SLICED_INDEX)
    assert_same(px.cluster.hdbscan(sp.csr_array(rows), "jaccard"), expected)
    assert plans.pop_used_algorithms() & (
        Algorithm.INVERTED_INDEX
        if feature_count == SPARSE_BIT_COUNT
        else Algorithm.BIT_SLICED_INDEX
    )


def test_long_rows_keep_accuracy(rng):
    rows = np.full((3, 20_000), 0.1) + rng.random((3, 20_000)) * [[0], [1e-7], [1]]
    for name in ("cosine", "euclidean", "manhattan", "inner_product", "tanimoto_distance"):
        actual = px.pairwise(sp.csr_array(rows), None, name)
        np.testing.assert_allclose(actual, px.pairwise(rows, None, name), 1e-12, 1e-12)


def test_empty_columns_do_not_affect_results(rng):
    narrow = sp.csr_array(make_term_counts(rng, 100))
    wide = sp.csr_array(
        (narrow.data, narrow.indices * np.int64(2**31), narrow.indptr), (100, 2**40)
    )
    for name in ("cosine", "manhattan", "chebyshev", "jensen_shannon"):
        assert_same(px.nearest(wide, None, name, k=2), px.nearest(narrow, None, name, k=2))
    assert px.Euclidean()(wide[[1]], wide[[2]]) == px.Euclidean()(narrow[[1]], narrow[[2]])
    assert_same(px.pairwise(wide > 0, None, "jaccard"), px.pairwise(narrow > 0, None, "jaccard"))


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("container", ["array", "matrix"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?", "g"])
def test_every_scipy_format_matches_dense_rows(sparse_format, container, dtype, rng):
    rows = make_term_counts(rng, 10, 80).astype(dtype)
    X = getattr(sp, f"{sparse_format}_{container}")(rows)
    assert_same(px.pairwise(X, None, "manhattan"), px.pairwise(rows, None, "manhattan"))


@pytest.mark.parametrize("index_dtype", ["i4", "i8"])
def test_unsorted_entries_duplicates_and_zeros(index_dtype):
    arrays = np.array([3, 0, 200, 100, 5], "u1"), np.array([2, 1, 0, 0, 1], index_dtype)
    X = sp.csr_array((*arrays, np.array([0, 4, 4, 5], index_dtype)), (3, 3))
    expected = px.pairwise([[300, 0, 3], [0, 0, 0], [0, 5, 0]])
    for data in (X, sp.coo_array((arrays[0], ([0, 0, 0, 0, 2], arrays[1])))):
        assert_same(px.pairwise(data), expected)
        assert data.data.tolist() == [3, 0, 200, 100, 5]
    assert X.indices.tolist() == [2, 1, 0, 0, 1]
    assert px.nearest(sp.coo_array(np.array([0, 4, 0])), X).indices.tolist() == [[2]]


@pytest.mark.parametrize(
    ("sparse_format", "name", "value"),
    [
        *itertools.product(["csr", "csc", "bsr"], ["indices"], [[0, 1, 9], [0, -1, 2], [0]]),
        *(("csr", "indptr", value) for value in ([0, 2, 1, 3], [1, 1, 2, 3], [0, 1, 2, 9], [0, 3])),
        ("csc", "indptr", [0.0, 1, 2, 3]),
        ("csr", "data", [1.0]),
        ("coo", "col", [0, 1, 7]),
        ("coo", "row", [0, -1, 1]),
        ("coo", "data", [1.0]),
        ("dia", "offsets", [0, 1]),
    ],
)  # fmt: skip
def test_malformed_sparse_arrays_are_rejected(sparse_format, name, value):
    X = sp.csr_array(np.eye(3)).asformat(sparse_format)
    setattr(X, name, np.array(value))
    with pytest.raises(ValueError, match="X is a malformed sparse array"):
        px.pairwise(X)


@pytest.mark.parametrize("feature_count", [5, SPARSE_BIT_COUNT])
@pytest.mark.parametrize(
    ("value", "measure", "message"),
    [
        (np.nan, "cosine", "is missing"),
        (np.inf, "manhattan", "is infinite"),
        (-1.0, "jensen_shannon", "is -1.0"),
        (2, "jaccard", "is 2"),
        (2**53 + 1, "euclidean", "is the integer"),
        (np.nan, "standardized_euclidean", "is missing"),
    ],
)
def test_invalid_value_error_gives_position(value, measure, message, feature_count):
    X = sp.coo_array((np.array([1, value]), ([0, 2], [1, 3])), (9, feature_count))
    for call in (px.pairwise, px.nearest):
        with pytest.raises(ValueError, match=f"X at row 2, column 3 {message}"):
            call(X, None, measure)
    with pytest.raises(ValueError, match=f"Y at row 2, column 3 {message}"):
        px.Index(X, measure)


def test_complex_values_are_rejected():
    X = sp.csr_array(np.eye(4, 3))
    with pytest.raises(TypeError, match="real numbers only"):
        px.pairwise(X * 1j)


@pytest.mark.parametrize("name", ["standardized_euclidean", "log_range", "mahalanobis"])
@pytest.mark.parametrize("missing", ["raise", "mean", "conditional"])
def test_sparse_fit_matches_dense_fit(name, missing, rng):
    rows = make_term_counts(rng, 400, SPARSE_FEATURE_COUNT, 20) * rng.normal(
        size=(400, SPARSE_FEATURE_COUNT)
    )
    rows[7, 3] = 1 if missing == "raise" else np.nan
    cls, X = type(as_measure(name)), sp.csr_array(rows)
    actual = px.pairwise(X[:20], X, cls(missing=missing))
    np.testing.assert_allclose(actual, px.pairwise(rows[:20], rows, cls(missing=missing)), 1e-10)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(sparse, "_DENSE_BLOCK_SIZE", 200)


LABELS = np.arange(80) % 3
FUNCTIONS = {
    **{
        f"point_to_set-{how}": lambda X, how=how: px.point_to_set(X, X, how=how, labels=LABELS)
        for how in ("min", "max", "average", "centroid", "medoid", "median_center")
    },
    **{
        f"between_sets-{how}": lambda X, how=how: px.between_sets(X, LABELS, how=how)
        for how in ("min", "average", "hausdorff", "chamfer", "centroid", "ward")
    },
    **{
        f"linkage-{how}": lambda X, how=how: px.cluster.linkage(X, how=how)
        for how in ("single", "complete", "average", "ward")
    },
    **{
        f"standardize-{how}": lambda X, how=how: px.standardize(X, how).transform(X[:7])
        for how in ("zscore", "range")
    },
    "standardize": lambda X: px.standardize(X).values,
    "discretize": lambda X: px.discretize(X, 4).values,
    "discretize-frequency": lambda X: px.discretize(X, 9, "frequency").values,
    "discretize-edges": lambda X: px.discretize(X, edges=[-1, 0, 1]).values,
    "Hyperplane": lambda X: px.Hyperplane(np.arange(90), 2).distance(X),
    "Hypersphere": lambda X: px.Hypersphere(np.arange(90), 2).distance(X),
    "Gower": lambda X: px.pairwise(X, None, "gower"),
    "set_to_set": lambda X: px.set_to_set(X[:30], X[30:], how="hausdorff"),
    "centroid": lambda X: px.center(X, px.Cosine(weights=np.arange(90) % 2), how="centroid").point,
    "medoid": lambda X: px.center(X, how="medoid").point,
    "dbscan": lambda X: px.cluster.dbscan(X, "cosine", threshold=0.7, min_samples=3),
    "hdbscan": lambda X: px.cluster.hdbscan(X, "manhattan", min_cluster_size=3),
    "discover": lambda X: px.cluster.discover(X).labels,
    "silhouette": lambda X: px.cluster.silhouette(X, LABELS),
    "kmedoids": lambda X: px.cluster.kmedoids(X, n_clusters=3).labels,
    "check_axioms": lambda X: px.check_axioms("sqeuclidean", X, max_rows=20).is_metric,
    "custom": lambda X: px.pairwise(X[:4], X, lambda x, y: x[0] - y[1]),
    "pack": lambda X: px.Bits.pack(X > 0).packed,
    "no_queries": lambda X: px.pairwise(X[:0], X),
    "drop_incomplete": lambda X: px.pairwise(px.drop_incomplete(X).rows),
    "pickled_index": lambda X: pickle.loads(pickle.dumps(px.Index(X))).nearest(X, 3).values,
    "transformer": lambda X: NeighborsTransformer().fit(X).transform(X[:9]).toarray(),
    "KMedoids": lambda X: KMedoids(n_clusters=3, random_state=0).fit(X).transform(X),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.usefixtures("small_blocks")
def test_every_function_matches_dense_result(name, rng):
    rows = make_term_counts(rng, 80, 90, 20) * rng.normal(size=(80, 90))
    actual, expected = (FUNCTIONS[name](X) for X in (sp.csr_array(rows), rows))
    np.testing.assert_allclose(actual, expected, 1e-11, 1e-11)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?"])
def test_transforms_keep_types_and_missing_values(dtype, rng):
    rows = make_term_counts(rng, 600, 12, 4).astype(dtype)
    if dtype[0] == "f":
        rows[-1, 2] = np.nan
    X = sp.csr_array(rows)
    for call in (px.standardize, px.discretize, lambda X: px.discretize(X, 7, "frequency")):
        (actual, transform), expected = call(X), call(rows).values
        np.testing.assert_allclose(actual, expected, 1e-6 if dtype == "f4" else 1e-12, strict=True)
        assert_same(transform(sp.coo_array(rows[-1])), actual[-1])
        assert transform(X[:0]).shape == (0, 12)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("how", ["hyperplane", "hypersphere", "mahalanobis"])
def test_fitted_shapes_match_dense_result(how, rng):
    rows = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.5) * np.arange(1, 7)
    rows[:, 0] += 1e6
    X, labels = sp.csr_array(rows), np.arange(300) % 2
    expected = px.point_to_set(rows, rows, how=how, labels=labels)
    np.testing.assert_allclose(px.point_to_set(X, X, how=how, labels=labels), expected, 1e-6, 1e-6)
    if how != "hypersphere":
        chunks = da.from_array(rows, (130, -1)).map_blocks(sp.csr_array)
        actual = proxim.dask.point_to_set(chunks, chunks, how=how, labels=labels).compute()
        np.testing.assert_allclose(actual, expected, 1e-8, 1e-8)


@pytest.mark.usefixtures("small_blocks")
def test_refine_matches_dense_result(rng):
    rows = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.6)
    rows[:100, 0] += 9
    labels = (np.arange(200) < 100) ^ (rng.random(200) < 0.1)
    expected = px.cluster.refine(rows, labels)
    assert (expected != (labels != labels[0])).any()
    assert_same(px.cluster.refine(sp.csr_array(rows), labels), expected)


SYMBOL_MEASURES = [
    px.Gower(), px.GowerSimilarity(weights={0: 0, 1: 3}, min_shared=2),
    px.Gower(kinds={0: "ordinal", 1: "nominal", 2: "presence", 3: [3, 0, 1, 2, -1]}),
    px.Hamming(missing="mean"), px.Hamming(missing="mean", mean=["?"] * SPARSE_FEATURE_COUNT),
    px.DiscreteTanimotoDistance(absent=2, missing="skip"),
    px.DiscreteTanimotoSimilarity(
        absent="-", missing="mean", weights=np.arange(SPARSE_FEATURE_COUNT) % 3
    ),
]  # fmt: skip


@pytest.mark.parametrize("measure", SYMBOL_MEASURES, ids=range(len(SYMBOL_MEASURES)))
@pytest.mark.parametrize("dtype", ["f8", "i1", "?"])
def test_mixed_data_and_symbols(measure, dtype, rng):
    rows = make_term_counts(rng, 40, SPARSE_FEATURE_COUNT, 20).astype(dtype)
    if dtype != "?":
        rows[:, 2], rows[5, 0] = rows[:, 2] > 0, -1
    if dtype == "f8":
        rows[rng.random(rows.shape) < 0.03] = np.nan
    X, expected = sp.csr_array(rows), px.pairwise(rows[:9], rows, measure)
    chunks = da.from_array(rows, (15, -1)).map_blocks(sp.csr_array)
    cells = rows[:9].astype(object)
    for queries, reference in ((X[:9], X), (rows[:9], X), (X[:9], rows), (cells, X)):
        np.testing.assert_allclose(px.pairwise(queries, reference, measure), expected, 1e-12, 1e-12)
    actual = proxim.dask.pairwise(X[:9], chunks, measure).compute()
    np.testing.assert_allclose(actual, expected, 1e-12, 1e-12)


@pytest.mark.parametrize(
    "measure",
    [
        px.Euclidean(), px.Cosine(), px.Manhattan(missing="skip"), px.Euclidean(missing="mean"),
        px.Chebyshev(weights=np.arange(2000) % 7), px.InnerProduct(),
    ],
    ids=range(6),
)  # fmt: skip
def test_sparse_centroids(measure, rng):
    rows = make_term_counts(rng, 60, 2000, 12) * rng.random((60, 2000))
    rows[:, 1] = rng.random(60) + (1e9 if measure == px.Euclidean() else 0)
    if measure.missing != "raise":
        rows[:, :9][rng.random((60, 9)) < 0.3] = np.nan
    X, threshold = sp.csr_array(rows), np.median(px.pairwise(rows, None, measure))
    actual, expected = (
        px.cluster.sequential(data, measure, how="centroid", threshold=threshold)
        for data in (X, rows)
    )
    assert_same(actual, expected)
    for how in ("centroid", "median") if measure.kind == "dissimilarity" else ():
        actual, expected = (px.cluster.linkage(data, measure, how=how) for data in (X, rows))
        np.testing.assert_allclose(actual, expected, 1e-11, 1e-11)


@pytest.mark.parametrize("name", ["cosine", "sqeuclidean", "inner_product", "hamming", "gower"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "?"])
def test_axiom_counterexamples_match_dense_result(name, dtype, rng):
    rows = make_term_counts(rng, 30, SPARSE_FEATURE_COUNT).astype(dtype)
    rows[1], rows[2] = rows[0], 2 * rows[0]
    actual, expected = (px.check_axioms(name, X).violations for X in (sp.csr_array(rows), rows))
    assert actual.keys() == expected.keys()
    if "identity" in expected:
        assert actual["identity"].rows == expected["identity"].rows


@pytest.mark.parametrize(
    "call",
    [
        lambda X: px.cluster.linkage(X, how="centroid"),
        lambda X: px.cluster.sequential(X, how="centroid", threshold=9),
        lambda X: px.check_axioms("cosine", X),
        lambda X: px.Hyperplane(np.ones(X.shape[1])).distance(X),
        lambda X: px.Hypersphere(np.ones(X.shape[1]), 1).distance(X),
        lambda X: px.nearest(X, None, "gower"),
        lambda X: px.nearest(X[:2], X, px.DiscreteTanimotoDistance(absent=1)),
    ],
)
def test_no_dense_copy_is_made(call, rng):
    X = sp.csr_array(make_term_counts(rng, 300))
    X = sp.vstack([X, 2 * X[:2]], "csr")
    X.resize(302, 20_000)
    tracemalloc.start()
    try:
        call(X)
        assert tracemalloc.get_traced_memory()[1] < 8 * 302 * 20_000 / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("chunk_columns", [-1, 40])
@pytest.mark.parametrize("name", ["cosine", "standardized_euclidean"])
def test_sparse_dask_chunks_match_dense_result(name, chunk_columns, rng):
    rows = make_term_counts(rng, 80, 90, 20) * rng.normal(size=(80, 90))
    X = da.from_array(rows, (30, chunk_columns)).map_blocks(sp.csr_array)
    actual = proxim.dask.pairwise(X, None, name).compute()
    np.testing.assert_allclose(actual, px.pairwise(rows, None, name), 1e-11, 1e-11)
    indices = proxim.dask.nearest(sp.csr_array(rows[:9]), X, name, k=2).indices.compute()
    assert_same(indices, px.nearest(rows[:9], rows, name, k=2).indices)
    for how in ("average", "centroid", "medoid"):
        actual = proxim.dask.point_to_set(X, X, name, how=how).compute()
        np.testing.assert_allclose(actual, px.point_to_set(rows, rows, name, how=how), 1e-11, 1e-11)


def test_centroid_linkage_takes_no_memory_for_unused_columns(rng):
    coordinates = np.arange(300) % 100, rng.integers(0, 40, 300)
    narrow = sp.csr_array((rng.random(300), coordinates), shape=(100, 40))
    wide = sp.csr_array((narrow.data, narrow.indices * 100_000, narrow.indptr), (100, 4_000_000))
    tracemalloc.start()
    tree = px.cluster.linkage(wide, "euclidean", how="centroid")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    np.testing.assert_allclose(tree, px.cluster.linkage(narrow.toarray(), how="centroid"), 1e-12)
