"""Approximate principal component analysis (PCA) by subspace iteration, for the PCA filter.

The accuracy of the axes affects only speed: any orthonormal axes give exact search results.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TARGET_EXPLAINED_VARIANCE = 0.9  # no more axes are added beyond this fraction
_MIN_EXPLAINED_VARIANCE = 0.8  # below this fraction, the filter increases the search time
_FEATURE_COUNT_STEP = 16  # the number of projected features is a multiple of this
_ITERATION_COUNT = 3


@np.errstate(all="ignore")
def compute_principal_axes(points: NDArray[Any], max_feature_count: int) -> NDArray[Any] | None:
    """Return the leading axes of `points` as rows, or None if they explain too little variance.

    There are fewer than `max_feature_count` axes, because a projected row has one more feature
    for the norm of its residual.
    """
    # Normalize the points, so that an outlier has the same weight as any other point.
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 2 * max_feature_count:
        return None
    basis = points[: max_feature_count + max_feature_count // 2].T
    for _ in range(_ITERATION_COUNT):  # a full decomposition would be cubic in the features
        basis = np.linalg.qr((points.T @ (points @ basis)).astype(float))[0].astype(np.float32)
    projected = points @ basis
    variances, rotation = np.linalg.eigh((projected.T @ projected).astype(float) / len(points))
    axis_counts = np.arange(_FEATURE_COUNT_STEP, max_feature_count + 1, _FEATURE_COUNT_STEP) - 1
    explained_variances = np.cumsum(variances[::-1])[axis_counts - 1]
    if not len(explained_variances) or explained_variances[-1] < _MIN_EXPLAINED_VARIANCE:
        return None
    axis_count = axis_counts[np.searchsorted(explained_variances[:-1], _TARGET_EXPLAINED_VARIANCE)]
    return np.linalg.qr(basis @ rotation[:, ::-1][:, :axis_count])[0].T
