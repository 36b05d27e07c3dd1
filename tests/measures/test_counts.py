"""Tests the measures for counts, compositions and ranks, and their domain checks."""

import numpy as np
import pytest
from oracles import Expected, assert_same, check_entry_points
from samples import CASES, parametrize_cases
from scipy import stats
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel

import proxim as px


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ruzicka_similarity", 5 / 13), ("ruzicka", 8 / 13), ("weighted_jaccard", 8 / 13),
        ("hellinger", 0.3803584118849261), ("chi_square", 4.8), ("wasserstein", 1.1),
        ("kullback_leibler", 0.6284675952498993), ("aitchison", 2.1869289625503665),
        ("spearman_similarity", -5 / 6), ("spearman", 11 / 6),
    ],
)  # fmt: skip
def test_count_measures_match_worked_examples(name, value):
    assert px.pairwise([[4, 1, 2, 1]], [[1, 2, 2, 5]], name).item() == pytest.approx(value, 1e-14)


def test_kullback_leibler_is_asymmetric(rng):
    measure = px.KullbackLeibler()
    assert measure([1, 2, 2, 5], [4, 1, 2, 1]) == pytest.approx(0.5815754049028404, 1e-14)
    assert px.pairwise([[1, 1], [1, 0]], None, measure).tolist() == [
        [0, np.inf],
        [pytest.approx(np.log(2)), 0],
    ]
    X, labels = rng.random((40, 6)), np.arange(40) % 2
    matrix = px.pairwise(X[::2], X[1::2], measure)
    chamfer = matrix.min(axis=0).mean() + matrix.min(axis=1).mean()
    assert px.between_sets(X, labels, measure, how="chamfer")[0, 1] == pytest.approx(chamfer, 1e-14)


def compute_clr(X):
    return np.log(X) - np.log(X).mean(axis=1, keepdims=True)


@pytest.mark.parametrize("feature_count", [2, 7, 16, 33, 300])
@pytest.mark.kernels
def test_count_measures_match_scipy_and_scikit_learn(feature_count, rng):
    X = rng.poisson(3, (12, feature_count)) + np.arange(feature_count) % 2 * 20.0
    bins = np.arange(feature_count)
    for measure, expected in [
        ("chi_square", -additive_chi2_kernel(X)),
        ("kullback_leibler", cdist(X, X, stats.entropy)),
        ("wasserstein", cdist(X, X, lambda x, y: stats.wasserstein_distance(bins, bins, x, y))),
        ("spearman_similarity", stats.spearmanr(X, axis=1).statistic),
        (px.Aitchison(1), cdist(compute_clr(X + 1), compute_clr(X + 1))),
    ]:
        np.testing.assert_allclose(px.pairwise(X, None, measure), expected, 1e-11, 1e-13)


def test_ruzicka_matches_rdkit():
    chem = pytest.importorskip("rdkit.Chem")
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
    from rdkit.DataStructs import BulkTanimotoSimilarity

    morgan = GetMorganGenerator(radius=2)
    molecules = list(map(chem.MolFromSmiles, ["CCO", "CCCCCCO", "c1ccccc1O", "CC(=O)Oc1ccccc1"]))
    fingerprints = list(map(morgan.GetCountFingerprint, molecules))
    counts = np.array(list(map(morgan.GetCountFingerprintAsNumPy, molecules)))
    expected = np.array(
        [BulkTanimotoSimilarity(fingerprint, fingerprints) for fingerprint in fingerprints]
    )
    assert_same(px.pairwise(counts, None, "ruzicka_similarity"), expected)


@pytest.mark.parametrize(
    "measure", [px.KullbackLeibler(), px.Wasserstein(), px.Aitchison(), px.Aitchison(1)], ids=repr
)
@pytest.mark.kernels
def test_nearly_proportional_rows_keep_relative_accuracy(measure, rng):
    base = rng.random(9)
    noise = rng.normal(size=(8, 9)) * np.logspace(-15, -1, 8)[:, None]
    for factor in (1, 3, 1e-9):
        check_entry_points(measure, base[None], factor * base * (1 + noise))


@pytest.mark.parametrize(
    "name", ["hellinger", "kullback_leibler", "wasserstein", "ruzicka", "chi_square", "aitchison"]
)
def test_negative_count_error_gives_position(name):
    with pytest.raises(ValueError, match=r"row 1, column 0 is -2.* non-negative"):
        px.pairwise([[1, 2], [-2, 1]], None, name)


def test_aitchison_zero_error_suggests_pseudocount():
    X = np.array([[1, 2], [3, 0]])
    for call in (
        px.Index,
        lambda X, measure: px.pairwise(X, None, measure),
        lambda X, measure: measure(*X),
    ):
        for measure in (px.Aitchison(), px.to_similarity("aitchison")):
            with pytest.raises(ValueError, match=r"column 1 is 0.*pseudocount"):
                call(X, measure)
    assert px.Aitchison(weights=[1, 0])(*X) == 0


def test_binary_measure_error_for_counts_suggests_ruzicka():
    with pytest.raises(ValueError, match="use Ruzicka"):
        px.Jaccard()([2, 0], [1, 1])


@parametrize_cases([case for case in CASES if "skip" in case.missing_policies])
@pytest.mark.kernels
def test_min_shared_matches_oracle(case, rng):
    X = case.make_rows(rng, 9, 6, missing_rate=0.3)
    weights = [1, 2, 0, 1, 3, 1] if case.supports_weights else None
    measure = case.fit(case.make_rows(rng, 20, 6), missing="skip", min_shared=3, weights=weights)
    assert np.isnan(Expected(measure, X[:4], X[4:]).values).any()
    check_entry_points(measure, X[:4], X[4:])


def test_invalid_min_shared_is_rejected():
    with pytest.raises(ValueError, match="min_shared needs missing='skip'"):
        px.Euclidean(min_shared=2)
    with pytest.raises(ValueError, match="min_shared=3 exceeds"):
        px.pairwise([[1, 2]], None, px.Euclidean(missing="skip", min_shared=3))
    with pytest.raises(ValueError, match="min_shared=3 exceeds"):
        px.Euclidean(missing="skip", min_shared=3)(np.ones(2), np.ones(2))


@pytest.mark.parametrize(
    "name", ["ruzicka", "chi_square", "hellinger", "kullback_leibler", "wasserstein", "spearman"]
)
def test_sparse_counts_match_oracle(name, rng):
    X = rng.poisson(0.3, (14, 40)) * 1.0
    X[3], X[4] = 0, X[5]
    Expected(px.fit(name, X), X[:7], X).check_values(
        px.pairwise(csr_array(X[:7]), csr_array(X), name)
    )


def test_aitchison_matches_scikit_bio(rng):
    from skbio.stats import composition

    X = rng.poisson(5, (9, 12)) + 0.5
    logs = composition.clr(X)
    np.testing.assert_allclose(px.pairwise(X, None, "aitchison"), cdist(logs, logs), 1e-12)


def test_domain_error_for_bits_gives_position():
    with pytest.raises(ValueError, match="X at row 0, column 1"):
        px.pairwise(px.Bits.pack([[1, 0]]), measure="aitchison")
