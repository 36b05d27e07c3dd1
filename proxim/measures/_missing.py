"""The `missing=` policies: the statistics that each requires, and its fields in a KernelSpec."""

from typing import Any

import numpy as np

from proxim import _statistics
from proxim._data.columns import Array
from proxim._engine.measure.kernel_spec import KernelSpec
from proxim._kernels.interface import MissingPolicy

POLICIES = ("raise", "skip", "mean", "conditional")
STATISTICS = {"raise": (), "skip": (), "mean": ("mean",), "conditional": ("mean", "covariance")}

_MIN_INVERTIBLE_EIGENVALUE = 1e-3  # smaller eigenvalues make the inverse correlation inaccurate


def apply_policy(
    kernel_spec: KernelSpec, policy: str, mean: Any, covariance: Array | None, units: Array | None
) -> None:
    """Set the imputation fields of a new `kernel_spec`, for any `policy` but "raise"."""
    if policy == "skip":
        kernel_spec.missing_policy = MissingPolicy.SKIP
        return
    used_columns: Any = (
        slice(None) if kernel_spec.feature_indices is None else kernel_spec.feature_indices
    )
    kernel_spec.missing_policy, kernel_spec.imputation = MissingPolicy.IMPUTE, mean[used_columns]
    if policy == "mean":
        return
    assert covariance is not None
    spectrum = _statistics.compute_spectrum(covariance[used_columns][:, used_columns], "covariance")
    deviations = np.where(spectrum.scales > 0, spectrum.scales, 1)
    deviations *= 1 if units is None else units[used_columns]
    if spectrum.is_definite and spectrum.values[0] > _MIN_INVERTIBLE_EIGENVALUE:
        kernel_spec.missing_policy = MissingPolicy.CONDITION_ON_PRECISION
        dependence_matrix = np.linalg.inv(spectrum.correlation)
    else:
        kernel_spec.missing_policy, dependence_matrix = (
            MissingPolicy.CONDITION_ON_COVARIANCE,
            spectrum.correlation,
        )
    kernel_spec.imputation = np.vstack([kernel_spec.imputation, deviations, dependence_matrix])
