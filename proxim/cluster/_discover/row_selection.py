"""Selection of rows: an even sample, and the rows of each label."""

import numpy as np

from proxim._data.columns import Array

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def select_sample(count: int, max_size: int) -> Array:
    """Return up to `max_size` ascending indices below `count`, spread evenly without a period."""
    if count <= max_size:
        return np.arange(count)
    return np.flatnonzero(np.arange(count) * _GOLDEN_RATIO % 1 < max_size / count)[:max_size]


def group_indices(labels: Array, label_count: int) -> list[Array]:
    """Return the ascending indices of each of `label_count` labels."""
    stops = np.bincount(labels, minlength=label_count).cumsum()
    return np.split(labels.argsort(kind="stable"), stops[:-1])
