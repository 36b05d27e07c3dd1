"""k-means on rows that have a weight of zero or no defined distance."""

import numpy as np
import pytest

import proxim as px

exceptions = pytest.importorskip("sklearn.exceptions")

from proxim.sklearn import KMeans  # noqa: E402

ROWS = np.array([[1.0, 0], [0, 1], [2, 0], [0, 3]])


def test_error_names_sample_weight_when_too_few_rows_have_weight():
    with pytest.raises(ValueError, match="only 2 distinct rows of positive sample_weight"):
        px.cluster.kmeans(ROWS, n_clusters=3, sample_weight=[1, 1, 0, 0])


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_estimator_warns_when_too_few_rows_have_weight(init):
    with pytest.warns(exceptions.ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(3, init=init, random_state=0).fit(ROWS, sample_weight=[1, 1, 0, 0])
    assert np.unique(model.cluster_centers_, axis=0).tolist() == [[0, 1], [1, 0]]


def test_score_rejects_undefined_row_unless_its_weight_is_zero():
    model = KMeans(2, metric="cosine", init=ROWS[:2]).fit(ROWS)
    queries = [[3, 4], [0, 0]]
    with pytest.raises(ValueError, match="undefined for row 1 of X"):
        model.score(queries)
    assert model.score(queries, sample_weight=[2, 0]) == pytest.approx(-2 * (1 - 4 / 5))
