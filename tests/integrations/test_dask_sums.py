"""The Dask sums and counts equal the local ones."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import REGISTRY, parametrize_cases
from scipy.sparse import csr_array

import proxim as px


def compute(array):
    result = array.compute(scheduler="sync")
    assert (result.shape, result.dtype) == (array.shape, array.dtype)
    return result


@parametrize_cases(REGISTRY)
def test_chunks_match_the_matrix(case, rng):
    X, weights, measure = case.make_rows(rng, 20, 5), rng.normal(size=(20, 3)), case.info.measure()
    chunks, fitted = da.from_array(X, (12, -1)), px.fit(measure, X)
    D = px.pairwise(X, None, fitted)
    actual = px.dask.sum_pairwise(chunks, None, measure, sample_weight=weights)
    assert_allclose(compute(actual), D @ weights, 1e-10, 1e-11)
    threshold, sign = np.nanmedian(D), 1 if measure.kind == "dissimilarity" else -1
    expected = ((sign * D <= sign * threshold) & ~np.eye(20, dtype=bool)).sum(axis=1)
    assert_array_equal(
        compute(px.dask.count_within(chunks, None, fitted, threshold=threshold)), expected
    )


@pytest.mark.parametrize("convert", [np.float32, csr_array])
@pytest.mark.parametrize("query_count", [0, 7])
def test_row_arguments_with_many_chunks(convert, query_count, rng):
    X, Y = convert(rng.random((query_count, 3))), rng.random((40, 3))
    chunks, Y = da.from_array(Y, (4, -1)).map_blocks(convert), convert(Y)
    weights, thresholds = rng.integers(0, 4, 40), rng.random(query_count)
    assert_allclose(
        compute(px.dask.sum_pairwise(X, chunks)), px.sum_pairwise(X, Y), 1e-12, strict=True
    )
    options = {"threshold": thresholds, "mask": np.arange(40) > 5}
    actual = px.dask.count_within(X, chunks, sample_weight=da.from_array(weights, 7), **options)
    expected = px.count_within(X, Y, sample_weight=weights, **options)
    assert_array_equal(compute(actual), expected, strict=True)


def test_arguments_may_be_columns_of_an_incomplete_frame(rng):
    table = pd.DataFrame(rng.random((30, 4)), columns=list("abcd")).assign(e=list("xyz") * 10)
    table.loc[3, ["b", "c", "d"]] = np.nan
    results = []
    for module, X in ((px, table), (px.dask, dd.from_pandas(table, 3))):
        counts = module.count_within(
            X, None, "gower", threshold=X["a"], sample_weight=X["a"], mask=X["a"] > 0.2
        )
        sums = module.sum_pairwise(X, None, "gower", sample_weight=X[["a"]])
        results.append(np.column_stack([np.asarray(counts), np.asarray(sums)]))
    assert_allclose(*results, 1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": [1, 2]}, "threshold has length 2"),
        ({"threshold": np.nan}, "not NaN"),
        ({"threshold": 1, "mask": [True]}, "mask has length 1"),
        ({"threshold": 1, "sample_weight": [1, -1, 1]}, "negative"),
        ({"threshold": 1, "sample_weight": pd.Series([1, 2, 3], [2, 1, 0])}, "another order"),
    ],
)
def test_invalid_arguments_raise_eagerly(options, message):
    with pytest.raises(ValueError, match=message):
        px.dask.count_within(dd.from_pandas(pd.DataFrame({"a": [0, 1, 5]}), 2), **options)
