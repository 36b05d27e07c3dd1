"""Compares measures with hand-computed examples and with other libraries."""

import math
from pathlib import Path

import numpy as np
import pytest
from oracles import Expected, approx_six_decimals
from scipy.spatial.distance import cdist

import proxim as px

X, Y = [0, 1, 2], [4, 3, 2]
A, B = [0, 1, 2, 1, 2, 1], [1, 0, 2, 1, 0, 1]
FUZZY_ROW = [1 / 2, 1 / 3, 1 / 4]


@pytest.mark.parametrize(
    ("measure", "x", "y", "expected"),
    [
        (px.Manhattan(), X, Y, 6),
        (px.Euclidean(), X, Y, 4.472136),
        (px.Chebyshev(), X, Y, 4),
        (px.Minkowski(math.inf), X, Y, 4),
        (px.Chebyshev(weights=[0.1, 5, 1]), X, Y, 10),
        (px.Clark(), X, Y, 0.645497),
        (px.InnerProduct(), X, Y, 7),
        (px.CosineSimilarity(), X, Y, 0.581318),
        (px.PearsonSimilarity(), X, Y, -1),
        (px.TanimotoSimilarity(), X, Y, 7 / 27),
        (px.RelativeEuclideanSimilarity(), X, Y, 0.413200),
        (px.LogRange([10, 11.5, 12]), X, Y, 0.092215),
        (px.LogRange([30, 31.5, 32]), X, Y, 0.029471),
        (px.LogRange([4, 2]), [0, 1], [4, 3], math.inf),
        (px.HammingCount(), A, B, 3),
        (px.Manhattan(), A, B, 4),
        (px.DiscreteTanimotoSimilarity(), A, B, 0.5),
        (px.DiscreteTanimotoSimilarity(), [0, 0, 1, 2, 2], [0, 1, 1, 2, 1], 0.5),
        (px.MatchingSimilarity(), [0, 0, 1, 2, 2], [0, 1, 1, 2, 1], 0.6),
        (px.FuzzySimilarity(), [1, 1, 1], [1, 1, 1], 3),
        (px.FuzzySimilarity(), FUZZY_ROW, FUZZY_ROW, 1.916667),
        (px.FuzzySimilarity(), [0.5] * 3, [0.5] * 3, 1.5),
        (px.FuzzySimilarity(), [0.75] * 3, [1] * 3, 2.25),
        (px.TanimotoSimilarity(), [0, 0], [0, 0], 1),
        (px.DiscreteTanimotoSimilarity(), [0, 0], [0, 0], 1),
        (px.RelativeEuclidean(), [0, 0], [0, 0], 0),
        (px.BrayCurtis(), [0, 0], [0, 0], 0),
        (px.Jaccard(), [0, 0], [0, 0], 0),
    ],
    ids=str,
)
def test_pair_values_match_worked_examples(measure, x, y, expected):
    assert measure(x, y) == approx_six_decimals(expected)
    assert px.pairwise([x], [y], measure)[0, 0] == approx_six_decimals(expected)
    assert Expected(measure, [x], [y]).values[0, 0] == approx_six_decimals(expected)


def test_contingency_table_matches_worked_example():
    assert px.contingency_table(A, B).tolist() == [[0, 1, 0], [1, 2, 0], [1, 0, 1]]


def test_balance_weights_matches_worked_example():
    weights = px.balance_weights(list("AAAAB"))
    assert (weights / weights[0]).tolist() == [1, 1, 1, 1, 4]


def test_gower_matches_worked_example():
    rows = [[1.2, 1.5, 1.9, 0, 1], [0.3, 0.4, 0.6, 0, 0], [10, 13, 15, 1, 2], [6, 6, 7, 1, 1]]
    measure = px.GowerSimilarity.fit(rows, kinds=[*["numeric"] * 3, "presence", "nominal"])
    actual = px.pairwise(rows, None, measure, condensed=True)
    assert actual == approx_six_decimals([0.682409, 0.054073, 0.558769, 0, 0.304696, 0.495304])
    Expected(measure, rows, rows).check_values(actual, np.triu_indices(4, 1))


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_missing_policies_match_worked_example(missing):
    rows = [[0, 0], [1, None], [0, None], [2, 2], [3, 1]]
    assert px.Manhattan.fit(rows, missing=missing)(*rows[:2]) == 2
    assert px.pairwise(rows, None, px.Manhattan(missing=missing))[0, 1] == 2


@pytest.mark.parametrize(
    ("measure", "x", "y", "z"),
    [
        (px.Minkowski(0.5), [0, 0], [1, 0], [1, 1]),
        (px.SqEuclidean(), [0], [1], [2]),
        (px.LogRange([1]), [0], [0.25], [0.5]),
        (px.Cosine(), [1, 0], [1, 1], [0, 1]),
        (px.TanimotoDistance(), [1], [2], [4]),
        (px.Gower.fit([[0, 0], [1, 0]]), [0, 0], [None, 0], [1, 0]),
    ],
    ids=str,
)
def test_counterexamples_to_the_triangle_inequality(measure, x, y, z):
    assert measure(x, z) > measure(x, y) + measure(y, z)
    assert "triangle" not in measure.axioms


@pytest.mark.parametrize(
    "name",
    [
        "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "dice",
        "euclidean", "hamming", "jaccard", "jensenshannon", "minkowski", "rogerstanimoto",
        "russellrao", "sokalsneath", "sqeuclidean", "yule", "mahalanobis", "seuclidean",
    ],
)  # fmt: skip
def test_scipy_aliases_match_cdist(name, rng):
    info = next(info for info in px.list_measures() if name in (info.name, *info.aliases))
    queries, reference = rng.random((2, 40, 20))
    if info.domain != "real" and name != "jensenshannon":
        queries, reference = queries < 0.5, reference < 0.5
    statistics = {
        "mahalanobis": {"VI": np.linalg.inv(np.cov(reference.T))},
        "seuclidean": {"V": reference.var(axis=0, ddof=1)},
    }
    expected = cdist(queries, reference, name, **statistics.get(name, {}))
    np.testing.assert_allclose(px.pairwise(queries, reference, name), expected, rtol=1e-12)
    if name not in ("chebyshev", "jensenshannon", *statistics):
        w = rng.random(20)
        actual = px.pairwise(queries, reference, info.measure(weights=w))
        np.testing.assert_allclose(actual, cdist(queries, reference, name, w=w), rtol=1e-12)


@pytest.mark.kernels
def test_tanimoto_matches_rdkit():
    rdkit = pytest.importorskip("rdkit")
    from rdkit import Chem, DataStructs
    from rdkit.Chem import rdFingerprintGenerator

    lines = (Path(rdkit.__file__).parent / "Data/NCI/first_5K.smi").read_text().splitlines()
    molecules = filter(None, (Chem.MolFromSmiles(line.split()[0]) for line in lines[:300]))
    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    fingerprints = list(map(generator.GetFingerprint, molecules))
    assert len(fingerprints) > 250
    packed = px.Bits(list(map(DataStructs.BitVectToBinaryText, fingerprints)))
    expected = [
        DataStructs.BulkTanimotoSimilarity(fingerprint, fingerprints)
        for fingerprint in fingerprints
    ]
    for rows in (packed, packed.unpack(), packed.unpack().astype(float)):
        assert px.pairwise(rows, None, "tanimoto_similarity").tolist() == expected
    tversky = [
        DataStructs.BulkTverskySimilarity(fingerprint, fingerprints, 0.75, 0.25)
        for fingerprint in fingerprints
    ]
    assert px.pairwise(packed, None, px.TverskySimilarity(0.75, 0.25)).tolist() == tversky


def test_fuzzy_similarity_of_infinite_order_is_maximum_agreement(rng):
    X = rng.random((9, 5))
    agreements = np.maximum(np.minimum(X, X[:, None]), np.minimum(1 - X, 1 - X[:, None]))
    actual = px.pairwise(X, None, px.FuzzySimilarity(np.inf))
    np.testing.assert_allclose(actual, agreements.max(axis=2), 1e-15)
