"""`butina` equals RDKit's clustering of the full matrix."""

import numpy as np
import pytest
from workloads import PARALLEL, make_sources

import proxim as px
from cluster.cases import CASES, get_sign, make_normal_rows, parametrize_case_name, renumber_labels

Butina = pytest.importorskip("rdkit.ML.Cluster.Butina")


def compute_rdkit_labels(matrix, threshold):
    matrix = matrix.astype(float)
    np.fill_diagonal(matrix, -np.inf)  # Under some measures, a row is not its own neighbor.
    labels = np.empty(len(matrix), int)
    for label, rows in enumerate(Butina.ClusterData(matrix, len(matrix), threshold, True)):
        labels[list(rows)] = label
    return renumber_labels(labels)


@parametrize_case_name
def test_every_measure_equals_rdkit(case):
    X, measure = CASES[case]
    sign = get_sign(measure)
    matrix = sign * px.pairwise(X, None, measure)
    threshold = float(np.quantile(matrix, 0.1, method="lower"))
    actual = px.cluster.butina(X, measure, threshold=sign * threshold)
    assert actual.tolist() == compute_rdkit_labels(matrix, threshold)


@pytest.mark.parametrize("name", make_sources(2))
def test_every_source_equals_rdkit(name, plans):
    X, measure, algorithm = make_sources(150)[name]
    matrix = px.pairwise(X, None, measure)
    threshold = float(np.quantile(matrix, 0.05, method="lower"))
    plans.force_algorithms(algorithm | PARALLEL)
    actual = px.cluster.butina(X, measure, threshold=threshold, workers=3)
    assert actual.tolist() == compute_rdkit_labels(matrix, threshold)


@pytest.mark.parametrize("threshold", [-1, 0, 0.2, 1, np.inf])
def test_many_batches_with_duplicates_equal_rdkit(threshold):
    X = make_normal_rows(2100, 2).round(1)
    X[::4] = X[0]
    actual = px.cluster.butina(X, threshold=threshold)
    assert actual.tolist() == compute_rdkit_labels(px.pairwise(X), threshold)
