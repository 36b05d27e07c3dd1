"""Rows of int8 and uint8 are summed exactly, and an Index stores them without widening."""

import tracemalloc

import numpy as np
import pytest
from oracles import Expected, assert_same, select_nearest, select_within
from plans import Algorithm
from samples import REGISTRY, parametrize_cases

import proxim as px
from proxim._engine.cpu import HAS_INT8_KERNELS

pytestmark = pytest.mark.kernels
parametrize_int8_dtype = pytest.mark.parametrize("dtype", ["u1", "i1"])
INT8_MEASURE_NAMES = (
    "euclidean",
    "sq_euclidean",
    "manhattan",
    "inner_product",
    "cosine",
    "cosine_similarity",
)


def make_extreme_rows(rng, row_count, feature_count, dtype):
    info = np.iinfo(dtype)
    rows = rng.integers(info.min, info.max, (row_count, feature_count), dtype, endpoint=True)
    rows[0], rows[1], rows[2] = info.min, info.max, 0
    return rows


@parametrize_int8_dtype
@pytest.mark.parametrize("feature_count", [16, 23, 64, 131, 1500, 70_000])
def test_sums_are_exact(feature_count, dtype, rng, plans):
    X, Y = (make_extreme_rows(rng, row_count, feature_count, dtype) for row_count in (11, 53))
    x, y = X.astype(np.int64), Y.astype(np.int64)
    for name, exact in (
        ("inner_product", x @ y.T),
        ("sq_euclidean", [((row - y) ** 2).sum(axis=1) for row in x]),
        ("manhattan", [abs(row - y).sum(axis=1) for row in x]),
    ):
        assert_same(px.pairwise(X, Y, name), np.array(exact, float))
        assert_same(px.pairwise(X[1:2], Y, name), np.array(exact, float)[1:2])
        assert_same(px.paired(X, Y[:11], name), np.diagonal(exact).astype(float))
        assert (Algorithm.INT8_PACKING in plans.pop_used_algorithms()) == HAS_INT8_KERNELS


@parametrize_cases(REGISTRY)
@parametrize_int8_dtype
def test_every_measure_is_bit_identical_with_int8_packing(case, dtype, rng, plans):
    X, Y = (
        np.round(case.make_rows(rng, row_count, 19, "f8") * 3).clip(0, 127) for row_count in (9, 60)
    )
    if case.make_rows(rng, 200, 19, "f8").max() <= 1:
        X, Y = (X > 1).astype(float), (Y > 1).astype(float)
    if case.info.name == "aitchison":
        X, Y = X + 1, Y + 1
    measure = case.fit(Y)
    X, Y = X.astype(dtype), Y.astype(dtype)
    plans.force_algorithms(Algorithm(0))
    baseline = px.pairwise(X, Y, measure)
    plans.force_algorithms(Algorithm.INT8_PACKING)
    assert_same(px.pairwise(X, Y, measure), baseline)
    assert (
        Algorithm.INT8_PACKING in plans.pop_used_algorithms()
        or case.info.name not in INT8_MEASURE_NAMES
        or not HAS_INT8_KERNELS
    )


@parametrize_int8_dtype
@pytest.mark.parametrize("name", INT8_MEASURE_NAMES)
def test_every_option_and_layout(name, dtype, rng, plans):
    Y = make_extreme_rows(rng, 150, 141, dtype)
    Y[3], Y[4], Y[5], Y[6] = 127, 126, Y[7] // 4, Y[7] // 4 * 3  # nearly and exactly parallel
    Y[3:5, 0] -= 1
    X, measure = Y[:50].copy(), px.fit(name, Y)
    plans.force_algorithms(Algorithm(0))
    matrix, square = px.pairwise(X, Y, measure), px.pairwise(Y, None, measure)
    Expected(measure, X[:8].astype(float), Y[:8].astype(float)).check_values(matrix[:8, :8])
    threshold = select_nearest(matrix, measure, 3)[0][20, 2]
    for algorithms in (
        Algorithm(0),
        Algorithm.PREPACKED,
        Algorithm.PARALLEL_ON_X | Algorithm.PARALLEL_ON_Y,
        Algorithm.TRANSPOSED | Algorithm.MIRRORED,
    ):
        plans.force_algorithms(Algorithm.INT8_PACKING | algorithms)
        for rows in (
            Y,
            np.asfortranarray(Y),
            Y[::-1].copy()[::-1],
            np.repeat(Y, 2, axis=1)[:, ::2],
        ):
            assert_same(px.pairwise(X, rows, measure, workers=2), matrix)
            assert_same(px.pairwise(rows, None, measure), square)
            assert_same(px.nearest(X, rows, measure, k=3), select_nearest(matrix, measure, 3))
            actual = px.within(X, rows, measure, threshold=threshold)
            assert_same(actual, select_within(matrix, measure, threshold))
        assert (Algorithm.INT8_PACKING in plans.pop_used_algorithms()) == HAS_INT8_KERNELS


@pytest.mark.parametrize("bit_count", [1, 64, 100, 512, 1985, 4100])
def test_hamming_counts_are_exact(bit_count, rng, plans):
    rows = rng.random((130, bit_count)) < 0.5
    rows[0], rows[1] = False, True
    bits = px.Bits.pack(rows)
    expected = (rows[:, None] != rows).sum(axis=2).astype(float)
    measure = px.HammingCount()
    for algorithms in (Algorithm(0), Algorithm.PREPACKED, Algorithm.MIRRORED):
        plans.force_algorithms(Algorithm.INT8_PACKING | algorithms)
        assert_same(px.pairwise(bits, None, measure), expected)
        assert_same(px.pairwise(bits, None, "hamming"), expected / bit_count)
        assert_same(px.pairwise(bits[:1], bits, measure), expected[:1])
        assert_same(px.paired(bits[:65], bits[65:], measure), np.diagonal(expected, 65))
        actual = px.nearest(bits[:50], bits, measure, k=3)
        assert_same(actual, select_nearest(expected[:50], measure, 3))


def test_averages_match_float64(rng):
    Y = make_extreme_rows(rng, 600, 1030, "u1")
    expected = px.point_to_set(Y[:16].astype(float), Y.astype(float), how="average")
    assert_same(px.point_to_set(Y[:16], Y, how="average"), expected)


def test_signed_against_unsigned(rng):
    X, Y = make_extreme_rows(rng, 5, 40, "i1"), make_extreme_rows(rng, 9, 40, "u1")
    assert_same(px.pairwise(X, Y, "inner_product"), X.astype(float) @ Y.T.astype(float))


@pytest.mark.skipif(not HAS_INT8_KERNELS, reason="this instruction set has no int8 kernels")
def test_index_stores_rows_as_int8(rng, plans):
    Y = make_extreme_rows(rng, 20_000, 64, "u1")
    tracemalloc.start()
    index = px.Index(Y)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes < 1.2 * Y.nbytes
    for row_count, dtype, algorithm in (
        (40, "u1", Algorithm.INT8_PACKING),
        (40, "f8", Algorithm.SCALAR_QUANTIZER),
        (2, "u1", Algorithm.SCALAR_QUANTIZER),
    ):
        expected = select_nearest(px.pairwise(Y[:row_count], Y), index.measure, 3)
        plans.pop_used_algorithms()
        assert_same(index.nearest(Y[:row_count].astype(dtype), 3), expected)
        assert (
            plans.pop_used_algorithms() & (Algorithm.INT8_PACKING | Algorithm.SCALAR_QUANTIZER)
            == algorithm
        )
