"""Tests the rejection of cluster, order and neighbor counts that the data cannot support."""

import numpy as np
import pytest

import proxim as px
from proxim.numba import Rows
from proxim.sklearn import KMedoids


@pytest.mark.parametrize("measure", ["euclidean", "cosine_similarity", "gower", "precomputed"])
def test_more_clusters_than_distinct_rows_are_rejected(measure):
    rows = np.array([[1.0, 2], [5, 1], [2, 9]])[[0, 1, 0, 2, 1, 0]]
    data = px.pairwise(rows) if measure == "precomputed" else rows
    for cluster in (
        lambda n: px.cluster.kmedoids(data, measure, n_clusters=n).labels,
        lambda n: KMedoids(measure, n_clusters=n).fit(data).labels_,
        lambda n: px.cluster.agglomerate(data, measure, how="average", n_clusters=n),
    ):
        assert cluster(3).tolist() == [0, 1, 0, 2, 1, 0]
        for n_clusters in (4, 6):
            with pytest.raises(ValueError, match="only 3 distinct rows"):
                cluster(n_clusters)


def test_huge_counts_are_rejected_before_allocation():
    with pytest.raises(ValueError, match="lower n_orders"):
        px.cluster.sweep(np.arange(10_000)[:, None], n_orders=2**31)
    with pytest.raises(ValueError, match="above the number of candidates"):
        Rows([[0], [1]]).nearest(2**31)
