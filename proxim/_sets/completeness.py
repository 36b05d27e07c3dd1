"""Filtering of nearest-member and center candidates by their number of missing values."""

from collections.abc import Callable

import numpy as np

from proxim._data.columns import Array
from proxim._data.groups import NOISE, Groups
from proxim._sets.members import find_first_minimum


def restrict_groups(groups: Groups, candidates: Array, row_count: int) -> Groups:
    """Return `groups` restricted to `candidates`, labeled by the index of each nonempty group."""
    codes = np.full(row_count, NOISE)
    codes[groups.order] = np.repeat(np.arange(len(groups.labels)), groups.sizes)
    restricted_codes = np.full(row_count, NOISE)
    restricted_codes[candidates] = codes[candidates]
    return Groups.from_codes(restricted_codes)


def restrict_members(members: Array, is_candidate: Array | None) -> Array:
    """Return the `members` for which `is_candidate` is true, or all of them if there are none."""
    if is_candidate is None or not is_candidate[members].any():
        return members
    return members[is_candidate[members]]


def choose_most_complete_member(
    missing_counts: Array, select_index: Callable[[Array], int | None]
) -> int | None:
    """Return the index from `select_index` among the members with the lowest `missing_counts`.

    `select_index` returns an index into its array of members, or None if all pairs are undefined.
    """
    for missing_count in np.unique(missing_counts):
        eligible = np.flatnonzero(missing_counts == missing_count)
        if (position := select_index(eligible)) is not None:
            return int(eligible[position])
    return None


def choose_medoid(means: Array, sign: int, missing_counts: Array | None) -> int | None:
    """Return the argmin of `sign` * `means`, ignoring NaN, among the lowest `missing_counts`."""
    if missing_counts is None:
        return find_first_minimum(means, sign)
    return choose_most_complete_member(
        missing_counts, lambda eligible: find_first_minimum(means[eligible], sign)
    )
