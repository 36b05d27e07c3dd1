"""Fast, accurate proximity measures for clustering and pattern recognition."""

import importlib as _importlib
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from proxim import _require_build  # noqa: F401

# isort: split
from proxim import _core  # noqa: F401  (compiled callers look for it as an attribute)
from proxim._axioms._check import check_axioms
from proxim._axioms._matrix import check_matrix
from proxim._axioms._report import AxiomReport, Violation
from proxim._capi import datasets as _capi_datasets  # noqa: F401  (it registers a handle factory)
from proxim._capi import measures as _capi_measures  # noqa: F401  (it registers a handle factory)
from proxim._config import VERSION as __version__
from proxim._config import get_config, get_include, show_config
from proxim._data.bits import Bits
from proxim._neighbors.counts import count_within
from proxim._neighbors.farthest import Selection, select_farthest
from proxim._neighbors.index import Index
from proxim._neighbors.search import Nearest, Within, nearest, within
from proxim._pairwise.matrix import paired, pairwise
from proxim._pairwise.sums import sum_pairwise
from proxim._preprocessing import (
    Binner,
    Scaler,
    balance_weights,
    discretize,
    drop_incomplete,
    standardize,
)
from proxim._preprocessing.contingency import contingency_table
from proxim._sets.between_sets import between_sets
from proxim._sets.centers import Center, center
from proxim._sets.point_to_set import point_to_set
from proxim._sets.set_to_set import set_to_set
from proxim._sets.shapes import Ellipsoid, Hyperplane, Hypersphere
from proxim._utils import serialization as _serialization
from proxim.measures._base import Measure
from proxim.measures._binary import (
    Dice,
    DiceSimilarity,
    Jaccard,
    JaccardSimilarity,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    TverskySimilarity,
    Yule,
)
from proxim.measures._conversions import to_dissimilarity, to_similarity
from proxim.measures._counts import (
    Aitchison,
    ChiSquare,
    Hellinger,
    KullbackLeibler,
    Ruzicka,
    RuzickaSimilarity,
    Wasserstein,
)
from proxim.measures._custom import Custom
from proxim.measures._discrete import (
    DiscreteTanimotoDistance,
    DiscreteTanimotoSimilarity,
    Hamming,
    HammingCount,
    MatchingSimilarity,
)
from proxim.measures._fuzzy import FuzzySimilarity
from proxim.measures._geodesic import GreatCircle
from proxim.measures._gower import Gower, GowerSimilarity
from proxim.measures._minkowski import Chebyshev, Euclidean, Manhattan, Minkowski, SqEuclidean
from proxim.measures._precomputed import Precomputed
from proxim.measures._products import (
    Angular,
    Correlation,
    Cosine,
    CosineSimilarity,
    InnerProduct,
    PearsonSimilarity,
    Spearman,
    SpearmanSimilarity,
    TanimotoDistance,
    TanimotoSimilarity,
)
from proxim.measures._registry import MeasureInfo, fit, list_measures
from proxim.measures._relative import (
    BrayCurtis,
    Canberra,
    Clark,
    JensenShannon,
    RelativeEuclidean,
    RelativeEuclideanSimilarity,
)
from proxim.measures._scaled import LogRange, Mahalanobis, StandardizedEuclidean

# isort: split
# Pickles refer to these undocumented classes by their names in this module.
from proxim._data.times import NanosecondTime  # noqa: F401
from proxim._neighbors.search import Neighbors  # noqa: F401
from proxim._preprocessing import Complete, Discretized, Standardized  # noqa: F401

__all__ = [
    "Aitchison",
    "Angular",
    "AxiomReport",
    "Binner",
    "Bits",
    "BrayCurtis",
    "Canberra",
    "Center",
    "Chebyshev",
    "ChiSquare",
    "Clark",
    "Correlation",
    "Cosine",
    "CosineSimilarity",
    "Custom",
    "Dice",
    "DiceSimilarity",
    "DiscreteTanimotoDistance",
    "DiscreteTanimotoSimilarity",
    "Ellipsoid",
    "Euclidean",
    "FuzzySimilarity",
    "Gower",
    "GowerSimilarity",
    "GreatCircle",
    "Hamming",
    "HammingCount",
    "Hellinger",
    "Hyperplane",
    "Hypersphere",
    "Index",
    "InnerProduct",
    "Jaccard",
    "JaccardSimilarity",
    "JensenShannon",
    "KullbackLeibler",
    "LogRange",
    "Mahalanobis",
    "Manhattan",
    "MatchingSimilarity",
    "Measure",
    "MeasureInfo",
    "Minkowski",
    "Nearest",
    "PearsonSimilarity",
    "Precomputed",
    "RelativeEuclidean",
    "RelativeEuclideanSimilarity",
    "RogersTanimoto",
    "RussellRao",
    "Ruzicka",
    "RuzickaSimilarity",
    "Scaler",
    "Selection",
    "SokalSneath",
    "Spearman",
    "SpearmanSimilarity",
    "SqEuclidean",
    "StandardizedEuclidean",
    "TanimotoDistance",
    "TanimotoSimilarity",
    "TverskySimilarity",
    "Violation",
    "Wasserstein",
    "Within",
    "Yule",
    "__version__",
    "balance_weights",
    "between_sets",
    "center",
    "check_axioms",
    "check_matrix",
    "contingency_table",
    "count_within",
    "discretize",
    "drop_incomplete",
    "fit",
    "get_config",
    "get_include",
    "list_measures",
    "nearest",
    "paired",
    "pairwise",
    "point_to_set",
    "select_farthest",
    "set_to_set",
    "show_config",
    "standardize",
    "sum_pairwise",
    "to_dissimilarity",
    "to_similarity",
    "within",
]

_serialization.register_former_modules(__name__)

_LAZY_MODULES = ("cluster", "dask", "distance", "numba", "plot", "sklearn", "stats")

if _TYPE_CHECKING:
    from proxim import cluster, dask, distance, numba, plot, sklearn, stats  # noqa: F401


def __getattr__(name: str) -> _ModuleType:
    """Import the submodule `name` on first use, since some of them import large libraries."""
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'proxim' has no attribute {name!r}")
    return _importlib.import_module(f"proxim.{name}")
