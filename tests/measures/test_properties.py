"""Property-based tests: any input gives the oracle's value or an explicit error."""

import traceback

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import Expected, assert_same, compute_set_proximity, select_nearest, select_within
from samples import CASES

import proxim as px


def make_settings(example_count):
    return settings(
        max_examples=example_count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda X: np.repeat(X[::-1, ::-1], 2, 1)[::-1, ::-2],
    lambda X: X.astype(X.dtype.newbyteorder()),
    lambda X: np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
    lambda X: np.ma.array(np.where(X == X, X, X.dtype.type(1)), mask=X != X),
]


def make_cell_strategy(domain, dtype, allow_missing):
    dtype = np.dtype(dtype)
    if domain == "positive":
        return make_cell_strategy("non-negative", dtype, allow_missing).map(
            lambda value: value or 1
        )
    if domain == "binary" or dtype.kind == "b" or (domain == "fuzzy" and dtype.kind != "f"):
        values = st.sampled_from([0, 1])
    elif dtype.kind == "f":
        low, high = {"fuzzy": (0, 1), "non-negative": (0, None)}.get(domain, (None, None))
        values = st.floats(
            low, high, allow_nan=False, allow_infinity=False, width=8 * dtype.itemsize
        )
    else:
        low = 0 if domain == "non-negative" else max(np.iinfo(dtype).min, -(2**53))
        values = st.integers(low, min(np.iinfo(dtype).max, 2**53))
    return (
        st.one_of(values, values, st.just(np.nan))
        if allow_missing and dtype.kind == "f"
        else values
    )


@st.composite
def draw_problem(draw, max_rows=3):
    """Draw a fitted measure and two arrays from its domain."""
    case, feature_count = draw(st.sampled_from(CASES)), draw(st.integers(1, 5) | st.integers(1, 20))
    options = {"missing": draw(st.sampled_from(["raise", *{"skip"} & set(case.missing_policies)]))}
    if options["missing"] == "skip":  # min_shared=1 keeps nearly empty rows as neighbors.
        options["min_shared"] = 1
    if case.supports_weights and draw(st.booleans()):
        weight = st.sampled_from([0, 1]) | st.floats(0.01, 100) | st.floats(1e-100, 1e100)
        options["weights"] = draw(arrays(float, feature_count, elements=weight))
        assume(options["weights"].any())
    measure = case.fit(
        case.make_rows(np.random.default_rng(0), 4 * feature_count + 4, feature_count), **options
    )
    dtypes = st.sampled_from(["f8", "f4", "f8", "f4", "f2", "i8", "i1", "u2", "u8", "i4", "?"])
    x_dtype = draw(dtypes)
    datasets = []
    for dtype in (x_dtype, draw(st.just(x_dtype) | dtypes)):
        elements = make_cell_strategy(case.info.domain, dtype, measure.missing == "skip")
        datasets.append(
            draw(arrays(dtype, (draw(st.integers(1, max_rows)), feature_count), elements=elements))
        )
    return measure, *datasets


@pytest.mark.kernels
@make_settings(400)
@given(draw_problem(), st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS))
def test_values_match_oracle(problem, convert_x, convert_y):
    measure, X, Y = problem
    is_f32 = {X.dtype.char, Y.dtype.char} <= {"e", "f"}
    expected = Expected(measure, X.astype(float), Y.astype(float), "f4" if is_f32 else "f8")
    originals = X.copy(), Y.copy()
    matrix = px.pairwise(convert_x(X), convert_y(Y), measure)
    assert matrix.dtype == expected.dtype
    expected.check_values(matrix)
    expected.check_values(measure(convert_x(X)[0], convert_y(Y)[-1]), (0, -1))
    expected.check_values(px.paired(convert_x(X)[:1], convert_y(Y)[-1:], measure)[0], (0, -1))
    assert_same((X, Y), originals)


@pytest.mark.kernels
@make_settings(150)
@given(draw_problem(max_rows=12), st.sampled_from(LAYOUTS), st.data())
def test_searches_match_pairwise_matrix(problem, convert, data):
    measure, X, Y = problem
    matrix, index = px.pairwise(X, Y, measure), px.Index(convert(Y), measure)
    k = data.draw(st.integers(1, len(Y)))
    threshold = np.nan_to_num(data.draw(st.sampled_from(matrix.ravel().tolist())), posinf=np.inf)
    threshold = max(threshold, float(np.finfo(matrix.dtype).min))
    for actual in (px.nearest(convert(X), Y, measure, k=k), index.nearest(X, k)):
        assert_same(actual, select_nearest(matrix, measure, k))
    for actual in (
        px.within(convert(X), Y, measure, threshold=threshold),
        index.within(X, threshold=threshold),
    ):
        assert_same(actual, select_within(matrix, measure, threshold))


@make_settings(200)
@given(
    draw_problem(max_rows=8),
    st.sampled_from(["min", "max", "average", "hausdorff", "chamfer", "median_center"]),
)
def test_set_reductions_match_pairwise_matrix(problem, how):
    measure, A, B = problem
    X = np.concatenate([A, B])
    a, b = np.split(np.arange(len(X)), [len(A)])
    matrix = px.pairwise(X, None, measure)
    assume(how != "median_center" or not np.isnan(matrix).any())
    assume(how not in ("average", "chamfer") or not (np.abs(matrix).astype(float) > 1e37).any())
    expected = compute_set_proximity(matrix, a, b, measure, how, X)
    tolerance = 1e-6 if matrix.dtype == "f4" else 1e-14
    error_bound = (
        tolerance * float(np.abs(np.nan_to_num(matrix)).max()) * (how in ("average", "chamfer"))
    )
    actual = [
        px.set_to_set(X[a], X[b], measure, how=how),
        px.between_sets(X, np.arange(len(X)) >= len(A), measure, how=how)[0, 1],
    ]
    if how in ("min", "max", "average") and len(A) == 1:
        actual.append(px.point_to_set(X[a], X[b], measure, how=how)[0])
    error_bound += 4 * float(np.finfo(matrix.dtype).smallest_subnormal)
    np.testing.assert_allclose(np.array(actual, float), expected, rtol=0, atol=error_bound)


ROWS = np.array([[0.0, 1], [1, 1], [1, 0], [0.25, 0.5]])
MEASURES = st.sampled_from([case.info.name for case in CASES])
SET_RULES = st.sampled_from(
    [
        "min",
        "max",
        "average",
        "centroid",
        "medoid",
        "median_center",
        "ward",
        "hausdorff",
        "chamfer",
        "hyperplane",
        "hypersphere",
        "mahalanobis",
    ]
)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-2, 5),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(max_size=2),
    st.binary(max_size=2),
    st.dates(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.sampled_from(
        [
            10**400,
            object(),
            np.ma.masked,
            np.array(1.0),
            len,
            np.float32(2),
            (),
            np.zeros((4, 2), "V2"),
        ]
    ),
)
SHAPES = st.sampled_from(
    [(4, 2), (4, 2), (1, 2), (0, 2), (2, 2), (4, 0), (4,), (2,), (), (2, 2, 2)]
)
ARBITRARY_VALUES = st.one_of(
    SCALARS,
    arrays(
        st.sampled_from(["f8", "f4", "i8", "u8", "u1", "?", "c8", "U1", "S1", "M8[s]", "m8[D]"]),
        SHAPES,
    ),
    arrays("f8", (4, 2), elements=st.floats(allow_nan=False, allow_infinity=False)),
    st.lists(SCALARS, max_size=4),
    st.lists(st.lists(SCALARS, min_size=2, max_size=2), max_size=4),
    st.lists(st.lists(SCALARS, max_size=2) | SCALARS, max_size=3),
    st.dictionaries(st.sampled_from([0, 1, "a"]), SCALARS | st.lists(SCALARS, max_size=2)),
)
COMMON_ARGUMENTS = {"measure": MEASURES, "workers": None, "progress": None}
LABELS = [0, 0, 1, 1]


def compute_pairwise_with_options(X, Y, name, **options):
    cls = next(info.measure for info in px.list_measures() if info.name == name)
    return px.pairwise(X, Y, cls(**options))


CALLS = [
    (
        px.pairwise,
        {"X": ROWS, "Y": ROWS, "dtype": None, "out": None, "condensed": False, **COMMON_ARGUMENTS},
    ),
    (px.paired, {"X": ROWS, "Y": ROWS, "out": None, **COMMON_ARGUMENTS}),
    (px.nearest, {"X": ROWS, "Y": ROWS, "k": 1, **COMMON_ARGUMENTS}),
    (px.within, {"X": ROWS, "Y": ROWS, "threshold": 1, **COMMON_ARGUMENTS}),
    (px.point_to_set, {"X": ROWS, "C": ROWS, "how": SET_RULES, "labels": None, **COMMON_ARGUMENTS}),
    (px.set_to_set, {"A": ROWS, "B": ROWS, "how": SET_RULES, **COMMON_ARGUMENTS}),
    (px.between_sets, {"X": ROWS, "labels": LABELS, "how": SET_RULES, **COMMON_ARGUMENTS}),
    (px.center, {"C": ROWS, "how": st.sampled_from(["centroid", "medoid"]), **COMMON_ARGUMENTS}),
    (
        lambda X, Y, measure: px.Index(Y, measure).nearest(X),
        {"X": ROWS, "Y": ROWS, "measure": MEASURES},
    ),
    (lambda x, y: px.Cosine()(x, y), {"x": ROWS[0], "y": ROWS[1]}),
    (lambda x, y: px.Hamming(missing="skip")(x, y), {"x": ROWS[0], "y": ROWS[1]}),
    (
        compute_pairwise_with_options,
        {
            "X": ROWS,
            "Y": ROWS,
            "name": MEASURES,
            "weights": None,
            "columns": None,
            "mean": None,
            "missing": st.sampled_from(["raise", "skip", "mean", "conditional"]),
        },
    ),
    (
        lambda **options: px.pairwise(ROWS, None, px.Minkowski(**options)),
        {"p": 3, "weights": [1, 2]},
    ),
    (
        lambda **options: px.pairwise(ROWS, None, px.Mahalanobis(**options)),
        {"covariance": None, "precision": None},
    ),
    (
        lambda **options: px.pairwise(ROWS, None, px.StandardizedEuclidean(**options)),
        {"deviations": None},
    ),
    (lambda **options: px.pairwise(ROWS, None, px.LogRange(**options)), {"ranges": None}),
    (
        lambda **options: px.pairwise(ROWS, None, px.DiscreteTanimotoDistance(**options)),
        {"absent": None},
    ),
    (
        lambda X, **options: px.pairwise(X, None, px.Gower(**options)),
        {"X": ROWS, "kinds": None, "min_shared": 1},
    ),
    (
        lambda X, **options: px.Hyperplane(**options).distance(X),
        {"X": ROWS, "normal": [1, 2], "offset": 1},
    ),
    (
        lambda X, **options: px.Hypersphere(**options).distance(X),
        {"X": ROWS, "center": [1, 2], "radius": 1},
    ),
    (
        lambda X, **options: px.Ellipsoid(**options).distance(X),
        {"X": ROWS, "center": [1, 2], "covariance": np.eye(2)},
    ),
    (
        lambda X, new, how: px.standardize(X, how).transform(new),
        {"X": ROWS, "new": ROWS, "how": st.sampled_from(["zscore", "range"])},
    ),
    (
        px.discretize,
        {"X": ROWS, "bins": None, "how": st.sampled_from(["width", "frequency"]), "edges": None},
    ),
    (px.drop_incomplete, {"X": ROWS}),
    (px.balance_weights, {"groups": LABELS}),
    (lambda x, y: px.contingency_table(x, y, 5), {"x": LABELS, "y": LABELS}),
    (px.Bits, {"packed": b"ab", "n_bits": None}),
    (px.Bits.pack, {"booleans": LABELS}),
]


@make_settings(1500)
@given(st.sampled_from(CALLS), st.data())
def test_invalid_arguments_raise_explicit_errors(call, data):
    function, default_arguments = call
    arguments = {
        name: data.draw(value) if isinstance(value, st.SearchStrategy) else value
        for name, value in default_arguments.items()
    }
    fuzzed_name = data.draw(st.sampled_from([name for name in default_arguments if name != "name"]))
    arguments[fuzzed_name] = data.draw(ARBITRARY_VALUES, label=fuzzed_name)
    assume(arguments[fuzzed_name] is not len or fuzzed_name not in ("measure", "progress"))
    try:
        function(**arguments)
    except (ValueError, TypeError) as error:
        if not is_raised_explicitly(error):
            raise


def is_raised_explicitly(error):
    """Return whether `error` comes from a `raise` statement in proxim."""
    innermost_frame = traceback.extract_tb(error.__traceback__)[-1]
    is_from_proxim = innermost_frame.filename.startswith(
        px.__path__[0]
    ) and innermost_frame.line.startswith("raise")
    return is_from_proxim or "unexpected keyword" in str(error)  # Gower has no `mean` parameter
