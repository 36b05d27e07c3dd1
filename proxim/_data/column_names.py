"""Column names in a form that compares equal across frame libraries and after unpickling."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

Names = tuple[Hashable, ...]

_SELF_EQUAL_TYPES = frozenset({str, int})


def normalize_name(name: Any) -> Any:
    """Return `name`, with NaN, `pd.NA` and `pd.NaT` replaced by the object `np.nan`.

    Tuples, sets and dicts test identity before equality, so that one object matches itself.
    """
    if type(name) is tuple:  # from a pandas MultiIndex
        return normalize_names(name)
    is_nan = isinstance(name, float | np.floating) and name != name
    return np.nan if is_nan or type(name).__name__ in ("NAType", "NaTType") else name


def normalize_names(names: Iterable[Hashable]) -> Names:
    names = tuple(names)
    if _SELF_EQUAL_TYPES.issuperset(map(type, names)):
        return names
    return tuple(map(normalize_name, names))
