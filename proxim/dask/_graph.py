"""Deterministic task keys, so that Dask runs equal tasks once, and a tree reduction."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.delayed import Delayed

FAN_IN = 8

delayed: Callable[..., Any] = functools.partial(dask.delayed, pure=True)


def reduce_tree(merge: Callable[..., Any], parts: Sequence[Delayed], *arguments: Any) -> Delayed:
    """Reduce `parts` by `merge(group, *arguments)`. A fixed tree makes sums reproducible."""
    while len(parts) > 1:
        parts = [
            delayed(merge)(parts[k : k + FAN_IN], *arguments) for k in range(0, len(parts), FAN_IN)
        ]
    return parts[0]
