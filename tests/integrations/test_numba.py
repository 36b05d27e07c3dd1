"""Tests measures called from Numba. test_capi.py tests the same C functions for every measure."""

import gc
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.spatial.distance import cdist

import proxim as px

numba = pytest.importorskip("numba")

from proxim.numba import Rows, pair_function, pairwise_function  # noqa: E402

WEIGHTS = [1, 0, 2.5, 3]
MEASURE = px.Minkowski(p=3, weights=WEIGHTS)


def test_njit_code_calls_a_measure_in_parallel(rng):
    distance = pair_function(px.Minkowski(p=3, weights=WEIGHTS), errors="nan")

    @numba.njit(parallel=True)
    def compute_distances_to_first_row(X):
        out = np.empty(len(X))
        for i in numba.prange(len(X)):
            out[i] = distance(X[i], X[0])
        return out

    X = rng.random((500, 4))
    X[[3, 499], 0] = np.nan
    gc.collect()
    assert np.isnan(distance(X[0], X[1, :3]))
    assert_allclose(
        compute_distances_to_first_row(X),
        cdist(X, X[:1], "minkowski", p=3, w=WEIGHTS)[:, 0],
        rtol=1e-12,
    )


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F")])
def test_dtypes_and_layouts(rng, dtype, order):
    X, Y = (rng.random((row_count, 4)).astype(dtype, order) for row_count in (7, 60))
    values = pairwise_function(MEASURE)(X, Y)
    assert_array_equal(values, px.pairwise(X, Y, MEASURE), strict=True)
    assert pair_function(MEASURE)(X[1], Y[2]) == MEASURE(X[1], Y[2])


def test_packed_bits(rng):
    booleans = rng.random((20, 77)) < 0.4
    packed, expected = np.packbits(booleans, axis=1), cdist(booleans, booleans, "hamming")
    distance = pair_function("hamming", n_bits=77)
    assert distance(packed[0], packed[1]) == expected[0, 1]
    assert_array_equal(pairwise_function("hamming", n_bits=77)(packed, packed), expected)
    with pytest.raises(ValueError, match="n_bits"):
        distance(packed[0, :5], packed[1, :5])


def test_invalid_input_raises():
    distance, x = pair_function(MEASURE), np.ones(4)
    with pytest.raises(ValueError, match="differ in length"):
        distance(x, x[:3])
    with pytest.raises(ValueError, match="not as many as the measure"):
        distance(x[:3], x[:3])
    with pytest.raises(ValueError, match="a missing value"):
        distance(x, x * np.nan)
    with pytest.raises(numba.TypingError, match="both float64 arrays or both float32"):
        distance(x, x.astype(int))
    with pytest.raises(ValueError, match=r"Mahalanobis\.fit"):
        pair_function("mahalanobis")


@numba.njit
def call_all_methods(rows, other, row_indices):
    return (
        (len(rows), rows.width, rows.is_similarity, rows.is_symmetric),
        rows.pair(1, 2),
        rows.block(row_indices, reference=other),
        rows.nearest(2),
        rows.take(row_indices).nearest(1, other),
        rows.within(0.4),
        rows.point_to_set(None, row_indices, "average"),
        rows.set_to_set(row_indices, None, "max", other),
        rows.medoid(),
    )


@numba.njit
def make_centers(rows, points):
    return rows.like(points)


@numba.njit
def compute_first_row_pair(rows, j):
    return rows.pair(0, j)


def test_rows_as_njit_argument(rng):
    row_indices = np.array([7, 2, 30])
    towns = {"town": rng.choice(["Ayr", "Ely"], 50), "age": rng.random(50)}
    for X, name in [(rng.random((50, 4)), MEASURE), (towns, "gower")]:
        measure, X = px.fit(name, X), pd.DataFrame(X)
        Y, subset = X.iloc[40:], X.iloc[row_indices]
        neighbors = px.within(X, measure=measure, threshold=0.4)
        expected = (
            (50, X.shape[1], False, True),
            px.pairwise(X, measure=measure)[1, 2],
            px.pairwise(subset, Y, measure),
            tuple(px.nearest(X, measure=measure, k=2)),
            tuple(px.nearest(subset, Y, measure)),
            (neighbors.indptr, neighbors.indices, neighbors.values),
            px.point_to_set(X, subset, measure, how="average"),
            px.set_to_set(subset, Y, measure, how="max"),
            px.center(X, measure, how="medoid").index,
        )
        assert_equal(call_all_methods(Rows(X, measure), Rows(Y, measure), row_indices), expected)
    assert numba.config.DISABLE_JIT or len(call_all_methods.signatures) == 1


def test_lifetime_of_rows_created_in_compiled_code(rng):
    X, measure = rng.random((9, 4)), px.Manhattan(weights=WEIGHTS)
    compiled_measure = weakref.ref(measure._compiled)
    centers = make_centers(Rows(X, measure), X[::2])
    del measure
    gc.collect()
    assert_allclose(
        compute_first_row_pair(centers, 1), cdist(X, X, "cityblock", w=WEIGHTS)[0, 2], rtol=1e-12
    )
    del centers
    gc.collect()
    assert compiled_measure() is None


def test_rows_in_parallel(rng):
    @numba.njit(parallel=True)
    def find_nearest_indices(rows, reference):
        out = np.empty(len(rows), np.int64)
        for i in numba.prange(len(rows)):
            out[i] = rows.take(np.full(1, i)).nearest(1, reference)[1][0, 0]
        return out

    X, Y = rng.random((200, 2)), rng.random((3000, 2))
    assert_array_equal(find_nearest_indices(Rows(X), Rows(Y)), cdist(X, Y).argmin(axis=1))


def test_invalid_input_to_rows_raises():
    rows = Rows(np.eye(3))
    with pytest.raises(ValueError, match="out of range"):
        compute_first_row_pair(rows, 3)
    with pytest.raises((TypeError, numba.TypingError), match="an integer"):
        compute_first_row_pair(rows, 1.0)
    with pytest.raises(ZeroDivisionError):
        compute_first_row_pair(Rows(np.eye(3), lambda x, y: 1 // 0), 1)
    with pytest.raises(ValueError, match="X at row 0, column 1"):
        Rows([[0, np.nan]])
    with pytest.raises(ValueError, match="how must be"):
        rows.set_to_set(None, None, "median")
    with pytest.raises(TypeError, match="anew"):
        pickle.dumps(rows)
    for call, message in [
        (lambda: rows.take(np.ones(3, bool)), "vector of integers"),
        (lambda: rows.nearest(1, np.eye(3)), "must be Rows"),
        (lambda: rows.like(np.ones(3)), "float32 matrix"),
    ]:
        with pytest.raises(numba.TypingError, match=message):
            call()


def test_module_passes_with_jit_disabled():
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        __file__,
        "-k",
        "not jit_disabled and not cached",
    ]
    process = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout


def test_compiled_code_on_rows_is_cached(tmp_path):
    script = tmp_path / "cached.py"
    script.write_text("""
import numba, numpy as np
from proxim.numba import Rows

@numba.njit(cache=True)
def compute_last_pair(rows):
    return rows.take(np.array([1, 2])).pair(0, 1)

print(compute_last_pair(Rows([[0], [1], [5]])), len(compute_last_pair.stats.cache_hits))
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for cache_hits in "01":
        output = subprocess.check_output([sys.executable, script], env=environment, text=True)
        assert output.split() == ["4.0", cache_hits]


@pytest.mark.parametrize("nogil", [False, True])
def test_try_catches_exception_from_python_measure(nogil):
    def compare_rows(x, y):
        if y[0] < 0:
            raise KeyError(y[0])
        return abs(x[0] - y[0])

    @numba.njit(nogil=nogil)
    def compute_pair_with_fallback(rows, index, fallback_index):
        try:
            return rows.pair(0, index)
        except Exception:
            pass
        return rows.pair(0, fallback_index)

    rows = Rows([[0.0], [-1.0], [-2.0], [3.0]], px.Custom(compare_rows, kind="dissimilarity"))
    assert compute_pair_with_fallback(rows, 1, 3) == 3
    with pytest.raises(KeyError) as raised:
        compute_pair_with_fallback(rows, 1, 2)
    assert raised.value.args == (-2,) and raised.traceback[-1].name == "compare_rows"
    assert compute_pair_with_fallback(rows, 3, 1) == 3


@pytest.mark.parametrize("compiles", [False, True])
def test_sums_counts_and_masks_match_python(compiles, rng):
    def search(rows, thresholds, mask, weights):
        return (
            rows.nearest(2, None, thresholds, mask)[1],
            rows.within(0.4, None, mask)[1],
            rows.count_within(thresholds, rows, weights[:, 0], mask),
            rows.sum_pairwise(weights),
            rows.sum_pairwise(),
        )

    X, thresholds, weights = rng.random((40, 2)), rng.random(40), rng.random((40, 3))
    mask, search = rng.random(40) < 0.6, numba.njit(search) if compiles else search
    expected = (
        px.nearest(X, k=2, threshold=thresholds, mask=mask).indices,
        px.within(X, threshold=0.4, mask=mask).indices,
        px.count_within(X, X, threshold=thresholds, sample_weight=weights[:, 0], mask=mask),
        px.sum_pairwise(X, sample_weight=weights),
        px.sum_pairwise(X),
    )
    for actual, values in zip(search(Rows(X), thresholds, mask, weights), expected, strict=True):
        np.testing.assert_array_equal(actual, values, strict=True)
    for arguments, message in [
        ((thresholds[:1], mask, weights), "one per query"),
        ((thresholds, mask[1:], weights), "one boolean per reference row"),
        ((thresholds, mask, -weights), "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            search(Rows(X), *arguments)
