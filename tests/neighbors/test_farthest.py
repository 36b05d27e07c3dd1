"""`select_farthest` equals a plain max-min loop on the full matrix, under every plan."""

import numpy as np
import pytest
from oracles import assert_same
from plans import Algorithm
from samples import REGISTRY, parametrize_cases, parametrize_dtype
from workloads import PARALLEL, make_sources

import proxim as px

TREES = Algorithm.KD_TREE | Algorithm.METRIC_TREE


def assert_equals_plain_loop(X, measure, sample_count, start=0, **options):
    """Compare with the max-min rule on the full matrix, and return the selection."""
    result = px.select_farthest(X, measure, n_samples=sample_count, start=start, **options)
    sign = -1 if getattr(measure, "kind", None) == "similarity" else 1
    matrix, indices, radii = sign * px.pairwise(X, None, measure), [start], []
    minima = np.full(len(matrix), np.inf)
    for _ in range(sample_count):
        minima = np.minimum(minima, matrix[:, indices[-1]])
        minima[indices] = -np.inf
        indices.append(minima.argmax())
        radii.append(sign * minima.max())
    labels = matrix[:, indices[:-1]].argmin(axis=1)
    labels[indices[:-1]] = np.arange(sample_count)
    assert result.indices.tolist() == indices[:-1]
    assert result.radii.tolist() == radii
    assert_same(result.labels, labels)
    return result


@parametrize_dtype
@parametrize_cases(REGISTRY)
def test_every_measure_equals_plain_loop(case, dtype, rng, plans):
    X = case.make_rows(rng, 420, 12 if case.info.domain == "binary" else 4, dtype)
    if case.info.domain == "binary":
        X[:, :2] = 0, 1
    X[rng.integers(0, 420, 60)] = X[rng.integers(0, 420, 60)]
    measure = case.fit(X)
    for algorithms in (None, Algorithm.KD_TREE, Algorithm.METRIC_TREE):
        plans.force_algorithms(algorithms)
        assert_equals_plain_loop(X, measure, 70, start=5)


@pytest.mark.parametrize("name", make_sources(2))
def test_every_source_equals_plain_loop(name, plans):
    X, measure, algorithm = make_sources(60 if name == "objects" else 500)[name]
    for algorithms in (None, algorithm | PARALLEL, TREES):
        plans.force_algorithms(algorithms)
        assert_equals_plain_loop(X, measure, 30 if name == "objects" else 250, workers=3)


@pytest.mark.parametrize("algorithm", [Algorithm(0), Algorithm.KD_TREE, Algorithm.METRIC_TREE])
def test_ties_and_missing_values(algorithm, rng, plans):
    X = rng.integers(0, 7, (900, 3)).astype(float)
    X[rng.random(len(X)) < 0.1, 1] = np.nan
    plans.force_algorithms(algorithm)
    assert_equals_plain_loop(X, px.Manhattan(missing="skip"), 500)
    assert plans.pop_used_algorithms() & TREES == algorithm


def test_large_low_dimensional_job_uses_tree(rng, plans):
    X = rng.random((20_000, 2))
    result = px.select_farthest(X, n_samples=2000)
    assert plans.pop_used_algorithms() & TREES
    values, indices = px.nearest(X, X[result.indices])
    assert_same(result.labels, indices[:, 0])
    assert result.radii[-1] == values.max()


def test_asymmetric_matrix_is_read_as_row_to_selected_row(rng):
    matrix = rng.random((50, 50)) * (1 - np.eye(50))
    assert_equals_plain_loop(matrix, "precomputed", 20)


@pytest.mark.parametrize("measure", [px.Euclidean(), px.CosineSimilarity()], ids=repr)
@pytest.mark.parametrize("sample_count", [1, 10, 64, 65, 300])
def test_threshold_is_inclusive(measure, sample_count, rng):
    X = rng.random((600, 3), np.float32)
    expected = px.select_farthest(X, measure, n_samples=sample_count)
    for n_samples in (None, 400):
        actual = px.select_farthest(X, measure, threshold=expected.radii[-1], n_samples=n_samples)
        for actual_field, expected_field in zip(actual, expected, strict=True):
            assert_same(actual_field, expected_field)


def test_selecting_all_rows_includes_copies():
    result = px.select_farthest([[0], [3], [0], [3]], n_samples=4)
    assert [field.tolist() for field in result] == [[0, 1, 2, 3], [3, 0, 0, 0], [0, 1, 2, 3]]
    assert px.select_farthest([[0], [3], [0], [3]], threshold=0).indices.tolist() == [0, 1]
    assert px.select_farthest([[0], [3]], threshold=-1).indices.tolist() == [0, 1]
    assert px.select_farthest([[1, 2]], "cosine_similarity", n_samples=1).radii.tolist() == [1]


def test_equals_rdkit_max_min_picker(rng):
    from_text = pytest.importorskip("rdkit.DataStructs").CreateFromBitString
    picker = pytest.importorskip("rdkit.SimDivFilters").MaxMinPicker()
    vectors = [from_text("".join(row)) for row in rng.choice(["0", "0", "0", "1"], (500, 64))]
    expected = picker.LazyBitVectorPick(vectors, 500, 100, firstPicks=[7])
    actual = px.select_farthest(vectors, "tanimoto_similarity", n_samples=100, start=7)
    assert actual.indices.tolist() == list(expected)
    expected, _ = picker.LazyBitVectorPickWithThreshold(vectors, 500, 500, 0.75, firstPicks=[0])
    actual = px.select_farthest(vectors, "tanimoto_distance", threshold=0.75)
    assert actual.indices.tolist() == list(expected)


def test_nearly_empty_row_is_labeled_but_not_selected(rng):
    X = rng.random((40, 5))
    X[0] = 9, np.nan, np.nan, np.nan, np.nan
    measure = px.Euclidean(missing="skip")
    result = px.select_farthest(X, measure, n_samples=6, start=1)
    assert_same(result.indices, 1 + px.select_farthest(X[1:], n_samples=6).indices)
    assert result.labels[0] == X[result.indices, 0].argmax()
    with pytest.raises(ValueError, match=r"start is 0, but that row of X is nearly empty.*start=1"):
        px.select_farthest(X, measure, n_samples=6)


@pytest.mark.parametrize("algorithms", [None, TREES])
def test_undefined_pair_raises(algorithms, rng, plans):
    plans.force_algorithms(algorithms)
    X = rng.random((100, 2))
    X[30], X[60] = (9, np.nan), (np.nan, 0.5)
    with pytest.raises(ValueError, match="undefined for rows 30 and 60 of X"):
        px.select_farthest(X, px.Euclidean(missing="skip"), n_samples=5)
    with pytest.raises(ValueError, match="undefined for rows 0 and 2 of X"):
        px.select_farthest([[1, 2], [2, 1], [0, 0]], "cosine", n_samples=1)


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        ([[0], [1]], {}, TypeError, "give n_samples, threshold or both"),
        ([[0], [1]], {"n_samples": 0}, ValueError, "n_samples must be at least 1"),
        ([[0], [1]], {"n_samples": 3}, ValueError, "n_samples is 3, but X has only 2 rows"),
        ([[0], [1]], {"n_samples": 1, "start": 2}, ValueError, "start is 2, but X has only 2"),
        ([[0], [1]], {"n_samples": 1, "start": [0]}, TypeError, "start must be an integer"),
        ([[0], [1]], {"threshold": np.nan}, ValueError, "threshold must be a number"),
        (np.empty((0, 2)), {"threshold": 1}, ValueError, "X has only 0 rows"),
        ([[0], [np.nan]], {"n_samples": 1}, ValueError, "row 1"),
    ],
)
def test_invalid_arguments_raise(X, options, error, message):
    with pytest.raises(error, match=message):
        px.select_farthest(X, **options)


def test_exception_in_progress_callback_stops_traversal(rng):
    class StopError(Exception):
        pass

    def stop_midway(done, total):
        if total // 100 < done < total:
            raise StopError

    with pytest.raises(StopError):
        px.select_farthest(rng.random((20_000, 40)), n_samples=20_000, progress=stop_midway)
