"""Tests the C API through a Cython module that is built like a downstream package.

The expected values come from the Python functions, which other tests compare with the oracles.
"""

import ctypes
import gc
import re
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import PACKAGE_DIRECTORY, TESTS_DIRECTORY, build_probe
from samples import CASES, REGISTRY, parametrize_cases, parametrize_dtype
from scipy.spatial.distance import cdist

import proxim as px

ROW_FUNCTION = ctypes.CFUNCTYPE(
    ctypes.c_double, *[ctypes.POINTER(ctypes.c_double)] * 2, ctypes.c_ssize_t
)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    return build_probe("capi_probe", tmp_path_factory.mktemp("probe"))


def get_address(array):
    return array.ctypes.data


def get_buffer_args(matrix):
    return get_address(matrix), len(matrix), matrix.strides[0] // matrix.itemsize


def compute_block(handle, X, Y, feature_count=None):
    """Return the status and the values, after checking that the padding columns are unmodified."""
    padded = np.full((len(X), len(Y) + 2), -7, "f4" if X.dtype == "f4" else "f8")
    out = padded[:, 1:-1]
    feature_count = X.shape[1] if feature_count is None else feature_count
    status = handle.block(
        X.itemsize,
        *get_buffer_args(X),
        *get_buffer_args(Y),
        feature_count,
        get_address(out),
        len(Y) + 2,
    )
    assert (padded[:, [0, -1]] == -7).all()
    return status, out


def find_nearly_empty_rows(Y, measure):
    """Return a mask of the rows with fewer than half as many known features as the median row."""
    if measure.missing != "skip" or "min_shared" in repr(measure):
        return np.zeros(len(Y), bool)
    known_counts = (~np.isnan(Y if measure.weights is None else Y[:, measure.weights > 0])).sum(1)
    return known_counts < np.median(known_counts) / 2


def assert_matches_python(probe, measure, X, Y, n_bits=None):
    """Assert that every C function for the dtype of `X` agrees with px.pairwise."""
    handle, itemsize, feature_count = probe.Handle(measure), X.itemsize, n_bits or X.shape[1]

    def wrap_rows(rows):
        return px.Bits.pack(np.unpackbits(rows, axis=1, count=n_bits)) if n_bits else rows

    expected = px.pairwise(wrap_rows(X), wrap_rows(Y), measure)
    tolerance = dict.fromkeys(["rtol", "atol"], 1e-5 if itemsize == 4 else 1e-12)

    status, values = compute_block(handle, X, Y, feature_count)
    assert status == probe.OK
    assert_array_equal(values, expected)
    for x, expected_row in zip(X[:3], expected.astype(float), strict=False):
        pairs = [
            handle.pair(itemsize, get_address(x), get_address(y), feature_count) for y in Y[:5]
        ]
        assert_allclose(pairs, [(probe.OK, value) for value in expected_row[:5]], **tolerance)

        candidates = np.where(find_nearly_empty_rows(Y, measure), np.nan, expected_row)
        nearest_how = "max" if measure.kind == "similarity" else "min"
        for how, aggregate in {"min": np.min, "max": np.max, "average": np.mean}.items():
            defined = [
                v for v in (candidates if how == nearest_how else expected_row) if not np.isnan(v)
            ]
            actual = handle.point_to_set(
                itemsize,
                get_address(x),
                *get_buffer_args(Y),
                feature_count,
                probe.AGGREGATIONS[how],
            )
            expected_value = aggregate(defined) if len(defined) else np.nan
            assert_allclose(actual, (probe.OK, expected_value), rtol=1e-12, atol=1e-12)

        defined = candidates[~np.isnan(candidates)]
        best = min(defined, default=np.nan, key=lambda v: -v if measure.kind == "similarity" else v)
        index = np.append(candidates == best, True).argmax()
        assert_array_equal(
            handle.nearest(itemsize, get_address(x), *get_buffer_args(Y), feature_count),
            (probe.OK, best, index),
        )


@pytest.mark.kernels
@parametrize_dtype
@parametrize_cases(CASES)
def test_every_measure_matches_python(probe, rng, case, dtype):
    for row_count, feature_count in [(900, 5), (140, 131)]:
        X, Y = (
            case.make_rows(rng, 9, feature_count, dtype),
            case.make_rows(rng, row_count, feature_count, dtype),
        )
        assert_matches_python(probe, case.fit(Y), X, Y)


@parametrize_dtype
@parametrize_cases(REGISTRY)
def test_weights_and_missing_values(probe, rng, case, dtype):
    weights = {"weights": [1, 0, 2.5, 0.5, 3, 1]} if case.supports_weights else {}
    X, Y = case.make_rows(rng, 9, 6, dtype), case.make_rows(rng, 70, 6, dtype)
    assert_matches_python(probe, case.fit(Y, **weights), X, Y)
    X, Y = (
        case.make_rows(rng, 9, 6, dtype, missing_rate=0.2),
        case.make_rows(rng, 70, 6, dtype, missing_rate=0.2),
    )
    for missing in case.missing_policies:
        assert_matches_python(probe, case.fit(Y, missing=missing, **weights), X, Y)


@pytest.mark.kernels
@pytest.mark.parametrize("n_bits", [13, 128])
@parametrize_cases([case for case in REGISTRY if case.info.domain not in ("mixed", "positive")])
def test_packed_bits(probe, rng, case, n_bits):
    X, Y = np.split(rng.integers(0, 256, (309, (n_bits + 7) // 8), np.uint8), [9])
    unpacked = np.unpackbits(Y, axis=1, count=n_bits).astype(float)
    assert_matches_python(probe, case.fit(unpacked), X, Y, n_bits)
    if case.supports_weights:
        assert_matches_python(
            probe, case.fit(unpacked, weights=np.arange(n_bits) % 3), X, Y, n_bits
        )


def test_converted_measures(probe, rng):
    X, Y = rng.random((9, 4)), rng.random((70, 4))
    similarity = px.to_similarity(px.Mahalanobis.fit(Y), "exponential", scale=2)
    assert_matches_python(probe, similarity, X, Y)
    assert_matches_python(probe, px.to_dissimilarity(similarity), X, Y)
    bits = rng.integers(0, 256, (40, 8), np.uint8)
    assert_matches_python(probe, px.to_similarity("jaccard", "complement"), bits, bits, 64)


def test_compiled_callback_receives_validated_values(probe, rng):
    asymmetric = px.Custom(ROW_FUNCTION(lambda x, y, n: max(y[n - 1] - x[n - 1], 0)))
    X, Y = rng.random((4, 3)), rng.random((60, 3))
    assert_matches_python(probe, asymmetric, X, Y)
    assert_matches_python(probe, asymmetric, X.astype("f4"), Y.astype("f4"))
    X[0, 0] = np.nan
    assert probe.Handle(asymmetric).pair(8, get_address(X), get_address(Y), 3)[0] == probe.BAD_VALUE


def test_mahalanobis_without_a_mean_is_accurate_far_from_zero(probe, rng):
    X, covariance = rng.normal(size=(30, 3)) + 1e9, np.diag([1.0, 4, 9]) + 0.5
    _, values = compute_block(probe.Handle(px.Mahalanobis(covariance)), X, X)
    assert_allclose(values, cdist(X, X, "mahalanobis", VI=np.linalg.inv(covariance)), rtol=1e-12)


@pytest.mark.parametrize("step", [1, 3, -2])
def test_strided_buffers_match_python(probe, rng, step):
    X = rng.random((200, 11))[::step, 2:9]
    assert_matches_python(probe, px.Euclidean(), X, X)
    assert_allclose(
        compute_block(probe.Handle("cityblock"), X, X)[1], cdist(X, X, "cityblock"), rtol=1e-12
    )


def test_undefined_pairs_and_empty_sets(probe):
    X = np.array([[0.0, 0], [1, 0], [1, 1], [2, 0]])
    assert_matches_python(probe, px.Cosine(), X, X)
    handle = probe.Handle("cosine")
    assert_array_equal(handle.nearest(8, get_address(X), 0, 0, 2, 2), (probe.OK, np.nan, 0))
    assert_array_equal(handle.point_to_set(8, get_address(X), 0, 0, 2, 2, 0), (probe.OK, np.nan))
    assert handle.block(8, 0, 0, 2, *get_buffer_args(X), 2, 0, 4) == probe.OK


@parametrize_dtype
def test_searches_exclude_nearly_empty_rows(probe, rng, dtype):
    X, C = rng.random((3, 6)).astype(dtype), rng.random((40, 6)).astype(dtype)
    C[:3] = np.where([1, 1, 0, 0, 0, 0], X, np.nan)  # C[i] is at distance 0 from X[i].
    itemsize, measure = X.itemsize, px.Euclidean(missing="skip")
    for variant in (measure, px.to_similarity(measure, how="reciprocal")):
        assert_matches_python(probe, variant, X, C)
    handle, expected = probe.Handle(measure), px.nearest(X[:1], C, measure)
    actual = handle.nearest(itemsize, get_address(X), *get_buffer_args(C), 6)
    assert actual == (probe.OK, expected.values.item(), expected.indices.item()) and actual[2] >= 3

    explicit_handle = probe.Handle(px.Euclidean(missing="skip", min_shared=1))
    assert explicit_handle.nearest(itemsize, get_address(X), *get_buffer_args(C), 6) == (
        probe.OK,
        0,
        0,
    )
    undefined_query = np.full(6, np.nan, dtype)
    actual = handle.nearest(itemsize, get_address(undefined_query), *get_buffer_args(C), 6)
    assert_array_equal(actual, (probe.OK, np.nan, len(C)))
    C[1, 0] = np.inf
    assert handle.nearest(itemsize, get_address(X), *get_buffer_args(C), 6)[0] == probe.BAD_VALUE


def test_average_does_not_overflow(probe):
    x, C = np.zeros(1), np.full((100, 1), 2.0**1023)
    actual = probe.Handle("manhattan").point_to_set(
        8, get_address(x), *get_buffer_args(C), 1, probe.AGGREGATIONS["average"]
    )
    assert actual == (probe.OK, 2.0**1023)


@parametrize_dtype
@parametrize_cases(REGISTRY)
def test_invalid_values_return_error_status(probe, rng, case, dtype):
    Y = case.make_rows(rng, 20, 5, dtype)
    handle, itemsize = probe.Handle(case.fit(Y)), Y.itemsize
    bad_values = [np.inf] + [np.nan] * (case.info.domain != "mixed")
    for bad_value in bad_values + [-1] * (case.info.domain not in ("real", "symbols", "mixed")):
        Y[-1, 2] = bad_value
        statuses = {
            handle.pair(itemsize, get_address(Y), get_address(Y[-1]), 5)[0],
            compute_block(handle, Y[:2], Y)[0],
            handle.point_to_set(itemsize, get_address(Y), *get_buffer_args(Y), 5, 0)[0],
            handle.nearest(itemsize, get_address(Y[-1]), *get_buffer_args(Y[:3]), 5)[0],
        }
        assert statuses == {probe.BAD_VALUE}, bad_value


def test_invalid_arguments_return_error_status(probe):
    X, out = np.ones((2, 3)), np.zeros((2, 2))
    handle, x = probe.Handle(px.Euclidean(weights=[1, 2, 3])), get_address(X)
    for feature_count in (-1, 0, 2):
        assert handle.pair(8, x, x, feature_count)[0] == probe.BAD_WIDTH
        assert compute_block(handle, X, X, feature_count)[0] == probe.BAD_WIDTH
    statuses = [
        probe.Handle.__new__(probe.Handle).pair(8, x, x, 3)[0],
        handle.pair(8, 0, x, 3)[0],
        handle.block(8, x, 2, 3, x, 2, 3, 3, 0, 2),
        handle.block(8, x, 2, 3, x, 2, 3, 3, get_address(out), 1),
        handle.block(8, x, -1, 3, x, 2, 3, 3, get_address(out), 2),
        handle.point_to_set(8, x, x, 2, 3, 3, 99)[0],
        handle.nearest(8, x, 0, 2, 3, 3)[0],
    ]
    assert statuses == [probe.BAD_ARGUMENT] * 7
    assert not out.any()


def test_error_status_raises_exception(probe):
    probe.check_status(probe.OK)
    with pytest.raises(ValueError, match="a missing value, an infinity"):
        probe.check_status(probe.BAD_VALUE)
    with pytest.raises(MemoryError):
        probe.check_status(probe.NO_MEMORY)


@pytest.mark.parametrize(
    ("measure", "error", "message"),
    [
        ("mahalanobis", ValueError, r"Mahalanobis\.fit"),
        (px.to_similarity("standardized_euclidean"), ValueError, r"StandardizedEuclidean\.fit"),
        (px.Euclidean(weights={"a": 1}), ValueError, "given by name"),
        (px.Gower.fit([[date(2020, 1, 1)], [date(2021, 1, 1)]]), ValueError, "needs Python"),
        (px.DiscreteTanimotoDistance(absent="-"), ValueError, "needs Python"),
        (lambda x, y: 0, TypeError, "Python callable"),
        ("euclidian", ValueError, "did you mean"),
        (None, TypeError, "must be a Measure"),
    ],
)
def test_unsupported_measures_raise(probe, measure, error, message):
    with pytest.raises(error, match=message):
        probe.Handle(measure)


def test_handle_outlives_measure_and_is_thread_safe(probe, rng):
    X, weights = rng.random((200, 30)), rng.random(30)
    handle = probe.Handle(px.to_similarity(px.Manhattan(weights=weights)))
    gc.collect()
    assert handle.get_properties() == (30, 1)
    assert probe.Handle("euclidean").get_properties() == (0, 0)
    expected = 1 / (1 + cdist(X, X, "cityblock", w=weights))
    with ThreadPoolExecutor(4) as pool:
        for _, values in pool.map(lambda _: compute_block(handle, X, X), range(16)):
            assert_allclose(values, expected, rtol=1e-12)


def test_freeing_releases_the_measure(probe):
    probe.Handle("euclidean")
    tracemalloc.start()
    for _ in range(20):
        probe.Handle(px.Euclidean(weights=np.arange(1.0, 20001)))
    gc.collect()
    allocated_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated_bytes < 8 * 20000


def test_older_api_version_raises_import_error(probe, monkeypatch):
    table, name = ctypes.c_int(1), b"proxim._core.C_API"
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(table), name, None)
    monkeypatch.setattr(px._core, "C_API", capsule)
    with pytest.raises(ImportError, match="built for version 3 .* has version 1; upgrade"):
        probe.Handle("euclidean")


def parse_declarations():
    """Return the header's function table, and its constants followed by the .pxd's functions."""
    header = re.sub(
        r"/\*.*?\*/", "", (PACKAGE_DIRECTORY / "include/proxim.h").read_text(), flags=re.DOTALL
    )
    table = re.search(r"struct proxim_api {(.*?);\s*}", header, re.DOTALL)[1].split(";")
    constants = re.findall(r"PROXIM_\w+ = \d+", header)
    constants += re.findall(r"struct proxim_neighbors {.*?values;", header, re.DOTALL)
    pxd = (PACKAGE_DIRECTORY / "capi.pxd").read_text()
    functions = re.findall(r"^    \w[^\n(]*\([^)]*\).*", pxd, re.MULTILINE)
    return [[" ".join(line.split()) for line in part] for part in (table, constants + functions)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_api_is_backward_compatible(version):
    """Compiled downstream modules depend on every line of capi_version_*.txt."""
    text = (TESTS_DIRECTORY / f"capi_version_{version}.txt").read_text()
    pinned_table, pinned_names = (part.splitlines() for part in text.split("\n\n"))
    table, names = parse_declarations()
    assert table[: len(pinned_table)] == pinned_table
    assert set(pinned_names) <= set(names)


def test_module_built_for_version_1_runs(tmp_path, rng):
    """The stored header is that of proxim 0.1.1."""
    old_probe = build_probe("capi_probe", tmp_path, TESTS_DIRECTORY / "stored/version_1")
    assert old_probe.VERSION == 1
    X, Y = rng.random((9, 5)), rng.random((70, 5))
    assert_matches_python(old_probe, px.Mahalanobis.fit(Y), X, Y)
    assert_matches_python(old_probe, px.CosineSimilarity(), X.astype("f4"), Y.astype("f4"))
    bits = rng.integers(0, 256, (40, 8), np.uint8)
    assert_matches_python(old_probe, px.Jaccard(), bits, bits, 64)
    assert old_probe.Handle("cosine_similarity").get_properties() == (0, 1)
    assert compute_block(old_probe.Handle("euclidean"), X * np.nan, Y)[0] == old_probe.BAD_VALUE
