"""A drop-in for `scipy.spatial.distance` that runs on proxim's measures and needs no SciPy.

It follows SciPy's conventions rather than proxim's: results are float64, NaN propagates, any
non-zero value is true, and default statistics come from both inputs. Each SciPy name and its
keywords map to a measure, `pairwise` computes the values, and the pairs that the measure rejects
are then filled with SciPy's NaN or infinity.
"""

from proxim.distance._forms import is_valid_dm, is_valid_y, num_obs_dm, num_obs_y, squareform
from proxim.distance._hausdorff import directed_hausdorff
from proxim.distance._matrices import cdist, pdist
from proxim.distance._pairs import (
    braycurtis,
    canberra,
    chebyshev,
    cityblock,
    correlation,
    cosine,
    dice,
    euclidean,
    hamming,
    jaccard,
    jensenshannon,
    mahalanobis,
    minkowski,
    rogerstanimoto,
    russellrao,
    seuclidean,
    sokalsneath,
    sqeuclidean,
    yule,
)

__all__ = [
    "braycurtis",
    "canberra",
    "cdist",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "dice",
    "directed_hausdorff",
    "euclidean",
    "hamming",
    "is_valid_dm",
    "is_valid_y",
    "jaccard",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "num_obs_dm",
    "num_obs_y",
    "pdist",
    "rogerstanimoto",
    "russellrao",
    "seuclidean",
    "sokalsneath",
    "sqeuclidean",
    "squareform",
    "yule",
]
