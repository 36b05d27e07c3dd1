"""Tests that clustering errors name `min_shared` if it makes a pair undefined."""

import numpy as np
import pytest
import scipy.sparse

import proxim as px

CALLS = {
    "kmedoids": lambda X, measure: px.cluster.kmedoids(X, measure, n_clusters=2),
    "linkage": lambda X, measure: px.cluster.linkage(X, measure, how="average"),
    "silhouette": lambda X, measure: px.cluster.silhouette(X, [0, 0, 1, 1], measure),
}
MEASURES = [px.Gower(min_shared=2), px.Euclidean(missing="skip", min_shared=2)]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("measure", MEASURES, ids=repr)
@pytest.mark.parametrize(
    ("last_column", "message"),
    [
        ([0, 1, None, 3], "Row 2 has 1 known columns, under min_shared=2"),
        ([0, None, 2, 3], "They have 1 known columns in common, under min_shared=2"),
    ],
)
def test_error_names_min_shared(make_frame, call, measure, last_column, message):
    frame = make_frame({"a": [0, 1, 5, 6], "b": [1, 2, None, 4], "c": last_column})
    with pytest.raises(ValueError, match=message):
        call(frame, measure)


@pytest.mark.parametrize("container", [np.array, scipy.sparse.csr_array])
def test_columns_of_zero_weight_are_not_counted(container):
    X = container([[0, 1, 2], [1, 2, 3], [5, np.nan, 0], [6, 4, 1]])
    measure = px.Manhattan(weights=[1, 1, 0], missing="skip", min_shared=2)
    with pytest.raises(ValueError, match="Row 2 has 1 known columns, under min_shared=2"):
        px.cluster.kmedoids(X, measure, n_clusters=2)
