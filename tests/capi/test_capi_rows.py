"""The C API's proxim_rows functions give bit-identical results to the Python functions."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracles import select_nearest
from plans import Algorithm
from probes import build_probe
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist, squareform

import proxim as px
from proxim._engine.cpu import HAS_INT8_KERNELS

AGGREGATIONS = ("min", "max", "average")


@pytest.fixture(scope="module")
def Rows(tmp_path_factory):
    return build_probe("rows_probe", tmp_path_factory.mktemp("probe")).Rows


def assert_same_search(x, y, X, Y, measure, k=3):
    expected = px.nearest(X, Y, measure, k=k)
    for actual, expected_arrays in zip(x.nearest(y, k), expected, strict=True):
        assert_array_equal(actual, expected_arrays)
    # `threshold` is just below a neighbor's value, and includes it only if rounded to float32.
    threshold = float(np.nan_to_num(expected.values[0, -1])) * (1 - 1e-10)
    neighbors = px.within(X, Y, measure, threshold=threshold)
    expected_arrays = neighbors.indptr, neighbors.indices, neighbors.values
    for actual, expected_array in zip(x.within(y, threshold), expected_arrays, strict=True):
        assert_array_equal(actual, expected_array)


def assert_same_limited_search(x, y, X, Y, measure):
    rng, row_count = np.random.default_rng(0), len(x if y is None else y)
    thresholds = np.nan_to_num(px.nearest(X, Y, measure, k=3).values[:, -1].astype(float))
    mask, weights = rng.random(row_count) < 0.7, rng.random(row_count)
    limits = {"threshold": thresholds, "mask": mask}
    nearest, within, counts = x.search_with_limits(y, 2, thresholds, mask * np.uint8(7), weights)
    neighbors = px.within(X, Y, measure, **limits)
    expected = (
        *px.nearest(X, Y, measure, k=2, **limits),
        neighbors.indptr,
        neighbors.indices,
        neighbors.values,
    )
    for actual_array, expected_array in zip((*nearest, *within), expected, strict=True):
        assert_array_equal(actual_array, expected_array)
    assert_array_equal(counts, px.count_within(X, Y, measure, sample_weight=weights, **limits))
    assert_array_equal(
        x.sum_pairwise(x if y is None else y, np.stack([weights, 1 - weights])),
        px.sum_pairwise(X, Y, measure, sample_weight=np.c_[weights, 1 - weights]).T,
    )


def assert_cross_operations(x, y, X, Y, measure):
    matrix = px.pairwise(X, Y, measure)
    assert_array_equal(x.block(y), matrix)
    assert_array_equal(x.block(y, [2, 0, 2], [4, 1]), matrix[[2, 0, 2]][:, [4, 1]])
    assert_array_equal(x.take([3, 1, 2]).block(y.take([4, 0]), [1], 2), matrix[[1]][:, [4, 0]])
    assert_same_search(x, y, X, Y, measure)
    assert_same_limited_search(x, y, X, Y, measure)
    for how in AGGREGATIONS:
        assert_array_equal(x.point_to_set(y, how), px.point_to_set(X, Y, measure, how=how))
        assert_array_equal(x.set_to_set(y, how), px.set_to_set(X, Y, measure, how=how))


def assert_self_operations(rows, X, measure):
    matrix = px.pairwise(X, measure=measure)
    assert_array_equal(rows.block(rows), matrix)
    assert_array_equal([rows.pair(3, j) for j in range(5)], matrix[3, :5])
    assert_array_equal(rows.take([4, 2, 3]).take([2, 0]).block(rows), matrix[[3, 4]])
    assert_array_equal(rows.point_to_set(rows, "max", [1], [0, 4]), np.fmax(*matrix[1, [0, 4]]))
    assert_same_search(rows, None, X, None, measure)
    assert_same_limited_search(rows, None, X, None, measure)
    assert rows.medoid() == px.center(X, measure, how="medoid").index


@pytest.mark.kernels
@parametrize_dtype
@parametrize_cases(CASES)
def test_every_measure_matches_python(Rows, rng, case, dtype):
    X, Y = case.make_rows(rng, 9, 7, dtype), case.make_rows(rng, 130, 7, dtype)
    measure = case.fit(Y)
    x, y = Rows(X, measure), Rows(Y, case.fit(Y))
    assert_self_operations(y, Y, measure)
    assert_cross_operations(x, y, X, Y, measure)
    assert_cross_operations(y, x, Y, X, measure)
    assert_cross_operations(y, y.from_buffer(X), Y, X, measure)
    members = np.arange(5, 130, 3)
    assert y.medoid(members) == members[px.center(Y[members], measure, how="medoid").index]


@parametrize_cases(REGISTRY)
def test_weights_and_missing_values(Rows, rng, case):
    weights = {"weights": [1, 0, 2.5, 0.5, 3, 1]} if case.supports_weights else {}
    X, Y = (
        case.make_rows(rng, 9, 6, missing_rate=0.15),
        case.make_rows(rng, 70, 6, missing_rate=0.15),
    )
    for missing in case.missing_policies:
        measure = case.fit(Y, missing=missing, **weights)
        y = Rows(Y, measure)
        assert_self_operations(y, Y, measure)
        assert_cross_operations(y.from_buffer(X), y, X, Y, measure)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "hamming", "jaccard"])
@pytest.mark.parametrize("x_dtype", ["f8", "f4", "i8", "?"])
@pytest.mark.parametrize("y_dtype", ["f8", "f4", "u1", "?"])
def test_datasets_of_different_dtypes(Rows, rng, name, x_dtype, y_dtype):
    value_count = 2 if name == "jaccard" else 5
    X, Y = (rng.integers(0, value_count, (60, 9)).astype(dtype) for dtype in (x_dtype, y_dtype))
    y = Rows(Y, name)
    assert_cross_operations(Rows(X, name), y, X, Y, name)
    if X.dtype.kind == "f":
        assert_cross_operations(y, y.from_buffer(X), Y, X, name)


def test_rows_from_buffers_match_python(Rows, rng):
    X, points = rng.random((50, 7), "f4"), rng.random((40, 11))[::-2, 2:9]
    rows = Rows(X)
    f64, f32 = rows.from_buffer(points), rows.from_buffer(X[:9])
    assert_cross_operations(f32, f64, X[:9], points, "euclidean")
    assert_cross_operations(f64.from_buffer(points), f64.take(8), points, points[:8], "euclidean")
    bits = px.Bits.pack(rng.random((70, 77)) < 0.3)
    for name in ("jaccard", "manhattan"):
        rows = Rows(bits, name)
        assert_self_operations(rows, bits, name)
        assert_cross_operations(rows, rows.from_buffer(bits.packed[:9], 77), bits, bits[:9], name)


def make_people_frame(rng, row_count, towns):
    born = np.datetime64("1980-01-01") + rng.integers(0, 9000, row_count).astype("m8[D]")
    size = np.where(rng.random(row_count) < 0.2, np.nan, rng.random(row_count))
    return pd.DataFrame({"town": rng.choice(towns, row_count), "born": born, "size": size})


def test_frames_match_columns_by_name_and_share_category_codes(Rows, rng):
    Y = make_people_frame(rng, 80, ["Ayr", "Ely", "Rye"])
    X = make_people_frame(rng, 20, ["Rye", "Looe", "Ayr"])[["size", "town", "born"]]
    assert_self_operations(Rows(Y, "gower"), Y, "gower")
    measure = px.fit("gower", Y)
    x, y = Rows(X, measure), Rows(Y, measure)
    assert_cross_operations(x, y, X, Y, measure)
    assert_cross_operations(y, x, Y, X, measure)
    X, Y = X[["town", "born"]], Y[["born", "town"]]
    assert_cross_operations(Rows(X, "hamming"), Rows(Y, "hamming"), X, Y, "hamming")
    with pytest.raises(ValueError, match="not read as plain numbers"):
        y.from_buffer(np.zeros((2, 3)))


@pytest.mark.parametrize("name", ["cosine", "euclidean", "manhattan", "jaccard"])
@pytest.mark.parametrize("algorithm", [None, Algorithm.INVERTED_INDEX])
@parametrize_dtype
def test_sparse_rows(Rows, rng, plans, name, algorithm, dtype):
    dense = rng.random((260, 90), dtype) * (rng.random((260, 90)) < 0.08)
    dense = np.sign(dense) if name == "jaccard" else dense
    X, Y = csr_array(dense[:20]), csr_array(dense[20:])
    plans.force_algorithms(algorithm)
    x, y = Rows(X, name), Rows(Y, name)
    assert_self_operations(y, Y, name)
    assert_cross_operations(x, y, X, Y, name)
    assert_cross_operations(x, y.take(np.arange(0, 240, 2)), X, Y[::2], name)
    assert_cross_operations(Rows(dense[:20], name), y, dense[:20], Y, name)
    assert_cross_operations(y, y.from_buffer(dense[:20]), Y, dense[:20], name)
    assert_cross_operations(y.from_buffer(dense[:20]), y, dense[:20], Y, name)


@pytest.mark.parametrize("name", ["cosine", "jaccard"])
def test_wide_sparse_rows_stay_sparse(Rows, plans, name):
    X = csr_array((np.ones(40), np.arange(40) % 7 << 24, np.arange(41)), (40, 1 << 30))
    tracemalloc.start()
    rows = Rows(X, name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 24
    assert_array_equal(rows.block(rows, [7])[0], np.arange(40) % 7 != 0)
    assert Algorithm.INVERTED_INDEX in plans.pop_used_algorithms()


def test_precomputed_matrices(Rows, rng):
    condensed = pdist(rng.random((60, 3)))
    for D in (
        condensed,
        squareform(condensed),
        rng.random((60, 60), "f4") * ~np.eye(60, dtype="?"),
    ):
        rows = Rows(D, "precomputed")
        assert_self_operations(rows, D, "precomputed")
        with pytest.raises(ValueError, match="not read as plain numbers"):
            rows.from_buffer(np.zeros((2, 1)))
    assert rows.get_properties()[1:] == (0, 0)


def test_python_callables(Rows, rng):
    words = ["tea", "eat", "coffee", "cocoa", "toffee", "teas"]
    set_difference = px.Custom(lambda a, b: len(set(a) - set(b)), objects=True)
    assert_self_operations(Rows(words, set_difference), words, set_difference)
    assert_cross_operations(
        Rows(words[:5], set_difference),
        Rows(words, set_difference),
        words[:5],
        words,
        set_difference,
    )
    with pytest.raises(ZeroDivisionError):
        Rows(rng.random((5, 2)), lambda x, y: 1 // 0).nearest(None, 1)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "mahalanobis"])
@pytest.mark.parametrize(
    "algorithm",
    [
        Algorithm.KD_TREE,
        Algorithm.SCALAR_QUANTIZER,
        Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y,
        Algorithm.BATCHED_TOP_K,
    ],
)
def test_every_plan_matches_python(Rows, rng, plans, name, algorithm):
    X, Y = rng.normal(size=(130, 5)), rng.normal(size=(700, 5))
    measure = px.fit(name, Y)
    plans.force_algorithms(algorithm | Algorithm.PREPACKED | Algorithm.SORTED_QUERIES)
    y = Rows(Y, measure)
    assert_self_operations(y, Y, measure)
    assert_cross_operations(Rows(X, measure), y, X, Y, measure)
    assert_cross_operations(y.from_buffer(X), y.take(np.arange(0, 700, 2)), X, Y[::2], measure)


def test_fingerprints_use_bit_sliced_index(Rows, rng, plans):
    Y = px.Bits.pack(rng.random((700, 512)) < 0.05)
    plans.force_algorithms(Algorithm.BIT_SLICED_INDEX)
    y = Rows(Y, "jaccard")
    y.take([3]).nearest(y, 2)
    assert Algorithm.BIT_SLICED_INDEX in plans.pop_used_algorithms()
    assert_cross_operations(
        y.from_buffer(Y.packed[:9], 512), y.take(np.arange(0, 700, 2)), Y[:9], Y[::2], "jaccard"
    )
    assert_self_operations(y, Y, "jaccard")


@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="the scalar quantizer needs int8 kernels")
@pytest.mark.parametrize("holds_gil", [True, False])
def test_index_gets_pca_filter_only_if_built_with_gil(Rows, rng, plans, holds_gil):
    Y = rng.standard_normal((24_000, 128), "f4") / np.arange(1, 129, dtype="f4")
    reference = Rows(Y)
    queries = [reference.take([row]) for row in range(4)]

    def find_nearest_index(query):
        if holds_gil:
            return query.find_nearest_with_gil(reference)
        return query.nearest(reference, 1)[1].item()

    with ThreadPoolExecutor(
        4
    ) as pool:  # Three threads block while the first thread builds the index.
        assert list(pool.map(find_nearest_index, queries)) == [0, 1, 2, 3]
    expected = ("scalar_quantizer", ("pca_filter",) if holds_gil else ())
    assert [(plan.index_name, plan.variants) for plan in plans.executed] == [expected] * 4


def test_single_query_uses_kd_tree(Rows, rng, plans):
    X = rng.random((5000, 2))
    rows = Rows(X)
    _, indices, _ = rows.take([7]).within(rows, 0.02)
    assert Algorithm.KD_TREE in plans.pop_used_algorithms()
    assert_array_equal(indices, np.flatnonzero(cdist(X[[7]], X) <= 0.02))


def test_empty_handles_and_undefined_pairs(Rows):
    rows = Rows([[0.0, 0], [0, 0], [1, 1]], "cosine")
    empty = rows.take([])
    assert rows.get_properties() == (2, 0, 1)
    assert empty.block(rows).shape == (0, 3)
    assert empty.nearest(rows, 1)[0].shape == (0, 1)
    assert empty.within(None, 1) == ([0], [], [])
    assert rows.within(rows.from_buffer(np.empty((0, 2))), 1) == ([0] * 4, [], [])
    assert_array_equal(rows.nearest(None, 1)[1], [[3]] * 3)
    assert np.isnan([*rows.point_to_set(empty, "min"), empty.set_to_set(rows, "average")]).all()
    assert rows.medoid([1]) == 1
    assert len(Rows(np.empty((0, 2)))) == 0
    for members in ([], [0, 1]):
        with pytest.raises(ValueError, match="no medoid"):
            rows.medoid(members)


@pytest.mark.parametrize("invalid_indices", [[-1], [0, 3], [2**62], 4])
def test_out_of_range_index_returns_error_status(Rows, invalid_indices):
    rows = Rows(np.eye(9)).take([5, 6, 7])
    for call in [
        lambda: rows.take(invalid_indices),
        lambda: rows.pair(0, np.ravel(invalid_indices)[-1]),
        lambda: rows.block(rows, invalid_indices),
        lambda: rows.block(rows, None, invalid_indices),
        lambda: rows.point_to_set(rows, "min", invalid_indices),
        lambda: rows.set_to_set(rows, "max", None, invalid_indices),
        lambda: rows.medoid(invalid_indices),
    ]:
        with pytest.raises(ValueError, match="out of range"):
            call()


def test_invalid_arguments_return_error_status(Rows):
    rows, null = Rows(np.eye(3)), Rows.__new__(Rows)
    assert set(rows.call_with_null_outputs() + null.call_with_null_outputs()) == {3}
    for call, message in [
        # The unchecked statuses above make the error detail ambiguous, so the message is generic.
        (lambda: rows.block(null), "a pointer is null"),
        (lambda: null.block(rows), "^a handle is NULL"),
        (lambda: rows.block(rows, -1), "^the count of a list is negative"),
        (lambda: rows.nearest(None, 0), "^`k` is below 1"),
        (lambda: rows.nearest(None, 3), "^`k` is above"),
        (lambda: rows.nearest(rows, 4), "^`k` is above"),
        (lambda: rows.within(None, np.nan), "^`threshold` is NaN"),
        (lambda: rows.point_to_set(rows, "median"), "^`how` is unknown"),
        (lambda: rows.set_to_set(null, "min"), "^a proxim_rows handle is NULL"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ValueError, match="not as many"):
        rows.from_buffer(np.eye(2))
    with pytest.raises(ValueError, match="a missing value"):
        rows.from_buffer(np.full((1, 3), np.nan))
    with pytest.raises(ValueError, match="X at row 1, column 'a'"):
        Rows({"a": [1, np.inf]})


def test_incompatible_handles_return_error_status(Rows, rng):
    X, Y = rng.random((2, 20, 3))
    for x, y in [
        (Rows(X, "manhattan"), Rows(Y)),
        (Rows(X, "mahalanobis"), Rows(Y, "mahalanobis")),
        (Rows(X), Rows(Y[:, :2])),
        (Rows({"a": [1, 2]}), Rows({"b": [1, 2]})),
        (Rows(X).from_buffer(X), Rows(Y)),
    ]:
        with pytest.raises(ValueError, match="differ in their measures or columns"):
            x.nearest(y, 1)


def test_handles_copy_their_rows_and_are_freed_in_any_order(Rows, rng):
    X, points = rng.random((60, 4)), rng.random((9, 4))
    measure = px.Manhattan(weights=[1, 2, 3, 4])
    expected, compiled_measure = (
        px.pairwise(X[[5, 1]], points[[2]], measure),
        weakref.ref(measure._compiled),
    )
    rows = Rows(X, measure)
    x, y = rows.take([1, 5]).take([1, 0]), rows.from_buffer(points).take([0, 2]).take([1])
    X[:], points[:] = np.nan, np.nan
    del rows, measure
    gc.collect()
    assert_array_equal(x.block(y, [0, 1], [0]), expected)
    del x, y
    gc.collect()
    assert compiled_measure() is None


def test_threads_share_handles(Rows, rng):
    X, Y = rng.random((300, 3), "f4"), rng.random((6000, 3))
    expected = cdist(X, Y).argmin(axis=1)
    x, y = Rows(X), Rows(Y)
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda i: x.take([i]).nearest(y, 1)[1].item(), range(len(X))))
    assert_array_equal(actual, expected)


def test_fit_estimates_only_unset_parameters(rng):
    X, Y = (pd.DataFrame(rng.random((20, 2)), columns=["a", "b"]) for _ in "XY")
    fitted = px.fit("mahalanobis", X)
    assert fitted == px.Mahalanobis.fit(X) == px.fit(fitted, Y)
    assert px.fit(px.to_similarity("log_range"), X) == px.to_similarity(px.LogRange.fit(X))
    assert px.fit("euclidean", X).columns == ("a", "b")
    object_measure = px.Custom(lambda a, b: len(a + b), objects=True)
    assert px.fit(object_measure, ["a", "bc"]) == object_measure
    assert px.fit("precomputed", [1.0, 2, 3]) == px.Precomputed()


def test_invalid_limits_and_weights_are_rejected(Rows):
    rows = Rows([[0], [1], [3]])
    for thresholds, weights, message in [
        (np.ones(2), None, "neither 1 nor the number of queries"),
        (np.array([1, np.nan, 1]), None, "is NaN"),
        (np.ones(1), np.array([1.0, -1, 1]), "a weight is negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            rows.search_with_limits(None, 1, thresholds, None, weights)
    with pytest.raises(ValueError, match="a weight is NaN or infinite"):
        rows.sum_pairwise(rows, np.array([[1, np.inf, 1]]))
    assert rows.sum_pairwise(rows, None, [2, 0], [1, 1, 2]).tolist() == [[4, 5]]


@pytest.mark.parametrize("name", ["great_circle", "cosine"])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, csr_array])
def test_nearest_drops_surplus_copies(Rows, name, convert, rng):
    values = rng.uniform(1, 2, (2400, 2))
    values[rng.random(len(values)) < 0.6] = values[7]
    Y, measure = convert(values), px.fit(name, values)
    y, mask = Rows(Y, measure), rng.random(len(values)) < 0.5
    thresholds, weights = np.where(np.arange(len(values)) % 200, -1, 0.01), np.ones(len(values))
    for actual, expected in (
        (y.nearest(y, 3), select_nearest(px.pairwise(Y, Y, measure), measure, 3)),
        (y.nearest(None, 3), px.nearest(Y, None, measure, k=3)),
        (
            y.search_with_limits(None, 2, thresholds, mask.view(np.uint8), weights)[0],
            px.nearest(Y, None, measure, k=2, threshold=thresholds, mask=mask),
        ),
    ):
        assert_array_equal(actual, expected)
