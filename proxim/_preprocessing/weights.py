"""Balances the weights of groups of features."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from proxim._data.columns import Array
from proxim._data.readers.containers import read_vector
from proxim._data.symbols import read_labels


def balance_weights(groups: Any) -> Array | dict[Hashable, float]:
    """Return weights that give every group of features the same total, and that average 1.

    Parameters
    ----------
    groups
        Each feature's group, in order or by column name. The weights have the same format.

    Examples
    --------
    >>> px.balance_weights(["A", "A", "A", "A", "B"]).tolist()
    [0.625, 0.625, 0.625, 0.625, 2.5]
    """
    if hasattr(groups, "keys"):
        groups_by_name = dict(groups)
        weights = np.asarray(balance_weights(list(groups_by_name.values())))
        return dict(zip(groups_by_name, weights.tolist(), strict=True))
    feature_count = len(read_vector(groups, "groups").missing)
    if not feature_count:
        raise ValueError("groups is empty")
    levels, codes = read_labels(groups, feature_count, "groups")
    return len(codes) / (len(levels) * np.bincount(codes)[codes])
