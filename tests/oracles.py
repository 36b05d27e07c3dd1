"""High-precision reference implementations of every measure and of the searches.

In the formulas, `f` is the result of `extract_features` for one pair of rows, and `m` is the
measure. The formulas read only the public parameters of `m`.
"""

import functools
import itertools
import math
from collections import Counter
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest

import proxim as px

mp = mpmath.mp.clone()
mp.prec = 200
MEASURE_NAMES = {info.measure: info.name for info in px.list_measures()}
TOLERANCE = {np.dtype("f8"): 1e-12, np.dtype("f4"): 1e-5}


def safe_divide(numerator, denominator, zero_over_zero=0):
    return (
        numerator / denominator if denominator else mp.inf if numerator else mp.mpf(zero_over_zero)
    )


def sum_terms(f, term):
    return mp.fsum(w * term(x, y) for w, x, y in zip(f.w, f.x, f.y, strict=True))


def average_terms(f, term):
    return sum_terms(f, term) / mp.fsum(f.w)


def wrap_periodic_features(f):
    """Return the features `f` with differences under the minimum-image convention."""
    with mp.workprec(2400):
        differences = [abs(x - y) for x, y in zip(f.x, f.y, strict=True)]
        differences = [
            min(d % p, p - d % p) if p else d for d, p in zip(differences, f.scales, strict=True)
        ]
    return SimpleNamespace(
        w=f.w, unscaled_weights=f.unscaled_weights, x=differences, y=[0] * len(differences)
    )


def compute_minkowski(f, p):
    f = wrap_periodic_features(f) if getattr(f, "has_periods", False) else f
    if math.isinf(p):
        return max(w * abs(x - y) for w, x, y in zip(f.unscaled_weights, f.x, f.y, strict=True))
    return sum_terms(f, lambda x, y: abs(x - y) ** p) ** (1 / mp.mpf(p))


def compute_inner_product(f):
    return sum_terms(f, lambda x, y: x * y)


def compute_norms(f):
    return mp.sqrt(sum_terms(f, lambda x, y: x * x)), mp.sqrt(sum_terms(f, lambda x, y: y * y))


def compute_cosine(f):
    a, b = compute_norms(f)
    return compute_inner_product(f) / (a * b) if a and b else mp.nan


def compute_pearson(f):
    if len(set(f.x)) == 1 or len(set(f.y)) == 1:
        return mp.nan
    with mp.workprec(2400):  # a deviation from the mean can be as small as the minimum weight
        a, b = average_terms(f, lambda x, y: x), average_terms(f, lambda x, y: y)
        x, y = [x - a for x in f.x], [y - b for y in f.y]
    return compute_cosine(SimpleNamespace(w=f.w, x=x, y=y))


def compute_tanimoto(f):
    return safe_divide(
        compute_inner_product(f), sum_terms(f, lambda x, y: x * x + y * y - x * y), zero_over_zero=1
    )


def compute_relative_euclidean(f):
    return safe_divide(compute_minkowski(f, 2), sum(compute_norms(f)))


def compute_relative_difference(x, y):
    return safe_divide(abs(x - y), abs(x) + abs(y))


def compute_jensen_shannon(f):
    a, b = sum_terms(f, lambda x, y: x), sum_terms(f, lambda x, y: y)
    if not a or not b:
        return mp.nan

    def compute_term(p, q):
        return p * mp.log(2 * p / (p + q)) if p else 0

    return mp.sqrt(
        abs(sum_terms(f, lambda x, y: compute_term(x / a, y / b) + compute_term(y / b, x / a))) / 2
    )


def compute_ruzicka(f):
    return safe_divide(sum_terms(f, min), sum_terms(f, max), zero_over_zero=1)


def make_distribution_oracle(formula):
    """Return an oracle that applies `formula` to both rows normalized to sum to 1.

    It uses extra precision, because two probabilities can differ in any digit.
    """

    def evaluate_formula(f, m):
        with mp.workprec(2400):
            a, b = sum_terms(f, lambda x, y: x), sum_terms(f, lambda x, y: y)
            if not a or not b:
                return mp.nan
            rows = [[mp.mpf(v) / s for v in row] for row, s in zip(f.rows, (a, b), strict=True)]
            x, y = [x / a for x in f.x], [y / b for y in f.y]
            return formula(SimpleNamespace(w=f.w, x=x, y=y, rows=rows))

    return evaluate_formula


def compute_kullback_leibler(f):
    return sum_terms(f, lambda p, q: p and (p * mp.log(p / q) if q else mp.inf))


def compute_wasserstein(f):
    return mp.fsum(map(abs, itertools.accumulate(p - q for p, q in zip(*f.rows, strict=True))))


def compute_aitchison(f, m):
    with mp.workprec(2400):
        logs = [
            mp.log((x + m.pseudocount) / (y + m.pseudocount)) for x, y in zip(f.x, f.y, strict=True)
        ]
        mean_log_ratio = mp.fdot(f.w, logs) / mp.fsum(f.w)
        return mp.sqrt(mp.fdot(f.w, [(value - mean_log_ratio) ** 2 for value in logs]))


def compute_spearman(f):
    def compute_ranks(row):
        pairs = list(zip(f.w, row, strict=True))
        return [mp.fsum(w * ((v < x) + (v == x) / 2) for w, v in pairs) for x in row]

    return compute_pearson(SimpleNamespace(w=f.w, x=compute_ranks(f.x), y=compute_ranks(f.y)))


def compute_great_circle(f, m):
    if f.shared_count < 2:
        return mp.nan
    with mp.workprec(2400):
        unit = mp.pi / 180 if m.angles == "degrees" else 1
        (a, b), (c, d) = ([mp.mpf(angle) * unit for angle in row] for row in f.rows)
        haversine = mp.sin((a - c) / 2) ** 2 + mp.cos(a) * mp.cos(c) * mp.sin((b - d) / 2) ** 2
        return 2 * m.radius * mp.re(mp.asin(mp.sqrt(haversine)))


def scale_differences(f):
    """Return (weight, difference / scale) per feature; the quotient is 0 if the scale is 0."""
    extract_features = zip(f.w, f.x, f.y, f.scales, strict=True)
    return [(w, abs(x - y) / scale if scale else 0) for w, x, y, scale in extract_features]


def compute_log_range(f, m):
    max_difference = 1 if m.clip else mp.inf
    mean_difference = mp.fsum(
        w * min(max_difference, difference) for w, difference in scale_differences(f)
    ) / mp.fsum(f.w)
    complement = mp.fsum(
        w * (1 - min(max_difference, difference)) for w, difference in scale_differences(f)
    ) / mp.fsum(f.w)
    if complement < 0:
        return mp.nan
    return -(mp.log1p(-mean_difference) if mean_difference < 0.5 else mp.log(complement)) / mp.log(
        10
    )


def compute_gower(f, m):
    numerator = denominator = 0
    max_difference = 1 if m.clip else mp.inf
    for w, x, y, (kind, value_range, *_) in zip(f.w, f.x, f.y, f.scales, strict=True):
        numerator += w * (
            min(max_difference, abs(x - y) / value_range)
            if kind == "numeric" and value_range
            else x != y
        )
        denominator += w * (kind != "presence" or bool(x or y))
    return safe_divide(numerator, denominator)


@functools.cache
def compute_precision(m):
    if m.precision is not None:
        return mp.matrix(m.precision.tolist()).tolist()
    with mp.workprec(5000):  # feature scales can span the float64 exponent range
        return (compute_covariance(m) ** -1).tolist()


def compute_covariance(m):
    units = mp.diag([1] * len(m.covariance) if m.units is None else m.units.tolist())
    return units * mp.matrix(m.covariance.tolist()) * units


def compute_mahalanobis(f, m):
    difference = [mp.mpf(x) - y for x, y in zip(*f.rows, strict=True)]
    return mp.sqrt(mp.fdot(difference, [mp.fdot(row, difference) for row in compute_precision(m)]))


def is_unequal(x, y):
    return x != y


def compute_discrete_tanimoto(f):
    return safe_divide(sum_terms(f, is_unequal), sum_terms(f, lambda x, y: x != 0 or y != 0))


def make_binary_oracle(formula):
    """Return an oracle that calls `formula(m, a, b, c, d)` on the weighted contingency table.

    The features in `a` are set in both rows, in `b` only in x, in `c` only in y, and in `d` in
    neither.
    """

    def evaluate_formula(f, m):
        cells = ((1, 1), (1, 0), (0, 1), (0, 0))
        return formula(m, *(sum_terms(f, lambda *xy, cell=cell: xy == cell) for cell in cells))

    return evaluate_formula


def compute_fuzzy_similarity(f, m):
    return sum_terms(f, lambda x, y: max(min(1 - x, 1 - y), min(x, y)) ** m.q) ** (1 / mp.mpf(m.q))


FORMULAS = {
    "minkowski": lambda f, m: compute_minkowski(f, m.p),
    "manhattan": lambda f, m: compute_minkowski(f, 1),
    "euclidean": lambda f, m: compute_minkowski(f, 2),
    "sq_euclidean": lambda f, m: compute_minkowski(f, 2) ** 2,
    "chebyshev": lambda f, m: compute_minkowski(f, math.inf),
    "standardized_euclidean": lambda f, m: mp.sqrt(
        mp.fsum(w * difference**2 for w, difference in scale_differences(f))
    ),
    "mahalanobis": compute_mahalanobis,
    "log_range": compute_log_range,
    "clark": lambda f, m: mp.sqrt(
        average_terms(f, lambda x, y: compute_relative_difference(x, y) ** 2)
    ),
    "canberra": lambda f, m: sum_terms(f, compute_relative_difference),
    "bray_curtis": lambda f, m: safe_divide(
        compute_minkowski(f, 1), sum_terms(f, lambda x, y: abs(x + y))
    ),
    "jensen_shannon": lambda f, m: compute_jensen_shannon(f),
    "ruzicka": lambda f, m: 1 - compute_ruzicka(f),
    "ruzicka_similarity": lambda f, m: compute_ruzicka(f),
    "chi_square": lambda f, m: sum_terms(f, lambda x, y: safe_divide((x - y) ** 2, x + y)),
    "hellinger": make_distribution_oracle(
        lambda f: mp.sqrt(sum_terms(f, lambda p, q: (p**0.5 - q**0.5) ** 2) / 2)
    ),
    "kullback_leibler": make_distribution_oracle(compute_kullback_leibler),
    "wasserstein": make_distribution_oracle(compute_wasserstein),
    "aitchison": compute_aitchison,
    "spearman": lambda f, m: 1 - compute_spearman(f),
    "spearman_similarity": lambda f, m: compute_spearman(f),
    "great_circle": compute_great_circle,
    "jaccard_similarity": make_binary_oracle(lambda m, a, b, c, d: safe_divide(a, a + b + c, 1)),
    "dice_similarity": make_binary_oracle(
        lambda m, a, b, c, d: safe_divide(2 * a, 2 * a + b + c, 1)
    ),
    "inner_product": lambda f, m: compute_inner_product(f),
    "cosine_similarity": lambda f, m: compute_cosine(f),
    "cosine": lambda f, m: 1 - compute_cosine(f),
    "angular": lambda f, m: mp.re(mp.acos(compute_cosine(f))),
    "pearson_similarity": lambda f, m: compute_pearson(f),
    "correlation": lambda f, m: 1 - compute_pearson(f),
    "tanimoto_similarity": lambda f, m: compute_tanimoto(f),
    "tanimoto_distance": lambda f, m: 1 - compute_tanimoto(f),
    "relative_euclidean": lambda f, m: compute_relative_euclidean(f),
    "relative_euclidean_similarity": lambda f, m: 1 - compute_relative_euclidean(f),
    "hamming": lambda f, m: average_terms(f, is_unequal),
    "hamming_count": lambda f, m: sum_terms(f, is_unequal),
    "matching_similarity": lambda f, m: 1 - average_terms(f, is_unequal),
    "discrete_tanimoto_distance": lambda f, m: compute_discrete_tanimoto(f),
    "discrete_tanimoto_similarity": lambda f, m: 1 - compute_discrete_tanimoto(f),
    "jaccard": make_binary_oracle(lambda m, a, b, c, d: safe_divide(b + c, a + b + c)),
    "dice": make_binary_oracle(lambda m, a, b, c, d: safe_divide(b + c, 2 * a + b + c)),
    "rogers_tanimoto": make_binary_oracle(
        lambda m, a, b, c, d: safe_divide(2 * (b + c), a + d + 2 * (b + c))
    ),
    "russell_rao": make_binary_oracle(lambda m, a, b, c, d: safe_divide(b + c + d, a + b + c + d)),
    "sokal_sneath": make_binary_oracle(
        lambda m, a, b, c, d: safe_divide(2 * (b + c), a + 2 * (b + c))
    ),
    "yule": make_binary_oracle(lambda m, a, b, c, d: safe_divide(2 * b * c, a * d + b * c)),
    "tversky_similarity": make_binary_oracle(
        lambda m, a, b, c, d: safe_divide(a, a + m.alpha * b + m.beta * c, 1)
    ),
    "fuzzy_similarity": compute_fuzzy_similarity,
    "gower": compute_gower,
    "gower_similarity": lambda f, m: 1 - compute_gower(f, m),
}


def impute_row(m, row, weights):
    """Return `row` with its missing values imputed according to `m.missing`."""
    missing_indices = [k for k, value in enumerate(row) if weights[k] and value != value]
    if not missing_indices or m.missing in ("raise", "skip"):
        return row
    observed_indices = [k for k, value in enumerate(row) if weights[k] and value == value]
    row = [float(m.mean[k]) if k in missing_indices else value for k, value in enumerate(row)]
    if m.missing == "conditional" and observed_indices:
        covariance = compute_covariance(m)
        coefficients = mp.lu_solve(
            mp.matrix([[covariance[i, j] for j in observed_indices] for i in observed_indices]),
            mp.matrix([mp.mpf(row[k]) - float(m.mean[k]) for k in observed_indices]),
        )
        for missing_index in missing_indices:
            row[missing_index] += mp.fdot(
                [covariance[missing_index, k] for k in observed_indices], coefficients
            )
    return row


def extract_features(m, x, y):
    """Return the weighted, non-missing features of `x` and `y`, or None below `m.min_shared`.

    Identical features are merged, so that long rows are cheap to evaluate.
    """
    weights = [1] * len(x) if m.weights is None else m.weights.tolist()
    scales = [0] * len(x)
    for name in ("deviations", "ranges", "scales", "periods"):
        scales = scales if getattr(m, name, None) is None else getattr(m, name)
    x, y = impute_row(m, x, weights), impute_row(m, y, weights)
    counts = Counter(
        (w, a, b, scale)
        for w, a, b, scale in zip(weights, x, y, scales, strict=True)
        if w and a == a and b == b
    )
    if counts.total() < m.min_shared:
        return None
    unscaled_weights, x_values, y_values, scales = zip(*counts, strict=True)
    merged_weights = [
        mp.mpf(w) * multiplicity
        for w, multiplicity in zip(unscaled_weights, counts.values(), strict=True)
    ]
    total_weight = mp.fsum(mp.mpf(w) * n for w, n in Counter(weights).items())
    weight_scale = total_weight / mp.fsum(merged_weights)
    return SimpleNamespace(
        w=[w * weight_scale for w in merged_weights],
        unscaled_weights=unscaled_weights,
        x=list(map(mp.mpf, x_values)),
        y=list(map(mp.mpf, y_values)),
        scales=scales,
        shared_count=counts.total(),
        rows=(x, y),
        has_periods=getattr(m, "periods", None) is not None,
    )


def compute_value_and_bound(m, x, y, tolerance):
    """Return the exact value of `m` for `x` and `y`, and its documented absolute error bound."""
    f, name = extract_features(m, x, y), MEASURE_NAMES[type(m)]
    if f is None:
        return math.nan, 0
    value = FORMULAS[name](f, m)
    if name == "inner_product":
        error_bound = tolerance * mp.fprod(compute_norms(f))
    elif name == "jensen_shannon":
        error_bound = mp.sqrt(value**2 + tolerance) - value
    elif name == "gower_similarity":  # 1 minus a distance that is unbounded without clip=True
        error_bound = tolerance * max(1, 1 - value)
    else:
        is_relative = math.isinf(m.bounds[1]) or name == "great_circle"
        error_bound = tolerance * (value if is_relative else 1)
    return float(value), float(error_bound)


class Expected:
    """The exact pairwise matrix of a measure, with the documented error bound of each entry."""

    def __init__(self, m, X, Y, dtype=None):
        X, Y = np.asarray(X), np.asarray(Y)
        self.measure = m
        self.dtype = np.dtype(dtype or ("f4" if X.dtype == Y.dtype == "f4" else "f8"))
        tolerance = TOLERANCE[self.dtype]
        if isinstance(m, px.Mahalanobis):
            matrix = m.covariance if m.precision is None else m.precision
            roots = np.sqrt(np.diag(matrix))
            tolerance = max(tolerance, 1e-14 * np.linalg.cond(matrix / roots / roots[:, None]))
        pairs = [
            [compute_value_and_bound(m, x, y, tolerance) for y in Y.tolist()] for x in X.tolist()
        ]
        self.values, self.error_bounds = np.moveaxis(np.reshape(pairs, (len(X), len(Y), 2)), 2, 0)

    def check_values(self, actual, where=...):
        """Assert that `actual` is within the error bounds of the entries at index `where`."""
        actual, values, error_bounds = (
            np.asarray(actual),
            self.values[where],
            self.error_bounds[where],
        )
        assert actual.shape == np.shape(values)
        error_bounds = error_bounds + 4 * float(np.finfo(actual.dtype).smallest_subnormal)
        with np.errstate(all="ignore"):
            low, high = ((values + sign * error_bounds).astype(actual.dtype) for sign in (-1, 1))
            is_correct = ((low <= actual) & (actual <= high)) | (actual == values)
            is_correct |= np.isinf(error_bounds) & (actual == actual) & (self.measure.bounds[0] < 0)
            is_correct |= np.isnan(actual) & np.isnan(values)
            low, high = np.array(self.measure.bounds, actual.dtype)
        assert is_correct.all(), (
            f"{self.measure!r} at {np.argwhere(~is_correct)[:3].tolist()}: "
            f"{actual[~is_correct][:3].tolist()}, "
            f"expected {np.asarray(values)[~is_correct][:3].tolist()}"
        )
        assert not ((actual < low) | (actual > high)).any()


def select_nearest(matrix, measure, k, skip_self=False):
    """Return the top `k` values and indices of each row of `matrix`, by a stable sort.

    Rows with fewer than `k` neighbors are padded with NaN and the column count.
    """
    matrix = np.array(matrix)
    if skip_self:
        np.fill_diagonal(matrix, np.nan)
    order = np.argsort(-matrix if measure.kind == "similarity" else matrix, kind="stable")[:, :k]
    values = np.take_along_axis(matrix, order, 1)
    return values, np.where(np.isnan(values), matrix.shape[1], order)


def select_within(matrix, measure, threshold, skip_self=False):
    """Return the CSR indptr, indices and values of the entries of `matrix` within `threshold`."""
    threshold = matrix.dtype.type(threshold)
    is_within = matrix >= threshold if measure.kind == "similarity" else matrix <= threshold
    if skip_self:
        np.fill_diagonal(is_within, False)
    return np.append(0, is_within.sum(axis=1).cumsum()), np.nonzero(is_within)[1], matrix[is_within]


def assert_same(actual, expected):
    """Assert that two arrays, or the arrays of two search results, are exactly equal."""
    actual, expected = (
        (r.indptr, r.indices, r.values) if isinstance(r, px.Within) else r
        for r in (actual, expected)
    )
    if not isinstance(actual, tuple):
        actual, expected = [actual], [expected]
    for a, b in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def check_entry_points(measure, X, Y):
    expected = Expected(measure, X, Y)
    matrix = px.pairwise(X, Y, measure)
    assert matrix.dtype == expected.dtype
    expected.check_values(matrix)
    expected.check_values([[measure(x, y) for y in Y] for x in X])
    assert_same(px.pairwise(X, Y, measure, workers=2), matrix)
    rows, columns = np.indices(matrix.shape).reshape(2, -1)
    assert_same(px.paired(X[rows], Y[columns], measure), matrix.ravel())
    assert_same(px.nearest(X, Y, measure, k=len(Y)), select_nearest(matrix, measure, len(Y)))
    threshold = np.nan_to_num(matrix[0, -1])
    assert_same(
        px.within(X, Y, measure, threshold=threshold), select_within(matrix, measure, threshold)
    )


def aggregate_values(values, how):
    """Return the min, max or average of the non-NaN `values`, or NaN if there are none."""
    non_missing = values[~np.isnan(values)].astype(float).tolist()
    aggregators = {"min": min, "max": max, "average": lambda v: math.fsum(v) / len(v)}
    return aggregators[how](non_missing) if non_missing else math.nan


def find_central_member(square, measure, how, X=None):
    """Return the index of the `how` center among the rows of `X` with the fewest skipped values."""
    signed = square.astype(float) * (1 if measure.kind == "dissimilarity" else -1)
    if len(square) == 1:
        return 0
    if how == "medoid":
        scores = np.array(
            [aggregate_values(np.delete(row, i), "average") for i, row in enumerate(signed)]
        )
    else:
        rows = [np.sort(row[~np.isnan(row)]) for row in signed]
        scores = np.array([row[(len(row) + 1) // 2 - 1] if len(row) else np.nan for row in rows])
    if X is not None and measure.missing == "skip":
        missing_counts = np.isnan(X if measure.weights is None else X[:, measure.weights > 0]).sum(
            axis=1
        )
        scores[missing_counts > missing_counts[~np.isnan(scores)].min()] = np.nan
    if how == "medoid":
        return np.isclose(scores, np.nanmin(scores), rtol=1e-15, atol=0).argmax()
    return np.nanargmin(scores)


def compute_set_proximity(matrix, a, b, measure, how, X=None):
    """Return the proximity of the index sets `a` and `b`, from the pairwise `matrix` of `X`."""
    block = matrix[np.ix_(a, b)]
    if how in ("medoid", "median_center"):
        sets = [(matrix[np.ix_(s, s)], measure, how, None if X is None else X[s]) for s in (a, b)]
        return block[tuple(find_central_member(*arguments) for arguments in sets)]
    if how not in ("hausdorff", "chamfer"):
        return aggregate_values(block, how)
    best, worst = ("min", "max") if measure.kind == "dissimilarity" else ("max", "min")
    directed_values = [
        np.array([aggregate_values(row, best) for row in side]) for side in (block, block.T)
    ]
    if how == "hausdorff":
        return aggregate_values(np.concatenate(directed_values), worst)
    return sum(aggregate_values(side, "average") for side in directed_values)


def approx_six_decimals(values):
    return pytest.approx(values, abs=5e-7, rel=0)
