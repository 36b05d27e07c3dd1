"""Tests sparse rows whose duplicate entries overflow or whose column count is too large."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_array

import proxim as px


def make_duplicates(values, dtype, layout):
    values, zeros = np.array(values, dtype), [0] * len(values)
    if layout == "coo":
        return coo_array((values, (zeros, zeros)), (1, 2))
    return csr_array((values, zeros, [0, len(values)]), (1, 2))


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [([2**62] * 2, "i8"), ([2**62] * 4, "i8"), ([-(2**62)] * 3, "i8"), ([2**63] * 2, "u8")],
)
def test_duplicates_that_overflow_are_rejected(values, dtype, layout):
    with pytest.raises(ValueError, match="row 0, column 0 whose sum overflows"):
        px.pairwise(make_duplicates(values, dtype, layout), [[0, 0]])


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize(
    ("values", "dtype"), [([2**62] * 2, "u8"), ([2**62, 2**62, 1, -(2**62), -(2**62)], "i8")]
)
def test_duplicates_within_range_sum_exactly(values, dtype, layout):
    assert px.pairwise(make_duplicates(values, dtype, layout), [[0, 0]]) == sum(values)


FITS = {
    "standardize": px.standardize,
    "discretize": px.discretize,
    "discretize_edges": lambda X: px.discretize(X, edges=[0.5]),
    "hyperplane": px.Hyperplane.fit,
    "hypersphere": px.Hypersphere.fit,
    "ellipsoid": px.Ellipsoid.fit,
    "conditional": lambda X: px.Euclidean.fit(X, missing="conditional"),
}
for info in px.list_measures():
    if info.measure()._get_unfitted_statistics():
        FITS[info.name] = info.measure.fit
    elif "mean" in info.measure._policies and info.domain != "places":
        FITS[info.name] = lambda X, cls=info.measure: cls.fit(X, missing="mean")


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_fitting_too_many_columns_is_rejected(fit):
    rows = csr_array(([1.0, 1, 1], [3, 2**40 - 1, 5], [0, 2, 3]), (2, 2**40))
    with pytest.raises(ValueError, match="too large for memory") as error:
        fit(rows)
    assert isinstance(error.value, MemoryError)
