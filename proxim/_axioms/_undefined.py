"""Finds a pair of non-degenerate rows for which a user's function returns NaN."""

import numpy as np

from proxim._axioms._artifacts import find_overflows
from proxim._axioms._evidence import Evidence, Witness
from proxim._data.dataset import Dataset
from proxim._data.objects import ObjectDataset
from proxim.measures._custom import Custom


def find_undefined_pair(evidence: Evidence, dataset: Dataset | None) -> Witness | None:
    """Return a NaN pair that violates "bounded", or None. Only Custom measures are tested.

    Registered measures document their undefined pairs. As for those measures, a zero or constant
    row is exempt if its value with itself is NaN.
    """
    evidence = evidence.unconverted
    if dataset is None or not isinstance(evidence.measure, Custom) or not evidence.undefined_pairs:
        return None
    is_undefined = np.isnan(evidence.values)
    for row in np.flatnonzero(is_undefined.diagonal()).tolist():
        if _is_degenerate(dataset, row):
            is_undefined[row] = is_undefined[:, row] = False
    if evidence.is_generated and is_undefined.any():
        is_undefined &= ~find_overflows(evidence.measure, dataset)
    return divmod(int(is_undefined.argmax()), len(dataset)) if is_undefined.any() else None


def _is_degenerate(dataset: Dataset, row: int) -> bool:
    """Return whether the row is zero, constant over several features, or an empty collection."""
    if isinstance(dataset, ObjectDataset):
        item = dataset.get_record(row)
        return isinstance(item, str | bytes | list | tuple | set | frozenset | dict) and not item
    values = dataset.take([row]).to_numbers()[0]
    non_missing = values[~np.isnan(values)]  # imputation may make the whole row constant
    return bool((non_missing == (non_missing[:1] if dataset.feature_count > 1 else 0)).all())
