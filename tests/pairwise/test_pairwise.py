"""Tests the output options of pairwise and paired, and the independence of pairs."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same
from samples import make_unaligned

import proxim as px


def test_oversized_results_are_rejected_before_allocation():
    X = np.broadcast_to(0.0, (3_000_000, 1))
    with pytest.raises(ValueError, match=r"72,000.0 GB.*nearest or within.*memory map"):
        px.pairwise(X)
    with pytest.raises(MemoryError, match="lower k"):
        px.nearest(X, k=2_000_000)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "measure", [px.Euclidean(), px.Canberra(), px.TverskySimilarity(1, 0.5)], ids=str
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("output_dtype", ["f4", "f8"])
def test_out_and_dtype_affect_only_output_storage(measure, dtype, output_dtype, rng):
    X = rng.integers(0, 2, (101, 40)).astype(dtype)
    for Y in (None, X[:3], X[:53]):
        expected = px.pairwise(X, Y, measure).astype(output_dtype)
        assert_same(px.pairwise(X, Y, measure, dtype=output_dtype), expected)
        for order, step in (("C", 1), ("F", 1), ("C", 2), ("C", -1)):
            buffer = np.full((210, 210), -7, output_dtype, order=order)
            out = buffer[1:-1, 1:-1][::step, ::step][:101, : expected.shape[1]]
            assert px.pairwise(X, Y, measure, out=out) is out
            assert_same(out, expected)
            assert (buffer != -7).sum() == out.size
    out = np.empty(202, output_dtype)[::-2]
    assert_same(
        px.paired(X, X[::-1], measure, out=out), px.paired(X, X[::-1], measure).astype(output_dtype)
    )


def test_memory_mapped_input_and_output(tmp_path, rng):
    X = rng.random((90, 4))
    np.save(tmp_path / "X.npy", X)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "f8", (90 * 89 // 2,))
    px.pairwise(np.load(tmp_path / "X.npy", mmap_mode="r"), condensed=True, out=out).flush()
    assert_same(np.load(tmp_path / "out.npy"), px.pairwise(X, condensed=True))


def test_invalid_out_is_rejected(rng):
    X = rng.random((4, 4))
    as_strided = np.lib.stride_tricks.as_strided
    for out, message in [
        (X, "overlaps X"),
        (X.T[::-1], "overlaps X"),
        (as_strided(np.zeros(4), (4, 4), (0, 8)), "overlaps itself"),
        (as_strided(np.zeros(8), (4, 4), (8, 8)), "overlaps itself"),
        (np.zeros((4, 3)), "shape"),
        (np.zeros((4, 4), int), "float32 or float64"),
        (np.zeros((4, 4), ">f8"), "float32 or float64"),
        (make_unaligned(X), "writeable and aligned"),
        (X.tolist(), "NumPy array"),
    ]:
        for rows in (X, pd.DataFrame(X, copy=False), dict(enumerate(X.T))):
            with pytest.raises((ValueError, TypeError), match=message):
                px.pairwise(rows, out=out)
    with pytest.raises(ValueError, match="dtype"):
        px.pairwise(X, dtype="f4", out=np.zeros((4, 4)))


def test_invalid_input_leaves_out_unchanged(rng):
    X, out = rng.random((900, 3)), np.zeros((900, 900))
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="missing"):
        px.pairwise(X, out=out)
    assert not out.any()


def test_paired_mahalanobis_equals_pairwise_diagonal(rng):
    X, Y = rng.normal(size=(2, 60, 9)) + 100
    measure = px.Mahalanobis(np.eye(9) + 0.5)
    assert_same(px.paired(X, Y, measure), px.pairwise(X, Y, measure).diagonal())


@pytest.mark.parametrize("measure", [px.Cosine, px.CosineSimilarity, px.TanimotoSimilarity])
def test_boolean_rows_are_independent_of_incomplete_query(measure, rng):
    X, Y = rng.random((2, 40, 37)) < 0.4
    m, incomplete = measure(missing="skip"), X.astype(object)
    incomplete[-1, 0] = None
    assert_same(px.pairwise(incomplete, Y, m)[:-1], px.pairwise(X[:-1], Y, m))


@pytest.mark.kernels
def test_condensed_size_does_not_overflow_int32():
    with pytest.raises(ValueError, match="2147516416"):
        px.pairwise(np.zeros((65_537, 1)), condensed=True, out=np.empty(1))
