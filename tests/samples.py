"""Test cases for every registered measure, and random rows from each measure's domain."""

from typing import NamedTuple

import numpy as np
import pytest

import proxim as px

UNWEIGHTED_MEASURES = (
    "mahalanobis",
    "jensen_shannon",
    "hellinger",
    "kullback_leibler",
    "wasserstein",
    "spearman",
    "spearman_similarity",
)
# Geographic measures need exactly two features; they have their own test module.
_ANY_DIMENSION_INFOS = [info for info in px.list_measures() if info.domain != "places"]


class Case(NamedTuple):
    """A registry entry, with parameters."""

    info: px.MeasureInfo
    parameters: dict

    def __str__(self):
        return "-".join([self.info.name, *map(str, self.parameters.values())])

    @property
    def supports_weights(self):
        return self.info.name not in UNWEIGHTED_MEASURES

    @property
    def missing_policies(self):
        """The supported values of `missing`, other than "raise"."""
        if self.info.domain == "mixed":
            return ["skip"]
        if self.info.name == "mahalanobis":
            return ["mean", "conditional"]
        if self.info.name == "wasserstein":
            return ["mean"]
        return ["skip", "mean", *["conditional"] * (self.info.domain == "real")]

    def fit(self, X, **options):
        return self.info.measure.fit(X, **self.parameters, **options)

    def make_rows(self, rng, row_count, feature_count, dtype="f8", missing_rate=0.0):
        shape, domain = (row_count, feature_count), self.info.domain
        if domain in ("binary", "symbols"):
            rows = rng.integers(0, 2 if domain == "binary" else 4, shape)
        else:
            rows = rng.normal(size=shape) if domain in ("real", "mixed") else rng.random(shape)
        rows = rows.astype(dtype)
        if missing_rate:
            rows[rng.random(shape) < missing_rate] = np.nan
        return rows


_INFO_BY_NAME = {info.name: info for info in _ANY_DIMENSION_INFOS}
REGISTRY = [Case(info, {}) for info in _INFO_BY_NAME.values()]
CASES = [
    *REGISTRY,
    *(Case(_INFO_BY_NAME["minkowski"], {"p": p}) for p in (0.5, 1.5, 2.7, 3, 4, 7, 100)),
    *(Case(_INFO_BY_NAME["fuzzy_similarity"], {"q": q}) for q in (0.5, 2)),
    Case(_INFO_BY_NAME["aitchison"], {"pseudocount": 0.5}),
    Case(_INFO_BY_NAME["tversky_similarity"], {"alpha": 0.9, "beta": 0.2}),
]


def parametrize_cases(cases, *domains):
    selected_cases = [case for case in cases if not domains or case.info.domain in domains]
    return pytest.mark.parametrize("case", selected_cases, ids=str)


parametrize_dtype = pytest.mark.parametrize("dtype", ["f8", "f4"])


def make_rows_and_measure(case, rng, row_count, dtype):
    """Return rows with duplicates, missing values and undefined pairs, and a fitted measure."""
    X = case.make_rows(rng, row_count, 6, dtype, missing_rate=0.1)
    X[rng.integers(0, row_count, row_count // 4)] = X[rng.integers(0, row_count, row_count // 4)]
    X[3] = np.nan
    # An explicit min_shared keeps nearly empty rows as neighbors.
    policy = case.missing_policies[0]
    return X, case.fit(X, missing=policy, **{"min_shared": 1} if policy == "skip" else {})


def make_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
