"""Evaluates a new KernelSpec on a sample pair, so that an inconsistent one raises an error."""

import math

import numpy as np

from proxim._engine.measure.kernel_spec import KernelSpec
from proxim._engine.measure.single_pair import compute_pair_value
from proxim._engine.sources.source import EncodedDataset
from proxim._kernels.interface import (
    Domain,
    Fallback,
    MissingPolicy,
    Postprocess,
    RowTransform,
    Trait,
)

_SAMPLE_ROWS = np.array([[0.125, 0.75, 0.5, 0.875], [0.625, 0.25, 0.375, 0.125]])
_INCREASING_POSTPROCESSES = (
    Postprocess.SUM,
    Postprocess.MAX_TERM,
    Postprocess.SQUARE_ROOT,
    Postprocess.ROOT,
    Postprocess.MEAN,
)


def _compute_value(
    kernel_spec: KernelSpec, rows: np.ndarray, weights: list[float] | None = None
) -> float:
    """Return the value of `rows[0]` and `rows[1]`."""
    feature_count = rows.shape[1]
    kernel_spec = kernel_spec.replace(
        feature_count=feature_count, traits=kernel_spec.traits & ~Trait.PAIR_USES_TILE
    )
    if weights:
        kernel_spec.apply_weights(np.array(weights))
    compiled_measure = kernel_spec.compile()
    return compute_pair_value(
        EncodedDataset(compiled_measure, rows[:1], feature_count),
        EncodedDataset(compiled_measure, rows[1:], feature_count),
    )


def check_kernel_spec(kernel_spec: KernelSpec, takes_weights: bool) -> None:
    """Raise ValueError if `kernel_spec` contradicts its traits, its fallback or its weights."""
    if kernel_spec.traits & Trait.MONOTONIC_IN_DIFFERENCES and (
        kernel_spec.postprocess not in _INCREASING_POSTPROCESSES
        or kernel_spec.row_transform != RowTransform.NO_TRANSFORM
    ):
        raise ValueError(
            "MONOTONIC_IN_DIFFERENCES needs NO_TRANSFORM and an increasing postprocess step"
        )
    has_feature_arrays = kernel_spec.scales is not None or kernel_spec.whitening is not None
    if not kernel_spec.terms or has_feature_arrays or kernel_spec.symbol_bits:
        return
    rows = (
        np.array([[0, 1, 1, 1], [1, 0, 1, 0]])
        if kernel_spec.domain == Domain.BINARY
        else _SAMPLE_ROWS
    )
    value = _compute_value(kernel_spec, rows)
    if math.isnan(value):
        raise ValueError("the kernel spec gives NaN for ordinary rows; check its terms")
    # A missing value makes the kernels use the fallback.
    padded = np.column_stack([rows, [np.nan, 0]])
    recomputed = _compute_value(
        kernel_spec.replace(missing_policy=MissingPolicy.SKIP), padded, [1, 1, 1, 1, 1e-30]
    )
    if not math.isclose(value, recomputed, rel_tol=1e-9):
        raise ValueError(
            f"the kernel spec gives {value}, but {recomputed} when it is recomputed "
            f"{Fallback(kernel_spec.fallback).name}; check its fallback= and its p="
        )
    if takes_weights and kernel_spec.postprocess != Postprocess.MAX_TERM:
        # A repeated feature is equivalent to a weight of 2.
        repeated, weighted = (
            _compute_value(kernel_spec, rows[:, [0, 0, 1, 2, 3]]),
            _compute_value(kernel_spec, rows, [2, 1, 1, 1]),
        )
        if not math.isclose(repeated, weighted, rel_tol=1e-9):
            raise ValueError("the kernel spec's term does not multiply by its weight")
