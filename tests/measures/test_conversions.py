"""Tests converted and custom measures in every entry point."""

import copy
import ctypes
import pickle

import cffi
import numba
import numpy as np
import pytest
from scipy import LowLevelCallable
from scipy.spatial.distance import cdist, cityblock

import proxim as px

RNG = np.random.default_rng(0)
X, Y = RNG.random((9, 3)), RNG.random((60, 3))
POINTER = ctypes.POINTER(ctypes.c_double)
PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_double, POINTER, POINTER, ctypes.c_ssize_t)


def generate_conversions(measure):
    """Yield each conversion that `measure` supports, with its reference formula."""
    low, high = measure.bounds
    if measure.kind == "dissimilarity":
        yield px.to_similarity(measure), lambda d: 1 / (1 + d)
        yield px.to_similarity(measure, scale=3, offset=0), lambda d: 3 / d
        yield px.to_similarity(measure, "exponential", scale=2), lambda d: np.exp(-d / 2)
        for bound in [high, 1.5 * high, 2 * high] if np.isfinite(high) else [5]:
            yield px.to_similarity(measure, "complement", bound=bound), lambda d, b=bound: b - d
        return
    for bound in [high, high / 2, 2 * high] if 0 < high < np.inf else [5]:
        yield px.to_dissimilarity(measure, bound=bound), lambda s, b=bound: b - s
        if low >= 0:
            reciprocal = px.to_dissimilarity(measure, "reciprocal", bound=bound)
            yield reciprocal, lambda s, b=bound: 1 / s - 1 / b


def assert_entry_points_match(measure, formula):
    D, sign = formula(X, Y), 1 if measure.kind == "dissimilarity" else -1
    order = np.argsort(sign * D, axis=1, kind="stable")[:, :3]
    threshold, labels = np.median(D), np.arange(len(Y)) % 2
    forward, backward = (sign * D).min(axis=1).max(), (sign * D).min(axis=0).max()
    self_matrix = sign * formula(Y, Y)
    for actual, expected in [
        (measure(X[0], Y[1]), D[0, 1]),
        (px.pairwise(X, Y, measure, workers=2), D),
        (px.paired(X, Y[:9], measure), D.diagonal()),
        (px.nearest(X, Y, measure, k=3).indices, order),
        (px.Index(Y, measure).nearest(X, k=3).indices, order),
        (px.within(X, Y, measure, threshold=threshold).indices,
         np.nonzero(sign * D <= sign * threshold)[1]),
        (px.point_to_set(X, Y, measure, how="max", labels=labels)[:, 1], D[:, 1::2].max(axis=1)),
        (px.point_to_set(X, Y, measure, how="centroid"), formula(X, Y.mean(axis=0)[None])[:, 0]),
        (px.set_to_set(X, Y, measure, how="average"), D.mean()),
        (px.set_to_set(X, Y, measure, how="hausdorff"), sign * max(forward, backward)),
        (px.between_sets(Y, labels, measure, how="min")[0, 1], formula(Y[::2], Y[1::2]).min()),
        (px.center(Y, measure, how="medoid").index,
         (self_matrix.sum(axis=1) - self_matrix.diagonal()).argmin()),
    ]:  # fmt: skip
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("info", px.list_measures(), ids=lambda info: info.name)
def test_every_conversion_matches_its_formula_and_axioms(info):
    rows = Y > 0.5 if info.domain in ("binary", "symbols") else Y
    rows = rows[:, :2] if info.domain == "places" else rows
    unconverted = px.pairwise(rows, measure=info.name)
    for measure, formula in generate_conversions(info.measure()):
        with np.errstate(divide="ignore"):
            expected = formula(unconverted)
        np.testing.assert_allclose(px.pairwise(rows, measure=measure), expected, 1e-12, 1e-12)
        assert not ((expected < measure.bounds[0]) | (expected > measure.bounds[1])).any()
        assert measure.axioms.isdisjoint(px.check_axioms(measure, features=2).violations), measure
        assert pickle.loads(pickle.dumps(measure)) == measure


@pytest.mark.parametrize("name", ["manhattan", "russell_rao", "bray_curtis", "matching_similarity"])
def test_chained_conversions_satisfy_declared_axioms(name):
    original = {info.name: info.measure for info in px.list_measures()}[name]()
    for converted_once, _ in generate_conversions(original):
        for converted_twice, _ in generate_conversions(converted_once):
            assert converted_twice.axioms.isdisjoint(
                px.check_axioms(converted_twice, features=2).violations
            ), converted_twice


def test_is_metric_of_conversions():
    assert px.to_similarity("euclidean").is_metric
    assert px.to_similarity("hamming", "complement", bound=1.5).is_metric
    assert px.to_dissimilarity("matching_similarity").is_metric
    assert px.to_dissimilarity(px.to_similarity("euclidean", "exponential")).is_metric
    for measure in (
        px.to_similarity("euclidean", "complement", bound=2),
        px.to_similarity("euclidean", "exponential"),
    ):
        assert measure.is_measure and not measure.is_metric
        assert set(px.check_axioms(measure, [[0], [1], [2]]).violations) == {"triangle"}
    assert px.check_axioms(px.to_similarity("euclidean"), Y * 1e-20).is_metric


def test_inverse_conversion_preserves_small_distances():
    assert px.to_dissimilarity(px.to_similarity("euclidean"), "reciprocal") == px.Euclidean()
    halved = px.to_dissimilarity(px.to_similarity("euclidean", scale=2), "reciprocal")
    assert halved.is_metric and halved([0], [0]) == 0
    assert halved([0], [1e-30]) == pytest.approx(5e-31, abs=0)


def test_conversions_in_every_entry_point():
    for measure, formula in generate_conversions(px.Manhattan()):
        if np.isfinite(measure.bounds[1]):
            assert_entry_points_match(measure, lambda A, B, f=formula: f(cdist(A, B, "cityblock")))
    assert_entry_points_match(
        px.to_dissimilarity("cosine_similarity"), lambda A, B: cdist(A, B, "cosine")
    )


def test_exponential_conversion_at_extreme_arguments():
    measure = px.to_similarity(lambda x, y: y[0] * (np.inf if x[0] else 1), "exponential")
    values = px.paired([[0], [0], [0], [0], [1]], [[0], [700], [1e300], [-700], [1]], measure)
    np.testing.assert_allclose(values, [1, np.exp(-700), 0, np.exp(700), 0], rtol=1e-12)


def test_float32_conversion_stays_within_bounds():
    measure = px.to_similarity("angular", "complement")
    values = px.pairwise(np.float32([[1, 0], [-1, 0]]), measure=measure)
    assert values.dtype == np.float32 and values[0, 1] == 0


def test_converted_measure_fits_and_propagates_nan():
    table = {"age": [20, 30, 60, None], "town": ["Ayr", "Ely", None, "Ayr"]}
    fitted = px.to_similarity("gower", "complement").fit(table)
    assert fitted({"town": "Ayr", "age": 20}, {"age": 30, "town": "Ely"}) == 0.375
    assert np.isnan(px.pairwise(table, measure=fitted)[2, 3])
    assert fitted.fit({"age": [0, 100], "town": ["a", "b"]}) != fitted


def test_asymmetric_conversion_rejects_condensed_output():
    with pytest.raises(ValueError, match="symmetric"):
        px.pairwise(
            np.eye(3), None, px.to_dissimilarity(px.TverskySimilarity(1, 0)), condensed=True
        )


def compute_asymmetric_distance(x, y, n=3):
    total = 0.0
    for k in range(n):
        total += max(y[k] - x[k], 0.25 * (x[k] - y[k]))
    return total


def compute_asymmetric_matrix(A, B):
    differences = B - A[:, None]
    return np.maximum(differences, -0.25 * differences).sum(axis=2)


FUNCTIONS = {
    "python": lambda: compute_asymmetric_distance,
    "numba": lambda: numba.cfunc("f8(CPointer(f8), CPointer(f8), intp)")(
        compute_asymmetric_distance
    ),
    "ctypes": lambda: PROTOTYPE(compute_asymmetric_distance),
    "cffi": lambda: cffi.FFI().callback(
        "double(const double*, const double*, intptr_t)", compute_asymmetric_distance
    ),
    "scipy": lambda: LowLevelCallable(PROTOTYPE(compute_asymmetric_distance)),
}


@pytest.mark.parametrize("function_type", FUNCTIONS)
def test_asymmetric_custom_function_in_every_entry_point(function_type):
    measure = px.Custom(FUNCTIONS[function_type]())
    assert_entry_points_match(measure, compute_asymmetric_matrix)
    np.testing.assert_allclose(
        px.pairwise(Y, measure=measure.function), compute_asymmetric_matrix(Y, Y)
    )
    np.testing.assert_allclose(
        px.pairwise(X, measure=px.to_similarity(measure)), 1 / (1 + compute_asymmetric_matrix(X, X))
    )
    assert len({measure, copy.deepcopy(measure), px.Custom(measure.function)}) == 1
    with pytest.raises(ValueError, match="symmetric"):
        px.pairwise(X, measure=measure, condensed=True)


def test_low_level_callable_receives_user_data():
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, *PROTOTYPE._argtypes_, ctypes.c_void_p)
    function = prototype(lambda x, y, n, data: ctypes.cast(data, POINTER)[0] * (y[0] - x[0]))
    factor = ctypes.c_double(7)
    assert px.Custom(LowLevelCallable(function, ctypes.c_void_p(ctypes.addressof(factor))))(
        [1], [3]
    ) == pytest.approx(14)


def test_custom_kind_and_missing_options():
    assert_entry_points_match(
        px.Custom(compute_asymmetric_distance, kind="similarity"), compute_asymmetric_matrix
    )
    imputing_measure = px.Custom(cityblock, symmetric=True, missing="mean")
    values = px.pairwise([[0], [None], [4]], measure=imputing_measure, condensed=True)
    assert (
        values.tolist() == [2, 4, 2]
        and pickle.loads(pickle.dumps(imputing_measure)) == imputing_measure
    )


def test_callable_cannot_mutate_input_and_its_exceptions_propagate():
    def mutate_input_and_raise(x, y):
        x[:] = 0
        raise KeyError("mine")

    original = Y.copy()
    for call in (px.pairwise, px.paired, px.nearest):
        with pytest.raises(KeyError, match="mine"):
            call(Y, Y, mutate_input_and_raise, workers=2)
    np.testing.assert_array_equal(Y, original)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: px.to_similarity("cosine_similarity"), "is a similarity"),
        (lambda: px.to_similarity("euclidean", "complement"), "give bound="),
        (lambda: px.to_similarity("euclidean", "complement", bound=np.inf), "must be finite"),
        (lambda: px.to_similarity("euclidean", "exponential", offset=1), "no meaning"),
        (lambda: px.to_similarity("euclidean", scale=0), "scale"),
        (lambda: px.to_dissimilarity("cosine_similarity", "reciprocal"), "negative"),
        (lambda: px.to_dissimilarity(compute_asymmetric_distance), "Custom"),
        (lambda: px.Custom("euclidean", missing="mean"), "callable"),
        (lambda: px.Custom(compute_asymmetric_distance, symmetric="no"), "symmetric"),
        (lambda: px.Custom(compute_asymmetric_distance, weights=[1]), "weights"),
        (lambda: px.Custom(ctypes.CFUNCTYPE(ctypes.c_float, POINTER)(len)), "must be double f"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_custom_repr_contains_function_name():
    def excess(x, y):
        return max(y[0] - x[0], 0)

    assert repr(px.Custom(excess)) == "Custom(function='excess', symmetric=False)"
    assert "excess" in str(px.check_axioms(excess)).splitlines()[0]


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_complement_of_count_ratio_is_correctly_rounded(dtype):
    measure = px.to_dissimilarity("tanimoto_similarity")
    X = np.array([[1] * 10, [1] * 7 + [0] * 3], dtype)
    assert px.within(X, None, measure, threshold=0.3).values.tolist() == [0.3, 0.3]


@pytest.mark.kernels
@pytest.mark.parametrize("copies", [1, 30])
def test_callable_is_not_assumed_symmetric(copies):
    actual = px.pairwise([[0], [3]] * copies, None, lambda a, b: max(b[0] - a[0], 0))
    assert actual.tolist() == [[0, 3] * copies, [0, 0] * copies] * copies
