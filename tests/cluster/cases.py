"""Common datasets, measures and helper functions for the clustering tests."""

import numpy as np
import pandas as pd
import pytest

import proxim as px


def make_normal_rows(row_count, feature_count=3, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, feature_count))


def renumber_labels(labels):
    label_map = {}
    return [label_map.setdefault(label, len(label_map)) for label in np.asarray(labels).tolist()]


def get_sign(measure):
    return 1 if measure.kind == "dissimilarity" else -1


def make_cases(row_count=60):
    rng = np.random.default_rng(1)
    real, bits = rng.uniform(0.05, 1, (row_count, 5)), rng.random((row_count, 70)) < 0.4
    incomplete = np.where((rng.random(real.shape) < 0.15) & (np.arange(5) > 0), np.nan, real)
    frame = pd.DataFrame(
        {"a": real[:, 0], "b": incomplete[:, 1], "c": rng.choice(list("xyz"), row_count)}
    )
    by_domain = {"binary": bits, "symbols": rng.integers(0, 3, (row_count, 12)), "mixed": frame}
    by_domain["places"] = 80 * real[:, :2]
    cases = {
        info.name: (by_domain.get(info.domain, real), info.measure())
        for info in px.list_measures()
        if "symmetry" in info.axioms
    } | {
        "bits": (px.Bits.pack(bits), px.TanimotoSimilarity()),
        "strings": (rng.choice(["a", "b", "c"], (row_count, 9)), px.Hamming()),
        "weights": (real, px.Euclidean(weights=[1, 0, 2, 3, 0.5])),
        "skip": (incomplete, px.Euclidean(missing="skip", min_shared=1)),
        "mean": (incomplete, px.Manhattan(missing="mean")),
        "conditional": (incomplete, px.Euclidean(missing="conditional")),
        "converted": (real, px.to_similarity("euclidean")),
        "custom": (real, px.Custom(lambda x, y: abs(x - y).max(), symmetric=True)),
        "float32": (real.astype(np.float32), px.Manhattan()),
    }
    return {name: (X, measure.fit(X)) if name not in ("custom", "converted") else (X, measure)
            for name, (X, measure) in cases.items()}  # fmt: skip


CASES = make_cases()


parametrize_case_name = pytest.mark.parametrize("case", CASES)
