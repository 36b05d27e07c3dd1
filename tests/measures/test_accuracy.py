"""Compares every measure with its oracle, through every entry point."""

import functools

import numpy as np
import pytest
from oracles import (
    FORMULAS,
    Expected,
    assert_same,
    check_entry_points,
)
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype

import proxim as px

pytestmark = pytest.mark.kernels

CONTINUOUS_DOMAINS = ("real", "mixed", "non-negative", "positive")
ROW_COUNTS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 47, 48, 49]
LARGE_SHAPES = [(383, 49), (9, 385), (479, 384), (481, 769), (480, 767), (5, 768), (961, 3)]
FEATURE_COUNTS = [
    1,
    2,
    3,
    4,
    7,
    8,
    9,
    15,
    16,
    17,
    33,
    63,
    64,
    65,
    127,
    128,
    129,
    257,
    4095,
    4096,
    4097,
]


def test_every_measure_has_an_oracle():
    assert set(FORMULAS) == {info.name for info in px.list_measures()}


@pytest.mark.parametrize("p", [1 + 1e-9, 1.2, 2.7, 5, 6, 7.9, 11.99, 12.01])
def test_minkowski_power_at_every_magnitude(p, rng):
    """Rows that differ in one feature are at exactly that difference, for every p."""
    significands = np.r_[1, np.nextafter(2, 0), rng.uniform(1, 2, 14)]
    exponents = np.r_[-1074, -1030:1023:7, -30:30]
    differences = np.ldexp(significands[:, None], exponents).reshape(-1, 1)
    measure = px.Minkowski(p)
    for rows in (differences, differences[abs(np.log2(differences[:, 0])) < 20]):
        actual = px.pairwise(np.zeros((5, 1)), rows, measure)
        np.testing.assert_allclose(actual, np.tile(rows.T, (5, 1)), rtol=1e-12, atol=0)
    assert measure([0.0, 3.0], [1.0, 3.0]) == 1
    check_entry_points(measure, rng.normal(size=(5, 9)), rng.normal(size=(6, 9)))


@parametrize_cases(CASES)
@parametrize_dtype
def test_weights_and_missing_policies_match_oracle(case, dtype, rng):
    reference = case.make_rows(rng, 40, 5, dtype)
    for weights in [None, [0.3, 0, 2, 7, 1]] if case.supports_weights else [None]:
        for missing in ["raise", *case.missing_policies]:
            measure = case.fit(reference, weights=weights, missing=missing)
            X, Y = (
                case.make_rows(rng, 3, 5, dtype, missing_rate=0.25 * (missing != "raise"))
                for _ in "XY"
            )
            if weights:
                X[:, 1] = [np.nan, np.inf, -1e30]
            if missing == "skip":
                X[2] = np.nan
            check_entry_points(measure, X, Y)


@parametrize_cases([case for case in REGISTRY if "skip" in case.missing_policies])
@parametrize_dtype
def test_few_incomplete_rows_change_no_other_pair(case, dtype, rng):
    X, Y = case.make_rows(rng, 21, 7, dtype), case.make_rows(rng, 230, 7, dtype)
    measure = case.fit(Y, missing="skip")
    expected = px.pairwise(X, Y, measure)
    rows, columns = [9], [47, 144, 229]
    X[rows, 0] = Y[columns, -1] = np.nan
    expected[rows] = px.pairwise(X[rows], Y, measure)
    expected[:, columns] = px.pairwise(X, Y[columns], measure)
    assert_same(px.pairwise(X, Y, measure), expected)


@parametrize_cases(CASES)
@parametrize_dtype
def test_row_counts_at_tile_and_block_boundaries(case, dtype, rng):
    """Build large matrices from a few repeated rows, so that the oracle evaluates few pairs."""
    pool = case.make_rows(rng, 30, 3, dtype)
    measure = case.fit(pool)
    pool = pool[:7]
    expected = Expected(measure, pool, pool)
    pool_matrix = px.pairwise(pool, pool, measure)
    expected.check_values(pool_matrix)
    for row_count, column_count in [
        *zip(ROW_COUNTS, rng.permutation(ROW_COUNTS), strict=True),
        *LARGE_SHAPES,
    ]:
        i, j = rng.integers(0, 7, row_count), rng.integers(0, 7, column_count)
        assert np.array_equal(
            px.pairwise(pool[i], pool[j], measure), pool_matrix[i][:, j], equal_nan=True
        )
        assert np.array_equal(px.paired(pool[i], pool[i[::-1]], measure), pool_matrix[i, i[::-1]])
        if row_count < 500:
            square = pool_matrix[i][:, i]
            assert np.array_equal(px.pairwise(pool[i], None, measure), square)
            if "symmetry" in measure.axioms:
                upper = square[~np.tri(row_count, dtype=bool)]
                assert np.array_equal(px.pairwise(pool[i], None, measure, condensed=True), upper)


@parametrize_cases([case for case in CASES if case.info.name != "mahalanobis"])
def test_feature_counts_at_simd_and_block_boundaries(case, rng):
    """Build long rows from a few repeated features, so that rounding errors accumulate."""
    pool, weights = case.make_rows(rng, 6, 5, "f4"), rng.random(5)
    for iteration, feature_count in enumerate(FEATURE_COUNTS):
        if feature_count > 1000 and case.info.domain == "mixed":
            continue  # fitting is slow per column, and Gower has no float32 kernel
        features = rng.integers(0, 5, feature_count)
        rows = np.ascontiguousarray(pool[:, features])
        measure = case.fit(
            rows, weights=weights[features] if case.supports_weights and iteration % 2 else None
        )
        if iteration % 3 == 0 and "skip" in case.missing_policies:
            measure = measure.fit(rows, missing="skip")
            rows[0, rng.integers(0, feature_count, feature_count // 4)] = np.nan
        float64_rows = rows.astype("f8")
        expected = Expected(measure, float64_rows[:1], float64_rows[1:3])
        expected.check_values(measure(float64_rows[0], float64_rows[1]), (0, 0))
        for data in (float64_rows, rows):
            expected.error_bounds *= 1 if data is float64_rows else 1e7
            matrix = px.pairwise(data[[0] * 9], data[1:3], measure)
            expected.check_values(matrix[-1:])
            assert_same(px.pairwise(data[:1], data[1:3], measure), matrix[:1])
            assert_same(px.paired(data[[0, 0]], data[1:3], measure), matrix[0])


@pytest.mark.parametrize("feature_count", [1, 2, 3, 4, 5, 8, 9, 17, 65, 129])
def test_mahalanobis_matches_oracle_for_each_feature_count(feature_count, rng):
    factor = rng.normal(size=(3 * feature_count, feature_count))
    measure = px.Mahalanobis(precision=factor.T @ factor)
    X = rng.normal(size=(3, feature_count))
    check_entry_points(measure, X[:1], X[1:])


def make_ill_conditioned_rows(pattern, rng, dtype):
    info = np.finfo(dtype)
    rows = rng.normal(size=(12, 4))
    draw_exponents = functools.partial(rng.integers, info.minexp, info.maxexp - 4)
    if pattern == "offset":
        rows += 1.7e9 if dtype == "f8" else 4096
    elif pattern == "near duplicates":
        rows = rows[0] * (1 + rows * info.eps * 10.0 ** rng.integers(0, 7, (12, 1)))
    elif pattern == "near opposites":
        rows = rows[0] * (1 + rows * info.eps * 100) * (-1) ** np.arange(12)[:, None]
    elif pattern == "huge":
        rows *= float(info.max) / 8
    elif pattern == "tiny":
        rows *= float(info.tiny) * 64
    elif pattern == "squares overflow":
        rows *= float(info.max) ** 0.5
    elif pattern == "squares underflow":
        rows *= float(info.tiny) ** 0.52
    elif pattern == "scales by row":
        rows = np.ldexp(rows, draw_exponents((12, 1)))
    elif pattern == "scales by feature":
        rows = np.ldexp(rows, draw_exponents(4))
    elif pattern == "zeros":
        rows = np.round(rows) * (np.arange(12) % 3 > 0)[:, None]
    return rows.astype(dtype)


ILL_CONDITIONED_PATTERNS = [
    "offset", "near duplicates", "near opposites", "huge", "tiny", "squares overflow",
    "squares underflow", "scales by row", "scales by feature", "zeros",
]  # fmt: skip


@parametrize_cases(CASES, *CONTINUOUS_DOMAINS)
@parametrize_dtype
def test_ill_conditioned_rows_match_oracle(case, dtype, rng):
    for iteration, pattern in enumerate(ILL_CONDITIONED_PATTERNS):
        rows = make_ill_conditioned_rows(pattern, rng, dtype)
        rows = np.abs(rows) if case.info.domain in ("non-negative", "positive") else rows
        rows[(rows == 0) & (case.fit(rows).domain == "positive")] = 1
        is_collinear = pattern in ("near duplicates", "near opposites", "scales by row")
        is_whitened = case.info.name == "mahalanobis" and is_collinear
        measure = case.fit(rng.normal(size=(12, 4)) if is_whitened else rows)
        check_entry_points(measure, rows[:2], rows[1:4])
        if "skip" in case.missing_policies and not case.supports_weights:
            rows[0, iteration % 4] = np.nan
            check_entry_points(case.fit(rows, missing="skip"), rows[:2], rows[2:4])
        if case.supports_weights:
            measure = case.fit(rows, weights=[0.5, 3, 0.01, 1], missing="skip")
            rows[0, iteration % 4] = np.nan
            check_entry_points(measure, rows[:2], rows[2:4])


@parametrize_cases([case for case in CASES if case.supports_weights])
@parametrize_dtype
def test_extreme_weights_match_oracle(case, dtype, rng):
    rows = case.make_rows(rng, 12, 4, dtype)
    rows[1, 0] = rows[0, 0]
    for exponents in [[300] * 4, [-300] * 4, [140, -140, 0, -140], [30, 0, -30, 0], [9, -9, 0, 0]]:
        weights = rng.uniform(1, 2, 4) * 10.0 ** np.array(exponents)
        check_entry_points(case.fit(rows, weights=weights), rows[:2], rows[1:4])


@pytest.mark.parametrize(
    ("measure", "x", "y"),
    [
        (px.Manhattan(weights=[1e-27, 1e20], missing="skip"), [2e-308, 0], [0, np.nan]),
        (px.Yule(weights=[1e-83, 1e-83, 1e-83, 1e131]), [1, 1, 0, 1], [0, 1, 1, 1]),
        (px.Correlation(weights=[1e-125, 2e-125, 1e31]), [0.3, 0.1, -8.7], [30.1, 0.1, -8.7]),
        (px.Correlation(weights=[1e-60, 2e-60, 3]), [-5e-33, 1e17, -9e18], [3e37, 1e17, -9e18]),
        (
            px.Correlation(weights=[2e30, 1e-30, 1.5], missing="skip"),
            [-0.4, -2, 1],
            [0.3, -0.4, np.nan],
        ),
        (
            px.Correlation(weights=[1e140, 1, 2], missing="skip"),
            [8e-27, -4e-27, -8e-27],
            [np.nan, 1, 0],
        ),
        (px.LogRange([2e154, 3e154], weights=[1e-101, 1e102]), [2e307, 0], [0, 0]),
        (px.Gower.fit([[0, 0], [5e154, 1]], weights=[1e-200, 1]), [2e154, np.nan], [0, 0]),
        (px.TanimotoDistance(), np.float32([-1.43e19]), np.float32([5.25e18])),
        (px.TanimotoDistance(), [-1.04e154], [3.82e153]),
    ],
    ids=str,
)
def test_intermediate_overflow_and_underflow_match_oracle(measure, x, y):
    check_entry_points(measure, np.array([x]), np.array([y]))


@parametrize_cases([case for case in REGISTRY if case.info.domain != "positive"])
def test_bits_and_small_integers_at_word_boundaries(case, rng):
    for feature_count in (1, 7, 8, 9, 63, 64, 65, 511, 513):
        if case.info.name == "mahalanobis" and feature_count > 9:
            break
        rows = rng.random((60 if feature_count < 10 else 5, feature_count)) < 0.4
        rows[0] = False
        measure, X, Y = case.fit(rows), rows[:2], rows[[0, 2, 3]]
        expected = Expected(measure, X.astype(int), Y.astype(int))
        for convert in (np.asarray, px.Bits.pack, np.uint8, np.int64):
            expected.check_values(px.pairwise(convert(X), convert(Y), measure))
            expected.check_values(measure(convert(X[1]), convert(Y[2])), (1, 2))


@parametrize_cases(REGISTRY, "symbols")
@pytest.mark.parametrize("span", [255, 256, 65535, 65536, 2**62])
def test_symbols_are_narrowed_without_collisions(case, span, rng):
    symbols = np.array([0, span, span // 2, span - 1, 1])
    for feature_count, shift in ((1, 0), (9, 0), (33, span // 2), (1025, 1), (2100, 0)):
        if span > 2**53 and feature_count > 33:
            break  # these symbols are re-encoded per column to a dtype tested above
        X, Y = rng.choice(symbols - shift, (2, 2, feature_count))
        check_entry_points(case.fit(X), X, Y)


@parametrize_cases(CASES)
@parametrize_dtype
def test_symmetry_and_zero_self_distance_are_exact(case, dtype, rng):
    X = case.make_rows(rng, 70, 13, dtype)
    X[35:] = X[:35]
    for weights in [None, rng.random(13)] if case.supports_weights else [None]:
        measure = case.fit(X, weights=weights)
        matrix = px.pairwise(X, None, measure)
        if "symmetry" in measure.axioms:
            assert_same(matrix, matrix.T)
            assert_same(px.pairwise(X, X.copy(), measure), matrix)
        if "self" in measure.axioms and measure.kind == "dissimilarity":
            assert not np.diag(matrix).any()
            assert not np.diag(matrix, 35).any()
            assert not any(measure(x, x.copy()) for x in X)


@pytest.mark.parametrize("convert", [np.asarray, np.float64, np.float32, np.uint8, px.Bits.pack])
@pytest.mark.parametrize(
    ("name", "threshold"),
    [
        ("jaccard", 0.3), ("tanimoto_distance", 0.3), ("tanimoto_similarity", 0.7),
        ("hamming", 0.3), ("matching_similarity", 0.7), ("discrete_tanimoto_distance", 0.3),
        ("discrete_tanimoto_similarity", 0.7), ("tversky_similarity", 0.7), ("russell_rao", 0.3),
    ],
)  # fmt: skip
def test_count_ratios_are_correctly_rounded(name, threshold, convert):
    X, Y = convert(np.ones((1, 10), bool)), convert(np.arange(10)[None] < 7)
    actual = px.within(X, Y, name, threshold=threshold).values
    assert actual.tolist() == [actual.dtype.type(threshold)]


@pytest.mark.parametrize("feature_count", [1024, 2048, 4160, 16384, 16448])
def test_sparse_fingerprints_match_set_sizes(feature_count, rng):
    """Cover both kernels: sparse tiles skip zero words, and dense tiles use the microkernel."""
    X = rng.random((43, feature_count)) < np.repeat([0.01, 0.5, 0.002, 0], [16, 8, 15, 4])[:, None]
    Y = rng.random((155, feature_count)) < 0.3
    X[0, -1] = Y[:, -1] = True
    intersection_sizes = X.astype(float) @ Y.T
    union_sizes = X.sum(axis=1)[:, None] + Y.sum(axis=1) - intersection_sizes
    assert_same(
        px.pairwise(px.Bits.pack(X), px.Bits.pack(Y), "tanimoto_similarity"),
        intersection_sizes / union_sizes,
    )
    assert_same(px.pairwise(px.Bits.pack(X), px.Bits.pack(Y), "inner_product"), intersection_sizes)


FALLBACK_MEASURES = [
    ("cosine", {}), ("cosine_similarity", {}), ("correlation", {}), ("angular", {}),
    ("jensen_shannon", {}), ("minkowski", {"p": 9}), ("minkowski", {"p": 77.5}),
    ("minkowski", {"p": 300}), ("minkowski", {"p": 40.1}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "parameters"), FALLBACK_MEASURES, ids=str)
@pytest.mark.parametrize("feature_count", [2, 5, 131])
@parametrize_dtype
def test_fallback_results_are_independent_of_other_pairs(
    name, parameters, feature_count, dtype, rng
):
    case = next(case for case in REGISTRY if case.info.name == name)._replace(parameters=parameters)
    base = rng.integers(1, 99, feature_count).astype(float)
    pool = [
        base,
        3 * base,
        base + 1e-3 * rng.random(feature_count),
        0 * base,
        0 * base + 7,
        1e30 * base,
    ]
    pool = np.array(
        [*pool, base, 0 * base, rng.random(feature_count), rng.random(feature_count)], dtype
    )
    pool[6:8, 0] = pool[8, ::2] = pool[9, 1::2] = np.nan
    for missing, row_count in (("raise", 6), ("skip", 10)):
        weights = (
            rng.random(feature_count) if case.supports_weights and feature_count == 5 else None
        )
        measure, rows = case.fit(pool[:6], missing=missing, weights=weights), pool[:row_count]
        single_pair_matrix = np.block(
            [[px.pairwise(x[None], y[None], measure) for y in rows] for x in rows]
        )
        Expected(measure, rows, rows).check_values(single_pair_matrix)
        assert_same(single_pair_matrix, single_pair_matrix.T)
        if name in ("cosine", "jensen_shannon"):
            assert single_pair_matrix[0, 1] == 0
        i, j = rng.integers(0, row_count, (2, 53))
        assert_same(px.pairwise(rows[i], rows[j], measure), single_pair_matrix[i][:, j])
        assert_same(px.paired(rows[i], rows[j], measure), single_pair_matrix[i, j])


@pytest.mark.parametrize("name", ["cosine", "correlation", "angular", "jensen_shannon"])
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_non_finite_value_paired_with_zero_row_is_rejected(name, invalid_value):
    zero, rows = np.zeros((1, 40)), np.zeros((2, 40))
    rows[1, 7] = invalid_value
    for call in (px.pairwise, px.paired):
        for X, Y in ((zero, rows[1:]), (rows[1:], zero), (rows, rows[::-1])):
            with pytest.raises(ValueError, match="column 7"):
                call(X, Y, name)


@parametrize_dtype
def test_canberra_is_exact_for_representable_quotients(dtype, rng):
    """Check that multiplying by a reciprocal instead of dividing does not change the result."""
    info = np.finfo(dtype)
    for scale in (1, info.tiny, info.smallest_subnormal, 2.0 ** (info.maxexp - 12)):
        x = (rng.integers(1, 1000, (30, 9)) * scale).astype(dtype)
        assert (px.paired(x, 3 * x, "canberra") == 4.5).all()
        assert (px.pairwise(x, 0 * x, "canberra") == 9).all()


@parametrize_cases(REGISTRY, "real", "symbols")
@parametrize_dtype
@pytest.mark.parametrize("order", "CF")
def test_small_query_batches_match_full_tiles_exactly(case, dtype, order, rng):
    """Cover the unpacked kernels, which revert to packing if a pair needs the fallback."""
    for row_count, feature_count in (
        (8, 4),
        (17, 8),
        (45, 13),
        (401, 3),
        (790, 19),
        (33, 131),
        (70, 257),
    ):
        X, Y = (
            case.make_rows(rng, 9, feature_count, dtype),
            case.make_rows(rng, row_count, feature_count, dtype),
        )
        weights = rng.random(feature_count) if case.supports_weights and row_count % 2 else None
        measure = case.fit(
            case.make_rows(rng, 2 * feature_count + 9, feature_count), weights=weights
        )
        Y[-1] = X[0] if feature_count in (13, 19) else Y[-1]
        matrix, Y = px.pairwise(X, Y, measure), np.asarray(Y, order=order)
        for query_count in (1, 3):
            assert_same(
                px.pairwise(np.asarray(X[:query_count], order=order), Y, measure),
                matrix[:query_count],
            )
        i = rng.integers(0, 9, row_count)
        paired_rows = np.asarray(X[i], order=order)
        assert_same(px.paired(paired_rows, Y, measure), matrix[i, np.arange(row_count)])
        for invalid_value in (np.nan, np.inf):
            Y[row_count // 2, -1] = invalid_value
            with pytest.raises(
                ValueError, match=f"row {row_count // 2}, column {feature_count - 1}"
            ):
                px.pairwise(X[:1], Y, measure)
            with pytest.raises(
                ValueError, match=f"row {row_count // 2}, column {feature_count - 1}"
            ):
                px.paired(Y, paired_rows, measure)


@pytest.mark.parametrize("dtype", ["f4", "i8", "u1", "u2", "?"])
@pytest.mark.parametrize("order", "CF")
def test_other_dtypes_match_float64(dtype, order, rng):
    for row_count, feature_count in ((500, 1), (401, 3), (50, 19), (41, 300)):
        Y = np.asarray(
            rng.integers(0, 2 if dtype == "?" else 200, (row_count, feature_count)), dtype, order
        )
        X = rng.random((5, feature_count))
        if dtype == "i8":
            Y[row_count // 2, 0] = 2**60
        assert_same(px.pairwise(X, Y), px.pairwise(X, Y.astype(float)))
        if dtype == "i8":
            Y[row_count // 2, 0] += 1
            with pytest.raises(ValueError, match="exactly"):
                px.pairwise(X, Y)


@pytest.mark.parametrize("name", ["euclidean", "cosine", "tanimoto_distance"])
def test_single_pair_is_independent_of_memory_alignment(name, rng):
    measure = next(case for case in REGISTRY if case.info.name == name).info.measure()
    for feature_count in (5, 33, 39, 40, 47, 48, 57, 128, 1023, 1024, 1025):
        x, y = rng.normal(size=(2, feature_count))
        values = {measure(x.repeat(2)[::2], y), measure(y, x)}
        for offset in range(8):
            buffer = np.full(2 * feature_count + 16, np.nan)
            buffer[offset : offset + feature_count], buffer[-feature_count:] = x, y
            values.add(measure(buffer[offset : offset + feature_count], buffer[-feature_count:]))
        assert len(values) == 1
        Expected(measure, [x], [y]).check_values(values.pop(), (0, 0))


@pytest.mark.kernels
@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_near_parallel_float32_rows_keep_relative_accuracy(name, rng):
    X = (rng.random((60, 5)) + 4096 * np.arange(1, 6)).astype("f4")
    float64_rows = X.astype(float) - (
        X.astype(float).mean(axis=1, keepdims=True) if name != "cosine" else 0
    )
    unit_vectors = float64_rows / np.linalg.norm(float64_rows, axis=1, keepdims=True)
    expected = ((unit_vectors[:, None] - unit_vectors) ** 2).sum(axis=2) / 2
    np.testing.assert_allclose(px.pairwise(X, None, name), expected, rtol=1e-5)


@pytest.mark.kernels
@parametrize_dtype
@parametrize_cases(REGISTRY, "real")
def test_missing_value_in_another_row_does_not_affect_huge_pairs(case, dtype):
    X = (np.array([[0.05, 0.9, 0.8], [0.5, np.nan, 0.1]]) * np.finfo(dtype).max).astype(dtype)
    Y = np.array([[1, 2, 4], [2, 1, 3], [5, 3, 1], [4, 4, 4]], dtype)
    measure = case.fit(Y, missing=case.missing_policies[0])
    np.testing.assert_allclose(
        px.pairwise(X, Y, measure)[0], px.pairwise(X[:1], Y, measure)[0], rtol=1e-5
    )


@pytest.mark.kernels
def test_every_float16_is_read_exactly():
    float16_values = np.arange(1 << 16, dtype=np.uint16).view("f2")
    rows = float16_values[np.isfinite(float16_values)].reshape(-1, 62)
    actual = px.pairwise(rows, np.eye(62, dtype="f2"), "inner_product")
    np.testing.assert_array_equal(actual, rows.astype("f4"))
    for invalid_value in (np.inf, np.nan):
        rows[70, 3] = invalid_value
        with pytest.raises(ValueError, match="row 70, column 3"):
            px.pairwise(rows, rows[:50], "inner_product")
