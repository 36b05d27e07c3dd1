"""Compares proxim.distance with the installed SciPy, and tests each documented difference."""

import inspect
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy_distance

from proxim import distance as proxim_distance

METRIC_NAMES = sorted(scipy_distance._METRICS)
BINARY_METRICS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
REAL_METRICS = [name for name in METRIC_NAMES if name not in [*BINARY_METRICS, "hamming"]]
WEIGHTED_METRICS = [
    name for name in METRIC_NAMES if name not in ("jensenshannon", "mahalanobis", "seuclidean")
]
FEATURE_COUNT = 7
ROW_COUNTS = [9, 400]


def make_rows(name, row_count, seed=0):
    values = np.random.default_rng(seed).random((row_count, FEATURE_COUNT))
    if name in BINARY_METRICS:
        return (
            (values > 0.5)
            | np.eye(row_count, FEATURE_COUNT, dtype=bool)
            | (values == values.max(1)[:, None])
        )
    return np.floor(3 * values) if name == "hamming" else values


def make_required_keywords(name):
    if name == "seuclidean":
        return {"V": np.arange(1.0, FEATURE_COUNT + 1)}
    if name == "mahalanobis":
        return {"VI": np.linalg.inv(np.cov(make_rows(name, 30, 5).T))}
    return {}


def make_keyword_sets(name):
    w = np.array([0.5, 2, 0, 1, 3, 0.25, 1])
    sets = [make_required_keywords(name)]
    if name in WEIGHTED_METRICS:
        sets += [{"w": w}, {"w": [1, 2, 3, 4, 5, 6, 7]}, {"w": w > 0.6}, {"w": None}]
    if name == "minkowski":
        sets += [
            {"p": p, **extra_keywords}
            for p in (0.5, 1, 2, 3, 4.5, inf)
            for extra_keywords in ({}, {"w": w})
        ]
    if name == "correlation":
        sets += [{"w": w, "centered": False}]
    if name == "mahalanobis":
        skew = np.triu(np.ones((FEATURE_COUNT, FEATURE_COUNT)), 1)
        sets += [{"VI": make_required_keywords(name)["VI"] + skew - skew.T}]
    return sets


def get_result_or_exception(function, *arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            return error


def assert_matches_scipy(function, *arguments, **keywords):
    """Assert that `function` returns SciPy's values or raises its exception type.

    Return the result, or None after an exception.
    """
    expected = get_result_or_exception(getattr(scipy_distance, function), *arguments, **keywords)
    if isinstance(expected, Exception):
        with pytest.raises(type(expected)):
            getattr(proxim_distance, function)(*arguments, **keywords)
        return None
    actual = getattr(proxim_distance, function)(*arguments, **keywords)
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=1e-10, atol=1e-13)
    return actual


def test_names_and_signatures():
    assert sorted(proxim_distance.__all__) == sorted(scipy_distance.__all__)
    for name in set(proxim_distance.__all__) - {"directed_hausdorff"}:
        actual, expected = (
            [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
            for f in (getattr(proxim_distance, name), getattr(scipy_distance, name))
        )
        assert actual == expected, name


def test_scipy_is_not_imported():
    code = "import sys, proxim.distance as d; d.pdist([[1], [2]]); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "alias", sorted([*scipy_distance._METRIC_ALIAS, *scipy_distance._TEST_METRICS])
)
def test_aliases_match_scipy(alias):
    X = make_rows(alias.removeprefix("test_"), 12)
    if (
        scipy_distance._METRIC_ALIAS.get(alias) or scipy_distance._TEST_METRICS[alias]
    ).canonical_name in BINARY_METRICS:
        X = make_rows("dice", 12)
    for spelling in (alias, alias.upper()):
        assert assert_matches_scipy("cdist", X[:5], X[5:], spelling) is not None
        assert assert_matches_scipy("pdist", X, spelling) is not None


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("name", METRIC_NAMES)
def test_keywords_match_scipy(name, row_count):
    A, B = make_rows(name, row_count), make_rows(name, row_count + 3, 1)
    for keywords in [{}, *make_keyword_sets(name)]:
        if row_count > 9 and name in ("cosine", "correlation") and keywords.get("w") is not None:
            # SciPy calls Python for each weighted pair, so only 3 rows of A are compared.
            expected = scipy_distance.cdist(A[:3], B, name, **keywords)
            assert_allclose(proxim_distance.cdist(A, B, name, **keywords)[:3], expected, atol=1e-13)
            continue
        assert assert_matches_scipy("cdist", A, B, name, **keywords).dtype == np.float64
        assert assert_matches_scipy("pdist", A, name, **keywords).dtype == np.float64


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_pair_functions_match_scipy(name):
    u, v = make_rows(name, 2, 3)
    for keywords in make_keyword_sets(name):
        assert type(assert_matches_scipy(name, u, v, **keywords)) is np.float64
        assert assert_matches_scipy(name, u.tolist(), tuple(v.tolist()), **keywords) is not None


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "i4", "i8", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("name", METRIC_NAMES)
def test_dtypes_are_computed_in_float64(name, dtype):
    X = (make_rows(name, 300) * (1 if name in BINARY_METRICS else 50)).astype(dtype)
    X = make_rows("dice", 300) if dtype == "?" else X
    X = X[X.min(axis=1) < X.max(axis=1)]
    X_float64, keywords = X.astype(float), make_required_keywords(name)
    for row_count in (6, len(X)):
        actual = proxim_distance.cdist(X[:row_count], X[:row_count][::-1], name, **keywords)
        expected = scipy_distance.cdist(
            X_float64[:row_count], X_float64[:row_count][::-1], name, **keywords
        )
        assert actual.dtype == np.float64
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-7 if name[1] == "e" else 1e-13)
    expected = getattr(scipy_distance, name)(X_float64[0], X_float64[1], **keywords)
    assert getattr(proxim_distance, name)(X[0], X[1], **keywords) == pytest.approx(
        expected, rel=1e-10
    )


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize(
    "name", [n for n in REAL_METRICS if n != "chebyshev"] + ["hamming", "jaccard"]
)
def test_nan_and_infinity(name, row_count):
    A, B = make_rows(name, row_count) * 1.0, make_rows(name, row_count + 1, 1) * 1.0
    A[1, 2] = nan
    if name != "jensenshannon":  # SciPy returns 0 for two rows that contain NaN
        A[8, 2] = B[0, 2] = nan
    if name not in ("jensenshannon", "mahalanobis"):
        A[3, 0] = A[5, 0] = A[8, 1] = B[2, 0] = B[6, 4] = inf
        A[6, 0] = B[4, 0] = -inf
    original = A.copy()
    for keywords in ({}, make_required_keywords(name)):
        assert assert_matches_scipy("cdist", A, B, name, **keywords) is not None
        assert assert_matches_scipy("pdist", A, name, **keywords) is not None
    out = np.empty((len(A), len(B)))
    assert proxim_distance.cdist(A, B, name, out=out) is out
    assert_array_equal(out, proxim_distance.cdist(A, B, name))
    assert_array_equal(A, original)
    if name != "canberra":
        for i, j in ((1, 0), (1, 1), (3, 1), (3, 2), (3, 4)):
            assert_matches_scipy(name, A[i], B[j], **make_required_keywords(name))


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("name", [name for name in METRIC_NAMES if name != "jensenshannon"])
def test_zero_rows(name, row_count):
    X = make_rows(name, row_count)
    X[[0, 4, 5]] = 0
    assert_matches_scipy("cdist", X, X[::-1], name, **make_required_keywords(name))
    assert_matches_scipy("pdist", X, name, **make_required_keywords(name))
    assert_matches_scipy(name, X[0], X[4], **make_required_keywords(name))
    if name in ("braycurtis", "dice", "sokalsneath"):
        X[[0, 4], 0] = 1
        w = np.arange(FEATURE_COUNT)
        assert np.isnan(assert_matches_scipy("pdist", X, name, w=w)).any()
        assert_matches_scipy(name, X[0], X[4], w=w)


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_empty_inputs(name):
    X, keywords = make_rows(name, 4), make_required_keywords(name)
    assert assert_matches_scipy("cdist", X[:0], X, name, **keywords).shape == (0, 4)
    assert assert_matches_scipy("pdist", X[:1], name, **keywords).shape == (0,)
    assert assert_matches_scipy("pdist", X[:0], name, **keywords).shape == (0,)
    if name in WEIGHTED_METRICS:
        assert assert_matches_scipy("cdist", X, X, name, w=np.zeros(FEATURE_COUNT)) is not None
        assert assert_matches_scipy("cdist", X[:, :0], X[:, :0], name) is not None


@pytest.mark.parametrize("row_count", ROW_COUNTS)
@pytest.mark.parametrize("name", BINARY_METRICS)
def test_non_zero_is_true(name, row_count):
    booleans = make_rows(name, row_count)
    X = booleans * np.random.default_rng(0).choice([-2, 0.5, 3, 1], booleans.shape)
    X[0, 0] = nan
    assert_allclose(proxim_distance.pdist(X, name), scipy_distance.pdist(booleans, name))
    assert getattr(proxim_distance, name)(X[0], X[1]) == pytest.approx(
        getattr(scipy_distance, name)(*booleans[:2])
    )


@pytest.mark.parametrize("name", METRIC_NAMES)
def test_exception_types_match_scipy(name):
    X, keywords = make_rows(name, 9), make_required_keywords(name)
    invalid_keywords = [
        {"colour": 1},
        {"w": np.ones(3)},
        {"w": -np.ones(FEATURE_COUNT)},
        {"w": np.ones((1, FEATURE_COUNT))},
    ]
    invalid_keywords += [
        {"out": out} for out in (np.empty((9, 9), "f4"), np.empty((9, 9)).T, np.empty(81))
    ]
    for extra_keywords in invalid_keywords:
        assert assert_matches_scipy("cdist", X, X, name, **keywords, **extra_keywords) is None
    for A, B in ((X[0], X), (X, X[None]), (X, X[:, :3])):
        assert assert_matches_scipy("cdist", A, B, name, **keywords) is None
    assert assert_matches_scipy("pdist", X[0], name, **keywords) is None
    assert assert_matches_scipy(name, X[0], X[1, :3], **keywords) is None
    if name in ("euclidean", "minkowski", "sqeuclidean"):  # these broadcast in SciPy >= 1.18
        expected = [getattr(scipy_distance, name)(x, X[0], **keywords) for x in X]
        assert_allclose(getattr(proxim_distance, name)(X, X[0], **keywords), expected, 1e-12)
    elif name != "jensenshannon":
        assert assert_matches_scipy(name, X, X, **keywords) is None


def test_exception_types_for_invalid_metrics_and_data():
    X = make_rows("euclidean", 4)
    for arguments, keywords in [
        (["nonesuch"], {}),
        (["test_nonesuch"], {}),
        ([3], {}),
        (["euclidean"], {"p": 3}),
        (["mahalanobis"], {}),
        (["seuclidean"], {"V": np.ones(3)}),
        (["seuclidean"], {"V": np.ones((FEATURE_COUNT, 1))}),
    ]:
        assert assert_matches_scipy("pdist", X, *arguments, **keywords) is None
    assert assert_matches_scipy("cdist", X, X, out=[[0] * 4] * 4) is None
    assert assert_matches_scipy("pdist", X * 1j) is None
    assert assert_matches_scipy("pdist", [["a"], ["b"]]) is None
    assert assert_matches_scipy("cosine", X[0] * 1j, X[1]) is None
    assert assert_matches_scipy("minkowski", X[0], X[1], 0) is None


@pytest.mark.parametrize("row_count", ROW_COUNTS)
def test_out_argument_receives_result(row_count):
    X = make_rows("euclidean", row_count)
    square, condensed = np.empty((row_count, row_count)), np.empty(row_count * (row_count - 1) // 2)
    assert proxim_distance.cdist(X, X, out=square) is square
    assert proxim_distance.pdist(X, out=condensed) is condensed
    assert_allclose(condensed, scipy_distance.pdist(X))
    assert_array_equal(proxim_distance.squareform(condensed), square)


def test_input_containers_match_scipy():
    X = make_rows("euclidean", 5)
    for container in (X.tolist(), pd.DataFrame(X), X.view(np.matrix), np.asfortranarray(X)):
        assert assert_matches_scipy("cdist", container, X[::-1]) is not None
        assert assert_matches_scipy("pdist", container) is not None
    assert (
        assert_matches_scipy("euclidean", pd.Series(X[0]), pd.Series(X[1], index=list("gfedcba")))
        is not None
    )
    assert assert_matches_scipy("hamming", list("karolin"), list("kathrin")) == 3 / 7
    assert assert_matches_scipy("hamming", [None, "a", 1], [None, "b", 1]) == 1 / 3
    assert assert_matches_scipy("cdist", [[2**60 + 1]], [[0]]) is not None
    assert assert_matches_scipy("cityblock", [2**60 + 1, 5], [2**60 + 3, -1]) == 8


def test_functions_as_metrics():
    X = make_rows("euclidean", 12)
    assert assert_matches_scipy("cdist", X, X[:3], lambda u, v, k: k * u[0] - v[1], k=2) is not None
    assert (
        assert_matches_scipy("pdist", [["ab"], ["c"], ["def"]], lambda u, v: len(u[0] + v[0]))
        is not None
    )
    for name, keywords in (
        ("seuclidean", {}),
        ("minkowski", {"p": 3}),
        ("jensenshannon", {"base": 2}),
    ):
        expected = scipy_distance.pdist(X, getattr(scipy_distance, name), **keywords)
        for module in (proxim_distance, scipy_distance):
            assert_allclose(proxim_distance.pdist(X, getattr(module, name), **keywords), expected)


def test_mutated_parameters_invalidate_cache():
    u, v, w = np.zeros(100), np.ones(100), np.ones(100)
    for weight in range(50):
        w[-1] = weight
        assert proxim_distance.cityblock(u, v, w) == 99 + weight
        assert proxim_distance.minkowski(u[:1], v[:1], weight + 1, [2]) == pytest.approx(
            2 ** (1 / (weight + 1))
        )


def test_workers_and_progress():
    X, reports = make_rows("euclidean", 20), []
    actual = proxim_distance.cdist(
        X, X, workers=2, progress=lambda done, total: reports.append((done, total))
    )
    assert_array_equal(actual, proxim_distance.cdist(X, X))
    assert reports[-1] == (400, 400)


def test_jensenshannon_options():
    p, q = np.random.default_rng(0).random((2, 3, 4, 5))
    p[0, 0, 0] = nan
    for axis in (0, 1, -1):
        for keepdims in (False, True):
            assert (
                assert_matches_scipy("jensenshannon", p, q, 2, axis=axis, keepdims=keepdims)
                is not None
            )
    assert assert_matches_scipy("jensenshannon", p[1], q[1, :1], axis=1) is not None
    assert assert_matches_scipy("jensenshannon", p[1, 1], q[1, 1], keepdims=True) is not None
    assert assert_matches_scipy("jensenshannon", [-1, 2, 1], [1, 2, 3]) == inf
    assert assert_matches_scipy("pdist", [[-1, 2, 1], [1, 2, 3], [1, 1, 1]], "js")[0] == inf


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8", ">f8", "c16"])
@pytest.mark.parametrize("row_count", [1, 2, 7, 8, 9, 16, 450])
def test_squareform_matches_scipy(row_count, dtype):
    vector = (
        np.random.default_rng(0).integers(0, 99, row_count * (row_count - 1) // 2).astype(dtype)
    )
    matrix = assert_matches_scipy("squareform", vector)
    assert matrix.dtype == assert_matches_scipy("squareform", matrix).dtype == dtype
    assert assert_matches_scipy("squareform", np.triu(matrix), checks=False) is not None
    assert assert_matches_scipy("num_obs_dm", matrix * 1.0) == row_count
    assert_matches_scipy("num_obs_y", vector)


def test_squareform_of_objects():
    matrix = proxim_distance.squareform(np.array([2**70, "b", None], object))
    assert matrix.tolist() == [[0, 2**70, "b"], [2**70, 0, None], ["b", None, 0]]


@pytest.mark.parametrize(
    "X",
    [[], [1, 2], [1, 2, 3], [[0, 1], [1, 0]], [[0, 1], [1.1, 0]], [[0.1, 1], [1, 0]],
     [[0, nan], [nan, 0]], np.zeros((2, 3)), np.zeros((2, 2, 2)), np.zeros((0, 0)), 3],
)  # fmt: skip
def test_matrix_and_vector_validation(X):
    for force in ("no", "toMatrix", "tovector"):
        assert_matches_scipy("squareform", X, force)
    for throw in (False, True):
        assert_matches_scipy("is_valid_y", X, throw=throw)
        for tol in (0, 0.05, 0.2):
            assert_matches_scipy("is_valid_dm", X, tol, throw)
    assert_matches_scipy("num_obs_dm", X)
    assert_matches_scipy("num_obs_y", X)


def test_is_valid_dm_warns():
    with pytest.warns(UserWarning, match="'M' must be symmetric"):
        assert not proxim_distance.is_valid_dm([[0, 1], [2, 0]], name="M", warning=True)


@pytest.mark.parametrize("shape", [(5, 3), (3000, 3), (1500, 30)])
def test_directed_hausdorff(shape):
    u, v = np.random.default_rng(0).random((2, *shape))
    assert assert_matches_scipy("directed_hausdorff", u, v[1:], rng=3) is not None
    assert proxim_distance.directed_hausdorff(u, u, seed=1) == (0, 0, 0)
    assert assert_matches_scipy("directed_hausdorff", u, v[:, 1:]) is None


def test_accurate_where_scipy_overflows_or_rounds():
    assert proxim_distance.cdist([[3e200, 0]], [[0, 4e200]])[0, 0] == pytest.approx(5e200)
    assert proxim_distance.minkowski([0, 0], [3000, 4000], 100) == pytest.approx(4000)
    assert proxim_distance.cityblock(np.uint8([1]), np.uint8([4])) == 3
    assert proxim_distance.cdist([[2**53]], [[2**53 + 1]], "hamming")[0, 0] == 1
    assert proxim_distance.hamming([2**53], [2**53 + 1]) == 1
    assert proxim_distance.cdist([[1, 2]], [[1, 2]], "cosine")[0, 0] == 0
    assert np.isnan(proxim_distance.correlation([0.1] * 3, [0.7] * 3))
    assert proxim_distance.jensenshannon([0.4, 0.6], [0.4 + 1e-9, 0.6 - 1e-9]) < 1e-7
    assert proxim_distance.euclidean([2**63 - 1], [-(2**63)]) == 2.0**64
    assert proxim_distance.dice([3, 0], [2, 0]) == 0


def test_documented_differences():
    assert_array_equal(
        proxim_distance.pdist([[nan, 0], [5, 1], [inf, 0]], "chebyshev"), [nan, nan, inf]
    )
    assert np.isnan(proxim_distance.canberra([nan, 1], [1, 3]))
    assert np.isnan(
        proxim_distance.pdist([[0, 0], [1, 1], [nan, 1], [nan, 1]], "jensenshannon")
    ).all()
    assert_array_equal(proxim_distance.pdist([[nan, 0], [1, 3], [0, nan]], w=[0, 1]), [3, nan, nan])
    assert proxim_distance.pdist([[0, 5], [2, 5], [4, 5]], "seuclidean").tolist() == [1, 2, 1]
    assert_allclose(proxim_distance.pdist([[0, 0], [1, 1], [2, 2]], "mahalanobis"), [1, 2, 1])
    assert proxim_distance.pdist([["a", "b"], ["a", "c"]], "hamming").tolist() == [0.5]
    X = np.eye(2)
    for name, keywords in [
        ("minkowski", {"p": 0}),
        ("euclidean", {"w": [nan, 1]}),
        ("seuclidean", {"V": [0, 1]}),
        ("mahalanobis", {"VI": [[1, 0], [0, -1]]}),
        ("mahalanobis", {"VI": np.eye(3)}),
    ]:
        with pytest.raises(ValueError, match=next(iter(keywords))):
            proxim_distance.pdist(X, name, **keywords)
    with pytest.raises(ValueError, match="equal lengths"):
        proxim_distance.cityblock([1], [1, 2])
    with pytest.raises(ValueError, match="u at row 0"):
        proxim_distance.directed_hausdorff([[nan, 0]], X)
    with pytest.raises(MemoryError, match="too large"):
        proxim_distance.pdist(np.zeros((3_000_000, 1)))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_is_valid_dm_detects_single_invalid_entry(dtype):
    rng = np.random.default_rng(0)
    valid = proxim_distance.squareform(rng.random(70 * 69 // 2)).astype(dtype)
    assert proxim_distance.is_valid_dm(valid)
    for i, j in [(0, 0), (69, 69), (69, 0), (31, 32), (68, 69), *rng.integers(70, size=(40, 2))]:
        for value in (2, np.nan):
            D = valid.copy()
            D[i, j] = value
            assert not proxim_distance.is_valid_dm(D)
            assert not proxim_distance.is_valid_dm(D.T)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("weights", [None, [1, 4, 0.5]])
@pytest.mark.parametrize(
    ("u_shape", "v_shape"), [(3, 3), ((4, 3), 3), ((4, 3), (4, 3)), ((2, 1, 3), (4, 3)), (3, ())]
)
def test_broadcast_subtracts_large_integers_exactly(rng, u_shape, v_shape, weights, dtype):
    u, v = rng.integers(0, 99, u_shape), rng.integers(0, 99, v_shape)
    differences, factors = abs(u - v), np.array(weights or 1)
    u, v = (np.asarray(side + 17 * 10**17, dtype) for side in (u, v))
    squares = (factors * differences**2).sum(axis=-1)
    assert_allclose(proxim_distance.euclidean(u, v, weights), np.sqrt(squares), 1e-12)
    assert_allclose(proxim_distance.sqeuclidean(u, v, weights), squares, 1e-12)
    for p in (1, 3):
        expected = (factors * differences**p).sum(axis=-1) ** (1 / p)
        assert_allclose(proxim_distance.minkowski(u, v, p, weights), expected, 1e-12)


def test_pair_function_broadcasts_rows():
    assert proxim_distance.euclidean([[0, 0], [3, 4]], [0, 0]).tolist() == [0, 5]
