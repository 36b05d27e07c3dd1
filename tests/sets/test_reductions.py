"""Checks set proximities and centers against the same reductions of the full matrix."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from oracles import (
    TOLERANCE,
    approx_six_decimals,
    assert_same,
    compute_set_proximity,
    find_central_member,
    select_nearest,
    select_within,
)
from plans import Algorithm
from samples import REGISTRY, make_rows_and_measure, parametrize_cases, parametrize_dtype
from scipy.cluster.hierarchy import linkage

import proxim as px


def assert_close(actual, expected, dtype="f8"):
    tolerance = TOLERANCE[np.dtype(dtype)]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.kernels
@parametrize_cases(REGISTRY)
@parametrize_dtype
def test_set_reductions_match_pairwise_matrix(case, dtype, rng, both_plans):
    X, measure = make_rows_and_measure(case, rng, 36, dtype)
    labels = np.array(list("cab"))[np.r_[1, 0, 2, rng.choice([0, 2], 33)]]
    sets = [np.flatnonzero(labels == label) for label in "abc"]
    matrix = px.pairwise(X, None, measure)
    for how in ("min", "max", "average", "medoid", "median_center", "hausdorff", "chamfer"):
        expected = np.array(
            [[compute_set_proximity(matrix, a, b, measure, how, X) for b in sets] for a in sets]
        )
        actual = px.between_sets(X, labels, measure, how=how)
        assert actual.dtype == dtype
        assert_close(actual, expected, dtype)
        assert_close(px.set_to_set(X[sets[1]], X[sets[2]], measure, how=how), expected[1, 2], dtype)
        if how in ("hausdorff", "chamfer"):
            continue
        expected = np.array(
            [
                [compute_set_proximity(matrix, [i], b, measure, how, X) for b in sets]
                for i in range(6)
            ]
        )
        assert_close(px.point_to_set(X[:6], X, measure, how=how, labels=labels), expected, dtype)
        assert_close(px.point_to_set(X[:6], X[sets[2]], measure, how=how), expected[:, 2], dtype)
        if how in ("medoid", "median_center"):
            point, index = px.center(X, measure, how=how)
            assert index == find_central_member(matrix, measure, how, X)
            assert_same(point, X[index])


@parametrize_cases(REGISTRY)
def test_centroids_match_column_means(case, rng, both_plans):
    X, labels = case.make_rows(rng, 30, 4), np.arange(30) % 3
    measure = case.fit(X)
    if case.info.domain in ("binary", "symbols", "mixed"):
        with pytest.raises(ValueError, match="no meaning"):
            px.center(X, measure, how="centroid")
        with pytest.raises(ValueError, match="no meaning"):
            px.point_to_set(X, X, measure, how="centroid")
        return
    means = np.array([X[labels == label].mean(axis=0) for label in range(3)])
    assert_close(px.center(X, measure, how="centroid").point, X.mean(axis=0))
    assert_close(
        px.point_to_set(X, X, measure, how="centroid", labels=labels),
        px.pairwise(X, means, measure),
    )
    assert_close(
        px.between_sets(X, labels, measure, how="centroid"), px.pairwise(means, None, measure)
    )
    assert_close(
        px.set_to_set(X[::3], X[1::3], measure, how="centroid"), measure(means[0], means[1])
    )
    assert px.point_to_set(X[:0], X, measure, how="centroid").shape == (0,)


@pytest.mark.kernels
@parametrize_dtype
@pytest.mark.parametrize("shape", [(1, 3), (7, 1), (128, 8), (129, 17), (700, 5)], ids=str)
def test_centroids_are_accurate_and_independent_of_layout(shape, dtype, rng):
    X = (rng.normal(size=shape) + rng.choice([0, 1e6], shape[1])).astype(dtype)
    X[:, 0] = 0.1
    expected = np.array([float(sum(map(Fraction, column)) / len(X)) for column in X.T.tolist()])
    actual = px.center(X, how="centroid").point
    assert actual[0] == X[0, 0]
    np.testing.assert_allclose(actual, expected, rtol=np.finfo(dtype).eps, atol=4e-15)
    for container in (np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], pd.DataFrame(X)):
        assert_same(px.center(container, how="centroid").point, actual)
    incomplete = np.vstack([X, np.full((1, shape[1]), np.nan, dtype)])
    assert_same(px.center(incomplete, px.Euclidean(missing="skip"), how="centroid").point, actual)


@pytest.mark.kernels
@pytest.mark.parametrize("order", "CF")
def test_centroids_at_extreme_magnitudes(order):
    C = np.array(
        [[1.5e308, 1e-310, 1], [-1.5e308, 3e-310, 2]] + [[-1.5e308, 2e-310, 3]] * 2, order=order
    )
    actual = px.center(C, how="centroid").point
    np.testing.assert_allclose(actual, [-0.75e308, 2e-310, 2.25], rtol=1e-12)
    C[2, 1] = -np.inf
    with pytest.raises(ValueError, match="C at row 2, column 1 is infinite"):
        px.center(C, how="centroid")
    with pytest.raises(ValueError, match=r"C at row 1, column 0 is 1\.5"):
        px.center(np.array([[0, 0], [1.5, 1]], order=order), "fuzzy_similarity", how="centroid")


@pytest.mark.kernels
@pytest.mark.parametrize("query_count", [1, 3, 9])
@parametrize_cases(REGISTRY)
def test_averages_are_independent_of_layout(case, query_count, rng):
    X, C = case.make_rows(rng, query_count, 27), case.make_rows(rng, 900, 27)
    measure = case.fit(C)
    expected = px.point_to_set(X, C, measure, how="average")
    for container in (np.asfortranarray(C), np.repeat(C, 2, 1)[:, ::2]):
        assert_same(px.point_to_set(X, container, measure, how="average"), expected)


def test_averages_are_exact_near_underflow_and_overflow(both_plans):
    C = np.arange(1.0, 1001)[:, None]
    for scale in (2.0**-1073, 2.0**1014):
        assert px.point_to_set([[0]], C * scale, how="average") == 500.5 * scale


def test_centroids_with_missing_values():
    C = [[0, None, None], [2, 4, None]]
    measure = px.Manhattan(missing="skip")
    assert_same(px.center(C, measure, how="centroid").point, np.array([1, 4, np.nan]))
    assert px.point_to_set([[0, 0, 0]], C, measure, how="centroid").tolist() == [7.5]
    imputing_measure = px.Manhattan(missing="mean", mean=[0, 2, 1])
    assert px.center(C, imputing_measure, how="centroid").point.tolist() == [1, 3, 1]


@pytest.mark.parametrize("how", ["centroid", "ward", "average", "chamfer", "hausdorff"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 2.0**40), (2.0**1012, 0), (2.0**-1022, 0)])
def test_sets_at_large_offsets_and_extreme_magnitudes(how, scale, offset, rng):
    A, B = rng.integers(0, 100, (2, 1500, 2))
    actual = px.set_to_set(A * scale + offset, (B + 3) * scale + offset, how=how)
    assert actual == pytest.approx(px.set_to_set(A, B + 3, how=how) * scale, rel=1e-12, abs=0)


def test_ward_matches_last_scipy_merge_height(rng):
    A, B = rng.normal(size=(7, 3)), rng.normal(size=(12, 3)) + 30
    assert px.set_to_set(A, B, how="ward") == pytest.approx(linkage([*A, *B], "ward")[-1, 2])


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("query_count", "reference_count"), [(3, 100_000), (30_000, 7), (1000, 1100)]
)
def test_reductions_of_integer_data_are_exact(query_count, reference_count, rng):
    X, Y = rng.integers(0, 9, (query_count, 3)), rng.integers(0, 9, (reference_count, 3))
    matrix, measure = np.abs(X[:, None] - Y).sum(axis=2).astype(float), px.Manhattan()
    labels = np.arange(reference_count) % 3
    assert_same(px.nearest(X, Y, measure, k=5, workers=3), select_nearest(matrix, measure, 5))
    assert_same(px.within(X, Y, measure, threshold=3, workers=3), select_within(matrix, measure, 3))
    for how, reduce in (("min", np.min), ("max", np.max), ("average", np.mean)):
        expected = np.stack([reduce(matrix[:, labels == n], axis=1) for n in range(3)], axis=1)
        assert_same(px.point_to_set(X, Y, measure, how=how, labels=labels, workers=3), expected)
        assert px.set_to_set(X, Y, measure, how=how) == reduce(matrix)
    forward, backward = matrix.min(axis=1), matrix.min(axis=0)
    assert (
        px.set_to_set(X, Y, measure, how="chamfer", workers=3) == forward.mean() + backward.mean()
    )
    assert px.set_to_set(X, Y, measure, how="hausdorff", workers=3) == max(
        forward.max(), backward.max()
    )


def test_between_sets_with_many_labels(rng):
    X, labels = rng.integers(0, 50, (2400, 2)), rng.permutation(2400) // 2
    order = np.argsort(labels)
    blocks = px.pairwise(X[order], None, "manhattan").reshape(1200, 2, 1200, 2)
    assert_same(px.between_sets(X, labels, "manhattan", how="average"), blocks.mean(axis=(1, 3)))
    directed = blocks.min(axis=3).max(axis=1)
    actual = px.between_sets(X, labels, "manhattan", how="hausdorff")
    assert_same(actual, np.maximum(directed, directed.T))


@pytest.mark.parametrize("how", ["medoid", "median_center"])
@pytest.mark.parametrize("measure", [px.Manhattan(), px.CosineSimilarity()], ids=str)
def test_centers_of_large_sets_with_ties(how, measure, rng):
    C = rng.integers(0, 6, (700, 3))
    assert px.center(C, measure, how=how).index == find_central_member(
        px.pairwise(C, None, measure), measure, how, C
    )


@parametrize_cases(REGISTRY)
def test_results_are_independent_of_worker_count(case, rng, plans):
    plans.force_algorithms(
        Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y
    )  # despite the small input
    X, measure = make_rows_and_measure(case, rng, 250, rng.choice(["f4", "f8"]))
    labels, threshold = np.arange(250) % 4, np.nan_to_num(measure(X[0], X[1]))
    calls = [
        lambda **options: px.pairwise(X, None, measure, **options),
        lambda **options: px.paired(X, X[::-1], measure, **options),
        lambda **options: px.nearest(X, None, measure, k=3, **options),
        lambda **options: px.nearest(X[:5], X, measure, k=60, **options),
        lambda **options: px.within(X[:5], X, measure, threshold=threshold, **options),
        lambda **options: px.point_to_set(
            X[:5], X, measure, how="average", labels=labels, **options
        ),
        lambda **options: px.between_sets(X, labels, measure, how="chamfer", **options),
        lambda **options: px.set_to_set(X[:130], X[130:], measure, how="chamfer", **options),
        lambda **options: px.set_to_set(X[:130], X[130:], measure, how="average", **options),
        lambda **options: px.center(X, measure, how="medoid", **options),
    ]
    for call in calls:
        expected = call(workers=1)
        for workers in (2, 5):
            assert_same(call(workers=workers), expected)


@pytest.mark.parametrize(
    "measure",
    [px.TanimotoSimilarity(), px.Hamming(), px.TverskySimilarity(1, 0.25), px.Euclidean()],
    ids=str,
)
@pytest.mark.kernels
def test_reductions_on_bits(measure, rng):
    X, labels = rng.random((300, 70)) < 0.3, np.arange(300) % 3
    bits, matrix = px.Bits.pack(X), px.pairwise(X.astype(float), None, measure)
    assert_same(
        px.nearest(bits, None, measure, k=7), select_nearest(matrix, measure, 7, skip_self=True)
    )
    index = px.Index(bits, measure)
    for queries in (bits, X, X.astype(float), X.astype(int)):
        assert_same(
            index.within(queries, threshold=matrix[0, 1]),
            select_within(matrix, measure, matrix[0, 1]),
        )
    for how in ("average", "medoid", "hausdorff"):
        actual = px.between_sets(bits, labels, measure, how=how)
        assert_close(
            actual[0, 1],
            compute_set_proximity(matrix, range(0, 300, 3), range(1, 300, 3), measure, how),
        )
    point, medoid_index = px.center(bits, measure, how="medoid")
    assert_same(point.unpack(), X[medoid_index])


@pytest.mark.parametrize("name", ["gower", "hamming"])
def test_reductions_on_frames(name, rng):
    frame = pd.DataFrame({"n": rng.integers(0, 9, 60), "s": rng.choice(list("abc"), 60)})
    queries = pd.DataFrame({"s": ["a", "new", "other"], "n": [1, 2, 300]})
    index = px.Index(frame, name)
    matrix = px.pairwise(queries, frame, name)
    for rows in ([1], [2], [0, 1, 2]):
        assert_same(
            index.nearest(queries.iloc[rows], 4), select_nearest(matrix[rows], index.measure, 4)
        )
    assert_close(px.point_to_set(queries, frame, name, how="average"), matrix.mean(axis=1))
    point, medoid_index = px.center(frame, name, how="medoid")
    assert point == frame.iloc[medoid_index].to_dict()


@pytest.mark.parametrize(
    "labels",
    [
        [5, -2, 5], ["b", "a", "b"], [(2, 0), (1, 9), (2, 0)], [True, False, True], ["a", 1, "a"],
        pd.Categorical(["b", "a", "b"]), pd.Series([0.5, 0.25, 0.5], [7, 8, 9]),
        np.array(["2021", "2020", "2021"], "M8[D]"), [2**70 + 1, 2**70, 2**70 + 1],
    ],
    ids=str,
)  # fmt: skip
def test_hashable_labels_are_sorted(labels):
    assert px.point_to_set([[0]], [[1], [7], [3]], how="max", labels=labels).tolist() == [[7, 3]]


@pytest.mark.parametrize("levels", [(-3, 0, 7), (-(2**63), 0, 2**63 - 1), (5, 6, 10**6)])
def test_integer_labels_of_any_range(levels):
    labels = np.array(levels)[[2, 0, 1, 0]]
    assert px.point_to_set([[0]], [[1], [2], [3], [6]], how="average", labels=labels).tolist() == [
        [4, 3, 1]
    ]


def test_reductions_do_not_allocate_full_matrix(rng):
    """Check that peak memory stays far below the 288 MB of the full matrix."""
    X = rng.random((6000, 2))
    tracemalloc.start()
    try:
        px.nearest(X, None, "cosine")
        px.point_to_set(X, X, how="average")
        px.set_to_set(X, X, how="chamfer")
        px.center(X, how="medoid")
        px.center(X, how="median_center")
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


ROWS = [[0, 0], [0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.point_to_set(ROWS, ROWS, how="ward"), "how must"),
        (lambda: px.set_to_set(ROWS, ROWS, how="hyperplane"), "how must"),
        (lambda: px.center(ROWS, how="average"), "how must"),
        (lambda: px.set_to_set(ROWS, ROWS, "cosine_similarity", how="ward"), "no meaning"),
        (lambda: px.point_to_set(ROWS, ROWS, "cosine", how="hyperplane"), "no meaning"),
        (lambda: px.point_to_set(ROWS, ROWS, how="min", labels=[1, 2]), "labels has length 2"),
        (
            lambda: px.between_sets(ROWS, [1, None, 2], how="min"),
            "labels has a missing value at row 1",
        ),
        (lambda: px.between_sets(ROWS, [[1], [1], [2]], how="min"), "labels"),
        (lambda: px.between_sets(ROWS, None, how="min"), "labels"),
        (lambda: px.center(ROWS[:2], "cosine", how="medoid"), "undefined"),
        (lambda: px.center(ROWS[:2], "cosine", how="median_center"), "undefined"),
        (lambda: px.center([[1], [np.nan]], how="centroid"), "C at row 1"),
        (lambda: px.center([[np.nan]], how="medoid"), "C at row 0"),
        (lambda: px.point_to_set(ROWS, None, how="min"), "C must hold rows"),
        (lambda: px.set_to_set(ROWS, None, how="min"), "B must hold rows"),
        (lambda: px.set_to_set(np.empty((0, 2)), ROWS, how="min"), "A is an empty set"),
        (lambda: px.set_to_set([[1], [np.inf]], [[1]], how="ward"), "A at row 1"),
        (lambda: px.point_to_set([[np.nan]], [[1e9], [1e9 + 1]], how="centroid"), "X at row 0"),
        (lambda: px.Index([[1], [np.nan]]), "Y at row 1"),
    ],
)
def test_invalid_arguments_are_rejected(call, message, both_plans):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("how", ["centroid", "medoid", "median_center"])
def test_labeled_centers_use_one_fit(how, rng):
    X, labels = rng.normal(size=(40, 3)), np.append(rng.choice(["c", "a"], 39), "b")
    X[labels == "a"] *= [30, 1, 1]
    measure = px.StandardizedEuclidean(weights=[1, 2, 0])
    actual = px.center(X, measure, how=how, labels=labels)
    for set_index, label in enumerate("abc"):
        rows = np.flatnonzero(labels == label)
        point, index = px.center(X[rows], measure.fit(X), how=how)
        np.testing.assert_allclose(actual.point[set_index], point, 1e-14)
        assert actual.index is None if index is None else actual.index[set_index] == rows[index]


def test_labeled_centers_of_records_and_missing_values():
    table = {"size": [1, 2, 3, 9], "kind": list("xxxy")}
    actual = px.center(table, "gower", how="medoid", labels=[0, 0, 0, 1])
    assert actual.point == [{"size": 2, "kind": "x"}, {"size": 9, "kind": "y"}]
    with pytest.raises(ValueError, match="row 2, column 0 is missing"):
        px.center([[1], [2], [None]], how="medoid", labels=[0, 0, 1])


def test_point_to_set_matches_worked_example():
    C = [[1.5, 1.5], [2, 1], [2.5, 1.75], [1.5, 2], [3, 2], [1, 3.5], [2, 3], [3.5, 3]]
    actual = [px.point_to_set([[6, 4]], C, how=how)[0] for how in ("max", "min", "average")]
    assert actual == approx_six_decimals([5.147815, 2.692582, 4.334906])


@pytest.mark.parametrize(
    ("how", "point", "index", "distance"),
    [
        ("centroid", [1.8, 2], None, 4.651881),
        ("medoid", [1, 2], 2, 5.385165),
        ("median_center", [1, 2], 2, 5.385165),
    ],
)
def test_centers_match_worked_example(how, point, index, distance):
    C = [[1, 1], [3, 1], [1, 2], [1, 3], [3, 3]]
    actual = px.center(C, how=how)
    assert (actual.point.tolist(), actual.index) == (point, index)
    assert px.point_to_set([[6, 4]], C, how=how)[0] == approx_six_decimals(distance)


@pytest.mark.parametrize(
    ("how", "expected"),
    {"min": 3, "max": 8.062258, "average": 5.57378, "centroid": 5.385165, "ward": 10.77033}.items(),
)
def test_set_to_set_matches_worked_example(how, expected):
    first_set, second_set = [[0, 0], [0, 2], [2, 0], [2, 2]], [[-3, 0], [-5, 0], [-3, -2], [-5, -2]]
    assert px.set_to_set(first_set, second_set, how=how) == approx_six_decimals(expected)
    assert px.between_sets(first_set + second_set, list("aaaabbbb"), how=how)[
        1, 0
    ] == approx_six_decimals(expected)


def test_centroid_accuracy_is_independent_of_distant_sets(rng):
    C, x = 1.7e9 + rng.random((7, 1)), 1.7e9 + rng.random((1, 1))
    expected = abs(Fraction(x.item()) - sum(map(Fraction, C[:, 0])) / 7)
    all_rows, labels = np.vstack([C, [[0], [1]]]), [0] * 7 + [1] * 2
    actual = px.point_to_set(x, all_rows, how="centroid", labels=labels)[0, 0]
    assert actual == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.kernels
@pytest.mark.parametrize("how", ["min", "max", "average", "centroid", "medoid", "median_center"])
def test_empty_set_is_rejected(how):
    X, empty = np.ones((2, 2)), np.empty((0, 2))
    for call in (px.point_to_set, px.set_to_set):
        with pytest.raises(ValueError, match="empty set"):
            call(X, empty, how=how)
    with pytest.raises(ValueError, match="empty set"):
        px.between_sets(empty, [], how=how)


@pytest.mark.parametrize("name", ["manhattan", "cosine", "gower_similarity", "inner_product"])
def test_medoid_of_large_set_is_first_of_its_copies(name, rng):
    X = rng.normal(size=(1600, 3)) + 1
    measure = px.fit(name, X)
    sign = -1 if measure.kind == "similarity" else 1
    for _ in range(2):
        matrix = sign * px.pairwise(X, None, measure)
        np.fill_diagonal(matrix, 0)
        best_row = X[matrix.sum(axis=1).argmin()]
        expected = (best_row == X).all(axis=1).argmax()
        assert px.center(X, measure, how="medoid").index == expected
        X[[3, 700, 1599]] = best_row


@pytest.mark.parametrize("how", ["min", "max", "average"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_between_sets_in_several_chunks_matches_matrix(how, is_weighted, rng):
    X, labels = rng.normal(size=(1700, 3)), rng.integers(-1, 6, 1700)
    weights = rng.uniform(0.5, 2, len(X)) if is_weighted else np.ones(len(X))
    matrix, members = px.pairwise(X), [labels == label for label in range(6)]

    def reduce_block(rows, columns):
        block = matrix[np.ix_(rows, columns)]
        if how == "average":
            return np.average(block, weights=np.outer(weights[rows], weights[columns]))
        return getattr(block, how)()

    actual = px.between_sets(X, labels, how=how, sample_weight=weights if is_weighted else None)
    expected = [[reduce_block(rows, columns) for columns in members] for rows in members]
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
