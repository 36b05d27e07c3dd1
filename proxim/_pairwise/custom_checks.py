"""Checks on a sample what was assumed or declared about a user-defined function."""

import numpy as np

from proxim._data.columns import Array
from proxim._data.dataset import Dataset
from proxim._pairwise.problem import Problem
from proxim._utils.scheduler import Scheduler
from proxim.measures._conversions import get_base_measure
from proxim.measures._custom import Custom

# The function is called for each ordered pair of this many rows.
_KIND_SAMPLE_SIZE = 5
_METRIC_SAMPLE_SIZE = 24
_TOLERANCE = 1e-6  # Absolute and relative; above the rounding error of float32 and of arccos.


def check_declared_metric(problem: Problem) -> None:
    """Raise a ValueError with a counterexample if a function violates its `is_metric=True`."""
    measure, reference = get_base_measure(problem.measure), problem.reference
    if not isinstance(measure, Custom) or "is_metric" not in measure._arguments:
        return
    key = "metric violation", id(measure.function)
    if violation := reference.get_or_compute(key, lambda: _find_violation(measure, reference)):
        raise ValueError(
            f"{measure!r} is not a metric: for rows of {reference.label}, {violation}; fix the "
            "function, or remove is_metric=True"
        )


def check_custom_measure(problem: Problem) -> None:
    """Raise a ValueError if a function is not the metric or the distance that it is used as.

    Only the reference set is sampled, once, so the queries never affect the result.
    """
    measure, reference = get_base_measure(problem.measure), problem.reference
    if not isinstance(measure, Custom) or len(reference) < 2:
        return
    check_declared_metric(problem)
    if measure._arguments.keys() & {"kind", "is_metric"}:
        return
    key = "is similarity", id(measure.function)
    if reference.get_or_compute(key, lambda: _is_similarity(measure, reference)):
        raise ValueError(
            f"{measure!r} is read as a distance, but it puts rows of {reference.label} closer to "
            "other rows than to themselves, as a similarity does; pass Custom(function, "
            "kind='similarity'), or kind='dissimilarity' if smaller values are closer"
        )


def _compute_sample_matrix(
    measure: Custom, dataset: Dataset, sample_size: int
) -> tuple[Array, Array]:
    """Return the indices of up to `sample_size` evenly spaced rows, and their matrix."""
    rows = np.linspace(0, len(dataset) - 1, min(len(dataset), sample_size)).astype(np.int64)
    # Distinct arguments to select_pairs prevent the engine from mirroring one triangle.
    problem = Problem.from_datasets(measure, dataset, dataset).select_pairs(rows, rows.copy())
    return rows, problem.compute_matrix(Scheduler(1))


@np.errstate(all="ignore")
def _find_violation(measure: Custom, dataset: Dataset) -> str:
    """Return a counterexample to the metric axioms in a sample of `dataset`, or ""."""
    rows, sample_matrix = _compute_sample_matrix(measure, dataset, _METRIC_SAMPLE_SIZE)
    values = sample_matrix.astype(float)
    margin = 1 + _TOLERANCE

    def format_pair(i: int, j: int) -> str:
        return f"d({rows[i]}, {rows[j]}) = {values[i, j]:.9g}"

    for i, j in np.argwhere(values < 0)[:1]:
        return f"{format_pair(i, j)} is negative"
    for i, j in np.argwhere(values > margin * values.T)[:1]:
        return f"{format_pair(i, j)}, but {format_pair(j, i)}"
    for i, j, k in np.argwhere(values[:, None] > margin * (values[:, :, None] + values))[:1]:
        return f"{format_pair(i, k)} exceeds {format_pair(i, j)} plus {format_pair(j, k)}"
    return ""


def _is_similarity(measure: Custom, dataset: Dataset) -> bool:
    values = _compute_sample_matrix(measure, dataset, _KIND_SAMPLE_SIZE)[1]
    with np.errstate(all="ignore"):
        # An inner product <x, y> can exceed <x, x>, but never the mean of <x, x> and <y, y>.
        self_values = np.add.outer(values.diagonal() / 2, values.diagonal() / 2)
        is_different = ~np.isclose(values, self_values, _TOLERANCE, _TOLERANCE)
        closer_count = np.count_nonzero(is_different & (values < self_values))
        farther_count = np.count_nonzero(is_different & (values > self_values))
    return bool(closer_count > 2 * farther_count)  # An antisymmetric function has equal counts.
